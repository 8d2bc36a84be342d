"""What kube-scheduler does around any policy: its node sample, and its integer resource scores."""

from podberth_model.compiled import allocating_kernel, subkernel
from podberth_model.placement.constraints import Constraints, count_rules, permit, spread_scores
from podberth_model.placement.node import CARD, NOWHERE, Node, PodRow, first_slot
from podberth_model.placement.spreading import AFFORDABLE, near_best
from podberth_model.placement.state import UNSET_CPU, UNSET_MEMORY
from podberth_sim.placement.world import Offers, Total, World

STOCK_SPREAD_WEIGHT = 2
# The weights in Podberth's scheduler configuration; kube-scheduler multiplies an extender's by ten.
PODBERTH_SPREAD_WEIGHT = 10
EXTENDER_WEIGHT = 20


@subkernel
def offer(world: World) -> tuple[int, int]:
    """Fill `world.offers` for the pod. Return how many nodes take it, and how many of those are liked."""
    clock, pod, found = world.clock[0], world.state.pods[world.clock[0].pod], 0
    permit(world.constraints, clock.pod)
    present = round(clock.rate[Total.PRESENT])
    wanted = max(present * (clock.percentage or max(50 - present // 125, 5)) // 100, 100)
    for _ in range(len(world.order)):
        node = world.order[clock.next_offer]
        clock.next_offer = clock.next_offer + 1 if clock.next_offer + 1 < len(world.order) else 0
        if world.constraints.permitted[node] and first_slot(world.state.nodes[node], pod) != NOWHERE:
            world.offers.nodes[found], found = node, found + 1
            if found == wanted:
                break
    return found, _like(world.constraints, clock.pod, world.offers, found)


@allocating_kernel
def _like(constraints: Constraints, row: int, offers: Offers, found: int) -> int:
    liked = offers.nodes[:found]
    offers.spread[:found] = 0
    if found and count_rules(constraints.rules, constraints.profile[row])[1]:
        for place, score in enumerate(spread_scores(constraints, row, liked)):
            offers.spread[place] = score
        liked = near_best(liked, offers.spread[:found], AFFORDABLE)
    for place, node in enumerate(liked):
        offers.liked[place] = node
    return len(liked)


@subkernel
def _requested(node: Node, pod: PodRow) -> tuple[int, int]:
    cpu = node.cpu_requested + (pod.cpu if pod.cpu > 0 else UNSET_CPU)
    memory = node.memory_requested + (pod.memory if pod.memory > 0 else UNSET_MEMORY)
    return int(min(cpu, node.cpu)), int(min(memory, node.memory))


@subkernel
def least_allocated(node: Node, pod: PodRow) -> int:
    cpu, memory = _requested(node, pod)
    all_cpu, all_memory = int(node.cpu), int(node.memory)
    return ((all_cpu - cpu) * 100 // all_cpu + (all_memory - memory) * 100 // all_memory) // 2


@subkernel
def most_allocated(node: Node, pod: PodRow) -> int:
    """CPU, memory and GPU weigh the same, but a GPU counts only for a pod that asks for one."""
    cpu, memory = _requested(node, pod)
    total = cpu * 100 // int(node.cpu) + memory * 100 // int(node.memory)
    if pod.gpu == 0:
        return total // 2
    cards = node.gpus * CARD
    return (total + (cards - node.gpu_free + pod.gpu) * 100 // cards) // 3


@subkernel
def balanced_allocation(node: Node, pod: PodRow) -> int:
    if pod.cpu == 0 and pod.memory == 0:
        return 0
    cpu = (node.cpu_requested + pod.cpu) / node.cpu
    memory = (node.memory_requested + pod.memory) / node.memory
    return int((1 - abs(min(cpu, 1.0) - min(memory, 1.0)) / 2) * 100)
