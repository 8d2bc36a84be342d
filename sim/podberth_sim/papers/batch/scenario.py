"""`batch`: DeepRM's experiment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from typer import Option

from podberth_model.compiled import Singles
from podberth_model.errors import InputError
from podberth_model.queue.models import SHIPPED
from podberth_sim.evaluation import Outcome
from podberth_sim.papers.batch import engine
from podberth_sim.policies import LEARNED, Baselines, Policy, parse_policy
from podberth_sim.queue.agent import Agent, new_agent
from podberth_sim.queue.task import Episode, Played, QueueTask
from podberth_sim.scenario import Options, Scenario
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.es import EsSettings
from podberth_sim.training.ppo import PpoSettings
from podberth_sim.training.task import Plan, Request

DEFAULT_RATE, TRAINING_RATES = 0.5, (0.3, 0.5, 0.7)
_RULES: Baselines = {
    "fifo": (engine.FIFO, None),
    "sjf": (engine.SJF, None),
    "packer": (engine.PACKER, None),
    "tetris": (engine.TETRIS, 0.5),
}
_MODELS = {"podberth": SHIPPED / "batch", "podberth-completion-time": SHIPPED / "batch-completion-time"}


@dataclass(frozen=True, kw_only=True)
class BatchOptions(Options):
    rate: Annotated[
        float | None,
        Option(min=0, max=1, help=f"batch: the chance that a job arrives in a step ({DEFAULT_RATE})."),
    ] = None


class Batch(Scenario):
    name = "batch"
    options_class = BatchOptions
    options: BatchOptions
    takes = frozenset({"rate"})
    policies = (*_RULES, "podberth")
    seeds = 300
    shipped_model = str(_MODELS["podberth"])

    def __init__(self, options: BatchOptions, *, training: bool = False) -> None:
        super().__init__(options, training=training)
        if options.rate == 0:
            raise InputError("--rate must be above 0")

    def policy(self, text: str) -> Policy:
        policy = parse_policy(text, _RULES, _MODELS, engine.SCHEMA, self.untrained)
        if policy.parameter > 1:
            raise InputError(f"policy {text}: the weight of shortness must be from 0 to 1")
        return policy

    def run(self, policy: Policy, seed: int) -> Outcome:
        jobs = engine.draw_jobs(generator(Purpose.EVALUATION, seed), self.options.rate or DEFAULT_RATE)
        starts = engine.play(
            jobs, policy.kind, policy.parameter, new_agent(policy.weights), np.zeros(len(jobs.arrival))
        )
        taken = starts + jobs.duration - jobs.arrival
        return Outcome({"slowdown": float((taken / jobs.duration).mean()), "completion_time": taken.mean()})

    @classmethod
    def plan(cls, scenarios: Sequence[Self], request: Request) -> Plan:
        request.refuse(cls.name)
        objective = request.objective_among("slowdown", "completion-time")
        rate = scenarios[0].options.rate
        return Plan(
            task=BatchTask((rate,) if rate else TRAINING_RATES, objective == "slowdown"),
            schema=engine.SCHEMA,
            objective=objective,
            methods={"ppo": PpoSettings(), "es": EsSettings(episodes=96, survey_episodes=48)},
            shortlist_size=engine.VISIBLE,
        )


@dataclass(frozen=True)
class BatchTask(QueueTask):
    rates: tuple[float, ...]
    by_slowdown: bool
    schema = engine.SCHEMA
    most_choices, log_length, stride = engine.VISIBLE + 1, 160, 1

    @property
    def shares(self) -> dict[str, float]:
        return {f"rate {rate:g}": 1.0 for rate in self.rates}

    def rule(self) -> Singles:
        """Shortest job first."""
        return self.schema.vector({"urgency": 3.0, "duration": -3.0, "wait": -3.5})

    def episode(self, family: int, rng: np.random.Generator) -> Episode:
        jobs = engine.draw_jobs(rng, self.rates[family])
        price = (1 / jobs.duration if self.by_slowdown else np.ones(len(jobs.duration))) / len(jobs.duration)

        def play(agent: Agent) -> Played:
            starts = engine.play(jobs, LEARNED, 0.0, agent, price)
            cost = float((starts - jobs.arrival) @ price)
            return Played(-cost - float(jobs.duration @ price), cost, float(starts.max()) + 1)

        return play
