"""One node and one pod: what is requested, what is used, and whether the pod fits.

CPU is in millicores, memory in bytes and GPUs in thousandths of a card. Requests are whole numbers, so
adding and removing them never drifts.

A *slot* says where inside a node a pod goes: the card for a fraction of a GPU, or the NUMA cell on a
node that has two. Everything else uses slot 0. Only the simulator has fractions and cells.
"""

from typing import Annotated

from podberth_model.cluster.facts import Tenure
from podberth_model.compiled import Floats, Ints, inlined, kernel

CARD = 1000
SHARED_CARDS = 16
EXTENDED = 8
CARD_MODELS = 63
ANY_CARD = (1 << CARD_MODELS) - 1
NOWHERE = -1
UNKNOWN = 0  # a zone
ARCHITECTURES = 62
NO_SAMPLE = -1.0
HOT_CPU = 0.8
HOT_MEMORY = 0.9
CALM, HOT, BROKEN = 0, 1, 2
# What kube-scheduler assumes of a pod that requests nothing.
UNSET_CPU = 100.0
UNSET_MEMORY = 200.0 * 2**20


class Load:
    """Use now, on average and at its peak, how much it varies, and the last sample."""

    cpu_now: float
    cpu_mean: float
    cpu_variance: float
    cpu_deviation: float  # summed over pods: the swing if they all moved as one
    cpu_peak: float
    memory_now: float
    memory_mean: float
    memory_variance: float
    cpu_sample: float
    memory_sample: float


class Node(Load):
    """A node's capacity, what its pods requested, and what they use."""

    cpu: float
    memory: float
    cpu_requested: float
    memory_requested: float
    gpu_free: int
    gpu_room: int  # the most that one pod can get: all idle cards, or else the emptiest shared one
    pod_slots: int
    pods: int
    work_pods: int  # leaves out DaemonSet and static pods
    signature: int  # equal for nodes in the same state
    strain: int  # CALM, HOT or BROKEN, by measurement
    card_model: int
    cells: int
    gpus: int
    idle_cards: int
    shared_cards: int  # entries of `shared` that were ever taken
    lumps: float  # the sum over owners of their CPU requests here, squared
    second_cpu: float  # requested from the second NUMA cell
    second_memory: float
    shared: Annotated[Ints, SHARED_CARDS]  # taken from each shared card; 0 is an unused entry
    extended: Annotated[Floats, EXTENDED]
    extended_requested: Annotated[Floats, EXTENDED]
    daemon_cpu: float  # requested by DaemonSet and static pods
    daemon_memory: float
    work_cpu: float  # requested by the other pods, where a missing request counts as kube-scheduler's default
    work_memory: float
    stateful_pods: int
    stuck_pods: int  # see `Tenure`
    passing_pods: int
    passing_cpu: float
    passing_memory: float
    outgoing_pods: int  # those that a roll-out is replacing, and their part of the work
    outgoing_cpu: float
    outgoing_memory: float
    offered: bool  # for some pod that fitted it
    refusing: bool  # its kubelet has lately failed a new pod
    marked: bool  # the repacker plans to move pods off it
    # For the floor.
    zone: int
    architecture: int  # one bit, or 0 if it is not known
    on_demand: bool  # the cloud does not take it back, however it is priced
    # What it costs.
    listed: bool  # whether its price is known
    price: float  # for an hour, in any currency
    spot: bool
    virtual: bool
    slices: float  # the GPUs that it advertises for each physical one, if more than 1
    accelerators: float  # physical ones that are not among its GPUs: TPUs, Neuron devices, cards split by MIG
    fixed: bool  # nothing removes it
    # Beside the offered nodes, by `prices.compare_prices`.
    relative_price: float
    relative_size: float
    cheaper_room: float
    gpu_premium: float  # a GPU node's price over that of a typical node without


class PodRow(Load):
    """A pod's requests, its expected use, and its place."""

    cpu: float
    memory: float
    gpu: int  # under CARD is a fraction of one card; otherwise whole cards
    card_models: int  # a bit for each model that it accepts
    split: bool  # half on each NUMA cell
    daemon: bool
    stateful: bool  # of a StatefulSet, whose pods are seldom replaced
    tenure: int
    revision: int  # tells its ReplicaSet from its owner's others; 0 for none
    outgoing: bool  # its owner's latest pod was of another revision
    leaving: bool  # it is stopping, or is about to
    wants_extended: bool
    owner: int
    node: int
    slot: int
    age: float  # seconds of usage polls since it was placed
    next_sibling: int
    previous_sibling: int
    extended: Annotated[Floats, EXTENDED]
    # For the floor.
    replicated: bool
    prefers_spot: bool
    selects_architecture: bool
    min_on_demand: int


