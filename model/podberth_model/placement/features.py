"""What the network sees of a node. Every feature lies between 0 and 1, whatever the node or cluster size.

A model is tied to this list. Changing a feature's meaning or place needs a new SCHEMA_VERSION.
"""

import math

import numpy as np

from podberth_model.compiled import Singles, kernel
from podberth_model.placement.demand import STEP, Demand, block_room, copies_that_fit, room_of
from podberth_model.placement.node import CARD, EXTENDED, HOT_CPU, HOT_MEMORY, Node, cell_room

SCHEMA_VERSION = 1

REQUEST_FEATURES = {
    "in_use": "the node is in use",
    "size_in_use": "the size of the node, if it is in use",
    "cpu_requested": "CPU requested",
    "memory_requested": "memory requested",
    "cpu_packed": "how tightly CPU is packed",
    "memory_packed": "how tightly memory is packed",
    "gpu_packed": "how tightly GPUs are packed",
    "slots_taken": "pod slots taken",
    "extended_requested": "extended resources requested",
    "lopsided": "the gap between CPU and memory requested",
    "cells_lopsided": "the gap between the NUMA cells",
    "cpu_free": "free CPU, beside the largest node",
    "gpu_free": "free GPUs",
    "idle_cards": "idle GPUs",
    "largest_empty": "one of the largest nodes is empty",
    "block_free": "room for a pod nearly as large as any node",
    "last_block_free": "the last room for a pod nearly as large as any node",
    "half_blocks_free": "room for pods of nearly half the largest node",
    "quarter_blocks_free": "room for pods of a fifth of the largest node",
    "room_together": "free room that is in one piece",
}
DEMAND_FEATURES = {
    "pods_fit": "the share of recent pods that still fit",
    "volume_fits": "the share of recent demand that still fits",
    "large_fits": "room for a rare large pod",
    "short_fits": "room for a pod that few nodes can still take",
    "short_room": "room for shapes that the cluster is short of",
    "cpu_stranded": "CPU that recent pods would leave over",
    "memory_stranded": "memory that recent pods would leave over",
    "gpu_unfit": "free GPUs that recent GPU pods cannot get",
    "gpu_stranded": "GPUs that recent pods would leave over",
}
DEVICE_FEATURES = {
    "gpu_starved": "devices short of CPU or memory for a typical pod",
    "gpu_starved_lean": "GPUs short of CPU or memory even for a lean pod",
    "gpu_tight": "how little CPU is left for each free GPU",
    "gpu_scarce": "free GPUs of a model that pods insist on",
    "shared_cards": "partly used GPUs",
    "card_room": "large free parts of shared GPUs",
    "card_unfit": "parts of GPUs too small for recent pods",
    "card_waste_soon": "parts of GPUs that will not be filled soon",
    "card_waste_ever": "parts of GPUs that will never be filled",
}
USAGE_FEATURES = {
    "metered_in_use": "the node is in use",
    "metered_packed": "how tightly requests are packed",
    "cpu_now": "CPU use",
    "cpu_now_squared": "high CPU use",
    "cpu_mean": "usual CPU use",
    "cpu_swing": "how much CPU use swings",
    "memory_now": "memory use",
    "memory_now_squared": "high memory use",
    "memory_swing": "how much memory use swings",
    "risk_soon": "pods at risk of a hot node soon",
    "risk_later": "pods at risk of a hot node later",
    "risk_memory": "pods at risk of a node short of memory",
    "risk_together": "pods at risk if their neighbours all rise together",
    "risk_peak": "pods at risk if their neighbours all peak together",
    "risk_surprise": "pods at risk if one large, quiet neighbour wakes up",
    "cpu_peak": "CPU use if all pods peak together",
    "risk": "the chance that the node runs hot",
}
CLUSTER_FEATURES = {
    "size": "the size of the node",
    "cluster_fill": "how full the cluster is",
    "cpu_pressure": "how short the cluster is of CPU for its GPUs",
    "metered": "usage is measured",
}
# Each feature's name, with its meaning in words.
FEATURES = REQUEST_FEATURES | DEMAND_FEATURES | DEVICE_FEATURES | USAGE_FEATURES | CLUSTER_FEATURES
COUNT = len(FEATURES)
_DEMAND = len(REQUEST_FEATURES)
_DEVICES = _DEMAND + len(DEMAND_FEATURES)
_USAGE = _DEVICES + len(DEVICE_FEATURES)
_CLUSTER = _USAGE + len(USAGE_FEATURES)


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
def _describe_requests(node: Node, demand: Demand, out: Singles) -> None:
    cpu, memory = share(node.cpu_requested, node.cpu), share(node.memory_requested, node.memory)
    cards = float(node.gpus * CARD)
    in_use = 1.0 * (node.work_pods > 0)
    extended = 0.0
    for kind in range(EXTENDED if demand.wants_extended else 0):
        extended = max(extended, share(node.extended_requested[kind], node.extended[kind]))
    cpu_0, _, cpu_1, _ = cell_room(node)
    out[0] = in_use
    out[1] = in_use * max(share(node.cpu, demand.node_cpu), share(cards, demand.node_gpu))
    out[2] = cpu
    out[3] = memory
    out[4] = cpu * cpu
    out[5] = memory * memory
    out[6] = share(cards - node.gpu_free, cards) ** 2 * cards * gpu_scale(node)
    out[7] = share(float(node.pods), float(node.pod_slots))
    out[8] = extended
    out[9] = (cpu - memory) ** 2
    out[10] = share(2 * abs(cpu_0 - cpu_1), node.cpu) if node.cells > 1 else 0.0
    out[11] = share(node.cpu - node.cpu_requested, demand.node_cpu)
    out[12] = node.gpu_free * gpu_scale(node)
    out[13] = max(node.idle_cards, 0) * CARD * gpu_scale(node)
    blocks = block_room(demand, node, 0.0, 0.0, 0, 0.0)
    out[14] = blocks >= 1 and node.work_pods == 0
    out[15] = blocks >= 1
    out[16] = out[15] * 3 / (3 + demand.free_blocks)
    out[17] = math.floor(2 * blocks) / 2
    out[18] = math.floor(4 * blocks) / 5
    out[19] = (blocks / 1.25) ** 2


