"""Generated workloads whose use differs from their requests: idle, steady, daily and bursty owners."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from podberth_model.compiled import Floats, Longs
from podberth_model.node import CARD
from podberth_sim.placement.episode import Episode, Usage, timed_episode
from podberth_sim.workload import GIB, MIB, POD_SLOTS, NodeList, PodList
from podberth_sim.workloads.draws import TICKS_A_DAY, arrivals_and_lifetimes, log_uniform, popularity
from podberth_sim.workloads.gpu import gpu_nodes, gpu_pods

TICKS = 200
UNSCORED_TICKS = 50


def _drift(rng: np.random.Generator, count: int, memory: float) -> Floats:
    """Return unit-variance noise, one row a series, that keeps `memory` of itself each tick."""
    shocks = rng.standard_normal((count, TICKS)) * np.sqrt(1 - memory**2)
    drift: Floats = lfilter([1], [1, -memory], shocks, zi=rng.standard_normal((count, 1)) * memory)[0]
    return drift


def _bursts(rng: np.random.Generator, count: int) -> Floats:
    """Return 1 during a burst. Some series burst for minutes and some for hours; many never do."""
    slow = rng.random((count, 1)) < 0.4
    drift = np.where(slow, _drift(rng, count, 0.98), _drift(rng, count, rng.uniform(0.3, 0.9)))
    prone = rng.random((count, 1)) < rng.uniform(0.15, 0.6)
    threshold = np.where(prone, rng.uniform(0.3, 2.3, (count, 1)), 3.2)
    return np.where(drift > threshold, 1.0, 0.0)


def _busy_share(rng: np.random.Generator, count: int) -> Floats:
    """Return use as a share of each owner's peak: most are nearly idle, a few always busy."""
    level = rng.lognormal(np.log(log_uniform(rng, 0.015, 0.2)), rng.uniform(0.6, 1.4), (count, 1))
    day = np.sin(2 * np.pi * (np.arange(TICKS) / TICKS_A_DAY + rng.normal(rng.random(), 0.15, (count, 1))))
    noise = np.exp(rng.uniform(0.05, 0.5, (count, 1)) * _drift(rng, count, rng.uniform(0.5, 0.95)))
    calm = level * noise * (1 + rng.uniform(0, 0.6, (count, 1)) * day)
    busy: Floats = np.minimum(calm + _bursts(rng, count) * rng.uniform(0.15, 1.0, (count, 1)), 1.0)
    return busy


def _usage(rng: np.random.Generator, owners: PodList, of_pod: Longs, limit_ratio: float) -> Usage:
    """Draw a series for each owner, or a few where replicas do not move as one."""
    count, copies = len(owners), int(rng.choice([1, 3], p=[0.7, 0.3]))
    busy = np.repeat(_busy_share(rng, count), copies, axis=0)
    if copies > 1:
        busy = np.minimum(busy * np.exp(0.3 * _drift(rng, count * copies, 0.9)), 1.0)
    held = np.repeat(rng.beta(1.5, rng.uniform(2, 14), (count, 1)), copies, axis=0)
    held = held * np.exp(0.15 * _drift(rng, count * copies, 0.95)) + rng.uniform(0, 0.5) * busy
    requests = np.repeat(np.stack([owners.cpu, owners.memory], axis=1), copies, axis=0)[:, None, :]
    series = np.stack([busy, np.minimum(held, 1.0)], axis=2) * requests * limit_ratio
    series_of_pod = of_pod * copies + rng.integers(0, copies, len(of_pod))
    # Past these shares of the requests, no placement avoids hot nodes and there is nothing to learn.
    used = series.mean(axis=1)[series_of_pod].sum(axis=0) / requests[series_of_pod, 0].sum(axis=0)
    series *= np.minimum(rng.uniform([0.4, 0.5], [0.9, 1.1]) / used, 1.0)
    return Usage(
        series=series.astype(np.float32), of_pod=series_of_pod.astype(np.int32), limit_ratio=limit_ratio
    )


