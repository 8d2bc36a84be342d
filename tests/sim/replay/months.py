"""Generated histories of a cluster whose autoscaler keeps its nodes filled to a given share."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from podberth_model.cluster.facts import Node, Pod, Room
from podberth_model.recording import records
from podberth_model.recording.records import FORMAT, VERSION, Header

START, HOUR, DAY, GIB = 1_767_225_600, 3600, 86_400, 2**30
KINDS = {"plain": (Room(16_000, 64 * GIB), 0.77), "gpu": (Room(32_000, 256 * GIB, 4), 5.0)}
SHAPES = {"web": Room(2000, 3 * GIB), "api": Room(1000, 4 * GIB), "cache": Room(500, 8 * GIB)}
SHAPES["train"] = Room(4000, 16 * GIB, 1)
USUAL = {"web": 40, "api": 30, "cache": 6, "train": 5}


@dataclass(frozen=True)
class After:
    fill: float = 0.6  # as before
    load: float = 1.0
    replicas: dict | None = None
    scheduler: str = ""


def months(after, *, days=30, seed=0, start=START, fixed=2, swing=0.3, lag=0):
    """Return the lines of so many days before and after, and the mean hourly cost of those after.

    The cluster also has `fixed` nodes with no work, and removes a node only after `lag` hours.
    """
    rng, numbers, costs = np.random.default_rng(seed), itertools.count(), []
    lines = [Header(FORMAT, VERSION, start, pulse=HOUR), records.Synced(start)]
    nodes, pods, needs = (
        {kind: [] for kind in KINDS},
        {app: [] for app in SHAPES},
        {kind: [] for kind in KINDS},
    )
    lines += [node_of(start, f"system-{number}", "plain") for number in range(fixed)]
    by_day = rng.lognormal(0, swing / 4, 2 * days)
    for hour in range(48 * days):
        time, now = start + hour * HOUR, after if hour >= 24 * days else After()
        load = now.load * by_day[hour // 24] * (1 + swing * math.sin(2 * math.pi * hour / 24))
        wanted = {app: round(load * count) for app, count in (now.replicas or USUAL).items()}
        for kind, (room, _) in KINDS.items():
            apps = [app for app, shape in SHAPES.items() if bool(shape.gpus) == bool(room.gpus)]
            shares = (
                sum(wanted[app] * getattr(SHAPES[app], name) for app in apps) / max(getattr(room, name), 1)
                for name in ("cpu", "memory", "gpus")
            )
            needs[kind].append(math.ceil(max(shares) / now.fill))
            count, own = max(needs[kind][-1 - lag :]), nodes[kind]
            while len(own) < count:
                own.append(f"{kind}-{next(numbers)}")
                lines.append(node_of(time, own[-1], kind))
            going, own[:] = own[count:], own[:count]
            for app in apps:
                staying = [pod for pod in pods[app] if pod.node not in going][: wanted[app]]
                lines += [records.Ended(time, pod.number) for pod in pods[app] if pod not in staying]
                pods[app] = staying
                while len(staying) < wanted[app]:
                    number = next(numbers)
                    staying.append(pod_of(time, number, app, own[number % len(own)], now.scheduler))
                    lines.append(staying[-1])
            lines += [records.Gone(time, name) for name in going]
        lines.append(records.Pulse(time + HOUR))
        costs.append(sum(len(nodes[kind]) * price for kind, (_, price) in KINDS.items()))
    return lines, np.mean(costs[24 * days :]) + fixed * KINDS["plain"][1]


def node_of(time, name, kind):
    room, price = KINDS[kind]
    return Node(time, name, room, 110, instance_type=kind, price=price)


def pod_of(time, number, app, node, scheduler):
    owner = f"default/ReplicaSet/{app}"
    known = {"owner": owner, "controller": "ReplicaSet", "node": node, "scheduler": scheduler}
    return Pod(time, number, str(number), SHAPES[app], name=f"default/{app}-{number}", **known)
