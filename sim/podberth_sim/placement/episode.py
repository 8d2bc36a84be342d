"""An episode: nodes, pods, what the pods use, and the events that the engine plays. It holds no policy.

Traces and generated workloads become episodes here, and recordings in `replay.window`. Times are in seconds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from podberth_model.cluster.constraints import Lists, Profiles
from podberth_model.cluster.facts import Facts, Pod, Tenure
from podberth_model.cluster.node import ANY_CARD, CARD, EXTENDED, NOWHERE, Node, PodRow
from podberth_model.cluster.rules import Judge, Mover, Scope
from podberth_model.cluster.state import CAPACITY, new_nodes, new_pods, open_nodes
from podberth_model.cluster.tables import Tables
from podberth_model.compiled import Flags, Floats, Ints, Longs, Singles, Table, new_table
from podberth_model.plan.patience import PATIENCE
from podberth_sim.workloads.lists import POD_SLOTS, TICK_SECONDS, NodeList, PodList, Usage

# What becomes of a pod that fits nowhere.
WAIT, DROP, STOP = range(3)


class Kind(IntEnum):
    """Of an event. In a recording, events at one instant go in this order."""

    END = 0
    NODE = 1
    PIN = 2  # puts a pod where it really ran, under any policy
    FIRST_POLL = 3
    EVICT = 4  # takes all running pods off
    POLL = 5
    RETRY = 6  # places them again
    SCALE = 7
    ARRIVE = 8  # the policy places the pod
    BIND = 9  # as PIN, but only when the recorded placements are played
    CHECK = 10


class Scaler(IntEnum):
    """What adds and removes nodes. Those named for other tools are models of them."""

    EMPTY = 1
    CLUSTER_AUTOSCALER = 2
    KARPENTER = 3
    KARPENTER_BALANCED = 4
    DESCHEDULER = 5
    REPACK = 6  # Podberth's, which may also move Jobs, as the others do
    REPACK_REPLICAS = 7  # Podberth's, with the controller's defaults
    EXPANDER = 8  # Cluster Autoscaler with Podberth's expander, beside a repacker
    KARPENTER_1_13 = 9  # Up to that version it tries the nodes with the fewest pods first, at any price.


KARPENTERS = Scaler.KARPENTER, Scaler.KARPENTER_BALANCED, Scaler.KARPENTER_1_13
REPACKERS = Scaler.REPACK, Scaler.REPACK_REPLICAS


class Event:
    time: float
    kind: int
    subject: int  # a pod, a node change, a poll or a check
    scored: float  # the seconds that count, up to this event
    lasts: float  # for a poll, the seconds that count until the next


class Lifecycle:
    """A pod's times, where it really ran, and what limits its placement."""

    arrival: float
    bound: float  # infinite if it never was
    end: float
    node: int
    slot: int
    pinned: bool  # no scheduler chose its node
    movable: bool  # in a recording: its autoscaler may evict it
    budget: int  # how many of its owner's pods may be down at once; 0 for any number
    replica: bool  # at its end, its ReplicaSet chooses which pod goes. That is its profile's first group.
    workload: int  # owners share rows of the state over time, and this tells them apart
    pool: int
    profile: int
    size: float  # its share of the cluster


class NodeChange:
    """A node's new capacity."""

    time: float
    node: int
    pools: int  # its row in `Episode.pools`
    cpu: float
    memory: float
    gpus: int
    pod_slots: int  # 0 when the node is gone
    card_model: int
    extended: Annotated[Floats, EXTENDED]


class Samples(NamedTuple):
    start: Ints  # by poll
    rows: Ints
    use: Singles  # CPU and memory


class RecordedUsage(NamedTuple):
    nodes: Samples
    pods: Samples
    first_use: Singles  # what each pod is taken to use until its first sample
    limit_ratio: float


