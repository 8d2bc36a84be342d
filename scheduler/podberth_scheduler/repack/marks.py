"""What the repacker writes on nodes and pods to steer them. No mark changes where another scheduler goes.

A node's marks are annotations, which only Podberth reads. A soft taint would crowd the default scheduler's
pods onto the other nodes, and Karpenter would take it as hard and buy a node.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from podberth_scheduler.kube.api import ApiError, ApiServer, listed
from podberth_scheduler.kube.objects import COST_MARK, DELETION_COST, EXPECTS, REPACKING, Json, Node, Pod
from podberth_scheduler.kube.planned import RELEASED
from podberth_scheduler.kube.resources import NODES, Resource
from podberth_scheduler.repack.placeholders import remove_placeholders
from podberth_scheduler.repack.releases import put_back
from podberth_scheduler.repack.view import RepackView
from podberth_scheduler.runtime.controller import ControllerRuntime
from podberth_scheduler.runtime.writes import Writer

log = logging.getLogger(__name__)

# The first is under the default of 0, and over any cost with which a user has put a pod first. The second
# is for a replacement that is no longer wanted.
LOW_COST, LOWEST_COST = "-1", str(-(2**31))
POD_MARKS_A_ROUND = 500


def nodes_to_mark(
    nodes: Iterable[Node], marked: Collection[str], expects: Mapping[str, str | None]
) -> list[Node]:
    """Return the nodes whose marks are not these, or that have the taint of an earlier release."""
    return [
        node
        for node in nodes
        if (node.annotations.repacking is not None) != (node.metadata.name in marked)
        or node.annotations.expects != expects.get(node.metadata.name)
        or any(taint.key == REPACKING for taint in node.spec.taints or ())
    ]


def pods_to_mark(pods: Iterable[Pod], cheapened: Collection[str]) -> list[Pod]:
    """Return the pods whose marks are wrong. `cheapened` are UIDs. A cost that a user has set stays."""

    def wrong(pod: Pod) -> bool:
        notes = pod.metadata.annotations
        if notes is not None and notes.cost_mark is not None:
            return pod.metadata.uid not in cheapened or notes.deletion_cost != LOW_COST
        return pod.metadata.uid in cheapened and (notes is None or notes.deletion_cost is None)

    return list(filter(wrong, pods))


def mark_node(writer: Writer, name: str, *, marked: bool, expects: str | None) -> Json | None:
    def changes(node: Json) -> Json:
        taints = [taint for taint in node["spec"].get("taints") or () if taint["key"] != REPACKING]
        notes = {EXPECTS: expects, REPACKING: "true" if marked else None}
        return {"metadata": {"annotations": notes}, "spec": {"taints": taints or None}}

    return writer.update(f"/api/v1/nodes/{name}", changes)


def mark_pod(writer: Writer, pod: Pod, cost: str | None) -> Json | None:
    def changes(stored: Json) -> Json:
        notes = stored["metadata"].get("annotations") or {}
        ours = COST_MARK in notes and notes.get(DELETION_COST) in (LOW_COST, LOWEST_COST)
        if DELETION_COST in notes and not ours:
            return {"metadata": {"annotations": {COST_MARK: None}}}
        return {"metadata": {"annotations": {COST_MARK: cost and "true", DELETION_COST: cost}}}

    return writer.update(pod.path, changes)


def remove_marks(api: ApiServer, is_own: Callable[[Pod], bool] = lambda _: True) -> Iterator[str]:
    """Put back every released pod, remove every mark and placeholder, and name each object that changes."""
    writer = Writer(api)
    for pod in listed(api, Resource("pods", Pod, labels=RELEASED)):
        put_back(writer, pod)
        yield f"pod {pod.metadata.namespace}/{pod.metadata.name}"
    yield from remove_placeholders(api, is_own)
    for node in nodes_to_mark(listed(api, NODES), (), {}):
        mark_node(writer, node.metadata.name, marked=False, expects=None)
        yield f"node {node.metadata.name}"
    for pod in pods_to_mark(listed(api, Resource("pods", Pod)), ()):
        mark_pod(writer, pod, None)
        yield f"pod {pod.metadata.namespace}/{pod.metadata.name}"


class Marker:
    """Brings the marks in line with what the leader wants."""

    def __init__(self, runtime: ControllerRuntime, view: RepackView) -> None:
        self._runtime, self._view = runtime, view
        self.marked: Collection[str] = ()  # the nodes that new pods should avoid

    def mark_nodes(self, expects: Mapping[str, str | None]) -> None:
        runtime, nodes = self._runtime, self._view.node_objects
        for node in nodes_to_mark(nodes.snapshot().values(), self.marked, expects):
            name, marked = node.metadata.name, node.metadata.name in self.marked
            if not runtime.leading:
                return
            if stored := mark_node(runtime.writer, name, marked=marked, expects=expects.get(name)):
                nodes.wrote(node, stored)
            if marked and node.annotations.repacking is None:
                runtime.events.say(
                    node.metadata,
                    "Repacking",
                    "Podberth wants pods off it, and sends new ones elsewhere",
                    kind="Node",
                )

    def mark_pods(self, cheapened: Collection[str]) -> None:
        for pod in pods_to_mark(self._view.pod_objects.snapshot().values(), cheapened)[:POD_MARKS_A_ROUND]:
            if self._runtime.leading:
                self.set_cost(pod, LOW_COST if pod.metadata.uid in cheapened else None)

    def set_cost(self, pod: Pod, cost: str | None) -> None:
        try:
            if stored := mark_pod(self._runtime.writer, pod, cost):
                self._view.pod_objects.wrote(pod, stored)
        except ApiError as error:  # A policy that guards one pod must not stop the round.
            if not error.status:
                raise
            log.warning("cannot mark %s/%s: %s", pod.metadata.namespace, pod.metadata.name, error.cause)
