"""The planner: makes room for Pending GPU pods, cools hot nodes, and then lowers the price of the fleet.

Every pod's new place comes from `decide`, on a fork of the cluster. This is plain Python over compiled steps,
for the controller and the simulator alike. Compiling it too would take many minutes.
"""

from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.state import State
from podberth_model.cluster.what_if import checkpoint, revert
from podberth_model.compiled import Ints, kernel
from podberth_model.placement.decide import Network
from podberth_model.placement.shortlist import Workspace
from podberth_model.plan import awaiting, exchange, promises, search
from podberth_model.plan.appraisal import appraise
from podberth_model.plan.draft import WINDOW, Draft, Purpose, begin
from podberth_model.plan.moves import accept, finish
from podberth_model.plan.placing import FOR_PENDING, make_room, place, place_all, squeeze

LEAST_SAVING = 0.001  # of the first emptied node's price, beyond rounding
NEAR_ENOUGH = 0.85  # of what a proposal promised. No other is then tried.
FRUITLESS_WINDOWS = 3  # in a row, after which no more exchanges are sought


def plan(draft: Draft, state: State, pending: Ints, work: Workspace, network: Network) -> float:
    """Write the plan into the draft, and return the hourly cost after it. `pending` are rows of the state."""
    begin(draft, state)
    search.sort_nodes(draft)
    promises.reserve_for_drains(draft)
    for row in pending:
        _admit(draft, int(row), work, network)
    carrying = _carry_through(draft, work, network)
    for node in draft.order[draft.nodes["stayed_hot"][draft.order]]:
        if not draft.what_if.closed[node]:
            _cool(draft, int(node), work, network)
    # The last nodes decide how well the fleet fits, so those are chosen together.
    before = checkpoint(draft.what_if)[0]
    exchanges = draft.terms["seeks_exchanges"][0] and not carrying
    whole = _empty_each(draft, WINDOW if exchanges else 0, work, network)
    if exchanges:
        _exchange(draft, work, network)
    if not whole or checkpoint(draft.what_if)[0] > before:
        _empty_each(draft, 0, work, network)
    awaiting.note_awaited(draft)
    return finish(draft)


def _carry_through(draft: Draft, work: Workspace, network: Network) -> bool:
    """Empty the committed nodes onto those that were opened for them. Return whether that still saves.

    A node that can no longer be emptied drops out, and the others are tried without it.
    """
    (kept, cost), carrying = checkpoint(draft.what_if), False
    while count := promises.list_committed(draft):
        sources = draft.sources[:count]
        _close(draft, sources)
        promises.keep_promises(draft)
        stuck = [
            node
            for at, node in enumerate(sources)
            if not squeeze(draft, sources[at : at + 1], True, work, network)
        ]
        if not stuck:  # The network has judged these moves already, and a second thought would waste nodes.
            carrying = _settle(draft, kept, cost, int(sources[0]), 0.0)
            break
        _undo(draft, kept)
        draft.nodes["committed"][stuck[0]] = False
        draft.pods["promised"][draft.pods["home"] == stuck[0]] = NOWHERE
    promises.confirm(draft)
    return carrying


def _empty_each(draft: Draft, but: int, work: Workspace, network: Network) -> bool:
    """Empty node after node onto the rest, until so few are left. Return whether all were tried."""
    left, at = search.count_emptiable(draft), search.next_emptiable(draft, 0)
    while at != NOWHERE and left > but:
        (kept, cost), source = checkpoint(draft.what_if), draft.order[at : at + 1]
        _close(draft, source)
        emptied = squeeze(draft, source, False, work, network)
        gain = _gain(draft, kept, work, network) if emptied else 0.0
        if _settle(draft, kept, cost, int(source[0]), gain):
            left -= 1
        at = search.next_emptiable(draft, at + 1)
    return at == NOWHERE


def _gain(draft: Draft, kept: int, work: Workspace, network: Network) -> float:
    return appraise(draft.what_if, kept, work, network) if draft.terms["appraises"][0] else 0.0


def _exchange(draft: Draft, work: Workspace, network: Network) -> None:
    """Replace sets of nodes by cheaper ones, or by none, window after window."""
    fruitless, count = 0, exchange.list_window(draft)
    while count and fruitless < FRUITLESS_WINDOWS:
        if _take_best(draft, exchange.propose(draft, count), work, network):
            fruitless = 0
        else:
            exchange.pass_window(draft, count)
            fruitless += 1
        count = exchange.list_window(draft)


