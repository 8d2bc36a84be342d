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
    batch = np.maximum.accumulate(np.arange(count) * (rng.random(count) < rng.uniform(0.3, 1.0)))
    return PodList(
        cpu=cpu[batch] * 1000.0,
        memory=(cpu * np.where(cpu > 16, 2, per_core))[batch] * GIB,
        gpu=np.zeros(count, np.int64),
        arrival=np.arange(count, dtype=np.float64),
        duration=duration[batch],
    )
