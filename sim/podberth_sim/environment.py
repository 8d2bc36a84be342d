"""Placement as a Gymnasium environment, for trying other learning methods."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from podberth_model.errors import InputError
from podberth_model.network.weights import Weights
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.shortlist import DEFAULT_SIZE
from podberth_sim.catalogue import open_scenarios
from podberth_sim.placement.policies import Network, Rollout
from podberth_sim.placement.scenarios.base import DEFAULT_HOT_PRICE, Goal, Objective, PlacementScenario
from podberth_sim.placement.scenarios.bill import Bill
from podberth_sim.placement.world import new_world

Observation = dict[str, Any]
_VERSION_1 = tuple(feature.name for feature in PLACEMENT.version_1)


class PlacementEnv(gymnasium.Env[Any, Any]):
    """Choose a node from the shortlist for each arriving pod. Pods that fit nowhere are skipped.

    Observation: `features`, each candidate's features before and after the placement, from 0 to 1;
    and `mask`, 1 for the rows that hold a candidate.
    Action: a candidate's row. An empty row counts modulo the number of candidates.
    Reward: 0, and at the last step the scenario's training reward.
    Ending: the episode terminates after its last pod, with the scenario's metrics as the info.

    `features` names the observation's columns. The default is those of feature schema 1.
    `options` are those of `podberth-sim train`, such as `trace=Path(...)` or `machines=20`.
    """

    def __init__(
        self,
        scenario: str = "gpu-fill",
        *,
        objective: str = "pack",
        hot_price: float = DEFAULT_HOT_PRICE,
        features: Sequence[str] = _VERSION_1,
        **options: Any,
    ) -> None:
        (opened,) = open_scenarios([scenario], training=True, **options)
        if not isinstance(opened, PlacementScenario):
            raise InputError(f"{scenario} is not a placement scenario")
        if isinstance(opened, Bill):
            raise InputError("bill has an autoscaler, which the environment does not run; use roll-out")
        self._scenario = opened
        self._objective = Objective(Goal(objective), hot_price)
        if unknown := set(features) - set(PLACEMENT.names):
            raise InputError(f"no such features: {', '.join(sorted(unknown))}")
        weights, version = Weights.zeros(len(features), ()), PLACEMENT.implied_shortlist(features)
        self._network = Network(weights, DEFAULT_SIZE, tuple(features), version)
        self._candidates = 0
        self.action_space = spaces.Discrete(DEFAULT_SIZE)
        self.observation_space = spaces.Dict(
            features=spaces.Box(0, 1, (DEFAULT_SIZE, 2, len(features)), np.float32),
            mask=spaces.MultiBinary(DEFAULT_SIZE),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._episode = self._scenario.episode(self.np_random, training=True)
        self._rollout = Rollout(self._network, new_world(self._episode))
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._candidates:
            self._rollout.choose(int(action) % self._candidates)
        observation = self._observe()
        if self._candidates:
            return observation, 0.0, False, False, {}
        played = self._episode, self._rollout.world
        reward = float(self._scenario.reward(*played, self._objective))
        return observation, reward, True, False, self._scenario.outcome(*played).metrics

    def _observe(self) -> Observation:
        decision = self._rollout.run(until=0)
        self._candidates, features = decision.candidates, self._rollout.features(decision).clip(0, 1)
        mask = (np.arange(DEFAULT_SIZE) < len(features)).astype(np.int8)
        return {
            "features": np.pad(features, [(0, DEFAULT_SIZE - len(features)), (0, 0), (0, 0)]),
            "mask": mask,
        }
