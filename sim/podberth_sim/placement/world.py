"""An episode while it is played: the cluster's state, the waiting pods, and the totals that score it."""

from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np

from podberth_model.cluster.bill import is_paid
from podberth_model.cluster.constraints import Constraints, Lists, new_constraints
from podberth_model.cluster.demand import Demand
from podberth_model.cluster.node import NOWHERE, Node
from podberth_model.cluster.state import Owner, State, new_owners
from podberth_model.cluster.tables import allowed_by
from podberth_model.compiled import Floats, Ints, Longs, Singles, Table, kernel, new_table
from podberth_sim.placement.episode import (
    Episode,
    Event,
    Growth,
    Kind,
    Lifecycle,
    NodeChange,
    RecordedUsage,
    Samples,
)
from podberth_sim.workloads.lists import Usage

EVERY_NODE, ADAPTIVE = 100, 0  # values of kube-scheduler's percentageOfNodesToScore
AWAY, WAITING, PLACED = range(3)
NO_USAGE, SERIES, RECORDED = range(3)
_NO_SAMPLES = Samples(np.zeros(1, np.int32), np.zeros(0, np.int32), np.zeros((0, 2), np.float32))


class Total(IntEnum):
    """What is summed over the seconds that count. A size is in nodes of average size."""

    SECONDS = 0
    PRESENT = 1  # nodes
    PRESENT_SIZE = 2
    IN_USE = 3
    PAID_SIZE = 4  # the bill, if a node goes as soon as it is empty
    KEPT = 5  # by the scale-down rule
    KEPT_SIZE = 6
    STRANDED_GPUS = 7
    PODS = 8
    WAITING_PODS = 9
    WAITING_SIZE = 10  # as a share of the cluster
    METERED = 11  # 1 while there is usage
    JUDGED_PODS = 12  # those on nodes while there is usage
    SAMPLED_PODS = 13
    HOT_PODS = 14
    NEARLY_HOT_PODS = 15
    CPU_IMBALANCE = 16  # the standard deviation of use across nodes
    MEMORY_IMBALANCE = 17
    RESOURCE_IMBALANCE = 18  # the mean gap between a node's CPU and memory use
    PRICE = 19  # of the nodes that are present
    GPU_PRICE = 20  # the part of that for nodes whose GPUs are in use
    PAID_PRICE = 21
    PAID_GPU_PRICE = 22
    WORK_PODS = 23
    OVERLOAD = 24  # pods, each weighted by how far its node is past the limit
    EVICTED_PODS = 25  # those of the waiting pods that had been running


def percent(totals: Floats, part: Total, whole: Total) -> Floats:
    """Return one total as a percentage of another, for one row of totals or for many."""
    return 100 * totals[..., part] / np.maximum(totals[..., whole], 1e-9)


class Clock:
    """Where the episode stands."""

    rate: Annotated[Floats, len(Total)]  # each total's increase in a second, now
    total: Annotated[Floats, len(Total)]
    event: int  # the next
    time: float
    scored: float
    polled: float  # when
    pod: int  # the one being decided
    queued: int  # entries of the queue
    tried: int  # of those, in this pass over it
    kept: int  # of those tried
    freed: int  # the only node that has gained room before this pass, or ANY_NODE
    refused: int  # the last pod that fitted nowhere, or NOWHERE if anything has happened since
    displaced: int  # pods that were evicted, or whose node was taken away, in the time that counts
    grown: int  # node changes that the scaler has applied
    nodes_changed: bool
    changes: int  # to pods and nodes, so far
    discouraged: int  # nodes
    next_offer: int  # where kube-scheduler's rotating sample goes on
    random: int
    # Settings.
    percentage: int
    refusal: int
    usage: int
    limit_ratio: float
    sees_usage: bool
    usage_until: float  # when the policy stops seeing it
    decides: bool  # False plays the recorded placements
    pauses: bool  # at each check
    marked: int  # nodes, by the repacker
    stopped: int  # evicted pods whose replacements had not started first, in the time that counts


class NodeTotals:
    """One node's sums over the polls, each weighted by the seconds that it lasts, and its use at the last."""

    size: float
    price: float  # the real one, which the policy may not know
    discouraged: bool  # by an autoscaler's PreferNoSchedule taint
    in_use: float
    hot: float
    nearly_hot_pods: float
    use_squared: float
    cpu: float
    memory: float
    new_cpu: float  # requested by the pods placed since the last poll
    new_memory: float
    # Of the real node in a recording.
    sampled: bool
    sample_cpu: float  # less its pods' own samples
    sample_memory: float
    guessed_cpu: float  # of its pods that have no sample
    guessed_memory: float


class PodStatus:
    phase: int
    evicted: bool  # and waits for a node again
    series: int
    poll: int  # the last with a sample of it, counted from 1
    cpu: float  # that sample
    memory: float


class Offers(NamedTuple):
    """The nodes that take the pod being decided, up to as many as kube-scheduler looks for."""

    nodes: Ints
    preference: Longs  # each one's total from the preference plugins, at their stock weights
    stated: Longs  # the parts of that total
    default: Longs
    liked: Ints  # those that the policy chooses among


