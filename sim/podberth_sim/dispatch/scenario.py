"""`federation`: RLSK's experiment (IC2E 2020). Each job goes to one of several clusters, or is deferred."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from typer import Option

from podberth_model.dispatch.decision import SCHEMA, SHIPPED_MODEL
from podberth_model.network.folder import locate, shipped_names
from podberth_sim.dispatch.engine import Rules
from podberth_sim.dispatch.policies import BASELINES, measure, play, reward_terms
from podberth_sim.dispatch.task import MAKESPAN_PRICE, TRAINING_STEPS, WAIT_PRICE, FederationTask
from podberth_sim.dispatch.workload import STEPS, draw_episode
from podberth_sim.evaluation import Comparison, Outcome
from podberth_sim.policies import SHIPPED_POLICY, Policy, parse_policy
from podberth_sim.report.charts import Series, chart
from podberth_sim.report.page import Section
from podberth_sim.scenario import Options, Scenario
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.dqn import DqnSettings
from podberth_sim.training.es import EsSettings
from podberth_sim.training.task import Plan, Request

_USUAL = Rules()
_ES = EsSettings(directions=20)
_DQN = DqnSettings(
    hidden=(32, 32),
    snapshots=TRAINING_STEPS,
    batch_nodes=256,
    first_explore=0.3,
    last_explore=0.02,
)


@dataclass(frozen=True, kw_only=True)
class FederationOptions(Options):
    clusters: Annotated[
        int | None,
        Option(min=2, max=32, help="federation: unequal clusters at 90% load, not two equal ones."),
    ] = None
    alpha: Annotated[float, Option(min=0, max=100, help="federation: the weight of utilisation.")] = (
        _USUAL.alpha
    )
    beta: Annotated[
        float, Option(min=0, max=100, help="federation: the weight of imbalance between clusters.")
    ] = _USUAL.beta
    gamma: Annotated[
        float, Option(min=0, max=100, help="federation: the weight of imbalance between CPU and memory.")
    ] = _USUAL.gamma
    max_defer: Annotated[
        int, Option(min=0, max=100, help="federation: steps that a job which fits may be held back.")
    ] = _USUAL.max_defer


class Federation(Scenario):
    name = "federation"
    options_class = FederationOptions
    takes = frozenset({"clusters", *Rules._fields})
    policies = (*BASELINES, "podberth")
    seeds = 50
    shipped_model = SHIPPED_MODEL

    def __init__(self, options: FederationOptions, *, training: bool = False) -> None:
        super().__init__(options, training=training)
        self.clusters = options.clusters
        self.rules = Rules(float(options.alpha), float(options.beta), float(options.gamma), options.max_defer)

    def policy(self, text: str) -> Policy:
        shipped = dict.fromkeys((SHIPPED_POLICY, SHIPPED_MODEL), locate(SHIPPED_MODEL))
        # Another kind of shipped model is found too, so that the error can name its kind.
        text = str(locate(text)) if text in shipped_names() else text
        return parse_policy(text, BASELINES, shipped, SCHEMA, self.untrained)

    def run(self, policy: Policy, seed: int) -> Outcome:
        episode = draw_episode(generator(Purpose.EVALUATION, seed), self.clusters)
        played = play(episode, policy, self.rules, seed=seed)
        apart = 100 * reward_terms(played)[1].mean(axis=1)
        return Outcome(measure(episode, played, self.rules), curve=apart[:STEPS].tolist())

    def charts(self, comparison: Comparison) -> list[Section]:
        series = []
        for policy, outcomes in comparison.outcomes.items():
            steps = min(len(outcome.curve) for outcome in outcomes)
            curve = np.mean([outcome.curve[:steps] for outcome in outcomes], axis=0)
            series.append(Series(policy, range(steps), curve.tolist(), policy == comparison.reference))
        drawn = chart(series, x_label="Step", y_label="Imbalance (points of utilisation)")
        return [Section("Imbalance", "The mean gap between two clusters' utilisation.", chart=drawn)]

    @classmethod
    def plan(cls, scenarios: Sequence[Self], request: Request) -> Plan:
        request.refuse(cls.name, ("objective", "hot_price", "shortlist", "ablation"))
        (scenario,) = scenarios
        fleets = (scenario.clusters,) if scenario.clusters else (None, 3)
        return Plan(
            task=FederationTask(fleets, scenario.rules),
            schema=SCHEMA,
            objective="balance",
            methods={"es": _ES, "dqn": _DQN},
            notes=scenario.rules._asdict() | {"wait_price": WAIT_PRICE, "makespan_price": MAKESPAN_PRICE},
        )
