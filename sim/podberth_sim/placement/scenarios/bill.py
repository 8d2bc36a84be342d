"""`bill` and `roll-out`: what an ordinary cluster costs, with an autoscaler and on fixed nodes."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from podberth_model.cluster.bill import paid_nodes
from podberth_model.cluster.node import HOT_CPU, HOT_MEMORY
from podberth_model.compiled import Ints, Singles
from podberth_model.errors import InputError
from podberth_model.plan.patience import PATIENCE
from podberth_model.tables.table import read_tables
from podberth_sim.evaluation import Outcome
from podberth_sim.placement.bound import lowest_cost
from podberth_sim.placement.episode import REPACKERS, Episode, Scaler
from podberth_sim.placement.policies import Network, Policy
from podberth_sim.placement.priced import as_seen, priced_episode
from podberth_sim.placement.scenarios.base import (
    Objective,
    PlacementOptions,
    PlacementScenario,
    in_arrival_order,
)
from podberth_sim.placement.world import Total, World, percent
from podberth_sim.progress import counting
from podberth_sim.seeds import Purpose, generator
from podberth_sim.traces import bitbrains
from podberth_sim.traces.azure import is_azure, read_azure
from podberth_sim.traces.lists import read_pods
from podberth_sim.traces.m3 import find_m3, read_m3
from podberth_sim.workloads.clusters import Cluster
from podberth_sim.workloads.draws import log_uniform
from podberth_sim.workloads.lists import TICK_SECONDS
from podberth_sim.workloads.production import OPEN_GPUS, batch_cluster, production_cluster
from podberth_sim.workloads.sizing import tightened
from podberth_sim.workloads.timelines import DAY, HOUR, STEP_SECONDS, days, roll_outs, use_series
from podberth_sim.workloads.traced import WEEK, Arrivals, Run, Trace
from podberth_sim.workloads.untidy import untidy_cluster

SCALERS = {scaler.name.lower().replace("_", "-"): scaler for scaler in Scaler}
_POLICIES = ("kube-default", "most-allocated", "square-root", "untrained", "podberth")
BY_PLACEMENT = tuple(f"{each}+{scaler}" for scaler in ("cluster-autoscaler", "empty") for each in _POLICIES)
BY_SCALER = (
    *(
        f"most-allocated+{each}"
        for each in ("cluster-autoscaler", "karpenter", "karpenter-balanced", "descheduler")
    ),
    "podberth+repack",
)
_REPACKING = re.compile(r"\+repack(-replicas)?(:[^+/]*)?$")  # A scaler may follow, for it to run beside.
CHECK_SECONDS = 60.0
TRACED_NODES = 100
MAX_DAYS = 366
BATCH_SHARE = 0.25  # of generated clusters, which run mostly Jobs
TIGHT_SHARE = 0.25  # of generated training episodes
# A pod that opens an idle GPU node is a dear mistake, and training must meet it often.
TRAINED_OPEN_GPUS = 0.6
# Each scaler's share of training episodes. Karpenter's take ten times as long, and the repacker's twenty.
TRAINED_BESIDE = {
    Scaler.CLUSTER_AUTOSCALER: 0.7,
    Scaler.EMPTY: 0.24,
    Scaler.KARPENTER: 0.02,
    Scaler.REPACK_REPLICAS: 0.04,
}
# The reward is in percent of the bill. These are the prices of the other things that an operator minds.
WAITING_PRICE = 25.0  # for 1% of pod time spent waiting
EVICTION_PRICE = 0.4  # for each eviction in 100 pod-days
GPU_SHARE = 0.6  # Busy GPU nodes would drown the others' signal if they counted by their real cost.
UNSEEN_HEAT = 0.15  # An operator who gives no usage cannot expect the scheduler to keep much room for it.


class _Priced(PlacementScenario):
    q_learning = None
    bills: ClassVar[tuple[Total, Total]]  # what is paid for, and the GPU nodes' part of it
    # Of the hot price. Much heat here comes from requests that no placement mends.
    heat_share: ClassVar[float]

    def cluster(self, rng: np.random.Generator, *, training: bool) -> Cluster:
        nodes = self.options.machines or round(
            log_uniform(rng, 10 if training else 15, 45 if training else 60)
        )
        return production_cluster(rng, nodes, open_gpus=TRAINED_OPEN_GPUS if training else OPEN_GPUS)

    def hidden(self, rng: np.random.Generator, episode: Episode, *, training: bool) -> Episode:
        """Hide prices and usage as the flags say. Training does so at random, and lets usage fail midway."""
        prices, until = not self.options.no_prices, -1.0 if self.options.no_usage else math.inf
        if training:
            failure = rng.choice([-1.0, rng.uniform(0, episode.end), math.inf], p=[0.33, 0.07, 0.6])
            prices, until = prices and rng.random() < 0.65, min(until, failure)
        return as_seen(episode, prices=prices, usage_until=until)

    def played(self, policy: Policy, episode: Episode, seed: int) -> Outcome:
        return self.outcome(episode, policy.serve(episode, seed))

    def reward(self, episode: Episode, world: World, objective: Objective) -> float:
        total = world.total
        paid, for_gpus = (total[part] / total[Total.SECONDS] for part in self.bills)
        first = np.where(episode.nodes["pod_slots"] > 0, episode.node_prices, 0)
        gpus_first = float(first[episode.nodes["gpus"] > 0].sum())
        cost = math.log(
            (paid - for_gpus + GPU_SHARE * for_gpus) / (np.sum(first) - (1 - GPU_SHARE) * gpus_first)
        )
        heat = percent(total, Total.NEARLY_HOT_PODS, Total.JUDGED_PODS)
        heat += percent(total, Total.OVERLOAD, Total.JUDGED_PODS) * 4
        heat *= (
            self.heat_share * objective.hot_price * (1 if episode.usage_until >= episode.end else UNSEEN_HEAT)
        )
        # A few clusters are hot or full whatever is done, and must not outweigh all the others.
        harm = heat + WAITING_PRICE * percent(total, Total.WAITING_PODS, Total.WORK_PODS)
        return float(-100 * cost - 30 * math.log1p(harm / 30) - EVICTION_PRICE * _evictions(world))


def _usage_beside(file: Path) -> list[Singles]:
    """Return the series of a folder `bitbrains` beside the trace's folder, as use over requests."""
    folder = file.resolve().parent.parent / "bitbrains"
    if not folder.exists():
        return []
    machines = bitbrains.machines_of(counting(read_tables(folder, bitbrains.COLUMNS), "Reading VMs"), folder)
    sizes = (np.array([each.cpu, each.memory], np.float32) for each in machines)
    return [each.use * bitbrains.LIMIT_RATIO / size for each, size in zip(machines, sizes, strict=True)]


