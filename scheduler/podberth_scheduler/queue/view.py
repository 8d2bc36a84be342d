"""The cluster view, with the Jobs, PriorityClasses and waiting pods that the queue also needs."""

import threading
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.kube.jobs import Job, readable
from podberth_scheduler.kube.objects import ConfigMap, Pod, PriorityClass
from podberth_scheduler.kube.requests import Amounts, pod_requests
from podberth_scheduler.kube.resources import AUTOSCALER_STATUS, JOBS, NODES, PODS, PRIORITY_CLASSES, Resource
from podberth_scheduler.kube.store import Objects, Store
from podberth_scheduler.queue.marks import QUEUE, is_queued_pod
from podberth_scheduler.state.autoscalers import KARPENTER_POOL
from podberth_scheduler.state.view import BoundPod, ClusterView


class Snapshot(NamedTuple):
    """The cluster at one moment."""

    nodes: Sequence[NodeInfo] = ()
    bound: Sequence[BoundPod] = ()
    pods: Sequence[Pod] = ()  # Those of Jobs, and those queued by themselves.
    jobs: Sequence[Job] = ()
    classes: Sequence[PriorityClass] = ()
    requests: Callable[[Pod], Amounts] = pod_requests
    autoscaled: bool = False  # Karpenter or Cluster Autoscaler is seen.


def _concerns_the_queue(pod: Pod) -> bool:
    return is_queued_pod(pod) or any(owner.kind == "Job" for owner in pod.metadata.owner_references or ())


class QueueView(ClusterView):
    def __init__(self, changed: threading.Event) -> None:
        super().__init__()
        self._changed = changed
        self.pods, self.jobs = Objects(changed, _concerns_the_queue), Objects(changed, readable)
        self._classes = Objects[PriorityClass](changed)
        self._statuses = Objects[ConfigMap](threading.Event())
        self.stores: dict[Resource[Any], Store[Any]] = {
            NODES: self.node_store,
            PODS: replace(self.pod_store, held=ChainMap[str, Any](self.bound, self.pods.watched)),
            replace(JOBS, labels=QUEUE): self.jobs.store,
            PRIORITY_CLASSES: self._classes.store,
            AUTOSCALER_STATUS: self._statuses.store,
            **self.devices.stores,
        }

    def snapshot(self) -> Snapshot:
        with self.lock:
            nodes, bound, pods = [*self.nodes.values()], self.holders(), self.pods.snapshot()
        jobs, classes = self.jobs.snapshot(), self._classes.snapshot()
        autoscaled = bool(self._statuses.watched) or any(KARPENTER_POOL in node.labels for node in nodes)
        return Snapshot(
            nodes, bound, [*pods.values()], [*jobs.values()], [*classes.values()], self.requests, autoscaled
        )

    def put_pod(self, pod: Pod) -> None:
        pod_requests(pod)  # A garbled quantity raises here, and leaves out this pod alone.
        super().put_pod(pod)
        self.pods.store.put(pod)

    def drop_pod(self, uid: str) -> None:
        super().drop_pod(uid)
        self.pods.store.drop(uid)

    def node_changed(self, name: str, old: NodeInfo | None, new: NodeInfo | None) -> None:
        self._changed.set()

    def devices_changed(self, node: str | None) -> None:
        super().devices_changed(node)
        self._changed.set()

    def pod_changed(self, uid: str, old: BoundPod | None, new: BoundPod | None) -> None:
        self._changed.set()