class Growth(NamedTuple):
    """Apply the episode's next `step` node changes whenever the cluster's CPU is `threshold` allocated."""

    step: int = 0
    threshold: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Episode:
    nodes: Table[Node]  # at the start; one with no pod slots is not there yet
    pods: Table[PodRow]
    lifecycles: Table[Lifecycle]
    events: Table[Event]
    refusal: int
    scored_from: float = 0.0
    end: float = 0.0
    usage: Usage | RecordedUsage | None = None
    usage_until: float = np.inf  # policies see no usage after this, though heat is still judged
    node_sizes: Floats | float = 1.0
    node_prices: Floats | float = 0.0
    services: Sequence[Pod] = ()  # by owner: one of its pods, for the rules of what a scaler may evict
    node_pools: Ints | None = None  # by node: equal for like nodes. Each then has its own row of `pools`.
    scaler: Scaler | None = None
    patience: float = PATIENCE  # the repacker's
    starts_nodes: bool = True  # the repacker does
    beside: Scaler = Scaler.EMPTY  # what adds and removes nodes, if the scaler is a repacker
    changes: Table[NodeChange] = field(default_factory=lambda: new_table(NodeChange, 0))
    pools: Lists = field(default_factory=lambda: Lists.of([[0]]))  # those that a changed node is in
    domains: Ints | None = None  # topology key, node. Without them, the host is the only key.
    room: Floats | None = None  # node, resource: as in the profiles' `needs`
    profiles: Profiles = field(default_factory=Profiles.none)
    growth: Growth = field(default_factory=Growth)
    shuffled: bool = False  # kube-scheduler goes round the nodes in an order that the seed decides
    mix: Table[PodRow] | None = None  # the list that the pods were drawn from, which `fgd` is told

    @property
    def autoscaler(self) -> Scaler | None:
        return self.beside if self.scaler in REPACKERS else self.scaler

    def evictable(self, mover: Mover, scope: Scope, *, replicas: int = 2) -> Flags:
        """Return, by pod, whether the rules let it be evicted while its owner has this many."""
        judge = Judge(Facts(0, (), [*self.services] * replicas), scope)
        by_owner = np.array([judge.hold(pod, mover) is None for pod in self.services], np.bool_)
        return by_owner.take(self.pods["owner"])

    def starts_first(self) -> Flags:
        """Return, by pod, whether the repacker starts its replacement while it still runs."""
        judge = Judge(Facts(0, (), self.services), Scope())
        return np.array([judge.case(pod).new_first for pod in self.services], np.bool_).take(
            self.pods["owner"]
        )

    def passing(self, scope: Scope) -> Flags:
        """Return, by pod, whether the repacker leaves it to end by itself."""
        judge = Judge(Facts(0, (), [*self.services] * 2), scope)
        holds = ((pod, judge.hold(pod, Mover.REPACKER)) for pod in self.services)
        by_owner = [hold is not None and judge.is_passing(pod, hold) for pod, hold in holds]
        return np.array(by_owner, np.bool_).take(self.pods["owner"])

    @cached_property
    def drainable(self) -> Flags:
        """By pod: whether the scaler may evict it. The descheduler is taken to be as Cluster Autoscaler."""
        return self.evictable(
            Mover.KARPENTER if self.autoscaler in KARPENTERS else Mover.CLUSTER_AUTOSCALER, Scope()
        )

    def with_spreading(self) -> "Episode":
        """Return it with each owner as a ReplicaSet, whose pods kube-scheduler spreads."""
        pods, lifecycles = self.pods.copy(), self.lifecycles.copy()
        pods["tenure"], lifecycles["profile"] = Tenure.MOVABLE, pods["owner"]
        profiles = Profiles.spread_over_hosts(pods["owner"].max(initial=0) + 1)
        return replace(self, pods=pods, lifecycles=lifecycles, profiles=profiles)

    def starting_with(self, places: Ints) -> "Episode":
        """Return it with its first pods pinned to these nodes and slots, where the node is not NOWHERE."""
        lifecycles, events = self.lifecycles.copy(), self.events.copy()
        rows = np.flatnonzero(places[:, 0] != NOWHERE)
        lifecycles["node"][rows], lifecycles["slot"][rows] = places[rows].T
        lifecycles["pinned"][rows] = True
        events["kind"][(events["kind"] == Kind.ARRIVE) & np.isin(events["subject"], rows)] = Kind.PIN
        return replace(self, lifecycles=lifecycles, events=events)


def changes_to(nodes: Table[Node]) -> Table[NodeChange]:
    """Return a change for each row, which gives the node in that row its capacity and its pools."""
    changes = new_table(NodeChange, len(nodes))
    changes["node"] = changes["pools"] = np.arange(len(nodes))
    for column in CAPACITY:
        changes[column] = nodes[column]
    return changes


def list_events(times: dict[Kind, Floats]) -> Table[Event]:
    """Return, unsorted, an event at each time of each kind. Subjects count from 0 within a kind."""
    events = new_table(Event, sum(map(len, times.values())))
    events["time"] = np.concatenate(list(times.values()))
    events["kind"] = np.repeat(list(times), [len(column) for column in times.values()])
    events["subject"] = np.concatenate([np.arange(len(column)) for column in times.values()])
    return events


def events_until(times: dict[Kind, Floats], end: float) -> Table[Event]:
    """Return the events up to the end, in order. Those at one instant go in the order of their kinds."""
    events = list_events(times)
    return events[np.lexsort((events["kind"], events["time"]))[: np.count_nonzero(events["time"] <= end)]]


def new_lifecycles(tables: Tables, kind_of: Longs) -> Table[Lifecycle]:
    """Return those of pods that are each like a row of the tables, and that have no node and no end."""
    lives = new_table(Lifecycle, len(kind_of))
    lives["pool"], lives["profile"] = tables.pool[kind_of], tables.profile[kind_of]
    lives["workload"] = tables.pods["owner"][kind_of]
    lives["bound"], lives["end"], lives["node"] = np.inf, np.inf, NOWHERE
    return lives


