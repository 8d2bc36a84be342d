"""What the placement scenarios share: their objective, and how they are played and trained on."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, ClassVar, Self

import numpy as np
from typer import Option

from podberth_model.cluster.facts import MIN_ON_DEMAND
from podberth_model.cluster.price_file import read_prices
from podberth_model.compiled import Floats, Singles
from podberth_model.errors import InputError
from podberth_model.network.folder import DEFAULT_MODEL
from podberth_model.network.schema import ShortlistVersion
from podberth_model.network.weights import Weights
from podberth_model.placement.features import PLACEMENT, RETIRED
from podberth_model.placement.shortlist import DEFAULT_SIZE
from podberth_model.plan.options import MinOnDemand
from podberth_sim.evaluation import Comparison, Outcome
from podberth_sim.placement.ablation import Ablation
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.hand_set import HAND_SET
from podberth_sim.placement.policies import Network, Policy, ServingPath, parse_policy
from podberth_sim.placement.scenarios import rules
from podberth_sim.placement.scenarios.charts import placement_charts
from podberth_sim.placement.scenarios.units import SCALES
from podberth_sim.placement.trajectory import NodeRewards, play_trajectory
from podberth_sim.placement.world import EVERY_NODE, World
from podberth_sim.policies import UNTRAINED
from podberth_sim.report.page import Section
from podberth_sim.scenario import Options, Part, Scenario
from podberth_sim.seeds import Purpose, generator
from podberth_sim.traces.lists import read_nodes
from podberth_sim.training.dqn import DqnSettings
from podberth_sim.training.es import EsSettings
from podberth_sim.training.task import Plan, Request, Settings, Trajectory, linear_network
from podberth_sim.workloads.lists import NodeList, PodList

RULE = "rule"  # the policy that training first imitates
DEFAULT_HOT_PRICE = 5.0
SERVING = frozenset({"serving_path", "percentage_of_nodes"})
# One other choice changes all that follows: a small perturbation is as noisy as a large one and shows less.
# Larger steps wander more than they climb. Hidden units learn to undo the cost of heat that is seldom met.
SEARCH = EsSettings(hidden=(4,), deep=False, pairs=3, noise=0.6, first_rate=0.055, last_rate=0.01)
NO_SHORTLIST = 100_000
# A trained model decides as well without these. What still fits also jumps, and where pods are small beside
# their nodes, even a slight weight on such a jump outweighs the price.
IDLE = frozenset(
    {"shared_cards", "card_room", "card_unfit", "cells_lopsided"}
    | {"pods_fit", "volume_fits", "large_fits", "short_fits", "short_room"}
)
Prices = Annotated[Path | None, Option(help="A price CSV for the instance types in --nodes or a recording.")]


class Goal(StrEnum):
    PACK = "pack"
    BALANCE = "balance"


@dataclass(frozen=True)
class Objective:
    """What training rewards. 1% of hot pod time costs as much as `hot_price` percent of the nodes."""

    goal: Goal = Goal.PACK
    hot_price: float = DEFAULT_HOT_PRICE


@dataclass(frozen=True, kw_only=True)
class PlacementOptions(Options):
    whole_gpus: Annotated[bool, Option("--whole-gpus", help="gpu-fill: round fractions of a GPU up.")] = False
    spread: Annotated[
        bool, Option("--spread", help="usage, churn: kube-scheduler spreads each owner's pods.")
    ] = False
    prices: Prices = None
    no_prices: Annotated[
        bool, Option("--no-prices", help="bill, roll-out: policies must estimate prices.")
    ] = False
    no_usage: Annotated[bool, Option("--no-usage", help="bill, roll-out: policies see no usage.")] = False
    tight_requests: Annotated[
        bool, Option("--tight-requests", help="bill: requests are as the Vertical Pod Autoscaler sets them.")
    ] = False
    min_on_demand: MinOnDemand = MIN_ON_DEMAND
    serving_path: Annotated[
        ServingPath | None, Option(help="Model kube-scheduler's node sample, and the webhook that decides.")
    ] = None
    percentage_of_nodes: Annotated[
        int, Option(min=0, max=100, help="With --serving-path: percentageOfNodesToScore; 0 is adaptive.")
    ] = 0

    def read_nodes(self, default: Path | None = None) -> NodeList | None:
        path = self.nodes or default
        return read_nodes(path, read_prices(self.prices)) if path else None


class PlacementScenario(Scenario):
    options_class = PlacementOptions
    options: PlacementOptions
    shipped_model = DEFAULT_MODEL
    training_share: ClassVar[float] = 1.0
    search: ClassVar[EsSettings] = SEARCH
    q_learning: ClassVar[DqnSettings | None] = DqnSettings()  # None: `dqn` cannot train on it
    unread: ClassVar[frozenset[str]] = RETIRED | IDLE  # the features that a new model leaves out
    hand_set: ClassVar[Mapping[str, float]] = HAND_SET  # the weights of the baseline `untrained`
    shortlist_version: ClassVar[ShortlistVersion] = ShortlistVersion.TENURED  # of a new model
    priced_rule: ClassVar[bool] = True  # The rule for packing gives what a node costs.
    ablations: Mapping[str, Ablation] = {}  # by name; whoever opens the scenario may offer some

    @abstractmethod
    def episode(self, rng: np.random.Generator, *, training: bool = False) -> Episode:
        """Draw an episode. Those for training are smaller and more varied."""

    @abstractmethod
    def outcome(self, episode: Episode, world: World) -> Outcome: ...

    @abstractmethod
    def reward(self, episode: Episode, world: World, objective: Objective) -> float:
        """Return what training maximises, in percentage points."""

    def rule(self, objective: Objective) -> dict[str, float]:
        """Return the rule that a new network first imitates, by feature."""
        return (rules.square_root if objective.goal is Goal.PACK else rules.squares)(objective.hot_price)

    def node_rewards(self, episode: Episode, objective: Objective) -> NodeRewards:
        """Return the reward in the form that Q-learning needs: node by node."""
        raise NotImplementedError

    def policy(self, text: str) -> Policy | None:
        """Read a policy's name. None stands for a bound that `run` computes without placing."""
        if text == UNTRAINED:
            return replace(self._task(*self.hand_set).network(self.untrained()), in_money=False)
        if text == RULE:
            return self._task().network(linear_network(self._task().rule()))
        return parse_policy(text, self.ablations.values())

    def untrained(self) -> Weights:
        return linear_network(self._task(*self.hand_set).by_feature(self.hand_set, 0.0))

    def _task(self, *features: str) -> "PlacementTask":
        """Return the default task, whose networks read these features too."""
        task = self.plan([self], Request(features=features)).task
        assert isinstance(task, PlacementTask)
        return task

    def run(self, policy: Policy | None, seed: int) -> Outcome:
        """Play the evaluation episode of this seed."""
        assert policy is not None
        episode = self.episode(generator(Purpose.EVALUATION, seed))
        path = self.options.serving_path
        percentage = self.options.percentage_of_nodes if path else EVERY_NODE
        return self.outcome(episode, policy.play(episode, seed=seed, path=path, percentage=percentage))

    def charts(self, comparison: Comparison) -> list[Section]:
        return placement_charts(comparison)

    @classmethod
    def plan(cls, scenarios: Sequence[Self], request: Request) -> Plan:
        price = DEFAULT_HOT_PRICE if request.hot_price is None else request.hot_price
        objective = Objective(Goal(request.objective_among(*Goal)), price)
        size = DEFAULT_SIZE if request.shortlist is None else request.shortlist or NO_SHORTLIST
        first = scenarios[0] if scenarios else cls
        ablation = scenarios[0].ablations[request.ablation] if request.ablation else None
        schema = ablation.schema if ablation else PLACEMENT
        methods: dict[str, Settings] = {"es": first.search}
        if first.q_learning and not ablation and all(each.q_learning for each in scenarios):
            methods["dqn"] = first.q_learning
        features = tuple(
            name for name in schema.names if name not in first.unread or name in request.features
        )
        version = max(first.shortlist_version, request.shortlist_version)
        in_money = first.priced_rule and objective.goal is Goal.PACK and not ablation
        return Plan(
            task=PlacementTask(tuple(scenarios), objective, size, features, version, ablation, in_money),
            schema=schema,
            features=features,
            objective=objective.goal,
            shortlist_size=size,
            shortlist_version=version,
            in_money=in_money,
            methods=methods,
            notes={"hot_price": price},
        )


