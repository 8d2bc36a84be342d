"""The cluster at the end of a recording: its nodes, its running pods, and what they use."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.facts import MIB, Usage
from podberth_model.cluster.moment import Moment
from podberth_model.cluster.node import CARD, HOT_CPU, HOT_MEMORY, NOWHERE
from podberth_model.cluster.offers import Starting, startable
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.rules import Hold, Judge, Mover, Scope
from podberth_model.compiled import Flags, Floats, Longs
from podberth_model.errors import InputError
from podberth_sim.replay.cluster import mean_use
from podberth_sim.replay.history import History

CPU, MEMORY, GPU, SLOTS = range(4)
MOMENT = 900.0  # seconds. A shorter recording is no history.


class Use(NamedTuple):
    """CPU and memory."""

    pods: Floats  # at the busiest moment
    nodes: Floats  # beyond their pods', at that moment
    peak: Floats  # by pod: the most that any pod of its workload was seen to use; NaN if none was seen


class Placement(NamedTuple):
    """Where pods are. After a roll-out they are new ones, each like one of today's."""

    pods: Longs  # today's
    nodes: Longs


class Present:
    """Its pods are those that have a node."""

    def __init__(
        self, history: History, price_list: PriceList, scope: Scope, start_nodes: bool | None = None
    ) -> None:
        self.offers = startable(history.present, price_list, Starting(start_nodes))
        self.history, self.price_list, self.scope = history, price_list, scope
        self.moment = moment = Moment(history.present._replace(usage=None), price_list)
        rows = np.flatnonzero(moment.homes != NOWHERE)
        self.nodes, self.pods, self.prices = moment.nodes, [moment.pods[row] for row in rows], moment.prices
        self.today, self.pending = (
            Placement(np.arange(len(rows)), moment.homes[rows].astype(np.int64)),
            len(moment.pods) - len(rows),
        )
        nodes, pods = moment.state.nodes, moment.state.pods[rows]
        self.work: Flags = ~pods["daemon"]
        if not self.work.any():
            raise InputError(f"{history.name}: no pod runs there, apart from DaemonSet and static pods")
        self.room = np.stack(
            [nodes["cpu"], nodes["memory"], nodes["gpus"] * CARD, nodes["pod_slots"]], axis=1
        )
        self.requests = np.stack([pods["cpu"], pods["memory"], pods["gpu"], np.ones(len(pods))], axis=1)
        self.owners = [pod.owner or pod.name for pod in self.pods]
        self.workloads: Longs = pods["owner"]
        self._judge = Judge(moment.facts, scope)
        self.rolls: Flags = np.array([not self._judge.hold(pod, Mover.ROLL_OUT) for pod in self.pods])

    @cached_property
    def holds(self) -> list[Hold | None]:
        """By pod: why the repacker does not move it, or why Podberth could not place it again."""
        return [self._judge.hold(pod, Mover.REPACKER | Mover.PLACEMENT) for pod in self.pods]

    @cached_property
    def use(self) -> Use | None:
        history = self.history
        nodes = {name: row for row, name in enumerate(history.node_names)}
        pods = {pod.uid: row for row, pod in enumerate(history.pod_records)}
        return _use(
            history, np.array([nodes[n.name] for n in self.nodes]), np.array([pods[p.uid] for p in self.pods])
        )

    def planned_moment(self) -> Moment:
        """Return what the repacker would see. With a history, that is the use at its busiest moment."""
        facts = self.history.present
        if self.use and self.history.seconds > MOMENT and not self.history.snapshot:
            by_node = self.summed(self.today, self.use.pods) + self.use.nodes
            (node_cpu, node_memory), (cpu, memory) = (
                np.rint(use / [1, MIB]).astype(int).T.tolist() for use in (by_node, self.use.pods)
            )
            names, numbers = [node.name for node in self.nodes], [pod.number for pod in self.pods]
            facts = facts._replace(
                usage=Usage(facts.time, names, node_cpu, node_memory, numbers, cpu, memory)
            )
        return Moment(facts, self.price_list, offers=self.offers)

    def summed(self, placement: Placement, by_pod: Floats) -> Floats:
        sums = np.zeros((len(self.nodes), *by_pod.shape[1:]))
        np.add.at(sums, placement.nodes, by_pod[placement.pods])
        return sums

    def paid(self, placement: Placement) -> Flags:
        return self.moment.paid_with(self.summed(placement, self.work.astype(float)))

    def fill(self, placement: Placement) -> Floats:
        """By node: the share requested of its scarcest resource, pod slots aside."""
        shares = self.summed(placement, self.requests) / np.maximum(self.room, 1)
        fullest: Floats = np.minimum(shares[:, :SLOTS].max(axis=1), 1)
        return fullest

    def hot(self, placement: Placement) -> Flags:
        if self.use is None:
            return np.zeros(len(self.nodes), np.bool_)
        used = self.summed(placement, self.use.pods) + self.use.nodes
        hot: Flags = np.any(used > self.room[:, :GPU] * [HOT_CPU, HOT_MEMORY], axis=1)
        return hot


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
