"""The placement decision: shortlist, look ahead, ask the network, and take the best gain.

The extender calls `decide` from Python, with a TorchScript module. The simulator, the trainers and the
Gymnasium environment call it compiled, with the same weights. Only the forward pass differs.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numba.extending import overload_method
from numba.types import BaseNamedTuple

from podberth_model.cluster.state import State
from podberth_model.compiled import Ints, Singles, jitable, kernel
from podberth_model.machine_code.compiler import AS_PART
from podberth_model.placement.rankers import FRAGMENTATION
from podberth_model.placement.shortlist import Workspace, shortlist

# Gains this close are a tie, so that rounding differences between runtimes do not change the winner.
TIE = 1e-5


class Network(Protocol):
    def evaluate(self, state: State, row: int, work: Workspace, count: int) -> None:
        """Write to `work.values` the values of the first `2 * count` rows of `work.features`."""


class Decision(NamedTuple):
    """The candidates, their features and their gains are the first rows of the workspace."""

    candidates: int  # 0 if the pod fits no offered node
    winner: int
    by_network: bool  # If a value is not finite, the gains are the fragmentation ranker's.


@overload_method(BaseNamedTuple, "evaluate", strict=False, jit_options=AS_PART)  # type: ignore[untyped-decorator]
def _compiled_evaluate(self: Any, state: State, row: int, work: Workspace, count: int) -> Any:
    """Let a compiled `decide` call the method of a network that is a NamedTuple."""
    return self.instance_class.evaluate


@jitable
def decide(state: State, row: int, offered: Ints, work: Workspace, network: Network) -> Decision:
    """Choose among the offered nodes for the pod in this row of the state. Nothing is placed."""
    count = shortlist(state, row, offered, work)
    if count == 0:
        return Decision(0, 0, True)
    network.evaluate(state, row, work, count)
    winner, by_network = _compare(work.values[: 2 * count], work.costs, work.gains)
    return Decision(count, winner, by_network)


@kernel
def _compare(values: Singles, costs: Singles, gains: Singles) -> tuple[int, bool]:
    """Write the gains. Return the first candidate that ties with the best, and whether the values served."""
    count, finite = len(values) // 2, True
    for place in range(count):
        gains[place] = values[2 * place + 1] - values[2 * place]
        finite = finite and abs(gains[place]) < np.inf
    highest = np.float32(-np.inf)
    for place in range(count):
        if not finite:
            cost = costs[FRAGMENTATION, place]
            gains[place] = -cost if abs(cost) < np.inf else 0.0
        highest = max(highest, gains[place])
    winner = 0
    while gains[winner] < highest - TIE:
        winner += 1
    return winner, finite


@kernel
def rank_of(gains: Singles, winner: int, place: int) -> int:
    """Return a candidate's rank from 0: the winner first, then by falling gain."""
    if place == winner:
        return 0
    rank = 0
    for other in range(len(gains)):
        ahead = gains[other] > gains[place] or (gains[other] == gains[place] and other < place)
        if other == winner or ahead:
            rank += 1
    return rank


@kernel
def score_of(gains: Singles, winner: int, place: int) -> int:
    """Return a candidate's score in `prioritize`: 10 for the winner, then 3 down to 1.

    kube-scheduler adds its own resource scores, which would overturn a small lead.
    """
    if place == winner:
        return 10
    better = 0
    for gain in gains:
        if gain > gains[place]:
            better += 1
    return max(min(4 - better, 3), 1)
