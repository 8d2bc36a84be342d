"""What kube-scheduler does around any policy: its node sample, and its integer resource scores."""

from podberth_model.compiled import Ints, allocating_kernel, kernel
from podberth_model.placement.node import CARD, NOWHERE, Node, PodRow, first_slot
from podberth_model.placement.state import UNSET_CPU, UNSET_MEMORY
from podberth_sim.placement.engine import World

STOCK_SPREAD_WEIGHT = 2
# The weights in Podberth's scheduler configuration; kube-scheduler multiplies an extender's by ten.
PODBERTH_SPREAD_WEIGHT = 10
EXTENDER_WEIGHT = 20


def sample_size(nodes: int, percentage: int) -> int:
    """Return how many fitting nodes kube-scheduler looks for. A percentage of 0 is its adaptive default."""
    return max(nodes * (percentage or max(50 - nodes // 125, 5)) // 100, 100)


@allocating_kernel
def feasible_nodes(world: World, pod: PodRow, out: Ints) -> Ints:
    """Return the nodes that fit the pod, or as many of them as kube-scheduler looks for."""
    clock, total = world.clock[0], len(world.state.nodes)
    row, found = clock.next_offer, 0
    for _ in range(total):
        if first_slot(world.state.nodes[row], pod) != NOWHERE:
            out[found] = row
            found += 1
        row = row + 1 if row + 1 < total else 0
        if found == clock.sample_size:
            break
    clock.next_offer = row if clock.sample_size < total else 0
    return out[:found]


@kernel
def _requested(node: Node, pod: PodRow) -> tuple[int, int]:
    cpu = node.cpu_requested + (pod.cpu if pod.cpu > 0 else UNSET_CPU)
    memory = node.memory_requested + (pod.memory if pod.memory > 0 else UNSET_MEMORY)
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
    cpu, memory = (
        (node.cpu_requested + pod.cpu) / node.cpu,
        (node.memory_requested + pod.memory) / node.memory,
    )
    return int((1 - abs(min(cpu, 1.0) - min(memory, 1.0)) / 2) * 100)
