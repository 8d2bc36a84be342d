"""What trainers and the problems that they train on need to know of each other."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from podberth_model.compiled import Floats, Ints, Singles
from podberth_model.errors import InputError
from podberth_model.network.folder import Model
from podberth_model.network.schema import Schema, ShortlistVersion
from podberth_model.network.weights import Weights

Arrays = dict[str, NDArray[Any]]
_FIRST_OUTPUT = 0.01  # Small, since a weight that no episode touches stays as it was drawn.

# Some features are tiny until a node is far overloaded. Scaled up fully, they would then swamp every hidden
# unit, in states that training seldom meets.
_MOST_HIDDEN_SCALE = 16.0


class Trainer(Protocol):
    def step(self, number: int, done: float) -> int:
        """Take one step, `done` of the way through the budget. Return how many episodes it played."""

    def weights(self) -> Weights: ...

    def state(self) -> Arrays:
        """Return all that is needed to go on exactly from here."""

    def restore(self, state: Arrays) -> None: ...


class Task(Protocol):
    """One or more families of episodes, each with its share of the training. It must pickle."""

    @property
    def shares(self) -> dict[str, float]: ...

    def rule(self) -> Singles:
        """Return the simple rule that a new network first imitates, as a factor for each input."""

    def scales(self) -> Singles:
        """Return the factor for each input that brings its typical range to about one."""

    def rewards(self, family: int, rng: np.random.Generator, networks: Sequence[Weights]) -> Floats:
        """Draw one episode, and play it with each network."""

    def close_calls(self, family: int, rng: np.random.Generator, weights: Weights) -> Singles:
        """Play one episode, and return network inputs: decision; winner or rival; before or after; input."""


class Trajectory(NamedTuple):
    """Experience for Q-learning: one row for each snapshot of all nodes, which are many decisions apart."""

    nodes: Singles  # every node's features, before the decision
    candidates: Ints  # the shortlisted nodes; a short list is padded with repeats
    after: Singles  # their features with the pod on them
    action: Ints
    price: Singles  # paid to the chosen node, whichever it is
    reward: Singles  # each node's, up to the next snapshot
    discount: Singles  # of the next snapshot's value; 0 if the episode ends first, NaN if it is cut off


class QTask(Task, Protocol):
    """A task that `dqn` can train: its value is a sum over nodes, and an action changes one of them."""

    def trajectory(
        self, weights: Weights, explore: float, snapshots: int, family: int, rng: np.random.Generator
    ) -> Trajectory | None:
        """Play an episode, choosing at random with chance `explore`. None if it was too short."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """The user's choices of what to learn. None is the scenario's default."""

    objective: str | None = None
    hot_price: float | None = None
    shortlist: int | None = None
    ablation: str | None = None
    # Those of the model that training goes on from.
    features: tuple[str, ...] = ()
    shortlist_version: ShortlistVersion = ShortlistVersion.PLAIN

    def objective_among(self, *objectives: str) -> str:
        """Return the objective asked for, or else the first."""
        if self.objective not in (None, *objectives):
            raise InputError(f"--objective {self.objective}: choose from {', '.join(objectives)}")
        return self.objective or objectives[0]

    def refuse(self, scenario: str, flags: Sequence[str] = ("hot_price", "shortlist", "ablation")) -> None:
        for flag in flags:
            if getattr(self, flag) is not None:
                raise InputError(f"--{flag.replace('_', '-')} does not apply to {scenario}")


class Settings(Protocol):
    """An algorithm's hyperparameters, as a dataclass."""

    @property
    def hidden(self) -> tuple[int, ...]: ...


class Verdict(NamedTuple):
    findings: dict[str, Any]  # for the manifest
    text: str


@dataclass(frozen=True, kw_only=True)
class Plan:
    task: Task
    schema: Schema[Any]
    features: tuple[str, ...] = ()  # those that the model reads, if not all of the schema's
    objective: str
    methods: dict[str, Settings]  # by algorithm; the first is the default
    shortlist_size: int = 1
    shortlist_version: ShortlistVersion = ShortlistVersion.PLAIN
    in_money: bool = False  # the rule is, and so a new network's values
    notes: dict[str, Any] = field(default_factory=dict)  # for the manifest
    start_from: str | None = None  # the model to go on from, unless the user names one
    # Compares the trained weights with that model, given its name or folder and where they will be written.
    judge: Callable[[Model, str, Weights, Path, Executor], Verdict] | None = None


def deal_families(task: Task, count: int, rng: np.random.Generator, but: Sequence[str] = ()) -> list[int]:
    """Deal episodes to the families in proportion to their shares."""
    bounds = np.cumsum([0.0 if name in but else share for name, share in task.shares.items()])
    families: list[int] = np.searchsorted(
        bounds, (np.arange(count) + rng.random()) * bounds[-1] / count, side="right"
    ).tolist()
    return families


def falling(first: float, last: float, done: float) -> float:
    """Return a rate that falls geometrically as the budget is spent."""
    return float(first * (last / first) ** done)


def first_weights(task: Task, hidden: tuple[int, ...], rng: np.random.Generator) -> Weights:
    """Return a random network."""
    weights = Weights.zeros(len(task.scales()), hidden)
    linear, *layers = weights.tensors().values()
    for matrix in layers[:-2:2]:
        matrix[:] = rng.standard_normal(matrix.shape) * np.sqrt(2 / matrix.shape[1])
    layers[0] *= np.minimum(_MOST_HIDDEN_SCALE / task.scales(), 1)
    for output in (linear, layers[-2]):
        output[:] = rng.normal(0, _FIRST_OUTPUT, output.shape)
    return with_inputs_scaled(weights, task.scales())


def with_inputs_scaled(weights: Weights, scales: Singles) -> Weights:
    """Return the network that gives for any input what this one gives for that input times the scales."""
    scaled = replace(weights, vector=weights.vector.copy())
    linear, first_layer, *_ = scaled.tensors().values()
    linear *= scales
    first_layer *= scales
    return scaled


def rescaled(weights: Weights, factor: float) -> Weights:
    """Return the network whose values are this one's times the factor."""
    scaled = replace(weights, vector=weights.vector.copy())
    linear, *_, output, bias = scaled.tensors().values()
    for tensor in (linear, output, bias):
        tensor *= factor
    return scaled


def linear_network(factors: Singles) -> Weights:
    """Return a baseline that is a sum of the inputs, in the form of a network."""
    weights = Weights.zeros(len(factors), (1,))
    weights.tensors()["linear.weight"][0] = factors
    return weights