def _episode(
    rng: np.random.Generator,
    nodes: NodeList,
    owners: PodList,
    share: Floats,
    running: float,
    *,
    limit_ratio: float | None,
    spread: bool,
) -> Episode:
    arrival, duration = arrivals_and_lifetimes(
        rng,
        running=running,
        ticks=TICKS,
        median=log_uniform(rng, 8, 30),
        sigma=rng.uniform(0.9, 1.7),
        swing=rng.uniform(0.05, 0.4),
        longest=TICKS,
    )
    of_pod = rng.choice(len(owners), len(arrival), p=share)
    if rng.random() < 0.3:
        # Roll-outs and array jobs: several pods of one owner arrive together.
        first = rng.random(len(of_pod)) < rng.uniform(0.2, 0.7)
        of_pod = of_pod[np.maximum.accumulate(np.arange(len(of_pod)) * first)]
    pods = replace(owners.take(of_pod), owner=of_pod, arrival=arrival, duration=duration)
    usage = _usage(rng, owners, of_pod, limit_ratio) if limit_ratio else None
    return timed_episode(nodes, pods, ticks=TICKS, unscored_ticks=UNSCORED_TICKS, usage=usage, spread=spread)


def service_episode(
    rng: np.random.Generator, count: int, *, spread: bool = False, metered: bool = True
) -> Episode:
    """Draw CPU nodes of one or two sizes, and owners whose pods come and go."""
    cores = rng.choice([8, 16, 16, 32, 64]) * rng.choice([1, 2] if rng.random() < 0.25 else [1], count)
    per_core = rng.choice([2, 4, 4, 8])
    nodes = replace(
        NodeList.identical(count, cpu=0, memory=0), cpu=cores * 1000.0, memory=cores * per_core * GIB
    )
    kinds = int(rng.integers(25, 130))
    cpu = np.exp2(np.round(rng.normal(0, rng.uniform(0.7, 1.4), kinds)))
    memory = cpu * rng.lognormal(0, rng.uniform(0.3, 0.9), kinds)
    share = popularity(rng, kinds) if rng.random() < 0.3 else np.full(kinds, 1 / kinds)
    per_node = log_uniform(rng, 10, 36)
    cpu *= nodes.cpu.min() / per_node / (share @ cpu)
    memory *= nodes.memory.min() / per_node / (share @ memory) * rng.uniform(0.4, 1.1)
    owners = PodList(
        cpu=np.ceil(np.minimum(cpu, nodes.cpu.min() / 3) / 50) * 50,
        memory=np.ceil(np.minimum(memory, nodes.memory.min() / 3) / MIB) * MIB,
        gpu=np.zeros(kinds, np.int64),
    )
    running = rng.uniform(0.45, 0.72) * min(nodes.cpu.sum() / (share @ owners.cpu), POD_SLOTS * count)
    limit_ratio = log_uniform(rng, 1.5, 6) if metered else None
    return _episode(rng, nodes, owners, share, running, limit_ratio=limit_ratio, spread=spread)


def churn_episode(rng: np.random.Generator, count: int, *, spread: bool = False) -> Episode:
    """Draw what a live cluster sees: whole GPUs or none, pods that come and go, with or without usage."""
    metered = rng.random() < 0.7
    if rng.random() < 0.2:
        return service_episode(rng, max(count // 3, 2), spread=spread, metered=False)
    nodes = gpu_nodes(rng, count)
    pods = gpu_pods(rng, nodes, whole=True)
    assert pods.owner is not None
    _, first, counts = np.unique(pods.owner, return_index=True, return_counts=True)
    running = rng.uniform(0.5, 1.1) * nodes.gpus.sum() * CARD / pods.gpu.mean()
    limit_ratio = log_uniform(rng, 1.2, 4) if metered else None
    owners = replace(pods.take(first), card_models=None)
    return _episode(rng, nodes, owners, counts / len(pods), running, limit_ratio=limit_ratio, spread=spread)
