"""The cheap rankers that fill the shortlist. Lower is better.

They differ on purpose: a shortlist of near-twins hides the node that the network would have chosen.
"""

import math

from podberth_model.cluster.demand import STEP, Demand, block_room
from podberth_model.cluster.node import (
    CARD,
    HOT_CPU,
    HOT_MEMORY,
    Node,
    PodRow,
    assumed_requests,
    is_fraction,
    second_cell_part,
)
from podberth_model.compiled import inlined
from podberth_model.placement.measures import (
    chance_over,
    crowd,
    expected_use,
    starved,
    starved_extended,
    staying_work,
    tightness,
)

# FRAGMENTATION is also the fallback when there is no network.
FRAGMENTATION, BEST_FIT, SPARING, ROOMY, CHEAPEST_STEP, CHEAPEST_ROOM = range(6)
RANKERS = 6


@inlined
def _hot_pods(node: Node, demand: Demand, pod: PodRow, siblings: int, added: int) -> tuple[float, float]:
    """Return the pods at risk and the larger share in use, with the pod (`added` 1) or without (0)."""
    cpu_now, cpu_mean, memory_now = expected_use(node)
    cpu, memory = max(node.cpu, 1.0), max(node.memory, 1.0)
    level = (cpu_now + cpu_mean + added * (pod.cpu_now + pod.cpu_mean)) / (2 * cpu)
    swing = math.sqrt(node.cpu_variance + added * (2 * siblings + 1) * pod.cpu_variance) / cpu
    memory_level = (memory_now + added * pod.memory_now) / memory
    chance = chance_over(level, 0.75 * swing + 0.03, HOT_CPU) + chance_over(memory_level, 0.05, HOT_MEMORY)
    chance += 0.3 * chance_over((node.cpu_peak + added * pod.cpu_peak) / cpu, 0.15, HOT_CPU)
    return chance * crowd(node, demand, node.work_pods + added), max(level + swing, memory_level)


@inlined
def _card_change(node: Node, demand: Demand, pod: PodRow, slot: int) -> tuple[float, float, float]:
    """Return the rise in card waste, soon and ever, and the part of the card that stays free."""
    if not is_fraction(pod):
        return 0.0, 0.0, 0.0
    free = CARD - node.shared[slot]
    before, after = free // STEP, (free - pod.gpu) // STEP
    waste = demand.card_waste
    return waste[1, after] - waste[1, before], waste[2, after] - waste[2, before], (free - pod.gpu) / CARD


@inlined
def _takes_largest(demand: Demand, cpu: float, memory: float, gpu: int) -> bool:
    return cpu >= demand.largest_cpu and memory >= demand.largest_memory and gpu >= demand.largest_gpu


@inlined
def rate(
    node: Node, demand: Demand, pod: PodRow, slot: int, siblings: int
) -> tuple[float, float, float, float, float, float]:
    """Return the cost of this placement to each ranker."""
    cpu, memory = max(node.cpu - node.cpu_requested, 0.0), max(node.memory - node.memory_requested, 0.0)
    cpu_left, memory_left = cpu - pod.cpu, memory - pod.memory
    gpu, gpu_left = float(node.gpu_free), float(node.gpu_free - pod.gpu)
    waste_soon, waste_ever, card_left = _card_change(node, demand, pod, slot)
    opens = 1.0 if node.work_pods == 0 else 0.0
    room = cpu_left / demand.node_cpu + gpu_left / demand.node_gpu + 0.25 * memory_left / demand.node_memory

    # All in cards.
    starving = starved_extended(node, demand, cpu_left, memory_left) - starved_extended(
        node, demand, cpu, memory
    )
    tightening = scarce = 0.0
    if node.gpu_free > 0:
        per_cpu, per_memory = demand.gpu_per_cpu, demand.gpu_per_memory
        starving += starved(gpu_left, cpu_left, memory_left, per_cpu, per_memory) / CARD
        starving -= starved(gpu, cpu, memory, per_cpu, per_memory) / CARD
        tightening = (tightness(demand, gpu_left, cpu_left) - tightness(demand, gpu, cpu)) / CARD
        scarce = demand.scarcity[node.card_model] * pod.gpu / CARD
    took_largest = _takes_largest(demand, cpu, memory, node.gpu_room)
    takes_largest = _takes_largest(demand, cpu_left, memory_left, node.gpu_room - pod.gpu)
    breaks = 1.0 if took_largest and not takes_largest else 0.0
    second = second_cell_part(node, pod, slot)
    blocks = block_room(demand, node, 0.0, 0.0, 0, 0.0)
    blocks_left = block_room(demand, node, pod.cpu, pod.memory, pod.gpu, second)
    if blocks >= 1:
        breaks += opens
        if blocks_left < 1:
            breaks += 1.0
    breaks += 0.2 * (math.floor(2 * blocks) - math.floor(2 * blocks_left))
    uneven = 0.0
    if node.cells > 1:
        on_second = node.second_cpu + second * pod.cpu
        uneven = abs(node.cpu_requested + pod.cpu - 2 * on_second) - abs(
            node.cpu_requested - 2 * node.second_cpu
        )
        uneven /= node.cpu

    heat, level = 0.0, 1.0 - min(cpu_left / max(node.cpu, 1.0), memory_left / max(node.memory, 1.0))
    if demand.metered:
        heat, level = _hot_pods(node, demand, pod, siblings, 1)
        heat -= _hot_pods(node, demand, pod, siblings, 0)[0]

    fragmentation = waste_ever + starving + 0.3 * (breaks + scarce) + 0.1 * (opens + room) + uneven + 4 * heat
    best_fit = room + 2 * card_left + waste_soon + 0.5 * heat
    sparing = (
        0.5 * (waste_soon + waste_ever)
        + tightening
        + 0.5 * scarce
        + 0.05 * breaks
        + 0.01 * (room + opens)
        + 10 * heat
    )
    roomy = level + waste_ever + starving
    asked_cpu, asked_memory = assumed_requests(pod)
    before, after = staying_work(node, 0.0, 0.0), staying_work(node, asked_cpu, asked_memory)
    harm = waste_ever + starving + 4 * heat
    if node.gpus > 0 and gpu_left == node.gpus * CARD:  # The pod would hold a node whose GPUs are all idle.
        harm += 2.0
    cheapest_step = node.relative_price * (math.sqrt(after) - math.sqrt(before)) + harm
    cheapest_room = node.cheaper_room + 0.3 * opens - 0.1 * after + harm
    return fragmentation, best_fit, sparing, roomy, cheapest_step, cheapest_room
