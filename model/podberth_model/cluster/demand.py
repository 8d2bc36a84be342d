"""Recent demand: the pod shapes that arrived lately, summarised so that a node is judged in nanoseconds.

The mix is learned from the pods seen so far. Nothing here knows of pods to come.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from podberth_model.cluster.node import ANY_CARD, CARD, CARD_MODELS, EXTENDED, Node, PodRow, cell_room, mix
from podberth_model.cluster.prices import GRADES, compare_prices, is_priced
from podberth_model.compiled import Floats, Longs, Singles, Table, kernel

TRACKED = 192
COMMON = 48
HALF_LIFE = 3000  # pods
RECENT = 0.05  # the weight under which a shape no longer counts as recent
# A summary visits every node, so a larger cluster, which also changes more slowly, makes fewer.
PODS_BETWEEN_SUMMARIES = (16, 256)
# A pod that fits exactly must still fit after rounding to single precision.
_SLACK = 1.0 + 1e-6
BLOCK_CPU, BLOCK_MEMORY = 0.8, 0.7
# Where the largest nodes are rare, this share of them stays empty until a pod fits nowhere else. The pod
# that needs one may not have been seen yet, and it comes too seldom for training to guard it reliably.
RARE, RESERVED = 0.15, 0.3
_NO_ROW = 2**31
STEP = 10  # card tables have one entry for each hundredth of a card
STEPS = CARD // STEP + 1
# What a free part of a card is worth depends on how long it can wait for a pod that suits it.
IMPATIENCE = (0.25, 0.04)


class Demand:
    """Tracked shapes with fading weights, and the summary that features and rankers read."""

    seen: int
    summarised_at: int
    tracked: int
    key: Annotated[Longs, TRACKED]
    weight: Annotated[Floats, TRACKED]
    cpu: Annotated[Floats, TRACKED]
    memory: Annotated[Floats, TRACKED]
    gpu: Annotated[Longs, TRACKED]
    card_models: Annotated[Longs, TRACKED]
    split: Annotated[Longs, TRACKED]
    importance: Annotated[Floats, TRACKED]
    fraction_weight: Annotated[Floats, STEPS]
    extended_sums: Annotated[Floats, (3, EXTENDED)]  # units, CPU and memory of the pods that want each

    # The shapes that matter most, with four ways to weigh them that each sum to one.
    common: int
    common_cpu: Annotated[Singles, COMMON]
    common_memory: Annotated[Singles, COMMON]
    common_gpu: Annotated[Singles, COMMON]
    per_cpu: Annotated[Singles, COMMON]
    per_memory: Annotated[Singles, COMMON]
    per_gpu: Annotated[Singles, COMMON]
    common_split: Annotated[Singles, COMMON]
    gpu_needed: Annotated[Singles, (CARD_MODELS, COMMON)]  # infinite for a model that the shape refuses
    by_count: Annotated[Singles, COMMON]
    by_gpu: Annotated[Singles, COMMON]
    by_size: Annotated[Singles, COMMON]
    by_bulk: Annotated[Singles, COMMON]  # nearly all on the largest shapes, however rare
    # How short the cluster is of room for each shape, beside how many more of it will come.
    room: Annotated[Singles, COMMON]
    by_shortage: Annotated[Singles, COMMON]
    by_short_size: Annotated[Singles, COMMON]

    mean_cpu: float
    gpu_per_cpu: float  # of GPU pods
    gpu_per_memory: float
    lean_gpu_per_cpu: float  # the same, leaning to the pods that need the least beside their GPU
    lean_gpu_per_memory: float
    largest_cpu: float  # the largest shape
    largest_memory: float
    largest_gpu: int
    wants_extended: bool
    card_waste: Annotated[Singles, (3, STEPS)]  # by the free part of a card: unfit, then for each impatience
    scarcity: Annotated[Floats, CARD_MODELS]  # the share of a model's free cards that choosy pods will want
    supply: Annotated[Floats, CARD_MODELS]
    fraction_steps: Annotated[Longs, STEPS]

    # The cluster at the time of the summary.
    nodes: int
    node_cpu: float  # the largest node's
    node_memory: float
    node_gpu: float
    # A block is most of the node with the most GPUs and CPU. A pod of that size may come without warning.
    blocks_per_cpu: float
    blocks_per_memory: float
    block_gpu: int
    free_blocks: int
    block_cpu: float
    reserved_from: int  # the first row of the largest nodes that are kept in reserve
    fill: float
    cpu_pressure: float
    free_cpu: float
    free_gpu: float
    pods_to_fill: float
    metered: bool
    usage_lost: bool  # The cluster had usage, and now has none. A gap in a recording does not show that.
    cpu_ratio: float  # of use to requests, over all sampled pods; 0 until there are some
    memory_ratio: float
    estimate_scale: float  # brings estimated prices to the scale of listed ones
    typical_price: float  # of a node; the unit of the network's values
    grades: Annotated[Floats, GRADES]  # scratch
    # False while the model reads only version 1's features, which were defined over the whole cluster.
    offered_only: bool


class Room(NamedTuple):
    """A node's free room in single precision."""

    cpu_0: np.float32
    memory_0: np.float32
    cpu_1: np.float32
    memory_1: np.float32
    gpu: np.float32
    gpu_room: np.float32
    slots: np.float32
    card_model: int