@kernel
def is_fraction(pod: PodRow) -> bool:
    return 0 < pod.gpu < CARD


@kernel
def is_accelerated(node: Node) -> bool:
    return node.gpus > 0 or node.accelerators > 0


@kernel
def assumed_requests(pod: PodRow) -> tuple[float, float]:
    return pod.cpu if pod.cpu > 0 else UNSET_CPU, pod.memory if pod.memory > 0 else UNSET_MEMORY


@kernel
def cell_room(node: Node) -> tuple[float, float, float, float]:
    """Return free CPU and memory of the first cell, then of the second."""
    cpu, memory = node.cpu - node.cpu_requested, node.memory - node.memory_requested
    if node.cells < 2:
        return max(cpu, 0.0), max(memory, 0.0), 0.0, 0.0
    second_cpu, second_memory = node.cpu / 2 - node.second_cpu, node.memory / 2 - node.second_memory
    return cpu - second_cpu, memory - second_memory, second_cpu, second_memory


@kernel
def second_cell_part(node: Node, pod: PodRow, slot: int) -> float:
    """Return how much of the pod lands on the second NUMA cell."""
    if node.cells < 2:
        return 0.0
    return 0.5 if pod.split else float(slot)


@inlined
def totals_fit(node: Node, pod: PodRow) -> bool:
    # One branch, since the processor cannot foresee any of these.
    fits = (pod.gpu == 0) | (pod.gpu <= node.gpu_room) & ((pod.card_models >> node.card_model) & 1 == 1)
    fits &= (pod.cpu <= max(node.cpu - node.cpu_requested, 0.0)) & (node.pods < node.pod_slots)
    fits &= pod.memory <= max(node.memory - node.memory_requested, 0.0)
    if not fits:
        return False
    if pod.wants_extended:
        for kind in range(EXTENDED):
            if pod.extended[kind] > max(node.extended[kind] - node.extended_requested[kind], 0.0):
                return False
    return True


@kernel
def next_slot(node: Node, pod: PodRow, after: int) -> int:
    """Return the next slot after `after` that takes the pod and differs from earlier ones, or NOWHERE."""
    if is_fraction(pod):
        for card in range(after + 1, min(node.shared_cards + 1, SHARED_CARDS)):
            taken = node.shared[card]
            usable = taken + pod.gpu <= CARD and (taken > 0 or node.idle_cards > 0)
            earlier = 0
            while usable and earlier < card:
                usable, earlier = node.shared[earlier] != taken, earlier + 1
            if usable:
                return card
        return NOWHERE
    if node.cells < 2:
        return 0 if after < 0 else NOWHERE
    cpu_0, memory_0, cpu_1, memory_1 = cell_room(node)
    if pod.split:
        room = pod.cpu <= 2 * min(cpu_0, cpu_1) and pod.memory <= 2 * min(memory_0, memory_1)
        return 0 if room and after < 0 else NOWHERE
    if after < 0 and pod.cpu <= cpu_0 and pod.memory <= memory_0:
        return 0
    twins = cpu_0 == cpu_1 and memory_0 == memory_1
    return 1 if after < 1 and not twins and pod.cpu <= cpu_1 and pod.memory <= memory_1 else NOWHERE


@kernel
def first_slot(node: Node, pod: PodRow) -> int:
    """Return the first slot that takes the pod, or NOWHERE if it does not fit the node."""
    return next_slot(node, pod, NOWHERE) if totals_fit(node, pod) else NOWHERE


@kernel
def count_gpus(node: Node) -> None:
    """Derive the GPU totals from the cards."""
    free = largest = 0
    for card in range(node.shared_cards):
        if node.shared[card] > 0:
            free += CARD - node.shared[card]
            largest = max(largest, CARD - node.shared[card])
    idle = max(node.idle_cards, 0) * CARD
    node.gpu_free = free + idle
    node.gpu_room = max(idle, largest)


@kernel
def add_load(node: Node, pod: PodRow, siblings: int, sign: int) -> None:
    """Add (sign 1) or remove (-1) the pod's use, beside `siblings` other pods of its owner."""
    # Replicas rise and fall together, so their deviations add up, not their variances.
    together = sign * (2 * siblings + 1)
    node.cpu_now = max(node.cpu_now + sign * pod.cpu_now, 0.0)
    node.cpu_mean = max(node.cpu_mean + sign * pod.cpu_mean, 0.0)
    node.cpu_variance = max(node.cpu_variance + together * pod.cpu_variance, 0.0)
    node.lumps = max(node.lumps + together * pod.cpu**2, 0.0)
    node.cpu_deviation = max(node.cpu_deviation + sign * pod.cpu_deviation, 0.0)
    node.cpu_peak = max(node.cpu_peak + sign * pod.cpu_peak, 0.0)
    node.memory_now = max(node.memory_now + sign * pod.memory_now, 0.0)
    node.memory_mean = max(node.memory_mean + sign * pod.memory_mean, 0.0)
    node.memory_variance = max(node.memory_variance + together * pod.memory_variance, 0.0)


