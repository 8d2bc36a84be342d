"""Ranks nodes for a pod from plain Python, with a model's network in NumPy or as TorchScript."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.state import State
from podberth_model.compiled import Ints, Singles, kernel
from podberth_model.network.folder import Model
from podberth_model.network.schema import ShortlistVersion
from podberth_model.placement.cluster import Cluster, Pod, Resources
from podberth_model.placement.decide import decide, rank_of, score_of
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.narrowing import Totals
from podberth_model.placement.shortlist import DEFAULT_SIZE, Workspace, new_workspace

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
def _sort(
    gains: Singles, winner: int, nodes: Ints, features: Singles, ranked: tuple[Ints, Singles, Ints, Singles]
) -> None:
    """Copy a decision into the arrays of a `Ranking`."""
    rows, sorted_gains, scores, paired = ranked
    gains = gains[: len(rows)]
    for place in range(len(gains)):
        rank = rank_of(gains, winner, place)
        rows[rank], sorted_gains[rank] = nodes[place], gains[place]
        scores[rank] = score_of(gains, winner, place)
        for side in range(2):
            for feature in range(features.shape[1]):
                paired[rank, side, feature] = features[2 * place + side, feature]


class Placer:
    """Ranks nodes with a model, or with the fallback heuristic when it has none or it fails."""

    def __init__(self, model: Model | None, *, scripted: bool = False) -> None:
        self.model = model
        self.network: Callable[[Singles], Singles] | None = None
        if model:
            self.network = model.scripted() if scripted else model.network()
        self.features = model.manifest.features if model else PLACEMENT.names
        self.in_money = model is not None and model.manifest.in_money
        size = model.manifest.shortlist_size if model else DEFAULT_SIZE
        self._version = model.manifest.shortlist_version if model else ShortlistVersion.PRICED
        self._work = new_workspace(1024, size, self.features, self._version, slots=1)
        self._raised = False
        self._failure = NO_MODEL

    def rank(self, cluster: Cluster, pod: Pod, rows: Ints) -> Ranking:
        """Rank the offered rows for a pod. Unknown nodes (-1) are skipped, and order does not matter."""
        return self.rank_sorted(cluster, pod, np.sort(rows[rows >= 0]))

    def rank_sorted(self, cluster: Cluster, pod: Pod, offered: Ints) -> Ranking:
        """`rank` for known rows in rising order."""
        work, row = self.workspace(len(offered)), cluster.asking(pod)
        count, winner, by_network = decide(cluster.state, row, offered, work, self)
        paired = np.empty((count, 2, len(self.features)), np.float32)
        ranked = np.empty(count, np.int32), np.empty(count, np.float32), np.empty(count, np.int32), paired
        _sort(work.gains, winner, work.nodes, work.features, ranked)
        return Ranking(*ranked, None if by_network else self._failure)

    def workspace(self, offered: int) -> Workspace:
        """Return one with room for this many offered nodes."""
        if offered > len(self._work.nodes):
            self._work = new_workspace(2 * offered, self._work.size, self.features, self._version, slots=1)
        return self._work

    def warm_up(self) -> None:
        """Compile and run everything once on a scratch cluster, so that no request waits for it."""
        cluster, pod = Cluster(), Pod(Resources(cpu=100, memory=2**20), owner="owner")
        for name in ("a", "b"):
            cluster.set_node(name, allocatable=Resources(cpu=1000, memory=2**30), pod_slots=10)
        cluster.note_demand(pod)
        cluster.add_pod("pod", pod, "a")
        use = np.ones((1, 2))
        cluster.record_samples(cluster.rows(["a"]), use, cluster.find_pods(["pod"]).rows(), use, seconds=1)
        # TorchScript optimises a graph during its first few calls.
        for _ in range(4):
            self.rank(cluster, pod, cluster.rows(["a", "b"]))
        cluster.narrow(pod, cluster.rows(["a"]), Totals.none(1), scored=True)
        cluster.scoring_would_overrule(pod, cluster.rows(["a"]), Totals.none(1))
        cluster.outlook(pod, cluster.rows(["a"]))
        cluster.summary()
        cluster.remove_pod("pod")

    def evaluate(self, state: State, row: int, work: Workspace, count: int) -> None:
        """The forward pass for `decide`. A failure gives NaN, so that the fallback heuristic decides."""
        self._failure = NO_MODEL if self.network is None else NOT_FINITE
        try:
            work.values[: 2 * count] = self.network(work.features[: 2 * count]) if self.network else np.nan
        except Exception:
            work.values[:] = np.nan
            if not self._raised:
                _log.exception("The value network raised; the fallback heuristic decides while it does")
            self._raised, self._failure = True, MODEL_RAISED
