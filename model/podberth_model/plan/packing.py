"""A rough packing of some nodes' pods, which is quick enough to try thousands of fleets.

It knows each pod's own constraints, but little of how two moves bear on each other. So it only proposes, and
the planner then places each pod through `decide`.
"""

import math
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.bill import is_paid
from podberth_model.cluster.constraints import APART, HOST_KEY, SHUN, rules_of
from podberth_model.cluster.node import CALM, NOWHERE, Node, PodRow, assumed_requests
from podberth_model.cluster.ordering import insert_falling
from podberth_model.cluster.prices import pod_size
from podberth_model.cluster.what_if import add_node, checkpoint, revert
from podberth_model.compiled import Flags, Floats, Ints, Longs, allocating_kernel, inlined, kernel
from podberth_model.plan.draft import Draft, Purpose, permit_move
from podberth_model.plan.search import heat, is_open, ties_accelerators

CPU, MEMORY, USED_CPU, USED_MEMORY, SLOTS, GPUS = range(6)
RESOURCES = 6
MOST_TARGETS, MOST_OPTIONS = 48, 64
# Room for the work that is coming is worth this share of its price, since that work is not always there.
DUTY = 0.5
# Pods that fit nowhere may fit after a few more moves, if they need only this share of the room.
SQUEEZE = 0.5


class Packing(NamedTuple):
    """A column is a source, then another open node, and from `first_option` on a kind of node to open."""

    # By pod, the hardest to place first.
    pods: Ints
    needs: Floats  # pod, resource
    sizes: Floats
    permitted: Flags  # pod, column
    source: Longs  # its node's bit
    apart: Ints  # its workload, if two of its pods should not share a node; or else NOWHERE
    on_demand_if: Longs  # It must stay on demand if all these sources go. 0 is never.
    # By column.
    nodes: Ints
    room: Floats  # column, resource
    prices: Floats
    stock: Ints  # how many there are to open
    on_demand: Flags
    starts: Flags
    first_option: int
    # What may still be started.
    most_started: int
    most_cost: float
    # All the work, the share of it that is coming, and what room for all of it would cost.
    cpu: float
    memory: float
    coming: float
    room_price: float


@inlined
def _write_room(room: Floats, node: Node, metered: bool) -> None:
    room[CPU], room[MEMORY] = (
        max(node.cpu - node.cpu_requested, 0),
        max(node.memory - node.memory_requested, 0),
    )
    room[SLOTS], room[GPUS] = node.pod_slots - node.pods, node.gpu_free
    if metered:
        cpu, memory = heat(node)
        room[USED_CPU], room[USED_MEMORY] = -cpu, -memory
    else:
        room[USED_CPU] = node.cpu - node.daemon_cpu - node.work_cpu
        room[USED_MEMORY] = node.memory - node.daemon_memory - node.work_memory


@inlined
def _write_needs(needs: Floats, pod: PodRow, metered: bool) -> None:
    needs[CPU], needs[MEMORY], needs[SLOTS], needs[GPUS] = pod.cpu, pod.memory, 1, pod.gpu
    cpu, memory = (max(pod.cpu_now, pod.cpu_mean), pod.memory_now) if metered else assumed_requests(pod)
    needs[USED_CPU], needs[USED_MEMORY] = cpu, memory


@inlined
def share_of_work(room: Floats, cpu: float, memory: float) -> float:
    """Return the share of this much work that the room holds."""
    return float(min(room[CPU] / cpu, room[MEMORY] / memory))


@inlined
def fits(needs: Floats, pod: int, room: Floats, column: int) -> bool:
    for resource in range(RESOURCES):  # noqa: SIM110
        if needs[pod, resource] > room[column, resource]:
            return False
    return True


@inlined
def take(needs: Floats, pod: int, room: Floats, column: int) -> None:
    for resource in range(RESOURCES):
        room[column, resource] -= needs[pod, resource]


@inlined
def may_take(packing: Packing, pod: int, column: int, going: int) -> bool:
    """Whether the column may take the pod, when the sources with these bits go."""
    last_on_demand = packing.on_demand_if[pod] != 0 and packing.on_demand_if[pod] & ~going == 0
    return bool(packing.permitted[pod, column] and (packing.on_demand[column] or not last_on_demand))


