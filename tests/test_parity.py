"""The simulator and the server, given the same nodes and pods, choose the same nodes."""

import math
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from podberth_model.cluster.node import CARD, NOWHERE
from podberth_model.network.torchscript import ScriptedNetwork
from podberth_model.network.weights import Weights
from podberth_scheduler.state import usage as usage_module
from podberth_sim.controlplane import owned_by
from podberth_sim.placement.episode import fill_episode, timed_episode
from podberth_sim.placement.policies import Network
from podberth_sim.workloads.lists import GIB, POD_SLOTS, TICK_SECONDS, NodeList, PodList, Usage
from tests.scheduler.rig import REQUIRED, Rig, node, node_sample, pod, pod_sample, shipped_model

PRODUCT = "nvidia.com/gpu.product"
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}


@pytest.fixture(params=[None, *((units, seed) for units in (12, 24) for seed in range(4))], ids=str)
def network(request):
    """Random weights make every feature matter, whatever the shipped model has learned to ignore."""
    model = shipped_model()
    weights = model.weights
    if request.param:
        units, seed = request.param
        weights = Weights.zeros(weights.inputs, (units,))
        weights.vector[:] = np.random.default_rng(seed).normal(0, 0.2, len(weights.vector))
    return replace(Network.of(model), weights=weights)


