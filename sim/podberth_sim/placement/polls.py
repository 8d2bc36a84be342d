"""A usage poll: work out what each node uses, judge it by that, and show the samples to the policy."""

import math

from podberth_model.cluster.node import HOT_CPU, HOT_MEMORY, NO_SAMPLE, NOWHERE
from podberth_model.cluster.state import absorb_samples
from podberth_model.compiled import kernel
from podberth_sim.placement.episode import Event
from podberth_sim.placement.world import RECORDED, SERIES, Total, World

# Training counts a node as partly hot within this distance of the limit, which steadies the signal.
NEARLY_HOT = 0.06
DAEMON_USE = 0.35, 0.6  # of their CPU and memory requests
# A longer wait between polls teaches no more about an owner.
_LONGEST_STEP = 900.0


@kernel
def _read_series(world: World, poll: int, shown: bool) -> None:
    """Each pod uses what its series gives for the tick that has just ended."""
    state, at = world.state, (poll - 1) % world.series.shape[1]
    for owner in range(len(state.owners)):
        row = state.owners[owner].first_pod
        while row != NOWHERE:
            pod, series = state.pods[row], world.pods[row].series
            cpu, memory = world.series[series, at, 0], world.series[series, at, 1]
            world.nodes[pod.node].cpu += cpu
            world.nodes[pod.node].memory += memory
            pod.cpu_sample, pod.memory_sample = (cpu, memory) if shown else (NO_SAMPLE, NO_SAMPLE)
            row = pod.next_sibling


@kernel
def _read_samples(world: World, poll: int, now: float) -> None:
    nodes, pods = world.node_samples, world.pod_samples
    for at in range(nodes.start[poll], nodes.start[poll + 1]):
        real = world.nodes[nodes.rows[at]]
        real.sampled, real.sample_cpu, real.sample_memory = True, nodes.use[at, 0], nodes.use[at, 1]
    for at in range(pods.start[poll], pods.start[poll + 1]):
        status, lifecycle = world.pods[pods.rows[at]], world.lifecycles[pods.rows[at]]
        status.cpu, status.memory, status.poll = pods.use[at, 0], pods.use[at, 1], poll + 1
        if lifecycle.bound <= now:
            world.nodes[lifecycle.node].sample_cpu -= status.cpu
            world.nodes[lifecycle.node].sample_memory -= status.memory


@kernel
def _move_recorded_use(world: World, poll: int, now: float) -> int:
    """Move recorded usage to wherever the pods are now. Return how many pods have a sample.

    A node uses what its pods use, plus what the real node used beyond its own pods. A pod with no sample is
    taken to use what it last did, or else what it requests; never nothing.
    """
    state, sampled = world.state, 0
    for guessing in (True, False):
        for owner in range(len(state.owners)):
            row = state.owners[owner].first_pod
            while row != NOWHERE:
                pod, lifecycle, status = state.pods[row], world.lifecycles[row], world.pods[row]
                cpu, memory, known = status.cpu, status.memory, status.poll == poll + 1
                if not known and lifecycle.bound <= now and world.nodes[lifecycle.node].sampled:
                    # The real node's sample includes this pod, and so limits the guess.
                    real = world.nodes[lifecycle.node]
                    if guessing:
                        real.guessed_cpu += cpu
                        real.guessed_memory += memory
                    cpu *= min(max(real.sample_cpu, 0.0) / max(real.guessed_cpu, 1.0), 1.0)
                    memory *= min(max(real.sample_memory, 0.0) / max(real.guessed_memory, 1.0), 1.0)
                if not guessing:
                    pod.cpu_sample, pod.memory_sample = (cpu, memory) if known else (NO_SAMPLE, NO_SAMPLE)
                    world.nodes[pod.node].cpu += cpu
                    world.nodes[pod.node].memory += memory
                    if known:
                        sampled += 1
                row = pod.next_sibling
    for row in range(len(world.nodes)):
        totals = world.nodes[row]
        totals.cpu += max(totals.sample_cpu - totals.guessed_cpu, 0.0)
        totals.memory += max(totals.sample_memory - totals.guessed_memory, 0.0)
    return sampled