@allocating_kernel
def _add_targets(draft: Draft, sources: Ints, columns: Ints) -> int:
    """List after the sources the open nodes that have the most room. Return how many columns that makes."""
    nodes, progress, count = draft.what_if.state.nodes, draft.progress[0], 0
    rows, keys = np.empty(MOST_TARGETS + 1, np.int32), np.empty(MOST_TARGETS + 1)
    is_source = np.zeros(len(nodes), np.bool_)
    for column, index in enumerate(sources):
        columns[column], is_source[index] = index, True
    for index in range(len(nodes)):
        if is_open(draft, index) and not is_source[index]:
            node = nodes[index]
            cpu, memory = node.cpu - node.cpu_requested, node.memory - node.memory_requested
            insert_falling(rows, keys, count, index, min(cpu / progress.cpu, memory / progress.memory))
            count = min(count + 1, MOST_TARGETS)
    for place in range(count):
        columns[len(sources) + place] = rows[place]
    return len(sources) + count


@allocating_kernel
def _add_options(draft: Draft, columns: Ints, stock: Ints, first: int, may_start: bool) -> int:
    """List from `first` on a node of each kind that may be opened, with the cheapest room first."""
    nodes, count = draft.what_if.state.nodes, 0
    listed, emptied = np.full((2, len(nodes)), NOWHERE, np.int32), np.zeros(len(nodes), np.bool_)
    for index in range(len(nodes)):
        own = draft.nodes[index]
        emptied[own.kind] |= own.purpose == Purpose.EMPTY and not own.opened
    for index in draft.order[::-1]:
        own, node = draft.nodes[index], nodes[index]
        if own.startable:  # To start a kind that the plan empties would only repack it.
            usable = may_start and node.pod_slots == 0 and not emptied[own.kind]
        else:
            # A node that the plan has emptied may stay after all.
            closed = draft.what_if.closed[index] and (
                own.purpose != Purpose.EMPTY or draft.progress[0].awaiting
            )
            usable = own.may_receive and node.strain == CALM and not (is_paid(node) or closed)
        if usable and not own.opened:
            side = 1 if own.startable else 0
            if listed[side, own.kind] == NOWHERE and count < MOST_OPTIONS:
                listed[side, own.kind], columns[first + count], count = first + count, index, count + 1
            if listed[side, own.kind] != NOWHERE:
                stock[listed[side, own.kind]] += 1
    return first + count


@kernel
def _should_be_apart(draft: Draft, row: int) -> bool:
    state, constraints = draft.what_if.state, draft.what_if.constraints
    for rule in rules_of(constraints.rules, constraints.profile[row]):
        if rule.kind in (APART, SHUN) and rule.key == HOST_KEY:
            return True
    second = state.pods[state.owners[state.pods[row].owner].first_pod].next_sibling
    return state.pods[row].replicated and (second == NOWHERE or state.pods[second].next_sibling == NOWHERE)


@kernel
def _on_demand_sources(draft: Draft, row: int, bits: Longs) -> int:
    """For one of a workload's on-demand pods, return the sources that they are all on, or else 0."""
    state, pod, found = draft.what_if.state, draft.what_if.state.pods[row], 0
    if not (pod.replicated and pod.min_on_demand and state.nodes[pod.node].on_demand) or pod.prefers_spot:
        return 0
    other = state.owners[pod.owner].first_pod
    while other != NOWHERE:
        index = state.pods[other].node
        if state.nodes[index].on_demand:
            if other < row or bits[index] == 0:
                return 0
            found |= bits[index]
        other = state.pods[other].next_sibling
    return found


@kernel
def _left_to_start(draft: Draft) -> tuple[int, float]:
    count, cost = draft.terms[0].most_started, draft.progress[0].most_cost
    for index in range(len(draft.nodes)):
        if draft.nodes[index].startable and draft.what_if.state.nodes[index].work_pods > 0:
            count, cost = count - 1, cost - draft.what_if.prices[index]
    return count, cost


