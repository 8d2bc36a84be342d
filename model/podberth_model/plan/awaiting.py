"""Finds the nodes that only passing pods keep. If new pods avoid them, they can go once those have ended.

No pod moves for this, so a rough packing will do.
"""

from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.what_if import checkpoint, has_log_room, move, revert
from podberth_model.compiled import Ints, kernel
from podberth_model.plan import exchange
from podberth_model.plan.draft import Draft, permit_move
from podberth_model.plan.search import (
    is_open,
    largest_pod,
    may_empty,
    others_have_room,
    takes,
    ties_accelerators,
)


@kernel
def _fits_elsewhere(draft: Draft, source: Ints) -> bool:
    """Move the node's pods, the largest first, each to the cheapest room that takes it."""
    state, row = draft.what_if.state, largest_pod(draft, source)
    while row != NOWHERE and has_log_room(draft.what_if):
        permit_move(draft, row, True)
        for index in draft.order[::-1]:
            usable = draft.what_if.constraints.permitted[index] and is_open(draft, index)
            usable = usable and not ties_accelerators(state.nodes[source[0]], state.nodes[index])
            if usable and takes(state.nodes[index], state.pods[row], state.demand[0].metered):
                move(draft.what_if, row, index)
                break
        if state.pods[row].node == source[0]:
            return False
        row = largest_pod(draft, source)
    return row == NOWHERE


@kernel
def _note_surplus(draft: Draft) -> None:
    draft.progress[0].anywhere = False
    for place, index in enumerate(draft.order):
        draft.nodes[index].searched = False
        if may_empty(draft, index):
            kept, keeper, source = (
                checkpoint(draft.what_if)[0],
                draft.nodes[index].kept_by,
                draft.order[place : place + 1],
            )
            draft.what_if.closed[index] = True
            draft.nodes[index].awaited = others_have_room(draft, source) and _fits_elsewhere(draft, source)
            draft.what_if.closed[index], draft.nodes[index].kept_by = draft.nodes[index].awaited, keeper
            if not draft.nodes[index].awaited:
                revert(draft.what_if, kept)


def note_awaited(draft: Draft) -> None:
    """First the nodes that the others could do without, and then those that cheaper ones could replace."""
    kept, draft.progress["awaiting"] = checkpoint(draft.what_if)[0], True
    _note_surplus(draft)
    if (count := exchange.list_window(draft)) and exchange.propose(draft, count):
        draft.nodes["awaited"][draft.sources[: exchange.list_sources(draft, 0)]] = True
    draft.progress["awaiting"] = False
    revert(draft.what_if, kept)
