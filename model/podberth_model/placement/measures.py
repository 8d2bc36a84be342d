"""Quantities of a node that several features and rankers share."""

import math
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.demand import STEP, Demand, copies_that_fit, room_of
from podberth_model.cluster.node import CARD, EXTENDED, HOT_CPU, HOT_MEMORY, Node
from podberth_model.compiled import inlined, kernel


class Fit(NamedTuple):
    """What happens when a node is filled with copies of one recent shape, averaged over the shapes."""

    by_count: float  # whether one copy fits, with shapes weighted by how many pods have them
    by_size: float
    by_bulk: float
    by_shortage: float
    short_copies: float  # how many copies fit, weighted by the cluster's shortage of room for them
    cpu_taken: float
    memory_taken: float
    gpu_unfit: float  # the share of GPU demand of which no copy fits
    gpu_left: float


class SharedCards(NamedTuple):
    """Sums over a node's partly used GPUs, in cards."""

    cards: float
    room_squared: float
    unfit: float
    waste_soon: float
    waste_ever: float


class Heat(NamedTuple):
    """A node's expected use as shares of its size, and its chances of running hot."""

    cpu_now: float
    cpu_mean: float
    cpu_swing: float
    memory_now: float
    memory_swing: float
    hot_soon: float
    hot_later: float
    short_of_memory: float
    pods: float  # by `crowd`


class Work(NamedTuple):
    """What the pods other than DaemonSet pods take of the room that those leave, from 0 to 1."""

    cpu: float
    memory: float
    mean: float
    most: float  # of those two and the pod slots


@kernel
def share(part: float, whole: float) -> float:
    return min(max(part, 0.0) / max(whole, 1e-9), 1.0)


@kernel
def gpu_scale(node: Node) -> float:
    """A GPU weighs the same on all nodes of up to eight, so that stranding one costs the same."""
    return 1.0 / (CARD * max(node.gpus, 8))


@kernel
def starved(gpu: float, cpu: float, memory: float, per_cpu: float, per_memory: float) -> float:
    """Return how much of `gpu` the CPU and memory cannot feed."""
    return max(gpu - min(cpu * per_cpu, memory * per_memory), 0.0)


@kernel
def tightness(demand: Demand, gpu: float, cpu: float) -> float:
    """Like `starved`, but rising smoothly long before the CPU runs out."""
    fed = cpu * demand.gpu_per_cpu
    return gpu * gpu * gpu / (gpu * gpu + fed * fed + 1e-9)


@kernel
def chance_over(level: float, swing: float, limit: float) -> float:
    """The chance of passing the limit. Student's t with two degrees, since real use has heavy tails."""
    gap = level - limit
    return 0.5 + 0.5 * gap / math.sqrt(gap * gap + swing * swing)


@kernel
def crowd(node: Node, demand: Demand, pods: int) -> float:
    """Return the pods as a share of twice as many as would fill the node."""
    return share(pods * max(demand.mean_cpu, node.cpu / max(node.pod_slots, 1)), 2 * node.cpu)


@kernel
def starved_extended(node: Node, demand: Demand, cpu: float, memory: float) -> float:
    """Return the largest share of an extended resource that this much CPU and memory cannot feed."""
    if not demand.wants_extended:
        return 0.0
    worst = 0.0
    for kind in range(EXTENDED):
        sums = demand.extended_sums
        if node.extended[kind] > 0 and sums[0, kind] > 0:
            free = node.extended[kind] - node.extended_requested[kind]
            per_cpu, per_memory = sums[0, kind] / (sums[1, kind] + 1), sums[0, kind] / (sums[2, kind] + 1)
            worst = max(worst, starved(free, cpu, memory, per_cpu, per_memory) / node.extended[kind])
    return worst


@kernel
def expected_use(node: Node) -> tuple[float, float, float]:
    """Return CPU now, usual CPU and memory now. With no sample, a node uses at least its requests."""
    if node.cpu_sample >= 0:
        return node.cpu_now, node.cpu_mean, node.memory_now
    cpu = node.cpu_requested
    return max(node.cpu_now, cpu), max(node.cpu_mean, cpu), max(node.memory_now, node.memory_requested)