@kernel
def add_outgoing(node: Node, pod: PodRow, sign: int) -> None:
    cpu, memory = assumed_requests(pod)
    node.outgoing_pods += sign
    node.outgoing_cpu += sign * cpu
    node.outgoing_memory += sign * memory


@kernel
def add_requests(node: Node, pod: PodRow, slot: int, sign: int) -> None:
    """Add (sign 1) or remove (-1) the pod's requests."""
    node.cpu_requested += sign * pod.cpu
    node.memory_requested += sign * pod.memory
    second = sign * second_cell_part(node, pod, slot)
    node.second_cpu += second * pod.cpu
    node.second_memory += second * pod.memory
    node.pods += sign
    if pod.daemon:
        node.daemon_cpu += sign * pod.cpu
        node.daemon_memory += sign * pod.memory
    else:
        cpu, memory = assumed_requests(pod)
        node.work_pods += sign
        node.work_cpu += sign * cpu
        node.work_memory += sign * memory
        if pod.stateful:
            node.stateful_pods += sign
        if pod.tenure == Tenure.STUCK:
            node.stuck_pods += sign
        elif pod.tenure == Tenure.PASSING:
            node.passing_pods += sign
            node.passing_cpu += sign * cpu
            node.passing_memory += sign * memory
    if pod.wants_extended:
        for kind in range(EXTENDED):
            node.extended_requested[kind] += sign * pod.extended[kind]
    if is_fraction(pod):
        if node.shared[slot] == 0:
            node.idle_cards -= 1
        node.shared[slot] += sign * pod.gpu
        if node.shared[slot] == 0:
            node.idle_cards += 1
        node.shared_cards = max(node.shared_cards, slot + 1)
    else:
        node.idle_cards -= sign * (pod.gpu // CARD)
    if pod.gpu > 0:
        count_gpus(node)


@kernel
def mix(signature: int, value: float) -> int:
    """Fold a number into a signature."""
    # Cut to 62 bits, the product is the same in Python's integers and in compiled ones, which overflow.
    mixed = (int(signature) ^ int(min(value, 4e18))) * 0x2545F4914F6CDD1D & (2**62 - 1)
    return mixed ^ (mixed >> 29)


@kernel
def settle(node: Node) -> None:
    """Derive the strain and the signature, after any change to the node."""
    cpu, memory = max(node.cpu, 1.0), max(node.memory, 1.0)
    if node.cpu <= 0 or node.memory <= 0 or node.memory_sample > memory or node.refusing:
        node.strain = BROKEN
    else:
        node.strain = (
            HOT if node.cpu_sample > HOT_CPU * cpu or node.memory_sample > HOT_MEMORY * memory else CALM
        )

    signature = 1
    for amount in (node.cpu, node.memory, node.cpu_requested, node.memory_requested):
        signature = mix(signature, amount)
    signature = mix(mix(signature, node.second_cpu), node.second_memory)
    for count in (node.pod_slots, node.pods, node.work_pods, node.gpus, node.idle_cards, node.card_model):
        signature = mix(signature, float(count))
    terms = node.spot + 2 * node.virtual + 4 * node.listed + 8 * (node.stateful_pods > 0)
    signature = mix(mix(signature + terms, 1e9 * node.price), 100 * node.slices + 1e6 * node.accelerators)
    for amount in (node.work_cpu, node.work_memory, node.outgoing_cpu, node.outgoing_memory):
        signature = mix(signature, amount)
    for card in range(node.shared_cards):
        if node.shared[card] > 0:
            signature = mix(signature, float(node.shared[card]))
    for kind in range(EXTENDED):
        if node.extended[kind] > 0:
            signature = mix(mix(signature + kind, node.extended[kind]), node.extended_requested[kind])
    if node.cpu_sample >= 0:
        # To the percent, so that idle nodes with a little noise still count as the same.
        for share in (node.cpu_now / cpu, node.cpu_mean / cpu, node.cpu_variance**0.5 / cpu):
            signature = mix(signature, 100 * share)
        signature = mix(signature, 100 * node.memory_now / memory)
    node.signature = signature
