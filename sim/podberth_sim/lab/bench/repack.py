"""How long the repacker's plans take, and how far they are from a solver's optimum."""

import json
import random
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from podberth_model.cluster.price_list import PRICE_ANNOTATION
from podberth_model.commands import PODBERTH
from podberth_model.compiled import Floats
from podberth_sim.lab.bench import fleet
from podberth_sim.lab.bench.replay import NODES, PODS, Replay
from podberth_sim.lab.bench.servers import peak_mebibytes
from podberth_sim.lab.controlplane import Object, node, owned_by, pod, wait_for
from podberth_sim.lab.controlplane.credentials import write_kubeconfig
from podberth_sim.lab.controlplane.extender import start_server
from podberth_sim.lab.controlplane.processes import ProcessGroup, clean_environment
from podberth_sim.lab.controlplane.waiting import START_SECONDS
from podberth_sim.progress import counting
from podberth_sim.seeds import Purpose, generator
from podberth_sim.workloads.clusters import Service
from podberth_sim.workloads.production import mixed_pools, production_cluster

SMALL_NODES = 14
SOLVER_SECONDS = 20
_PLANS = 3
_PLANNED = "moves", "nodes"


@dataclass(frozen=True)
class Speed:
    nodes: int
    pods: int
    moves: int
    started: int  # nodes
    seconds: float  # from the snapshot to the finished plan
    mebibytes: float  # the repacker's peak


@dataclass(frozen=True)
class Gap:
    """Hourly costs."""

    before: float
    planned: float
    optimum: float  # If the solver's time ran out, its lower bound.


@dataclass(frozen=True)
class Plans:
    speeds: list[Speed]
    gaps: list[Gap]


def measure(*, sizes: list[int], clusters: int) -> Plans:
    speeds = list(counting(map(_speed, sizes), "Timing plans", len(sizes)))
    return Plans(speeds, list(counting(map(_gap, range(clusters)), "Solving small clusters", clusters)))


@contextmanager
def _served() -> Iterator[tuple[Replay, ProcessGroup, Path]]:
    with closing(Replay()) as replay, closing(ProcessGroup()) as group:
        yield replay, group, write_kubeconfig(group.folder / "kubeconfig", {"server": replay.url}, user={})


def _speed(nodes: int) -> Speed:
    """The pods are scattered over half-empty nodes, so about half must move. Cheap nodes may be started."""
    members = list(fleet.members(nodes, random.Random(0)))
    with _served() as (replay, group, kubeconfig):
        replay.set_list(NODES, map(fleet.node_json, range(nodes)))
        replay.set_list(PODS, map(fleet.pod_json, members))
        (prices := group.folder / "prices.csv").write_text(fleet.PRICES)
        flags = f"--kubeconfig={kubeconfig}", f"--prices={prices}", "--start-nodes", "--interval=1"
        command = [*PODBERTH, "repack", *flags]
        repacker = start_server(group, command, env=clean_environment(), flag="--metrics-port")
        times = "podberth_repack_plan_duration_seconds"
        wait_for(
            lambda: repacker.metric(f"{times}_count") >= _PLANS, "the plans", timeout=_PLANS * START_SECONDS
        )
        seconds = repacker.metric(f"{times}_sum") / repacker.metric(f"{times}_count")
        moves, started = (round(repacker.metric(f"podberth_repack_planned_{each}")) for each in _PLANNED)
        peak = peak_mebibytes(repacker.process)
        return Speed(nodes, len(members), moves, started, seconds, peak)


def _gap(seed: int) -> Gap:
    """Only requests, pod slots and the floor count, since those are all that the solver is told."""
    rng, services = generator(Purpose.EVALUATION, seed), list[Service]()
    while not services:  # In a few clusters no pod has requests.
        cluster = production_cluster(rng, SMALL_NODES, pools=(pools := mixed_pools(rng, SMALL_NODES, 8, 1)))
        services = [each for each in cluster.services if each.cpu and not each.gpus]
    machines = [pool for pool in pools for _ in range(pool.count)]
    room = np.array([(each.cpu, each.memory, each.pod_slots) for each in machines], float)
    requests, free = np.array([(each.cpu, each.memory, 1) for each in services]), room.copy()
    placed, pods = np.zeros((len(machines), len(services))), list[Object]()
    for number, service in enumerate(services):
        for _ in range(service.replicas):
            left = ((free - requests[number]) / room).min(axis=1)
            if left.max() >= 0:
                free[left.argmax()] -= requests[number]
                placed[left.argmax(), number] += 1
                pods.append(_pod(len(pods), f"app-{number}", f"node-{left.argmax()}", requests[number]))
    nodes = [
        node(f"node-{n}", cpu=m.cpu / 1000, memory=m.memory, pods=m.pod_slots) for n, m in enumerate(machines)
    ]
    for item, machine in zip(nodes, machines, strict=True):
        item["metadata"] |= {
            "uid": item["metadata"]["name"],
            "annotations": {PRICE_ANNOTATION: str(machine.price)},
        }
    with _served() as (replay, _, kubeconfig):
        replay.set_list(NODES, map(msgspec.json.encode, nodes))
        replay.set_list(PODS, map(msgspec.json.encode, pods))
        command = [
            *PODBERTH,
            "repack",
            "plan",
            f"--kubeconfig={kubeconfig}",
            "--move-single-replicas",
            "--json",
        ]
        plan = json.loads(
            subprocess.run(command, env=clean_environment(), capture_output=True, check=True).stdout
        )
    optimum = cheapest_nodes(np.array([each.price for each in machines]), room, requests, placed)
    return Gap(plan["hourly_cost_before"], plan["hourly_cost_after"], optimum)


def _pod(number: int, app: str, on: str, requests: Floats) -> Object:
    owner = owned_by("ReplicaSet", app)
    item = pod(f"pod-{number}", cpu=requests[0] / 1000, memory=requests[1], owner=owner, nodeName=on)
    item["metadata"]["uid"] = f"pod-{number}"
    return item | {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


def cheapest_nodes(prices: Floats, room: Floats, requests: Floats, placed: Floats) -> float:
    """The variables are whether each node is in use, and then each node's count of each service's pods."""
    from scipy.optimize import LinearConstraint, milp  # Slow to import, and every command loads this file.

    (nodes, services), replicas = placed.shape, placed.sum(axis=0)
    rules = [
        LinearConstraint(
            np.hstack([np.zeros((services, nodes)), np.tile(np.eye(services), nodes)]), replicas, replicas
        )
    ]
    for asked, held in zip(requests.T, room.T, strict=True):
        rules.append(LinearConstraint(np.hstack([-np.eye(nodes), np.kron(np.diag(1 / held), asked)]), ub=0))
    # Like nodes are used in order, which spares the solver most of its search.
    twins = np.flatnonzero((prices[1:] == prices[:-1]) & (room[1:] == room[:-1]).all(axis=1))
    steps = np.eye(nodes, nodes * (1 + services))
    rules.append(LinearConstraint(steps[twins] - steps[twins + 1], lb=0))
    costs = np.append(prices, np.zeros(nodes * services))
    most = np.append(np.ones(nodes), np.tile(replicas - (placed.max(axis=0) < replicas), nodes))
    found = milp(
        costs, integrality=1, bounds=(0, most), constraints=rules, options={"time_limit": SOLVER_SECONDS}
    )
    return float(found.mip_dual_bound)
