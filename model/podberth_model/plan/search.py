"""What the planner tries next: which node to empty, which pod to move, and which nodes may take it."""

import math

import numpy as np

from podberth_model.cluster.bill import is_paid
from podberth_model.cluster.constraints import add_preferences, host_allowance, shift
from podberth_model.cluster.node import (
    CALM,
    CARD,
    HOT_CPU,
    HOT_MEMORY,
    NOWHERE,
    Node,
    PodRow,
    assumed_requests,
    first_slot,
    is_accelerated,
)
from podberth_model.cluster.ordering import insert_falling
from podberth_model.cluster.prices import hardware_price, pod_size
from podberth_model.cluster.what_if import checkpoint, has_log_room, revert
from podberth_model.compiled import Ints, allocating_kernel, inlined, kernel
from podberth_model.placement.measures import expected_use, work_of
from podberth_model.placement.narrowing import narrow
from podberth_model.plan.draft import KEPT, NODE, POD, Draft, Purpose, permit_move

MOST_OFFERED = 100  # nodes for each pod, so that a plan's time grows only in step with the cluster
LEAD = 2.0  # A node of the last plan still goes first, unless another's room is this much dearer.
# A move leaves its target this far under the limits of heat, so that the next swing does not undo it.
CPU_MARGIN, MEMORY_MARGIN = 0.05, 0.03


@allocating_kernel
def sort_nodes(draft: Draft) -> None:
    """Dear room goes first, and light loads. The last plan's nodes lead, so that plans do not waver."""
    keys = np.empty(len(draft.nodes))
    for index in range(len(keys)):
        own = draft.nodes[index]
        node = draft.supply.nodes[index] if own.startable else draft.what_if.state.nodes[index]
        price = 0.0 if node.fixed else draft.what_if.prices[index]
        own.room_price = price / max(hardware_price(node, False), 1e-9)
        key = own.room_price / (work_of(node, 0.0, 0.0, 0).mean + 0.02) ** 0.25
        leads = own.purpose == Purpose.EMPTY or (own.purpose == Purpose.NONE and node.marked)
        insert_falling(draft.order, keys, index, index, LEAD * key if leads else key)
        own.purpose = Purpose.NONE


@inlined
def is_open(draft: Draft, index: int) -> bool:
    node, own = draft.what_if.state.nodes[index], draft.nodes[index]
    paid = is_paid(node) or own.opened or draft.progress[0].anywhere
    return paid and own.may_receive and not draft.what_if.closed[index] and node.strain == CALM


@inlined
def heat(node: Node) -> tuple[float, float]:
    """Return how much CPU and memory the node uses beyond what a move may leave it with."""
    cpu_now, cpu_mean, memory = expected_use(node)
    cpu = max(cpu_now, cpu_mean)
    return cpu - (HOT_CPU - CPU_MARGIN) * node.cpu, memory - (HOT_MEMORY - MEMORY_MARGIN) * node.memory


@kernel
def takes(node: Node, pod: PodRow, metered: bool) -> bool:
    """Whether the pod fits, and the node stays cool. With no sample, a missing request must fit too."""
    if first_slot(node, pod) == NOWHERE:
        return False
    if node.cpu_sample >= 0 or metered:
        cpu, memory = heat(node)
        if cpu + max(pod.cpu_now, pod.cpu_mean) > 0 or memory + pod.memory_now > 0:
            return False
    if node.cpu_sample >= 0:
        return True
    cpu, memory = assumed_requests(pod)
    room = node.cpu - node.daemon_cpu - node.work_cpu, node.memory - node.daemon_memory - node.work_memory
    return cpu <= room[0] and memory <= room[1]


@inlined
def ties_accelerators(source: Node, target: Node) -> bool:
    """The target would cost its accelerators' price for this pod alone, once their own pods have ended."""
    return is_accelerated(target) and not is_accelerated(source)