def set_scored(events: Table[Event], scored: Floats) -> None:
    events["scored"] = scored
    polls = np.flatnonzero((events["kind"] == Kind.POLL) | (events["kind"] == Kind.FIRST_POLL))
    events["lasts"][polls] = np.diff(scored[polls], append=scored[-1])


def cluster_shares(pods: Table[PodRow], *, cpu: float, gpus: float) -> Floats:
    """Return each pod's share of a cluster of this size."""
    shares: Floats = np.maximum(pods["cpu"] / max(cpu, 1), pods["gpu"] / CARD / max(gpus, 1))
    return np.minimum(shares, 1)


def node_table(nodes: NodeList, *, cells: int = 1, pod_slots: int = POD_SLOTS) -> Table[Node]:
    table = new_nodes(len(nodes))
    table["cpu"], table["memory"] = nodes.cpu, nodes.memory
    table["gpus"] = table["idle_cards"] = nodes.gpus
    table["card_model"] = np.unique(nodes.card_model, return_inverse=True)[1]
    table["cells"], table["pod_slots"] = cells, pod_slots
    nodes.write_prices(table)
    open_nodes(table)
    return table


def pod_table(pods: PodList, nodes: NodeList) -> Table[PodRow]:
    table = new_pods(len(pods))
    table["cpu"], table["memory"], table["gpu"] = pods.cpu, pods.memory, pods.gpu
    if pods.owner is not None:
        table["owner"] = pods.owner
    if pods.card_models is not None:
        table["card_models"] = _card_masks(pods.card_models, nodes)
    return table


def _card_masks(accepted: NDArray[np.str_], nodes: NodeList) -> NDArray[np.int64]:
    bits = {name: 1 << place for place, name in enumerate(np.unique(nodes.card_model).tolist())}
    texts, of_pod = np.unique(accepted, return_inverse=True)
    masks = [
        sum({bits.get(name.strip(), 0) for name in text.split("|")}) if text else ANY_CARD
        for text in texts.tolist()
    ]
    return np.array(masks, np.int64)[of_pod]


def listed_episode(
    nodes: Table[Node],
    pods: Table[PodRow],
    arrival: Floats,
    end: Floats,
    *,
    ticks: int = 0,
    unscored_ticks: int = 0,
    scales: bool = False,
) -> Episode:
    """The pods, which are in order of arrival, are dropped if they fit nowhere. Each tick ends with a poll.

    The cluster is scored only as the polls find it: the clock that counts jumps by a tick after each.
    With `scales`, the scaler acts before each arrival.
    """
    lifecycles = new_table(Lifecycle, len(pods))
    lifecycles["arrival"], lifecycles["end"], lifecycles["workload"] = arrival, end, pods["owner"]
    lifecycles["bound"], lifecycles["node"] = np.inf, NOWHERE
    lifecycles["size"] = cluster_shares(pods, cpu=nodes["cpu"].sum(), gpus=nodes["gpus"].sum())
    last = ticks * TICK_SECONDS
    polls = np.linspace(0, last, ticks + bool(ticks))
    scalings = arrival if scales else np.zeros(0)
    events = list_events({Kind.POLL: polls, Kind.SCALE: scalings, Kind.ARRIVE: arrival, Kind.END: end})
    # At one instant the poll goes first, and then the pods in order, so that none ends before it arrives.
    order = np.lexsort((np.where(events["kind"] == Kind.POLL, -1, events["subject"]), events["time"]))
    needed = np.flatnonzero((events["time"][order] <= last) | (events["kind"][order] == Kind.ARRIVE))
    events = events[order[np.append(np.arange(needed.max(initial=0) + 1), needed.max(initial=0))]]
    events["kind"][-1], events["subject"][-1] = Kind.CHECK, 0
    counted = (events["kind"] == Kind.POLL) & (events["subject"] > unscored_ticks)
    set_scored(events, (np.cumsum(counted) - counted) * TICK_SECONDS)
    return Episode(
        nodes=nodes,
        pods=pods,
        lifecycles=lifecycles,
        events=events,
        refusal=DROP,
        scored_from=unscored_ticks * TICK_SECONDS,
        end=last,
    )


def fill_episode(nodes: NodeList, pods: PodList, *, mix: PodList | None = None) -> Episode:
    """The pods arrive in order, and none leaves."""
    episode = listed_episode(
        node_table(nodes), pod_table(pods, nodes), np.zeros(len(pods)), np.full(len(pods), np.inf)
    )
    return replace(episode, mix=None if mix is None else pod_table(mix, nodes))


def timed_episode(
    nodes: NodeList, pods: PodList, ticks: int, unscored_ticks: int = 0, usage: Usage | None = None
) -> Episode:
    """The pods belong to Jobs, and come and go at their own times."""
    assert pods.arrival is not None
    assert pods.duration is not None
    tables, times = (node_table(nodes), pod_table(pods, nodes)), (pods.arrival, pods.arrival + pods.duration)
    tables[1]["tenure"] = Tenure.PASSING
    return replace(listed_episode(*tables, *times, ticks=ticks, unscored_ticks=unscored_ticks), usage=usage)
