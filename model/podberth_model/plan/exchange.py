"""Chooses the fleet: which of a window of nodes to empty together, and which nodes to open in their place."""

import math

import numpy as np

from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.ordering import insert_falling
from podberth_model.cluster.prices import estimate_price
from podberth_model.cluster.what_if import add_node, has_log_room, move
from podberth_model.compiled import Floats, Ints, allocating_kernel, kernel
from podberth_model.plan.draft import WINDOW, Draft, Purpose, move_weight, permit_move, toll
from podberth_model.plan.packing import (
    CPU,
    MEMORY,
    SQUEEZE,
    Packing,
    Scratch,
    cover,
    fill_open_nodes,
    new_packing,
    new_scratch,
    share_of_work,
    worth_of_room,
)
from podberth_model.plan.search import LEAD, may_empty

PAYBACK_HOURS = 12.0  # An exchange must earn its toll in this time.
LEAST_PATIENCE = 60.0  # Even with none, of two equal fleets the one that takes fewer moves is better.
STEPS = 3e5  # of rough packing, for one window
SURE, HOPEFUL = 3, 3  # proposals. A hopeful one counts on squeezing its last pods in.
LOOK_AHEAD_PODS = 60  # With more still to place, the next node is simply the best value.
GAIN, PRICE = 2, 3  # of a set of nodes, after its CPU and memory
_STRIDE = 8  # from one window to the next


@kernel
def hourly_toll(draft: Draft, moves: float, started: float) -> float:
    return toll(draft, max(draft.terms[0].patience, LEAST_PATIENCE), moves, started) / PAYBACK_HOURS


@allocating_kernel
def list_window(draft: Draft) -> int:
    """List the unsearched nodes that ask the most for the work that they hold. Return how many."""
    rows, keys, count = np.empty(WINDOW + 1, np.int32), np.empty(WINDOW + 1), 0
    for index in range(len(draft.nodes)):
        if not draft.nodes[index].searched and may_empty(draft, index):
            node = draft.what_if.state.nodes[index]
            work = estimate_price(node.work_cpu, node.work_memory, node.gpus - node.idle_cards, False)
            key = draft.what_if.prices[index] / max(work, 1e-9)
            insert_falling(rows, keys, count, index, LEAD * key if node.marked else key)
            count = min(count + 1, WINDOW)
    for place in range(count):
        draft.window[place] = rows[place]
    return count


@kernel
def pass_window(draft: Draft, count: int) -> None:
    for index in draft.window[: count if count < WINDOW else _STRIDE]:
        draft.nodes[index].searched = True


@kernel
def _least_price(packing: Packing, options: Ints, resource: int, lacking: float) -> float:
    """Return what this much of one resource costs at least. The options are by their price for it."""
    total = 0.0
    for column in options:
        room = packing.room[column, resource]
        if lacking <= 0 or room <= 0:
            break
        count = min(lacking / room, packing.stock[column])
        total, lacking = total + count * packing.prices[column], lacking - count * room
    return total if lacking <= 1e-3 else math.inf


@allocating_kernel
def _by_price(packing: Packing, resource: int) -> Ints:
    count = len(packing.prices) - packing.first_option
    order, keys = np.empty(count, np.int32), np.empty(count)
    for place in range(count):
        column = packing.first_option + place
        insert_falling(
            order, keys, place, column, packing.room[column, resource] / max(packing.prices[column], 1e-9)
        )
    return order


@allocating_kernel
def _totals(draft: Draft, packing: Packing, count: int) -> Floats:
    """Return, for each set of the window's nodes, what the others lack, and its gain and its price."""
    own, totals = np.zeros((count, 4)), np.zeros((1 << count, 4))
    for column in range(packing.first_option):
        for resource in (CPU, MEMORY):
            totals[0, resource] -= packing.room[column, resource]
    for column in range(count):
        own[column, CPU], own[column, MEMORY] = packing.room[column, CPU], packing.room[column, MEMORY]
        own[column, GAIN] = own[column, PRICE] = packing.prices[column]
        for pod, row in enumerate(packing.pods):
            if packing.source[pod] == 1 << column:
                own[column, CPU] += packing.needs[pod, CPU]
                own[column, MEMORY] += packing.needs[pod, MEMORY]
                if draft.pods[row].cause == NOWHERE:
                    own[column, GAIN] -= hourly_toll(draft, move_weight(draft.pods[row]), 0.0)
        for going in range(1 << column):
            for part in range(4):
                totals[going | 1 << column, part] = totals[going, part] + own[column, part]
    return totals


