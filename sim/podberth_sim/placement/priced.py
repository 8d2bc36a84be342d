"""Turns an ordinary cluster and its timeline into an episode that starts as the stock scheduler left it."""

from dataclasses import replace

import numpy as np

from podberth_model.cluster.constraints import APART, EVEN, HOST_KEY, SHUN, SPREAD, Lists, Profiles
from podberth_model.cluster.node import CARD, NOWHERE, Node
from podberth_model.cluster.spreading import HOST_SKEW, ZONE_SKEW
from podberth_model.cluster.state import new_nodes, new_pods, open_nodes
from podberth_model.compiled import Flags, Floats, Ints, Singles, Table, new_table
from podberth_sim.placement.baselines import KUBE_DEFAULT
from podberth_sim.placement.episode import (
    WAIT,
    Episode,
    Kind,
    Lifecycle,
    NodeChange,
    cluster_shares,
    list_events,
    set_scored,
)
from podberth_sim.placement.policies import Baseline
from podberth_sim.workloads.clusters import Cluster, Controller, Rule, Service
from podberth_sim.workloads.lists import Usage
from podberth_sim.workloads.timelines import Timeline

_ZONE_KEY = 1
_CAPACITY = ("cpu", "memory", "gpus", "pod_slots")


def _rules(service: Service, app: int, revision: int) -> list[int]:
    """`app` is the group of all the service's pods, and `revision` that of one ReplicaSet's."""
    if service.controller is Controller.JOB:
        return []
    spreading = {
        Rule.NONE: [SPREAD, revision, HOST_KEY, HOST_SKEW, SPREAD, revision, _ZONE_KEY, ZONE_SKEW],
        Rule.PREFERRED: [SPREAD, app, _ZONE_KEY, 1],
        Rule.REQUIRED: [EVEN, app, _ZONE_KEY, 1],
    }[service.over_zones]
    apart = {
        Rule.NONE: [],
        Rule.PREFERRED: [SHUN, app, HOST_KEY, 1],
        Rule.REQUIRED: [APART, app, HOST_KEY, 1],
    }
    return spreading + apart[service.apart]


def _nodes(cluster: Cluster, pool_of: Ints, present: Flags) -> tuple[Table[Node], Table[NodeChange]]:
    nodes, changes = new_nodes(len(pool_of)), new_table(NodeChange, 2 * len(pool_of))
    changes["node"], changes["pools"] = np.tile(np.arange(len(nodes)), 2), len(cluster.pools)
    changes["pools"][: len(nodes)] = pool_of
    for column in (*_CAPACITY, "price", "spot"):
        nodes[column] = np.array([getattr(pool, column) for pool in cluster.pools])[pool_of]
    for column in _CAPACITY:
        changes[column][: len(nodes)] = nodes[column]
        nodes[column] = nodes[column] * present
    nodes["idle_cards"], nodes["listed"], nodes["pods"] = nodes["gpus"], True, cluster.daemon_pods
    nodes["cpu_requested"] = nodes["daemon_cpu"] = cluster.daemon_cpu
    nodes["memory_requested"] = nodes["daemon_memory"] = cluster.daemon_memory
    open_nodes(nodes)
    return nodes, changes


def priced_episode(
    cluster: Cluster,
    timeline: Timeline,
    *,
    series: Singles | None,
    polls: Floats,
    checks: Floats,
    scored_from: float,
    grows: bool,
    first_nodes: Ints | None = None,
    seed: int = 0,
) -> Episode:
    """The last check ends it. With `grows`, each pool has rows for as many nodes as it may have.

    `first_nodes` says where the first pods really ran, counting only the nodes that are there at the start.
    """
    services, pools = cluster.services, cluster.pools
    sizes = [pool.most if grows else pool.count for pool in pools]
    pool_of = np.repeat(np.arange(len(pools), dtype=np.int32), sizes)
    present = np.concatenate([np.arange(size) < pool.count for size, pool in zip(sizes, pools, strict=True)])
    nodes, changes = _nodes(cluster, pool_of, present)

    order = np.argsort(timeline.arrival, kind="stable")
    service_of, revision = np.array(timeline.service)[order], np.array(timeline.revision)[order]
    selections = {rows: number for number, rows in enumerate(dict.fromkeys(s.pools for s in services), 1)}
    pods, lifecycles = new_pods(len(order)), new_table(Lifecycle, len(order))
    columns = [(s.cpu, s.memory, s.gpus * CARD, s.movable, s.budget, selections[s.pools]) for s in services]
    cpu, memory, gpu, movable, budget, selection = np.array(columns)[service_of].T
    controller = np.array([service.controller for service in services])[service_of]
    stateful, replica = controller == Controller.STATEFUL_SET, controller == Controller.DEPLOYMENT
    pods["cpu"], pods["memory"], pods["gpu"], pods["stateful"] = cpu, memory, gpu, stateful
    pods["revision"] = revision + 1
    pods["owner"] = lifecycles["workload"] = service_of
    lifecycles["arrival"], lifecycles["end"] = np.array([timeline.arrival, timeline.end])[:, order]
    lifecycles["bound"], lifecycles["node"], lifecycles["pool"] = np.inf, NOWHERE, selection
    lifecycles["movable"], lifecycles["budget"], lifecycles["replica"] = movable, budget, replica
    lifecycles["size"] = cluster_shares(pods, cpu=nodes["cpu"].sum(), gpus=nodes["gpus"].sum())
    _, firsts, lifecycles["profile"] = np.unique(revision, return_index=True, return_inverse=True)
    groups = [[len(services) + number, app] for number, app in enumerate(service_of[firsts].tolist())]

    times = {
        Kind.END: lifecycles["end"],
        Kind.POLL: polls,
        Kind.ARRIVE: lifecycles["arrival"],
        Kind.CHECK: checks,
    }
    events = list_events(times)
    events = events[
        np.lexsort((events["kind"], events["time"]))[: np.count_nonzero(events["time"] <= checks[-1])]
    ]
    set_scored(events, np.maximum(events["time"] - scored_from, 0))
    allowed = [
        [0, *(number for rows, number in selections.items() if row in rows)] for row in range(len(pools))
    ]
    episode = Episode(
        nodes=nodes,
        pods=pods,
        lifecycles=lifecycles,
        events=events,
        refusal=WAIT,
        scored_from=scored_from,
        end=float(checks[-1]),
        usage=None if series is None else Usage(series=series, of_pod=service_of.astype(np.int32)),
        node_prices=nodes["price"].copy(),
        node_pools=pool_of,
        changes=changes,
        pools=Lists.of([*allowed, []]),
        domains=np.array([[pools[row].zone + 1 for row in pool_of]], np.int32),
        profiles=Profiles(
            Lists.of([_rules(services[app], app, own) for own, app in groups]), Lists.of(groups)
        ),
        shuffled=True,
    )
    if first_nodes is not None:
        return episode.starting_with(
            np.stack([np.flatnonzero(present)[first_nodes], 0 * first_nodes], axis=1)
        )
    start = replace(episode, events=events[: max(np.count_nonzero(events["time"] <= 0), 1)])
    first = np.count_nonzero(lifecycles["arrival"] <= 0)
    return episode.starting_with(Baseline(KUBE_DEFAULT).play(start, seed=seed).chosen[:first])


def as_seen(episode: Episode, *, prices: bool, usage_until: float) -> Episode:
    """Return the episode with its prices or its usage hidden from the policy. Both still score it."""
    nodes = episode.nodes.copy()
    nodes["listed"] &= prices
    nodes["price"] *= prices
    open_nodes(nodes)
    return replace(episode, nodes=nodes, usage_until=usage_until)
