"""A recording or snapshot as a priced cluster, for the scenarios with roll-outs and autoscalers."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from podberth_model.cluster.constraints import APART, EVEN, HOST_KEY, SHUN, SPREAD
from podberth_model.cluster.node import CARD, NOWHERE, UNSET_CPU, UNSET_MEMORY
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.spreading import ZONE_SKEW
from podberth_model.compiled import Floats, Ints
from podberth_model.errors import InputError
from podberth_model.recording.reader import segments
from podberth_sim.placement.scenarios.base import PlacementOptions
from podberth_sim.placement.scenarios.bill import Bill, RollOut
from podberth_sim.replay.history import History, controller_of
from podberth_sim.replay.opening import open_history
from podberth_sim.seeds import Purpose, generator
from podberth_sim.traces.m3 import find_m3
from podberth_sim.workloads.clusters import Cluster, Controller, Pool, Rule, Service
from podberth_sim.workloads.lists import NodeList
from podberth_sim.workloads.timelines import Timeline, steady_use
from podberth_sim.workloads.traced import Run, RunningCluster, Trace, grouped, priced_nodes

_SNAPSHOTS = {".json", ".yaml", ".yml"}


class RecordedBill(Bill):
    """`bill`, which can also open a recording or a snapshot."""

    def open(self, trace: Path) -> Trace:
        if not segments(trace) and (_SNAPSHOTS.isdisjoint(trace.suffixes) or find_m3(trace)):
            return super().open(trace)
        if self.options.nodes or self.options.machines:
            raise InputError(f"{trace}: has its own nodes, so --nodes and --machines do not apply")
        history = open_history(trace, PriceList.read(self.options.prices))
        return running_cluster(history) if history.snapshot else _Recorded(_run_of(history))


@dataclass(frozen=True)
class _Recorded:
    run: Run

    def draw(self, rng: np.random.Generator) -> Run:
        return self.run


def running_cluster(history: History) -> RunningCluster:
    """Return the cluster as the recording starts."""
    run = _run_of(history)
    return RunningCluster(run.cluster, run.first_nodes, measured=run.series is not None)


def _pools(history: History) -> tuple[list[Pool], Ints, list[set[int]]]:
    """Return pools of like nodes, each recorded node's place among them, and the selections each is in."""
    there = history.changes[history.changes["pod_slots"] > 0]
    first = there[np.unique(there["node"], return_index=True)[1]]
    nodes = NodeList(
        cpu=first["cpu"],
        memory=first["memory"],
        gpus=first["gpus"],
        card_model=first["card_model"].astype(str),
        price=history.node_prices[first["node"]],
        spot=history.nodes["spot"][first["node"]],
    )
    zones = history.domains[0] if len(history.domains) else np.zeros(len(history.node_names), np.int32)
    columns = zip(priced_nodes(nodes), first["pod_slots"], zones[first["node"]], first["pools"], strict=True)
    tagged = [
        (replace(pool, pod_slots=int(slots), zone=int(zone)), frozenset(history.pools.row(change).tolist()))
        for pool, slots, zone, change in columns
    ]
    pools, rows = grouped(tagged)
    places = np.full(len(history.node_names), NOWHERE, np.int32)
    places[first["node"]] = rows
    return pools, places, [set(selections) for _, selections in dict.fromkeys(tagged)]


def mean_use(history: History) -> Floats:
    """Return what each pod used on average. One that was never sampled uses what it requests."""
    requests = np.stack([history.pods["cpu"], history.pods["memory"]], axis=1)
    sums, counts = np.zeros_like(requests), np.zeros((len(requests), 1))
    for poll in history.polls:
        sums[poll.pods] += poll.pod_use
        counts[poll.pods] += 1
    unsampled = np.where(requests > 0, requests, [UNSET_CPU, UNSET_MEMORY])
    return np.where(counts > 0, sums / np.maximum(counts, 1), unsampled)


