"""Generated streams of VM requests: many small flavours, rare large ones, in batches."""

import numpy as np

from podberth_sim.workloads.draws import log_uniform
from podberth_sim.workloads.lists import GIB, PodList


def vm_requests(rng: np.random.Generator, cores: float) -> PodList:
    """Draw requests that outgrow a pool of this many cores, though most VMs are soon deleted."""
    sizes = np.array([1, 2, 4, 8, 12, 16, 32, 48, 64])
    share = sizes ** -rng.uniform(1.0, 1.8) * rng.lognormal(0, 0.5, len(sizes))
    share /= share.sum()
    count = int(8 * cores / (share @ sizes)) + 200
    cpu = rng.choice(sizes, count, p=share)
    per_core = rng.choice([1, 2, 4], count, p=rng.dirichlet([3, 10, 2]))
    lasting = rng.random(count) < rng.uniform(0.15, 0.4)
    duration = np.where(
        lasting, np.inf, rng.lognormal(np.log(count * log_uniform(rng, 0.003, 0.05)), 1.5, count)
    )
    begins_batch = rng.random(count) < rng.uniform(0.3, 1.0)
    batch = np.maximum.accumulate(np.where(begins_batch, np.arange(count), 0))
    return PodList(
        cpu=cpu[batch] * 1000.0,
        memory=(cpu * np.where(cpu > 16, 2, per_core))[batch] * GIB,
        gpu=np.zeros(count, np.int64),
        arrival=np.arange(count, dtype=np.float64),
        duration=duration[batch],
    )


def tenant_requests(rng: np.random.Generator, cores: float) -> PodList:
    """Draw tenants' batches, whose VMs come and go together. Demand grows, with a peak every "day"."""
    sizes = np.array([1, 2, 4, 8, 12, 16, 24, 32, 48, 64])
    share = sizes ** -rng.uniform(1.0, 1.7) * rng.lognormal(0, 0.6, len(sizes))
    share *= np.where(sizes & (sizes - 1), 0.2, 1)  # Most flavours are powers of two.
    share[-1] *= rng.uniform(1, 4)
    count = int(rng.uniform(2.5, 5) * cores)
    cpu = rng.choice(sizes, count, p=share / share.sum())
    lengths = np.minimum(1 + rng.pareto(1.1, count) * 3 / cpu**0.4, 150 / cpu**0.8).astype(int)
    batch = np.repeat(np.arange(count), lengths)[:count]
    per_core = np.where(cpu > 8, 2, rng.choice([1, 2, 4], count, p=rng.dirichlet([3, 12, 2])))[batch]
    swing = np.exp(rng.uniform(0.3, 1.2) * np.sin(np.arange(count) / count * rng.uniform(15, 45)))
    duration = rng.lognormal(0, 1.5, count)[batch] * rng.lognormal(0, 0.5, count) * swing
    lasting = rng.random(count) < 0.7 * cores / cpu[batch].sum() * rng.uniform(0.5, 1.5)
    duration *= rng.uniform(0.5, 0.9) * cores / (duration * cpu[batch]).mean()
    return PodList(
        cpu=cpu[batch] * 1000.0,
        memory=cpu[batch] * per_core * GIB,
        gpu=np.zeros(count, np.int64),
        arrival=np.arange(count, dtype=np.float64),
        duration=np.where(lasting[batch], np.inf, duration),
    )
