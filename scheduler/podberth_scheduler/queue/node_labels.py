"""Puts `NODE_LABEL` on the nodes that a job is steered away from, and takes it off again."""

from collections.abc import Container, Iterable

from podberth_scheduler.kube.api import NOT_FOUND, ApiError
from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.queue.marks import NODE_LABEL
from podberth_scheduler.runtime.writes import Writer


class NodeLabels:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._written: dict[str, bool] = {}  # By UID, until the watch shows it.

    def put_on(self, nodes: Iterable[NodeInfo]) -> None:
        for node in nodes:
            self._set(node, True)

    def keep_only(self, uids: Container[str], nodes: Iterable[NodeInfo]) -> None:
        """Without its label, the affinity against a node bars nothing."""
        shown = {node.uid: node for node in nodes}
        self._written = {
            uid: labelled
            for uid, labelled in self._written.items()
            if uid in shown and labelled != (NODE_LABEL in shown[uid].labels)
        }
        for uid, node in shown.items():
            if uid not in uids:
                self._set(node, False)

    def _set(self, node: NodeInfo, labelled: bool) -> None:
        if self._written.get(node.uid, NODE_LABEL in node.labels) != labelled:
            changes = {"metadata": {"labels": {NODE_LABEL: node.uid if labelled else None}}}
            try:
                self._writer.patch(f"/api/v1/nodes/{node.name}", changes, version=None)
            except ApiError as error:
                if error.status != NOT_FOUND:
                    raise
            self._written[node.uid] = labelled
