"""From the offered nodes to a few candidates, and each candidate as it would be with the pod on it."""

from collections.abc import Sequence
from functools import cache
from itertools import cycle
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.demand import STEP, STEPS, is_reserved, summarise
from podberth_model.cluster.node import (
    BROKEN,
    NOWHERE,
    SHARED_CARDS,
    Node,
    add_load,
    add_requests,
    first_slot,
    is_fraction,
    next_slot,
    totals_fit,
)
from podberth_model.cluster.state import State, count_siblings, estimate, new_nodes
from podberth_model.compiled import Ints, Longs, Singles, Table, inlined, kernel
from podberth_model.network.schema import ShortlistVersion
from podberth_model.placement.features import PLACEMENT, describe
from podberth_model.placement.rankers import (
    BEST_FIT,
    CHEAPEST_ROOM,
    CHEAPEST_STEP,
    FRAGMENTATION,
    RANKERS,
    ROOMY,
    SPARING,
    rate,
)

DEFAULT_SIZE = 16
# The order in which the rankers take turns to add their best remaining candidate.
TURNS = (FRAGMENTATION, BEST_FIT, SPARING, FRAGMENTATION, SPARING, ROOMY, SPARING, BEST_FIT)
# For a model that knows prices, every second turn for a pod with no GPU, and every eighth for one with.
PRICE_TURNS, PRICE_EVERY = (CHEAPEST_STEP, CHEAPEST_ROOM), (2, 8)
_ROUND = 64  # places, after which the turns repeat
# A card that is as full as one on the list costs this much more, or they would all be alike.
REPEAT = 0.05


class Workspace(NamedTuple):
    """Scratch arrays for one decision at a time. The first rows hold the shortlist."""

    size: int  # the longest shortlist
    columns: Ints  # of the features that the network reads
    priced: bool  # see `ShortlistVersion`
    tenured: bool
    turns: Ints  # for a pod with no GPU and for one with: the ranker that fills each place
    nodes: Ints
    slots: Ints
    cards: Ints  # for a fraction of a GPU, the hundredths already taken from the option's card
    costs: Singles  # ranker, option
    listed: Singles  # the handicap of each such card, for those like it on the list
    features: Singles  # two rows a candidate: before, then after
    values: Singles  # of those rows
    gains: Singles  # by candidate
    ahead: Table[Node]
    seen: Longs  # a hash table of node states: each one's mark, and the decision that met it
    decisions: Longs  # one number


@cache
def _turns(priced: bool) -> Ints:
    """Return the ranker that fills each place. If `priced`, some places go by price."""
    rows = []
    for every in PRICE_EVERY:
        plain, by_price = cycle(TURNS), cycle(PRICE_TURNS)
        rows.append([next(by_price if priced and at % every == every - 1 else plain) for at in range(_ROUND)])
    return np.array(rows, np.int32)


def new_workspace(
    nodes: int, size: int, features: Sequence[str], version: ShortlistVersion, *, slots: int = SHARED_CARDS
) -> Workspace:
    """Make room for `nodes` offered nodes of up to `slots` slots, and a shortlist of `size`."""
    options = max(nodes * slots, 1)
    return Workspace(
        size=size,
        columns=PLACEMENT.columns(features),
        priced=version >= ShortlistVersion.PRICED,
        tenured=version >= ShortlistVersion.TENURED,
        turns=_turns(version >= ShortlistVersion.PRICED),
        nodes=np.zeros(options, np.int32),
        slots=np.zeros(options, np.int32),
        cards=np.zeros(options, np.int32),
        listed=np.zeros(STEPS, np.float32),
        costs=np.zeros((RANKERS, options), np.float32),
        features=np.zeros((2 * min(size, options), len(features)), np.float32),
        values=np.zeros(2 * min(size, options), np.float32),
        gains=np.zeros(min(size, options), np.float32),
        ahead=new_nodes(1),
        seen=np.zeros((4 << nodes.bit_length(), 2), np.int64),
        decisions=np.zeros(1, np.int64),
    )


