"""What every scenario offers to evaluation and training."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from typer import Option

from podberth_model.compiled import Longs
from podberth_model.network.weights import Weights
from podberth_sim.evaluation import Comparison, Outcome
from podberth_sim.report.page import Section
from podberth_sim.seeds import Purpose, generator
from podberth_sim.traces.lists import MAX_NODES
from podberth_sim.training.task import Plan, Request, linear_network


class Part(StrEnum):
    """A half of a trace, so that a model can be trained on one and judged on the other."""

    FIRST = "first-half"
    SECOND = "second-half"

    def of(self, count: int, *, shuffled: bool) -> Longs:
        rows = generator(Purpose.SPLIT).permutation(count) if shuffled else np.arange(count)
        return np.sort(
            rows[: (count + 1) // 2] if self is Part.FIRST or count == 1 else rows[(count + 1) // 2 :]
        )


@dataclass(frozen=True, kw_only=True)
class Options:
    """Flags of `train` and `evaluate`. A scenario adds its own in a subclass."""

    trace: Annotated[
        Path | None, Option(help="A file, archive or folder. Without it the workload is generated.")
    ] = None
    nodes: Annotated[Path | None, Option(help="The node list that goes with the trace.")] = None
    part: Annotated[
        Part | None, Option(help="Use half of the trace: by time if it is replayed, else at random.")
    ] = None
    machines: Annotated[
        int | None, Option(min=1, max=MAX_NODES, help="How many nodes; a sample, if there is a list.")
    ] = None


class Scenario(ABC):
    """A protocol and its data. It must pickle, since it travels to the workers."""

    name: ClassVar[str]
    options_class: ClassVar[type[Options]] = Options
    takes: ClassVar[frozenset[str]]  # the options that apply; any other is refused
    policies: ClassVar[tuple[str, ...]]  # compared when the user names none
    seeds: ClassVar[int]
    shipped_model: ClassVar[str]  # what the policy `podberth` means

    def __init__(self, options: Options, *, training: bool = False) -> None:
        self.options = options

    @abstractmethod
    def policy(self, text: str) -> Any:
        """Read a policy's name, or raise InputError. A learned policy has the `folder` that it came from."""

    @abstractmethod
    def run(self, policy: Any, seed: int) -> Outcome:
        """Play the evaluation episode of this seed."""

    @classmethod
    @abstractmethod
    def plan(cls, scenarios: Sequence[Self], request: Request) -> Plan:
        """Say how to train one model on these scenarios, or raise InputError."""

    def untrained(self) -> Weights:
        """Return the baseline of that name, whose weights were set by hand."""
        return linear_network(self.plan([self], Request()).task.rule())

    def summary(self, comparison: Comparison) -> list[Section]:
        """Return what to say before the tables, on the terminal and on the page."""
        return []

    def facts(self, comparison: Comparison) -> dict[str, Any]:
        """Return what `--json` holds beside the results."""
        return {}

    def charts(self, comparison: Comparison) -> list[Section]:
        """Return the page's charts."""
        return []
