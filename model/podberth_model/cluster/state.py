"""The whole cluster as arrays, and the events that change it: place, release and a usage poll.

The simulator's engine calls these directly; the server reaches them through `cluster.Cluster`.
"""

from typing import NamedTuple

from podberth_model.cluster.demand import Demand, is_surveyed, note
from podberth_model.cluster.facts import MIN_ON_DEMAND
from podberth_model.cluster.node import (
    ANY_CARD,
    NO_SAMPLE,
    NOWHERE,
    Node,
    PodRow,
    add_load,
    add_outgoing,
    add_requests,
    assumed_requests,
    count_gpus,
    settle,
)
from podberth_model.compiled import Ints, Table, kernel, new_table

# Until an owner has been watched for a while, its use may differ this much from the request.
CPU_DOUBT = 0.5
MEMORY_DOUBT = 0.2
DOUBT_SECONDS = 600.0
# Bounds on the ratio of use to requests that an unknown owner is expected to share with the cluster.
LOWEST_RATIO, HIGHEST_RATIO = 0.7, 100.0
HISTORY_SECONDS = 86_400.0
# After this long, a node's sample is taken to include a pod that has none of its own.
NEW_POD_SECONDS = 300.0
CAPACITY = ("cpu", "memory", "gpus", "pod_slots", "card_model", "extended")  # a node's columns


class Owner:
    """What one pod of a workload uses, learned from its running pods."""

    first_pod: int
    revision: int  # of its latest pod
    had_on_demand: int  # replicas, as far as the floor counts them
    one_node: bool  # Its pods shared one before its moves began, so a move need not keep two.
    one_zone: bool
    watched: float  # seconds
    running: bool  # at the last poll
    cpu_now: float
    cpu_mean: float
    cpu_variance: float
    cpu_peak: float
    memory_now: float
    memory_mean: float
    memory_variance: float


class State(NamedTuple):
    nodes: Table[Node]
    pods: Table[PodRow]
    owners: Table[Owner]
    demand: Table[Demand]  # one row
    siblings: Ints  # by node; zero except between `count_siblings` with 1 and with -1


def new_nodes(count: int) -> Table[Node]:
    """Return nodes with no capacity. After writing capacities, call `open_nodes`."""
    nodes = new_table(Node, count)
    nodes["cells"] = 1
    nodes["cpu_sample"] = nodes["memory_sample"] = NO_SAMPLE
    return nodes


def new_pods(count: int) -> Table[PodRow]:
    pods = new_table(PodRow, count)
    pods["card_models"] = ANY_CARD
    pods["node"], pods["min_on_demand"] = NOWHERE, MIN_ON_DEMAND
    pods["cpu_sample"] = pods["memory_sample"] = NO_SAMPLE
    return pods


def new_owners(count: int) -> Table[Owner]:
    owners = new_table(Owner, count)
    owners["first_pod"] = NOWHERE
    return owners


@kernel
def open_nodes(nodes: Table[Node]) -> None:
    """Derive the rest of each node's state from its capacity and cards."""
    for row in range(len(nodes)):
        count_gpus(nodes[row])
        settle(nodes[row])


def absent(nodes: Table[Node]) -> Table[Node]:
    """Return the nodes as they are before they appear: with what is known of their prices, and no room."""
    nodes = nodes.copy()
    for column in (*CAPACITY, "idle_cards"):
        nodes[column] = 0
    open_nodes(nodes)
    return nodes


@kernel
def count_siblings(state: State, owner: int, sign: int) -> None:
    """Add the owner's pods to `state.siblings` (sign 1), or take them out again (-1)."""
    row = state.owners[owner].first_pod
    while row != NOWHERE:
        state.siblings[state.pods[row].node] += sign
        row = state.pods[row].next_sibling


@kernel
def _siblings_on(state: State, owner: int, node: int) -> int:
    count, row = 0, state.owners[owner].first_pod
    # Variance matters only to a cluster with usage, whose every poll recounts it.
    while row != NOWHERE and state.demand[0].metered:
        if state.pods[row].node == node:
            count += 1
        row = state.pods[row].next_sibling
    return count


