"""What a schedule is judged by. Waits are in hours."""

import numpy as np

from podberth_model.compiled import Floats
from podberth_model.queue.state import DAY, GPU
from podberth_sim.queue.engine import Schedule, Workload
from podberth_sim.queue.workloads import HOUR

SIZES = {"up to 1 GPU": (0, 1), "2 to 8 GPUs": (2, 8), "more GPUs": (9, np.inf)}
PERIODS = 60


def _gpu_seconds_by(times: Floats, schedule: Schedule) -> Floats:
    used = [(np.minimum(schedule.ended, time) - schedule.started).clip(0) @ schedule.gpus for time in times]
    return np.array(used)


def _utilization(workload: Workload, schedule: Schedule, periods: int) -> tuple[Floats, Floats]:
    """Divide the time from the first to the last submission, or to the last end if all came at once."""
    first, last = schedule.submitted[[0, -1]]
    edges = np.linspace(first, last if last > first else schedule.ended.max(), periods + 1)
    gpus = max(workload.nodes.capacity[:, GPU].sum(), 1)
    return edges, 100 * np.diff(_gpu_seconds_by(edges, schedule)) / np.diff(edges) / gpus


def metrics(workload: Workload, schedule: Schedule) -> dict[str, float]:
    waits = (schedule.started - schedule.submitted) / HOUR
    return {
        "mean_wait": float(waits.mean()),
        "p99_wait": float(np.percentile(waits, 99)),
        "max_wait": float(waits.max()),
        "gpu_utilization_pct": float(_utilization(workload, schedule, 1)[1][0]),
    }


def waits_by_size(schedule: Schedule) -> dict[str, tuple[float, float]]:
    """Return the mean and longest wait of each size of job that occurs."""
    waits = (schedule.started - schedule.submitted) / HOUR
    chosen = {
        name: waits[(schedule.gpus >= low) & (schedule.gpus <= high)] for name, (low, high) in SIZES.items()
    }
    return {name: (float(each.mean()), float(each.max())) for name, each in chosen.items() if len(each)}


def timeline(workload: Workload, schedule: Schedule) -> dict[str, list[float]]:
    """Return, for each period, its day, the GPUs in use, and the mean wait of the jobs submitted in it."""
    edges, used = _utilization(workload, schedule, PERIODS)
    period = np.searchsorted(edges[1:-1], schedule.submitted, side="right")
    waited = np.bincount(period, (schedule.started - schedule.submitted) / HOUR, PERIODS)
    waits = waited / np.maximum(np.bincount(period, minlength=PERIODS), 1)
    return {"day": ((edges[1:] - edges[0]) / DAY).tolist(), "used": used.tolist(), "wait": waits.tolist()}
