"""The learning loop of `ppo`."""

from concurrent.futures import Executor
from functools import partial

import numpy as np
import torch

from podberth_model.network.weights import Weights
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.learner import Learner
from podberth_sim.training.ppo import Experience, PolicyTask, PpoSettings
from podberth_sim.training.task import Arrays, deal_families, falling


class Ppo:
    def __init__(
        self, task: PolicyTask, start: Weights, settings: PpoSettings, *, seed: int, executor: Executor
    ) -> None:
        self._task, self._settings, self._seed, self._executor = task, settings, seed, executor
        self._network = Learner(start)

    def step(self, number: int, done: float) -> int:
        settings, rng = self._settings, generator(Purpose.SEARCH, self._seed, number)
        play = partial(self._task.experience, self.weights(), settings.temperature, settings.rollouts)
        streams = [generator(Purpose.TRAINING, self._seed, number, each) for each in range(settings.episodes)]
        played = self._executor.map(play, deal_families(self._task, settings.episodes, rng), streams)
        experience = Experience(*map(np.concatenate, zip(*played, strict=True)))
        if len(experience.actions) > settings.batches:
            self._learn(experience, rng, falling(settings.first_rate, settings.last_rate, done))
        return settings.episodes * settings.rollouts

    def _learn(self, experience: Experience, rng: np.random.Generator, rate: float) -> None:
        settings, (rows, counts, actions, advantages) = self._settings, map(torch.from_numpy, experience)
        actions, advantages = actions[:, None], advantages / (advantages.std() + 1e-9)
        with torch.no_grad():
            before = self._log_chances(rows, counts).gather(1, actions)[:, 0]
        for _ in range(settings.epochs):
            for batch in torch.from_numpy(rng.permutation(len(actions))).chunk(settings.batches):
                log_chances = self._log_chances(rows[batch], counts[batch])
                ratio = (log_chances.gather(1, actions[batch])[:, 0] - before[batch]).exp()
                clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                gain = torch.minimum(ratio * advantages[batch], clipped * advantages[batch]).mean()
                entropy = -(log_chances.exp() * log_chances).sum(dim=1).mean()
                self._network.descend(-gain - settings.entropy_weight * entropy, rate)

    def _log_chances(self, rows: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        real = torch.arange(rows.shape[1]) < counts[:, None]
        scores = self._network(rows[real]) / self._settings.temperature
        return torch.full(real.shape, -1e4).masked_scatter(real, scores).log_softmax(dim=1)

    def weights(self) -> Weights:
        return self._network.weights()

    def state(self) -> Arrays:
        return self._network.save("weights", "")

    def restore(self, state: Arrays) -> None:
        self._network.restore(state, "weights", "")
