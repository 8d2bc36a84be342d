"""`podberth queue`. The heavy modules are imported only when a command runs."""

import json
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from podberth_model.errors import InputError
from podberth_scheduler.queue.durations import seconds_of, spelt
from podberth_scheduler.queue.settings import Limits
from podberth_scheduler.runtime import settings as control
from podberth_scheduler.runtime.settings import ControlSettings

if TYPE_CHECKING:
    from podberth_scheduler.kube.api import ApiServer

queue_app = typer.Typer(context_settings={"auto_envvar_prefix": "PODBERTH_QUEUE"})


def _duration(meaning: str) -> Any:
    return typer.Option(help=meaning, metavar="DURATION")


def _seconds(flag: str, text: str) -> float:
    try:
        return seconds_of(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from error


@queue_app.callback(invoke_without_command=True)
def queue(
    context: typer.Context,
    kubeconfig: control.Kubeconfig = None,
    model: Annotated[
        Path | None, typer.Option(help="A gpu-queue model folder. Default: the shipped one.")
    ] = None,
    ageing: Annotated[str, _duration("A job that has waited this long goes first.")] = "24h",
    deadline: Annotated[str, _duration("Release any job after this wait; or never.")] = "72h",
    placement_timeout: Annotated[str, _duration("Suspend a Job that is not wholly placed by then.")] = "5m",
    leader_elect: control.LeaderElect = True,
    lease_name: control.LeaseName = "podberth-queue",
    lease_namespace: control.LeaseNamespace = ControlSettings.lease_namespace,
    lease_seconds: control.LeaseSeconds = ControlSettings.lease_seconds,
    metrics_host: control.MetricsHost = ControlSettings.metrics_host,
    metrics_port: control.MetricsPort = None,
) -> None:
    """Run the job queue."""
    context.obj = kubeconfig
    if context.invoked_subcommand:
        return
    limits = Limits(
        ageing=_seconds("--ageing", ageing),
        deadline=math.inf if deadline.strip().lower() == "never" else _seconds("--deadline", deadline),
        placement_timeout=_seconds("--placement-timeout", placement_timeout),
    )
    run_queue(kubeconfig, model, limits, ControlSettings.of(context))


def run_queue(kubeconfig: Path | None, model: Path | None, limits: Limits, settings: ControlSettings) -> None:
    from podberth_model.network.folder import load_model
    from podberth_model.queue.chooser import Chooser
    from podberth_model.queue.features import SCHEMA
    from podberth_model.queue.models import QUEUE_MODEL
    from podberth_scheduler.kube.api import ApiServer
    from podberth_scheduler.queue.controller import Controller
    from podberth_scheduler.runtime.runtime import Runtime

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    runtime = Runtime("queue", ApiServer(kubeconfig), settings)
    chooser = Chooser(load_model(model or QUEUE_MODEL, SCHEMA).network(SCHEMA.names))
    if limits.deadline <= limits.ageing:
        logging.warning("--deadline is not above --ageing, so no job ever gets an overdue job's reservation")
    runtime.run(Controller(runtime, chooser, limits).step)


@contextmanager
def _connected(kubeconfig: Path | None) -> Iterator["ApiServer"]:
    from podberth_scheduler.kube.api import ApiError, ApiServer

    try:
        yield ApiServer(kubeconfig)
    except ApiError as error:
        raise InputError(f"cannot read the queue: {error.said or error}") from error


@queue_app.command()
def status(
    context: typer.Context,
    kubeconfig: control.Kubeconfig = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """List the queue's Jobs and pods, oldest first."""
    from podberth_scheduler.queue.admin import status_rows

    with _connected(kubeconfig or context.obj) as api:
        rows = status_rows(api)
    if as_json or not rows:
        print(json.dumps(rows, indent=2) if as_json else "The queue is empty.")
        return
    table = [[key.removesuffix("_seconds").upper() for key in rows[0]]]
    table += [
        [spelt(v) if key.endswith("_seconds") else str(v) or "-" for key, v in row.items()] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


@queue_app.command("release-all")
def release_all(context: typer.Context, kubeconfig: control.Kubeconfig = None) -> None:
    """Release every waiting Job and pod now, whether or not it fits."""
    from podberth_scheduler.queue.admin import release_everything

    with _connected(kubeconfig or context.obj) as api:
        released, failed = release_everything(api)
    for name in released:
        print(f"Released {name}")
    for name, cause in failed.items():
        typer.echo(f"Could not release {name}: {cause}", err=True)
    print(f"{len(released)} released.")
    if failed:
        raise typer.Exit(1)
