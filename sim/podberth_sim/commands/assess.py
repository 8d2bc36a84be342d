"""`podberth-sim assess`."""

import json
from dataclasses import fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from podberth_model.cluster.facts import Autoscaler
from podberth_model.cluster.price_file import read_prices
from podberth_model.cluster.rules import ADOPTED
from podberth_model.commands import with_flags
from podberth_model.errors import InputError
from podberth_model.network.folder import DEFAULT_MODEL, load_model
from podberth_model.placement.features import PLACEMENT
from podberth_model.plan.options import PlanOptions
from podberth_model.recording.sources import PrometheusOptions
from podberth_sim.assess.assessment import assessment_of
from podberth_sim.assess.present import Present
from podberth_sim.assess.sections import figures_of, sections_of
from podberth_sim.assess.sizing import vpa_objects
from podberth_sim.commands.sources import AsJson, Report, check_sources, command_line, read_source
from podberth_sim.placement.episode import Scaler
from podberth_sim.progress import console
from podberth_sim.replay.scenario import SchedulerNames
from podberth_sim.report.page import check_destination, write_page
from podberth_sim.report.tables import print_sections


class Named(StrEnum):
    KARPENTER = Autoscaler.KARPENTER
    CLUSTER_AUTOSCALER = Autoscaler.CLUSTER_AUTOSCALER
    KARPENTER_1_13 = "karpenter-1-13"
    NONE = "none"


_STATED: dict[Named | None, tuple[Autoscaler | None, Scaler | None]] = {
    None: (None, None),
    Named.KARPENTER: (Autoscaler.KARPENTER, None),
    Named.CLUSTER_AUTOSCALER: (Autoscaler.CLUSTER_AUTOSCALER, None),
    Named.KARPENTER_1_13: (Autoscaler.KARPENTER, Scaler.KARPENTER_1_13),
    Named.NONE: (Autoscaler.UNKNOWN, None),
}


@with_flags((*fields(PlanOptions), *fields(PrometheusOptions)))
def assess(
    kubeconfig: Annotated[
        Path | None, Option(help="The cluster to read. With no other source, the default is kubectl's.")
    ] = None,
    prometheus: Annotated[
        str | None,
        Option(
            metavar="URL", help="Read history and prices from here. Give --kubeconfig too, for constraints."
        ),
    ] = None,
    trace: Annotated[Path | None, Option(help="A recording or a snapshot, in place of a cluster.")] = None,
    autoscaler: Annotated[
        Named | None,
        Option(case_sensitive=False, help="The one that manages the nodes. Default: the one seen."),
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
    vpa: Annotated[
        bool, Option("--vpa", help="Only print VerticalPodAutoscalers, which recommend and change nothing.")
    ] = False,
    scheduler_name: SchedulerNames = None,
    model: Annotated[str, Option(help="A shipped model's name, or a model folder.")] = DEFAULT_MODEL,
    **flags: Any,
) -> None:
    """Say what a cluster costs, what Podberth would save, and what stands in the way. It only reads."""
    options = PlanOptions(**{each.name: flags.pop(each.name) for each in fields(PlanOptions)})
    sources, schedulers = (trace, kubeconfig, prometheus, PrometheusOptions(**flags)), scheduler_name or ()
    check_sources(*sources)
    if vpa and (report or as_json):
        raise InputError(f"{'--report' if report else '--json'} does not apply to --vpa")
    if report:
        check_destination(report, trace, kubeconfig, model, options.prices, *flags.values())
    prices = read_prices(options.prices, spot_as_on_demand=options.spot_as_on_demand)
    load_model(model, PLACEMENT)  # Refuse a bad one now, and not after the long read.
    history, prices = read_source(*sources, prices, schedulers=schedulers, fixed_nodes=options.fixed_nodes)
    if vpa:
        print(vpa_objects(history), end="")
        return
    console.print("Simulating the next roll-outs")
    scope = options.scope({*ADOPTED, *schedulers})
    present = Present(history, prices, scope, options.start_nodes, *_STATED[autoscaler])
    found = assessment_of(present, model)
    if as_json:
        print(json.dumps(figures_of(found), indent=2))
    else:
        print_sections(sections_of(found, drawn=False))
    if report:
        sections = list(sections_of(found, drawn=True))
        write_page(report, title="Would Podberth lower this bill?", command=command_line(), sections=sections)
