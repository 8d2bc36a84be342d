"""A recording as arrays. Times are seconds since its start."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from podberth_model.cluster import facts
from podberth_model.cluster.constraints import Lists, Profiles
from podberth_model.cluster.node import Node, PodRow
from podberth_model.compiled import Floats, Ints, Singles, Table
from podberth_sim.placement.episode import Lifecycle, NodeChange

CORES_PER_GPU = 24  # in a node's size
_FIRST_POLL_SECONDS = 30.0


class Poll(NamedTuple):
    """Usage samples, as CPU and memory. A poll with none starts a gap."""

    time: float
    nodes: Ints
    node_use: Singles
    pods: Ints
    pod_use: Singles

    @property
    def samples(self) -> int:
        return len(self.nodes) + len(self.pods)


def thinned(polls: list[Poll], stride: int) -> list[Poll]:
    """Keep one poll in `stride`, and both edges of every gap."""
    return [
        poll
        for place, poll in enumerate(polls)
        if place % stride == 0 or not poll.samples or not polls[place - 1].samples
    ]


@dataclass(frozen=True, kw_only=True)
class History:
    name: str
    started: float  # Unix time
    seconds: float
    snapshot: bool
    imported: bool  # from Prometheus
    gaps: Floats  # start and end of each time that the recorder missed
    warnings: list[str]
    present: facts.Facts  # at the end

    node_names: list[str]
    node_records: list[facts.Node]
    nodes: Table[Node]  # as they are before they appear: with what is known of their prices, and no room
    node_prices: Floats  # listed or estimated
    changes: Table[NodeChange]  # in order of time
    pools: Lists  # by change; pool 0 is any node
    domains: Ints  # as in `Tables`, like the next
    room: Floats

    pods: Table[PodRow]
    lifecycles: Table[Lifecycle]
    pod_records: list[facts.Pod]
    pinned: Counter[str]  # why pods stay where they really ran under every policy
    profiles: Profiles
    limit_ratio: float
    polls: list[Poll]
    scaled_on: set[tuple[str, str]]  # each workload and resource that a HorizontalPodAutoscaler scales on

    unmodelled_pods: int
    unmodelled_kinds: Counter[str]
    unmodelled_owners: Counter[str]

    @property
    def mean_price(self) -> float:
        return float(self.node_prices.sum() / max(np.count_nonzero(self.node_prices), 1))

    @property
    def node_sizes(self) -> Floats:
        """Each node's price, as a share of the mean."""
        return self.node_prices / (self.mean_price or 1.0)

    def priced_by_size(self, mean_price: float) -> "History":
        cards = np.array(
            [node.room.gpus / max(node.slices, 1) + node.accelerators for node in self.node_records]
        )
        cores = np.array([node.room.cpu / 1000 for node in self.node_records])
        sizes = np.where(self.node_prices > 0, cores + CORES_PER_GPU * cards, 0)
        return replace(
            self, node_prices=mean_price * sizes * np.count_nonzero(sizes) / max(sizes.sum(), 1e-9)
        )

    @property
    def placeable(self) -> int:
        """How many pods a scheduler had to place."""
        return int(np.count_nonzero(~self.lifecycles["pinned"]))

    @cached_property
    def middle(self) -> float:
        """The time before which half of the recorded time lies."""
        times = np.array([0, *self.gaps.ravel(), self.seconds])
        recorded = self.recorded_seconds(times)
        return float(np.interp(recorded[-1] / 2, recorded, times))

    def usage_gaps(self) -> list[list[float]]:
        """Return the start and end of each time without usage."""
        ends = [*(poll.time for poll in self.polls), self.seconds][1:]
        late = [[0.0, self.polls[0].time]] if self.polls and self.polls[0].time > _FIRST_POLL_SECONDS else []
        return late + [[p.time, end] for p, end in zip(self.polls, ends, strict=True) if not p.samples]

    def arrivals(self, start: float, end: float) -> int:
        arrival = self.lifecycles["arrival"]
        return int(np.count_nonzero((arrival > start) & (arrival <= end) & ~self.lifecycles["pinned"]))

    def recorded_seconds(self, times: Floats) -> Floats:
        """Return how much time was recorded before each of these times."""
        lengths = self.gaps[:, 1] - self.gaps[:, 0]
        missed = np.stack([np.cumsum(lengths) - lengths, np.cumsum(lengths)], axis=1).ravel()
        return times - np.interp(times, self.gaps.ravel(), missed) if len(missed) else times
