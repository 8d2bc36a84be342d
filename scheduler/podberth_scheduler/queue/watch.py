"""What the controller knows of the cluster: its watches, and its own writes that they have yet to show."""

from typing import TypeVar

import msgspec

from podberth_scheduler.kube.jobs import BATCH
from podberth_scheduler.kube.requests import amounts, pod_requests
from podberth_scheduler.kube.store import Objects
from podberth_scheduler.queue.entries import Seen, shape_of
from podberth_scheduler.queue.objects import (
    QUEUE,
    SCHEDULING,
    UNFINISHED,
    Job,
    Node,
    Pod,
    PriorityClass,
    record_of,
)
from podberth_scheduler.runtime.runtime import Runtime
from podberth_scheduler.runtime.writes import Json

_Item = TypeVar("_Item", Job, Pod)


def readable(item: Job | Pod | Node) -> bool:
    """Raise on a quantity that cannot be read, so that the feed leaves out that one object."""
    if isinstance(item, Node):
        amounts(item.status.allocatable)
    elif isinstance(item, Job):
        shape_of(item.spec.template, record_of(item))
    else:
        pod_requests(item)
    return True


class Watch:
    def __init__(self, runtime: Runtime) -> None:
        self._nodes: Objects[Node] = Objects(runtime.changed, readable)
        self._pods: Objects[Pod] = Objects(runtime.changed, readable)
        self._jobs: Objects[Job] = Objects(runtime.changed, readable)
        self._classes: Objects[PriorityClass] = Objects(runtime.changed)
        self._written: dict[str, tuple[set[str], Json]] = {}  # by UID: outdated versions, and the new object
        runtime.follow("nodes", Node, self._nodes)
        runtime.follow("pods", Pod, self._pods, query=UNFINISHED)
        runtime.follow("jobs", Job, self._jobs, root=BATCH, query={"labelSelector": QUEUE})
        runtime.follow("priorityclasses", PriorityClass, self._classes, root=SCHEDULING)

    def wrote(self, before: Job | Pod, stored: Json) -> None:
        outdated = self._written.get(before.metadata.uid, (set(), {}))[0]
        self._written[before.metadata.uid] = outdated | {before.metadata.resource_version}, stored

    def seen(self) -> Seen:
        jobs, pods = self._jobs.snapshot(), self._pods.snapshot()
        self._written = {
            uid: written
            for uid, written in self._written.items()
            if (item := jobs.get(uid) or pods.get(uid)) and item.metadata.resource_version in written[0]
        }
        nodes, classes = self._nodes.snapshot().values(), self._classes.snapshot().values()
        return Seen(list(nodes), self._current(pods), self._current(jobs), list(classes))

    def _current(self, items: dict[str, _Item]) -> list[_Item]:
        return [
            msgspec.convert(self._written[uid][1], type(item)) if uid in self._written else item
            for uid, item in items.items()
        ]