@kernel
def _judge(world: World, metered: bool, seconds: float) -> None:
    """Set the rates of heat and imbalance, which hold until the next poll."""
    rate = world.clock[0].rate
    rate[Total.METERED] = metered
    rate[Total.JUDGED_PODS] = rate[Total.HOT_PODS] = rate[Total.NEARLY_HOT_PODS] = rate[Total.OVERLOAD] = 0.0
    cpu_sum = cpu_square = memory_sum = memory_square = gaps = 0.0
    for row in range(len(world.nodes)):
        node, totals = world.state.nodes[row], world.nodes[row]
        if node.pod_slots == 0:
            continue
        cpu, memory = totals.cpu / max(node.cpu, 1.0), totals.memory / max(node.memory, 1.0)
        over, judged = max(cpu - HOT_CPU, memory - HOT_MEMORY), node.pods if metered else 0
        nearly_hot = judged * min(max(0.5 + 0.5 * over / NEARLY_HOT, 0.0), 1.0)
        rate[Total.JUDGED_PODS] += judged
        rate[Total.NEARLY_HOT_PODS] += nearly_hot
        if over > 0 and judged > 0:
            rate[Total.HOT_PODS] += judged
            rate[Total.OVERLOAD] += judged * over
            totals.hot += seconds
        if node.work_pods > 0:
            totals.in_use += seconds
        totals.nearly_hot_pods += seconds * nearly_hot
        totals.use_squared += seconds * (cpu * cpu + memory * memory)
        cpu_sum, cpu_square, gaps = cpu_sum + cpu, cpu_square + cpu * cpu, gaps + abs(cpu - memory)
        memory_sum, memory_square = memory_sum + memory, memory_square + memory * memory
    count = max(rate[Total.PRESENT], 1.0)
    rate[Total.CPU_IMBALANCE] = math.sqrt(max(cpu_square / count - (cpu_sum / count) ** 2, 0.0))
    rate[Total.MEMORY_IMBALANCE] = math.sqrt(max(memory_square / count - (memory_sum / count) ** 2, 0.0))
    rate[Total.RESOURCE_IMBALANCE] = gaps / count


@kernel
def apply_poll(world: World, event: Event) -> None:
    state, clock, poll = world.state, world.clock[0], event.subject
    metered, shown = clock.usage in (SERIES, RECORDED), clock.sees_usage and event.time <= clock.usage_until
    for row in range(len(world.nodes)):
        node, totals = state.nodes[row], world.nodes[row]
        totals.cpu, totals.memory = (0.0, 0.0) if metered else (node.cpu_requested, node.memory_requested)
        totals.new_cpu = totals.new_memory = totals.guessed_cpu = totals.guessed_memory = 0.0
        totals.sampled, totals.sample_cpu, totals.sample_memory = False, 0.0, 0.0
        if clock.usage == SERIES:  # Its DaemonSet pods have no rows.
            totals.cpu, totals.memory = DAEMON_USE[0] * node.daemon_cpu, DAEMON_USE[1] * node.daemon_memory
            totals.sampled = shown and node.pod_slots > 0
    if clock.usage == SERIES:
        _read_series(world, poll, shown)
    elif clock.usage == RECORDED:
        _read_samples(world, poll, event.time)
        clock.rate[Total.SAMPLED_PODS] = _move_recorded_use(world, poll, event.time)
        nodes, pods = world.node_samples.start, world.pod_samples.start
        metered = nodes[poll] < nodes[poll + 1] or pods[poll] < pods[poll + 1]
    _judge(world, metered, event.lasts)
    if clock.sees_usage:
        for row in range(len(world.nodes)):
            node, totals = state.nodes[row], world.nodes[row]
            node.cpu_sample, node.memory_sample = (
                (totals.cpu, totals.memory) if totals.sampled else (NO_SAMPLE, NO_SAMPLE)
            )
        absorb_samples(state, min(max(event.time - clock.polled, 1e-3), _LONGEST_STEP))
        state.demand[0].usage_lost = not shown and state.demand[0].cpu_ratio > 0
    clock.polled = event.time
