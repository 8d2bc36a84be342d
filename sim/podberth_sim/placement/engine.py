"""The event loop: departures, ticks and arrivals in time order.

A policy's own loop calls `next_arrival`, chooses a node, and calls `commit`. A pod that fits nowhere
is dropped.
"""

import math
from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Floats, Ints, Longs, Singles, Table, kernel, new_table
from podberth_model.placement.demand import Demand
from podberth_model.placement.node import CARD, HOT_CPU, HOT_MEMORY, NOWHERE, settle
from podberth_model.placement.state import State, absorb_samples, new_owners, place, release
from podberth_sim.placement.episode import Episode
from podberth_sim.workloads.lists import TICK_SECONDS

# Training counts a node as partly hot within this distance of the limit, which steadies the signal.
NEARLY_HOT = 0.06


class Clock:
    """Where the episode stands, its rules, and sums over its scored ticks."""

    pod: int
    departed: int
    tick: int
    over: bool
    random: int
    sample_size: int
    next_offer: int  # where kube-scheduler's rotating sample goes on

    ticks: int
    unscored_ticks: int
    has_usage: bool
    sees_usage: bool
    spread: bool
    ends_at_refusal: bool
    limit_ratio: float
    open_nodes: int
    growth_step: int
    growth_threshold: float

    scored_ticks: int
    pod_ticks: float
    cpu_imbalance: float  # the standard deviation of use across nodes
    memory_imbalance: float
    resource_imbalance: float  # the mean gap between a node's CPU and memory use
    gpu_allocated: float


class NodeTally:
    """Sums over the scored ticks for one node, and what it uses at this one."""

    in_use: float
    hot_pods: float
    nearly_hot_pods: float
    use_squared: float
    cpu: float
    memory: float
    new_cpu: float  # requested by the pods placed since the last tick
    new_memory: float


class World(NamedTuple):
    state: State
    clock: Table[Clock]  # one row
    tally: Table[NodeTally]
    arrival: Floats
    departure: Floats
    leaving: Longs  # pods in order of departure
    series: Singles
    series_of_pod: Ints
    preplaced: Ints
    chosen: Ints  # node and slot for each pod; NOWHERE if it was refused or has not arrived
    every_node: Ints


def new_world(
    episode: Episode, *, seed: int = 0, sees_usage: bool = True, sample_size: int | None = None
) -> World:
    nodes, pods, usage, growth = episode.nodes.copy(), episode.pods.copy(), episode.usage, episode.growth
    clock = new_table(Clock, 1)
    clock["random"] = np.random.SeedSequence(seed).generate_state(1, np.uint64).view(np.int64)
    clock["ticks"], clock["unscored_ticks"] = episode.ticks, episode.unscored_ticks
    clock["has_usage"], clock["sees_usage"] = usage is not None, usage is not None and sees_usage
    clock["spread"], clock["ends_at_refusal"] = episode.spread, episode.ends_at_refusal
    clock["limit_ratio"] = usage.limit_ratio if usage else 1.0
    clock["sample_size"] = sample_size or len(nodes)
    clock["open_nodes"] = growth.start if growth else len(nodes)
    if growth:
        clock["growth_step"], clock["growth_threshold"] = growth.step, growth.threshold
        nodes["pod_slots"][growth.start :] = 0
    owners = new_owners(int(pods["owner"].max(initial=0)) + 1)
    world = World(
        state=State(nodes, pods, owners, new_table(Demand, 1), np.zeros(len(nodes), np.int32)),
        clock=clock,
        tally=new_table(NodeTally, len(nodes)),
        arrival=episode.arrival,
        departure=episode.departure,
        leaving=np.argsort(episode.departure, kind="stable"),
        series=usage.series if usage else np.zeros((1, 1, 2), np.float32),
        series_of_pod=usage.of_pod if usage else np.zeros(len(pods), np.int32),
        preplaced=np.zeros((0, 2), np.int32) if episode.preplaced is None else episode.preplaced,
        chosen=np.full((len(pods), 2), NOWHERE, np.int32),
        every_node=np.arange(len(nodes), dtype=np.int32),
    )
    if clock["sees_usage"][0]:
        nodes["cpu_sample"] = nodes["memory_sample"] = 0.0
        absorb_samples(world.state, TICK_SECONDS)
    return world


@kernel
def uniform(clock: Clock) -> float:
    """Return a number from 0 to 1. Each world owns its generator, so results do not depend on the worker."""
    clock.random = clock.random * 6364136223846793005 + 1442695040888963407
    return ((clock.random >> 32) & 0xFFFFFFFF) / 2.0**32


