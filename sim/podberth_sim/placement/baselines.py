"""The hand-written policies that a model must beat. docs/benchmarks.md defines each."""

import math

from podberth_model.cluster.constraints import host_allowance
from podberth_model.cluster.node import (
    CARD,
    NOWHERE,
    Node,
    PodRow,
    assumed_requests,
    cell_room,
    first_slot,
    is_fraction,
    next_slot,
)
from podberth_model.cluster.prices import price_of
from podberth_model.cluster.state import estimate
from podberth_model.compiled import Ints, kernel
from podberth_model.placement.measures import work_of
from podberth_sim.placement import kube
from podberth_sim.placement.engine import bind, next_pod
from podberth_sim.placement.fgd import Fgd, fgd_score
from podberth_sim.placement.world import Clock, NodeTotals, World, uniform

RANDOM, KUBE_DEFAULT, MOST_ALLOCATED, TRIMARAN, LOAD_AWARE, CEILING, BEST_FIT, FGD, FIRST_FIT, WORST_FIT = (
    range(10)
)
SQUARE_ROOT = 10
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
    "square-root": (SQUARE_ROOT, None),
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
def _choose_slot(clock: Clock, kind: int, node: Node, pod: PodRow) -> int:
    """The fullest card or cell that fits, unless the policy's name says otherwise."""
    best, lowest, slot = NOWHERE, math.inf, first_slot(node, pod)
    while slot != NOWHERE:
        cost = _slot_room(node, pod, slot)
        if kind == RANDOM:
            cost = uniform(clock)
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
def _unmeasured(node: Node, totals: NodeTotals) -> tuple[float, float]:
    """Return the requests of the pods that the node's sample, if it has one, does not include."""
    if node.cpu_sample < 0:
        return node.cpu_requested, node.memory_requested
    return totals.new_cpu, totals.new_memory


@kernel
def _trimaran(node: Node, totals: NodeTotals, pod: PodRow, target: float) -> float:
    use = 100 * (max(node.cpu_sample, 0.0) + 1.5 * (_unmeasured(node, totals)[0] + pod.cpu)) / node.cpu
    if use <= target:
        return round(target + (100 - target) * use / target)
    return round(max(target * (100 - use) / (100 - target), 0.0))


@kernel
def _load_aware(node: Node, totals: NodeTotals, pod: PodRow, limit: float, limit_ratio: float) -> float:
    cpu, memory = max(node.cpu_sample, 0.0), max(node.memory_sample, 0.0)
    avoided = 100 * cpu > limit * node.cpu or memory > 0.95 * node.memory
    new_cpu, new_memory = _unmeasured(node, totals)
    cpu += 0.85 * limit_ratio * (new_cpu + pod.cpu)
    memory += 0.70 * limit_ratio * (new_memory + pod.memory)
    score = float(int(50 * (max(1 - cpu / node.cpu, 0.0) + max(1 - memory / node.memory, 0.0))))
    return score - _AVOID if avoided else score


@kernel
def _ceiling(node: Node, pod: PodRow, ceiling: float) -> float:
    use = 100 * (node.cpu_now + pod.cpu_now) / node.cpu
    return float(kube.most_allocated(node, pod)) if use < ceiling else -_AVOID - use


@kernel
def _square_root(node: Node, pod: PodRow) -> float:
    cpu, memory = assumed_requests(pod)
    before, after = work_of(node, 0.0, 0.0, 0).mean, work_of(node, cpu, memory, 1).mean
    return price_of(node, 1.0) * (math.sqrt(before) - math.sqrt(after))


@kernel
def _rate(clock: Clock, kind: int, parameter: float, node: Node, totals: NodeTotals, pod: PodRow) -> float:
    if kind == KUBE_DEFAULT:
        return kube.least_allocated(node, pod) + kube.balanced_allocation(node, pod)
    if kind == MOST_ALLOCATED:
        return kube.most_allocated(node, pod) + kube.balanced_allocation(node, pod)
    if kind == TRIMARAN:
        return _trimaran(node, totals, pod, parameter)
    if kind == LOAD_AWARE:
        return _load_aware(node, totals, pod, parameter, clock.limit_ratio)
    if kind == CEILING:
        return _ceiling(node, pod, parameter)
    if kind == BEST_FIT:
        return -_room_after(node, pod)
    return _room_after(node, pod) if kind == WORST_FIT else 0.0


@kernel
def _best_node(world: World, kind: int, parameter: float, fgd: Fgd, offered: Ints) -> int:
    """Ties are random where kube-scheduler would break them; otherwise the first node wins."""
    pod, best, highest, ties = world.state.pods[world.clock[0].pod], 0, -math.inf, 0
    for place, index in enumerate(offered):
        total = float(world.offers.preference[place])
        if kind == FGD:
            total += fgd_score(fgd, world.state.nodes[index], pod)[0]
        elif kind == SQUARE_ROOT:  # As an extender, it chooses among the nodes that the preferences like.
            total = _square_root(world.state.nodes[index], pod)
        else:
            total += _rate(world.clock[0], kind, parameter, world.state.nodes[index], world.nodes[index], pod)
        if total > highest:
            best, highest, ties = place, total, 1
        elif total == highest:
            ties += 1
            if index < offered[best] if kind >= BEST_FIT else uniform(world.clock[0]) * ties < 1:
                best = place
    return int(offered[best])


@kernel
def run_baseline(world: World, kind: int, parameter: float, fgd: Fgd) -> None:
    """Play to the end, or to a pause."""
    state = world.state
    while next_pod(world):
        row = world.clock[0].pod
        allowance = host_allowance(world.constraints, row) if kind == SQUARE_ROOT else 0
        pod, offered = state.pods[row], world.offers.nodes[: kube.offer(world, allowance)]
        if kind == SQUARE_ROOT:
            offered = world.offers.liked[: kube.best_liked(world.offers, len(offered))]
        best, slot = NOWHERE, NOWHERE
        if len(offered):
            estimate(pod, state.owners[pod.owner], state.demand[0])
            best = _best_node(world, kind, parameter, fgd, offered)
            node = state.nodes[best]
            slot = (
                fgd_score(fgd, node, pod)[1] if kind == FGD else _choose_slot(world.clock[0], kind, node, pod)
            )
        bind(world, best, slot)
