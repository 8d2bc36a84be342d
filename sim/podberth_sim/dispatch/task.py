"""What `es` and `dqn` train on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from podberth_model.compiled import Floats, Singles
from podberth_model.dispatch.decision import SCHEMA
from podberth_model.network.weights import Weights
from podberth_sim.dispatch.engine import Log, Played, Rules
from podberth_sim.dispatch.policies import measure, new_log, play, reward_terms
from podberth_sim.dispatch.workload import LONGEST, Episode, draw_episode
from podberth_sim.policies import LEARNED, Policy
from podberth_sim.training.task import Trajectory

TRAINING_STEPS = 80
# The reward alone is blind to delay. Training charges these points for a step of each.
WAIT_PRICE, MAKESPAN_PRICE = 1.0, 0.5
DISCOUNT = 0.7  # a step, in Q-learning; about what is left of a cluster's jobs after one
_STEPS_AHEAD = sum(DISCOUNT**step * (1 - step / LONGEST) for step in range(LONGEST))  # a job's, discounted
_SCALES = {"lopsided": 4.0, "lopsided_squared": 12.0, "apart": 4.0, "apart_squared": 12.0, "held": 4.0}


@dataclass(frozen=True)
class FederationTask:
    fleets: tuple[int | None, ...]  # each family's number of clusters, as `draw_episode` takes it
    rules: Rules

    @property
    def shares(self) -> dict[str, float]:
        return {f"{count} unequal" if count else "2 equal": 1.0 for count in self.fleets}

    def rule(self) -> Singles:
        """`greedy-defer`: the gain is the immediate reward."""
        named = {"load": self.rules.alpha, "apart": -2 * self.rules.beta, "lopsided": -self.rules.gamma}
        return SCHEMA.vector(named)

    def scales(self) -> Singles:
        return SCHEMA.vector(
            {name: _SCALES.get(name) or _SCALES.get(name.partition("_")[0], 1.0) for name in SCHEMA.names}
        )

    def rewards(self, family: int, rng: np.random.Generator, networks: Sequence[Weights]) -> Floats:
        episode = draw_episode(rng, self.fleets[family], TRAINING_STEPS)

        def reward(weights: Weights) -> float:
            score = measure(episode, play(episode, Policy(LEARNED, weights=weights), self.rules), self.rules)
            overrun = score["makespan"] - episode.steps
            return score["reward"] - WAIT_PRICE * score["mean_wait"] - MAKESPAN_PRICE * overrun

        return np.array([*map(reward, networks)])

    def close_calls(self, family: int, rng: np.random.Generator, weights: Weights) -> Singles:
        _, _, log = self._logged(family, rng, Policy(LEARNED, weights=weights))
        rows = np.flatnonzero((log.step >= 0) & (np.isfinite(log.gains).sum(axis=1) > 1))
        calls: Singles = log.features[rows[:, None], np.argsort(-log.gains[rows], axis=1)[:, :2]]
        return calls

    def trajectory(
        self, weights: Weights, explore: float, snapshots: int, family: int, rng: np.random.Generator
    ) -> Trajectory | None:
        """Play epsilon-greedily. A snapshot is a step's last decision, whose result is scored."""
        episode, played, log = self._logged(family, rng, Policy(LEARNED, explore, weights))
        rows = np.flatnonzero(np.diff(log.step) > 0)[:snapshots]
        if len(rows) < 2:
            return None
        steps, rules = log.step[rows], self.rules
        loads, apart, lopsided = reward_terms(played)
        # The look-ahead changes one cluster of a pair, so that one answers for the whole gap.
        earned = rules.alpha * loads - 2 * rules.beta * apart - rules.gamma * lopsided
        earned = np.add.reduceat(earned, steps)
        earned[-1] = 0  # The last row is cut off.
        deferred = log.action[rows] == loads.shape[1]
        price = WAIT_PRICE / 100 * loads.shape[1] * episode.steps / len(episode.arrival)
        # A deferred job is not lost, so the queue earns what the job will earn once it is sent.
        worth = _STEPS_AHEAD * earned.sum() / loads[: steps[-1]].sum()
        held = log.features[rows, -1, 1, SCHEMA.names.index("held")]
        widest = max(count or 2 for count in self.fleets) + 1  # A batch mixes the families.
        options, action = np.resize(np.arange(log.gains.shape[1]), widest), log.action[rows]
        candidates = np.where(np.isfinite(log.gains[rows][:, options]), options, action[:, None])
        return Trajectory(
            nodes=log.features[rows, :, 0],
            candidates=candidates.astype(np.int32),
            after=log.features[rows[:, None], candidates, 1],
            action=action.astype(np.int32),
            price=np.zeros(len(rows), np.float32),
            reward=np.column_stack([earned, np.where(deferred, worth * held - price, 0)]).astype(np.float32),
            discount=np.append(DISCOUNT ** np.diff(steps), np.nan).astype(np.float32),
        )

    def _logged(self, family: int, rng: np.random.Generator, network: Policy) -> tuple[Episode, Played, Log]:
        episode = draw_episode(rng, self.fleets[family], TRAINING_STEPS)
        log = new_log(episode, 2 * len(episode.arrival))
        return episode, play(episode, network, self.rules, seed=int(rng.integers(2**31)), log=log), log
