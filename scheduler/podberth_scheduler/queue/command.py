"""`podberth queue` and its subcommands."""

import json
from dataclasses import fields, replace
from typing import Annotated, Any

import typer

from podberth_model.commands import print_columns, with_flags
from podberth_scheduler.queue.settings import Settings
from podberth_scheduler.runtime.durations import format_duration
from podberth_scheduler.runtime.settings import Kubeconfig

app = typer.Typer()


@app.callback(invoke_without_command=True)
@with_flags(fields(Settings))
def queue(context: typer.Context, **flags: Any) -> None:
    """Run the job queue."""
    context.obj = Settings(**flags)
    if not context.invoked_subcommand:
        from podberth_scheduler.queue.controller import run_queue

        run_queue(context.obj)


def _cell(key: str, value: Any) -> str:
    if value in (None, ""):
        return "-"
    return format_duration(value) if key.endswith("_seconds") else str(value)


@app.command()
def status(
    context: typer.Context,
    kubeconfig: Kubeconfig = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """List the queue's Jobs and pods, oldest first, with why each waits and when it should start.

    The forecast takes the queue's flags, as in `podberth queue --ageing=12h status`.
    """
    from podberth_scheduler.queue.admin import status_rows

    rows = status_rows(replace(context.obj, kubeconfig=kubeconfig or context.obj.kubeconfig))
    if as_json or not rows:
        print(json.dumps(rows, indent=2) if as_json else "The queue is empty.")
        return
    cells = ([_cell(key, value) for key, value in row.items()] for row in rows)
    print_columns((key.removesuffix("_seconds").upper() for key in rows[0]), cells)


@app.command("release-all")
def release_all(context: typer.Context, kubeconfig: Kubeconfig = None) -> None:
    """Release every waiting Job and pod now, whether or not it fits."""
    from podberth_scheduler.kube.api import ApiServer
    from podberth_scheduler.queue.admin import release_everything

    released, failed = release_everything(ApiServer(kubeconfig or context.obj.kubeconfig))
    for name in released:
        print(f"Released {name}")
    for name, cause in failed.items():
        typer.echo(f"Could not release {name}: {cause}", err=True)
    print(f"{len(released)} released.")
    if failed:
        raise typer.Exit(1)
