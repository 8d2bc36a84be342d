"""Many pod lifetimes through one extender, with ever-new owners and node names."""

import random
from collections import deque
from contextlib import closing
from dataclasses import dataclass

import msgspec

from podberth_sim.lab.bench import fleet
from podberth_sim.lab.bench.fleet import Member
from podberth_sim.lab.bench.replay import NODE_USAGE, NODES, POD_USAGE, PODS, Replay
from podberth_sim.lab.bench.servers import Caller, megabytes, replayed_extender
from podberth_sim.lab.controlplane import wait_for
from podberth_sim.progress import counting

_NODES = 100
_BATCH = 100  # Pods between two replacements of a node.
_BATCHES_ALIVE = 15
_REPLICAS = 4
_READINGS = 10


@dataclass(frozen=True)
class Soak:
    lifetimes: int
    owners: int
    node_names: int
    megabytes: dict[int, float]  # By the lifetimes so far.
    by_network: int
    ledger_entries_left: int
    pods_left: int


def measure(*, lifetimes: int) -> Soak:
    rng, batches = random.Random(0), -(-lifetimes // _BATCH)
    alive: deque[list[Member]] = deque()
    readings = {}
    with closing(Replay()) as replay:
        replay.set_list(NODES, map(fleet.node_json, range(_NODES)))
        with (
            replayed_extender(replay, "--usage-interval=0.5") as extender,
            closing(Caller(extender.url)) as caller,
        ):
            for batch in counting(range(batches), "Soaking", batches):
                present = range(batch, batch + _NODES)
                alive.append(
                    _arrive(replay, caller, batch * _BATCH, list(map(fleet.node_name, present)), rng)
                )
                if len(alive) > _BATCHES_ALIVE:
                    replay.send(PODS, "DELETED", map(fleet.pod_json, alive.popleft()))
                # The node goes before its pods do, as when a machine is lost.
                replay.send(NODES, "DELETED", [fleet.node_json(present.start)])
                replay.send(NODES, "ADDED", [fleet.node_json(present.stop)])
                if batch % 5 == 0:
                    replay.set_list(NODE_USAGE, (fleet.node_usage(number, rng) for number in present))
                    replay.set_list(POD_USAGE, (fleet.pod_usage(m, rng) for group in alive for m in group))
                if (batch + 1) % max(batches // _READINGS, 1) == 0:
                    readings[(batch + 1) * _BATCH] = megabytes(extender.process)
            replay.send(PODS, "DELETED", (fleet.pod_json(m) for group in alive for m in group))
            # Events come in order, so the extender has seen them all when it has counted this one.
            replay.send(PODS, "ADDED", [b'{"metadata":{"uid":"the end"},"spec":"garbled"}'])
            wait_for(lambda: extender.metric("podberth_unreadable_objects_total"), "the last event")
            return Soak(
                lifetimes=batches * _BATCH,
                owners=batches * _BATCH // _REPLICAS,
                node_names=batches + _NODES,
                megabytes=readings,
                by_network=int(extender.metric("podberth_decisions_total", outcome="network")),
                ledger_entries_left=int(extender.metric("podberth_ledger_entries")),
                pods_left=int(extender.metric("podberth_pods")),
            )


def _arrive(
    replay: Replay, caller: Caller, first: int, offered: list[str], rng: random.Random
) -> list[Member]:
    """Schedules a batch. One pod in twenty lands elsewhere, and one in twenty is never bound."""
    placed = []
    for number in range(first, first + _BATCH):
        owner = number // _REPLICAS
        member = Member("ReplicaSet" if owner % 2 else "Job", owner, fleet.new_uid(rng))
        body = fleet.call_json(member, offered)
        left = msgspec.json.decode(caller.call("filter", body)[1])["NodeNames"]
        if len(left) > 1:
            left = [
                entry["Host"] for entry in msgspec.json.decode(caller.call("prioritize", body)[1])
            ] or left
        placed.append(member._replace(node={0: rng.choice(offered), 1: ""}.get(number % 20, left[0])))
    replay.send(PODS, "MODIFIED", map(fleet.pod_json, placed))
    return placed
