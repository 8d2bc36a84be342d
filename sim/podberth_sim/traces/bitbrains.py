"""Reads Bitbrains' GWA-T-12: a file for each VM, with a sample every five minutes."""

import numpy as np

from podberth_sim.traces.table import Table
from podberth_sim.workloads.lists import Machine

COLUMNS = ("CPU cores", "CPU usage [%]", "Memory capacity provisioned [KB]", "Memory usage [KB]")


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