@allocating_kernel
def new_packing(draft: Draft, sources: Ints) -> Packing:
    what_if, progress = draft.what_if, draft.progress[0]
    state, metered, kept = what_if.state, what_if.state.demand[0].metered, checkpoint(what_if)[0]
    most_started, most_cost = _left_to_start(draft)
    nodes = np.zeros(len(sources) + MOST_TARGETS + MOST_OPTIONS, np.int32)
    stock, first = np.zeros(len(nodes), np.int32), _add_targets(draft, sources, nodes)
    columns = _add_options(draft, nodes, stock, first, most_started > 0)
    room, prices, room_price = np.zeros((columns, RESOURCES)), np.zeros(columns), math.inf
    on_demand, starts = np.zeros(columns, np.bool_), np.zeros(columns, np.bool_)
    for column, index in enumerate(nodes[:columns]):
        starts[column] = column >= first and draft.nodes[index].startable
        if starts[column]:
            add_node(what_if, draft.supply, index)
        _write_room(room[column], state.nodes[index], metered)
        prices[column], on_demand[column] = what_if.prices[index], state.nodes[index].on_demand
        share = share_of_work(room[column], progress.cpu, progress.memory)
        if column >= first and share > 0:
            room_price = min(room_price, prices[column] / share)

    bits, count = np.zeros(len(state.nodes), np.int64), 0
    for place, index in enumerate(sources):
        bits[index], row = 1 << min(place, 61), what_if.first_pod[index]
        while row != NOWHERE:
            draft.homeless[count], count, row = row, count + 1, what_if.next_pod[row]
    permitted, needs = np.zeros((count, columns), np.bool_), np.zeros((count, RESOURCES))
    order, keys, on_demand_if = np.empty(count, np.int32), np.empty(count), np.zeros(count, np.int64)
    for place, row in enumerate(draft.homeless[:count]):
        pod, cheapest = state.pods[row], 1e3
        _write_needs(needs[place], pod, metered)
        permit_move(draft, row, True)
        on_demand_if[place] = _on_demand_sources(draft, row, bits)
        for column, index in enumerate(nodes[:columns]):
            ties = ties_accelerators(state.nodes[draft.pods[row].home], state.nodes[index])
            permitted[place, column] = (
                what_if.constraints.permitted[index] and fits(needs, place, room, column) and not ties
            )
            if (
                column >= first
                and permitted[place, column]
                and (on_demand[column] or not on_demand_if[place])
            ):
                cheapest = min(
                    cheapest, draft.nodes[index].room_price / max(draft.nodes[nodes[first]].room_price, 1e-9)
                )
        # Pods that cannot use the cheapest room go first, and then the largest. Replicas stay side by side.
        insert_falling(
            order,
            keys,
            place,
            place,
            1e3 * round(2 * math.log2(max(cheapest, 1.0))) + pod_size(pod) + 1e-12 * pod.owner,
        )
    revert(what_if, kept)

    pods, sizes = np.empty(count, np.int32), np.empty(count)
    source, apart = np.empty(count, np.int64), np.empty(count, np.int32)
    ordered = np.empty_like(needs), np.empty_like(permitted), np.empty_like(on_demand_if)
    for place, listed in enumerate(order):
        row = pods[place] = draft.homeless[listed]
        sizes[place], source[place] = pod_size(state.pods[row]), bits[state.pods[row].node]
        apart[place] = state.pods[row].owner if _should_be_apart(draft, row) else NOWHERE
        ordered[2][place] = on_demand_if[listed]
        for resource in range(RESOURCES):
            ordered[0][place, resource] = needs[listed, resource]
        for column in range(columns):
            ordered[1][place, column] = permitted[listed, column]
    return Packing(
        pods,
        ordered[0],
        sizes,
        ordered[1],
        source,
        apart,
        ordered[2],
        nodes,
        room,
        prices,
        stock,
        on_demand,
        starts,
        first,
        most_started,
        most_cost,
        progress.cpu,
        progress.memory,
        progress.coming,
        room_price if room_price < math.inf else 0.0,
    )


class Scratch(NamedTuple):
    room: Floats  # column, resource
    last: Ints  # by column: the workload of the last pod that it took
    opened: Ints  # by column
    left: Ints  # pods
    steps: Floats  # one number: the work done so far


@allocating_kernel
def new_scratch(packing: Packing) -> Scratch:
    columns, pods = len(packing.prices), len(packing.pods)
    last, opened = np.zeros(columns, np.int32), np.zeros(columns, np.int32)
    return Scratch(np.zeros((columns, RESOURCES)), last, opened, np.zeros(pods, np.int32), np.zeros(1))


