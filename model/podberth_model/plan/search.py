"""What the planner tries next: which node to empty, which pod to move, and which nodes may take it."""

import math

import numpy as np

from podberth_model.cluster.constraints import SPREAD_WEIGHT, add_preferences, host_allowance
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
)
from podberth_model.cluster.prices import estimate_price
from podberth_model.cluster.spreading import AFFORDABLE, near_best
from podberth_model.compiled import allocating_kernel, inlined, kernel
from podberth_model.placement.measures import expected_use, work_of
from podberth_model.plan.draft import Draft, Purpose, has_log_room, permit_move

MOST_OFFERED = 100  # nodes for each pod, so that a plan's time grows only in step with the cluster
# A move leaves its target this far under the limits of heat, so that the next swing does not undo it.
CPU_MARGIN, MEMORY_MARGIN = 0.05, 0.03


@inlined
def _size(pod: PodRow) -> float:
    cpu, memory = assumed_requests(pod)
    return estimate_price(cpu, memory, pod.gpu / CARD, False)


@kernel
def sort_nodes(draft: Draft) -> None:
    """Dear room goes first, and light loads. The last plan's nodes lead, so that plans do not waver."""
    for index in range(len(draft.nodes)):
        node, own = draft.state.nodes[index], draft.nodes[index]
        own.room_price = own.price / max(estimate_price(node.cpu, node.memory, node.gpus, False), 1e-9)
    _sort(draft)
    for index in range(len(draft.nodes)):
        draft.nodes[index].purpose = Purpose.NONE


@allocating_kernel
def _sort(draft: Draft) -> None:
    keys = np.empty(len(draft.nodes))
    for index in range(len(keys)):
        own, load = draft.nodes[index], work_of(draft.state.nodes[index], 0.0, 0.0, 0).mean
        key = own.room_price / (load + 0.02) ** 0.25 * (1000 if own.purpose == Purpose.EMPTY else 1)
        place = index
        while place > 0 and keys[place - 1] < key:
            draft.order[place], keys[place] = draft.order[place - 1], keys[place - 1]
            place -= 1
        draft.order[place], keys[place] = index, key


@inlined
def _is_open(draft: Draft, index: int) -> bool:
    node, own = draft.state.nodes[index], draft.nodes[index]
    in_use = node.work_pods > 0 or own.opened or draft.progress[0].anywhere
    return in_use and own.may_receive and not own.closed and node.strain == CALM


@inlined
def _heat(node: Node) -> tuple[float, float]:
    """Return how much CPU and memory the node uses beyond what a move may leave it with."""
    cpu_now, cpu_mean, memory = expected_use(node)
    cpu = max(cpu_now, cpu_mean)
    return cpu - (HOT_CPU - CPU_MARGIN) * node.cpu, memory - (HOT_MEMORY - MEMORY_MARGIN) * node.memory


@kernel
def takes(node: Node, pod: PodRow) -> bool:
    """Whether the pod fits, and the node stays cool. With no usage, a missing request must fit too."""
    if first_slot(node, pod) == NOWHERE:
        return False
    if node.cpu_sample >= 0:
        cpu, memory = _heat(node)
        return cpu + max(pod.cpu_now, pod.cpu_mean) <= 0 and memory + pod.memory_now <= 0
    cpu, memory = assumed_requests(pod)
    room = node.cpu - node.daemon_cpu - node.work_cpu, node.memory - node.daemon_memory - node.work_memory
    return cpu <= room[0] and memory <= room[1]


