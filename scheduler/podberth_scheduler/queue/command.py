"""`podberth queue` and its subcommands."""

import json
from dataclasses import fields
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
    context.obj = flags["kubeconfig"]
    if not context.invoked_subcommand:
        from podberth_scheduler.queue.controller import run_queue

        run_queue(Settings(**flags))


@app.command()
def status(
    context: typer.Context,
    kubeconfig: Kubeconfig = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """List the queue's Jobs and pods, oldest first."""
    from podberth_scheduler.queue.admin import status_rows

    rows = status_rows(kubeconfig or context.obj)
    if as_json or not rows:
        print(json.dumps(rows, indent=2) if as_json else "The queue is empty.")
        return
    cells = (
        [
            format_duration(value) if key.endswith("_seconds") else str(value) or "-"
            for key, value in row.items()
        ]
        for row in rows
    )
    print_columns((key.removesuffix("_seconds").upper() for key in rows[0]), cells)


@app.command("release-all")
def release_all(context: typer.Context, kubeconfig: Kubeconfig = None) -> None:
    """Release every waiting Job and pod now, whether or not it fits."""
    from podberth_scheduler.queue.admin import release_everything

    released, failed = release_everything(kubeconfig or context.obj)
    for name in released:
        print(f"Released {name}")
    for name, cause in failed.items():
        typer.echo(f"Could not release {name}: {cause}", err=True)
    print(f"{len(released)} released.")
    if failed:
        raise typer.Exit(1)
