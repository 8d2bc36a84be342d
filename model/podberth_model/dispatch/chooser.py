"""One decision from plain Python. A few rows through a small network need no torch."""

from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Floats, Singles
from podberth_model.dispatch.decision import COUNT, Flags, best_option, look_ahead
from podberth_model.network.weights import Weights


class Choice(NamedTuple):
    cluster: int | None  # None defers the job
    loads: Floats
    gains: Floats  # each cluster's, then the queue's


def choose(
    weights: Weights,
    *,
    used: Floats,
    capacity: Floats,
    job: Floats,
    fitting: Flags,
    patience: float,
    waiting: int,
) -> Choice:
    """Choose among the clusters that the job fits. There must be one."""
    count = len(used)
    loads, features = np.empty(count), np.empty((count + 1, 2, COUNT), np.float32)
    may_defer = look_ahead(used, capacity, job, float(patience), waiting, loads, features)
    before, after = _values(weights, features).T
    gains = (after - before).astype(np.float64)
    best = best_option(gains, np.append(fitting, may_defer))
    return Choice(None if best == count else best, loads, gains)


def _values(weights: Weights, features: Singles) -> Singles:
    linear, *layers = weights.tensors().values()
    signal = features
    for matrix, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        sums = signal @ matrix.T + bias
        signal = sums * np.clip(sums / 6 + 0.5, 0, 1)
    values: Singles = features @ linear[0] + signal @ layers[-2][0] + layers[-1]
    return values
