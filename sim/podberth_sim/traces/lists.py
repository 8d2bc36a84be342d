"""Reads node and pod lists: Alibaba's of 2023, Huawei's VM requests, and the plain CSV for users' own."""

import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from podberth_model.cluster.node import CARD, CARD_MODELS
from podberth_model.cluster.price_file import read_capacity_types
from podberth_model.cluster.price_list import (
    CAPACITY_TYPE,
    INSTANCE_TYPE,
    REGION,
    PriceList,
)
from podberth_model.compiled import Floats, Longs
from podberth_model.errors import InputError
from podberth_model.tables.table import Table, read_table, read_tables
from podberth_sim.workloads.lists import GIB, MIB, NodeList, PodList

MAX_NODES = 20_000
MAX_GPUS = 1024  # of one node or pod
OWN = ("cpu_cores", "memory_gib")
ALIBABA_NODES = ("cpu_milli", "memory_mib", "gpu")
ALIBABA_PODS = ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
HUAWEI_LIFETIMES = ("cpu", "mem", "at", "lt")
HUAWEI_EVENTS = ("vmid", "cpu", "memory", "time", "type")
POD_FORMS = (OWN, ALIBABA_PODS, HUAWEI_LIFETIMES, HUAWEI_EVENTS)


def read_nodes(path: Path, prices: PriceList | None = None) -> NodeList:
    table = read_table(path, OWN, ALIBABA_NODES)
    if table.has(*OWN):
        cpu, memory = _own_size(table, positive=True)
        gpu_column, model_column = "gpus", "gpu_model"
    else:
        cpu, memory = _alibaba_size(table, positive=True)
        gpu_column, model_column = "gpu", "model"
    gpus = table.integers(gpu_column, default=0)
    table.require(gpus <= MAX_GPUS, gpu_column, f"is above the limit of {MAX_GPUS}")
    counts = table.integers("count", default=1)
    table.require(
        np.cumsum(counts) <= MAX_NODES, "count", f"takes the list past the limit of {MAX_NODES:,} nodes"
    )
    nodes = NodeList(cpu=cpu, memory=memory, gpus=gpus, card_model=_models(table, model_column))
    nodes = _priced(nodes, table, prices or PriceList())
    if table.has(*OWN):
        table.warn_of_unread_columns()
    if not counts.any():
        raise InputError(f"{table.name}: every count is 0")
    if len(set(nodes.card_model)) > CARD_MODELS:
        raise InputError(f"{table.name}: has more than the limit of {CARD_MODELS} GPU models")
    return nodes.take(np.repeat(np.arange(len(nodes)), counts))


def _priced(nodes: NodeList, table: Table, prices: PriceList) -> NodeList:
    """A node's own `hourly_price` goes before its row in the price list, as its annotation does."""
    columns = {INSTANCE_TYPE: "instance_type", CAPACITY_TYPE: "capacity_type", REGION: "region"}
    read_capacity_types(table)
    rows = zip(*(table.texts(column).tolist() for column in columns.values()), strict=True)
    found = [prices.of_node(dict(zip(columns, row, strict=True))) for row in rows]
    own, listed = (
        table.numbers("hourly_price", default=np.nan),
        np.array([each.hourly for each in found], float),
    )
    return replace(
        nodes, price=np.where(np.isnan(own), listed, own), spot=np.array([each.spot for each in found])
    )


def read_pods(path: Path) -> PodList:
    """Read one pod list, in whichever form its header shows."""
    return pods_of(read_table(path, *POD_FORMS))


def read_pod_lists(path: Path) -> list[PodList]:
    """Read every pod list in a file, folder or archive."""
    return [pods_of(table) for table in read_tables(path, *POD_FORMS)]


def pods_of(table: Table) -> PodList:
    if table.has(*OWN):
        pods = _own_pods(table)
        table.warn_of_unread_columns()
        return pods
    if table.has(*ALIBABA_PODS):
        return _alibaba_pods(table)
    return _huawei_lifetimes(table) if table.has(*HUAWEI_LIFETIMES) else _huawei_events(table)


def _own_size(table: Table, *, positive: bool = False) -> tuple[Floats, Floats]:
    cpu, memory = (table.numbers(column, positive=positive) for column in OWN)
    return np.round(cpu * 1000), np.round(memory * GIB)


