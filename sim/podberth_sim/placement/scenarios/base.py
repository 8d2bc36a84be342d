"""What the placement scenarios share: their objective, and how they are played and trained on."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, Self

import numpy as np

from podberth_model.compiled import Floats, Singles
from podberth_model.errors import InputError
from podberth_model.network.folder import DEFAULT_MODEL
from podberth_model.network.weights import Weights
from podberth_model.placement import features
from podberth_model.placement.shortlist import DEFAULT_SIZE
from podberth_sim.evaluation import Comparison, Outcome
from podberth_sim.placement.ablations import Ablation, schema_of
from podberth_sim.placement.engine import World
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.policies import Network, Policy, parse_policy
from podberth_sim.placement.scenarios import priors
from podberth_sim.placement.trajectory import Stakes, play_trajectory
from podberth_sim.report.page import Section
from podberth_sim.report.plots import placement_charts
from podberth_sim.scenario import Scenario
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.dqn import DqnSettings
from podberth_sim.training.es import EsSettings
from podberth_sim.training.task import Plan, Request, Trajectory

DEFAULT_HOT_PRICE = 5.0
SERVING = frozenset({"serving_path", "percentage_of_nodes"})
# Placement's rewards are noisy, and larger steps wander more than they climb.
SEARCH = EsSettings(first_rate=0.14, last_rate=0.02)
NO_SHORTLIST = 100_000


class Goal(StrEnum):
    PACK = "pack"
    BALANCE = "balance"


@dataclass(frozen=True)
class Objective:
    """What training rewards. 1% of hot pod time costs as much as `hot_price` percent of the nodes."""

    goal: Goal = Goal.PACK
    hot_price: float = DEFAULT_HOT_PRICE


class PlacementScenario(Scenario):
    shipped_model = DEFAULT_MODEL
    training_share: ClassVar[float] = 1.0
    q_learning: ClassVar[DqnSettings] = DqnSettings()

    @abstractmethod
    def episode(self, rng: np.random.Generator, *, training: bool = False) -> Episode:
        """Draw an episode. Those for training are smaller and more varied."""

    @abstractmethod
    def outcome(self, episode: Episode, world: World) -> Outcome: ...

    @abstractmethod
    def reward(self, episode: Episode, world: World, objective: Objective) -> float:
        """Return what training maximises, in percentage points."""

    def prior(self, goal: Goal) -> dict[str, float]:
        """Return the weights that training starts from, by feature."""
        return priors.ALWAYS | (priors.PACKING if goal is Goal.PACK else priors.BALANCING)

    @abstractmethod
    def stakes(self, episode: Episode, objective: Objective) -> Stakes:
        """Return the reward in the form that Q-learning needs: node by node."""

    def policy(self, text: str) -> Policy | None:
        """Read a policy's name. None stands for a bound that `run` computes without placing."""
        return parse_policy(text)

    def run(self, policy: Policy | None, seed: int) -> Outcome:
        """Play the evaluation episode of this seed."""
        assert policy is not None
        episode = self.episode(generator(Purpose.EVALUATION, seed))
        path, percentage = self.options.serving_path, self.options.percentage_of_nodes
        return self.outcome(episode, policy.play(episode, seed=seed, path=path, percentage=percentage))

    def charts(self, comparison: Comparison) -> list[Section]:
        return placement_charts(comparison)

    @classmethod
    def plan(cls, scenarios: Sequence[Self], request: Request) -> Plan:
        if request.objective not in (None, *Goal):
            raise InputError(f"--objective {request.objective}: choose from {', '.join(Goal)}")
        price = DEFAULT_HOT_PRICE if request.hot_price is None else request.hot_price
        objective = Objective(Goal(request.objective or Goal.PACK), price)
        size = DEFAULT_SIZE if request.shortlist is None else request.shortlist or NO_SHORTLIST
        ablation = Ablation(request.ablation) if request.ablation else None
        q_learning = (scenarios[0] if scenarios else cls).q_learning
        return Plan(
            task=PlacementTask(tuple(scenarios), objective, size, ablation),
            schema=schema_of(ablation),
            objective=objective.goal,
            shortlist_size=size,
            methods={"es": SEARCH} if ablation else {"es": SEARCH, "dqn": q_learning},
            notes={"hot_price": price},
        )


@dataclass(frozen=True)
class PlacementTask:
    scenarios: tuple[PlacementScenario, ...]
    objective: Objective
    shortlist_size: int
    ablation: Ablation | None = None

    @property
    def shares(self) -> dict[str, float]:
        return {scenario.name: scenario.training_share for scenario in self.scenarios}

    def prior(self) -> Singles:
        if self.ablation is Ablation.NO_LOOK_AHEAD:
            # The node as it is gives no gain to weigh, so start from best-fit.
            return self._by_feature({"cpu_free": -1.0, "gpu_free": -1.0}, 0.0)
        return self._by_feature(self.scenarios[0].prior(self.objective.goal), 0.0)

    def scales(self) -> Singles:
        named = {
            name: scale
            for name in features.FEATURES
            for start, scale in priors.SCALES.items()
            if name.startswith(start)
        }
        return self._by_feature(named, 1.0)

    def network(self, weights: Weights) -> Network:
        return Network(weights, self.shortlist_size, self.ablation)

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
        stakes = scenario.stakes(episode, self.objective)
        return play_trajectory(
            episode, self.network(weights), stakes, explore=explore, snapshots=snapshots, rng=rng
        )

    def _by_feature(self, named: dict[str, float], otherwise: float) -> Singles:
        values = np.full(schema_of(self.ablation).inputs, otherwise, np.float32)
        for name, value in named.items():
            values[list(features.FEATURES).index(name)] = value
        return values
