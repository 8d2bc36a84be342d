"""What a trainer needs to know of a problem, and the placement problem in those terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from podberth_model import features
from podberth_model.compiled import Floats, Singles
from podberth_model.weights import Weights
from podberth_sim.placement.ablations import Ablation, schema_of
from podberth_sim.placement.policies import Network
from podberth_sim.scenarios.base import Goal, Objective, PlacementScenario


class Task(Protocol):
    """One or more families of episodes, each with its share of the training. It must pickle."""

    @property
    def shares(self) -> dict[str, float]: ...

    def prior(self) -> Singles:
        """Return the linear path's first weights: a hand-written policy to start from."""

    def scales(self) -> Singles:
        """Return the factor for each input that brings its typical range to about one."""

    def rewards(self, family: int, rng: np.random.Generator, networks: Sequence[Weights]) -> Floats:
        """Draw one episode, and play it with each network."""

    def close_calls(self, family: int, rng: np.random.Generator, weights: Weights) -> Singles:
        """Play one episode, and return network inputs: decision; winner or rival; before or after; input."""


_PACKING = {
    "in_use": -0.2,
    "size_in_use": -0.2,
    "cpu_packed": 0.2,
    "gpu_packed": 0.2,
    "metered_in_use": -1.0,
    "metered_packed": 0.5,
}
_BALANCING = {
    "cpu_packed": -0.3,
    "memory_packed": -0.3,
    "lopsided": -0.3,
    "cpu_now_squared": -12.0,
    "memory_now_squared": -12.0,
}
_ALWAYS = {
    "large_fits": 0.2,
    "short_fits": 0.5,
    "short_room": 0.5,
    "cells_lopsided": -0.3,
    "gpu_starved": -3.0,
    "gpu_tight": -2.0,
    "gpu_stranded": -1.0,
    "gpu_scarce": 3.0,
    "shared_cards": -1.0,
    "card_waste_soon": -3.0,
    "card_waste_ever": -5.0,
    "risk_soon": -6.0,
    "risk_later": -6.0,
    "risk_memory": -6.0,
}
# A GPU is an eighth of these features and a card's waste less, so a step in their weights must be larger.
_SCALES = {
    "card_": 8.0,
    "shared_": 4.0,
    "gpu_": 3.0,
    "idle_": 3.0,
    "risk_": 6.0,
    "cpu_now": 3.0,
    "cpu_mean": 3.0,
    "memory_now": 3.0,
    "cpu_swing": 4.0,
    "memory_swing": 4.0,
}


@dataclass(frozen=True)
class PlacementTask:
    scenarios: tuple[PlacementScenario, ...]
    objective: Objective
    shortlist_size: int
    ablation: Ablation | None = None

    @property
    def shares(self) -> dict[str, float]:
        return {scenario.name: scenario.training_share for scenario in self.scenarios}

    def prior(self) -> Singles:
        if self.ablation is Ablation.NO_LOOK_AHEAD:
            # The node as it is gives no gain to weigh, so start from best-fit.
            return self._by_feature({"cpu_free": -1.0, "gpu_free": -1.0}, 0.0)
        return self._by_feature(_ALWAYS | (_PACKING if self.objective.goal is Goal.PACK else _BALANCING), 0.0)

    def scales(self) -> Singles:
        named = {
            name: scale
            for name in features.FEATURES
            for start, scale in _SCALES.items()
            if name.startswith(start)
        }
        return self._by_feature(named, 1.0)

    def network(self, weights: Weights) -> Network:
        return Network(weights, self.shortlist_size, self.ablation)

    def rewards(self, family: int, rng: np.random.Generator, networks: Sequence[Weights]) -> Floats:
        scenario = self.scenarios[family]
        episode = scenario.episode(rng, training=True)
        worlds = (self.network(weights).play(episode) for weights in networks)
        return np.array([scenario.reward(episode, world, self.objective) for world in worlds])

    def close_calls(self, family: int, rng: np.random.Generator, weights: Weights) -> Singles:
        return self.network(weights).close_calls(self.scenarios[family].episode(rng, training=True))

    def _by_feature(self, named: dict[str, float], otherwise: float) -> Singles:
        values = np.full(schema_of(self.ablation).inputs, otherwise, np.float32)
        for name, value in named.items():
            values[list(features.FEATURES).index(name)] = value
        return values


def first_weights(task: Task, hidden: tuple[int, ...], rng: np.random.Generator) -> Weights:
    """Return a network that acts as the task's prior: random hidden layers under a zero output layer."""
    scales = task.scales()
    weights = Weights.zeros(len(scales), hidden)
    linear, *layers = weights.tensors().values()
    linear[0] = task.prior()
    for matrix in layers[:-2:2]:
        matrix[:] = rng.standard_normal(matrix.shape) * np.sqrt(2 / matrix.shape[1])
    layers[0] *= scales
    return weights
