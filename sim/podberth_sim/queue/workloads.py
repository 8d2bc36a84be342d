"""Clusters and jobs for `gpu-queue`: sized for a trace, or generated."""

import math

import numpy as np

from podberth_model.compiled import Floats, Longs
from podberth_model.queue.state import DAY, GPU, Nodes, Shapes
from podberth_sim.queue.engine import Workload
from podberth_sim.traces.pai import Machines, PaiJobs
from podberth_sim.workloads.draws import log_uniform

LOAD, NODE_GPUS, HOUR = 0.85, 8, 3600.0


def sample_machines(machines: Machines, count: int, rng: np.random.Generator) -> Nodes:
    """Draw machines evenly along the list by card, so that the sample has the list's mix."""
    order = np.argsort(machines.card, kind="stable")
    rows = order[((np.arange(count) + rng.random()) * len(order) / count).astype(np.int64)]
    return Nodes(machines.capacity[rows], machines.card[rows], len(machines.names))


# The mix of Alibaba's PAI cluster (Weng et al., NSDI 2022), in twentieths.
_MIX = [1, 3, 8, 5, 3]
PAI_LIKE = Machines(
    np.repeat([[0.0, 96, 512], [8, 96, 512], [2, 64, 512], [2, 96, 512], [8, 96, 384]], _MIX, axis=0),
    np.repeat(np.arange(5), _MIX),
    ("CPU", "MISC", "P100", "T4", "V100"),
)
# Assumed speeds of a job that is bound by its GPU.
_SPEEDS = {"MISC": 0.6, "T4": 0.7, "V100": 1.8, "V100M32": 1.8}


def distinct_shapes(demand: Floats, pods: Longs, eligible_card: Longs, nodes: Nodes) -> tuple[Shapes, Longs]:
    """Return the shapes and each job's. `eligible_card` is the card that a job insists on, or -1."""
    rows, shape = np.unique(np.column_stack([demand, pods, eligible_card]), axis=0, return_inverse=True)
    eligible = (rows[:, -1:] < 0) | (rows[:, -1:] == nodes.card)
    return Shapes(rows[:, :-2].copy(), rows[:, -2].astype(np.int64), eligible), shape.reshape(-1)