def _evictions(world: World) -> float:
    return float(100 * world.clock["displaced"][0] / max(world.total[Total.WORK_PODS] / DAY, 1e-9))


def _under_count(world: World) -> float:
    """An evicted pod is missing while its replacement waits for a node, and then while that starts."""
    seconds = world.total[Total.EVICTED_PODS] + STEP_SECONDS * world.clock["stopped"][0]
    return float(100 * seconds / 60 / max(world.total[Total.WORK_PODS] / DAY, 1e-9))


@dataclass(frozen=True)
class Scaled(Policy):
    placement: Policy
    scaler: Scaler
    patience: float = PATIENCE
    beside: Scaler = Scaler.EMPTY

    @property
    def folder(self) -> Path | None:
        return getattr(self.placement, "folder", None)


class Bill(_Priced):
    """Seven days with an autoscaler, of which the first is not scored."""

    name = "bill"
    takes = frozenset(
        {"trace", "nodes", "prices", "machines", "no_prices", "no_usage", "min_on_demand", "tight_requests"}
    )
    policies = tuple(dict.fromkeys((*BY_SCALER, *BY_PLACEMENT)))
    seeds = 20
    training_share = 6.0
    bills = Total.PRICE, Total.GPU_PRICE
    heat_share = 0.12

    def __init__(self, options: PlacementOptions, *, training: bool = False) -> None:
        super().__init__(options)
        if options.nodes and not options.trace:
            raise InputError("bill: --nodes needs --trace; a generated cluster has its own nodes")
        if options.tight_requests and options.trace:
            raise InputError("bill: --tight-requests needs a generated cluster; a trace has its own requests")
        self.trace = self.open(options.trace) if options.trace else None

    def open(self, trace: Path) -> Trace:
        options = self.options
        if options.prices and not options.nodes:
            raise InputError("--prices needs --nodes, unless the trace is a recording or a snapshot")
        if file := find_m3(trace):
            if options.nodes or options.machines:
                raise InputError(f"{trace}: has its own nodes, so --nodes and --machines do not apply")
            return replace(read_m3(file), copied=_usage_beside(file))
        if sampled := is_azure(trace):
            pods = read_azure(trace)
        else:
            pods = in_arrival_order(read_pods(trace), trace, None)
        if pods.arrival is not None and pods.arrival.max() > MAX_DAYS * DAY:
            raise InputError(f"{trace}: spans more than the limit of {MAX_DAYS} days")
        if pods.gpu.any() and not options.nodes:
            raise InputError(f"{trace}: has GPU pods, so give the node list with --nodes")
        return Arrivals(pods, options.read_nodes(), options.machines or TRACED_NODES, sampled)

    def policy(self, text: str) -> Scaled:
        placement, plus, scaler = text.rpartition("+")
        if _REPACKING.search(placement) and scaler in SCALERS and SCALERS[scaler] not in REPACKERS:
            return replace(self.policy(placement), beside=SCALERS[scaler])
        if plus and SCALERS.get(scaler) is Scaler.EXPANDER:
            raise InputError(
                f"policy {text}: the expander runs beside a repacker, as in podberth+repack+expander"
            )
        if not plus or Path(text).is_dir():
            placement, scaler = text, "empty"
        scaler, colon, minutes = scaler.partition(":")
        if scaler not in SCALERS:
            raise InputError(f"policy {text}: the scaler must be one of {', '.join(SCALERS)}")
        found, repacks = super().policy(placement), SCALERS[scaler] in REPACKERS
        assert found is not None
        if repacks and (not isinstance(found, Network) or found.ablation):
            raise InputError(f"policy {text}: {scaler} plans with a model, so it needs one before the +")
        if colon and not (repacks and minutes.replace(".", "", 1).isdecimal()):
            raise InputError(f"policy {text}: only repack takes a setting, which is its patience in minutes")
        patience = 60 * float(minutes) if colon else PATIENCE
        return Scaled(found, SCALERS[scaler], patience, Scaler.EXPANDER if repacks else Scaler.EMPTY)

    def episode(self, rng: np.random.Generator, *, training: bool = False) -> Episode:
        # Training plays a shorter time, in which services roll more often and usage is polled less.
        end, pace, stride = (1.75 * DAY, 3.0, 4) if training and not self.trace else (WEEK, 1.0, 1)
        if self.trace:
            run = self.trace.draw(rng)
        else:
            cluster = self.cluster(rng, training=training)
            cluster = batch_cluster(rng, cluster) if rng.random() < BATCH_SHARE else cluster
            cluster = untidy_cluster(rng, cluster)
            series = use_series(rng, cluster.services, round(end / TICK_SECONDS), steady=False)
            if self.options.tight_requests or (training and rng.random() < TIGHT_SHARE):
                cluster = tightened(cluster, series)
            run = Run(cluster, days(rng, cluster.services, end, pace), end, series[:, ::stride].copy())
        episode = priced_episode(
            run.cluster,
            run.timeline,
            series=run.series,
            polls=np.zeros(0) if run.series is None else np.arange(1, run.seconds, stride * TICK_SECONDS),
            checks=np.arange(CHECK_SECONDS, max(run.seconds, 2 * CHECK_SECONDS) + 1, CHECK_SECONDS),
            scored_from=min(DAY / pace, run.seconds / 5),
            grows=True,
            first_nodes=run.first_nodes,
            seed=int(rng.integers(2**31)),
        )
        scaler = (
            rng.choice(list(TRAINED_BESIDE), p=list(TRAINED_BESIDE.values())) if training else Scaler.EMPTY
        )
        episode.pods["min_on_demand"] = self.options.min_on_demand
        episode = self.hidden(rng, episode, training=training)
        return replace(episode, scaler=Scaler(scaler), beside=Scaler.EXPANDER)

    def run(self, policy: Policy | None, seed: int) -> Outcome:
        assert isinstance(policy, Scaled)
        episode = self.episode(generator(Purpose.EVALUATION, seed))
        episode = replace(episode, scaler=policy.scaler, patience=policy.patience, beside=policy.beside)
        return self.played(policy.placement, episode, seed)

    def outcome(self, episode: Episode, world: World) -> Outcome:
        total = world.total
        cost = total[Total.PRICE] / total[Total.SECONDS]
        metrics = {
            "hourly_cost": cost,
            "cost_over_bound": cost / max(lowest_cost(episode), 1e-9),
            "evictions_per_100_pod_days": _evictions(world),
            "under_count_minutes_per_100_pod_days": _under_count(world),
            "hot_pod_time_pct": percent(total, Total.HOT_PODS, Total.JUDGED_PODS),
            "pending_pod_hours": total[Total.WAITING_PODS] / HOUR,
        }
        return Outcome({name: float(value) for name, value in metrics.items()})


