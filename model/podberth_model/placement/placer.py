"""One decision: shortlist, look ahead, ask the network, and rank by gain."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Ints, Singles, allocating_kernel, kernel
from podberth_model.network.folder import Model
from podberth_model.placement.cluster import Cluster, Pod, Resources, Use
from podberth_model.placement.rankers import FRAGMENTATION
from podberth_model.placement.shortlist import DEFAULT_SIZE, new_workspace, score, shortlist, winner

NO_MODEL, MODEL_RAISED, NOT_FINITE = "no_model", "model_raised", "not_finite"
_log = logging.getLogger(__name__)


class Ranking(NamedTuple):
    """The shortlist, best first. It is empty when the pod fits no known node."""

    rows: Ints
    gains: Singles  # V(after) - V(before); the fallback heuristic's own figure when `fallback` is set
    scores: Ints  # from 1 to 10
    features: Singles  # candidate; before or after; feature
    fallback: str | None  # why the network did not decide


@kernel
def _subtract(values: Singles, gains: Singles) -> bool:
    """Write the gains, and return whether all are finite."""
    finite = True
    for place in range(len(gains)):
        gains[place] = values[2 * place + 1] - values[2 * place]
        finite = finite and abs(gains[place]) < np.inf
    return finite


@kernel
def _order(gains: Singles, scores: Ints, order: Ints) -> None:
    count = len(gains)
    score(gains, count, scores)
    order[0] = winner(gains, count)
    filled = 1
    for candidate in range(count):
        if candidate != order[0]:
            place = filled
            while place > 1 and gains[order[place - 1]] < gains[candidate]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = candidate
            filled += 1


@allocating_kernel
def _sort(values: Singles, nodes: Ints, features: Singles) -> tuple[Ints, Singles, Ints, Singles, bool]:
    """Return the fields of a ranking, best first, and whether every gain is finite."""
    count = len(features) // 2
    gains, scores, order = np.empty(count, np.float32), np.empty(count, np.int32), np.zeros(count, np.int32)
    finite = _subtract(values, gains)
    if count and finite:
        _order(gains, scores, order)
    paired = np.empty((count, 2, features.shape[1]), np.float32)
    for place in range(count):
        for side in range(2):
            for feature in range(features.shape[1]):
                paired[place, side, feature] = features[2 * order[place] + side, feature]
    return nodes[order], gains[order], scores[order], paired, finite


class Placer:
    """Ranks nodes with a model, or with the fallback heuristic when it has none or it fails."""

    def __init__(self, model: Model | None) -> None:
        self.model = model
        self.network: Callable[[Singles], Singles] | None = model.network() if model else None
        self._size = model.manifest.shortlist_size if model else DEFAULT_SIZE
        self._work = new_workspace(1024, self._size, slots=1)
        self._raised = False

    def rank(self, cluster: Cluster, pod: Pod, rows: Ints) -> Ranking:
        """Rank the offered rows for a pod. Unknown nodes (-1) are skipped, and order does not matter."""
        return self.rank_sorted(cluster, pod, np.sort(rows[rows >= 0]))

    def rank_sorted(self, cluster: Cluster, pod: Pod, offered: Ints) -> Ranking:
        """`rank` for known rows in rising order."""
        if len(offered) > len(self._work.nodes):
            self._work = new_workspace(2 * len(offered), self._size, slots=1)
        work, row = self._work, cluster.asking(pod)
        count = shortlist(cluster.state, row, offered, self._size, work)
        features = work.features[: 2 * count]
        values = self._ask_network(features) if count else np.empty(0, np.float32)
        if not isinstance(values, str):
            rows, gains, scores, paired, finite = _sort(values, work.nodes, features)
            if finite:
                return Ranking(rows, gains, scores, paired, None)
        by_heuristic = np.zeros(2 * count, np.float32)
        by_heuristic[1::2] = np.nan_to_num(-work.costs[FRAGMENTATION, :count])
        fallback = values if isinstance(values, str) else NOT_FINITE
        return Ranking(*_sort(by_heuristic, work.nodes, features)[:4], fallback)

    def warm_up(self) -> None:
        """Compile and run everything once on a scratch cluster, so that no request waits for it."""
        cluster, pod = Cluster(), Pod(Resources(cpu=100, memory=2**20), owner="owner")
        for name in ("a", "b"):
            cluster.set_node(name, allocatable=Resources(cpu=1000, memory=2**30), pod_slots=10)
        cluster.note_demand(pod)
        cluster.add_pod("pod", pod, "a")
        cluster.record_usage(nodes={"a": Use(1, 1)}, pods={"pod": Use(1, 1)})
        # TorchScript optimises a graph during its first few calls.
        for _ in range(4):
            self.rank(cluster, pod, cluster.rows(["a", "b"]))
        cluster.least_crowded(pod, cluster.rows(["a", "b"]))
        cluster.node("a")
        cluster.outlook(pod, cluster.rows(["a"]))
        cluster.summary()
        cluster.remove_pod("pod")

    def _ask_network(self, features: Singles) -> Singles | str:
        """Return the values, or why there are none."""
        if self.network is None:
            return NO_MODEL
        try:
            return np.ascontiguousarray(self.network(features), np.float32).reshape(len(features))
        except Exception:
            if not self._raised:
                _log.exception("The value network raised; the fallback heuristic decides while it does")
            self._raised = True
            return MODEL_RAISED
