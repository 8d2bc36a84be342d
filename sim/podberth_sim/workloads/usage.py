"""Generated workloads whose use differs from their requests: idle, steady, daily and bursty owners."""

from dataclasses import dataclass, replace

import numpy as np

from podberth_model.cluster.node import CARD
from podberth_model.compiled import Floats, Longs
from podberth_sim.workloads.draws import TICKS_A_DAY, arrivals_and_lifetimes, drift, log_uniform, popularity
from podberth_sim.workloads.gpu import gpu_nodes, gpu_pods
from podberth_sim.workloads.lists import (
    GIB,
    MIB,
    POD_SLOTS,
    TICK_SECONDS,
    NodeList,
    PodList,
    TimedWorkload,
    Usage,
)

TICKS = 200
UNSCORED_TICKS = 50


def _drift(rng: np.random.Generator, count: int, memory: float) -> Floats:
    return drift(rng, count, memory, TICKS)


def _bursts(rng: np.random.Generator, count: int) -> Floats:
    """Return 1 during a burst. Some series burst for minutes and some for hours; many never do."""
    slow = rng.random((count, 1)) < 0.5
    level = np.where(slow, _drift(rng, count, 0.98), _drift(rng, count, rng.uniform(0.3, 0.9)))
    # Owners that serve the same traffic or pipeline burst together.
    causes, follows = _drift(rng, 2, rng.uniform(0.9, 0.99)), rng.uniform(0, 0.95)
    level = np.sqrt(follows) * causes[rng.integers(0, 2, count)] + np.sqrt(1 - follows) * level
    prone = rng.random((count, 1)) < rng.uniform(0.1, 0.5)
    threshold = np.where(prone, rng.uniform(0.0, 2.0, (count, 1)), 3.2)
    return np.where(level > threshold, 1.0, 0.0)


def _busy_share(rng: np.random.Generator, count: int) -> Floats:
    """Return use as a share of each owner's peak: most are nearly idle, a few always busy."""
    level = rng.lognormal(np.log(log_uniform(rng, 0.004, 0.2)), rng.uniform(0.6, 1.4), (count, 1))
    day = np.sin(2 * np.pi * (np.arange(TICKS) / TICKS_A_DAY + rng.normal(rng.random(), 0.15, (count, 1))))
    noise = np.exp(rng.uniform(0.05, 0.5, (count, 1)) * _drift(rng, count, rng.uniform(0.5, 0.95)))
    calm = level * noise * (1 + rng.uniform(0, 0.6, (count, 1)) * day)
    busy: Floats = np.minimum(calm + _bursts(rng, count) * rng.uniform(0.2, 1.2, (count, 1)), 1.0)
    return busy


def _usage(rng: np.random.Generator, owners: PodList, of_pod: Longs, limit_ratio: float) -> Usage:
    """Draw a series for each owner, or a few where replicas do not move as one."""
    count, copies = len(owners), int(rng.choice([1, 3], p=[0.7, 0.3]))
    busy = np.repeat(_busy_share(rng, count), copies, axis=0)
    if copies > 1:
        busy = np.minimum(busy * np.exp(0.3 * _drift(rng, count * copies, 0.9)), 1.0)
    held = np.repeat(rng.beta(1.5, log_uniform(rng, 2, 50), (count, 1)), copies, axis=0)
    held = held * np.exp(0.15 * _drift(rng, count * copies, 0.95)) + rng.uniform(0, 0.5) * busy
    requests = np.repeat(np.stack([owners.cpu, owners.memory], axis=1), copies, axis=0)[:, None, :]
    series = np.stack([busy, np.minimum(held, 1.0)], axis=2) * requests * limit_ratio
    series_of_pod = of_pod * copies + rng.integers(0, copies, len(of_pod))
    # Past these shares of the requests, no placement avoids hot nodes and there is nothing to learn.
    used = series.mean(axis=1)[series_of_pod].sum(axis=0) / requests[series_of_pod, 0].sum(axis=0)
    series *= np.minimum(rng.uniform([0.35, 0.4], [1.0, 1.0]) / used, 1.0)
    return Usage(
        series=series.astype(np.float32), of_pod=series_of_pod.astype(np.int32), limit_ratio=limit_ratio
    )


@dataclass(frozen=True)
class _Pool:
    """Nodes, the owners that run on them, and how many pods of each run at a time."""

    nodes: NodeList
    owners: PodList
    running: Floats


def _cpu_pool(rng: np.random.Generator, count: int, *, load: float, pods_a_node: float) -> _Pool:
    """Draw nodes of one or two sizes."""
    cores = rng.choice([8, 16, 16, 32, 64]) * rng.choice([1, 2] if rng.random() < 0.25 else [1], count)
    nodes = NodeList.identical(count, cpu=0, memory=0)
    nodes = replace(nodes, cpu=cores * 1000.0, memory=cores * rng.choice([2, 4, 4, 8]) * GIB)
    kinds = int(rng.integers(25, 130))
    cpu = np.exp2(np.round(rng.normal(0, rng.uniform(0.7, 1.4), kinds)))
    memory = cpu * rng.lognormal(0, rng.uniform(0.3, 0.9), kinds)
    share = popularity(rng, kinds) if rng.random() < 0.3 else np.full(kinds, 1 / kinds)
    cpu *= nodes.cpu.min() / pods_a_node / (share @ cpu)
    memory *= nodes.memory.min() / pods_a_node / (share @ memory) * rng.uniform(0.4, 1.1)
    owners = PodList(
        cpu=np.ceil(np.minimum(cpu, nodes.cpu.min() / 3) / 50) * 50,
        memory=np.ceil(np.minimum(memory, nodes.memory.min() / 3) / MIB) * MIB,
        gpu=np.zeros(kinds, np.int64),
    )
    return _Pool(nodes, owners, share * load * min(nodes.cpu.sum() / (share @ owners.cpu), POD_SLOTS * count))


