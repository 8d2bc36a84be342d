"""The state of one replay, and the sums that it is scored by."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from podberth_model.compiled import Floats, Ints, Singles, Table, kernel, new_table
from podberth_model.placement.node import CARD, Node
from podberth_model.placement.state import Owner, new_nodes, new_owners
from podberth_sim.placement.engine import World, new_world
from podberth_sim.placement.episode import Episode
from podberth_sim.replay.history import Lists, Story
from podberth_sim.replay.script import Event, Script

# What is summed over time. Each count of nodes is followed by the same nodes' size.
PRESENT, IN_USE, KEPT = 0, 2, 4
SIZE = 1
POD_TIME, JUDGED_PODS, SAMPLED_PODS, HOT_PODS, NEARLY_HOT_PODS, STRANDED, WAITING, WAITING_SIZE = range(6, 14)
SECONDS, METERED_SECONDS, SUMS = 14, 15, 16
AWAY, QUEUED, PLACED = range(3)


class Books:
    rate: Annotated[Floats, SUMS]  # now
    total: Annotated[Floats, SUMS]
    scored: float
    polled: float  # when
    queued: int  # entries of the queue, some of which may have left
    displaced: int  # pods whose node was taken away
    next_offer: int
    checked: bool


class PodPlay:
    status: int
    size: float  # its share of the cluster
    poll: int  # the last with a sample of it, counted from 1
    next_on_node: int  # scratch


class NodePlay:
    size: float
    hot: bool
    hot_seconds: float
    sample_cpu: float  # the real node's, less its pods' own samples
    sample_memory: float
    guessed_cpu: float  # of the real node's pods that have no sample
    guessed_memory: float
    sampled: bool
    unneeded_since: float  # at first, since ever: the start of a recording is no reason to keep a node
    first_pod: int  # scratch, from here on
    drained: bool
    received: bool


class Stage(NamedTuple):
    books: Table[Books]  # one row
    events: Table[Event]
    changes: NDArray[np.void]
    pools: Lists
    stories: Table[Story]
    pods: Table[PodPlay]
    nodes: Table[NodePlay]
    use: Singles  # by pod: its last sample
    tenants: Ints  # by owner row: the workload that has it
    new_owner: Table[Owner]  # one row
    queue: Ints
    order: Ints  # of the nodes, as kube-scheduler goes round them
    trial: Table[Node]  # scratch
    timeline: Floats  # the totals at each check


def new_stage(script: Script, seed: int, *, checked: bool) -> tuple[World, Stage]:
    history, nodes, pods = script.history, len(script.node_rows), len(script.pods)
    episode = Episode(nodes=new_nodes(nodes), pods=script.pods, arrival=np.zeros(0), departure=np.zeros(0))
    world = new_world(episode, seed=seed)
    world.clock["limit_ratio"] = history.limit_ratio
    books, pod_plays, node_plays = new_table(Books, 1), new_table(PodPlay, pods), new_table(NodePlay, nodes)
    books["rate"][0, SECONDS], books["checked"] = 1.0, checked
    books["polled"] = script.events["time"][0] - 60
    node_plays["size"], node_plays["unneeded_since"] = history.node_sizes[script.node_rows], -np.inf
    largest = np.zeros((nodes, 2))
    np.maximum.at(
        largest, script.changes["node"], np.stack([script.changes["cpu"], script.changes["gpus"]], 1)
    )
    cpu, gpus = np.maximum(largest.sum(axis=0), 1)
    pod_plays["size"] = np.minimum(np.maximum(script.pods["cpu"] / cpu, script.pods["gpu"] / CARD / gpus), 1)
    return world, Stage(
        books=books,
        events=script.events,
        changes=script.changes,
        pools=history.pools,
        stories=script.stories,
        pods=pod_plays,
        nodes=node_plays,
        use=script.first_use.copy(),
        tenants=np.full(len(world.state.owners), -1, np.int32),
        new_owner=new_owners(1),
        queue=np.zeros(pods, np.int32),
        order=np.random.default_rng(seed).permutation(nodes).astype(np.int32),
        trial=new_nodes(nodes),
        timeline=np.zeros((len(script.checks), SUMS)),
    )


@kernel
def count_node(books: Books, node: Node, size: float, sign: int) -> None:
    """Add the node to the rates (sign 1), or take it out before it changes (-1)."""
    if node.pod_slots > 0:
        books.rate[PRESENT] += sign
        books.rate[PRESENT + SIZE] += sign * size
        books.rate[POD_TIME] += sign * node.pods
        if node.work_pods > 0:
            books.rate[IN_USE] += sign
            books.rate[IN_USE + SIZE] += sign * size
