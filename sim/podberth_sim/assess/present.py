"""The cluster at the end of a recording: its autoscaler, its nodes, its running pods, and what they use."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from podberth_model.cluster.facts import MIB, Autoscaler, Facts, Node, Usage
from podberth_model.cluster.moment import Moment
from podberth_model.cluster.node import CARD, HOT_CPU, HOT_MEMORY, NOWHERE
from podberth_model.cluster.offers import Starting, startable
from podberth_model.cluster.price_list import SPOT, PriceList
from podberth_model.cluster.rules import Hold, Judge, Mover, Scope
from podberth_model.compiled import Flags, Floats, Longs
from podberth_model.errors import InputError
from podberth_model.recording.records import UNMANAGED
from podberth_sim.placement.episode import Scaler
from podberth_sim.replay.cluster import mean_use
from podberth_sim.replay.history import History
from podberth_sim.workloads.lists import GIB

CPU, MEMORY, GPU, SLOTS = range(4)
MOMENT = 900.0  # seconds. A shorter recording is no history.
_SCALERS = {
    Autoscaler.KARPENTER: Scaler.KARPENTER,
    Autoscaler.CLUSTER_AUTOSCALER: Scaler.CLUSTER_AUTOSCALER,
    Autoscaler.UNKNOWN: Scaler.EMPTY,
}


class Use(NamedTuple):
    """CPU and memory."""

    pods: Floats  # CPU at the cluster's busiest moment, and memory at each one's own peak
    nodes: Floats  # beyond their pods'
    peak: Floats  # by pod: the most that any pod of its workload was seen to use; NaN if none was seen


class Placement(NamedTuple):
    """Where pods are. After a roll-out they are new ones, each like one of today's."""

    pods: Longs  # today's
    nodes: Longs


def autoscaler_of(nodes: Sequence[Node]) -> Autoscaler:
    """Return the one that manages the most CPU."""
    cores = Counter[Autoscaler]()
    for node in nodes:
        cores[node.autoscaler] += node.room.cpu if node.autoscaler else 0
    return max(+cores, key=cores.__getitem__, default=Autoscaler.UNKNOWN)


def _managed_by(facts: Facts, autoscaler: Autoscaler) -> Facts:
    """Return the facts as the operator has corrected them. What is known to stay for another cause stays."""

    def managed(node: Node) -> Node:
        kept = "" if node.kept == UNMANAGED else node.kept
        return node if kept and not node.autoscaler else replace(node, autoscaler=autoscaler, kept=kept)

    return facts._replace(nodes=[node if node.virtual else managed(node) for node in facts.nodes])


class Present:
    """Its pods are those that have a node. After today's nodes come those that its autoscaler could start."""

    def __init__(
        self,
        history: History,
        price_list: PriceList,
        scope: Scope,
        start_nodes: bool | None = None,
        autoscaler: Autoscaler | None = None,
        scaler: Scaler | None = None,
    ) -> None:
        self.history, self.price_list, self.scope, self.facts = history, price_list, scope, history.present
        self.corrected = autoscaler not in (None, autoscaler_of(self.facts.nodes))
        if autoscaler is not None and self.corrected:
            self.facts = _managed_by(self.facts, autoscaler)
        self.autoscaler = autoscaler_of(self.facts.nodes)
        self.scaler = scaler or _SCALERS[self.autoscaler]  # its model
        # --no-start-nodes stops Podberth, and not the autoscaler.
        self.offers = startable(self.facts, price_list, Starting(start_nodes or None))
        self.starts_nodes = bool(self.offers) and start_nodes is not False
        self.moment = moment = Moment(self.facts._replace(usage=None), price_list, offers=self.offers)
        rows = np.flatnonzero(moment.homes != NOWHERE)
        self.nodes, self.pods, self.prices = (
            moment.all_nodes,
            [moment.pods[row] for row in rows],
            moment.prices,
        )
        self.there: Flags = np.arange(len(self.nodes)) < len(moment.nodes)
        self.today, self.pending = (
            Placement(np.arange(len(rows)), moment.homes[rows].astype(np.int64)),
            len(moment.pods) - len(rows),
        )
        nodes, pods = moment.supply.nodes, moment.state.pods[rows]
        self.work: Flags = ~pods["daemon"]
        if not self.work.any():
            raise InputError(f"{history.name}: no pod runs there, apart from DaemonSet and static pods")
        self.room = np.stack(
            [nodes["cpu"], nodes["memory"], nodes["gpus"] * CARD, nodes["pod_slots"]], axis=1
        )
        # What a new node's DaemonSet pods request. Those of today's nodes are among the pods.
        self.overhead = np.stack(
            [nodes["daemon_cpu"], nodes["daemon_memory"], 0 * nodes["gpus"], nodes["pods"]], axis=1
        )
        self.requests = np.stack([pods["cpu"], pods["memory"], pods["gpu"], np.ones(len(pods))], axis=1)
        self.owners = [pod.owner or pod.name for pod in self.pods]
        self.workloads: Longs = pods["owner"]
        self.judge = Judge(moment.facts, scope)
        self.rolls: Flags = np.array([not self.judge.hold(pod, Mover.ROLL_OUT) for pod in self.pods])

    @cached_property
    def holds(self) -> list[Hold | None]:
        """By pod: why the repacker does not move it, or why Podberth could not place it again."""
        return [self.judge.hold(pod, Mover.REPACKER | Mover.PLACEMENT) for pod in self.pods]

    @cached_property
    def pools(self) -> list[str]:
        """By node: the name of its pool."""
        return [pool_name(node) for node in self.nodes]

    @cached_property
    def use(self) -> Use | None:
        history = self.history
        nodes = {name: row for row, name in enumerate(history.node_names)}
        pods = {pod.uid: row for row, pod in enumerate(history.pod_records)}
        use = _use(
            history,
            np.array([nodes[n.name] for n in self.moment.nodes]),
            np.array([pods[p.uid] for p in self.pods]),
        )
        if use is None:
            return None
        daemons = self.summed(self.today, use.pods * ~self.work[:, None])[self.there]
        new = np.tile(np.median(use.nodes + daemons, axis=0), (len(self.offers), 1))
        return use._replace(nodes=np.concatenate([use.nodes, new]))

    def planned_moment(self, templates: Sequence[Node] = ()) -> Moment:
        """Return what the repacker would see, with these further kinds. A history's use is at its peak."""
        facts = self.facts
        if self.use and self.history.seconds > MOMENT and not self.history.snapshot:
            by_node = (self.summed(self.today, self.use.pods) + self.use.nodes)[self.there]
            (node_cpu, node_memory), (cpu, memory) = (
                np.rint(use / [1, MIB]).astype(int).T.tolist() for use in (by_node, self.use.pods)
            )
            names, numbers = [node.name for node in self.moment.nodes], [pod.number for pod in self.pods]
            facts = facts._replace(
                usage=Usage(facts.time, names, node_cpu, node_memory, numbers, cpu, memory)
            )
        offers = self.offers if self.starts_nodes else []
        if templates:
            further = startable(facts._replace(templates=templates), self.price_list, Starting())
            offers = [*offers, *(offer for offer in further if not offer.nodes)]
        return Moment(facts, self.price_list, offers=offers)

    def summed(self, placement: Placement, by_pod: Floats) -> Floats:
        sums = np.zeros((len(self.nodes), *by_pod.shape[1:]))
        np.add.at(sums, placement.nodes, by_pod[placement.pods])
        return sums

    def paid(self, placement: Placement) -> Flags:
        return self.moment.paid_with(self.summed(placement, self.work.astype(float)))

    def fill(self, placement: Placement) -> Floats:
        """By node: the share requested of its scarcest resource, pod slots aside."""
        shares = (self.summed(placement, self.requests) + self.overhead) / np.maximum(self.room, 1)
        fullest: Floats = np.minimum(shares[:, :SLOTS].max(axis=1), 1)
        return fullest

    def hot(self, placement: Placement) -> Flags:
        if self.use is None:
            return np.zeros(len(self.nodes), np.bool_)
        used = self.summed(placement, self.use.pods) + self.use.nodes
        hot: Flags = np.any(used > self.room[:, :GPU] * [HOT_CPU, HOT_MEMORY], axis=1)
        return hot & (self.there | self.paid(placement))


