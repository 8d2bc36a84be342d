"""Starts a network from nothing, and the trainer that a set of hyperparameters is for."""

from concurrent.futures import Executor
from typing import Any

from podberth_model.network.weights import Weights
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.dqn import DqnSettings
from podberth_sim.training.es import EsSettings, EvolutionStrategies
from podberth_sim.training.task import Plan, Trainer, first_weights


def new_network(
    plan: Plan, hidden: tuple[int, ...], *, seed: int, executor: Executor, resumes: bool = False
) -> tuple[Weights, dict[str, Any]]:
    """Return a random network that has learned the task's rule, and that stage's entry in the manifest.

    A run that `resumes` takes its weights from its checkpoint, and needs only the network's shape.
    """
    from podberth_sim.training.imitation import ImitationSettings, imitate

    start, settings = first_weights(plan.task, hidden, generator(Purpose.SEARCH, seed)), ImitationSettings()
    factors = zip(plan.features or plan.schema.names, plan.task.rule().tolist(), strict=True)
    stage = {"rule": {name: factor for name, factor in factors if factor}, **vars(settings)}
    weights = start if resumes else imitate(plan.task, start, settings, seed=seed, executor=executor)
    return weights, {"imitation": stage}


def new_trainer(settings: Any, task: Any, start: Weights, *, seed: int, executor: Executor) -> Trainer:
    if isinstance(settings, EsSettings):
        return EvolutionStrategies(task, start, settings, seed=seed, executor=executor)
    # Importing torch takes seconds, and only this process needs it, not the workers.
    from podberth_sim.training.dqn_loop import DoubleDqn
    from podberth_sim.training.ppo_loop import Ppo

    algorithm = DoubleDqn if isinstance(settings, DqnSettings) else Ppo
    return algorithm(task, start, settings, seed=seed, executor=executor)
