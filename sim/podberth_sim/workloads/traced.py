"""Priced clusters from traces. What a trace lacks is modelled: pools, prices, roll-outs or usage."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from podberth_model.cluster.node import CARD
from podberth_model.cluster.prices import hourly_prices
from podberth_model.cluster.state import new_nodes
from podberth_model.compiled import Floats, Ints, Singles
from podberth_sim.workloads.clusters import Cluster, Controller, Pool, Service
from podberth_sim.workloads.lists import GIB, TICK_SECONDS, NodeList, PodList
from podberth_sim.workloads.production import mixed_pools
from podberth_sim.workloads.timelines import DAY, Timeline, days, steady_use

WEEK = 7 * DAY
ZONES = 3
PEAK_FILL = 0.8  # of modelled pools, when they have their first number of nodes


class Run(NamedTuple):
    """A cluster, and what happens to it."""

    cluster: Cluster
    timeline: Timeline
    seconds: float
    series: Singles | None  # what a pod of each service uses
    first_nodes: Ints | None = None  # where the first pods really ran


class Trace(Protocol):
    def draw(self, rng: np.random.Generator) -> Run: ...


@dataclass(frozen=True)
class RunningCluster:
    """A cluster at one moment. A week of scaling and roll-outs is modelled."""

    cluster: Cluster
    first_nodes: Ints | None
    measured: bool = False  # whether its services say what they use
    copied: Sequence[Singles] = ()  # series of use over requests, one of which each service follows

    def draw(self, rng: np.random.Generator) -> Run:
        services, series = self.cluster.services, steady_use(self.cluster.services) if self.measured else None
        if self.copied:
            ticks = round(WEEK / TICK_SECONDS)
            start = rng.integers(min(map(len, self.copied)) - ticks)
            shares = [
                self.copied[row][start : start + ticks] for row in rng.choice(len(self.copied), len(services))
            ]
            series = np.array(shares) * np.array([[(each.cpu, each.memory)] for each in services], np.float32)
        return Run(self.cluster, days(rng, services, WEEK), WEEK, series, self.first_nodes)


@dataclass(frozen=True)
class Arrivals:
    """Pods that come and go at their own times. Without nodes, pools are modelled for `machines` of them."""

    pods: PodList
    nodes: NodeList | None
    machines: int
    sampled: bool = False  # take a random share of the owners, as many as those nodes hold

    def draw(self, rng: np.random.Generator) -> Run:
        pods, pools = self.pods, self._pools(rng)
        assert pods.arrival is not None
        seconds = max(float(pods.arrival.max()), TICK_SECONDS)
        if self.sampled and pods.owner is not None:
            share = PEAK_FILL * sum(pool.cpu * pool.count for pool in pools) / _peak_cpu(pods)
            pods = replace(pods.take(rng.random(pods.owner.max() + 1)[pods.owner] < share), owner=None)
        owner, zero = np.zeros(len(pods)) if pods.owner is None else pods.owner, np.zeros(len(pods))
        used = (zero, zero) if pods.cpu_used is None else (pods.cpu_used, pods.memory_used)
        columns = np.array(
            [pods.cpu, pods.memory, -(-pods.gpu // CARD), *used, owner * (used[0] is not zero)]
        )
        kinds, service_of = np.unique(columns.T, axis=0, return_inverse=True)
        job = Service(controller=Controller.JOB, replicas=0, cpu=0, memory=0, pools=tuple(range(len(pools))))
        services = [
            replace(job, cpu=cpu, memory=memory, gpus=int(gpus), used_cpu=used_cpu, used_memory=used_memory)
            for cpu, memory, gpus, used_cpu, used_memory, _ in kinds.tolist()
        ]
        timeline = Timeline(services)
        for service, arrival, end in zip(service_of.tolist(), *_lives(pods).tolist(), strict=True):
            timeline.add(service, arrival, end)
        series = None if pods.cpu_used is None else steady_use(services)
        return Run(Cluster(pools=tuple(pools), services=tuple(services)), timeline, seconds, series)

    def _pools(self, rng: np.random.Generator) -> list[Pool]:
        if self.nodes is not None:
            return pools_of(self.nodes)[0]
        # The largest kind, of twice the usual size and 8 GiB a core, must hold the largest pod.
        largest = max(self.pods.cpu.max() / 1000, self.pods.memory.max() / GIB / 8, 4)
        return mixed_pools(rng, self.machines, 2 ** math.ceil(math.log2(1.1 * largest / 2)), ZONES)


def _lives(pods: PodList) -> Floats:
    assert pods.arrival is not None
    assert pods.duration is not None
    return np.array([pods.arrival, pods.arrival + np.maximum(pods.duration, 1)])


def _peak_cpu(pods: PodList) -> float:
    return float(np.concatenate([pods.cpu, -pods.cpu])[np.argsort(_lives(pods).ravel())].cumsum().max())


def pools_of(nodes: NodeList) -> tuple[list[Pool], Ints]:
    """Merge like nodes into pools, which may grow to twice their size. Also return each node's new row."""
    each = priced_nodes(nodes)
    counts = Counter(each)
    numbers = {pool: number for number, pool in enumerate(counts)}
    order = np.argsort([numbers[pool] for pool in each], kind="stable")
    pools = [replace(pool, count=count, most=2 * count + 1) for pool, count in counts.items()]
    return pools, np.argsort(order).astype(np.int32)


def priced_nodes(nodes: NodeList) -> list[Pool]:
    """Return a pool for each node. Prices that the list lacks are estimated, on the scale of the others."""
    table = new_nodes(len(nodes))
    table["cpu"], table["memory"], table["gpus"], table["pod_slots"] = nodes.cpu, nodes.memory, nodes.gpus, 1
    nodes.write_prices(table)
    columns = (table[name].tolist() for name in ("cpu", "memory", "gpus", "spot"))
    return [
        Pool(instance_type="", cpu=cpu, memory=memory, gpus=gpus, spot=spot, price=price, count=1, most=1)
        for cpu, memory, gpus, spot, price in zip(*columns, hourly_prices(table).tolist(), strict=True)
    ]
