"""Node affinity that leads a released job to the planned nodes, in a form that no autoscaler balks at.

Karpenter ignores a pod whose affinity has `matchFields` or names a host, and cannot satisfy `In` on a label
that only a running node has. Cluster Autoscaler cannot either, for an empty group. So all terms are `NotIn`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.price_list import PRICE_LABELS
from podberth_model.compiled import Flags
from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.kube.objects import PREFERRED, REQUIRED, Json
from podberth_scheduler.queue.marks import NODE_LABEL
from podberth_scheduler.state.shapes import PRODUCT_LABELS

MOST_DEARER_LABELLED = 20  # Each is a write, and a preference is not worth many.


class Exclusion(NamedTuple):
    kinds: Sequence[Json] = ()  # Conditions on labels that the nodes have.
    nodes: Sequence[NodeInfo] = ()  # Those that no label tells apart. They get `NODE_LABEL`.

    @property
    def expressions(self) -> list[Json]:
        if not self.nodes:
            return list(self.kinds)
        return [*self.kinds, _not_in(NODE_LABEL, [node.uid for node in self.nodes])]


class Steering(NamedTuple):
    card: str = ""
    barred: Exclusion = Exclusion()  # Other cards, and nodes that are kept for another job.
    dearer: Exclusion = Exclusion()


def _not_in(key: str, values: Sequence[str]) -> Json:
    return {"key": key, "operator": "NotIn", "values": list(values)}


class NodeKinds:
    """Tells nodes apart by the labels that stand for a card or a price."""

    def __init__(self, nodes: Sequence[NodeInfo]) -> None:
        self._nodes = nodes
        self._values = {
            key: np.unique([node.labels.get(key, "") for node in nodes], return_inverse=True)
            for key in (*PRODUCT_LABELS, *PRICE_LABELS)
            if any(key in node.labels for node in nodes)
        }

    def excluding(self, unwanted: Flags, *, keeping: Flags) -> tuple[list[Json], Flags]:
        """Return conditions that the kept nodes meet, and the unwanted nodes that meet them too."""
        conditions = []
        for key, (values, of_node) in self._values.items():
            refused = np.zeros(len(values), np.bool_)
            refused[of_node[unwanted]] = True
            refused[of_node[keeping]] = refused[values == ""] = False
            if refused.any():
                conditions.append(_not_in(key, values[refused].tolist()))
                unwanted = unwanted & ~refused[of_node]
        return conditions, unwanted

    def listed(self, chosen: Flags) -> list[NodeInfo]:
        return [self._nodes[row] for row in np.flatnonzero(chosen).tolist()]


def node_affinity(own: Json, steering: Steering) -> Json:
    """Return the job's own node affinity, steered. Its own preferences go before the price."""
    required, preferred = own.get(REQUIRED), own.get(PREFERRED)
    if added := steering.barred.expressions:
        terms = (required or {}).get("nodeSelectorTerms") or [{}]  # They are alternatives.
        narrowed = [
            term | {"matchExpressions": [*(term.get("matchExpressions") or ()), *added]} for term in terms
        ]
        required = {"nodeSelectorTerms": narrowed}
    if not preferred and (wished := steering.dearer.expressions):
        preferred = [{"weight": 100, "preference": {"matchExpressions": wished}}]
    return {REQUIRED: required, PREFERRED: preferred}
