"""Lists of nodes and pods, as trace readers and generators give them.

CPU is in millicores, memory in bytes, a pod's GPU in thousandths of a card, and time in seconds.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from podberth_model.cluster.node import CARD, Node
from podberth_model.compiled import Floats, Ints, Longs, Singles, Table

GIB = 2.0**30
MIB = 2.0**20
TICK_SECONDS = 300.0
POD_SLOTS = 110


@dataclass(frozen=True, kw_only=True)
class _Columns:
    cpu: Floats
    memory: Floats

    def __len__(self) -> int:
        return len(self.cpu)

    def joined(self, other: Self) -> Self:
        """Return both lists as one, with the columns that both have."""
        pairs = {
            field.name: (getattr(self, field.name), getattr(other, field.name)) for field in fields(self)
        }
        columns: dict[str, Any] = {
            name: None if any(column is None for column in pair) else np.concatenate(pair)
            for name, pair in pairs.items()
        }
        return replace(self, **columns)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: column[rows] for name, column in columns.items() if column is not None})


@dataclass(frozen=True, kw_only=True)
class NodeList(_Columns):
    gpus: Longs
    card_model: NDArray[np.str_]
    price: Floats | None = None  # for an hour; NaN where it is to be estimated
    spot: NDArray[np.bool_] | None = None

    @classmethod
    def identical(cls, count: int, *, cpu: float, memory: float) -> Self:
        return cls(
            cpu=np.full(count, float(cpu)),
            memory=np.full(count, float(memory)),
            gpus=np.zeros(count, np.int64),
            card_model=np.full(count, ""),
        )

    def write_prices(self, table: Table[Node]) -> None:
        if self.price is not None:
            table["listed"], table["price"] = ~np.isnan(self.price), np.nan_to_num(self.price)
            table["spot"] = self.spot

    def sample(self, count: int, rng: np.random.Generator) -> Self:
        """Return `count` random nodes, or all if there are fewer, in random order."""
        return self.take(rng.permutation(len(self))[:count])


@dataclass(frozen=True, kw_only=True)
class PodList(_Columns):
    gpu: Longs
    card_models: NDArray[np.str_] | None = None  # the accepted ones joined by "|", or empty for any
    owner: Longs | None = None  # numbered from 0
    arrival: Floats | None = None
    duration: Floats | None = None
    cpu_used: Floats | None = None  # constant use, for workloads without a series
    memory_used: Floats | None = None

    def with_whole_gpus(self) -> Self:
        return replace(self, gpu=-(-self.gpu // CARD) * CARD)


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What pods use. Policies see it one tick late."""

    series: Singles  # series; tick (repeats when short); CPU or memory
    of_pod: Ints
    limit_ratio: float = 1.0  # limits over requests, which one baseline reads


class TimedWorkload(NamedTuple):
    """The arguments of `placement.episode.timed_episode`."""

    nodes: NodeList
    pods: PodList
    ticks: int
    unscored_ticks: int
    usage: Usage | None


@dataclass(frozen=True)
class Machine:
    """A machine's size and its measured use, one row of CPU and memory for each tick."""

    cpu: float
    memory: float
    use: Singles