@kernel
def fill_open_nodes(packing: Packing, scratch: Scratch, going: int) -> tuple[int, float, float]:
    """Give each pod of these sources its best fit. Return how many are left, and the free CPU and memory."""
    room, left, cpu, memory = scratch.room, 0, 0.0, 0.0
    for column in range(packing.first_option):
        scratch.last[column] = NOWHERE - 1
        for resource in range(RESOURCES):
            room[column, resource] = -1.0 if going >> min(column, 62) & 1 else packing.room[column, resource]
    for pod in range(len(packing.pods)):
        if packing.source[pod] & going == 0:
            continue
        best, least = NOWHERE, math.inf
        for column in range(packing.first_option):
            if may_take(packing, pod, column, going) and fits(packing.needs, pod, room, column):
                free = room[column, CPU] / packing.cpu + room[column, MEMORY] / packing.memory
                if free < least and scratch.last[column] != packing.apart[pod]:
                    best, least = column, free
        scratch.steps[0] += packing.first_option
        if best == NOWHERE:
            scratch.left[left], left = pod, left + 1
        else:
            take(packing.needs, pod, room, best)
            if packing.apart[pod] != NOWHERE:
                scratch.last[best] = packing.apart[pod]
    for column in range(packing.first_option):
        cpu, memory = cpu + max(room[column, CPU], 0.0), memory + max(room[column, MEMORY], 0.0)
    return left, cpu, memory


@kernel
def _fill(
    packing: Packing, scratch: Scratch, left: int, column: int, going: int, keep: bool
) -> tuple[int, float]:
    """Fill a node of the column's kind. Return how many pods are still left, and the size that it took."""
    still, taken, last = 0, 0.0, NOWHERE - 1
    for resource in range(RESOURCES):
        scratch.room[column, resource] = packing.room[column, resource]
    for pod in scratch.left[:left]:
        usable = may_take(packing, pod, column, going) and last != packing.apart[pod]
        if usable and fits(packing.needs, pod, scratch.room, column):
            take(packing.needs, pod, scratch.room, column)
            taken += packing.sizes[pod]
            if packing.apart[pod] != NOWHERE:
                last = packing.apart[pod]
        else:
            if keep:
                scratch.left[still] = pod
            still += 1
    scratch.steps[0] += left
    return still, taken


@inlined
def worth_of_room(share: float, coming: float, room_price: float) -> float:
    """Return what spare room for this share of the cluster's work is worth, for an hour."""
    return DUTY * room_price * max(min(share, coming), 0.0)


@kernel
def _may_squeeze(packing: Packing, pods: Ints, cpu: float, memory: float) -> bool:
    for pod in pods:
        cpu, memory = cpu - packing.needs[pod, CPU], memory - packing.needs[pod, MEMORY]
    return cpu >= 0 and memory >= 0


@kernel
def cover(
    packing: Packing,
    scratch: Scratch,
    left: int,
    going: int,
    first: int,
    free: tuple[float, float],
    markup: float,
    squeeze: float,
) -> tuple[float, float]:
    """Open nodes for the pods that are left, beginning with the column `first` unless that is NOWHERE.

    Return their price, with the markup on started ones and less the worth of their spare room. Also return
    the price if the last pods can be squeezed into the `free` CPU and memory. Each may be infinite.
    """
    sure, hopeful, total, started, started_cost, (cpu, memory) = math.inf, math.inf, 0.0, 0, 0.0, free
    scratch.opened[:] = 0
    while total < sure:
        if hopeful == math.inf and _may_squeeze(
            packing, scratch.left[:left], squeeze * cpu, squeeze * memory
        ):
            hopeful = total
        best, lowest = NOWHERE, math.inf
        for column in range(packing.first_option, len(packing.prices)):
            price, starts = packing.prices[column], packing.starts[column]
            allowed = not starts or (
                started < packing.most_started and started_cost + price <= packing.most_cost
            )
            if (
                first not in (NOWHERE, column)
                or scratch.opened[column] == packing.stock[column]
                or not allowed
            ):
                continue
            still, taken = _fill(packing, scratch, left, column, going, False)
            price *= markup if starts else 1.0
            if still == 0:
                share = share_of_work(scratch.room[column], packing.cpu, packing.memory)
                sure = min(sure, total + price - worth_of_room(share, packing.coming, packing.room_price))
            elif taken > 0 and price / taken < lowest:
                best, lowest = column, price / taken
        if best == NOWHERE:
            break
        left, first = _fill(packing, scratch, left, best, going, True)[0], NOWHERE
        cpu, memory = cpu + scratch.room[best, CPU], memory + scratch.room[best, MEMORY]
        scratch.opened[best] += 1
        total += packing.prices[best] * (markup if packing.starts[best] else 1.0)
        if packing.starts[best]:
            started, started_cost = started + 1, started_cost + packing.prices[best]
    return sure, hopeful