@kernel
def estimate(pod: PodRow, owner: Owner, demand: Demand) -> None:
    """Set the pod's expected use from its sample, else from its owner, else from its requests."""
    cpu, memory = assumed_requests(pod)
    if demand.offered_only and demand.cpu_ratio > 0:
        cpu *= min(max(demand.cpu_ratio, LOWEST_RATIO), HIGHEST_RATIO)
        memory *= min(max(demand.memory_ratio, LOWEST_RATIO), HIGHEST_RATIO)
    known = owner.watched > 0
    doubt = DOUBT_SECONDS / (DOUBT_SECONDS + owner.watched)
    pod.cpu_mean = owner.cpu_mean if known else cpu
    pod.memory_mean = owner.memory_mean if known else memory
    pod.cpu_variance = owner.cpu_variance + doubt * (CPU_DOUBT * cpu) ** 2
    pod.cpu_deviation = pod.cpu_variance**0.5
    pod.cpu_peak = max(owner.cpu_peak, pod.cpu_mean + pod.cpu_deviation)
    pod.memory_variance = owner.memory_variance + doubt * (MEMORY_DOUBT * memory) ** 2
    if pod.cpu_sample >= 0:
        pod.cpu_now, pod.memory_now = pod.cpu_sample, pod.memory_sample
    elif owner.running:
        pod.cpu_now, pod.memory_now = owner.cpu_now, owner.memory_now
    else:
        pod.cpu_now, pod.memory_now = pod.cpu_mean, pod.memory_mean


@kernel
def note_arrival(state: State, row: int) -> None:
    """Count an arriving pod as demand. A new revision makes its owner's other pods outgoing."""
    arriving = state.pods[row]
    note(state.demand[0], state.nodes, arriving)
    owner = state.owners[arriving.owner]
    other = NOWHERE if arriving.revision == owner.revision else owner.first_pod
    owner.revision = arriving.revision
    while other != NOWHERE:
        pod = state.pods[other]
        if pod.outgoing != (pod.revision != owner.revision):
            pod.outgoing = not pod.outgoing
            add_outgoing(state.nodes[pod.node], pod, 1 if pod.outgoing else -1)
            settle(state.nodes[pod.node])
        other = pod.next_sibling


@kernel
def place(state: State, row: int, node_row: int, slot: int) -> None:
    """Put a pod on a node. It counts at once, with estimated use."""
    pod, node = state.pods[row], state.nodes[node_row]
    owner = state.owners[pod.owner]
    estimate(pod, owner, state.demand[0])
    add_requests(node, pod, slot, 1)
    pod.outgoing = owner.revision not in (0, pod.revision)
    if pod.outgoing:
        add_outgoing(node, pod, 1)
    add_load(node, pod, _siblings_on(state, pod.owner, node_row), 1)
    settle(node)
    pod.node, pod.slot, pod.age = node_row, slot, 0.0
    pod.previous_sibling, pod.next_sibling = NOWHERE, owner.first_pod
    if owner.first_pod != NOWHERE:
        state.pods[owner.first_pod].previous_sibling = row
    owner.first_pod = row


@kernel
def _remember_on_demand(state: State, pod: PodRow) -> None:
    """A pod may be gone before its replacement arrives, which must still find the floor as it was."""
    owner = state.owners[pod.owner]
    count, row = 0, owner.first_pod
    while row != NOWHERE and owner.had_on_demand < pod.min_on_demand:
        if state.pods[row].revision == pod.revision and state.nodes[state.pods[row].node].on_demand:
            count += 1
            owner.had_on_demand = max(owner.had_on_demand, count)
        row = state.pods[row].next_sibling


@kernel
def release(state: State, row: int) -> None:
    """Take a placed pod off its node."""
    pod = state.pods[row]
    if pod.replicated and state.nodes[pod.node].on_demand:
        _remember_on_demand(state, pod)
    if pod.previous_sibling == NOWHERE:
        state.owners[pod.owner].first_pod = pod.next_sibling
    else:
        state.pods[pod.previous_sibling].next_sibling = pod.next_sibling
    if pod.next_sibling != NOWHERE:
        state.pods[pod.next_sibling].previous_sibling = pod.previous_sibling
    node = state.nodes[pod.node]
    add_requests(node, pod, pod.slot, -1)
    if pod.outgoing:
        add_outgoing(node, pod, -1)
    add_load(node, pod, _siblings_on(state, pod.owner, pod.node), -1)
    settle(node)
    pod.node = NOWHERE
    pod.cpu_sample = pod.memory_sample = NO_SAMPLE


@kernel
def _blend(mean: float, variance: float, now: float, square: float, step: float) -> tuple[float, float]:
    """Move a mean and variance towards a batch of samples with mean `now` and mean square `square`."""
    shift = now - mean
    within = max(square - now * now, 0.0)
    return mean + step * shift, (1 - step) * (variance + step * shift * shift) + step * within


