"""Random draws that the generators share."""

import math
from typing import Any

import numpy as np

from podberth_model.compiled import Floats
from podberth_sim.workloads.lists import TICK_SECONDS

TICKS_A_DAY = 288


def log_uniform(rng: np.random.Generator, low: float, high: float, size: Any = None) -> Any:
    return np.exp(rng.uniform(math.log(low), math.log(high), size))


def drift(rng: np.random.Generator, count: int, memory: float, ticks: int) -> Floats:
    """Return unit-variance noise, one row a series, that keeps `memory` of itself each tick."""
    from scipy.signal import lfilter  # Slow to import, and a replay does not need it.

    shocks = rng.standard_normal((count, ticks)) * np.sqrt(1 - memory**2)
    noise: Floats = lfilter([1], [1, -memory], shocks, zi=rng.standard_normal((count, 1)) * memory)[0]
    return noise


def popularity(rng: np.random.Generator, count: int) -> Floats:
    """Return shares that sum to one, with a few large ones and a long tail."""
    weights = rng.permutation(np.arange(1, count + 1.0) ** -rng.uniform(0.6, 1.5))
    shares: Floats = weights / weights.sum()
    return shares


def arrivals_and_lifetimes(
    rng: np.random.Generator,
    *,
    running: float,
    ticks: int,
    median: float,
    sigma: float,
    swing: float,
    longest: int = 600,
) -> tuple[Floats, Floats]:
    """Draw Poisson arrivals with a daily swing that keep about `running` pods running. Both in seconds."""

    def lifetimes(count: int) -> Floats:
        return np.clip(np.round(rng.lognormal(math.log(median), sigma, count)), 1, longest)

    rate = running / lifetimes(20_000).mean()
    day = np.sin(2 * np.pi * (np.arange(ticks) / TICKS_A_DAY + rng.random()))
    arrival = np.repeat(np.arange(ticks, dtype=np.float64), rng.poisson(rate * (1 + swing * day)))
    return arrival * TICK_SECONDS, lifetimes(len(arrival)) * TICK_SECONDS