@kernel
def extended_requested(node: Node, demand: Demand) -> float:
    """Return the largest share that is requested of any extended resource."""
    if not demand.wants_extended:
        return 0.0
    largest = 0.0
    for kind in range(EXTENDED):
        largest = max(largest, share(node.extended_requested[kind], node.extended[kind]))
    return largest


@inlined
def work_of(node: Node, cpu: float, memory: float, pods: int) -> Work:
    """Return the node's work, with this much added."""
    cpu = share(node.work_cpu + cpu, node.cpu - node.daemon_cpu)
    memory = share(node.work_memory + memory, node.memory - node.daemon_memory)
    slots = share(node.work_pods + pods, node.pod_slots - node.pods + node.work_pods)
    return Work(cpu, memory, (cpu + memory) / 2, max(cpu, memory, slots))


@inlined
def staying_work(node: Node, cpu: float, memory: float) -> float:
    """Return the mean share of the pods that no roll-out is replacing, with this much added."""
    return work_of(node, cpu - node.outgoing_cpu, memory - node.outgoing_memory, 0).mean


@kernel
def excess(level: float, limit: float) -> float:
    """Return how far the level is over the limit. It rises ever faster up to 12 times the node's size."""
    if level <= limit:  # The usual case is spared the divisions.
        return 0.0
    over = min(level - limit, 12.0)
    return over * over / (over + 0.2) * (1 + over / 12) / 24


@inlined
def fit_of(node: Node, demand: Demand) -> Fit:
    room, gpu, one = room_of(node), np.float32(node.gpu_free), np.float32(1)
    by_count = by_size = by_bulk = gpu_unfit = cpu_taken = memory_taken = gpu_left = np.float32(0)
    short_fits = short_room = np.float32(0)
    for shape in range((demand.common + 7) // 8 * 8):  # Whole vectors are quicker. The rest weigh nothing.
        copies = copies_that_fit(demand, shape, room)
        fits = min(copies, one)
        by_count += fits * demand.by_count[shape]
        by_size += fits * demand.by_size[shape]
        by_bulk += fits * demand.by_bulk[shape]
        short_fits += fits * demand.by_shortage[shape]
        short_room += copies * demand.by_short_size[shape]
        gpu_unfit += (one - fits) * demand.by_gpu[shape]
        cpu_taken += copies * demand.common_cpu[shape] * demand.by_size[shape]
        memory_taken += copies * demand.common_memory[shape] * demand.by_size[shape]
        gpu_left += (gpu - copies * demand.common_gpu[shape]) * demand.by_gpu[shape]
    weighted = float(by_count), float(by_size), float(by_bulk), float(short_fits), float(short_room)
    return Fit(*weighted, float(cpu_taken), float(memory_taken), float(gpu_unfit), float(gpu_left))


@inlined
def shared_cards_of(node: Node, demand: Demand) -> SharedCards:
    cards = room = unfit = soon = ever = 0.0
    for card in range(node.shared_cards):
        if 0 < node.shared[card] < CARD:
            free = CARD - node.shared[card]
            cards += 1.0
            room += (free / CARD) ** 2
            unfit += demand.card_waste[0, free // STEP]
            soon += demand.card_waste[1, free // STEP]
            ever += demand.card_waste[2, free // STEP]
    return SharedCards(cards, room, unfit, soon, ever)


@inlined
def heat_of(node: Node, demand: Demand) -> Heat:
    if not demand.metered:
        return Heat(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    cpu, memory = max(node.cpu, 1.0), max(node.memory, 1.0)
    cpu_now, cpu_mean, memory_now = expected_use(node)
    cpu_now, cpu_mean, memory_now = cpu_now / cpu, cpu_mean / cpu, memory_now / memory
    cpu_swing, memory_swing = math.sqrt(node.cpu_variance) / cpu, math.sqrt(node.memory_variance) / memory
    soon = chance_over(cpu_now, 0.5 * cpu_swing + 0.03, HOT_CPU)
    later = chance_over(cpu_mean, cpu_swing + 0.03, HOT_CPU)
    short = chance_over(
        0.5 * (memory_now + max(memory_now, node.memory_mean / memory)), memory_swing + 0.02, HOT_MEMORY
    )
    pods = crowd(node, demand, node.work_pods)
    return Heat(cpu_now, cpu_mean, cpu_swing, memory_now, memory_swing, soon, later, short, pods)
