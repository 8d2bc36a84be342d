"""From the offered nodes to a few candidates, and each candidate as it would be with the pod on it."""

from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Ints, Longs, Singles, Table, kernel
from podberth_model.placement import features
from podberth_model.placement.demand import STEP, STEPS, is_reserved
from podberth_model.placement.node import (
    BROKEN,
    NOWHERE,
    SHARED_CARDS,
    Node,
    add_load,
    add_requests,
    first_slot,
    is_fraction,
    next_slot,
)
from podberth_model.placement.rankers import BEST_FIT, FRAGMENTATION, RANKERS, ROOMY, SPARING, rate
from podberth_model.placement.state import State, count_siblings, estimate, new_nodes

DEFAULT_SIZE = 16
# The order in which the rankers take turns to add their best remaining candidate.
TURNS = (FRAGMENTATION, BEST_FIT, SPARING, FRAGMENTATION, SPARING, ROOMY, SPARING, BEST_FIT)
# Gains this close are a tie, so that rounding differences between runtimes do not change the winner.
TIE = 1e-5
# A card that is as full as one on the list costs this much more, or they would all be alike.
REPEAT = 0.05
_SEEN = 1024


class Workspace(NamedTuple):
    """Scratch arrays for one decision at a time. The first rows hold the shortlist."""

    nodes: Ints
    slots: Ints
    cards: Ints  # for a fraction of a GPU, the hundredths already taken from the option's card
    costs: Singles  # ranker, option
    listed: Singles  # the handicap of each such card, for those like it on the list
    features: Singles  # two rows a candidate: before, then after
    ahead: Table[Node]
    seen: Longs  # signatures met in this decision; the last entry numbers the decisions


def new_workspace(nodes: int, size: int, *, slots: int = SHARED_CARDS) -> Workspace:
    """Make room for `nodes` offered nodes of up to `slots` slots, and a shortlist of `size`."""
    options = max(nodes * slots, 1)
    return Workspace(
        nodes=np.zeros(options, np.int32),
        slots=np.zeros(options, np.int32),
        cards=np.zeros(options, np.int32),
        listed=np.zeros(STEPS, np.float32),
        costs=np.zeros((RANKERS, options), np.float32),
        features=np.zeros((2 * min(size, options), features.COUNT), np.float32),
        ahead=new_nodes(1),
        seen=np.zeros(_SEEN + 1, np.int64),
    )


@kernel
def _gather(state: State, row: int, offered: Ints, work: Workspace) -> int:
    """List the distinct places that fit on the nodes of the best tier, with each ranker's cost."""
    pod, demand = state.pods[row], state.demand[0]
    count, lowest = 0, 2 * BROKEN + 1
    work.seen[_SEEN] += 1
    for index in offered:
        node = state.nodes[index]
        tier = 2 * node.strain + is_reserved(demand, node, index)
        if tier > lowest:
            continue
        siblings = state.siblings[index]
        mark = node.signature + (work.seen[_SEEN] << 32) + (siblings << 16) + tier
        if work.seen[mark & (_SEEN - 1)] == mark:
            continue
        slot = first_slot(node, pod)
        if slot == NOWHERE:
            continue
        work.seen[mark & (_SEEN - 1)] = mark
        if tier < lowest:
            count, lowest = 0, tier
        while slot != NOWHERE:
            work.nodes[count], work.slots[count] = index, slot
            work.cards[count] = node.shared[slot] // STEP if is_fraction(pod) else 0
            for ranker, cost in enumerate(rate(node, demand, pod, slot, siblings)):
                work.costs[ranker, count] = cost
            count += 1
            slot = next_slot(node, pod, slot)
    return count


@kernel
def _pick(work: Workspace, options: int, size: int) -> int:
    """Move the rankers' favourites to the front."""
    size = min(size, options)
    work.listed[:] = 0.0
    # When all are taken, only the first matters: it is the fallback's choice.
    for place in range(size if size < options else min(size, 1)):
        costs = work.costs[TURNS[place % len(TURNS)]]
        best, lowest = place, np.float32(np.inf)
        for option in range(place, options):
            cost = costs[option] + work.listed[work.cards[option]]
            if cost < lowest:
                best, lowest = option, cost
        work.listed[work.cards[best]] += REPEAT
        work.cards[place], work.cards[best] = work.cards[best], work.cards[place]
        work.nodes[place], work.nodes[best] = work.nodes[best], work.nodes[place]
        work.slots[place], work.slots[best] = work.slots[best], work.slots[place]
        for ranker in range(RANKERS):
            work.costs[ranker, place], work.costs[ranker, best] = (
                work.costs[ranker, best],
                work.costs[ranker, place],
            )
    return size


@kernel
def _look_ahead(state: State, row: int, work: Workspace, count: int) -> None:
    pod, demand, ahead = state.pods[row], state.demand[0], work.ahead[0]
    for place in range(count):
        index = work.nodes[place]
        features.describe(state.nodes[index], demand, work.features[2 * place])
        work.ahead[0] = state.nodes[index]
        add_requests(ahead, pod, work.slots[place], 1)
        add_load(ahead, pod, state.siblings[index], 1)
        features.describe(ahead, demand, work.features[2 * place + 1])


@kernel
def shortlist(state: State, row: int, offered: Ints, size: int, work: Workspace) -> int:
    """Shortlist up to `size` places for the pod, with their features. Return how many; 0 if none fits.

    A node that is measured hot is listed only when no other fits, and a broken one after that. The
    network cannot be trusted with them: at the edge of a bounded feature, one more pod looks free.
    Reserved nodes come before those, and after all others.
    """
    pod = state.pods[row]
    estimate(pod, state.owners[pod.owner])
    metered = state.demand[0].metered
    if metered:
        count_siblings(state, pod.owner, 1)
    count = _pick(work, _gather(state, row, offered, work), size)
    _look_ahead(state, row, work, count)
    if metered:
        count_siblings(state, pod.owner, -1)
    return count


@kernel
def winner(gains: Singles, count: int) -> int:
    """Return the first candidate whose gain ties with the highest."""
    highest = gains[0]
    for place in range(count):
        highest = max(highest, gains[place])
    for place in range(count):
        if gains[place] >= highest - TIE:
            return place
    return 0


@kernel
def score(gains: Singles, count: int, scores: Ints) -> None:
    """Write the extender's scores: 10 for the winner, then 3 down to 1.

    kube-scheduler adds its own resource scores, which would overturn a small lead.
    """
    for place in range(count):
        better = 0
        for other in range(count):
            better += gains[other] > gains[place]
        scores[place] = max(min(4 - better, 3), 1)
    scores[winner(gains, count)] = 10
