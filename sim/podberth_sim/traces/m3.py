"""Reads ByteDance's M3: the machines and services of a real cluster, and where each container ran."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from podberth_model.errors import InputError
from podberth_model.files import opened, read_text
from podberth_sim.traces.lists import MAX_NODES
from podberth_sim.workloads.clusters import Cluster, Service
from podberth_sim.workloads.lists import GIB, POD_SLOTS, NodeList
from podberth_sim.workloads.traced import RunningCluster, pools_of

# The file has shares of the whole cluster. These sizes for its largest machines make the others usual ones.
MOST_CPU, MOST_MEMORY = 128_000, 1024 * GIB
_Share = Annotated[float, msgspec.Meta(ge=0)]
_Size = Annotated[float, msgspec.Meta(gt=0)]


class _Service(msgspec.Struct):
    cpu: _Share = msgspec.field(name="RequestCPU")
    memory: _Share = msgspec.field(name="RequestMem")
    containers: list[str] = msgspec.field(name="ContainerList")


class _Machine(msgspec.Struct):
    cpu: _Size = msgspec.field(name="TotalCPU")
    memory: _Size = msgspec.field(name="TotalMem")
    containers: list[str] = msgspec.field(name="InitialDeployingContainers")


class _File(msgspec.Struct):
    services: Annotated[list[_Service], msgspec.Meta(min_length=1)] = msgspec.field(name="ServiceList")
    machines: Annotated[list[_Machine], msgspec.Meta(min_length=1, max_length=MAX_NODES)] = msgspec.field(
        name="MachineList"
    )


def find_m3(trace: Path) -> Path | None:
    """Return the file of this form that the path is or holds."""
    for file in sorted(trace.glob("*.json*")) if trace.is_dir() else [trace]:
        with opened(file) as stream:
            start = stream.read(4096).replace(b"\0", b"")
        if b'"ServiceList": [' in start or b'"ServiceList":[' in start or b'"MachineList"' in start:
            return file
    return None


def read_m3(path: Path) -> RunningCluster:
    try:
        with opened(path) as stream:
            found = msgspec.json.decode(read_text(path, stream), type=_File)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a list of services and machines: {error}") from error
    sizes = np.array([(machine.cpu, machine.memory) for machine in found.machines])
    unit = np.array([MOST_CPU, MOST_MEMORY]) / sizes.max(axis=0)
    cpu, memory = np.ceil(sizes * unit).T
    none = np.zeros(len(cpu), np.int64)
    pools, rows = pools_of(NodeList(cpu=cpu, memory=memory, gpus=none, card_model=none.astype(str)))
    home = {name: rows[row] for row, machine in enumerate(found.machines) for name in machine.containers}
    containers = [name for service in found.services for name in service.containers]
    if missing := [name for name in containers if name not in home]:
        raise InputError(f"{path}: no machine has the container {missing[0][:40]!r}")
    if max(len(machine.containers) for machine in found.machines) > POD_SLOTS:
        pools = [replace(pool, pod_slots=len(containers)) for pool in pools]
    services = (
        Service(
            replicas=len(service.containers),
            cpu=float(np.floor(service.cpu * unit[0])),
            memory=float(np.floor(service.memory * unit[1])),
            pools=tuple(range(len(pools))),
            budget=max(len(service.containers) // 4, 1),
        )
        for service in found.services
    )
    first_nodes = np.array([home[name] for name in containers], np.int32)
    return RunningCluster(Cluster(pools=tuple(pools), services=tuple(services)), first_nodes)
