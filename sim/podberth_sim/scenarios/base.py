"""What every scenario offers to evaluation and training."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import ClassVar

import numpy as np

from podberth_model.compiled import Longs
from podberth_model.errors import InputError
from podberth_sim.placement.engine import World
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.policies import Policy, ServingPath, parse_policy
from podberth_sim.seeds import Purpose, generator
from podberth_sim.workload import PodList

DEFAULT_HOT_PRICE = 3.0


class Part(StrEnum):
    """A half of a trace, so that a model can be trained on one and judged on the other."""

    FIRST = "first-half"
    SECOND = "second-half"

    def of(self, count: int, *, shuffled: bool) -> Longs:
        rows = generator(Purpose.SPLIT).permutation(count) if shuffled else np.arange(count)
        return np.sort(
            rows[: (count + 1) // 2] if self is Part.FIRST or count == 1 else rows[(count + 1) // 2 :]
        )


class Goal(StrEnum):
    PACK = "pack"
    BALANCE = "balance"


@dataclass(frozen=True)
class Objective:
    """What training rewards. 1% of hot pod time costs as much as `hot_price` percent of the nodes."""

    goal: Goal = Goal.PACK
    hot_price: float = DEFAULT_HOT_PRICE


@dataclass(frozen=True, kw_only=True)
class Options:
    """The command line's choices. A scenario refuses one that it does not list in `takes`."""

    trace: Path | None = None
    nodes: Path | None = None
    part: Part | None = None
    machines: int | None = None
    serving_path: ServingPath | None = None
    whole_gpus: bool = False
    spread: bool = False
    no_deletions: bool = False
    warm_start: float | None = None
    expand_to: int | None = None


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, float]
    curve: list[float] = field(default_factory=list)  # GPUs allocated at each percent of demand


class PlacementScenario(ABC):
    name: ClassVar[str]
    takes: ClassVar[frozenset[str]]
    policies: ClassVar[tuple[str, ...]]
    seeds: ClassVar[int]
    training_share: ClassVar[float] = 1.0

    def __init__(self, options: Options, *, training: bool = False) -> None:
        self.options = options

    @abstractmethod
    def episode(self, rng: np.random.Generator, *, training: bool = False) -> Episode:
        """Draw an episode. Those for training are smaller and more varied."""

    @abstractmethod
    def outcome(self, episode: Episode, world: World) -> Outcome: ...

    @abstractmethod
    def reward(self, episode: Episode, world: World, objective: Objective) -> float:
        """Return what training maximises, in percentage points."""

    def policy(self, text: str) -> Policy | None:
        """Read a policy's name. None stands for a bound that `run` computes without placing."""
        return parse_policy(text)

    def run(self, policy: Policy | None, seed: int) -> Outcome:
        """Play the evaluation episode of this seed."""
        assert policy is not None
        episode = self.episode(generator(Purpose.EVALUATION, seed))
        return self.outcome(episode, policy.play(episode, seed=seed, path=self.options.serving_path))


def in_arrival_order(pods: PodList, trace: Path, part: Part | None) -> PodList:
    """Sort a timed list, take the part wanted, and start its clock at the first arrival."""
    if pods.arrival is None:
        raise InputError(f"{trace}: this scenario needs times, and there is no arrival_seconds column")
    rows = np.argsort(pods.arrival, kind="stable")
    rows = rows[part.of(len(rows), shuffled=False)] if part else rows
    return replace(pods.take(rows), arrival=pods.arrival[rows] - pods.arrival[rows[0]])
