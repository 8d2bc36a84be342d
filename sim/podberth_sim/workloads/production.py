"""Generated clusters that look like production. Each call draws other pools, prices and services."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from podberth_model.cluster.node import UNSET_CPU, UNSET_MEMORY
from podberth_model.cluster.prices import estimate_price
from podberth_model.compiled import Floats
from podberth_sim.workloads.clusters import Cluster, Controller, Pool, Rule, Service
from podberth_sim.workloads.draws import log_uniform
from podberth_sim.workloads.lists import GIB, MIB

FAMILIES = {2: "compute", 4: "general", 8: "memory"}  # by GiB for each core
OPEN_GPUS = 0.25  # The chance that a cluster's GPU nodes have no taint, and so take any pod.


def _kind(
    rng: np.random.Generator, cores: int, gib_a_core: int, *, spread: float, gpus: int = 0, spot: bool = False
) -> Pool:
    """Draw an instance type. Its price differs from Podberth's estimate by about `spread`."""
    price = estimate_price(1000 * cores, cores * gib_a_core * GIB, gpus * log_uniform(rng, 0.5, 2.5), False)
    return Pool(
        instance_type=f"{f'gpu{gpus}' if gpus else FAMILIES[gib_a_core]}-{cores}-{rng.integers(100):02}",
        cpu=1000 * cores - 70 - 2 * cores,
        memory=round(cores * gib_a_core * 1024 * 0.93) * MIB,
        gpus=gpus,
        pod_slots=int(rng.choice([58, 110]) if cores <= 8 else 110),
        price=round(price * rng.lognormal(0, spread) * (rng.uniform(0.25, 0.55) if spot else 1), 4),
        spot=spot,
        count=0,
        most=0,
    )


def _over_zones(kinds: Sequence[Pool], counts: Sequence[int], zones: int) -> list[Pool]:
    pools, first = [], 0
    for kind, count in zip(kinds, counts, strict=True):
        for zone in range(zones):
            here = len(range((zone - first) % zones, count, zones))
            pools.append(replace(kind, zone=zone, count=here, most=2 * here + 1))
        first += count
    return pools


def _cpu_pools(rng: np.random.Generator, nodes: int, zones: int) -> list[Pool]:
    usual, spread = rng.choice([4, 8, 8, 8, 16, 16, 32]), rng.choice([0.03, 0.12, 0.35], p=[0.35, 0.45, 0.2])
    spot = rng.choice([0, 0.35], p=[0.35, 0.65])
    kinds = [_kind(rng, usual, rng.choice([2, 4, 4, 4, 8]), spread=spread)]
    for _ in range(rng.choice(7, p=[0.08, 0.12, 0.15, 0.15, 0.2, 0.15, 0.15])):
        cores = max(int(usual * rng.choice([0.5, 1, 1, 2, 2, 4])), 4)
        kinds.append(_kind(rng, cores, rng.choice([2, 4, 4, 8]), spread=spread, spot=rng.random() < spot))
    shares = rng.dirichlet(np.full(len(kinds), 2.0)) / np.sqrt([kind.cpu for kind in kinds])
    counts = rng.multinomial(max(nodes - len(kinds), 0), shares / shares.sum()) + 1
    return _over_zones(kinds, counts.tolist(), zones)


def mixed_pools(rng: np.random.Generator, nodes: int, cores: int, zones: int) -> list[Pool]:
    """The usual mix: general nodes in three sizes around this one, memory nodes, and spot nodes."""
    mix = [(0.5, 4, 0, 0.18), (1, 4, 0, 0.27), (2, 4, 0, 0.09), (1, 8, 0, 0.09), (2, 8, 0, 0.09)]
    mix += [(1, 2, 1, 0.09), (1, 4, 1, 0.19)]
    kinds = [_kind(rng, int(size * cores), gib, spread=0.05, spot=bool(spot)) for size, gib, spot, _ in mix]
    counts = rng.multinomial(max(nodes - len(mix), 0), [share for *_, share in mix]) + 1
    return _over_zones(kinds, counts.tolist(), zones)