@allocating_kernel
def offer(draft: Draft, row: int) -> int:
    """List in `draft.offered` the nodes that take the pod and that its preferences like best among them.

    So its preferences hold as they will once the emptied nodes are gone.
    """
    constraints, pod, count = draft.constraints, draft.state.pods[row], 0
    constraints.where[row] = NOWHERE
    permit_move(draft, row)
    for index in draft.order[::-1]:
        if count < MOST_OFFERED and constraints.permitted[index] and index != pod.node:
            node = draft.state.nodes[index]
            # kube-scheduler places a Pending pod by its requests alone.
            fits = first_slot(node, pod) != NOWHERE if pod.node == NOWHERE else takes(node, pod)
            # The node would cost its GPUs' price for this pod alone, once its GPU pods have ended.
            ties_gpus = pod.node != NOWHERE and draft.state.nodes[pod.node].gpus == 0 < node.gpus
            draft.offered[count] = index
            count += fits and not ties_gpus and _is_open(draft, index)
    liked, totals = draft.offered[:count], np.zeros(count, np.int64)
    if add_preferences(constraints, row, liked, host_allowance(constraints, row), totals):
        liked = near_best(liked, totals, SPREAD_WEIGHT * AFFORDABLE)
    for place, index in enumerate(liked):
        draft.offered[place] = index
    constraints.where[row] = pod.node
    return len(liked) * has_log_room(draft)


@kernel
def may_empty(draft: Draft, index: int) -> bool:
    """Whether the node is in use, and all its pods may move."""
    own, row = draft.nodes[index], draft.nodes[index].first_pod
    if row == NOWHERE or own.closed or not own.may_empty or own.price <= 0:
        return False
    while row != NOWHERE and draft.pods[row].movable:
        row = draft.pods[row].next_pod
    own.kept_by = row
    return row == NOWHERE


@kernel
def others_have_room(draft: Draft, index: int) -> bool:
    """Whether the open nodes have room in total. This spares most of the trials that would fail."""
    source = draft.state.nodes[index]
    cpu, memory = source.cpu_requested - source.daemon_cpu, source.memory_requested - source.daemon_memory
    for other in range(len(draft.nodes)):
        if other != index and _is_open(draft, other):
            node = draft.state.nodes[other]
            cpu, memory = cpu - node.cpu + node.cpu_requested, memory - node.memory + node.memory_requested
            if cpu <= 0 and memory <= 0:
                return True
    return False


@kernel
def largest_pod(draft: Draft, index: int) -> int:
    """Return the node's largest pod. Should that find no place, it is what keeps the node."""
    best, row = NOWHERE, draft.nodes[index].first_pod
    while row != NOWHERE:
        if best == NOWHERE or _size(draft.state.pods[row]) > _size(draft.state.pods[best]):
            best = row
        row = draft.pods[row].next_pod
    draft.nodes[index].kept_by = best
    return best


@kernel
def start_search(draft: Draft, anywhere: bool) -> int:
    """Return a mark for what this search has tried. With `anywhere`, empty nodes take pods."""
    progress = draft.progress[0]
    progress.attempt, progress.anywhere = progress.attempt + 1, anywhere
    return progress.attempt


@kernel
def open_cheaper(draft: Draft, source: int, search: int) -> int:
    """Open the empty node with the cheapest room that would take a pod of the source, or return NOWHERE."""
    best, row = NOWHERE, largest_pod(draft, source)
    allowed = draft.eligible[draft.constraints.pool[row]]
    for index in range(len(draft.nodes)):
        own, node = draft.nodes[index], draft.state.nodes[index]
        if node.work_pods > 0 or own.closed or not own.may_receive or own.tried == search:
            continue
        cheaper = own.room_price < draft.nodes[source].room_price or own.price < draft.nodes[source].price
        if cheaper and allowed[index] and takes(node, draft.state.pods[row]):
            best = index if best == NOWHERE or own.room_price < draft.nodes[best].room_price else best
    for index in range(len(draft.nodes) * (best != NOWHERE)):  # Its twins would do no better.
        twin = draft.state.nodes[index].signature == draft.state.nodes[best].signature
        for key in range(1, len(draft.constraints.domains)):
            twin &= draft.constraints.domains[key, index] == draft.constraints.domains[key, best]
        draft.nodes[index].tried = search if twin else draft.nodes[index].tried
    if best != NOWHERE:
        draft.nodes[best].opened = True
    return best