def _gpu_pool(rng: np.random.Generator, count: int, *, load: float) -> _Pool:
    nodes = gpu_nodes(rng, count)
    pods = gpu_pods(rng, nodes, whole=True)
    assert pods.owner is not None
    _, first, counts = np.unique(pods.owner, return_index=True, return_counts=True)
    owners = replace(pods.take(first), card_models=None)
    return _Pool(nodes, owners, counts * load * nodes.gpus.sum() * CARD / pods.gpu.sum())


def _workload(
    rng: np.random.Generator, pool: _Pool, *, limit_ratio: float | None, filling: bool = False
) -> TimedWorkload:
    """Draw the pods. When `filling`, they all arrive early, in a few waves, and stay."""
    running = float(pool.running.sum())
    if filling:
        waves = rng.integers(0, rng.integers(3, UNSCORED_TICKS), round(running) + 1)
        arrival = np.sort(waves).astype(np.float64) * TICK_SECONDS
        duration = np.full(len(arrival), np.inf)
    else:
        arrival, duration = arrivals_and_lifetimes(
            rng,
            running=running,
            ticks=TICKS,
            median=log_uniform(rng, 8, 30),
            sigma=rng.uniform(0.9, 1.7),
            swing=rng.uniform(0.05, 0.4),
            longest=TICKS,
        )
    of_pod = rng.choice(len(pool.owners), len(arrival), p=pool.running / running)
    if rng.random() < 0.3:
        # Roll-outs and array jobs: several pods of one owner arrive together.
        first = rng.random(len(of_pod)) < rng.uniform(0.2, 0.7)
        of_pod = of_pod[np.maximum.accumulate(np.arange(len(of_pod)) * first)]
    pods = replace(pool.owners.take(of_pod), owner=of_pod, arrival=arrival, duration=duration)
    usage = _usage(rng, pool.owners, of_pod, limit_ratio) if limit_ratio else None
    ticks = UNSCORED_TICKS + 30 if filling else TICKS
    return TimedWorkload(pool.nodes, pods, ticks, UNSCORED_TICKS, usage)


def service_workload(rng: np.random.Generator, count: int) -> TimedWorkload:
    """Draw CPU nodes, and owners whose pods come and go."""
    pool = _cpu_pool(rng, count, load=rng.uniform(0.45, 0.72), pods_a_node=log_uniform(rng, 10, 36))
    return _workload(rng, pool, limit_ratio=log_uniform(rng, 2, 6))


def understated_workload(rng: np.random.Generator, count: int) -> TimedWorkload:
    """Draw pods that stay, and steadily use more than they request. Some come in one burst."""
    pool = _cpu_pool(rng, count, load=rng.uniform(0.3, 0.5), pods_a_node=log_uniform(rng, 12, 70))
    running, ticks = round(pool.running.sum()), int(rng.integers(20, 60))
    of_pod = rng.choice(len(pool.owners), running, p=pool.running / pool.running.sum())
    in_burst = rng.random(running) < rng.choice([0, rng.uniform(0.3, 0.9)])
    arrival = np.sort(np.where(in_burst, rng.uniform(0.2, 0.6), rng.uniform(0, 0.8, running)))
    uses = np.stack([pool.owners.cpu, pool.owners.memory], axis=1) * rng.uniform(0.7, 1.3, 2)
    times = log_uniform(rng, 1.3, 12)
    owners = replace(pool.owners, cpu=np.ceil(pool.owners.cpu / times), memory=pool.owners.memory // times)
    pods = replace(
        owners.take(of_pod),
        owner=of_pod,
        arrival=arrival * ticks * TICK_SECONDS,
        duration=np.full(running, np.inf),
    )
    usage = Usage(series=uses[:, None, :].astype(np.float32), of_pod=of_pod.astype(np.int32))
    return TimedWorkload(pool.nodes, pods, ticks, 0, usage)


def churn_workload(rng: np.random.Generator, count: int) -> TimedWorkload:
    """Draw what a live cluster sees: CPU nodes, nodes with whole GPUs or both, with or without usage."""
    gpu_count = round(count * rng.choice([0, rng.uniform(0.3, 0.7), 1], p=[0.12, 0.63, 0.25]))
    pools = [_gpu_pool(rng, gpu_count, load=rng.uniform(0.7, 1.1))] if gpu_count else []
    if gpu_count < count:
        pools.append(
            _cpu_pool(
                rng, count - gpu_count, load=rng.uniform(0.4, 0.85), pods_a_node=log_uniform(rng, 5, 14)
            )
        )
    pool = pools[0]
    for other in pools[1:]:
        pool = _Pool(
            pool.nodes.joined(other.nodes),
            pool.owners.joined(other.owners),
            np.append(pool.running, other.running),
        )
    limit_ratio = log_uniform(rng, 1.2, 3) if rng.random() < 0.75 else None
    return _workload(rng, pool, limit_ratio=limit_ratio, filling=rng.random() < 0.5)
