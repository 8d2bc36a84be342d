"""Proximal policy optimisation (Schulman et al., 2017) of a network that scores each choice.

There is no critic: each episode is played several times, and the plays are each other's baseline.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from podberth_model.compiled import Longs, Singles
from podberth_model.network.weights import Weights
from podberth_sim.training.task import Task


class Experience(NamedTuple):
    """One row for each decision."""

    rows: Singles  # each choice's features, padded
    counts: Longs  # of choices
    actions: Longs
    advantages: Singles


class PolicyTask(Task, Protocol):
    def experience(
        self, weights: Weights, temperature: float, rollouts: int, family: int, rng: np.random.Generator
    ) -> Experience:
        """Play one episode several times, drawing choices from the softmax of score over temperature."""


@dataclass(frozen=True)
class PpoSettings:
    hidden: tuple[int, ...] = (32,)
    episodes: int = 24  # drawn each step
    rollouts: int = 8  # of each
    temperature: float = 1.0
    epochs: int = 2
    batches: int = 3  # in each epoch
    clip: float = 0.2
    entropy_weight: float = 0.003
    first_rate: float = 1e-2
    last_rate: float = 1e-3
