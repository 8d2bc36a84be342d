"""`podberth-sim savings`."""

import json
import time
from dataclasses import fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Context, Option

from podberth_model.cluster.price_file import read_prices
from podberth_model.commands import with_flags
from podberth_model.errors import InputError
from podberth_model.recording.sources import PrometheusOptions
from podberth_sim.commands.sources import AsJson, Report, check_sources, command_line, read_source
from podberth_sim.replay.pricing import priced_by, warnings_on
from podberth_sim.replay.proof import figures_of, sections_of
from podberth_sim.replay.savings import savings_since
from podberth_sim.report.page import check_destination, write_page
from podberth_sim.report.tables import print_sections
from podberth_sim.workloads.timelines import DAY, HOUR

DAYS_BEFORE, FULL_CYCLE = 30, 7


def _time(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip().upper().removesuffix("UTC").strip())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        if text.strip().replace(".", "", 1).isdecimal():
            return float(text)
    raise InputError(f"--adopted {text[:80]!r}: not a time such as 2026-03-01 or 2026-03-01T09:30:00+01:00")


@with_flags(fields(PrometheusOptions))
def savings(
    context: Context,
    adopted: Annotated[
        str,
        Option(metavar="TIME", help="When Podberth began to place pods: ISO 8601, in UTC, or a Unix time."),
    ],
    prometheus: Annotated[
        str | None,
        Option(
            metavar="URL", help=f"Read history from here. Without --since, from {DAYS_BEFORE} days before."
        ),
    ] = None,
    trace: Annotated[Path | None, Option(help="A recording, in place of Prometheus.")] = None,
    prices: Annotated[
        Path | None, Option(help="A price CSV. Default: OpenCost's or Karpenter's prices, or estimates.")
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Say what was saved since adoption, against what the same work would have cost before. It only reads."""
    moment, options = _time(adopted), PrometheusOptions(**flags)
    if not (trace or prometheus):
        raise InputError("give --prometheus or --trace")
    check_sources(trace, None, prometheus, options)
    if prometheus and not 0 < (ago := time.time() - moment) < 364 * DAY:
        raise InputError(f"--adopted {adopted}: must be within the last year")
    if prometheus and (source := context.get_parameter_source("since")) and source.name == "DEFAULT":
        options = replace(options, since=f"{min(ago + DAYS_BEFORE * DAY, 365 * DAY):.0f}s")
    if report:
        check_destination(report, trace, prices, *flags.values())
    history, price_list = read_source(trace, None, prometheus, options, read_prices(prices))
    if history.snapshot:
        raise InputError(f"{trace}: a snapshot has no before and after; give a recording or --prometheus")
    since = moment - history.started
    if np.diff(history.recorded_seconds(np.array([0, since, history.seconds]))).min() < HOUR:
        first, last = (datetime.fromtimestamp(history.started + each, UTC) for each in (0, history.seconds))
        raise InputError(
            f"--adopted {adopted}: an hour or more must be recorded on each side of it, and {history.name} "
            f"runs from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC"
        )
    # What a pod's constraints were does not matter to what it cost.
    found = savings_since(history, since)
    warnings = [each for each in warnings_on(history, price_list) if "--kubeconfig" not in each]
    if min(found.days) < FULL_CYCLE - 0.1:
        warnings.append("Warning: with under a week on one side, a weekly pattern may pass for a change.")
    if not price_list.rows and not history.nodes["listed"].any():
        warnings.append(priced_by(history))
    if as_json:
        print(json.dumps(figures_of(found) | {"warnings": warnings}, indent=2))
    else:
        print_sections(sections_of(found, warnings, drawn=False))
    if report:
        sections = list(sections_of(found, warnings, drawn=True))
        write_page(report, title="What has Podberth saved?", command=command_line(), sections=sections)
