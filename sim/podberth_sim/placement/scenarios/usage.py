"""`usage` and `churn`: pods come and go, and the aim is few nodes in use without hot ones."""

import math
from itertools import chain
from pathlib import Path
from typing import ClassVar

import numpy as np

from podberth_model.cluster.node import NOWHERE
from podberth_model.compiled import Floats
from podberth_model.errors import InputError
from podberth_model.tables.table import read_tables
from podberth_sim.evaluation import Outcome
from podberth_sim.placement.episode import Episode, timed_episode
from podberth_sim.placement.payments import Pricing
from podberth_sim.placement.scenarios.base import (
    SERVING,
    Goal,
    Objective,
    PlacementOptions,
    PlacementScenario,
    in_arrival_order,
)
from podberth_sim.placement.trajectory import NodeRewards
from podberth_sim.placement.world import Total, World, percent
from podberth_sim.progress import counting
from podberth_sim.traces import bitbrains
from podberth_sim.traces.bitbrains import LIMIT_RATIO
from podberth_sim.traces.lists import OWN, pods_of
from podberth_sim.training.dqn import DqnSettings
from podberth_sim.workloads.draws import arrivals_and_lifetimes
from podberth_sim.workloads.lists import GIB, TICK_SECONDS, Machine, NodeList, PodList, TimedWorkload, Usage
from podberth_sim.workloads.usage import churn_workload, service_workload, understated_workload

NODES, NODE_CPU, NODE_MEMORY = 60, 16_000, 64 * GIB
TICKS, UNSCORED_TICKS = 600, 100
TRAINING_TICKS = 260
CPU_LOAD = 0.6
MAX_TICKS = 110_000  # a little over a year
# A refused pod must cost more than the room that it would have taken.
REFUSAL_PRICE = 3.0
DISCOUNT = 0.95  # for each tick, in Q-learning: about as long as a pod lives


def _node_prices(episode: Episode) -> Floats:
    """Return each node's share of the cluster's cost. Larger nodes cost more."""
    cpu, gpus = episode.nodes["cpu"], episode.nodes["gpus"]
    prices: Floats = cpu / cpu.sum() + gpus / max(gpus.sum(), 1)
    return prices / float(prices.sum())


def _stays(episode: Episode, since: float) -> Floats:
    """Return for how many seconds each pod runs, from this time to the end."""
    stays: Floats = np.minimum(episode.lifecycles["end"], episode.end) - np.maximum(
        episode.lifecycles["arrival"], since
    )
    return np.maximum(stays, 0)