def _gpu_pools(rng: np.random.Generator, nodes: int, zones: int) -> list[Pool]:
    cards = rng.choice([1, 1, 2, 4, 4, 8], rng.integers(1, 4)).tolist()
    kinds = [
        _kind(rng, gpus * rng.choice([8, 12, 16]), rng.choice([4, 8]), spread=0.1, gpus=gpus)
        for gpus in cards
    ]
    return _over_zones(kinds, rng.integers(1, 2 + nodes // 10, len(kinds)).tolist(), zones)


def _room(pools: Sequence[Pool], rows: Sequence[int]) -> Floats:
    sizes = [(pools[row].cpu, pools[row].memory, pools[row].pod_slots - 5) for row in rows]
    room: Floats = np.array([pools[row].count for row in rows], float) @ np.reshape(sizes, (-1, 3))
    return room


def _services(rng: np.random.Generator, pools: Sequence[Pool], usable: tuple[int, ...]) -> Iterator[Service]:
    """Draw services until the nodes are about half full, by requests or by use."""
    room = _room(pools, usable) * rng.uniform(0.3, 0.62)
    nodes = sum(pools[row].count for row in usable)
    # On-demand nodes only, and the nodes with the most memory for each core.
    richest = max(round(pools[row].memory / pools[row].cpu / MIB) for row in usable)
    selections = [
        usable,
        tuple(row for row in usable if not pools[row].spot),
        tuple(row for row in usable if round(pools[row].memory / pools[row].cpu / MIB) == richest),
    ]
    left = [room, *(0.4 * _room(pools, rows) for rows in selections[1:])]
    unit = room[0] / nodes / 4000 * log_uniform(rng, 0.5, 1.6)
    usual_use, appetite = log_uniform(rng, 0.12, 0.6), room[1] / room[0] * log_uniform(rng, 0.55, 1.3)
    understated = log_uniform(rng, 2, 12) if rng.random() < 0.05 else 1.0
    missing = rng.choice([0, rng.uniform(0, 0.25), rng.uniform(0.5, 1)], p=[0.3, 0.64, 0.06])
    choosy, zoned, shunning = rng.uniform(0, [0.35, 0.7, 0.4]) * (rng.random(3) < 0.85)
    replicas, misses = log_uniform(rng, 2, 6 if rng.random() < 0.8 else 30), 0
    while misses < 8:
        chosen = int(rng.integers(1, 3)) if rng.random() < choosy else 0
        stateful = rng.random() < 0.04
        smallest = min(pools[row].cpu for row in selections[chosen]), min(pools[row].memory for row in usable)
        cpu = min(
            unit * rng.choice([100, 100, 250, 250, 500, 500, 1000, 1000, 1500, 2000]), 0.55 * smallest[0]
        )
        memory = (
            cpu * appetite * rng.choice([0.35, 0.6, 1.2, 1.2, 2.2]) * (2 if chosen == 2 or stateful else 1)
        )
        cpu, memory = np.ceil(cpu / 10) * 10, np.ceil(min(memory, 0.55 * smallest[1]) / MIB) * MIB
        count = int(np.clip(rng.lognormal(np.log(replicas), 0.6), 1, 5 if stateful else 2 * nodes))
        used = cpu * min(usual_use * rng.lognormal(0, 0.7), 1.4), memory * rng.uniform(0.4, 0.9)
        taken = count * np.array([max(cpu, used[0]), memory, 1])
        if (taken > np.minimum(left[0], left[chosen])).any():
            misses += 1
            continue
        for row in {0, chosen}:
            left[row] = left[row] - taken
        cpu, memory = np.ceil(cpu / understated), np.ceil(memory / understated / MIB) * MIB
        if rng.random() < missing:
            cpu, memory, used = 0, 0, (min(used[0], 6 * UNSET_CPU), min(used[1], 6 * UNSET_MEMORY))
        required = rng.random(2) < [0.25, 0.15 if count <= 3 and not chosen else 0]
        yield Service(
            controller=Controller.STATEFUL_SET if stateful else Controller.DEPLOYMENT,
            replicas=count,
            cpu=float(cpu),
            memory=float(memory),
            used_cpu=float(used[0]),
            used_memory=float(used[1]),
            pools=selections[chosen],
            over_zones=Rule.of(True, required=required[0] and not chosen)
            if rng.random() < zoned
            else Rule.NONE,
            apart=Rule.of(True, required=required[1]) if rng.random() < shunning else Rule.NONE,
            budget=int(rng.random() < 0.7),
            movable=rng.random() > 0.04,
        )


def _job(cpu: float, mib_a_millicore: int, use: float, replicas: int, pools: tuple[int, ...]) -> Service:
    memory = cpu * mib_a_millicore * MIB
    return Service(
        controller=Controller.JOB,
        replicas=replicas,
        cpu=cpu,
        memory=memory,
        used_cpu=cpu * use,
        used_memory=0.6 * memory,
        pools=pools,
    )


def _jobs(rng: np.random.Generator, pools: Sequence[Pool], usable: tuple[int, ...]) -> Iterator[Service]:
    smallest = min(pools[row].cpu for row in usable)
    for _ in range(rng.integers(0, 5)):
        cpu = float(np.ceil(smallest * log_uniform(rng, 0.03, 0.3) / 10) * 10)
        yield _job(cpu, int(rng.choice([1, 2])), rng.uniform(0.4, 1.1), int(rng.integers(1, 4)), usable)
    rows = tuple(row for row, pool in enumerate(pools) if pool.gpus)
    cards = int(rng.uniform(0.25, 0.7) * sum(pools[row].gpus * pools[row].count for row in rows))
    while cards >= 1:
        gpus = int(min(rng.choice([1, 1, 1, 2, 4]), max(pools[row].gpus for row in rows), cards))
        cpu, replicas = 1000.0 * gpus * int(rng.choice([2, 4, 6])), int(rng.integers(1, 1 + cards // gpus))
        yield replace(_job(cpu, 4, 0.6, replicas, rows), gpus=gpus, movable=False)
        cards -= gpus * replicas


def production_cluster(
    rng: np.random.Generator, nodes: int, *, pools: list[Pool] | None = None, open_gpus: float = OPEN_GPUS
) -> Cluster:
    """Draw this many CPU nodes. Some clusters also get GPU nodes, or one huge node."""
    zones = int(rng.choice([1, 2, 3], p=[0.15, 0.1, 0.75]))
    pools = list(pools or _cpu_pools(rng, nodes, zones))
    usable = tuple(range(len(pools)))
    services = list(_services(rng, pools, usable))
    untainted = []
    if rng.random() < 0.2:
        huge = _kind(rng, int(rng.choice([64, 96, 128, 192])), int(rng.choice([4, 8])), spread=0.2)
        if rng.random() < 0.6:
            untainted.append(len(pools))
        pools.append(replace(huge, count=1, most=1))
    if rng.random() < 0.4:
        with_gpus = _gpu_pools(rng, nodes, zones)
        if rng.random() < open_gpus:
            untainted += range(len(pools), len(pools) + len(with_gpus))
        pools += with_gpus
    services += _jobs(rng, pools, usable)
    daemons = int(rng.integers(1, 7))
    return Cluster(
        pools=tuple(pools),
        services=tuple(
            replace(each, pools=(*usable, *untainted)) if each.pools == usable else each for each in services
        ),
        daemon_pods=daemons,
        daemon_cpu=daemons * float(rng.choice([25, 50, 100])),
        daemon_memory=daemons * float(rng.choice([64, 100, 200])) * MIB,
    )


def batch_cluster(rng: np.random.Generator, cluster: Cluster) -> Cluster:
    """Turn most services into Jobs with larger pods, which nothing spreads and no roll-out moves."""
    share, growth, services = min(rng.uniform(0.5, 1.5), 1), int(rng.choice([1, 2, 4])), []
    smallest = np.min([(pool.cpu, pool.memory) for pool in cluster.pools], axis=0)
    for each in cluster.services:
        if each.controller is not Controller.DEPLOYMENT or rng.random() > share:
            services.append(each)
            continue
        times = growth if (growth * np.array([each.cpu, each.memory]) < 0.7 * smallest).all() else 1
        times = min(times, each.replicas)
        sizes = {name: times * getattr(each, name) for name in ("cpu", "memory", "used_cpu", "used_memory")}
        services.append(
            Service(controller=Controller.JOB, replicas=each.replicas // times, pools=each.pools, **sizes)
        )
    return replace(cluster, services=tuple(services))


def ordinary_cluster(rng: np.random.Generator) -> Cluster:
    """The demo's: 30 nodes of seven kinds in three zones, with any services."""
    return production_cluster(rng, 30, pools=mixed_pools(rng, 30, 8, 3))


def market_cluster(rng: np.random.Generator, *, small_spot: bool) -> Cluster:
    """Deployments on 17 nodes of six kinds in three zones, whose groups may grow at will.

    With `small_spot`, spot is on offer in the smallest size alone, and otherwise in a middle one.
    """
    mix = [(4, 4, False, 3), (8, 4, False, 5), (16, 4, False, 3), (8, 8, False, 2), (16, 2, False, 1)]
    mix.append((4 if small_spot else 8, 4, True, 3))
    kinds = [_kind(rng, cores, gib, spread=0.05, spot=spot) for cores, gib, spot, _ in mix]
    pools = [replace(pool, most=20) for pool in _over_zones(kinds, [count for *_, count in mix], 3)]
    # No pod selects a kind, so the choice of kinds is free.
    usable = tuple(range(len(pools)))
    services = (replace(each, pools=usable) for each in _services(rng, pools, usable))
    return Cluster(
        pools=tuple(pools),
        services=tuple(
            replace(each, controller=Controller.DEPLOYMENT, budget=0, movable=True) for each in services
        ),
        daemon_pods=2,
        daemon_cpu=150.0,
        daemon_memory=256.0 * MIB,
    )
