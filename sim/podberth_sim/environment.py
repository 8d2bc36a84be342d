"""Placement as a Gymnasium environment, for trying other learning methods."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from podberth_model.errors import InputError
from podberth_model.network.weights import Weights
from podberth_model.placement import features
from podberth_model.placement.shortlist import DEFAULT_SIZE
from podberth_sim.catalogue import open_scenarios
from podberth_sim.placement.experience import Choice, Stepper
from podberth_sim.placement.policies import Network
from podberth_sim.placement.scenarios.base import DEFAULT_HOT_PRICE, Goal, Objective, PlacementScenario

Observation = dict[str, Any]


class PlacementEnv(gymnasium.Env[Any, Any]):
    """Choose a node from the shortlist for each arriving pod. Pods that fit nowhere are skipped.

    Observation: `features`, each candidate's features before and after the placement, from 0 to 1;
    and `mask`, 1 for the rows that hold a candidate.
    Action: a candidate's row. An empty row counts modulo the number of candidates.
    Reward: 0, and at the last step the scenario's training reward.
    Ending: the episode terminates after its last pod, with the scenario's metrics as the info.

    `options` are those of `podberth-sim train`, such as `trace=Path(...)` or `machines=20`.
    """

    def __init__(
        self,
        scenario: str = "gpu-fill",
        *,
        objective: str = "pack",
        hot_price: float = DEFAULT_HOT_PRICE,
        **options: Any,
    ) -> None:
        (opened,) = open_scenarios([scenario], training=True, **options)
        if not isinstance(opened, PlacementScenario):
            raise InputError(f"{scenario} is not a placement scenario")
        self._scenario = opened
        self._objective = Objective(Goal(objective), hot_price)
        self._choice: Choice | None = None
        self.action_space = spaces.Discrete(DEFAULT_SIZE)
        self.observation_space = spaces.Dict(
            features=spaces.Box(0, 1, (DEFAULT_SIZE, 2, features.COUNT), np.float32),
            mask=spaces.MultiBinary(DEFAULT_SIZE),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._episode = self._scenario.episode(self.np_random, training=True)
        self._stepper = Stepper(self._episode, Network(Weights.zeros(features.COUNT, ()), DEFAULT_SIZE))
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._choice is not None:
            self._stepper.choose(int(action) % len(self._choice.nodes))
        observation = self._observe()
        if self._choice is not None:
            return observation, 0.0, False, False, {}
        played = self._episode, self._stepper.world
        reward = float(self._scenario.reward(*played, self._objective))
        return observation, reward, True, False, self._scenario.outcome(*played).metrics

    def _observe(self) -> Observation:
        self._choice = self._stepper.next_choice()
        described, mask = (
            np.zeros((DEFAULT_SIZE, 2, features.COUNT), np.float32),
            np.zeros(DEFAULT_SIZE, np.int8),
        )
        if self._choice is not None:
            described[: len(self._choice.nodes)] = self._choice.features.clip(0, 1)
            mask[: len(self._choice.nodes)] = 1
        return {"features": described, "mask": mask}