@allocating_kernel
def offer(draft: Draft, row: int) -> int:
    """List in `draft.offered` the nodes that take the pod and that its preferences like best among them."""
    state, constraints, count = draft.what_if.state, draft.what_if.constraints, 0
    pod, home = state.pods[row], draft.pods[row].home
    if not has_log_room(draft.what_if):
        return 0
    permit_move(draft, row, True)
    for index in draft.order[::-1]:
        if (
            count < MOST_OFFERED
            and constraints.permitted[index]
            and index != pod.node
            and is_open(draft, index)
        ):
            node = state.nodes[index]
            # kube-scheduler places a Pending pod by its requests alone.
            fits = (
                first_slot(node, pod) != NOWHERE
                if pod.node == NOWHERE
                else takes(node, pod, state.demand[0].metered)
            )
            if fits and not (home != NOWHERE and ties_accelerators(state.nodes[home], node)):
                draft.offered[count], count = index, count + 1
    offered, stated, default = draft.offered[:count], np.zeros(count, np.int64), np.zeros(count, np.int64)
    shift(constraints, row, NOWHERE)
    add_preferences(constraints, row, offered, host_allowance(constraints, row), stated, default)
    shift(constraints, row, pod.node)
    return narrow(state, row, offered, stated, default, False, draft.offered)


@kernel
def may_empty(draft: Draft, index: int) -> bool:
    """Whether the node is in use, emptying it would save money, and all its pods may move."""
    own, row = draft.nodes[index], draft.what_if.first_pod[index]
    saves = draft.what_if.prices[index] > 0 and not draft.what_if.state.nodes[index].fixed
    if row == NOWHERE or draft.what_if.closed[index] or not own.may_give or not saves:
        return False
    awaiting, passing = draft.progress[0].awaiting, False
    while row != NOWHERE and (draft.pods[row].movable or (awaiting and draft.pods[row].passing)):
        passing |= draft.pods[row].passing
        row = draft.what_if.next_pod[row]
    if awaiting:  # A node with no passing pod has been tried already.
        return row == NOWHERE and passing
    own.kept_by = row
    return bool(row == NOWHERE)


@kernel
def others_have_room(draft: Draft, sources: Ints) -> bool:
    """Whether the open nodes have room in total. This spares most of the trials that would fail."""
    nodes, cpu, memory = draft.what_if.state.nodes, 0.0, 0.0
    for index in sources:
        cpu += nodes[index].cpu_requested - nodes[index].daemon_cpu
        memory += nodes[index].memory_requested - nodes[index].daemon_memory
    for index in range(len(nodes)):
        if cpu <= 0 and memory <= 0:
            break
        if is_open(draft, index):
            node = nodes[index]
            cpu, memory = cpu - node.cpu + node.cpu_requested, memory - node.memory + node.memory_requested
    return cpu <= 0 and memory <= 0


@kernel
def largest_pod(draft: Draft, sources: Ints) -> int:
    """Return the largest pod on these nodes. Should that find no place, it is what keeps its node."""
    pods, best = draft.what_if.state.pods, NOWHERE
    for index in sources:
        row = draft.what_if.first_pod[index]
        while row != NOWHERE:
            if best == NOWHERE or pod_size(pods[row]) > pod_size(pods[best]):
                best = row
            row = draft.what_if.next_pod[row]
    if best != NOWHERE:
        draft.nodes[pods[best].node].kept_by = best
    return best


@kernel
def start_search(draft: Draft, anywhere: bool) -> int:
    """Return a mark for what this search has tried. With `anywhere`, empty nodes take pods."""
    progress = draft.progress[0]
    progress.attempt, progress.anywhere = progress.attempt + 1, anywhere
    return progress.attempt


@kernel
def _list_victims(draft: Draft, row: int, index: int, most: int, search: int) -> int:
    """List the few pods whose leaving makes room for this one. Return how many, or NOWHERE if over `most`."""
    pods, pools, node = (
        draft.what_if.state.pods,
        draft.what_if.constraints.pool,
        draft.what_if.state.nodes[index],
    )
    pod, count = pods[row], 0
    cpu, memory = pod.cpu - node.cpu + node.cpu_requested, pod.memory - node.memory + node.memory_requested
    gpu, slots = float(pod.gpu - node.gpu_free), node.pods + 1 - node.pod_slots
    while cpu > 0 or memory > 0 or gpu > 0 or slots > count:
        best, highest, other = NOWHERE, 0.0, draft.what_if.first_pod[index]
        while other != NOWHERE:
            victim = pods[other]
            # A pod that is no easier to place would only move the difficulty.
            usable = draft.pods[other].movable and (
                pools[other] != pools[row] or pod_size(victim) < pod_size(pod)
            )
            usable &= draft.pods[other].tried != search
            for listed in draft.victims[:count]:
                usable &= listed != other
            freed = 0.1 if slots > count else 0.0
            for lacking, amount in ((cpu, victim.cpu), (memory, victim.memory), (gpu, float(victim.gpu))):
                freed += min(amount / lacking, 1.0) if lacking > 0 else 0.0
            # Of those that free the most, the smallest.
            score = freed * (1 + 0.001 / (1 + pod_size(victim)))
            if usable and score > highest:
                best, highest = other, score
            other = draft.what_if.next_pod[other]
        if best == NOWHERE or count == most:
            return NOWHERE
        cpu, memory, gpu = cpu - pods[best].cpu, memory - pods[best].memory, gpu - pods[best].gpu
        draft.victims[count], count = best, count + 1
    return count