@kernel
def _learn(state: State, owner: Owner, seconds: float) -> None:
    count = cpu = cpu_square = memory = memory_square = 0.0
    row = owner.first_pod
    while row != NOWHERE:
        pod = state.pods[row]
        if pod.cpu_sample >= 0:
            count += 1
            owner.cpu_peak = max(owner.cpu_peak, pod.cpu_sample)
            cpu, cpu_square = cpu + pod.cpu_sample, cpu_square + pod.cpu_sample**2
            memory, memory_square = memory + pod.memory_sample, memory_square + pod.memory_sample**2
        row = pod.next_sibling
    owner.running = count > 0
    if owner.running:
        owner.watched = min(owner.watched + seconds, HISTORY_SECONDS)
        step = min(seconds / owner.watched, 1.0)
        owner.cpu_peak *= 0.5 ** (seconds / HISTORY_SECONDS)
        owner.cpu_now, owner.memory_now = cpu / count, memory / count
        owner.cpu_mean, owner.cpu_variance = _blend(
            owner.cpu_mean, owner.cpu_variance, owner.cpu_now, cpu_square / count, step
        )
        owner.memory_mean, owner.memory_variance = _blend(
            owner.memory_mean, owner.memory_variance, owner.memory_now, memory_square / count, step
        )


@kernel
def _learn_ratios(state: State) -> None:
    cpu_used = memory_used = cpu_asked = memory_asked = 0.0
    for owner in range(len(state.owners)):
        row = state.owners[owner].first_pod
        while row != NOWHERE:
            pod = state.pods[row]
            if pod.cpu_sample >= 0 and not pod.daemon:
                cpu, memory = assumed_requests(pod)
                cpu_used, cpu_asked = cpu_used + pod.cpu_sample, cpu_asked + cpu
                memory_used, memory_asked = memory_used + pod.memory_sample, memory_asked + memory
            row = pod.next_sibling
    if cpu_asked > 0:
        state.demand[0].cpu_ratio = max(cpu_used / cpu_asked, 1e-9)
        state.demand[0].memory_ratio = memory_used / memory_asked


@kernel
def _add_unexplained(state: State, row: int) -> None:
    """Add what the node's sample shows beyond its pods: system daemons, and pods with no sample."""
    node = state.nodes[row]
    if node.cpu_sample >= 0:
        cpu, memory = max(node.cpu_sample - node.cpu_now, 0.0), max(node.memory_sample - node.memory_now, 0.0)
        node.cpu_now, node.cpu_mean = node.cpu_now + cpu, node.cpu_mean + cpu
        node.cpu_peak += cpu
        node.memory_now, node.memory_mean = node.memory_now + memory, node.memory_mean + memory


@kernel
def _add_pods(state: State, owner_row: int, new: bool, seconds: float) -> None:
    """Add the use of the owner's pods that are too new for the nodes' samples, or of the others."""
    owner = state.owners[owner_row]
    row = owner.first_pod
    while row != NOWHERE:
        pod = state.pods[row]
        if new == (pod.cpu_sample < 0 and pod.age < NEW_POD_SECONDS):
            estimate(pod, owner, state.demand[0])
            add_load(state.nodes[pod.node], pod, state.siblings[pod.node], 1)
            state.siblings[pod.node] += 1
        if new:
            pod.age += seconds
        row = pod.next_sibling
    row = owner.first_pod
    while row != NOWHERE:
        state.siblings[state.pods[row].node] = 0
        row = state.pods[row].next_sibling


@kernel
def absorb_samples(state: State, seconds: float) -> None:
    """Rebuild all usage from the samples written on nodes and pods, `seconds` (over 0) after the last."""
    demand = state.demand[0]
    demand.metered = False
    for row in range(len(state.nodes)):
        node = state.nodes[row]
        node.cpu_now = node.cpu_mean = node.cpu_variance = node.cpu_deviation = node.cpu_peak = 0.0
        node.memory_now = node.memory_mean = node.memory_variance = node.lumps = 0.0
        demand.metered |= node.cpu_sample >= 0 and (is_surveyed(demand, node) or not demand.offered_only)
    _learn_ratios(state)
    for row in range(len(state.owners)):
        _learn(state, state.owners[row], seconds)
        _add_pods(state, row, False, seconds)
    for row in range(len(state.nodes)):
        _add_unexplained(state, row)
    for row in range(len(state.owners)):
        _add_pods(state, row, True, seconds)
    for row in range(len(state.nodes)):
        settle(state.nodes[row])
