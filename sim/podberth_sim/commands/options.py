"""Options that `train` and `evaluate` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from podberth_sim.scenarios.base import Part
from podberth_sim.traces.lists import MAX_NODES

Trace = Annotated[
    Path | None, Option(help="A trace: a file, archive or folder. Without it the workload is generated.")
]
Nodes = Annotated[Path | None, Option(help="The node list that goes with the trace.")]
TracePart = Annotated[
    Part | None, Option(help="Use half of the trace: by time if it is replayed, else at random.")
]
Machines = Annotated[
    int | None, Option(min=1, max=MAX_NODES, help="How many nodes; a sample, if there is a node list.")
]
WholeGpus = Annotated[bool, Option("--whole-gpus", help="gpu-fill: round fractions of a GPU up.")]
Spread = Annotated[bool, Option("--spread", help="usage, churn: kube-scheduler spreads each owner's pods.")]
NoDeletions = Annotated[bool, Option("--no-deletions", help="vm-fill: no VM leaves.")]
WarmStart = Annotated[
    float | None, Option(min=0, max=1, help="vm-fill: best-fit first fills this share of the CPU.")
]
ExpandTo = Annotated[
    int | None, Option(min=1, max=MAX_NODES, help="vm-fill: add machines, up to this many, as they fill.")
]
Workers = Annotated[int | None, Option(min=1, max=512, help="Local processes. The default is one a core.")]
Dask = Annotated[str | None, Option(metavar="ADDRESS", help="Run rollouts on this Dask scheduler instead.")]
