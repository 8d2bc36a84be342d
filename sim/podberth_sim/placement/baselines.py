"""The hand-written policies that a model must beat. docs/benchmarks.md defines each."""

import math

import numpy as np

from podberth_model.compiled import Floats, Ints, allocating_kernel, kernel
from podberth_model.placement.node import (
    CARD,
    NOWHERE,
    Node,
    PodRow,
    cell_room,
    first_slot,
    is_fraction,
    next_slot,
)
from podberth_model.placement.spreading import spread_scores
from podberth_model.placement.state import estimate
from podberth_sim.placement import kube
from podberth_sim.placement.engine import Clock, NodeTally, World, commit, next_arrival, uniform
from podberth_sim.placement.fgd import Fgd, fgd_score

RANDOM, KUBE_DEFAULT, MOST_ALLOCATED, TRIMARAN, LOAD_AWARE, CEILING, BEST_FIT, FGD, FIRST_FIT, WORST_FIT = (
    range(10)
)
# Each name, with its kind and, if it takes one, the default of its parameter.
BASELINES: dict[str, tuple[int, float | None]] = {
    "random": (RANDOM, None),
    "kube-default": (KUBE_DEFAULT, None),
    "most-allocated": (MOST_ALLOCATED, None),
    "trimaran": (TRIMARAN, 40),
    "load-aware": (LOAD_AWARE, 65),
    "ceiling": (CEILING, 60),
    "best-fit": (BEST_FIT, None),
    "fgd": (FGD, None),
    "first-fit": (FIRST_FIT, None),
    "worst-fit": (WORST_FIT, None),
}
# A node that a policy avoids loses to any other, whatever spreading says.
_AVOID = 10_000.0


@kernel
def _slot_room(node: Node, pod: PodRow, slot: int) -> float:
    if is_fraction(pod):
        return float(CARD - node.shared[slot])
    first, _, second, _ = cell_room(node)
    return second if slot else first


@kernel
def _choose_slot(world: World, kind: int, node: Node, pod: PodRow) -> int:
    """The fullest card or cell that fits, unless the policy's name says otherwise."""
    best, lowest, slot = NOWHERE, math.inf, first_slot(node, pod)
    while slot != NOWHERE:
        cost = _slot_room(node, pod, slot)
        if kind == RANDOM:
            cost = uniform(world.clock[0])
        elif kind == FIRST_FIT:
            cost = float(slot)
        elif kind == WORST_FIT:
            cost = -cost
        if cost < lowest:
            best, lowest = slot, cost
        slot = next_slot(node, pod, slot)
    return best


@kernel
def _room_after(node: Node, pod: PodRow) -> float:
    cpu = node.cpu - node.cpu_requested - pod.cpu
    return 50 * (cpu / 128_000 + (node.gpu_free - pod.gpu) / (8 * CARD))


@kernel
def _trimaran(node: Node, tally: NodeTally, pod: PodRow, target: float) -> float:
    use = 100 * (max(node.cpu_sample, 0.0) + 1.5 * (tally.new_cpu + pod.cpu)) / node.cpu
    if use <= target:
        return round(target + (100 - target) * use / target)
    return round(max(target * (100 - use) / (100 - target), 0.0))


@kernel
def _load_aware(node: Node, tally: NodeTally, pod: PodRow, limit: float, limit_ratio: float) -> float:
    cpu, memory = max(node.cpu_sample, 0.0), max(node.memory_sample, 0.0)
    avoided = 100 * cpu > limit * node.cpu or memory > 0.95 * node.memory
    cpu += 0.85 * limit_ratio * (tally.new_cpu + pod.cpu)
    memory += 0.70 * limit_ratio * (tally.new_memory + pod.memory)
    return int(50 * (max(1 - cpu / node.cpu, 0.0) + max(1 - memory / node.memory, 0.0))) - _AVOID * avoided


@kernel
def _ceiling(node: Node, pod: PodRow, ceiling: float) -> float:
    use = 100 * (node.cpu_now + pod.cpu_now) / node.cpu
    return float(kube.most_allocated(node, pod)) if use < ceiling else -_AVOID - use


@kernel
def _rate(clock: Clock, kind: int, parameter: float, node: Node, tally: NodeTally, pod: PodRow) -> float:
    if kind == KUBE_DEFAULT:
        return kube.least_allocated(node, pod) + kube.balanced_allocation(node, pod)
    if kind == MOST_ALLOCATED:
        return kube.most_allocated(node, pod) + kube.balanced_allocation(node, pod)
    if kind == TRIMARAN:
        return _trimaran(node, tally, pod, parameter)
    if kind == LOAD_AWARE:
        return _load_aware(node, tally, pod, parameter, clock.limit_ratio)
    if kind == CEILING:
        return _ceiling(node, pod, parameter)
    if kind == BEST_FIT:
        return -_room_after(node, pod)
    return _room_after(node, pod) if kind == WORST_FIT else 0.0


@kernel
def best_node(
    world: World, kind: int, parameter: float, fgd: Fgd, pod: PodRow, offered: Ints, spread: Floats
) -> int:
    """Ties are random where kube-scheduler would break them; otherwise the first node wins."""
    best, highest, ties = 0, -math.inf, 0
    for place, index in enumerate(offered):
        total = kube.STOCK_SPREAD_WEIGHT * spread[place]
        if kind == FGD:
            total += fgd_score(fgd, world.state.nodes[index], pod)[0]
        else:
            total += _rate(world.clock[0], kind, parameter, world.state.nodes[index], world.tally[index], pod)
        if total > highest:
            best, highest, ties = place, total, 1
        elif total == highest:
            ties += 1
            if index < offered[best] if kind >= BEST_FIT else uniform(world.clock[0]) * ties < 1:
                best = place
    return int(offered[best])


@allocating_kernel
def run_baseline(world: World, kind: int, parameter: float, fgd: Fgd) -> None:
    """Play the episode."""
    state = world.state
    buffer, spread = np.empty_like(world.every_node), np.zeros(len(world.every_node))
    while next_arrival(world):
        row = world.clock[0].pod
        pod = state.pods[row]
        estimate(pod, state.owners[pod.owner])
        offered = kube.feasible_nodes(world, pod, buffer)
        if len(offered) == 0:
            commit(world, NOWHERE, NOWHERE)
            continue
        if world.clock[0].spread:
            spread = spread_scores(state, pod.owner, offered)
        best = best_node(world, kind, parameter, fgd, pod, offered, spread)
        if kind == FGD:
            commit(world, best, fgd_score(fgd, state.nodes[best], pod)[1])
        else:
            commit(world, best, _choose_slot(world, kind, state.nodes[best], pod))
