"""The `podberth` command. Each subcommand imports its heavy modules only when it runs."""

import os
import sys
from dataclasses import fields
from typing import Any

import typer

from podberth_model.commands import launch, with_flags
from podberth_scheduler.admission.command import admission
from podberth_scheduler.dispatch import command as dispatch
from podberth_scheduler.expander.command import expander
from podberth_scheduler.extender.explain.command import explain
from podberth_scheduler.extender.scheduler_config import scheduler_config
from podberth_scheduler.extender.settings import Settings
from podberth_scheduler.queue import command as queue
from podberth_scheduler.recorder.command import prices, record
from podberth_scheduler.removal.command import prepare_removal
from podberth_scheduler.repack import command as repack

app = typer.Typer(
    help="A Kubernetes scheduler extender that places pods with a small learned value network.",
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command(context_settings={"auto_envvar_prefix": "PODBERTH"})
@with_flags(fields(Settings))
def serve(**flags: Any) -> None:
    """Run the extender."""
    settings = Settings(**flags)
    from podberth_scheduler.extender import server

    server.serve(settings)


app.command()(scheduler_config)
app.command()(explain)
app.command(context_settings={"auto_envvar_prefix": "PODBERTH_ADMISSION"})(admission)
app.command(context_settings={"auto_envvar_prefix": "PODBERTH_EXPANDER"})(expander)
app.command(context_settings={"auto_envvar_prefix": "PODBERTH_RECORD"})(record)
app.command(context_settings={"auto_envvar_prefix": "PODBERTH_RECORD"})(prices)
app.add_typer(repack.app, name="repack", context_settings={"auto_envvar_prefix": "PODBERTH_REPACK"})
app.add_typer(queue.app, name="queue", context_settings={"auto_envvar_prefix": "PODBERTH_QUEUE"})
app.add_typer(dispatch.app, name="dispatch", context_settings={"auto_envvar_prefix": "PODBERTH_DISPATCH"})
app.command()(prepare_removal)


def main() -> None:
    # Beside a Service named podberth, Kubernetes sets PODBERTH_PORT=tcp://... in every pod.
    for name, value in list(os.environ.items()):
        if name.startswith("PODBERTH_") and name.endswith("_PORT") and value.startswith("tcp://"):
            del os.environ[name]
    launch("podberth", lambda: app(sys.argv[1:] or ["--help"], prog_name="podberth", standalone_mode=False))