def _alibaba_size(table: Table, *, positive: bool = False) -> tuple[Floats, Floats]:
    cpu, memory = (
        table.integers(column, positive=positive).astype(np.float64) for column in ALIBABA_NODES[:2]
    )
    return cpu, memory * MIB


def _models(table: Table, column: str) -> NDArray[np.str_]:
    models = np.char.upper(table.texts(column))
    return np.where(np.isin(models, ["-", "NA", "N/A", "NAN", "NONE", "NULL"]), "", models)


def _own_pods(table: Table) -> PodList:
    cpu, memory = _own_size(table)
    gpus = table.numbers("gpus", default=0)
    table.require((gpus < 1) | (gpus == np.floor(gpus)), "gpus", "must be whole, or a fraction under 1")
    table.require(gpus <= MAX_GPUS, "gpus", f"is above the limit of {MAX_GPUS}")
    timed = table.has("arrival_seconds")
    measured = table.has("used_cpu_cores") or table.has("used_memory_gib")
    # Use that is not given is the request, never zero.
    cpu_used = table.numbers("used_cpu_cores", default=np.nan) * 1000
    memory_used = table.numbers("used_memory_gib", default=np.nan) * GIB
    return PodList(
        cpu=cpu,
        memory=memory,
        gpu=np.ceil(np.round(gpus * CARD, 6)).astype(np.int64),
        card_models=_models(table, "gpu_models"),
        owner=_owners(table.texts("owner")),
        arrival=table.numbers("arrival_seconds") if timed else None,
        duration=table.numbers("duration_seconds", default=np.inf) if timed else None,
        cpu_used=np.where(np.isnan(cpu_used), cpu, cpu_used) if measured else None,
        memory_used=np.where(np.isnan(memory_used), memory, memory_used) if measured else None,
    )


def _owners(names: NDArray[np.str_]) -> Longs:
    numbers: dict[str | int, int] = {}
    plain = (unicodedata.normalize("NFKC", name).casefold() for name in names.tolist())
    return np.array([numbers.setdefault(name or row, len(numbers)) for row, name in enumerate(plain)])


def _alibaba_pods(table: Table) -> PodList:
    cpu, memory = _alibaba_size(table)
    cards, each = table.integers("num_gpu"), table.integers("gpu_milli")
    table.require(cards <= MAX_GPUS, "num_gpu", f"is above the limit of {MAX_GPUS}")
    table.require(each <= CARD, "gpu_milli", "is more than one card")
    table.require((cards <= 1) | (each == CARD), "gpu_milli", "must be 1000 for a pod with several GPUs")
    return PodList(cpu=cpu, memory=memory, gpu=cards * each, card_models=_models(table, "gpu_spec"))


def _vms(cpu: Floats, memory: Floats, arrival: Floats, duration: Floats) -> PodList:
    gpu = np.zeros(len(cpu), np.int64)
    return PodList(
        cpu=np.round(cpu * 1000), memory=np.round(memory * GIB), gpu=gpu, arrival=arrival, duration=duration
    )


def _huawei_lifetimes(table: Table) -> PodList:
    return _vms(*(table.numbers(column) for column in HUAWEI_LIFETIMES))


def _huawei_events(table: Table) -> PodList:
    """Pair each creation with its deletion. A VM that is never deleted stays."""
    kind, time, names = table.integers("type"), table.numbers("time"), table.texts("vmid").tolist()
    table.require(kind <= 1, "type", "must be 0 (creation) or 1 (deletion)")
    duration = np.full(len(table), np.inf)
    running: dict[str, int] = {}
    sound = np.ones(len(table), bool)
    for row in np.lexsort((kind, time)).tolist():
        if kind[row] == 0:
            sound[row] = running.setdefault(names[row], row) == row
        elif (
            created := running.pop(names[row], None)
        ) is not None:  # else it was made before the trace began
            duration[created] = time[row] - time[created]
    table.require(sound, "vmid", "is created again before it is deleted")
    if kind.all():
        raise InputError(f"{table.name}: has no creation (type 0)")
    return _vms(table.numbers("cpu"), table.numbers("memory"), time, duration).take(kind == 0)
