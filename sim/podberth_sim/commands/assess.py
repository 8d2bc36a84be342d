"""`podberth-sim assess`."""

import json
import shlex
import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.rules import ADOPTED
from podberth_model.commands import with_flags
from podberth_model.errors import InputError
from podberth_model.network.folder import DEFAULT_MODEL, load_model
from podberth_model.placement.features import PLACEMENT
from podberth_model.plan.options import PlanOptions
from podberth_model.recording.sources import PrometheusOptions, without_secrets
from podberth_sim.assess.forecast import forecast
from podberth_sim.assess.obstacles import obstacles_of
from podberth_sim.assess.present import Present
from podberth_sim.assess.sections import notes_on, sections_of
from podberth_sim.assess.verdict import bills_of, figures_of
from podberth_sim.progress import console
from podberth_sim.replay.opening import open_history, recorded
from podberth_sim.replay.scenario import SchedulerNames
from podberth_sim.replay.tables import history_of
from podberth_sim.report.page import check_destination, write_page
from podberth_sim.report.tables import print_sections


@with_flags((*fields(PlanOptions), *fields(PrometheusOptions)))
def assess(
    kubeconfig: Annotated[
        Path | None, Option(help="The cluster to read. With no other source, the default is kubectl's.")
    ] = None,
    prometheus: Annotated[
        str | None,
        Option(metavar="URL", help="Read history from here. Give --kubeconfig too, for constraints."),
    ] = None,
    trace: Annotated[Path | None, Option(help="A recording or a snapshot, in place of a cluster.")] = None,
    report: Annotated[Path | None, Option(metavar="F.html", help="Also write a page with pictures.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
    scheduler_name: SchedulerNames = None,
    model: Annotated[str, Option(help="A shipped model's name, or a model folder.")] = DEFAULT_MODEL,
    **flags: Any,
) -> None:
    """Say what a cluster costs, what Podberth would save, and what stands in the way. It only reads."""
    options = PlanOptions(**{each.name: flags.pop(each.name) for each in fields(PlanOptions)})
    given = PrometheusOptions(**flags).given()
    if trace and (kubeconfig or prometheus):
        raise InputError(f"{'--kubeconfig' if kubeconfig else '--prometheus'} does not apply to --trace")
    if given and not prometheus:
        raise InputError(f"{next(iter(given))} needs --prometheus")
    if report:
        check_destination(report, trace, kubeconfig, model, options.prices, *flags.values())
    price_list = PriceList.read(options.prices, spot_as_on_demand=options.spot_as_on_demand)
    load_model(model, PLACEMENT)  # Refuse a bad one now, and not after the long read.
    if trace:
        history = open_history(trace, price_list, scheduler_name or (), options.fixed_nodes)
    else:
        given |= {"--from-prometheus": prometheus} if prometheus else {"--for": "0.1s"}
        given |= {"--kubeconfig": str(kubeconfig)} if kubeconfig else {}
        given["--fixed-nodes"] = options.fixed_nodes
        name = without_secrets(prometheus) if prometheus else "the cluster"
        console.print(f"Reading {name}")
        seen = recorded(name, [f"{flag}={value}" for flag, value in given.items()])
        history = history_of(seen, price_list, scheduler_name or ())
    console.print("Simulating the next roll-outs")
    scope = options.scope({*ADOPTED, *(scheduler_name or ())})
    found = forecast(Present(history, price_list, scope, options.start_nodes), model)
    bills, obstacles = bills_of(found), obstacles_of(found)
    if as_json:
        listed = {"obstacles": [each._asdict() for each in obstacles], "notes": notes_on(found)}
        print(json.dumps(figures_of(found, bills) | listed, indent=2))
    else:
        print_sections(sections_of(found, bills, obstacles, drawn=False))
    if report:
        words = (without_secrets(word) if "://" in word else word for word in sys.argv[1:])
        sections = list(sections_of(found, bills, obstacles, drawn=True))
        write_page(
            report,
            title="Would Podberth lower this bill?",
            command=shlex.join(["podberth-sim", *words]),
            sections=sections,
        )
