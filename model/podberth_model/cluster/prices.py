"""What a node costs, and how that compares with the other nodes that pods are offered.

The network sees only ratios of prices, so their currency changes no decision.
"""

import math

import numpy as np

from podberth_model.cluster.node import (
    CARD,
    UNSET_CPU,
    UNSET_MEMORY,
    Node,
    PodRow,
    assumed_requests,
    is_accelerated,
)
from podberth_model.compiled import Floats, Table, allocating_kernel, jitable, kernel

# Dollars an hour, near the large clouds' list prices. They stand in for a price that nobody gave.
CORE_PRICE, GIB_PRICE, GPU_PRICE = 0.0335, 0.0038, 1.2
SPOT_SHARE = 0.4
MOST_RELATIVE = 16.0  # A node counts as at most this many typical ones, in price and in size.
MOST_PREMIUM = 64.0
LEAST_RELATIVE = 0.02  # Even free nodes are worth packing.
GRADES = 64  # of price for room, each about 8% dearer than the last


@jitable
def estimate_price(cpu: float, memory: float, gpus: float, spot: bool) -> float:
    on_demand = CORE_PRICE * cpu / 1000 + GIB_PRICE * memory / 2**30 + GPU_PRICE * gpus
    return on_demand * SPOT_SHARE if spot else on_demand


@kernel
def hardware_price(node: Node, spot: bool) -> float:
    """Estimate a node's price. It follows the physical cards, however they are shared or split."""
    return estimate_price(node.cpu, node.memory, node.gpus / max(node.slices, 1.0) + node.accelerators, spot)


@kernel
def pod_size(pod: PodRow) -> float:
    """Weigh a pod's requests against each other by their price."""
    cpu, memory = assumed_requests(pod)
    return estimate_price(cpu, memory, pod.gpu / CARD, False)


@kernel
def is_priced(node: Node, offered_only: bool) -> bool:
    usable = node.pod_slots > 0 and node.cpu > 0 and node.memory > 0
    return usable and not node.virtual and (node.offered or not offered_only)


@kernel
def _estimate_scale(nodes: Table[Node], offered_only: bool) -> float:
    """Return the factor that brings estimates to the scale of the listed prices."""
    logs, count = 0.0, 0
    for row in range(len(nodes)):
        node = nodes[row]
        if node.listed and node.price > 0 and is_priced(node, offered_only):
            logs, count = logs + math.log(node.price / hardware_price(node, node.spot)), count + 1
    return math.exp(logs / max(count, 1))


@kernel
def price_of(node: Node, scale: float) -> float:
    return (
        0.0
        if node.virtual
        else node.price
        if node.listed
        else (scale or 1.0) * hardware_price(node, node.spot)
    )


@allocating_kernel
def hourly_prices(nodes: Table[Node]) -> Floats:
    """Return each node's price, listed or estimated. A virtual or absent node has none."""
    prices, scale = np.zeros(len(nodes)), _estimate_scale(nodes, False)
    for row in range(len(nodes)):
        if is_priced(nodes[row], False):
            prices[row] = price_of(nodes[row], scale)
    return prices


@kernel
def _compare_with_typical(nodes: Table[Node], scale: float, with_gpus: bool) -> float:
    """Return the typical price, if any. GPU nodes are a class apart, or all others would look free."""
    prices = sizes = 0.0
    count = 0
    for row in range(len(nodes)):
        node = nodes[row]
        if is_priced(node, True) and is_accelerated(node) == with_gpus and price_of(node, scale) > 0:
            prices += math.log(price_of(node, scale))
            sizes += math.log(node.cpu)
            count += 1
    price, size = math.exp(prices / max(count, 1)), math.exp(sizes / max(count, 1))
    for row in range(len(nodes)):
        node = nodes[row]
        if is_accelerated(node) == with_gpus:
            node.relative_price = min(max(price_of(node, scale) / price, LEAST_RELATIVE), MOST_RELATIVE)
            node.relative_size = min(node.cpu / size, MOST_RELATIVE)
    return price if count else math.inf


@kernel
def _share_held(node: Node, cpu: float, memory: float, pods: float) -> float:
    """Return the share of this much work that the node could hold."""
    room = min((node.cpu - node.daemon_cpu) / cpu, (node.memory - node.daemon_memory) / memory)
    return max(min(room, node.pod_slots / pods), 1e-9)


@kernel
def compare_prices(nodes: Table[Node], grades: Floats) -> tuple[float, float]:
    """Write each node's relative price and size, and its `cheaper_room`.

    Return the scale of estimates, and the typical price, which is the unit of the network's values.
    `cheaper_room` is how many times all the work on CPU nodes would fit on nodes that ask less for room.
    """
    scale = _estimate_scale(nodes, True)
    typical = _compare_with_typical(nodes, scale, False)
    unit = _compare_with_typical(nodes, scale, True)
    if typical < math.inf:
        unit = typical
    cpu, memory, pods = UNSET_CPU, 2 * UNSET_MEMORY, 0.1
    for row in range(len(nodes)):
        node = nodes[row]
        node.cheaper_room = 0.0
        node.gpu_premium = min(price_of(node, scale) / typical, MOST_PREMIUM) if is_accelerated(node) else 0.0
        if not is_accelerated(node) and is_priced(node, True):
            cpu, memory, pods = cpu + node.work_cpu, memory + node.work_memory, pods + node.work_pods
    logs, count = 0.0, 0
    for row in range(len(nodes)):
        node = nodes[row]
        if not is_accelerated(node) and is_priced(node, True):
            node.cheaper_room = math.log(node.relative_price / _share_held(node, cpu, memory, pods))
            logs, count = logs + node.cheaper_room, count + 1
    grades[:] = 0.0
    for row in range(len(nodes)):
        node = nodes[row]
        if not is_accelerated(node) and is_priced(node, True):
            grade = int(min(max(12 * (node.cheaper_room - logs / count) + GRADES / 2 + 0.5, 0), GRADES - 2))
            grades[grade + 1] += _share_held(node, cpu, memory, pods)
            node.cheaper_room = grade
    for grade in range(1, GRADES):
        grades[grade] += grades[grade - 1]
    for row in range(len(nodes)):
        nodes[row].cheaper_room = grades[int(nodes[row].cheaper_room)]
    return scale, unit if unit < math.inf else 0.0
