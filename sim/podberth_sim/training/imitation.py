"""The first stage of training: a network with random weights learns to imitate a simple rule.

The network itself plays, and the rule says what each choice was worth. So the network is corrected in the
states that its own mistakes lead to (DAgger; Ross et al., 2011).
"""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from podberth_model.compiled import Singles
from podberth_model.network.weights import Weights
from podberth_sim.progress import counting
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.directions import MARGIN, draw_close_calls, typical_size
from podberth_sim.training.learner import Learner
from podberth_sim.training.task import Task, falling, with_inputs_scaled


@dataclass(frozen=True)
class ImitationSettings:
    rounds: int = 5
    episodes: int = 10  # played in each family and round
    calls: int = 300  # kept from each
    updates: int = 600  # in each round
    batch: int = 256
    first_rate: float = 0.05
    last_rate: float = 0.001
    # Weights in the loss, beside the error of the margin between two choices.
    value_weight: float = 0.1  # Only margins decide, but `dqn` goes on from the values.
    hidden_weight: float = 0.1  # The hidden layers would do anything in states that no round has met.


def _loss(
    learner: Learner, calls: Singles, wanted: Singles, usual: Singles, settings: ImitationSettings
) -> torch.Tensor:
    """Errors count by their share of the margin, so that close calls weigh as much as clear ones."""
    inputs, values = torch.from_numpy(calls), torch.from_numpy(wanted)
    signs, typical = torch.from_numpy(MARGIN), torch.from_numpy(usual)
    hidden = learner.mlp(inputs).squeeze(-1)
    errors = learner.linear(inputs).squeeze(-1) + hidden - values
    size = (values @ signs).abs() + typical

    def robust(shares: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.smooth_l1_loss(shares, torch.zeros_like(shares), beta=0.1)

    return (
        robust(errors @ signs / size)
        + settings.value_weight * robust(errors / (values.abs() + 1))
        + settings.hidden_weight * robust(hidden @ signs / size)
    )


def imitate(
    task: Task, start: Weights, settings: ImitationSettings, *, seed: int, executor: Executor
) -> Weights:
    """Return a network that decides as the task's rule does."""
    scales, rule, families = task.scales(), task.rule(), range(len(task.shares))
    # Gradient descent needs inputs of about one range.
    learner, weights = Learner(with_inputs_scaled(start, np.reciprocal(scales))), start
    # The hidden units stay as they were drawn. Once they had been fitted to a rule, `es` hardly moved on.
    learner.mlp[:-1].requires_grad_(False)
    seen: list[list[Singles]] = [[] for _ in families]
    for number in counting(range(settings.rounds), "Imitating the rule", settings.rounds):
        play = partial(
            draw_close_calls,
            task,
            weights,
            settings.episodes,
            settings.calls,
            (Purpose.IMITATION, seed, number),
        )
        for own, found in zip(seen, executor.map(play, families), strict=True):
            own.append(found.reshape(-1, len(MARGIN), len(scales)))
        by_family = [np.concatenate(own) for own in seen]
        calls = np.concatenate(by_family)
        usual = np.concatenate([np.full(len(own), typical_size(own @ rule @ MARGIN)) for own in by_family])
        wanted, rng = calls @ rule, generator(Purpose.SEARCH, seed, number)
        for update in range(settings.updates if len(calls) else 0):
            rows = rng.integers(len(calls), size=settings.batch)
            loss = _loss(
                learner, calls[rows] * scales, wanted[rows], usual[rows].astype(np.float32), settings
            )
            learner.descend(loss, falling(settings.first_rate, settings.last_rate, update / settings.updates))
        weights = with_inputs_scaled(learner.weights(), scales)
    return weights
