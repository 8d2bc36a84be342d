"""`podberth-sim evaluate`."""

import json
import shlex
import sys
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from podberth_model.commands import with_flags
from podberth_sim.catalogue import OPTIONS, SCENARIOS, open_scenarios
from podberth_sim.evaluation import compare
from podberth_sim.executors import Dask, Workers, open_executor
from podberth_sim.report.learning import learning_curves
from podberth_sim.report.page import check_destination, write_page
from podberth_sim.report.tables import print_sections, table_sections


@with_flags(OPTIONS.values())
def evaluate(
    scenario: Annotated[str, Argument(help=f"One of {', '.join(SCENARIOS)}.")],
    policy: Annotated[
        list[str] | None,
        Option(help="A baseline (trimaran:40), podberth, a shipped model or a model folder. Repeat it."),
    ] = None,
    seeds: Annotated[
        int | None, Option(min=1, max=100_000, help="The default is the scenario's own.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    report: Annotated[
        Path | None, Option(metavar="F.html", help="Also write a page with tables and charts.")
    ] = None,
    workers: Workers = None,
    dask: Dask = None,
    **options: Any,
) -> None:
    """Compare policies on the same episodes."""
    if report:
        models = [part for each in policy or () for part in accumulate(each.split("+"), "{}+{}".format)]
        check_destination(report, *models, *options.values())
    (opened,) = open_scenarios([scenario], **options)
    with open_executor(workers=workers, dask=dask) as executor:
        comparison = compare(
            opened, policy or list(opened.policies), seeds=seeds or opened.seeds, executor=executor
        )
    sections = [*opened.summary(comparison), *table_sections(comparison)]
    if as_json:
        print(json.dumps(comparison.as_json() | opened.facts(comparison), indent=2))
    else:
        print_sections(sections)
    if report:
        sections += [*opened.charts(comparison), *learning_curves(comparison)]
        command = shlex.join(["podberth-sim", *sys.argv[1:]])
        write_page(report, title=f"Podberth: {scenario}", command=command, sections=sections)