@kernel
def _list_victims(draft: Draft, row: int, index: int, most: int) -> int:
    """List the few pods whose leaving makes room for this one. Return how many, or NOWHERE if over `most`."""
    pods, pools, node = draft.state.pods, draft.constraints.pool, draft.state.nodes[index]
    pod, count = pods[row], 0
    cpu, memory = pod.cpu - node.cpu + node.cpu_requested, pod.memory - node.memory + node.memory_requested
    gpu, slots = float(pod.gpu - node.gpu_free), node.pods + 1 - node.pod_slots
    while cpu > 0 or memory > 0 or gpu > 0 or slots > count:
        best, highest, other = NOWHERE, 0.0, draft.nodes[index].first_pod
        while other != NOWHERE:
            victim = pods[other]
            # A pod that is no easier to place would only move the difficulty.
            usable = draft.pods[other].movable and (pools[other] != pools[row] or _size(victim) < _size(pod))
            for listed in draft.victims[:count]:
                usable &= listed != other
            freed = 0.1 * (slots > count)
            for lacking, amount in ((cpu, victim.cpu), (memory, victim.memory), (gpu, float(victim.gpu))):
                freed += min(amount / lacking, 1.0) if lacking > 0 else 0.0
            # Of those that free the most, the smallest.
            score = freed * (1 + 0.001 / (1 + _size(victim)))
            if usable and score > highest:
                best, highest = other, score
            other = draft.pods[other].next_pod
        if best == NOWHERE or count == most:
            return NOWHERE
        cpu, memory, gpu = cpu - pods[best].cpu, memory - pods[best].memory, gpu - pods[best].gpu
        draft.victims[count], count = best, count + 1
    return count


@kernel
def fewest_victims(draft: Draft, row: int, most: int, search: int) -> tuple[int, int]:
    """Return the untried node where the fewest moves make room for the pod, and how many. They are listed."""
    constraints, pod = draft.constraints, draft.state.pods[row]
    permit_move(draft, row)
    best, seen = NOWHERE, 0
    for index in draft.order[::-1]:
        node = draft.state.nodes[index]
        large = pod.cpu <= node.cpu and pod.memory <= node.memory and pod.gpu <= node.gpus * CARD
        if not (large and constraints.permitted[index] and _is_open(draft, index)):
            continue
        if draft.nodes[index].may_empty and draft.nodes[index].tried != search:
            count, seen = _list_victims(draft, row, index, most), seen + (pod.node != NOWHERE)
            if count > 0:
                best, most = index, count - 1
        if most == 0 or seen == MOST_OFFERED:
            break
    if best == NOWHERE:
        return NOWHERE, 0
    draft.nodes[best].tried = search
    return best, _list_victims(draft, row, best, most + 1)


@kernel
def is_hot(draft: Draft, index: int) -> bool:
    """Whether it has stayed hot, and the pods that have left it do not change that."""
    node, (cpu, _, memory) = draft.state.nodes[index], expected_use(draft.state.nodes[index])
    return draft.nodes[index].stayed_hot and (cpu > HOT_CPU * node.cpu or memory > HOT_MEMORY * node.memory)


@kernel
def hottest_pod(draft: Draft, index: int, search: int) -> int:
    """Return the smallest untried pod whose leaving cools the node, or else the one that helps most."""
    node, row, best, highest = draft.state.nodes[index], draft.nodes[index].first_pod, NOWHERE, 0.0
    cpu, memory = _heat(node)
    while row != NOWHERE and is_hot(draft, index):
        pod = draft.state.pods[row]
        part = min(
            pod.cpu_now / cpu if cpu > 0 else math.inf, pod.memory_now / memory if memory > 0 else math.inf
        )
        score = 1 + 1 / part if part >= 1 else part
        if draft.pods[row].movable and draft.pods[row].tried != search and score > highest:
            best, highest = row, score
        row = draft.pods[row].next_pod
    if best != NOWHERE:
        draft.pods[best].tried = search
    return best
