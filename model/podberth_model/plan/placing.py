"""Places a plan's pods, each through `decide`, and makes room for those that fit nowhere.

As with `decide`, these run in Python with a `Placer`, and compiled with the simulator's network.
"""

from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.what_if import checkpoint, move, revert
from podberth_model.compiled import Ints, jitable, kernel
from podberth_model.placement.decide import Network, decide
from podberth_model.placement.shortlist import Workspace
from podberth_model.plan import search
from podberth_model.plan.draft import KEPT, LONGEST_CHAIN, NODE, POD, Draft, Purpose

# To make room for one pod: the most pods to move off one node, the length of a chain, and the pods to try.
FOR_PENDING, FOR_MOVED, THOROUGHLY = (32, 1, 128), (3, 1, 6), (3, LONGEST_CHAIN, 24)


@jitable
def place(draft: Draft, row: int, work: Workspace, network: Network) -> int:
    """Move the pod to the best node that takes it. Return that node, or NOWHERE."""
    offered = draft.offered[: search.offer(draft, row)]
    if len(offered) == 0:
        return NOWHERE
    node = int(work.nodes[decide(draft.what_if.state, row, offered, work, network).winner])
    move(draft.what_if, row, node)
    return node


@jitable
def make_room(draft: Draft, row: int, effort: tuple[int, int, int], work: Workspace, network: Network) -> int:
    """Move a few pods off a node, and this one onto it. Return that node, or NOWHERE.

    Those pods may make room for themselves in turn. The chain's last pod moves first, so each move has room.
    """
    (most, longest, tries), chain, closed, depth = effort, draft.chain, draft.what_if.closed, 0
    mark = search.start_search(draft, effort == FOR_PENDING)
    chain[0, POD], chain[0, KEPT] = row, checkpoint(draft.what_if)[0]
    for _ in range(tries):
        victim = search.next_victim(draft, int(chain[depth, POD]), most, mark) if depth < longest else NOWHERE
        if victim == NOWHERE and depth == 0:
            break
        if victim != NOWHERE:
            depth += 1
            search.push_victim(draft, depth, victim)
            node = place(draft, victim, work, network)
            while node != NOWHERE and depth:
                closed[chain[depth, NODE]], depth = False, depth - 1
                node = place(draft, int(chain[depth, POD]), work, network)
            if node != NOWHERE:
                return node
        if victim == NOWHERE or depth == longest:
            search.drop_victim(draft, depth, mark)
            depth -= 1
    while depth:
        closed[chain[depth, NODE]], depth = False, depth - 1
    revert(draft.what_if, int(chain[0, KEPT]))
    return NOWHERE


def _squeeze(draft: Draft, sources: Ints, thoroughly: bool, work: Workspace, network: Network) -> bool:
    kept, row = checkpoint(draft.what_if)[0], search.largest_pod(draft, sources)
    if not search.others_have_room(draft, sources):
        return False
    while row != NOWHERE:
        node = place(draft, row, work, network)
        for effort in (FOR_MOVED, THOROUGHLY):
            if node == NOWHERE and (thoroughly or effort == FOR_MOVED):
                node = make_room(draft, row, effort, work, network)
        if node == NOWHERE:
            revert(draft.what_if, kept)
            return False
        row = search.largest_pod(draft, sources)
    return True


@kernel
def _may_fit_now(draft: Draft, opened: int, row: int) -> bool:
    """Whether the pod is still homeless, and opening that node may have made room for it."""
    state = draft.what_if.state
    if not draft.what_if.closed[state.pods[row].node]:
        return False
    stays = draft.nodes[opened].purpose == Purpose.EMPTY  # Its pods have left room elsewhere.
    return stays or search.takes(state.nodes[opened], state.pods[row], state.demand[0].metered)


def _place_all(draft: Draft, rows: Ints, opened: int, work: Workspace, network: Network) -> None:
    for row in rows:
        if opened == NOWHERE or _may_fit_now(draft, opened, int(row)):
            place(draft, int(row), work, network)


_compiled_squeeze, _compiled_place_all = kernel(_squeeze), kernel(_place_all)


def place_all(draft: Draft, rows: Ints, opened: int, work: Workspace, network: Network) -> None:
    """Place those of the pods that fit. If a node has just been opened, only that can have made room."""
    (_compiled_place_all if isinstance(network, tuple) else _place_all)(draft, rows, opened, work, network)


def squeeze(draft: Draft, sources: Ints, thoroughly: bool, work: Workspace, network: Network) -> bool:
    """Move all the pods of the closed sources to open nodes, the largest first. Or else move none."""
    run = _compiled_squeeze if isinstance(network, tuple) else _squeeze
    return run(draft, sources, thoroughly, work, network)