@kernel
def next_victim(draft: Draft, row: int, most: int, search: int) -> int:
    """Return a pod to move, from the node where the fewest moves make room for this one; or NOWHERE."""
    constraints, pod = draft.what_if.constraints, draft.what_if.state.pods[row]
    permit_move(draft, row, False)
    best, seen = NOWHERE, 0
    for index in draft.order[::-1]:
        node = draft.what_if.state.nodes[index]
        large = pod.cpu <= node.cpu and pod.memory <= node.memory and pod.gpu <= node.gpus * CARD
        if not (large and constraints.permitted[index] and is_open(draft, index)):
            continue
        if draft.nodes[index].may_give:
            count = _list_victims(draft, row, index, most, search)
            if pod.node != NOWHERE:  # For a Pending pod, every node is looked at.
                seen += 1
            if count > 0:
                best, most = draft.victims[0], count - 1
        if most == 0 or seen == MOST_OFFERED:
            break
    return best


@kernel
def push_victim(draft: Draft, depth: int, row: int) -> None:
    link, node = draft.chain[depth], draft.what_if.state.pods[row].node
    link[POD], link[NODE], link[KEPT] = row, node, checkpoint(draft.what_if)[0]
    draft.what_if.closed[node] = True


@kernel
def drop_victim(draft: Draft, depth: int, search: int) -> None:
    """The chain's last pod finds no place. Take back the moves that were made for the one before it."""
    draft.pods[draft.chain[depth, POD]].tried = search
    draft.what_if.closed[draft.chain[depth, NODE]] = False
    revert(draft.what_if, draft.chain[depth - 1, KEPT])


@kernel
def is_hot(draft: Draft, index: int) -> bool:
    """Whether it has stayed hot, and the pods that have left it do not change that."""
    node, (cpu, _, memory) = draft.what_if.state.nodes[index], expected_use(draft.what_if.state.nodes[index])
    return draft.nodes[index].stayed_hot and (cpu > HOT_CPU * node.cpu or memory > HOT_MEMORY * node.memory)


@kernel
def hottest_pod(draft: Draft, index: int, search: int) -> int:
    """Return the smallest untried pod whose leaving cools the node, or else the one that helps most."""
    node, row, best, highest = draft.what_if.state.nodes[index], draft.what_if.first_pod[index], NOWHERE, 0.0
    cpu, memory = heat(node)
    while row != NOWHERE and is_hot(draft, index):
        pod = draft.what_if.state.pods[row]
        part = min(
            pod.cpu_now / cpu if cpu > 0 else math.inf, pod.memory_now / memory if memory > 0 else math.inf
        )
        score = 1 + 1 / part if part >= 1 else part
        if draft.pods[row].movable and draft.pods[row].tried != search and score > highest:
            best, highest = row, score
        row = draft.what_if.next_pod[row]
    if best != NOWHERE:
        draft.pods[best].tried = search
    return best


@kernel
def count_emptiable(draft: Draft) -> int:
    count = 0
    for index in range(len(draft.nodes)):
        if may_empty(draft, index):
            count += 1
    return count


@kernel
def next_emptiable(draft: Draft, first: int) -> int:
    """Return the next place in the order, from this one on, whose node may be emptied; or NOWHERE."""
    for place in range(first, len(draft.order)):
        if may_empty(draft, draft.order[place]):
            return place
    return NOWHERE