@kernel
def _describe_fit(node: Node, demand: Demand, out: Singles) -> None:
    """Fill the node with copies of each common shape in turn, and see what fits and what is left."""
    room, gpu, one = room_of(node), np.float32(node.gpu_free), np.float32(1)
    by_count = by_size = by_bulk = gpu_unfit = cpu_taken = memory_taken = gpu_left = np.float32(0)
    short_fits = short_room = np.float32(0)
    for shape in range(demand.common):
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
    for place, amount in enumerate((by_count, by_size, by_bulk, short_fits, short_room)):
        out[_DEMAND + place] = min(amount, one)
    out[_DEMAND + 5] = share(node.cpu - node.cpu_requested - float(cpu_taken), demand.node_cpu)
    out[_DEMAND + 6] = share(node.memory - node.memory_requested - float(memory_taken), demand.node_memory)
    out[_DEMAND + 7] = share(float(gpu_unfit * gpu) * gpu_scale(node), 1.0)
    out[_DEMAND + 8] = share(float(gpu_left) * gpu_scale(node), 1.0)


@kernel
def starved_extended(node: Node, demand: Demand, cpu: float, memory: float) -> float:
    """Return the largest share of an extended resource that this much CPU and memory cannot feed."""
    worst = 0.0
    for kind in range(EXTENDED if demand.wants_extended else 0):
        sums = demand.extended_sums
        if node.extended[kind] > 0 and sums[0, kind] > 0:
            free = node.extended[kind] - node.extended_requested[kind]
            per_cpu, per_memory = sums[0, kind] / (sums[1, kind] + 1), sums[0, kind] / (sums[2, kind] + 1)
            worst = max(worst, starved(free, cpu, memory, per_cpu, per_memory) / node.extended[kind])
    return worst