@kernel
def is_surveyed(demand: Demand, node: Node) -> bool:
    """Whether the node counts in the summary. One that no pod is offered must change no decision."""
    return is_priced(node, True) if demand.offered_only else node.pod_slots > 0


@kernel
def _bucket(amount: float) -> float:
    """Shapes within about 9% of each other count as one."""
    return 8 * math.log2(amount + 1.0)


@kernel
def note(demand: Demand, nodes: Table[Node], pod: PodRow) -> None:
    """Count an arriving pod."""
    key = mix(mix(mix(pod.card_models, _bucket(pod.cpu)), _bucket(pod.memory)), 2.0 * pod.gpu + pod.split)
    entry = 0
    while entry < demand.tracked and demand.key[entry] != key:
        entry += 1
    if entry == demand.tracked:
        if entry == TRACKED:
            entry = int(np.argmin(demand.importance))
        else:
            demand.tracked += 1
        demand.key[entry] = key
        demand.weight[entry] = demand.cpu[entry] = demand.memory[entry] = 0.0
        demand.importance[entry] = 1.0  # safe from eviction until it has been weighed
        demand.gpu[entry] = pod.gpu
        demand.card_models[entry] = pod.card_models
        demand.split[entry] = pod.split
    demand.weight[entry] += 1.0
    demand.cpu[entry] = max(demand.cpu[entry], pod.cpu, 1.0)
    demand.memory[entry] = max(demand.memory[entry], pod.memory, 1.0)
    if pod.gpu > 0:
        demand.fraction_weight[(min(pod.gpu, CARD) + STEP - 1) // STEP] += 1.0
    if pod.wants_extended:
        demand.wants_extended = True
        for kind in range(EXTENDED):
            if pod.extended[kind] > 0:
                demand.extended_sums[0, kind] += pod.extended[kind]
                demand.extended_sums[1, kind] += pod.cpu
                demand.extended_sums[2, kind] += pod.memory
    demand.seen += 1
    fewest, most = PODS_BETWEEN_SUMMARIES
    if demand.seen - demand.summarised_at > min(
        demand.summarised_at // 4, max(demand.nodes // 3, fewest), most
    ):
        summarise(demand, nodes)


@kernel
def summarise(demand: Demand, nodes: Table[Node]) -> None:
    """Bring the summary up to date with the tracked shapes and the cluster."""
    fade = 0.5 ** ((demand.seen - demand.summarised_at) / HALF_LIFE)
    demand.summarised_at = demand.seen
    for entry in range(demand.tracked):
        demand.weight[entry] *= fade
    for step in range(STEPS):
        demand.fraction_weight[step] *= fade
    for kind in range(EXTENDED):
        for part in range(3):
            demand.extended_sums[part, kind] *= fade
    _survey_nodes(demand, nodes)
    if demand.offered_only:
        demand.estimate_scale, demand.typical_price = compare_prices(nodes, demand.grades)
    _summarise_ratios(demand)
    _choose_common(demand)
    _rate_shortage(demand, nodes)
    _tabulate_cards(demand)
    _rate_scarcity(demand)


@kernel
def block_room(demand: Demand, node: Node, cpu: float, memory: float, gpu: int, second: float) -> float:
    """Return how much of a block fits, after taking these amounts, `second` of them from the second cell."""
    cpu_0, memory_0, cpu_1, memory_1 = cell_room(node)
    cpu_0, memory_0 = cpu_0 - cpu * (1 - second), memory_0 - memory * (1 - second)
    if node.cells > 1:
        cpu_0, memory_0 = 2 * min(cpu_0, cpu_1 - cpu * second), 2 * min(memory_0, memory_1 - memory * second)
    room = min(cpu_0 * demand.blocks_per_cpu, memory_0 * demand.blocks_per_memory, 1.25)
    return max(min(room, (node.gpu_room - gpu) / demand.block_gpu) if demand.block_gpu else room, 0.0)


@kernel
def _is_largest(demand: Demand, node: Node) -> bool:
    return node.cpu == demand.block_cpu and node.gpus * CARD == demand.block_gpu and is_surveyed(demand, node)


@kernel
def is_reserved(demand: Demand, node: Node, row: int) -> bool:
    return row >= demand.reserved_from and node.work_pods == 0 and _is_largest(demand, node)


@kernel
def _reserve_largest(demand: Demand, nodes: Table[Node]) -> None:
    count = 0
    for row in range(len(nodes)):
        count += _is_largest(demand, nodes[row])
    # A model that knows prices may find a large CPU node the cheapest, so none is kept from it.
    rare = count <= RARE * demand.nodes and (demand.block_gpu > 0 or not demand.offered_only)
    wanted = math.ceil(count * RESERVED) if rare else 0
    demand.reserved_from = len(nodes) if wanted else _NO_ROW
    while wanted and demand.reserved_from > 0:
        demand.reserved_from -= 1
        node = nodes[demand.reserved_from]
        wanted -= _is_largest(demand, node) and node.work_pods == 0


@kernel
def _survey_nodes(demand: Demand, nodes: Table[Node]) -> None:
    demand.node_cpu = demand.node_memory = demand.node_gpu = 1.0
    demand.supply[:] = 0.0
    demand.nodes = 0
    demand.metered &= not demand.offered_only
    cpu = cpu_requested = gpu = gpu_free = 0.0
    largest = 0, 1.0, 1.0
    for row in range(len(nodes)):
        node = nodes[row]
        if is_surveyed(demand, node):
            demand.nodes += 1
            demand.metered |= demand.offered_only and node.cpu_sample >= 0
            if (node.gpus, node.cpu, node.memory) > largest:
                largest = node.gpus, node.cpu, node.memory
            demand.node_cpu = max(demand.node_cpu, node.cpu)
            demand.node_memory = max(demand.node_memory, node.memory)
            demand.node_gpu = max(demand.node_gpu, float(node.gpus * CARD))
            demand.supply[node.card_model] += node.gpu_free
            cpu += node.cpu
            cpu_requested += min(node.cpu_requested, node.cpu)
            gpu += node.gpus * CARD
            gpu_free += node.gpu_free
    demand.block_gpu = largest[0] * CARD
    demand.blocks_per_cpu = _SLACK / (BLOCK_CPU * max(largest[1], 1.0))
    demand.blocks_per_memory = _SLACK / (BLOCK_MEMORY * max(largest[2], 1.0))
    demand.free_blocks = 0
    for row in range(len(nodes)):
        demand.free_blocks += (
            is_surveyed(demand, nodes[row]) and block_room(demand, nodes[row], 0.0, 0.0, 0, 0.0) >= 1
        )
    demand.block_cpu = largest[1]
    _reserve_largest(demand, nodes)
    demand.fill = max(cpu_requested / max(cpu, 1.0), (gpu - gpu_free) / max(gpu, 1.0))
    demand.free_cpu, demand.free_gpu = cpu - cpu_requested + 1.0, gpu_free + 1.0


@kernel
def _size(demand: Demand, entry: int) -> float:
    cpu, memory = demand.cpu[entry] / demand.node_cpu, demand.memory[entry] / demand.node_memory
    return float(min(max(cpu, memory, demand.gpu[entry] / demand.node_gpu), 1.0))


@kernel
def _summarise_ratios(demand: Demand) -> None:
    count = all_cpu = gpu = cpu = memory = lean_cpu = lean_memory = 1e-9
    largest = 0.0
    for entry in range(demand.tracked):
        weight = demand.weight[entry]
        count += weight
        all_cpu += weight * demand.cpu[entry]
        if demand.gpu[entry] > 0:
            volume = weight * demand.gpu[entry]
            gpu += volume
            cpu += weight * demand.cpu[entry]
            memory += weight * demand.memory[entry]
            lean_cpu += volume * min(demand.gpu[entry] / demand.cpu[entry], 2.0) ** 2
            lean_memory += volume * min(demand.gpu[entry] / demand.memory[entry], 1e-6) ** 2
        # The GPU term settles ties in favour of the shape that needs the rarer nodes.
        size = _size(demand, entry) + 0.1 * demand.gpu[entry] / demand.node_gpu
        if size > largest and weight > RECENT:
            largest = size
            demand.largest_cpu, demand.largest_memory = demand.cpu[entry], demand.memory[entry]
            demand.largest_gpu = demand.gpu[entry]
    demand.mean_cpu = all_cpu / count
    demand.gpu_per_cpu, demand.gpu_per_memory = gpu / cpu, gpu / memory
    demand.lean_gpu_per_cpu = max(math.sqrt(lean_cpu / gpu), demand.gpu_per_cpu)
    demand.lean_gpu_per_memory = max(math.sqrt(lean_memory / gpu), demand.gpu_per_memory)
    pressure = all_cpu / gpu * demand.free_gpu / demand.free_cpu if gpu > 1e-6 else 0.0
    demand.cpu_pressure = pressure / (1.0 + pressure)
    demand.pods_to_fill = count * min(demand.free_cpu / all_cpu, demand.free_gpu / gpu)


@kernel
def _weights(demand: Demand, entry: int) -> tuple[float, float, float, float]:
    weight, size = demand.weight[entry], _size(demand, entry)
    return weight, weight * demand.gpu[entry], weight * size, math.sqrt(weight) * size**3


@kernel
def _choose_common(demand: Demand) -> None:
    count = gpu = size = bulk = 1e-30
    for entry in range(demand.tracked):
        a, b, c, d = _weights(demand, entry)
        count, gpu, size, bulk = count + a, gpu + b, size + c, bulk + d
    for entry in range(demand.tracked):
        a, b, c, d = _weights(demand, entry)
        demand.importance[entry] = a / count + b / gpu + c / size + 0.3 * d / bulk + 1e-30

    demand.common = min(demand.tracked, COMMON)
    count = gpu = size = bulk = 1e-30
    for shape in range(demand.common):
        entry = int(np.argmax(demand.importance[: demand.tracked]))
        demand.importance[entry] *= -1.0  # taken
        demand.common_cpu[shape], demand.per_cpu[shape] = demand.cpu[entry], 1 / demand.cpu[entry]
        demand.common_memory[shape], demand.per_memory[shape] = demand.memory[entry], 1 / demand.memory[entry]
        demand.common_gpu[shape], demand.per_gpu[shape] = demand.gpu[entry], 1 / max(demand.gpu[entry], 1e-3)
        demand.common_split[shape] = demand.split[entry]
        models = demand.card_models[entry] if demand.gpu[entry] else ANY_CARD
        for model in range(CARD_MODELS):
            demand.gpu_needed[model, shape] = demand.gpu[entry] if models >> model & 1 else np.inf
        demand.by_short_size[shape] = _size(demand, entry)
        a, b, c, d = _weights(demand, entry)
        demand.by_count[shape] = a
        demand.by_gpu[shape] = b
        demand.by_size[shape] = c
        demand.by_bulk[shape] = d
        count, gpu, size, bulk = count + a, gpu + b, size + c, bulk + d
    for entry in range(demand.tracked):
        demand.importance[entry] = abs(demand.importance[entry])
    for shape in range(demand.common):
        demand.by_count[shape] /= count
        demand.by_gpu[shape] /= gpu
        demand.by_size[shape] /= size
        demand.by_bulk[shape] /= bulk


@kernel
def room_of(node: Node) -> Room:
    single = np.float32
    cpu_0, memory_0, cpu_1, memory_1 = cell_room(node)
    return Room(
        single(cpu_0 * _SLACK),
        single(memory_0 * _SLACK),
        single(cpu_1 * _SLACK),
        single(memory_1 * _SLACK),
        single(node.gpu_free + 0.5),
        single(node.gpu_room),
        single(max(node.pod_slots - node.pods, 0)),
        node.card_model,
    )


@kernel
def copies_that_fit(demand: Demand, shape: int, room: Room) -> np.float32:
    """Return how many pods of a common shape the room takes. It has no branch, so loops over it vectorise."""
    first = min(room.cpu_0 * demand.per_cpu[shape], room.memory_0 * demand.per_memory[shape])
    second = min(room.cpu_1 * demand.per_cpu[shape], room.memory_1 * demand.per_memory[shape])
    whole, halved = np.floor(first) + np.floor(second), np.floor(np.float32(2) * min(first, second))
    by_gpu = np.floor(room.gpu * demand.per_gpu[shape])
    copies = min(halved if demand.common_split[shape] > 0 else whole, room.slots, by_gpu)
    allowed = demand.gpu_needed[room.card_model, shape] <= room.gpu_room
    return np.float32(copies) if allowed else np.float32(0)


@kernel
def _rate_shortage(demand: Demand, nodes: Table[Node]) -> None:
    demand.room[:] = 0.0
    for row in range(len(nodes)):
        room = room_of(nodes[row])
        if not is_surveyed(demand, nodes[row]):
            continue
        for shape in range(demand.common):
            demand.room[shape] += copies_that_fit(demand, shape, room)
    total = 1.0
    for shape in range(demand.common):
        expected = demand.by_count[shape] * demand.pods_to_fill
        # Rare shapes come in lumps, so allow for more than the mean.
        need = expected + 2 * math.sqrt(expected) + 0.5
        demand.by_shortage[shape] = need**2 / (need**2 + demand.room[shape] ** 2) * (demand.room[shape] > 0)
        total += demand.by_shortage[shape]
    for shape in range(demand.common):
        demand.by_shortage[shape] /= total
        demand.by_short_size[shape] *= demand.by_shortage[shape]


@kernel
def _tabulate_cards(demand: Demand) -> None:
    """For each free part of a card, tabulate how much of it will go to waste, in cards."""
    total, kinds = 1e-9, 0
    for step in range(1, STEPS):
        total += demand.fraction_weight[step]
        if demand.fraction_weight[step] > 0 and step < STEPS - 1:
            demand.fraction_steps[kinds] = step
            kinds += 1
    waste = demand.card_waste
    fitting, fits = 0.0, 0
    for free in range(1, STEPS - 1):
        fitting += demand.fraction_weight[free] / total
        while fits < kinds and demand.fraction_steps[fits] <= free:
            fits += 1
        room = free / (STEPS - 1)
        waste[0, free] = room * (1.0 - fitting)
        for table, impatience in enumerate(IMPATIENCE):
            # Optimal stopping: take a pod when it and what can follow it beat waiting on.
            worth = (free - 1) / (STEPS - 1) - waste[1 + table, free - 1]
            for _ in range(2):
                taken, chance = 0.0, impatience * total
                for kind in range(fits):
                    step = demand.fraction_steps[kind]
                    offer = room - waste[1 + table, free - step]
                    weight = demand.fraction_weight[step] if offer > worth else 0.0
                    taken, chance = taken + weight * offer, chance + weight
                worth = max(worth, taken / chance)
            waste[1 + table, free] = room - worth


@kernel
def _rate_scarcity(demand: Demand) -> None:
    demand.scarcity[:] = 0.0
    wanted, free, models = 1e-9, 0.0, 0
    for model in range(CARD_MODELS):
        if demand.supply[model] > 0:
            free, models = free + demand.supply[model], model + 1
    for entry in range(demand.tracked):
        volume, accepted = demand.weight[entry] * demand.gpu[entry], demand.card_models[entry]
        wanted += volume
        if accepted != ANY_CARD:
            supply = float(CARD)
            for model in range(models):
                supply += demand.supply[model] * ((accepted >> model) & 1)
            for model in range(models):
                demand.scarcity[model] += volume / supply * ((accepted >> model) & 1)
    for model in range(models):
        demand.scarcity[model] = min(demand.scarcity[model] * free / wanted, 2.0) / 2
