"""What makes a real cluster hard to drain: sidecars, local and zonal volumes, operators and fixed nodes."""

from dataclasses import replace

import numpy as np
from msgspec.structs import replace as changed

from podberth_model.cluster import facts
from podberth_sim.workloads.clusters import Cluster, Controller, Pool, Service
from podberth_sim.workloads.lists import MIB

SIDECAR_CPU, SIDECAR_MEMORY = 100.0, 128.0 * MIB  # what a service mesh's proxy usually requests
SIDECAR_USE = 0.3


def _with(service: Service, **fields: object) -> Service:
    return replace(service, like=changed(service.template, **fields))


def _with_sidecar(service: Service, *, excused: bool) -> Service:
    """The proxy has an emptyDir. Some meshes tell Cluster Autoscaler that it may be lost."""
    service = replace(
        service,
        cpu=service.cpu and service.cpu + SIDECAR_CPU,
        memory=service.memory and service.memory + SIDECAR_MEMORY,
        used_cpu=service.used_cpu + SIDECAR_USE * SIDECAR_CPU,
        used_memory=service.used_memory + SIDECAR_USE * SIDECAR_MEMORY,
    )
    return service if excused else _with(service, scratch_volumes=("proxy",))


def _with_fixed_group(rng: np.random.Generator, cluster: Cluster) -> tuple[Pool, ...]:
    """Take one kind of node from the autoscaler, unless a service would have no other to grow on."""
    pools = cluster.pools
    kind = pools[rng.integers(len(pools))].instance_type
    rows = {row for row, pool in enumerate(pools) if pool.instance_type == kind}
    large = 3 * sum(pools[row].count for row in rows) > sum(pool.count for pool in pools)
    if (
        large
        or any(pools[row].spot for row in rows)
        or any(rows.issuperset(each.pools) for each in cluster.services)
    ):
        return pools
    return tuple(replace(pool, fixed=row in rows) for row, pool in enumerate(pools))


def untidy_cluster(rng: np.random.Generator, cluster: Cluster) -> Cluster:
    meshed, excused = rng.uniform(0.3, 0.9) * (rng.random() < 0.4), rng.random() < 0.5
    scratch, operated, single = rng.uniform(0, [0.15, 0.08, 0.3])
    services = []
    for each in cluster.services:
        service, deployed = each, each.controller is Controller.DEPLOYMENT
        if deployed and rng.random() < single:  # a small helper beside it, such as a worker or a dashboard
            sizes = {
                name: np.ceil(getattr(each, name) / 4)
                for name in ("cpu", "memory", "used_cpu", "used_memory")
            }
            services.append(Service(replicas=1, pools=each.pools, **sizes))
        if deployed and each.replicas <= 5 and rng.random() < operated:
            like = facts.Pod(0, 0, "", facts.Room(), controller="custom controller")
            service = replace(each, controller=Controller.STATEFUL_SET, like=like)
        elif deployed and rng.random() < meshed:
            service = _with_sidecar(each, excused=excused)
        if rng.random() < scratch:
            service = _with(service, scratch_volumes=("scratch",))
        services.append(replace(service, zonal_volumes=service.controller is Controller.STATEFUL_SET))
    pools = _with_fixed_group(rng, cluster) if rng.random() < 0.5 else cluster.pools
    return replace(cluster, pools=pools, services=tuple(services))