def pool_name(node: Node) -> str:
    """Name a node's pool by its node group and type, or else by its size."""
    kind = node.instance_type or f"{node.room.cpu / 1000:.0f} cores, {node.room.memory / GIB:.0f} GiB"
    if node.room.gpus and not node.instance_type:
        kind += f", {node.room.gpus} GPUs"
    if node.virtual:
        kind = "virtual"
    elif node.capacity_type == SPOT:
        kind += " spot"
    return f"{node.node_pool}: {kind}" if node.node_pool else kind


def _use(history: History, node_rows: Longs, pod_rows: Longs) -> Use | None:
    """A pod that did not run at the busiest moment uses what its siblings did then, or else its mean.

    Memory cannot be throttled, so a pod counts at its own peak, or at that of its workload's mean.
    """
    polls = [poll for poll in history.polls if len(poll.pods)]
    if not polls:
        return None
    busiest, lives = max(polls, key=lambda poll: poll.pod_use[:, CPU].sum()), history.lifecycles
    workload, count = lives["workload"], lives["workload"].max() + 1
    peak, sums = np.full((count, 2), np.nan), np.zeros((count, 2))
    own_memory, mean_memory = np.zeros(len(lives)), np.zeros(count)
    for poll in polls:
        owners, memory = workload[poll.pods], poll.pod_use[:, MEMORY]
        np.fmax.at(peak, owners, poll.pod_use)
        own_memory[poll.pods] = np.maximum(own_memory[poll.pods], memory)
        means = np.bincount(owners, memory, count) / np.maximum(np.bincount(owners, minlength=count), 1)
        mean_memory = np.maximum(mean_memory, means)
    np.add.at(sums, workload[busiest.pods], busiest.pod_use)
    counts = np.bincount(workload[busiest.pods], minlength=count)[workload, None]
    pods = np.where(counts > 0, sums[workload] / np.maximum(counts, 1), mean_use(history))
    pods[busiest.pods] = busiest.pod_use
    beyond = np.zeros((len(history.node_names) + 1, 2))
    beyond[busiest.nodes] = busiest.node_use
    running = np.flatnonzero((lives["bound"] <= busiest.time) & (busiest.time < lives["end"]))
    np.subtract.at(beyond, lives["node"][running], pods[running])
    # A pod that was there throughout has shown its own peak.
    newer = np.where(lives["bound"] > polls[0].time, mean_memory[workload], 0)
    pods[:, MEMORY] = np.max([pods[:, MEMORY], own_memory, newer], axis=0)
    return Use(pods[pod_rows], np.maximum(beyond[node_rows], 0), peak[workload[pod_rows]])
