"""One decision from plain Python. A few rows through a small network need no torch."""

from typing import Any, NamedTuple, cast

import numpy as np

from podberth_model.compiled import Flags, Floats
from podberth_model.dispatch.decision import COUNT, best_option, look_ahead
from podberth_model.network.forward import Layers, forward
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
    values = np.empty(2 * count + 2, np.float32)
    # Uncompiled, since a server has no SciPy to compile it with.
    cast(Any, forward).py_func(Layers.of(weights), features.reshape(-1, COUNT), values)
    before, after = values.reshape(-1, 2).T
    gains = (after - before).astype(np.float64)
    best = best_option(gains, np.append(fitting, may_defer))
    return Choice(None if best == count else best, loads, gains)
