"""Turns an ordinary cluster and its timeline into an episode that starts as the stock scheduler left it."""

from dataclasses import replace
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from podberth_model.cluster.node import Node
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.state import absent, open_nodes
from podberth_model.cluster.tables import compile_facts, numbered
from podberth_model.compiled import Flags, Floats, Ints, Singles, Table, new_table
from podberth_sim.placement.baselines import KUBE_DEFAULT
from podberth_sim.placement.episode import (
    WAIT,
    Episode,
    Kind,
    NodeChange,
    changes_to,
    cluster_shares,
    events_until,
    new_lifecycles,
    set_scored,
)
from podberth_sim.placement.policies import Baseline
from podberth_sim.workloads.clusters import Cluster, Controller
from podberth_sim.workloads.lists import Usage
from podberth_sim.workloads.timelines import Timeline


def startable_nodes(
    started: Table[Node], present: Flags, pods: ArrayLike, cpu: ArrayLike, memory: ArrayLike
) -> tuple[Table[Node], Table[NodeChange]]:
    """Return the nodes at the start, and a change that adds each and then one that removes each.

    Their DaemonSets have so many pods, which request this much.
    """
    started["pods"] = pods
    started["cpu_requested"] = started["daemon_cpu"] = cpu
    started["memory_requested"] = started["daemon_memory"] = memory
    open_nodes(started)
    nodes, changes = absent(started), new_table(NodeChange, 2 * len(started))
    changes[: len(nodes)], changes[len(nodes) :] = changes_to(started), changes_to(nodes)
    changes["pools"][len(nodes) :] = len(nodes)
    nodes["extended"], nodes["card_model"] = started["extended"], started["card_model"]  # for a scaler to see
    nodes[present] = started[present]
    return nodes, changes


def _kinds(cluster: Cluster, timeline: Timeline) -> list[tuple[int, int, tuple[int, ...]]]:
    """Return each pod's revision, service and pools."""
    created = [count() for _ in cluster.services]
    return [
        (revision, app, cluster.services[app].pools_of(next(created[app]), cluster.pools))
        for app, revision in zip(timeline.service, timeline.revision, strict=True)
    ]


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
    sizes = [pool.most if grows and not pool.fixed else pool.count for pool in pools]
    pool_of = np.repeat(np.arange(len(pools), dtype=np.int32), sizes)
    present = np.concatenate([np.arange(size) < pool.count for size, pool in zip(sizes, pools, strict=True)])
    order = np.argsort(timeline.arrival, kind="stable")
    service_of, kinds = np.array(timeline.service)[order], _kinds(cluster, timeline)
    numbers = numbered(sorted(set(kinds)))
    kind_of = np.array([numbers[kind] for kind in kinds])[order]
    selections = dict.fromkeys((*(service.pools for service in services), *(rows for *_, rows in numbers)))
    within = [tuple(str(rows) for rows in selections if row in rows) for row in range(len(pools))]
    tables = compile_facts(
        [pools[pool].node(str(row), within[pool]) for row, pool in enumerate(pool_of.tolist())],
        [services[app].pod(str(app), f"/{own}", rows) for own, app, rows in numbers],
        PriceList(),
    )
    daemons = cluster.daemon_pods, cluster.daemon_cpu, cluster.daemon_memory
    nodes, changes = startable_nodes(tables.nodes, present, *daemons)
    pods, lifecycles = tables.pods[kind_of], new_lifecycles(tables, kind_of)
    pods["owner"] = lifecycles["workload"] = service_of
    lifecycles["arrival"], lifecycles["end"] = np.array([timeline.arrival, timeline.end])[:, order]
    lifecycles["budget"] = np.array([service.budget for service in services])[service_of]
    lifecycles["replica"] = np.array([each.controller is Controller.DEPLOYMENT for each in services])[
        service_of
    ]
    lifecycles["size"] = cluster_shares(pods, cpu=nodes["cpu"].sum(), gpus=nodes["gpus"].sum())

    times = {
        Kind.END: lifecycles["end"],
        Kind.POLL: polls,
        Kind.ARRIVE: lifecycles["arrival"],
        Kind.CHECK: checks,
    }
    events = events_until(times, checks[-1])
    set_scored(events, np.maximum(events["time"] - scored_from, 0))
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
        pools=tables.pools.with_empty_row(),
        domains=tables.domains,
        profiles=tables.profiles,
        services=[service.pod(str(app), "") for app, service in enumerate(services)],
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
    if not prices:
        nodes["listed"], nodes["price"] = False, 0.0
    open_nodes(nodes)
    return replace(episode, nodes=nodes, usage_until=usage_until)
