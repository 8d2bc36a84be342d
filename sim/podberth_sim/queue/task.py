"""What `es`, `ppo` and `dqn` need of a queue, all made from logs of its decisions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from podberth_model.compiled import Floats, Singles
from podberth_model.network.forward import forward
from podberth_model.network.schema import Schema
from podberth_model.network.weights import Weights
from podberth_sim.queue.agent import Agent, new_agent
from podberth_sim.training.ppo import Experience
from podberth_sim.training.task import Trajectory


class Played(NamedTuple):
    reward: float
    cost: float  # the total of what the log counts
    end: float  # the time


Episode = Callable[[Agent], Played]


class QueueTask(ABC):
    schema: ClassVar[Schema[Any]]
    most_choices: ClassVar[int]
    log_length: ClassVar[int]
    stride: ClassVar[int]

    @property
    @abstractmethod
    def shares(self) -> dict[str, float]: ...

    @abstractmethod
    def rule(self) -> Singles: ...

    @abstractmethod
    def episode(self, family: int, rng: np.random.Generator) -> Episode: ...

    def scales(self) -> Singles:
        return self.schema.vector({}, 2)

    def rewards(self, family: int, rng: np.random.Generator, networks: Sequence[Weights]) -> Floats:
        episode = self.episode(family, rng)
        return np.array([episode(new_agent(weights)).reward for weights in networks])

    def close_calls(self, family: int, rng: np.random.Generator, weights: Weights) -> Singles:
        """A score has no "before", so that half is zeros."""
        log, _ = self._logged(self.episode(family, rng), weights, np.zeros(self._shape))
        each = np.arange(len(log.counts))
        scores = np.empty(log.rows.shape[:2], np.float32)
        forward(log.layers, log.rows.reshape(-1, weights.inputs), scores.ravel())
        scores += rng.gumbel(size=scores.shape)
        scores[np.arange(self.most_choices) >= log.counts[:, None]] = -np.inf
        scores[each, log.actions] = -np.inf
        calls = np.zeros((len(each), 2, 2, weights.inputs), np.float32)
        calls[:, 0, 1], calls[:, 1, 1] = log.rows[each, log.actions], log.rows[each, scores.argmax(axis=1)]
        return calls

    def experience(
        self, weights: Weights, temperature: float, rollouts: int, family: int, rng: np.random.Generator
    ) -> Experience:
        """As in DeepRM, a decision's baseline is what the same jobs' rollouts cost from that time on."""
        episode = self.episode(family, rng)
        # The best of scores plus Gumbel noise is a draw from their softmax.
        played = [
            self._logged(episode, weights, temperature * rng.gumbel(size=self._shape))
            for _ in range(rollouts)
        ]
        logs = [log for log, _ in played]
        times = np.concatenate([log.times for log in logs])
        to_come = [np.append(result.cost - log.costs, 0) for log, result in played]
        usual = [
            np.interp(times, np.append(log.times, result.end), costs)
            for (log, result), costs in zip(played, to_come, strict=True)
        ]
        advantages = np.mean(usual, axis=0) - np.concatenate([costs[:-1] for costs in to_come])
        return Experience(
            rows=np.concatenate([log.rows for log in logs]),
            counts=np.concatenate([log.counts for log in logs]),
            actions=np.concatenate([log.actions for log in logs]),
            advantages=(advantages / (np.mean([result.cost for _, result in played]) + 1e-9)).astype(
                np.float32
            ),
        )

    def trajectory(
        self, weights: Weights, explore: float, snapshots: int, family: int, rng: np.random.Generator
    ) -> Trajectory | None:
        """To `dqn` the queue is one node, whose state after a choice is that choice's features."""
        noise = 1e6 * rng.random((snapshots, self.most_choices))
        noise[rng.random(snapshots) >= explore] = 0.0
        log, result = self._logged(self.episode(family, rng), weights, noise)
        if len(log.counts) < 2:
            return None
        padded = np.arange(self.most_choices) % log.counts[:, None]
        spent = np.diff(log.costs, append=log.costs[-1]) / (result.cost + 1e-9)
        return Trajectory(
            nodes=np.zeros_like(log.rows[:, :1]),
            candidates=np.zeros(padded.shape, np.int32),
            after=np.take_along_axis(log.rows, padded[:, :, None], axis=1),
            action=log.actions.astype(np.int32),
            price=np.zeros(len(spent), np.float32),
            reward=(-100 * spent[:, None]).astype(np.float32),
            discount=np.append(np.full(len(spent) - 1, 0.9), np.nan).astype(np.float32),
        )

    @property
    def _shape(self) -> tuple[int, int]:
        return self.log_length, self.most_choices

    def _logged(self, episode: Episode, weights: Weights, noise: Floats) -> tuple[Agent, Played]:
        agent = new_agent(weights, noise.astype(np.float32), self.stride)
        result = episode(agent)
        logged = ("rows", "counts", "actions", "times", "costs")
        return agent._replace(**{name: getattr(agent, name)[: agent.counters[1]] for name in logged}), result