class RollOut(_Priced):
    """On fixed nodes, every Deployment rolls, scales out and in, and rolls again. The demo plays it live."""

    name = "roll-out"
    takes = frozenset({"machines", "no_prices", "no_usage"})
    policies = _POLICIES
    seeds = 50
    training_share = 6.0
    bills = Total.PAID_PRICE, Total.PAID_GPU_PRICE
    heat_share = 0.3

    def episode(self, rng: np.random.Generator, *, training: bool = False) -> Episode:
        return self.episode_of(rng, self.cluster(rng, training=training), training=training)

    def episode_of(
        self,
        rng: np.random.Generator,
        cluster: Cluster,
        *,
        training: bool = False,
        first_nodes: Ints | None = None,
    ) -> Episode:
        timeline = roll_outs(rng, cluster.services, together=not training or rng.random() < 0.5)
        polls = np.arange(1, 7 * HOUR, 2 * TICK_SECONDS)
        # A trial takes minutes, in which Podberth learns little of each owner. Real roll-outs take days.
        pace = log_uniform(rng, 0.003, 1) if training else 0.005
        timeline.arrival, timeline.end = ([pace * t for t in ts] for ts in (timeline.arrival, timeline.end))
        episode = priced_episode(
            cluster,
            timeline,
            series=use_series(rng, cluster.services, len(polls), steady=not training or rng.random() < 0.5),
            polls=pace * polls,
            checks=np.array([pace * 7 * HOUR]),
            scored_from=pace * 1.4 * HOUR,
            grows=False,
            first_nodes=first_nodes,
            seed=int(rng.integers(2**31)),
        )
        return self.hidden(rng, episode, training=training)

    def run(self, policy: Policy | None, seed: int) -> Outcome:
        assert policy is not None
        return self.played(policy, self.episode(generator(Purpose.EVALUATION, seed)), seed)

    def outcome(self, episode: Episode, world: World) -> Outcome:
        """The cluster at the end. GPU nodes count only where no GPU is taken, since Jobs hold the others."""
        nodes, totals = world.state.nodes, world.nodes
        hot = (totals["cpu"] > HOT_CPU * nodes["cpu"]) | (totals["memory"] > HOT_MEMORY * nodes["memory"])
        counted = paid_nodes(nodes) & (nodes["idle_cards"] == nodes["gpus"])
        metrics = {
            "hourly_cost": totals["price"] @ counted,
            "nodes_in_use": counted.sum(),
            "hot_nodes": hot.sum(),
            "pending_pods": world.clock["rate"][0, Total.WAITING_PODS],
        }
        return Outcome({name: float(value) for name, value in metrics.items()})