class UsageScenario(PlacementScenario):
    name = "usage"
    takes = SERVING | {"trace", "nodes", "prices", "part", "machines", "spread"}
    policies: ClassVar[tuple[str, ...]] = (
        "kube-default",
        "most-allocated",
        "trimaran:40",
        "load-aware",
        "ceiling:60",
        "podberth",
    )
    seeds = 20
    training_share = 4.0
    training_nodes = 24
    understated_share = 0.2  # of generated training episodes
    q_learning = DqnSettings(kept_episodes=96, updates=100, first_rate=1e-2, last_rate=1e-3)

    def __init__(self, options: PlacementOptions, *, training: bool = False) -> None:
        super().__init__(options)
        self.nodes = options.read_nodes()
        self.machines: list[Machine] = []
        self.pods: PodList | None = None
        if options.trace:
            self._read(options.trace)
        elif options.nodes:
            raise InputError(f"{self.name}: --nodes needs --trace; a generated workload has its own nodes")

    def _read(self, trace: Path) -> None:
        part, tables = self.options.part, read_tables(trace, bitbrains.COLUMNS, OWN)
        first = next(tables)
        if first.has(*OWN):
            if other := next(tables, None):
                raise InputError(f"{trace}: holds several tables ({first.name}, {other.name}); name one")
            self.pods = in_arrival_order(pods_of(first), trace, part)
            return
        self.machines = bitbrains.machines_of(counting(chain([first], tables), "Reading VMs"), trace)
        if part:
            self.machines = [self.machines[row] for row in part.of(len(self.machines), shuffled=True)]

    def episode(self, rng: np.random.Generator, *, training: bool = False) -> Episode:
        count = self.options.machines or (self.training_nodes if training and self.pods is None else None)
        if training and not self.options.trace and rng.random() < self.understated_share:
            return timed_episode(*understated_workload(rng, count or NODES))
        # Most real pods are replicas, so some training episodes spread them.
        spread = self.options.spread or (training and rng.random() < 0.2)
        episode = timed_episode(*self._workload(rng, count, TRAINING_TICKS if training else TICKS))
        return episode.with_spreading() if (spread if self.pods is None else self.options.spread) else episode

    def _workload(self, rng: np.random.Generator, count: int | None, ticks: int) -> TimedWorkload:
        if self.pods is None and not self.machines:
            return self._generate(rng, count or NODES)
        if self.nodes is None:
            nodes = NodeList.identical(count or NODES, cpu=NODE_CPU, memory=NODE_MEMORY)
        else:
            nodes = self.nodes.sample(count or len(self.nodes), rng)
        if self.pods is not None:
            return self._replay(nodes, self.pods)
        return self.copy_machines(rng, nodes, ticks)

    def _generate(self, rng: np.random.Generator, count: int) -> TimedWorkload:
        return service_workload(rng, count)

    def copy_machines(self, rng: np.random.Generator, nodes: NodeList, ticks: int) -> TimedWorkload:
        """Each pod copies a random VM, which is its owner."""
        cpu, memory = (
            np.array([(machine.cpu, machine.memory) for machine in self.machines]) // LIMIT_RATIO
        ).T
        running = CPU_LOAD * nodes.cpu.sum() / cpu.mean()
        arrival, duration = arrivals_and_lifetimes(
            rng, running=running, ticks=ticks, median=12, sigma=1.5, swing=0.3
        )
        owner = rng.integers(0, len(cpu), len(arrival))
        pods = PodList(
            cpu=cpu[owner],
            memory=memory[owner],
            gpu=0 * owner,
            owner=owner,
            arrival=arrival,
            duration=duration,
        )
        offset = rng.integers(0, bitbrains.FEWEST_SAMPLES - ticks)
        series = np.stack([machine.use[offset : offset + ticks] for machine in self.machines])
        usage = Usage(series=series, of_pod=owner.astype(np.int32), limit_ratio=LIMIT_RATIO)
        return TimedWorkload(nodes, pods, ticks, UNSCORED_TICKS, usage)

    def _replay(self, nodes: NodeList, pods: PodList) -> TimedWorkload:
        """Replay a user's own list, up to the tick of its last arrival."""
        assert pods.arrival is not None
        ticks = math.floor(pods.arrival[-1] / TICK_SECONDS) + 1
        if ticks > MAX_TICKS:
            raise InputError(f"{self.options.trace}: arrival_seconds spans more than the limit of a year")
        usage = None
        if pods.cpu_used is not None and pods.memory_used is not None:
            series = np.stack([pods.cpu_used, pods.memory_used], axis=1)[:, None, :].astype(np.float32)
            usage = Usage(series=series, of_pod=np.arange(len(pods), dtype=np.int32))
        return TimedWorkload(nodes, pods, ticks, 0, usage)

    def outcome(self, episode: Episode, world: World) -> Outcome:
        mean = world.total / world.total[Total.SECONDS]
        scored = episode.lifecycles["arrival"] >= episode.scored_from
        metrics = {
            "nodes_in_use": mean[Total.IN_USE],
            "hot_pod_time_pct": float(percent(mean, Total.HOT_PODS, Total.JUDGED_PODS)),
            "refused": np.count_nonzero(scored & (world.chosen[:, 0] == NOWHERE)),
            "cpu_imbalance_pct": 100 * mean[Total.CPU_IMBALANCE],
        }
        return Outcome(metrics)

    def reward(self, episode: Episode, world: World, objective: Objective) -> float:
        total = world.total
        refused = (episode.lifecycles["size"] * _stays(episode, episode.scored_from))[
            world.chosen[:, 0] == NOWHERE
        ]
        if objective.goal is Goal.PACK:
            waste = world.nodes["in_use"] @ _node_prices(episode)
        else:
            waste = (
                total[Total.CPU_IMBALANCE]
                + total[Total.MEMORY_IMBALANCE]
                + total[Total.RESOURCE_IMBALANCE] / 2
            )
        heat = objective.hot_price * percent(total, Total.NEARLY_HOT_PODS, Total.JUDGED_PODS)
        return float(-100 * (waste + REFUSAL_PRICE * refused.sum()) / total[Total.SECONDS] - heat)

    def node_rewards(self, episode: Episode, objective: Objective) -> NodeRewards:
        """A node's value is its mean cost at a tick, where an average node in use costs 1."""
        count = len(episode.nodes)
        pods_a_node = max(_stays(episode, 0).sum() / episode.end / count, 1)
        prices = count * _node_prices(episode)

        def earned(world: World) -> Floats:
            nodes = world.nodes
            waste = nodes["in_use"] * prices if objective.goal is Goal.PACK else nodes["use_squared"]
            cost: Floats = waste + objective.hot_price * nodes["nearly_hot_pods"] / pods_a_node
            return -cost * (1 - DISCOUNT) / TICK_SECONDS

        refusal_costs = REFUSAL_PRICE * count * episode.lifecycles["size"] / 2
        return NodeRewards(pricing=Pricing(refusal_costs), earned=earned, discount=DISCOUNT)


class Churn(UsageScenario):
    """As `usage`, with GPUs, and with clusters that have no metrics-server."""

    name = "churn"
    policies = ("kube-default", "most-allocated", "best-fit", "fgd", "ceiling:60", "podberth")
    training_share = 1.5
    training_nodes = 40
    understated_share = 0.0

    def _generate(self, rng: np.random.Generator, count: int) -> TimedWorkload:
        return churn_workload(rng, count)