def _take_best(draft: Draft, proposals: int, work: Workspace, network: Network) -> bool:
    """Try the proposals until none promises more than one has given. Accept that one, if there is one."""
    (kept, cost), best, highest, squeezed = checkpoint(draft.what_if), NOWHERE, 0.0, False
    for proposal in range(proposals):
        if NEAR_ENOUGH * draft.proposals[proposal, 1] <= highest:
            break
        sources = draft.sources[: exchange.list_sources(draft, proposal)]
        for squeezes in (True, False):
            gain = (
                exchange.gain_since(draft, kept, cost)
                if _replace(draft, sources, squeezes, work, network)
                else 0.0
            )
            if gain > highest and gain >= NEAR_ENOUGH * draft.proposals[proposal, 1]:
                return _settle(draft, kept, cost, int(sources[0]), _gain(draft, kept, work, network))
            if gain > highest:
                best, highest, squeezed = proposal, gain, squeezes
            opened = exchange.has_opened(draft, kept)
            _undo(draft, kept)
            if not opened:
                break
    if best == NOWHERE:
        return False
    sources = draft.sources[: exchange.list_sources(draft, best)]
    _replace(draft, sources, squeezed, work, network)
    return _settle(draft, kept, cost, int(sources[0]), _gain(draft, kept, work, network))


@kernel
def _wants_gpus(draft: Draft, row: int) -> bool:
    return draft.what_if.state.pods[row].gpu > 0


def _admit(draft: Draft, row: int, work: Workspace, network: Network) -> None:
    """A Pending pod that fits takes its room, so that no move counts on it."""
    kept, cost = checkpoint(draft.what_if)
    search.start_search(draft, True)
    if place(draft, row, work, network) == NOWHERE and _wants_gpus(draft, row):
        node = make_room(draft, row, FOR_PENDING, work, network)
        if node != NOWHERE:
            draft.what_if.closed[node] = True
            accept(draft, kept, cost, node, Purpose.MAKE_ROOM.value)


def _cool(draft: Draft, node: int, work: Workspace, network: Network) -> None:
    (kept, cost), mark = checkpoint(draft.what_if), search.start_search(draft, True)
    row = search.hottest_pod(draft, node, mark)
    while row != NOWHERE:
        place(draft, row, work, network)
        row = search.hottest_pod(draft, node, mark)
    if search.is_hot(draft, node) or checkpoint(draft.what_if)[0] == kept:
        revert(draft.what_if, kept)
    else:
        draft.what_if.closed[node] = True
        accept(draft, kept, cost, node, Purpose.COOL.value)


@kernel
def _close(draft: Draft, sources: Ints) -> None:
    draft.progress[0].anywhere = False
    for index in sources:
        draft.what_if.closed[index] = True


def _replace(draft: Draft, sources: Ints, squeezes: bool, work: Workspace, network: Network) -> bool:
    """Empty the sources, and open nodes one by one for the pods that fit nowhere. Or else change nothing."""
    kept = checkpoint(draft.what_if)[0]
    _close(draft, sources)
    if squeeze(draft, sources, False, work, network):
        return True
    place_all(draft, draft.homeless[: exchange.list_homeless(draft, sources)], NOWHERE, work, network)
    while not squeeze(draft, sources, squeezes, work, network):
        before = checkpoint(draft.what_if)[0]
        node, count = exchange.open_next(draft, sources, squeezes)
        if node != NOWHERE:
            place_all(draft, draft.homeless[:count], node, work, network)
        if not exchange.has_opened(draft, before):
            revert(draft.what_if, kept)
            return False
    return True


@kernel
def _undo(draft: Draft, kept: int) -> None:
    """Take back all changes but the first `kept`, and reopen the nodes that they emptied."""
    revert(draft.what_if, kept)
    for index in range(len(draft.nodes)):
        node = draft.nodes[index]
        node.opened &= draft.what_if.state.nodes[index].work_pods > 0
        draft.what_if.closed[index] = node.purpose != Purpose.NONE


@kernel
def _settle(draft: Draft, kept: int, cost: float, source: int, gain: float) -> bool:
    """Accept the moves if they save more money than the network expects them to lose. Or else undo them."""
    saving = cost - draft.what_if.tally[0].cost + min(gain, 0.0)
    saves: bool = saving > LEAST_SAVING * draft.what_if.prices[source]
    if saves:
        accept(draft, kept, cost, source, Purpose.EMPTY.value)
    _undo(draft, draft.what_if.tally[0].logged if saves else kept)
    return saves
