"""Starts the trainer that a set of hyperparameters is for."""

from concurrent.futures import Executor
from typing import Any

from podberth_model.network.weights import Weights
from podberth_sim.training.dqn import DqnSettings
from podberth_sim.training.es import EsSettings, EvolutionStrategies
from podberth_sim.training.task import Trainer


def new_trainer(settings: Any, task: Any, start: Weights, *, seed: int, executor: Executor) -> Trainer:
    if isinstance(settings, EsSettings):
        return EvolutionStrategies(task, start, settings, seed=seed, executor=executor)
    # Importing torch takes seconds, and only this process needs it, not the workers.
    from podberth_sim.training.dqn_loop import DoubleDqn
    from podberth_sim.training.ppo_loop import Ppo

    algorithm = DoubleDqn if isinstance(settings, DqnSettings) else Ppo
    return algorithm(task, start, settings, seed=seed, executor=executor)
