"""A recording or snapshot as a priced cluster, for the scenarios with roll-outs and autoscalers."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as changed

from podberth_model.cluster.facts import FOR_EVER, HOST, Demand, Pod
from podberth_model.cluster.node import NOWHERE, UNSET_CPU, UNSET_MEMORY
from podberth_model.cluster.offers import Offer, offers_of
from podberth_model.cluster.price_file import read_prices
from podberth_model.cluster.price_list import SPOT
from podberth_model.cluster.rules import Judge, Mover, Scope
from podberth_model.cluster.tables import numbered
from podberth_model.compiled import Floats, Ints
from podberth_model.errors import InputError
from podberth_model.recording.reader import segments
from podberth_sim.placement.scenarios.base import PlacementOptions
from podberth_sim.placement.scenarios.bill import Bill, RollOut
from podberth_sim.replay.history import History
from podberth_sim.replay.opening import open_history
from podberth_sim.seeds import Purpose, generator
from podberth_sim.traces.m3 import find_m3
from podberth_sim.workloads.clusters import Cluster, Controller, Pool, Rule, Service
from podberth_sim.workloads.timelines import Timeline, steady_use
from podberth_sim.workloads.traced import Run, RunningCluster, Trace

_SNAPSHOTS = {".json", ".yaml", ".yml"}


class RecordedBill(Bill):
    """`bill`, which can also open a recording or a snapshot."""

    def open(self, trace: Path) -> Trace:
        if not segments(trace) and (_SNAPSHOTS.isdisjoint(trace.suffixes) or find_m3(trace)):
            return super().open(trace)
        if self.options.nodes or self.options.machines:
            raise InputError(f"{trace}: has its own nodes, so --nodes and --machines do not apply")
        history = open_history(trace, read_prices(self.options.prices))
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


def _pools(history: History) -> tuple[list[Pool], Ints, list[Offer]]:
    """Return a pool for each kind of node, each recorded node's place among their nodes, and the kinds."""
    rows = {name: row for row, name in enumerate(history.node_names)}
    nodes = zip(
        history.node_records, history.node_prices.tolist(), history.nodes["fixed"].tolist(), strict=True
    )
    offers = offers_of(
        changed(node, price=price, kept="fixed" if fixed else "")
        for node, price, fixed in nodes
        if node.pod_slots
    )
    zones, places = numbered(offer.template.zone for offer in offers), np.full(len(rows), NOWHERE, np.int32)
    pools = [
        Pool(
            instance_type=node.instance_type,
            cpu=node.room.cpu,
            memory=node.room.memory,
            gpus=node.room.gpus,
            pod_slots=node.pod_slots,
            price=node.price or 0.0,
            spot=node.capacity_type == SPOT,
            zone=zones[node.zone],
            count=len(names),
            most=2 * len(names) + 1,
            fixed=bool(node.kept),
        )
        for node, names in offers
    ]
    order = [rows[name] for offer in offers for name in offer.nodes]
    places[order] = np.arange(len(order))
    return pools, places, offers


def mean_use(history: History) -> Floats:
    """Return what each pod used on average. One that was never sampled uses what it requests."""
    requests = np.stack([history.pods["cpu"], history.pods["memory"]], axis=1)
    sums, counts = np.zeros_like(requests), np.zeros((len(requests), 1))
    for poll in history.polls:
        sums[poll.pods] += poll.pod_use
        counts[poll.pods] += 1
    unsampled = np.where(requests > 0, requests, [UNSET_CPU, UNSET_MEMORY])
    return np.where(counts > 0, sums / np.maximum(counts, 1), unsampled)


def _service(pod: Pod, offers: list[Offer], judge: Judge) -> Service:
    on_hosts = {rule.demand for rule in pod.rules if rule.key == HOST}
    zoned = {rule.demand for rule in pod.rules if rule.key != HOST and not rule.default}
    # Version 1 hashes an owner's kind too, but only the pods of Deployments and the like are spread.
    spread = (
        any(rule.demand in (Demand.SPREAD, Demand.EVEN) for rule in pod.rules) and pod.controller != "Job"
    )
    controller = Controller.DEPLOYMENT if spread or pod.controller == "ReplicaSet" else Controller.JOB
    hold = judge.hold(pod, Mover.KARPENTER)
    return Service(
        controller=Controller.STATEFUL_SET if pod.controller == "StatefulSet" else controller,
        replicas=0,
        cpu=pod.requests.cpu,
        memory=pod.requests.memory,
        gpus=pod.requests.gpus,
        pools=tuple(row for row, (node, _) in enumerate(offers) if not pod.pool or pod.pool in node.pools),
        over_zones=Rule.of(Demand.SPREAD in zoned, required=Demand.EVEN in zoned),
        apart=Rule.of(Demand.SHUN in on_hosts, required=Demand.APART in on_hosts),
        # The week has other times than the recording, and knows nothing of its budgets and nodes.
        movable=bool(pod.owner) and (hold is None or hold.rule == "do-not-disrupt"),
        like=changed(pod, protected_until=FOR_EVER if hold else 0, terminating=False),
    )


def _run_of(history: History) -> Run:
    """Pods keep their own times. All nodes that were ever there are there at the start."""
    pools, places, offers = _pools(history)
    pods, lives, use = history.pods, history.lifecycles, mean_use(history)
    lived, early = lives["end"] > lives["arrival"], lives["bound"] <= 0
    alike: defaultdict[tuple[float, ...], list[int]] = defaultdict(list)
    keys = np.array([lives["workload"], lives["pool"], pods["cpu"], pods["memory"], pods["gpu"]]).T.tolist()
    for row in np.flatnonzero(lived & ~pods["daemon"]).tolist():
        alike[tuple(keys[row])].append(row)
    if not alike:
        raise InputError(f"{history.name}: holds only DaemonSet and static pods")
    judge = Judge(history.present._replace(nodes=history.node_records), Scope())
    services = [_service(history.pod_records[rows[0]], offers, judge) for rows in alike.values()]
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