def on_equal_nodes(
    name: str, submitted: Floats, duration: Floats, gpus: Longs, machines: int | None = None
) -> Workload:
    """Put GPU jobs on 8-GPU nodes: enough for a mean load of 85%, and for the largest job."""
    span = max(float(np.ptp(submitted)), float(duration.max()) if not np.ptp(submitted) else 0.0)
    needed = max((duration * gpus).sum() / span / LOAD, gpus.max())
    count = machines or min(math.ceil(needed / NODE_GPUS), 10_000)
    nodes = Nodes(np.tile([float(NODE_GPUS), 0, 0], (count, 1)), np.zeros(count, np.int64), 1)
    sizes, shape = np.unique(gpus, return_inverse=True)
    pods = -(-sizes // NODE_GPUS)
    demand = np.zeros((len(sizes), 3))
    demand[:, GPU] = -(-sizes // pods)
    shapes = Shapes(demand, pods, np.ones((len(sizes), count), np.bool_))
    return Workload(
        name, nodes, shapes, shape, submitted, duration, np.ones((len(gpus), 2)), np.full(len(gpus), -1)
    )


def on_machines(jobs: PaiJobs, machines: Machines, count: int | None, rng: np.random.Generator) -> Workload:
    """Put PAI's jobs on a sample of the machines, or on all."""
    nodes = sample_machines(machines, count or len(machines.card), rng)
    shapes, shape = distinct_shapes(jobs.demand, jobs.pods, jobs.insists, nodes)
    return Workload("PAI", nodes, shapes, shape, jobs.submitted, jobs.duration, jobs.speed, jobs.group)


def _bursts(rng: np.random.Generator, jobs: Longs, span: float) -> tuple[Longs, Floats]:
    """Return each job's burst and time. Some weeks are far busier than others."""
    burst = np.repeat(np.arange(len(jobs)), jobs)
    busy = rng.gamma(rng.uniform(1, 5), size=8)
    begins = (rng.choice(8, len(jobs), p=busy / busy.sum()) + rng.random(len(jobs))) * span / 8
    lasts = np.minimum(rng.lognormal(math.log(2 * HOUR), 1.8, len(jobs)), span / 8)
    return burst, np.round((begins[burst] + lasts[burst] * rng.random(len(burst))) % span)


def training_jobs(rng: np.random.Generator, machines: int | None = None) -> Workload:
    """Generate a month or two of a research cluster: single runs, sweeps, and a few very wide jobs."""
    count, span = machines or int(rng.integers(8, 21)), rng.uniform(25, 50) * DAY
    sizes = np.array([1, 2, 4, 8, 16, 32, 64])
    mix = rng.dirichlet([4, 1, 1.5, 3, 0.8, 0.6, 0.4]) * [1, 1, 1, 1, 0.6, 0.4, 0.3]
    mix[sizes > count * NODE_GPUS] = 0
    bursts = 150 * count
    gpus = rng.choice(sizes, bursts, p=mix / mix.sum())
    jobs = np.minimum(1 + rng.pareto(rng.uniform(0.8, 1.3), bursts) * 2, 400 / gpus**0.9).astype(int)
    burst, submitted = _bursts(rng, jobs, span)
    typical = rng.lognormal(math.log(rng.uniform(1.5, 3.5) * HOUR), rng.uniform(0.8, 1.3), bursts)
    spread = rng.uniform(0.2, 1.2, bursts)
    duration = np.round(np.clip(typical[burst] * rng.lognormal(0, spread[burst]), 600, 14 * DAY)).astype(
        np.float64
    )
    work = np.cumsum(duration * gpus[burst])
    kept = np.argsort(
        submitted[: np.searchsorted(work, rng.uniform(0.6, LOAD) * count * NODE_GPUS * span) + 1],
        kind="stable",
    )
    return on_equal_nodes("generated", submitted[kept], duration[kept], gpus[burst][kept], count)


def heavy_tailed_jobs(rng: np.random.Generator, machines: int | None = None) -> Workload:
    """Generate what real clusters add: sweeps of a thousand, runs of weeks, and jobs that take every node."""
    count, span = machines or round(log_uniform(rng, 6, 28)), rng.uniform(30, 60) * DAY
    sizes = np.array([1, 2, 4, 8, 16, 32, 64])
    shares = rng.dirichlet([1, 0.1, 0.5, 1.5, 0.5, 0.7, 0.7])
    shares[sizes > count * NODE_GPUS] = 0
    work = shares / shares.sum() * rng.uniform(0.6, LOAD) * count * NODE_GPUS * span
    drawn, usual, bursts = [], rng.uniform(1.2, 3.5) * HOUR, 600
    for size, wanted in zip(sizes, work, strict=True):
        jobs = np.minimum(1 + rng.pareto(rng.uniform(0.7, 1.3), bursts) * 2, 1000 / size**1.2).astype(int)
        typical = rng.lognormal(math.log(usual), 1.5 / jobs**0.2) * np.where(jobs < 5, size**0.3, 1)
        burst = np.repeat(np.arange(bursts), jobs)
        duration = typical[burst] * rng.lognormal(0, rng.uniform(0.1, 1.2, bursts)[burst])
        duration = np.round(np.clip(duration, 600, min(18 * DAY, 0.06 * work.sum() / size)))
        kept = min(np.searchsorted(np.cumsum(duration) * size, wanted), 5000)
        drawn.append((np.bincount(burst[:kept]), duration[:kept], np.full(kept, size)))
    jobs, duration, gpus = map(np.concatenate, zip(*drawn, strict=True))
    submitted = _bursts(rng, jobs, span)[1]
    order = np.argsort(submitted, kind="stable")
    return on_equal_nodes("generated", submitted[order], duration[order], gpus[order], count)


def cpu_jobs(rng: np.random.Generator, machines: int | None = None) -> Workload:
    """Generate small jobs for a cluster with no GPUs, which is often calm. There a wait is seldom of use."""
    count, jobs = machines or round(log_uniform(rng, 2, 100)), 1500
    nodes = Nodes(np.tile([0.0, 32, 128], (count, 1)), np.zeros(count, np.int64), 1)
    cores = rng.choice([0.5, 1, 2, 4, 8, 16], jobs, p=rng.dirichlet(np.ones(6)))
    pods = np.minimum(rng.choice([1, 2, 8], jobs, p=[0.85, 0.1, 0.05]), count)
    shapes, shape = distinct_shapes(np.outer(cores, [0, 1, 4]), pods, np.full(jobs, -1), nodes)
    duration = rng.lognormal(math.log(log_uniform(rng, 600, 8 * HOUR)), 1.2, jobs).clip(30, DAY).round()
    span = (duration * cores * pods).sum() / (rng.uniform(0.1, LOAD) * 32 * count)
    submitted = np.sort(np.round(rng.uniform(0, span, jobs)))
    return Workload(
        "generated", nodes, shapes, shape, submitted, duration, np.ones((jobs, 2)), np.full(jobs, -1)
    )


def mixed_jobs(rng: np.random.Generator, machines: Machines, count: int | None = None) -> Workload:
    """Generate ten days shaped like PAI's: recurring groups, mixed cards, and jobs bound by their CPUs."""
    nodes, span, groups = sample_machines(machines, count or 20, rng), 10 * DAY, 60
    gpus = rng.choice([0, 1, 2, 4, 8], groups, p=[0.1, 0.7, 0.1, 0.05, 0.05])
    cpu_bound = (rng.random(groups) < 0.25) | (gpus == 0)
    cores = np.where(cpu_bound, rng.choice([16, 24, 32], groups), 6) * np.maximum(gpus, 1)
    demand = np.column_stack(
        [gpus, np.minimum(cores, 64), rng.choice([16, 32], groups) * np.maximum(gpus, 1)]
    )
    pods = np.where(gpus > 2, 1, rng.choice([1, 2, 4, 8], groups, p=[0.7, 0.12, 0.12, 0.06]))
    # A group feels a card's speed fully, partly, or hardly at all.
    feels = np.where(cpu_bound, rng.uniform(0, 0.15, groups), rng.uniform(0.3, 1.3, groups))
    speed = np.array([*(_SPEEDS.get(name, 1.0) for name in machines.names), 1.0]) ** feels[:, None]
    fastest = int(np.argmax([_SPEEDS.get(name, 1.0) for name in machines.names]))
    insists = np.where((rng.random(groups) < 0.08) & (gpus > 0) & (fastest in nodes.card), fastest, -1)
    shapes, shape = distinct_shapes(demand.astype(np.float64), pods, insists, nodes)

    bursts = 150 * len(nodes.card)
    popularity = rng.gamma(1.0, size=groups)
    burst, submitted = _bursts(rng, np.minimum(1 + rng.pareto(1.3, bursts), 60).astype(int), span)
    group = rng.choice(groups, bursts, p=popularity / popularity.sum())[burst]
    typical = rng.lognormal(math.log(1.2 * HOUR), 1.1, groups)
    duration = np.round(np.clip(typical[group] * rng.lognormal(0, 0.5, len(group)), 60, 3 * DAY)).astype(
        np.float64
    )
    used = np.cumsum(demand[group] * (pods[group] * duration)[:, None], axis=0)
    load = (used / np.maximum(nodes.capacity.sum(axis=0), 1) / span).max(axis=1)
    kept = np.argsort(submitted[: np.searchsorted(load, LOAD) + 1], kind="stable")
    group = group[kept]
    return Workload(
        "generated", nodes, shapes, shape[group], submitted[kept], duration[kept], speed[group], group
    )