def _service(history: History, row: int, selections: list[set[int]]) -> Service:
    pod, life = history.pods[row : row + 1], history.lifecycles[row : row + 1]
    rules = history.profiles.rules.row(life["profile"][0]).reshape(-1, 4).tolist()
    zoned = {(kind, skew) for kind, _, key, skew in rules if key != HOST_KEY}
    owner, on_hosts = (
        controller_of(history.pod_records[row]),
        {rule[0] for rule in rules if rule[2] == HOST_KEY},
    )
    # Version 1 hashes an owner's kind too, but only the pods of Deployments and the like are spread.
    spread = any(kind in (SPREAD, EVEN) for kind, *_ in rules) and owner != "Job"
    controller = Controller.DEPLOYMENT if spread or owner == "ReplicaSet" else Controller.JOB
    own_spreading = (
        Rule.PREFERRED if any(k == SPREAD and skew != ZONE_SKEW for k, skew in zoned) else Rule.NONE
    )
    return Service(
        controller=Controller.STATEFUL_SET if pod["stateful"][0] else controller,
        replicas=0,
        cpu=float(pod["cpu"][0]),
        memory=float(pod["memory"][0]),
        gpus=int(pod["gpu"][0]) // CARD,
        pools=tuple(number for number, each in enumerate(selections) if life["pool"][0] in each),
        over_zones=Rule.REQUIRED if any(kind == EVEN for kind, _ in zoned) else own_spreading,
        apart=Rule.REQUIRED if APART in on_hosts else Rule.PREFERRED if SHUN in on_hosts else Rule.NONE,
        movable=bool(life["movable"][0]),
    )


def _run_of(history: History) -> Run:
    """Pods keep their own times. All nodes that were ever there are there at the start."""
    pools, places, selections = _pools(history)
    pods, lives, use = history.pods, history.lifecycles, mean_use(history)
    lived, early = lives["end"] > lives["arrival"], lives["bound"] <= 0
    alike: defaultdict[tuple[float, ...], list[int]] = defaultdict(list)
    keys = np.array([lives["workload"], lives["pool"], pods["cpu"], pods["memory"], pods["gpu"]]).T.tolist()
    for row in np.flatnonzero(lived & ~pods["daemon"]).tolist():
        alike[tuple(keys[row])].append(row)
    if not alike:
        raise InputError(f"{history.name}: holds only DaemonSet and static pods")
    services = [_service(history, rows[0], selections) for rows in alike.values()]
    timeline = Timeline(services)
    for number, rows in enumerate(alike.values()):
        cpu, memory = use[rows].mean(axis=0).tolist()
        services[number] = replace(
            services[number], replicas=int(early[rows].sum()), used_cpu=cpu, used_memory=memory
        )
        for row in rows:  # A pod that has no node at the start arrives just after it.
            arrival = 0.0 if early[row] else max(float(lives["arrival"][row]), 1e-3)
            timeline.add(number, arrival, float(lives["end"][row]))
    first = [row for rows in alike.values() for row in rows if early[row]]
    daemons, nodes = (
        pods[pods["daemon"] & early],
        max(len(np.unique(lives["node"][pods["daemon"] & early])), 1),
    )
    cluster = Cluster(
        pools=tuple(pools),
        services=tuple(services),
        daemon_pods=len(daemons) // nodes,
        daemon_cpu=float(daemons["cpu"].sum() // nodes),
        daemon_memory=float(daemons["memory"].sum() // nodes),
    )
    series = steady_use(services) if any(poll.samples for poll in history.polls) else None
    return Run(cluster, timeline, history.seconds, series, places[lives["node"][first]])


def predicted_cost(cluster: RunningCluster, policy: str, options: PlacementOptions, seeds: int = 20) -> float:
    """Return the mean hourly cost that `roll-out` ends with."""
    scenario = RollOut(options)
    played, costs = scenario.policy(policy), []
    assert played is not None
    for seed in range(seeds):
        rng = generator(Purpose.EVALUATION, seed)
        episode = scenario.episode_of(rng, cluster.cluster, first_nodes=cluster.first_nodes)
        costs.append(scenario.played(played, episode, seed).metrics["hourly_cost"])
    return float(np.mean(costs))
