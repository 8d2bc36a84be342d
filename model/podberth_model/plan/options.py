"""The flags that decide a plan, which `podberth repack` and `podberth-sim assess` share."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from podberth_model.cluster.facts import MIN_ON_DEMAND
from podberth_model.cluster.rules import Scope

Prices = Annotated[
    Path | None,
    Option(help="A CSV of instance_type, hourly_price and, optionally, capacity_type and region."),
]
SpotAsOnDemand = Annotated[bool, Option(help="Price spot nodes as on-demand ones.")]
MinOnDemand = Annotated[
    int, Option(help="A workload keeps its on-demand replicas, up to this many.", min=0, max=1_000_000)
]
FixedNodes = Annotated[
    str, Option(metavar="SELECTOR", help="Nodes that nothing removes, by their labels, as in pool=reserved.")
]


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    prices: Prices = None
    spot_as_on_demand: SpotAsOnDemand = False
    fixed_nodes: FixedNodes = ""
    min_on_demand: MinOnDemand = MIN_ON_DEMAND
    move_single_replicas: Annotated[
        bool | None,
        Option(
            "--move-single-replicas/--no-move-single-replicas",
            help="Move a workload's only pod even if that stops it a while, or never. "
            "Default: only if its new pod can start first.",
            show_default=False,
        ),
    ] = None
    move_jobs: Annotated[
        bool, Option("--move-jobs", help="Also move the pods of running Jobs, which start again.")
    ] = False

    start_nodes: Annotated[
        bool | None,
        Option(
            "--start-nodes/--no-start-nodes",
            help="Let a plan have cheaper nodes started. Default: if their autoscaler is seen.",
            show_default=False,
        ),
    ] = None

    def scope(self, schedulers: Collection[str]) -> Scope:
        return Scope(
            schedulers=schedulers,
            single_replicas=self.move_single_replicas,
            jobs=self.move_jobs,
            min_on_demand=self.min_on_demand,
        )
