"""A recording as arrays. Times are seconds since its start."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.constraints import Lists, Profiles
from podberth_model.cluster.node import Node, PodRow
from podberth_model.compiled import Flags, Floats, Ints, Singles, Table
from podberth_model.recording import records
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


def controller_of(pod: records.Pod) -> str:
    """Version 1 has the kind only in the owner's name, and not at all if that is hashed."""
    return pod.controller or pod.owner.partition("/")[2].partition("/")[0]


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

    node_names: list[str]
    node_records: list[records.Node]  # each one's last
    nodes: Table[Node]  # as they are before they appear: with what is known of their prices, and no room
    node_prices: Floats  # listed or estimated
    protected: Flags  # by node: no autoscaler removes it
    changes: Table[NodeChange]  # in order of time
    pools: Lists  # by change; pool 0 is any node
    domains: Ints  # topology key other than the host, node; 0 where the node lacks the key

    pods: Table[PodRow]
    lifecycles: Table[Lifecycle]
    pod_records: list[records.Pod]
    fixed: list[str]  # by pod: why it cannot be moved from its node; empty if it can
    budgets: int
    owners: list[str]  # by workload; empty for a pod with none
    profiles: Profiles
    limit_ratio: float
    polls: list[Poll]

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
        nodes = self.node_records
        sizes = np.array([n.room.cpu / 1000 + CORES_PER_GPU * n.room.gpus / max(n.slices, 1) for n in nodes])
        sizes *= self.node_prices > 0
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
