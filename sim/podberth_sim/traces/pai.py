"""Alibaba's PAI 2020 tables (Weng et al., NSDI 2022). They have no headers, and go by file name."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from podberth_model.compiled import Floats, Longs
from podberth_model.errors import InputError
from podberth_model.tables.files import Text, read_texts
from podberth_model.tables.table import HEADER_WITHIN, NoHeaderError, Table
from podberth_sim.traces.itp import refuse_totals

Texts = NDArray[np.str_]
_COLUMNS = {
    "job_table": "job_name inst_id user status start_time end_time",
    "task_table": (
        "job_name task_name inst_num status start_time end_time plan_cpu plan_mem plan_gpu gpu_type"
    ),
    "group_tag_table": "inst_id user gpu_type_spec group workload",
    "machine_spec": "machine gpu_type cap_cpu cap_mem cap_gpu",
}
_SLOWEST, _FASTEST = 0.1, 10.0  # beyond these, a ratio of durations is more likely other work than speed


class Machines(NamedTuple):
    capacity: Floats  # GPUs, cores and GB
    card: Longs
    names: tuple[str, ...]  # of the cards


class PaiJobs(NamedTuple):
    """The successful jobs with complete plans, oldest first."""

    submitted: Floats
    duration: Floats  # on a card of speed 1
    speed: Floats  # by job and card, with a last column of ones
    demand: Floats  # of one pod
    pods: Longs
    insists: Longs  # a card; -1 for any, and one past the last for a card that no machine has
    group: Longs  # -1 for none
    dropped: int


class _Headless(Table):
    """A table whose header row is optional."""

    def _find_header(self, text: Text, forms: Sequence[Sequence[str]]) -> tuple[str, int, list[str]]:
        try:
            return super()._find_header(text, forms)
        except NoHeaderError:
            start = Text(text.name, text.content[:65_536])
            for separator in ",;\t|":
                for line, row in islice(self._parse(start, separator), HEADER_WITHIN):
                    if len(row) >= len(forms[0]) and sum(map(bool, row)) > 1:
                        return separator, line - 1, list(forms[0])
            raise


def _tables(path: Path, kinds: Sequence[str]) -> dict[str, Table]:
    found: dict[str, Table] = {}
    for text in read_texts(path):
        name = PurePath(text.name).name.casefold().rpartition(":")[2]
        for kind in kinds:
            if kind in name or (len(kinds) == 1 and path.is_file()):
                if kind in found:
                    raise InputError(f"{path}: holds two such tables ({found[kind].name}, {text.name})")
                found[kind] = _Headless(text, _COLUMNS[kind].split())
    return found


def holds_pai(path: Path) -> bool:
    names = (file.name.casefold() for file in (path.rglob("*") if path.is_dir() else [path]))
    return any(kind in name for name in names for kind in _COLUMNS)


def read_machines(path: Path) -> Machines:
    table = _tables(path, ["machine_spec"]).get("machine_spec")
    if table is None:
        raise InputError(f"{path}: has no pai_machine_spec table; name one with --nodes")
    refuse_totals(table, "machine")
    names, card = np.unique(np.char.upper(table.texts("gpu_type")), return_inverse=True)
    cores, memory = (table.numbers(column, positive=True) for column in ("cap_cpu", "cap_mem"))
    return Machines(np.column_stack([table.integers("cap_gpu"), cores, memory]), card, tuple(names.tolist()))


def _rows_of(keys: Texts, among: Sequence[str] | Texts) -> Longs:
    """Return where each key is, or -1."""
    rows = {key: row for row, key in enumerate(np.asarray(among).tolist()) if key}
    return np.array([rows.get(key, -1) for key in keys.tolist()], np.int64)


def _succeeded(table: Table) -> NDArray[np.bool_]:
    return np.asarray(np.char.lower(table.texts("status")) == "terminated")


def _speeds(group: Longs, card: Longs, duration: Floats, cards: int) -> Floats:
    """Within a group, a card's speed is the group's mean duration over its mean duration on that card."""
    known = (group >= 0) & (card >= 0)
    total, count = np.zeros((2, group.max() + 2, cards + 1))  # the last row is for jobs with no group
    np.add.at(total, (group[known], card[known]), duration[known])
    np.add.at(count, (group[known], card[known]), 1)
    overall = total.sum(axis=1, keepdims=True) / np.maximum(count.sum(axis=1, keepdims=True), 1)
    speeds: Floats = np.where(count > 0, overall * count / np.maximum(total, 1e-9), 1.0)
    return speeds.clip(_SLOWEST, _FASTEST)[group]


def read_pai(path: Path, cards: Sequence[str]) -> PaiJobs:
    """Join jobs, tasks and group tags. A job's pods are its GPU instances, and share its CPU and memory."""
    tables = _tables(path, ["job_table", "task_table", "group_tag_table"])
    for kind in ("job_table", "task_table"):
        if kind not in tables:
            raise InputError(f"{path}: has no pai_{kind}; name a folder that holds the job and task tables")
    jobs, tasks = tables["job_table"], tables["task_table"]
    owner = _rows_of(tasks.texts("job_name"), jobs.texts("job_name"))

    def by_job(values: NDArray[np.generic], combine: np.ufunc = np.add, start: float = 0.0) -> Floats:
        combined = np.full(len(jobs) + 1, start)  # tasks of no job go to the extra row
        combine.at(combined, owner, values)
        return combined[:-1]

    instances, cpu, memory, gpu = (
        tasks.numbers(column, default=0) for column in ("inst_num", "plan_cpu", "plan_mem", "plan_gpu")
    )
    began, ended = (tasks.numbers(column, default=-1) for column in ("start_time", "end_time"))
    sound = _succeeded(tasks) & (instances >= 1) & (cpu > 0) & (memory > 0) & (began >= 0) & (ended > began)
    submitted = jobs.numbers("start_time", default=-1)
    kept = np.flatnonzero(_succeeded(jobs) & (submitted >= 0) & (by_job(sound) > 0) & (by_job(~sound) == 0))
    if not len(kept):
        raise InputError(f"{jobs.name}: no job is Terminated and has tasks with complete plans")
    kept = kept[np.argsort(submitted[kept], kind="stable")]

    with_gpus = by_job(np.where(gpu > 0, instances, 0))
    pods = np.where(with_gpus > 0, with_gpus, by_job(instances))[kept].astype(np.int64)
    demand = np.column_stack(
        [
            by_job(np.ceil(gpu / 100), np.maximum)[kept],
            np.ceil(by_job(instances * cpu / 100)[kept] / pods),
            np.ceil(by_job(instances * memory)[kept] / pods),
        ]
    )
    duration = (by_job(ended, np.maximum) - by_job(began, np.minimum, np.inf))[kept]
    task_cards = np.where(gpu > 0, _rows_of(np.char.upper(tasks.texts("gpu_type")), cards), -1)
    ran_on = by_job(task_cards, np.maximum, -1)[kept].astype(np.int64)

    group, insists = np.full((2, len(kept)), -1)
    if tags := tables.get("group_tag_table"):
        tag = _rows_of(jobs.texts("inst_id")[kept], tags.texts("inst_id"))
        label, wanted = (np.append(tags.texts(column), "")[tag] for column in ("group", "gpu_type_spec"))
        group = _rows_of(label, np.unique(label))
        insists = _rows_of(np.char.upper(wanted), cards)
        insists[(wanted != "") & (insists < 0)] = len(cards)
        insists[demand[:, 0] == 0] = -1
    speed = _speeds(group, ran_on, duration, len(cards))
    duration *= speed[np.arange(len(kept)), ran_on]
    return PaiJobs(submitted[kept], duration, speed, demand, pods, insists, group, len(jobs) - len(kept))
