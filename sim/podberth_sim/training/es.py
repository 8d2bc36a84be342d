"""Evolution strategies (Salimans et al., 2017): perturb the weights, play, and step towards what won."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from podberth_model.compiled import Floats, Singles
from podberth_model.weights import Weights
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.run import Arrays
from podberth_sim.training.task import Task


@dataclass(frozen=True)
class EsSettings:
    hidden: tuple[int, ...] = (16,)
    episodes: int = 8  # drawn each step
    pairs: int = 3  # of opposite perturbations for each episode, which cancels the episode's luck
    noise: float = 0.06
    first_rate: float = 0.03
    last_rate: float = 0.004
    decay: float = 0.01  # pulls the weights back, so that noise does not pile up in those that do not matter
    averaging: float = 0.1  # the result is a moving average of the weights, which is steadier than the last


def _perturbations(seed: int, step: int, episode: int, pairs: int, size: int) -> Singles:
    return generator(Purpose.SEARCH, seed, step, episode).standard_normal((pairs, size), np.float32)


def _play_pairs(
    task: Task, centre: Weights, noise: Singles, pairs: int, seed: int, step: int, episode: int, family: int
) -> Floats:
    """Return, for each perturbation, the reward with it added less the reward with it subtracted."""
    shifts = _perturbations(seed, step, episode, pairs, len(noise)) * noise
    networks = [replace(centre, vector=centre.vector + sign * shift) for shift in shifts for sign in (1, -1)]
    rewards = task.rewards(family, generator(Purpose.TRAINING, seed, step, episode), networks)
    return rewards[0::2] - rewards[1::2]


class EvolutionStrategies:
    def __init__(
        self, task: Task, start: Weights, settings: EsSettings, *, seed: int, executor: Executor
    ) -> None:
        self._task, self._start, self._settings, self._seed, self._executor = (
            task,
            start,
            settings,
            seed,
            executor,
        )
        # The search runs on weights divided by these, so that one step size suits them all.
        scales = replace(start, vector=np.ones_like(start.vector))
        linear, first_layer, *_ = scales.tensors().values()
        linear *= task.scales()
        first_layer *= task.scales()
        self._scales = scales.vector
        self._state = {
            "position": np.zeros(len(start.vector)),
            "average": np.zeros(len(start.vector)),
            "momentum": np.zeros(len(start.vector)),
            "spread": np.zeros(len(task.shares)),  # the usual size of a difference, in each family
        }

    def step(self, number: int, done: float) -> int:
        settings, state = self._settings, self._state
        families = self._families(number)
        noise = np.float32(settings.noise) * self._scales
        play = partial(
            _play_pairs, self._task, self._at(state["position"]), noise, settings.pairs, self._seed, number
        )
        differences = np.array(list(self._executor.map(play, range(settings.episodes), families)))

        gradient = np.zeros(len(noise))
        for episode, family in enumerate(families):
            size = np.abs(differences[episode]).mean()
            usual = state["spread"][family] = (
                0.98 * state["spread"][family] + 0.02 * size if state["spread"][family] else size
            )
            # Families count by their share, not their units, and no one lucky episode decides a step.
            votes = np.clip(differences[episode] / (0.5 * (usual + size) + 1e-9), -2.5, 2.5)
            gradient += votes @ _perturbations(self._seed, number, episode, settings.pairs, len(noise))
        gradient /= np.sqrt(differences.size)

        rate = settings.first_rate * (settings.last_rate / settings.first_rate) ** done
        state["momentum"] += 0.2 * (gradient - state["momentum"])
        state["position"] += rate * (state["momentum"] - settings.decay * state["position"])
        state["average"] += settings.averaging * (state["position"] - state["average"])
        return 2 * differences.size

    def weights(self) -> Weights:
        return self._at(self._state["average"])

    def state(self) -> Arrays:
        return dict(self._state)

    def restore(self, state: Arrays) -> None:
        self._state = state

    def _at(self, position: Floats) -> Weights:
        return replace(self._start, vector=(self._start.vector + position * self._scales).astype(np.float32))

    def _families(self, number: int) -> list[int]:
        """Deal the step's episodes to the families in proportion to their shares."""
        bounds = np.cumsum(list(self._task.shares.values()))
        points = np.arange(self._settings.episodes) + generator(Purpose.SEARCH, self._seed, number).random()
        families: list[int] = np.searchsorted(bounds, points * bounds[-1] / self._settings.episodes).tolist()
        return families
