"""Reads Bitbrains' GWA-T-12: a file for each VM, with a sample every five minutes."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from podberth_model.errors import InputError
from podberth_model.tables.table import Table
from podberth_sim.workloads.lists import GIB, Machine

COLUMNS = ("CPU cores", "CPU usage [%]", "Memory capacity provisioned [KB]", "Memory usage [KB]")
LARGEST_CPU, LARGEST_MEMORY, FEWEST_SAMPLES = 8000, 64 * GIB, 8000
LIMIT_RATIO = 4.0  # A pod that copies a VM requests this much less than the VM's size.


def machines_of(tables: Iterable[Table], trace: Path) -> list[Machine]:
    """Return the VMs that pods may copy."""
    machines = [
        each
        for each in map(machine_of, tables)
        if each
        and each.cpu <= LARGEST_CPU
        and each.memory <= LARGEST_MEMORY
        and len(each.use) >= FEWEST_SAMPLES
    ]
    if not machines:
        raise InputError(
            f"{trace}: no VM of at most 8 cores and 64 GiB has {FEWEST_SAMPLES:,} samples while on"
        )
    # An archive and the same files in a folder come in different orders.
    return sorted(machines, key=lambda machine: (machine.cpu, machine.memory, float(machine.use.sum())))


def machine_of(table: Table) -> Machine | None:
    """Return the VM at its largest size, with the samples taken while it was on; None if it never was."""
    cores, cpu_percent, memory, memory_used = (table.numbers(column) for column in COLUMNS)
    on = (cores > 0) & (memory > 0)
    if not on.any():
        return None
    use = np.stack([cores * 10 * cpu_percent, memory_used * 1024], axis=1)[on]
    return Machine(
        cpu=float(cores.max() * 1000), memory=float(round(memory.max() * 1024)), use=use.astype(np.float32)
    )
