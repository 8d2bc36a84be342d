"""What a plan must honour before it searches: an autoscaler's drains, and an earlier plan's opened nodes."""

from podberth_model.cluster.bill import is_paid
from podberth_model.cluster.node import NOWHERE, add_requests, first_slot, settle
from podberth_model.cluster.what_if import move
from podberth_model.compiled import kernel
from podberth_model.plan.draft import Draft, Purpose, permit_move
from podberth_model.plan.search import is_open, may_empty, takes


@kernel
def reserve_for_drains(draft: Draft) -> None:
    """Keep room for the pods that an autoscaler is evicting, or it would have to start a node for them."""
    state, constraints = draft.what_if.state, draft.what_if.constraints
    for row in range(len(draft.pods)):
        if draft.pods[row].displaced and draft.pods[row].home != NOWHERE:
            for index in draft.order[::-1]:
                usable = draft.nodes[index].may_receive and constraints.allowed[constraints.pool[row], index]
                if usable and first_slot(state.nodes[index], state.pods[row]) == 0:
                    add_requests(state.nodes[index], state.pods[row], 0, 1)
                    settle(state.nodes[index])
                    break


@kernel
def list_committed(draft: Draft) -> int:
    """List in `draft.sources` the committed nodes that can still be emptied, and return how many."""
    count = 0
    for index in range(len(draft.nodes)):
        if draft.nodes[index].committed and may_empty(draft, index):
            draft.sources[count], count = index, count + 1
    return count


@kernel
def _holds(draft: Draft, row: int) -> bool:
    state, own = draft.what_if.state, draft.pods[row]
    if own.promised in (NOWHERE, own.home) or state.pods[row].node != own.home:
        return False
    if not (own.movable and draft.nodes[own.home].may_give and is_open(draft, own.promised)):
        return False
    permit_move(draft, row, True)
    permitted = draft.what_if.constraints.permitted[own.promised]
    return bool(permitted and takes(state.nodes[own.promised], state.pods[row], state.demand[0].metered))


@kernel
def keep_promises(draft: Draft) -> None:
    """Send each pod where the earlier plan did, if that still holds. One move may make room for another."""
    state, moved = draft.what_if.state, True
    for row in range(len(draft.pods)):
        target = draft.pods[row].promised
        if target != NOWHERE and not is_paid(state.nodes[target]):
            draft.nodes[target].opened = True
    while moved:
        moved = False
        for index in draft.order:  # Node by node, so that each can go as soon as possible.
            row = draft.what_if.first_pod[index]
            while row != NOWHERE:
                following = draft.what_if.next_pod[row]
                if _holds(draft, row):
                    move(draft.what_if, row, draft.pods[row].promised)
                    moved = True
                row = following


@kernel
def confirm(draft: Draft) -> None:
    """Only the nodes that this plan has emptied too stay committed."""
    for index in range(len(draft.nodes)):
        draft.nodes[index].committed &= draft.nodes[index].purpose == Purpose.EMPTY
