"""The flags that decide a plan, which `podberth repack` and `podberth-sim assess` share."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from podberth_model.cluster.rules import Scope

Prices = Annotated[
    Path | None,
    Option(help="A CSV of instance_type, hourly_price and, optionally, capacity_type and region."),
]
SpotAsOnDemand = Annotated[bool, Option(help="Price spot nodes as on-demand ones.")]
FixedNodes = Annotated[
    str, Option(metavar="SELECTOR", help="Nodes that nothing removes, by their labels, as in pool=reserved.")
]


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    prices: Prices = None
    spot_as_on_demand: SpotAsOnDemand = False
    fixed_nodes: FixedNodes = ""
    move_single_replicas: Annotated[
        bool,
        Option("--move-single-replicas", help="Also move a workload's only pod, which stops it a while."),
    ] = False
    move_jobs: Annotated[
        bool, Option("--move-jobs", help="Also move the pods of running Jobs, which start again.")
    ] = False

    def scope(self, schedulers: Collection[str]) -> Scope:
        return Scope(schedulers=schedulers, single_replicas=self.move_single_replicas, jobs=self.move_jobs)