@kernel
def _forbid_rebuying(draft: Draft, packing: Packing, stock: Ints, going: int, count: int) -> None:
    for column in range(packing.first_option, len(packing.prices)):
        packing.stock[column], kind = stock[column], draft.nodes[packing.nodes[column]].kind
        for place in range(count):
            if (
                packing.starts[column]
                and going >> place & 1
                and draft.nodes[packing.nodes[place]].kind == kind
            ):
                packing.stock[column] = 0


@kernel
def _worth_of_spare_room(packing: Packing, going: int, count: int) -> float:
    """New nodes are credited with their spare room, so the old ones' counts as lost."""
    share = 0.0
    for column in range(count):
        if going >> column & 1:
            share += share_of_work(packing.room[column], packing.cpu, packing.memory)
    return worth_of_room(share, packing.coming, packing.room_price)


@kernel
def _note(sets: Ints, gains: Floats, totals: Floats, going: int, gain: float) -> None:
    """Keep the best sets. Two of one price are mostly of the same kinds, and would fail alike."""
    place = 0
    while place < len(gains) - 1 and abs(totals[sets[place], PRICE] - totals[going, PRICE]) > 1e-9:
        place += 1
    if place == len(gains) - 1 or gain > gains[place]:
        insert_falling(sets, gains, place, going, gain)


@allocating_kernel
def propose(draft: Draft, count: int) -> int:
    """List in `draft.proposals` the sets of the window's nodes that promise the most. Return how many."""
    packing, markup = new_packing(draft, draft.window[:count]), 1 + hourly_toll(draft, 0.0, 1.0)
    scratch, totals, stock = new_scratch(packing), _totals(draft, packing, count), packing.stock.copy()
    by_cpu, by_memory = _by_price(packing, CPU), _by_price(packing, MEMORY)
    sets, gains = np.zeros((2, len(draft.proposals) + 1), np.int32), np.zeros((2, len(draft.proposals) + 1))
    least = np.empty(1 << count)
    for going in range(1 << count):
        cpu, memory = totals[going, CPU], totals[going, MEMORY]
        least[going] = max(
            _least_price(packing, by_cpu, CPU, cpu), _least_price(packing, by_memory, MEMORY, memory)
        )
    # Single nodes and the first few go first, so that they set a bar and are never cut off.
    for leading in (True, False):
        for going in range(1, 1 << count):
            if (going & (going - 1) == 0 or going & (going + 1) == 0) != leading:
                continue
            if totals[going, GAIN] - least[going] <= gains[0, SURE - 1] or scratch.steps[0] > STEPS:
                continue
            left, cpu, memory = fill_open_nodes(packing, scratch, going)
            sure = hopeful = 0.0
            if left:
                _forbid_rebuying(draft, packing, stock, going, count)
                sure, hopeful = cover(packing, scratch, left, going, NOWHERE, (cpu, memory), markup, SQUEEZE)
                spare = _worth_of_spare_room(packing, going, count)
                sure, hopeful = sure + spare, hopeful + spare
            _note(sets[0], gains[0, : SURE + 1], totals, going, totals[going, GAIN] - sure)
            if hopeful < sure:
                extra = hourly_toll(draft, 1.0, 0.0)
                _note(sets[1], gains[1, : HOPEFUL + 1], totals, going, totals[going, GAIN] - hopeful - extra)
    merged, keys, found = np.empty(len(draft.proposals), np.int32), np.empty(len(draft.proposals)), 0
    for side, most in ((1, HOPEFUL), (0, SURE)):
        for place in range(most):
            new = gains[side, place] > 0
            for going in merged[:found]:
                new &= going != sets[side, place]
            if new:
                insert_falling(merged, keys, found, sets[side, place], gains[side, place])
                found += 1
    for place in range(found):
        draft.proposals[place, 0], draft.proposals[place, 1] = merged[place], keys[place]
    return found