@inlined
def _met_before(seen: Longs, decision: int, mark: int) -> bool:
    """Return whether this decision has met the mark, and note that it now has."""
    at = mark & (len(seen) - 1)
    while seen[at, 1] == decision:
        if seen[at, 0] == mark:
            return True
        at = (at + 1) & (len(seen) - 1)
    seen[at, 0], seen[at, 1] = mark, decision
    return False


@kernel
def _note_offer(state: State, row: int, offered: Ints, priced: bool) -> None:
    """Bring the summary up to date if a node is offered for the first time, or the model has changed."""
    demand = state.demand[0]
    stale, demand.offered_only = demand.offered_only != priced, priced
    if priced and (stale or demand.nodes < len(state.nodes)):
        for index in offered:
            node = state.nodes[index]
            if not node.offered and first_slot(node, state.pods[row]) != NOWHERE:
                node.offered = stale = True
    if stale:
        summarise(demand, state.nodes)


@kernel
def _gather(state: State, row: int, offered: Ints, work: Workspace) -> int:
    """List the places that fit in the best tier of nodes, with their costs. Identical nodes count once."""
    pod, demand = state.pods[row], state.demand[0]
    count, lowest = 0, 2 * BROKEN + 1
    work.decisions[0] += 1
    for index in offered:
        node = state.nodes[index]
        if not totals_fit(node, pod):
            continue
        tier = 2 * node.strain
        if node.virtual or is_reserved(demand, node, index):
            tier += 1
        siblings = state.siblings[index]
        mark = node.signature + 8 * siblings + tier
        if work.tenured:
            mark += (2 * node.passing_pods + min(node.stuck_pods, 1)) << 32
        if tier > lowest or _met_before(work.seen, work.decisions[0], mark):
            continue
        slot = next_slot(node, pod, NOWHERE)
        if slot == NOWHERE:
            continue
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
def _pick(work: Workspace, options: int, turns: Ints) -> int:
    """Move the rankers' favourites to the front."""
    size = min(work.size, options)
    work.listed[:] = 0.0
    for place in range(size):
        costs = work.costs[turns[place % _ROUND]]
        best, lowest = place, np.float32(np.inf)
        for option in range(np.uint32(place), np.uint32(options)):  # Unsigned, an index needs no check.
            cost = costs[option] + work.listed[np.uint32(work.cards[option])]
            if cost < lowest:
                best, lowest = np.int64(option), cost  # type: ignore[assignment]
        work.listed[work.cards[best]] += REPEAT
        work.cards[place], work.cards[best] = work.cards[best], work.cards[place]
        work.nodes[place], work.nodes[best] = work.nodes[best], work.nodes[place]
        work.slots[place], work.slots[best] = work.slots[best], work.slots[place]
        for by_option in work.costs:
            by_option[place], by_option[best] = by_option[best], by_option[place]
        if size == options:  # When all are taken, only the first matters: it is the fallback's choice.
            break
    return size


@kernel
def _look_ahead(state: State, row: int, work: Workspace, count: int) -> None:
    pod, demand, ahead = state.pods[row], state.demand[0], work.ahead[0]
    for place in range(count):
        index = work.nodes[place]
        describe(state.nodes[index], demand, work.columns, work.features[2 * place])
        work.ahead[0] = state.nodes[index]
        add_requests(ahead, pod, work.slots[place], 1)
        add_load(ahead, pod, state.siblings[index], 1)
        describe(ahead, demand, work.columns, work.features[2 * place + 1])


@kernel
def shortlist(state: State, row: int, offered: Ints, work: Workspace) -> int:
    """Shortlist places for the pod, with their features. Return how many; 0 if none fits.

    A node that is measured hot is listed only when no other fits, and a broken one after that. The
    network cannot be trusted with them: at the edge of a bounded feature, one more pod looks free.
    Reserved and virtual nodes come before those, and after all others.
    """
    pod = state.pods[row]
    _note_offer(state, row, offered, work.priced)
    estimate(pod, state.owners[pod.owner], state.demand[0])
    metered = state.demand[0].metered
    if metered:
        count_siblings(state, pod.owner, 1)
    count = _pick(work, _gather(state, row, offered, work), work.turns[1 if pod.gpu else 0])
    _look_ahead(state, row, work, count)
    if metered:
        count_siblings(state, pod.owner, -1)
    return count
