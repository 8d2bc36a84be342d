"""From the nodes that kube-scheduler offers to those that the network judges.

What the user states comes first, then the floor, the last known use if usage is lost, the repacker's marks,
and last kube-scheduler's default spreading. No step leaves a pod without a node.
Scores are the preference plugins', at their stock weights.
"""

from typing import NamedTuple

import numpy as np

from podberth_model.cluster.constraints import SPREAD_WEIGHT
from podberth_model.cluster.floor import PARTS, asks, floor_of, keeps
from podberth_model.cluster.node import BROKEN, CALM, HOT_CPU, HOT_MEMORY, totals_fit
from podberth_model.cluster.spreading import AFFORDABLE
from podberth_model.cluster.state import State, estimate
from podberth_model.compiled import Flags, Ints, Longs, allocating_kernel, kernel

MARGIN = SPREAD_WEIGHT * AFFORDABLE


class Totals(NamedTuple):
    """By offered node."""

    stated: Longs
    default: Longs  # kube-scheduler's default spreading

    @classmethod
    def none(cls, count: int) -> "Totals":
        return cls(np.zeros(count, np.int64), np.zeros(count, np.int64))


@kernel
def _keep_near_best(kept: Flags, scores: Longs, margin: int) -> None:
    best = -(2**62)
    for place, score in enumerate(scores):
        if kept[place]:
            best = max(best, score)
    for place, score in enumerate(scores):
        kept[place] &= score >= best - margin


@kernel
def _keep_if_usable(state: State, row: int, offered: Ints, kept: Flags, wanted: Flags, strain: int) -> None:
    """Keep only the wanted nodes, if one of them takes the pod and is under no more than this strain."""
    for place, index in enumerate(offered):
        node = state.nodes[index]
        usable = kept[place] and wanted[place] and node.strain <= strain and not node.virtual
        if usable and totals_fit(node, state.pods[row]):
            for each in range(len(kept)):
                kept[each] &= wanted[each]
            return


@allocating_kernel
def _kept(state: State, row: int, offered: Ints, stated: Longs, default: Longs, scored: bool) -> Flags:
    kept, wanted = np.ones(len(offered), np.bool_), np.empty(len(offered), np.bool_)
    if scored:
        _keep_near_best(kept, stated + default, MARGIN)
    _keep_near_best(kept, stated, 0)
    floor = floor_of(state, row)
    for part in range(PARTS):
        if asks(floor, part):
            for place, index in enumerate(offered):
                wanted[place] = keeps(floor, part, state.nodes[index], index)
            _keep_if_usable(state, row, offered, kept, wanted, BROKEN - 1)
    demand, pod = state.demand[0], state.pods[row]
    if demand.usage_lost:  # The network then sees only requests.
        estimate(pod, state.owners[pod.owner], demand)
        for place, index in enumerate(offered):
            node = state.nodes[index]
            wanted[place] = node.cpu_now + pod.cpu_now <= HOT_CPU * node.cpu
            wanted[place] &= node.memory_now + pod.memory_now <= HOT_MEMORY * node.memory
        _keep_if_usable(state, row, offered, kept, wanted, CALM)
    for place, index in enumerate(offered):
        wanted[place] = not state.nodes[index].marked
    _keep_if_usable(state, row, offered, kept, wanted, CALM)
    if not scored:
        _keep_near_best(kept, default, MARGIN)
    return kept


@allocating_kernel
def narrow(
    state: State, row: int, offered: Ints, stated: Longs, default: Longs, scored: bool, out: Ints
) -> int:
    """List in `out` the nodes to judge, and return how many. `out` may be `offered` itself.

    If the choice is `scored`, only the nodes where a favourite beats kube-scheduler's own scores will do.
    """
    count = 0
    for place, kept in enumerate(_kept(state, row, offered, stated, default, scored)):
        if kept:
            out[count], count = offered[place], count + 1
    return count


@allocating_kernel
def scoring_would_overrule(state: State, row: int, offered: Ints, stated: Longs, default: Longs) -> bool:
    """Whether the default spreading would beat a stated preference, the floor or a mark in the scores."""
    scored = _kept(state, row, offered, stated, default, True)
    for place, kept in enumerate(_kept(state, row, offered, stated, default, False)):
        if kept and scored[place]:
            return False
    return len(offered) > 0
