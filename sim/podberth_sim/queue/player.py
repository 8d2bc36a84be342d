"""A network that picks the best-scored row, and can keep a tape of its decisions for a trainer."""

from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Floats, Longs, Singles, allocating_kernel
from podberth_model.network.forward import Layers, forward
from podberth_model.network.weights import Weights


class Player(NamedTuple):
    layers: Layers
    # One in `stride` decisions is taped until the tape is full, and only those explore.
    stride: int
    counters: Longs  # decisions made, and taped
    noise: Singles  # added to the scores
    rows: Singles
    counts: Longs
    actions: Longs
    times: Floats
    costs: Floats  # run up before the decision


def new_player(weights: Weights, noise: Singles | None = None, stride: int = 1) -> Player:
    """`noise` has a row for each decision to tape, and a column for each choice."""
    noise = np.zeros((0, 0), np.float32) if noise is None else noise
    length = len(noise)
    return Player(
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
def pick(player: Player, rows: Singles, count: int, now: float, cost: float) -> int:
    if count == 1:
        return 0
    scores, taped = np.empty(count, np.float32), player.counters[1]
    forward(player.layers, rows[:count], scores)
    player.counters[0] += 1
    taping = taped < len(player.noise) and player.counters[0] % player.stride == 0
    best = 0
    for choice in range(count):
        if taping:
            scores[choice] += player.noise[taped, choice]
            for column in range(rows.shape[1]):
                player.rows[taped, choice, column] = rows[choice, column]
        if scores[choice] > scores[best]:
            best = choice
    if taping:
        player.counts[taped], player.actions[taped] = count, best
        player.times[taped], player.costs[taped] = now, cost
        player.counters[1] += 1
    return best