class World(NamedTuple):
    state: State
    constraints: Constraints
    clock: Table[Clock]  # one row
    nodes: Table[NodeTotals]
    pods: Table[PodStatus]
    chosen: Ints  # each pod's last node and slot; NOWHERE if it never had one
    timeline: Floats  # the totals at each check
    queue: Ints
    order: Ints  # of the nodes, as kube-scheduler goes round them
    offers: Offers
    workloads: Ints  # by owner row: the workload that has it
    blank_owner: Table[Owner]  # one row
    # From the episode.
    events: Table[Event]
    lifecycles: Table[Lifecycle]
    changes: Table[NodeChange]
    pools: Lists
    growth: Growth
    series: Singles
    node_samples: Samples
    pod_samples: Samples

    @property
    def total(self) -> Floats:
        totals: Floats = self.clock["total"][0]
        return totals


def new_world(episode: Episode, *, seed: int = 0, percentage: int = EVERY_NODE) -> World:
    nodes = episode.nodes.copy()
    pods = episode.pods.copy()
    usage = episode.usage
    lifecycles = episode.lifecycles
    clock = new_table(Clock, 1)
    totals = new_table(NodeTotals, len(nodes))
    status = new_table(PodStatus, len(pods))
    clock["random"] = np.random.SeedSequence(seed).generate_state(1, np.uint64).view(np.int64)
    clock["percentage"] = percentage
    clock["refusal"] = episode.refusal
    clock["polled"] = episode.events["time"][0] - 60
    clock["decides"], clock["sees_usage"] = True, usage is not None
    clock["limit_ratio"], totals["size"] = usage.limit_ratio if usage else 1.0, episode.node_sizes
    present = nodes["pod_slots"] > 0
    totals["price"], clock["usage_until"] = episode.node_prices, episode.usage_until
    clock["rate"][0, Total.SECONDS] = 1
    _count_nodes(clock, nodes, totals)
    series, samples = np.zeros((1, 1, 2), np.float32), (_NO_SAMPLES, _NO_SAMPLES)
    if isinstance(usage, Usage):
        clock["usage"], series, status["series"] = SERIES, usage.series, usage.of_pod
    elif isinstance(usage, RecordedUsage):
        clock["usage"], samples = RECORDED, (usage.nodes, usage.pods)
        status["cpu"], status["memory"] = usage.first_use.T
    rows = np.where(present & (episode.node_pools is not None), np.arange(len(nodes)), NOWHERE)
    allowed = allowed_by(episode.pools, rows.tolist(), episode.profiles, lifecycles["pool"])
    allowed[0] = present
    domains = (
        np.arange(1, len(nodes) + 1, dtype=np.int32)[None] if episode.domains is None else episode.domains
    )
    room = np.zeros((len(nodes), 0)) if episode.room is None else episode.room
    order = np.random.default_rng(seed).permutation(len(nodes)) if episode.shuffled else np.arange(len(nodes))
    owners = new_owners(int(pods["owner"].max(initial=0)) + 1)
    return World(
        state=State(nodes, pods, owners, new_table(Demand, 1), np.zeros(len(nodes), np.int32)),
        constraints=new_constraints(
            episode.profiles, allowed, domains, room, lifecycles["pool"], lifecycles["profile"]
        ),
        clock=clock,
        nodes=totals,
        pods=status,
        chosen=np.full((len(pods), 2), NOWHERE, np.int32),
        timeline=np.zeros((np.count_nonzero(episode.events["kind"] == Kind.CHECK), len(Total))),
        queue=np.zeros(len(pods), np.int32),
        order=order.astype(np.int32),
        offers=Offers(*(np.empty(len(nodes), kind) for kind in (np.int32, *[np.int64] * 3, np.int32))),
        workloads=np.full(len(owners), -1, np.int32),
        blank_owner=new_owners(1),
        events=episode.events,
        lifecycles=lifecycles,
        changes=episode.changes,
        pools=episode.pools,
        growth=episode.growth,
        series=series,
        node_samples=samples[0],
        pod_samples=samples[1],
    )


@kernel
def uniform(clock: Clock) -> float:
    """Return a number from 0 to 1. Each world owns its generator, so results do not depend on the worker."""
    clock.random = clock.random * 6364136223846793005 + 1442695040888963407
    return ((clock.random >> 32) & 0xFFFFFFFF) / 2.0**32


@kernel
def count_node(clock: Clock, node: Node, totals: NodeTotals, sign: int) -> None:
    """Add the node to the rates (sign 1), or take it out before it changes (-1)."""
    if node.pod_slots > 0:
        clock.rate[Total.PRESENT] += sign
        clock.rate[Total.PRESENT_SIZE] += sign * totals.size
        clock.rate[Total.PODS] += sign * node.pods
        clock.rate[Total.WORK_PODS] += sign * node.work_pods
        clock.rate[Total.PRICE] += sign * totals.price
        for_gpus = totals.price if node.idle_cards < node.gpus else 0.0
        clock.rate[Total.GPU_PRICE] += sign * for_gpus
        if is_paid(node):
            clock.rate[Total.PAID_PRICE] += sign * totals.price
            clock.rate[Total.PAID_GPU_PRICE] += sign * for_gpus
            clock.rate[Total.PAID_SIZE] += sign * totals.size
        if node.work_pods > 0:
            clock.rate[Total.IN_USE] += sign


@kernel
def _count_nodes(clock: Table[Clock], nodes: Table[Node], totals: Table[NodeTotals]) -> None:
    for row in range(len(nodes)):
        count_node(clock[0], nodes[row], totals[row], 1)
