"""Evolution strategies (Salimans et al., 2017): perturb the weights, play, and step towards what won."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from podberth_model.compiled import Floats, Singles
from podberth_model.errors import InputError
from podberth_model.network.weights import Weights
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.directions import draw_close_calls, search_bases, sensitivity, without_rescaling
from podberth_sim.training.task import Arrays, Task, deal_families, falling, with_inputs_scaled

MAX_WEIGHTS = 4000  # the search keeps a square matrix of this side


@dataclass(frozen=True)
class EsSettings:
    hidden: tuple[int, ...] = (12,)
    episodes: int = 12  # drawn each step
    pairs: int = 2  # of opposite perturbations for each episode, which cancels the episode's luck
    directions: int = 30  # searched in each family of episodes
    # Directions that move the margins less than this share of the most, squared, are hardly searched.
    # Steps along them are long, and show only in states that no survey has met.
    faintest: float = 1e-7
    noise: float = 0.3  # how far a perturbation moves the margins of close calls, as a share of them
    first_rate: float = 0.25  # the size of a step, as a share of the noise
    last_rate: float = 0.04
    averaging: float = 0.05  # the result is a moving average of the weights, which is steadier than the last
    survey_every: int = 25  # steps between two measurements of the directions
    survey_episodes: int = 12  # in each family
    survey_calls: int = 200  # close calls kept from each
    kept: tuple[str, ...] = ()  # families that are not searched, and whose decisions the steps leave alone
    only: tuple[int, ...] = ()  # if any, the inputs whose weights may change
    deep: bool = True  # or else only the weights of the inputs change, as with `only`


def _survey(task: Task, weights: Weights, settings: EsSettings, seed: int, step: int, family: int) -> Floats:
    stream = Purpose.TRAINING, seed, step
    calls = draw_close_calls(task, weights, settings.survey_episodes, settings.survey_calls, stream, family)
    return sensitivity(weights, calls)


def _play_pairs(
    task: Task, centre: Weights, seed: int, step: int, episode: int, family: int, shifts: Singles
) -> Floats:
    """Return, for each shift, the reward with it added less the reward with it subtracted."""
    networks = [replace(centre, vector=centre.vector + sign * shift) for shift in shifts for sign in (1, -1)]
    rewards = task.rewards(family, generator(Purpose.TRAINING, seed, step, episode), networks)
    return rewards[0::2] - rewards[1::2]


class EvolutionStrategies:
    def __init__(
        self, task: Task, start: Weights, settings: EsSettings, *, seed: int, executor: Executor
    ) -> None:
        if len(start.vector) > MAX_WEIGHTS:
            raise InputError(
                f"es trains networks of up to {MAX_WEIGHTS:,} weights, not {len(start.vector):,}"
            )
        self._task, self._start, self._settings = task, start, settings
        self._seed, self._executor = seed, executor
        self._state: Arrays = {
            "position": start.vector.copy(),
            "average": start.vector.copy(),
            "usual": np.zeros(len(task.shares)),  # the usual size of a difference in reward, by family
        }

    def step(self, number: int, done: float) -> int:
        settings, state = self._settings, self._state
        centre = replace(self._start, vector=state["position"])
        if number % settings.survey_every == 0:
            self._find_directions(centre, number)
        rng = generator(Purpose.SEARCH, self._seed, number)
        families = deal_families(self._task, settings.episodes, rng, but=settings.kept)
        noise = rng.standard_normal(
            (settings.episodes, settings.pairs, state["perturb"].shape[1]), np.float32
        )
        noise *= settings.noise
        shifts = [rows @ state["perturb"][family] for rows, family in zip(noise, families, strict=True)]
        play = partial(_play_pairs, self._task, centre, self._seed, number)
        played = self._executor.map(play, range(settings.episodes), families, shifts)

        move = np.zeros(len(centre.vector))
        for rows, family, differences in zip(noise, families, played, strict=True):
            size = np.abs(differences).mean()
            usual = state["usual"][family] = 0.98 * (state["usual"][family] or size) + 0.02 * size
            # Families count by their share, not their units, and no one lucky episode decides a step.
            votes = np.clip(differences / (0.5 * (usual + size) + 1e-9), -2, 2)
            move += votes @ rows @ state["step"][family]
        rate = falling(settings.first_rate, settings.last_rate, done)
        move *= rate / np.sqrt(settings.episodes * settings.pairs)
        state["position"] = (state["position"] + move).astype(np.float32)
        state["average"] = state["average"] + settings.averaging * (state["position"] - state["average"])
        return 2 * settings.episodes * settings.pairs

    def weights(self) -> Weights:
        return replace(self._start, vector=self._state["average"])

    def state(self) -> Arrays:
        return dict(self._state)

    def restore(self, state: Arrays) -> None:
        self._state = state

    def _find_directions(self, centre: Weights, number: int) -> None:
        # Which directions count as large depends on the units, so measure in units of the inputs' ranges.
        scales, only = self._task.scales(), self._settings.only
        if only:
            scales = scales * np.isin(np.arange(len(scales)), only)
        units = with_inputs_scaled(replace(centre, vector=np.ones_like(centre.vector)), scales)
        if only or not self._settings.deep:
            for tensor in list(units.tensors().values())[2:]:
                tensor[:] = 0
        survey = partial(_survey, self._task, centre, self._settings, self._seed, number)
        shares = list(self._task.shares.values())
        found = list(self._executor.map(survey, range(len(shares))))
        scaled = [own * np.outer(units.vector, units.vector) for own in found]
        perturb, step = search_bases(scaled, shares, self._settings.directions, self._settings.faintest)
        neutral = [
            without_rescaling(rows * units.vector, own, centre)
            for rows, own in zip(perturb, found, strict=True)
        ]
        self._state |= {"perturb": np.array(neutral), "step": step * units.vector}
