"""Everything that the repacker writes on nodes and pods. No mark can keep a pod Pending.

A node that pods should leave gets a PreferNoSchedule taint. Cluster Autoscaler copies a live node's taints
into its template for new ones, so a NoSchedule taint could stop a scale-up; this effect filters nothing.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from podberth_scheduler.kube.api import CONFLICT, NOT_FOUND, ApiError, ApiServer, listed
from podberth_scheduler.kube.objects import COST_MARK, DELETION_COST, EXPECTS, Json, Node, Pod
from podberth_scheduler.kube.planned import TAINT
from podberth_scheduler.kube.resources import NODES, Resource
from podberth_scheduler.runtime.writes import Writer

# Under the default of 0, and over any cost with which a user has put a pod first.
LOW_COST = "-1"
_ATTEMPTS = 5


def is_tainted(node: Node) -> bool:
    return any(taint.key == TAINT for taint in node.spec.taints or ())


def nodes_to_mark(
    nodes: Iterable[Node], tainted: Collection[str], expects: Mapping[str, str | None]
) -> list[Node]:
    """Return the nodes whose marks are not these."""
    return [
        node
        for node in nodes
        if (is_tainted(node), node.annotations.expects)
        != (node.metadata.name in tainted, expects.get(node.metadata.name))
    ]


def pods_to_mark(pods: Iterable[Pod], cheapened: Collection[str]) -> list[Pod]:
    """Return the pods whose marks are wrong. `cheapened` are UIDs. A cost that a user has set stays."""

    def wrong(pod: Pod) -> bool:
        notes = pod.metadata.annotations
        if notes is not None and notes.cost_mark is not None:
            return pod.metadata.uid not in cheapened or notes.deletion_cost != LOW_COST
        return pod.metadata.uid in cheapened and (notes is None or notes.deletion_cost is None)

    return list(filter(wrong, pods))


def mark_node(writer: Writer, name: str, *, tainted: bool, expects: str | None) -> Json | None:
    def changes(node: Json) -> Json:
        taints = [taint for taint in node["spec"].get("taints") or () if taint["key"] != TAINT]
        if tainted:
            taints.append({"key": TAINT, "effect": "PreferNoSchedule"})
        return {"metadata": {"annotations": {EXPECTS: expects}}, "spec": {"taints": taints or None}}

    return _update(writer, f"/api/v1/nodes/{name}", changes)


def mark_pod(writer: Writer, pod: Pod, *, cheapened: bool) -> Json | None:
    def changes(stored: Json) -> Json:
        notes = stored["metadata"].get("annotations") or {}
        ours = DELETION_COST not in notes or (COST_MARK in notes and notes[DELETION_COST] == LOW_COST)
        wanted = {COST_MARK: "true" if cheapened and ours else None}
        return {
            "metadata": {
                "annotations": wanted | ({DELETION_COST: LOW_COST if cheapened else None} if ours else {})
            }
        }

    return _update(writer, pod.path, changes)


def _update(writer: Writer, path: str, changes: Callable[[Json], Json]) -> Json | None:
    """Change the object as it is now, so that nobody's taint or cost is lost. None if it has gone."""
    for attempt in range(_ATTEMPTS):
        if (stored := writer.read(path)) is None:
            break
        try:
            return writer.patch(path, changes(stored), version=stored["metadata"]["resourceVersion"])
        except ApiError as error:
            if error.status not in (CONFLICT, NOT_FOUND) or attempt == _ATTEMPTS - 1:
                raise
    return None


def remove_marks(api: ApiServer) -> Iterator[str]:
    """Remove every mark, and yield the name of each node and pod that had one."""
    writer = Writer(api)
    for node in nodes_to_mark(listed(api, NODES), (), {}):
        mark_node(writer, node.metadata.name, tainted=False, expects=None)
        yield f"node {node.metadata.name}"
    for pod in pods_to_mark(listed(api, Resource("pods", Pod)), ()):
        mark_pod(writer, pod, cheapened=False)
        yield f"pod {pod.metadata.namespace}/{pod.metadata.name}"