class Replay:
    """Plays the parts of kube-scheduler, the watch and metrics-server, and asks the server over HTTP."""

    def __init__(self, network, nodes, pods, *, kind="Job"):
        self.nodes, self.pods, self.kind = nodes, pods, kind
        self.names = [f"n{row}" for row in range(len(nodes))]
        self.rig = Rig(*map(self.node, range(len(nodes))))
        self.rig.placer.network = ScriptedNetwork(network.weights)
        self.chosen, self.running = [], []

    def node(self, row):
        nodes = self.nodes
        room = {"cpu": f"{nodes.cpu[row]:.0f}m", "memory": nodes.memory[row], "gpus": nodes.gpus[row]}
        return node(self.names[row], pods=POD_SLOTS, labels={PRODUCT: str(nodes.card_model[row])}, **room)

    def accepted(self, row):
        text = "" if self.pods.card_models is None else self.pods.card_models[row]
        return text.split("|") if text else []

    def pod(self, row, **fields):
        pods = self.pods
        if accepted := self.accepted(row):
            term = {"matchExpressions": [{"key": PRODUCT, "operator": "In", "values": accepted}]}
            fields["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
        requests = {"cpu": f"{pods.cpu[row]:.0f}m", "memory": pods.memory[row], "gpus": pods.gpu[row] // CARD}
        return pod(f"p{row}", owner=owned_by(self.kind, f"owner-{pods.owner[row]}"), **requests, **fields)

    def total(self, amounts):
        """For each node, the sum of one amount over its running pods."""
        homes = np.array(self.chosen, int)[self.running]
        return np.bincount(homes, amounts[self.running], minlength=len(self.nodes))

    def arrive(self, row):
        nodes, pods = self.nodes, self.pods
        fits = np.isin(nodes.card_model, self.accepted(row) or nodes.card_model)
        for room, asked in (
            (nodes.cpu, pods.cpu),
            (nodes.memory, pods.memory),
            (nodes.gpus * CARD, pods.gpu),
        ):
            fits &= self.total(asked) + asked[row] <= room
        if not fits.any():
            self.rig.put(self.pod(row, status=UNSCHEDULABLE))
            self.chosen.append(NOWHERE)
            return
        # kube-scheduler offers nodes in no fixed order.
        name = self.rig.favourite(self.pod(row), [self.names[n] for n in np.flatnonzero(fits)[::-1]])
        self.rig.put(self.pod(row, on=name))
        self.chosen.append(self.names.index(name))
        self.running.append(row)

    def leave(self, row):
        if row in self.running:
            self.running.remove(row)
            self.rig.delete(self.pod(row))

    def measure(self, uses):
        def samples(build, names, amounts):
            pairs = zip(names, amounts, strict=True)
            return [build(name, cpu=f"{cpu:.0f}m", memory=f"{memory:.0f}") for name, (cpu, memory) in pairs]

        totals = np.stack([self.total(uses[:, 0]), self.total(uses[:, 1])], axis=1)
        self.rig.poll(
            nodes=samples(node_sample, self.names, totals),
            pods=samples(pod_sample, [f"p{row}" for row in self.running], uses[self.running]),
        )


def assert_same_choices(replay, world):
    assert replay.chosen == world.chosen[:, 0].tolist()
    assert replay.rig.metric("decisions_total", outcome="network") > len(replay.chosen) / 2


def test_filling_a_gpu_cluster(network):
    rng = np.random.default_rng(1)
    gpus = rng.choice([2, 4, 8], 40)
    nodes = NodeList(
        cpu=rng.choice([8000.0, 12_000.0], 40) * gpus,
        memory=64 * GIB * gpus,
        gpus=gpus,
        card_model=rng.choice(["A100", "T4", "V100"], 40),
    )
    pods = PodList(
        cpu=rng.choice([2000.0, 4000.0, 8000.0, 16_000.0], 220),
        memory=rng.choice([8, 16, 48], 220) * GIB,
        gpu=rng.choice([0, 1, 1, 1, 1, 2, 8], 220, p=[0.3, *[0.14] * 4, 0.1, 0.04]) * CARD,
        owner=rng.integers(0, 30, 220),
    )
    pods = replace(pods, card_models=np.where(pods.gpu, rng.choice(["", "", "T4", "A100|V100"], 220), ""))
    replay = Replay(network, nodes, pods)
    for row in range(len(pods)):
        replay.arrive(row)
    assert_same_choices(replay, network.play(fill_episode(nodes, pods)))
    assert NOWHERE in replay.chosen


@pytest.mark.parametrize("kind", ["Job", "ReplicaSet"])
def test_pods_that_come_and_go_with_measured_usage(network, kind, monkeypatch):
    rng, ticks, count, owners = np.random.default_rng(2), 20, 250, 8
    nodes = NodeList.identical(24, cpu=16_000, memory=64 * GIB)
    owner = rng.integers(0, owners, count)
    requests = np.stack([rng.choice([500.0, 1000.0, 3000.0], owners), rng.choice([1, 4, 8], owners) * GIB], 1)
    pods = PodList(
        cpu=requests[owner, 0],
        memory=requests[owner, 1],
        gpu=0 * owner,
        owner=owner,
        arrival=np.sort(rng.uniform(0, ticks, count)) * TICK_SECONDS,
        duration=rng.exponential(10 * TICK_SECONDS, count),
    )
    series = (requests[owner, None] * rng.uniform(0.2, 1.6, (count, ticks, 2))).round().astype(np.float32)
    usage = Usage(series=series, of_pod=np.arange(count, dtype=np.int32))
    episode = timed_episode(nodes, pods, ticks=ticks, usage=usage)
    episode = episode.with_spreading() if kind == "ReplicaSet" else episode

    clock = SimpleNamespace(now=0.0, time=time.time, monotonic=lambda: clock.now)
    monkeypatch.setattr(usage_module, "time", clock)
    replay = Replay(network, nodes, pods, kind=kind)
    events = [(tick, replay.measure, series[:, tick - 1]) for tick in range(ticks)]
    events += [
        (at, replay.arrive, row) for row, at in enumerate(episode.lifecycles["arrival"] / TICK_SECONDS)
    ]
    events += [(at, replay.leave, row) for row, at in enumerate(episode.lifecycles["end"] / TICK_SECONDS)]
    for at, happen, subject in sorted(events, key=lambda event: event[0]):
        clock.now = math.floor(at) * TICK_SECONDS
        happen(subject)
    assert_same_choices(replay, network.play(episode))