@kernel
def _measure(world: World) -> None:
    """Add up what each node's pods use at this tick: their series, or else their requests."""
    state, clock = world.state, world.clock[0]
    for row in range(len(state.nodes)):
        tally, node = world.tally[row], state.nodes[row]
        tally.cpu, tally.memory = (
            (0.0, 0.0) if clock.has_usage else (node.cpu_requested, node.memory_requested)
        )
        tally.new_cpu = tally.new_memory = 0.0
    at = clock.tick % world.series.shape[1]
    for owner in range(len(state.owners) if clock.has_usage else 0):
        row = state.owners[owner].first_pod
        while row != NOWHERE:
            pod, series = state.pods[row], world.series_of_pod[row]
            cpu, memory = world.series[series, at, 0], world.series[series, at, 1]
            world.tally[pod.node].cpu += cpu
            world.tally[pod.node].memory += memory
            if clock.sees_usage:
                pod.cpu_sample, pod.memory_sample = cpu, memory
            row = pod.next_sibling
    if clock.sees_usage:
        for row in range(len(state.nodes)):
            state.nodes[row].cpu_sample = world.tally[row].cpu
            state.nodes[row].memory_sample = world.tally[row].memory
        absorb_samples(state, TICK_SECONDS)


@kernel
def _score(world: World) -> None:
    clock, count = world.clock[0], len(world.state.nodes)
    clock.scored_ticks += 1
    cpu_sum = cpu_square = memory_sum = memory_square = 0.0
    for row in range(count):
        node, tally = world.state.nodes[row], world.tally[row]
        cpu, memory = tally.cpu / node.cpu, tally.memory / node.memory
        over = max(cpu - HOT_CPU, memory - HOT_MEMORY) if clock.has_usage else -1.0
        cards = node.gpus * CARD
        tally.in_use += node.work_pods > 0
        tally.hot_pods += node.pods * (over > 0)
        tally.nearly_hot_pods += node.pods * min(max(0.5 + 0.5 * over / NEARLY_HOT, 0.0), 1.0)
        tally.use_squared += cpu * cpu + memory * memory
        clock.pod_ticks += node.pods
        clock.gpu_allocated += cards - node.gpu_free
        clock.resource_imbalance += abs(cpu - memory) / count
        cpu_sum, cpu_square = cpu_sum + cpu, cpu_square + cpu * cpu
        memory_sum, memory_square = memory_sum + memory, memory_square + memory * memory
    clock.cpu_imbalance += math.sqrt(max(cpu_square / count - (cpu_sum / count) ** 2, 0.0))
    clock.memory_imbalance += math.sqrt(max(memory_square / count - (memory_sum / count) ** 2, 0.0))


@kernel
def _advance(world: World, until: float) -> None:
    """Run the departures and ticks up to a time. A tick goes before whatever shares its instant."""
    clock = world.clock[0]
    while True:
        row = world.leaving[clock.departed] if clock.departed < len(world.leaving) else NOWHERE
        leaves = world.departure[row] if row != NOWHERE and row < clock.pod else math.inf
        if clock.tick < clock.ticks and clock.tick + 1 <= min(leaves, until):
            _measure(world)
            if clock.tick >= clock.unscored_ticks:
                _score(world)
            clock.tick += 1
        elif leaves <= until:
            if world.state.pods[row].node != NOWHERE:
                release(world.state, row)
            clock.departed += 1
        else:
            return


@kernel
def _grow(world: World) -> None:
    clock, nodes = world.clock[0], world.state.nodes
    cpu = requested = 0.0
    for row in range(clock.open_nodes):
        cpu, requested = cpu + nodes[row].cpu, requested + nodes[row].cpu_requested
    if requested >= clock.growth_threshold * cpu:
        for row in range(clock.open_nodes, min(clock.open_nodes + clock.growth_step, len(nodes))):
            nodes[row].pod_slots = nodes[0].pod_slots
            settle(nodes[row])
            clock.open_nodes += 1


@kernel
def next_arrival(world: World) -> bool:
    """Run up to the next pod, whose row is the clock's `pod`; or run to the end and return False."""
    clock = world.clock[0]
    if clock.over:
        return False
    if clock.pod == len(world.arrival):
        _advance(world, float(clock.ticks))
        clock.over = True
        return False
    _advance(world, world.arrival[clock.pod])
    if clock.open_nodes < len(world.state.nodes):
        _grow(world)
    return True


@kernel
def commit(world: World, node: int, slot: int) -> None:
    """Place the arriving pod, or drop it if `node` is NOWHERE."""
    clock = world.clock[0]
    row = clock.pod
    if row < len(world.preplaced):
        node, slot = world.preplaced[row, 0], world.preplaced[row, 1]
    if node != NOWHERE:
        place(world.state, row, node, slot)
        world.chosen[row, 0], world.chosen[row, 1] = node, slot
        world.tally[node].new_cpu += world.state.pods[row].cpu
        world.tally[node].new_memory += world.state.pods[row].memory
    clock.over = node == NOWHERE and clock.ends_at_refusal
    clock.pod += 1