@kernel
def list_sources(draft: Draft, proposal: int) -> int:
    count = 0
    for place in range(WINDOW):
        if int(draft.proposals[proposal, 0]) >> place & 1:
            draft.sources[count], count = draft.window[place], count + 1
    return count


@allocating_kernel
def list_homeless(draft: Draft, sources: Ints) -> int:
    """List the pods of these nodes in `draft.homeless`, the hardest to place first. Return how many."""
    pods = new_packing(draft, sources).pods
    for place, row in enumerate(pods):
        draft.homeless[place] = row
    return len(pods)


@kernel
def _price_from(
    packing: Packing,
    scratch: Scratch,
    first: int,
    going: int,
    markup: float,
    free: tuple[float, float],
    squeeze: float,
) -> float:
    for pod in range(len(packing.pods)):
        scratch.left[pod] = pod
    sure, hopeful = cover(packing, scratch, len(packing.pods), going, first, free, markup, squeeze)
    return min(sure, hopeful) if hopeful > 0 else sure


@kernel
def _open(draft: Draft, index: int) -> None:
    """If the plan had emptied the node, its own pods go back first, which takes no move."""
    what_if = draft.what_if
    draft.nodes[index].opened, what_if.closed[index] = True, False
    if draft.nodes[index].startable:
        add_node(what_if, draft.supply, index)
    if draft.nodes[index].purpose != Purpose.EMPTY:
        return
    for row in what_if.log[: what_if.tally[0].logged, 0]:
        if row != NOWHERE and draft.pods[row].home == index and what_if.state.pods[row].node != index:
            permit_move(draft, row, True)
            if what_if.constraints.permitted[index] and has_log_room(what_if):
                move(what_if, row, index)


@allocating_kernel
def open_next(draft: Draft, sources: Ints, squeezes: bool) -> tuple[int, int]:
    """Open the node with which the pods of the sources cost the least. Return it and how many are listed."""
    packing, markup = new_packing(draft, sources), 1 + hourly_toll(draft, 0.0, 1.0)
    scratch, going, best, lowest = new_scratch(packing), (1 << len(sources)) - 1, NOWHERE, math.inf
    _forbid_rebuying(draft, packing, packing.stock.copy(), going, len(sources))
    cpu = memory = 0.0
    for column in range(len(sources), packing.first_option):
        cpu, memory = cpu + packing.room[column, CPU], memory + packing.room[column, MEMORY]
    tried = np.ones(len(packing.prices), np.bool_)
    if len(packing.pods) > LOOK_AHEAD_PODS:
        _price_from(packing, scratch, NOWHERE, going, markup, (0.0, 0.0), 0.0)
        if scratch.opened.sum() > 1:
            tried = scratch.opened > 0
    for column in range(packing.first_option, len(packing.prices)):
        if tried[column]:
            price = _price_from(
                packing, scratch, column, going, markup, (cpu, memory), SQUEEZE if squeezes else 0.0
            )
            if price < lowest - 1e-12:
                best, lowest = packing.nodes[column], price
    if best != NOWHERE:
        _open(draft, best)
    for place, row in enumerate(packing.pods):
        draft.homeless[place] = row
    return best, len(packing.pods)


@kernel
def gain_since(draft: Draft, kept: int, cost: float) -> float:
    """Return what the changes after the first `kept` save in an hour, less their toll."""
    what_if, moves, started = draft.what_if, 0.0, 0.0
    for row, left, target in what_if.log[kept : what_if.tally[0].logged]:
        if row == NOWHERE:
            started += what_if.prices[target]
        elif draft.pods[row].cause == NOWHERE and left == draft.pods[row].home:
            moves += move_weight(draft.pods[row])
    gain: float = cost - what_if.tally[0].cost - hourly_toll(draft, moves, started)
    return gain


@kernel
def has_opened(draft: Draft, kept: int) -> bool:
    """Whether a change after the first `kept` has put a pod on an opened node."""
    for row, _, target in draft.what_if.log[kept : draft.what_if.tally[0].logged]:
        if row != NOWHERE and draft.nodes[target].opened:
            return True
    return False
