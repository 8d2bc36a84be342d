"""Microsoft's ITP traces of GPU training jobs (ElasticFlow, ASPLOS 2023): one table a cluster."""

from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Floats, Longs
from podberth_model.tables.table import Table, read_tables

MOST_GPUS = 65_536


class GpuJobs(NamedTuple):
    """One cluster's jobs, oldest first."""

    name: str
    submitted: Floats
    duration: Floats
    gpus: Longs


def refuse_totals(table: Table, column: str) -> None:
    sums = np.isin(np.char.lower(table.texts(column)), ["total", "totals", "sum"])
    table.require(~sums, column, "is a row of totals; delete it")


def read_itp(path: Path) -> list[GpuJobs]:
    clusters = []
    for table in read_tables(path, ("submission_time", "duration", "num_gpu")):
        refuse_totals(table, "job_id")
        submitted = table.integers("submission_time").astype(float)
        gpus = table.integers("num_gpu", positive=True)
        table.require(gpus <= MOST_GPUS, "num_gpu", f"is above the limit of {MOST_GPUS:,}")
        order = np.argsort(submitted, kind="stable")
        duration = table.integers("duration", positive=True).astype(float)
        clusters.append(GpuJobs(PurePath(table.name).stem, submitted[order], duration[order], gpus[order]))
    return clusters