@dataclass(frozen=True)
class PlacementTask:
    scenarios: tuple[PlacementScenario, ...]
    objective: Objective
    shortlist_size: int
    features: tuple[str, ...] = PLACEMENT.names
    shortlist_version: ShortlistVersion = ShortlistVersion.TENURED
    ablation: Ablation | None = None
    in_money: bool = False

    @property
    def shares(self) -> dict[str, float]:
        return {scenario.name: scenario.training_share for scenario in self.scenarios}

    def rule(self) -> Singles:
        own = self.ablation.rule if self.ablation else None
        return self.by_feature(own or self.scenarios[0].rule(self.objective), 0.0)

    def scales(self) -> Singles:
        named = {
            name: scale
            for name in PLACEMENT.names
            for start, scale in SCALES.items()
            if name.startswith(start)
        }
        return self.by_feature(named, 1.0)

    def network(self, weights: Weights) -> Network:
        shortlist = self.shortlist_size, self.features, self.shortlist_version
        return Network(weights, *shortlist, self.ablation, in_money=self.in_money)

    def rewards(self, family: int, rng: np.random.Generator, networks: Sequence[Weights]) -> Floats:
        scenario = self.scenarios[family]
        episode = scenario.episode(rng, training=True)
        worlds = (self.network(weights).play(episode) for weights in networks)
        return np.array([scenario.reward(episode, world, self.objective) for world in worlds])

    def close_calls(self, family: int, rng: np.random.Generator, weights: Weights) -> Singles:
        return self.network(weights).close_calls(self.scenarios[family].episode(rng, training=True))

    def trajectory(
        self,
        weights: Weights,
        explore: float,
        snapshots: int,
        family: int,
        rng: np.random.Generator,
    ) -> Trajectory | None:
        scenario = self.scenarios[family]
        episode = scenario.episode(rng, training=True)
        node_rewards = scenario.node_rewards(episode, self.objective)
        return play_trajectory(
            episode, self.network(weights), node_rewards, explore=explore, snapshots=snapshots, rng=rng
        )

    def by_feature(self, named: Mapping[str, float], otherwise: float) -> Singles:
        schema = self.ablation.schema if self.ablation else PLACEMENT
        return schema.vector(named, otherwise)[[schema.names.index(name) for name in self.features]]


def in_arrival_order(pods: PodList, trace: Path, part: Part | None) -> PodList:
    """Sort a timed list, take the part wanted, and start its clock at the first arrival."""
    if pods.arrival is None:
        raise InputError(f"{trace}: this scenario needs times, and there is no arrival_seconds column")
    rows = np.argsort(pods.arrival, kind="stable")
    rows = rows[part.of(len(rows), shuffled=False)] if part else rows
    return replace(pods.take(rows), arrival=pods.arrival[rows] - pods.arrival[rows[0]])
