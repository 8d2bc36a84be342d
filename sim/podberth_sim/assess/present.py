"""The cluster at the end of a recording: its nodes, its running pods, and what they use."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.node import CARD, HOT_CPU, HOT_MEMORY, NOWHERE, PodRow
from podberth_model.compiled import Flags, Floats, Longs, Table
from podberth_model.errors import InputError
from podberth_model.recording import records
from podberth_sim.placement.episode import Lifecycle, NodeChange
from podberth_sim.replay.cluster import mean_use
from podberth_sim.replay.history import History, controller_of

CPU, MEMORY, GPU, SLOTS = range(4)


class Use(NamedTuple):
    """CPU and memory."""

    pods: Floats  # at the busiest moment
    nodes: Floats  # beyond their pods', at that moment
    peak: Floats  # by pod: the most that any pod of its workload was seen to use; NaN if none was seen


class Placement(NamedTuple):
    """Where pods are. After a roll-out they are new ones, each like one of today's."""

    pods: Longs  # today's
    nodes: Longs


@dataclass(frozen=True, kw_only=True)
class Present:
    history: History
    node_rows: Longs  # in the history
    pod_rows: Longs
    changes: Table[NodeChange]  # each node's last
    today: Placement
    pending: int
    use: Use | None
    staying: list[str]  # by pod: why the repacker does not move it; empty if it does

    @cached_property
    def pods(self) -> Table[PodRow]:
        return self.history.pods[self.pod_rows]

    @cached_property
    def lifecycles(self) -> Table[Lifecycle]:
        return self.history.lifecycles[self.pod_rows]

    @cached_property
    def prices(self) -> Floats:
        return self.history.node_prices[self.node_rows]

    @cached_property
    def nodes(self) -> list[records.Node]:
        return [self.history.node_records[row] for row in self.node_rows]

    @cached_property
    def owners(self) -> list[str]:
        """By pod: its workload, or else its own name."""
        found = (self.history.pod_records[row] for row in self.pod_rows)
        return [each.owner or each.name for each in found]

    @cached_property
    def rolls(self) -> Flags:
        """By pod: a roll-out of its Deployment places it again."""
        history = self.history
        return np.array(
            [
                controller_of(history.pod_records[row]) == "ReplicaSet" and not history.fixed[row]
                for row in self.pod_rows
            ]
        )

    @cached_property
    def movable(self) -> Flags:
        return np.array([not reason for reason in self.staying])

    @cached_property
    def room(self) -> Floats:
        """By node and resource."""
        nodes = self.changes
        return np.stack([nodes["cpu"], nodes["memory"], nodes["gpus"] * CARD, nodes["pod_slots"]], axis=1)

    @cached_property
    def requests(self) -> Floats:
        pods = self.pods
        return np.stack([pods["cpu"], pods["memory"], pods["gpu"], np.ones(len(pods))], axis=1)

    def summed(self, placement: Placement, by_pod: Floats) -> Floats:
        sums = np.zeros((len(self.node_rows), *by_pod.shape[1:]))
        np.add.at(sums, placement.nodes, by_pod[placement.pods])
        return sums

    def in_use(self, placement: Placement) -> Flags:
        return self.summed(placement, 1.0 * ~self.pods["daemon"]) > 0

    def paid(self, placement: Placement) -> Flags:
        """To empty a node that no autoscaler may remove saves nothing."""
        return self.in_use(placement) | (self.history.protected[self.node_rows] & self.in_use(self.today))

    def cost(self, placement: Placement) -> float:
        return float(self.prices @ self.paid(placement))

    def fill(self, placement: Placement) -> Floats:
        """By node: the share requested of its scarcest resource, pod slots aside."""
        shares = self.summed(placement, self.requests) / np.maximum(self.room, 1)
        fullest: Floats = np.minimum(shares[:, :SLOTS].max(axis=1), 1)
        return fullest

    def hot(self, placement: Placement) -> Flags:
        if self.use is None:
            return np.zeros(len(self.node_rows), np.bool_)
        used = self.summed(placement, self.use.pods) + self.use.nodes
        hot: Flags = np.any(used > self.room[:, :GPU] * [HOT_CPU, HOT_MEMORY], axis=1)
        return hot


def present_of(history: History, *, move_single_replicas: bool) -> Present:
    newest = history.changes[::-1]
    changes = newest[np.unique(newest["node"], return_index=True)[1]]
    changes = changes[changes["pod_slots"] > 0]
    node_rows, places = changes["node"].copy(), np.full(len(history.node_names) + 1, NOWHERE)
    changes["node"] = places[node_rows] = np.arange(len(changes))
    lives, work = history.lifecycles, ~history.pods["daemon"]
    alive, homes = np.isinf(lives["end"]), places[lives["node"]]
    pod_rows = np.flatnonzero(alive & (homes != NOWHERE))
    if not work[pod_rows].any():
        raise InputError(f"{history.name}: no pod runs there, apart from DaemonSet and static pods")
    return Present(
        history=history,
        node_rows=node_rows,
        pod_rows=pod_rows,
        changes=changes,
        today=Placement(np.arange(len(pod_rows)), homes[pod_rows]),
        pending=int(np.count_nonzero(alive & work & (lives["node"] == NOWHERE))),
        use=_use(history, node_rows, pod_rows),
        staying=_why_staying(history, pod_rows, move_single_replicas),
    )


def _why_staying(history: History, pod_rows: Longs, move_single_replicas: bool) -> list[str]:
    workloads = history.lifecycles["workload"][pod_rows]

    def reason(row: int, replicas: int) -> str:
        record = history.pod_records[row]
        reasons = {
            history.fixed[row]: bool(history.fixed[row]),
            "has a controller of an unknown kind": not controller_of(record),
            "belongs to a running Job": controller_of(record) == "Job",
            "has persistent volumes": record.volume_zones is not None,
            "is a single replica (see --move-single-replicas)": replicas < 2 and not move_single_replicas,
        }
        return next((text for text, holds in reasons.items() if holds), "")

    return list(map(reason, pod_rows.tolist(), np.bincount(workloads)[workloads].tolist()))


def _use(history: History, node_rows: Longs, pod_rows: Longs) -> Use | None:
    """A pod that did not run at the busiest moment uses what its siblings did then, or else its mean."""
    polls = [poll for poll in history.polls if len(poll.pods)]
    if not polls:
        return None
    busiest, lives = max(polls, key=lambda poll: poll.pod_use[:, CPU].sum()), history.lifecycles
    workload = lives["workload"]
    peak, sums = np.full((workload.max() + 1, 2), np.nan), np.zeros((workload.max() + 1, 2))
    for poll in polls:
        np.fmax.at(peak, workload[poll.pods], poll.pod_use)
    np.add.at(sums, workload[busiest.pods], busiest.pod_use)
    counts = np.bincount(workload[busiest.pods], minlength=len(sums))[workload, None]
    pods = np.where(counts > 0, sums[workload] / np.maximum(counts, 1), mean_use(history))
    pods[busiest.pods] = busiest.pod_use
    beyond = np.zeros((len(history.node_names) + 1, 2))
    beyond[busiest.nodes] = busiest.node_use
    running = np.flatnonzero((lives["bound"] <= busiest.time) & (busiest.time < lives["end"]))
    np.subtract.at(beyond, lives["node"][running], pods[running])
    return Use(pods[pod_rows], np.maximum(beyond[node_rows], 0), peak[workload[pod_rows]])
