"""The planner: makes room for Pending GPU pods, cools hot nodes, and then empties the nodes that it can.

Every pod's new place comes from `decide`, on a fork of the cluster. As with `decide`, `planning` runs
these functions in Python with a TorchScript module, and the closed-loop simulator runs them compiled.
"""

from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.state import State
from podberth_model.cluster.what_if import checkpoint, move, revert
from podberth_model.compiled import Ints, jitable, kernel
from podberth_model.placement.decide import Network, decide
from podberth_model.placement.shortlist import Workspace
from podberth_model.plan import search
from podberth_model.plan.draft import Draft, Purpose, begin
from podberth_model.plan.moves import accept, finish

# To make room for one pod: the most pods to move, and the most nodes to try.
FOR_PENDING, FOR_MOVED = (32, 20), (3, 4)
OPENINGS = 4  # empty nodes tried for each node that the others cannot take
PARTNERS = 4  # further nodes tried, to pay for the one opened
LEAST_SAVING = 0.001  # of the cost, beyond rounding
PASSES = 2


@jitable
def plan(draft: Draft, state: State, pending: Ints, work: Workspace, network: Network) -> float:
    """Write the plan into the draft, and return the hourly cost after it. `pending` are rows of the state."""
    begin(draft, state)
    search.sort_nodes(draft)
    for row in pending:
        _admit(draft, int(row), work, network)
    for node in draft.order:
        if draft.nodes[node]["stayed_hot"]:
            _cool(draft, int(node), work, network)
    search.start_search(draft, False)
    for _ in range(PASSES):
        logged = checkpoint(draft.what_if)[0]
        for place in range(len(draft.order)):
            if search.may_empty(draft, int(draft.order[place])):
                _empty_from(draft, place, work, network)
        if checkpoint(draft.what_if)[0] == logged:
            break
    _await(draft, work, network)
    return finish(draft)


@jitable
def _await(draft: Draft, work: Workspace, network: Network) -> None:
    """Note the nodes that only passing pods keep. If new pods avoid them, they empty with no move."""
    kept = checkpoint(draft.what_if)[0]
    _set_awaiting(draft, True)
    for place in range(len(draft.order)):
        if search.may_empty(draft, int(draft.order[place])):
            _empty_from(draft, place, work, network)
    _set_awaiting(draft, False)
    revert(draft.what_if, kept)


@kernel
def _set_awaiting(draft: Draft, awaiting: bool) -> None:
    draft.progress[0].awaiting = awaiting


@jitable
def _place(draft: Draft, row: int, work: Workspace, network: Network) -> int:
    """Move the pod to the best node that takes it. Return that node, or NOWHERE."""
    offered = draft.offered[: search.offer(draft, row)]
    if len(offered) == 0:
        return NOWHERE
    node = int(work.nodes[decide(draft.what_if.state, row, offered, work, network).winner])
    move(draft.what_if, row, node)
    return node


@jitable
def _make_room(draft: Draft, row: int, pending: bool, work: Workspace, network: Network) -> int:
    """Move a few pods off a node, and this one onto it. Return that node, or NOWHERE."""
    most, nodes = FOR_PENDING if pending else FOR_MOVED
    kept, mark = checkpoint(draft.what_if)[0], search.start_search(draft, pending)
    for _ in range(nodes):
        node, victims = search.fewest_victims(draft, row, most, mark)
        if node == NOWHERE:
            break
        draft.what_if.closed[node] = True
        while victims and _place(draft, int(draft.victims[victims - 1]), work, network) != NOWHERE:
            victims -= 1
        draft.what_if.closed[node] = False
        if victims == 0 and _place(draft, row, work, network) != NOWHERE:
            return node
        revert(draft.what_if, kept)
    return NOWHERE


@kernel
def _wants_gpus(draft: Draft, row: int) -> bool:
    return draft.what_if.state.pods[row].gpu > 0


@jitable
def _admit(draft: Draft, row: int, work: Workspace, network: Network) -> None:
    """A Pending pod that fits takes its room, so that no move counts on it."""
    kept, cost = checkpoint(draft.what_if)
    search.start_search(draft, True)
    if _place(draft, row, work, network) == NOWHERE and _wants_gpus(draft, row):
        node = _make_room(draft, row, True, work, network)
        if node != NOWHERE:
            draft.what_if.closed[node] = True
            accept(draft, kept, cost, node, Purpose.MAKE_ROOM.value)


@jitable
def _cool(draft: Draft, node: int, work: Workspace, network: Network) -> None:
    (kept, cost), mark = checkpoint(draft.what_if), search.start_search(draft, True)
    row = search.hottest_pod(draft, node, mark)
    while row != NOWHERE:
        _place(draft, row, work, network)
        row = search.hottest_pod(draft, node, mark)
    if search.is_hot(draft, node) or checkpoint(draft.what_if)[0] == kept:
        revert(draft.what_if, kept)
    else:
        draft.what_if.closed[node] = True
        accept(draft, kept, cost, node, Purpose.COOL.value)


@jitable
def _empty(draft: Draft, node: int, work: Workspace, network: Network) -> bool:
    """Move all the node's pods, the largest first, and close it. Or else move none."""
    kept, row = checkpoint(draft.what_if)[0], search.largest_pod(draft, node)
    if not search.others_have_room(draft, node):
        return False
    draft.what_if.closed[node] = True
    while row != NOWHERE:
        if (
            _place(draft, row, work, network) == NOWHERE
            and _make_room(draft, row, False, work, network) == NOWHERE
        ):
            revert(draft.what_if, kept)
            draft.what_if.closed[node] = False
            return False
        row = search.largest_pod(draft, node)
    return True


@kernel
def _settle(draft: Draft, kept: int, cost: float, source: int) -> bool:
    """Accept the moves if they save money. Otherwise undo them, and reopen the nodes that they emptied."""
    saves: bool = draft.what_if.tally[0].cost < cost - LEAST_SAVING * draft.what_if.prices[source]
    if not saves:
        revert(draft.what_if, kept)
    elif not draft.progress[0].awaiting:
        accept(draft, kept, cost, source, Purpose.EMPTY.value)
    for index in range(len(draft.nodes)):
        node = draft.nodes[index]
        if saves and draft.progress[0].awaiting and node.purpose == Purpose.NONE:
            node.awaited = draft.what_if.closed[index]
        node.opened, draft.what_if.closed[index] = False, node.purpose != Purpose.NONE or node.awaited
    return saves


@jitable
def _empty_from(draft: Draft, place: int, work: Workspace, network: Network) -> None:
    """Empty the node at this place in the order, if need be with the next ones and onto an empty node."""
    node, (kept, cost), mark = (
        int(draft.order[place]),
        checkpoint(draft.what_if),
        search.start_search(draft, False),
    )
    for opening in range(OPENINGS + 1):
        if opening and search.open_cheaper(draft, node, mark) == NOWHERE:
            return
        if _empty(draft, node, work, network):
            tried = 0
            for other in draft.order[place + 1 :]:
                if tried == PARTNERS or checkpoint(draft.what_if)[1] < cost:
                    break
                if search.may_empty(draft, int(other)):
                    _empty(draft, int(other), work, network)
                    tried += 1
        if _settle(draft, kept, cost, node):
            return
