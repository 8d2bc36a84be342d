"""A network that picks the best-scored row, and can keep a log of its decisions for a trainer."""

from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Floats, Longs, Singles, allocating_kernel
from podberth_model.network.forward import Layers, forward
from podberth_model.network.weights import Weights


class Agent(NamedTuple):
    layers: Layers
    # One in `stride` decisions is logged until the log is full, and only those explore.
    stride: int
    counters: Longs  # decisions made, and logged
    noise: Singles  # added to the scores
    rows: Singles
    counts: Longs
    actions: Longs
    times: Floats
    costs: Floats  # run up before the decision


def new_agent(weights: Weights, noise: Singles | None = None, stride: int = 1) -> Agent:
    """`noise` has a row for each decision to log, and a column for each choice."""
    noise = np.zeros((0, 0), np.float32) if noise is None else noise
    length = len(noise)
    return Agent(
        layers=Layers.of(weights),
        stride=stride,
        counters=np.zeros(2, np.int64),
        noise=noise,
        rows=np.zeros((*noise.shape, weights.inputs), np.float32),
        counts=np.zeros(length, np.int64),
        actions=np.zeros(length, np.int64),
        times=np.zeros(length),
        costs=np.zeros(length),
    )


@allocating_kernel
def pick(agent: Agent, rows: Singles, count: int, now: float, cost: float) -> int:
    if count == 1:
        return 0
    scores, logged = np.empty(count, np.float32), agent.counters[1]
    forward(agent.layers, rows[:count], scores)
    agent.counters[0] += 1
    logs_it = logged < len(agent.noise) and agent.counters[0] % agent.stride == 0
    best = 0
    for choice in range(count):
        if logs_it:
            scores[choice] += agent.noise[logged, choice]
            for column in range(rows.shape[1]):
                agent.rows[logged, choice, column] = rows[choice, column]
        if scores[choice] > scores[best]:
            best = choice
    if logs_it:
        agent.counts[logged], agent.actions[logged] = count, best
        agent.times[logged], agent.costs[logged] = now, cost
        agent.counters[1] += 1
    return best