@kernel
def _describe_devices(node: Node, demand: Demand, out: Singles) -> None:
    cpu, memory = max(node.cpu - node.cpu_requested, 0.0), max(node.memory - node.memory_requested, 0.0)
    gpu, scale = float(node.gpu_free), gpu_scale(node)
    typical = scale * starved(gpu, cpu, memory, demand.gpu_per_cpu, demand.gpu_per_memory)
    out[_DEVICES] = min(typical + starved_extended(node, demand, cpu, memory), 1.0)
    out[_DEVICES + 1] = scale * starved(gpu, cpu, memory, demand.lean_gpu_per_cpu, demand.lean_gpu_per_memory)
    out[_DEVICES + 2] = scale * tightness(demand, gpu, cpu)
    out[_DEVICES + 3] = scale * gpu * demand.scarcity[node.card_model]
    cards = room = unfit = soon = ever = 0.0
    for card in range(node.shared_cards):
        if 0 < node.shared[card] < CARD:
            free = CARD - node.shared[card]
            cards += 1.0
            room += (free / CARD) ** 2
            unfit += demand.card_waste[0, free // STEP]
            soon += demand.card_waste[1, free // STEP]
            ever += demand.card_waste[2, free // STEP]
    for place, amount in enumerate((cards, room, unfit, soon, ever)):
        out[_DEVICES + 4 + place] = max(amount * CARD * scale, 0.0)


@kernel
def expected_use(node: Node) -> tuple[float, float, float]:
    """Return CPU now, usual CPU and memory now. With no sample, a node uses at least its requests."""
    if node.cpu_sample >= 0:
        return node.cpu_now, node.cpu_mean, node.memory_now
    cpu = node.cpu_requested
    return max(node.cpu_now, cpu), max(node.cpu_mean, cpu), max(node.memory_now, node.memory_requested)


@kernel
def _describe_usage(node: Node, demand: Demand, out: Singles) -> None:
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
    out[_USAGE] = node.work_pods > 0
    out[_USAGE + 1] = max(out[4], out[5])
    out[_USAGE + 2] = min(cpu_now / 2, 1.0)  # room above 100%, so that more is still worse
    out[_USAGE + 3] = min(cpu_now / 2, 1.0) ** 2
    out[_USAGE + 4] = min(cpu_mean / 2, 1.0)
    out[_USAGE + 5] = min(cpu_swing, 1.0)
    out[_USAGE + 6] = min(memory_now / 2, 1.0)
    out[_USAGE + 7] = min(memory_now / 2, 1.0) ** 2
    out[_USAGE + 8] = min(memory_swing, 1.0)
    out[_USAGE + 9] = pods * soon
    out[_USAGE + 10] = pods * later
    out[_USAGE + 11] = pods * short
    out[_USAGE + 12] = pods * chance_over(cpu_mean, node.cpu_deviation / cpu + 0.03, HOT_CPU)
    out[_USAGE + 13] = pods * chance_over(node.cpu_peak / cpu, 0.15, HOT_CPU)
    out[_USAGE + 14] = pods * chance_over(cpu_mean, 1.5 * math.sqrt(node.lumps) / cpu + 0.03, HOT_CPU)
    out[_USAGE + 15] = share(node.cpu_peak, 4 * cpu)
    out[_USAGE + 16] = 1.0 - (1.0 - 0.5 * (soon + later)) * (1.0 - short)


@kernel
def describe(node: Node, demand: Demand, out: Singles) -> None:
    """Write the node's features, in the order of FEATURES."""
    _describe_requests(node, demand, out)
    _describe_fit(node, demand, out)
    _describe_devices(node, demand, out)
    if demand.metered:
        _describe_usage(node, demand, out)
    else:
        for place in range(_USAGE, _CLUSTER):
            out[place] = 0.0
    out[_CLUSTER] = share(node.cpu, demand.node_cpu)
    out[_CLUSTER + 1] = demand.fill
    out[_CLUSTER + 2] = demand.cpu_pressure
    out[_CLUSTER + 3] = demand.metered
