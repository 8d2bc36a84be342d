"""What kube-scheduler does around any policy: its node sample, and its integer resource scores."""

from podberth_model.cluster.constraints import (
    TAINT_WEIGHT,
    add_preferences,
    permit,
)
from podberth_model.cluster.node import CARD, NOWHERE, Node, PodRow, assumed_requests, first_slot
from podberth_model.compiled import kernel
from podberth_model.placement.narrowing import MARGIN
from podberth_sim.placement.world import Offers, Total, World

# Podberth's scheduler configuration multiplies the preference plugins' weights by five.
# kube-scheduler multiplies an extender's weight by ten.
PREFERENCE_FACTOR = 5
EXTENDER_WEIGHT = 20


@kernel
def offer(world: World, allowance: int) -> int:
    """List in `world.offers` the nodes that take the pod, with their scores. Return how many."""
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
    offers = world.offers
    for place, node in enumerate(offers.nodes[:found]):
        offers.stated[place] = -100 * TAINT_WEIGHT if world.nodes[node].discouraged else 0
        offers.default[place] = 0
    add_preferences(
        world.constraints, clock.pod, offers.nodes[:found], allowance, offers.stated, offers.default
    )
    for place in range(found):
        offers.preference[place] = offers.stated[place] + offers.default[place]
    return found


@kernel
def best_liked(offers: Offers, found: int) -> int:
    """List in `offers.liked` the nodes where an extender's favourite would win, and return how many."""
    best, count = -(2**62), 0
    for total in offers.preference[:found]:
        best = max(best, total)
    for place in range(found):
        if offers.preference[place] >= best - MARGIN:
            offers.liked[count], count = offers.nodes[place], count + 1
    return count


@kernel
def _requested(node: Node, pod: PodRow) -> tuple[int, int]:
    cpu, memory = assumed_requests(pod)
    cpu, memory = cpu + node.daemon_cpu + node.work_cpu, memory + node.daemon_memory + node.work_memory
    return int(min(cpu, node.cpu)), int(min(memory, node.memory))


@kernel
def least_allocated(node: Node, pod: PodRow) -> int:
    cpu, memory = _requested(node, pod)
    all_cpu, all_memory = int(node.cpu), int(node.memory)
    return ((all_cpu - cpu) * 100 // all_cpu + (all_memory - memory) * 100 // all_memory) // 2


@kernel
def most_allocated(node: Node, pod: PodRow) -> int:
    """CPU, memory and GPU weigh the same, but a GPU counts only for a pod that asks for one."""
    cpu, memory = _requested(node, pod)
    total = cpu * 100 // int(node.cpu) + memory * 100 // int(node.memory)
    if pod.gpu == 0:
        return total // 2
    cards = node.gpus * CARD
    return (total + (cards - node.gpu_free + pod.gpu) * 100 // cards) // 3


@kernel
def balanced_allocation(node: Node, pod: PodRow) -> int:
    if pod.cpu == 0 and pod.memory == 0:
        return 0
    cpu = (node.cpu_requested + pod.cpu) / node.cpu
    memory = (node.memory_requested + pod.memory) / node.memory
    return int((1 - abs(min(cpu, 1.0) - min(memory, 1.0)) / 2) * 100)
