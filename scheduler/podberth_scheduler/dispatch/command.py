"""`podberth dispatch` and its subcommand."""

from dataclasses import fields
from typing import Annotated, Any

from typer import Context, Option, Typer

from podberth_model.commands import with_flags
from podberth_model.errors import InputError
from podberth_scheduler.dispatch.settings import Settings
from podberth_scheduler.runtime.settings import Kubeconfig, check_name

app = Typer()


@app.callback(invoke_without_command=True)
@with_flags(fields(Settings))
def dispatch(context: Context, **flags: Any) -> None:
    """Run this cluster's Jobs in member clusters."""
    if not context.invoked_subcommand:
        from podberth_scheduler.dispatch.dispatcher import Dispatcher

        Dispatcher(Settings(**flags)).run()
    elif any(_typed(context, name) for name in ("kubeconfig", "namespace", "member")):
        raise InputError(f"put the options after `{context.invoked_subcommand}`")


def _typed(context: Context, flag: str) -> bool:
    return getattr(context.get_parameter_source(flag), "name", "") == "COMMANDLINE"


@app.command()
def status(
    kubeconfig: Kubeconfig = None,
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Default: all of them.", callback=check_name)
    ] = None,
    finished: Annotated[bool, Option("--finished", help="List finished Jobs too.")] = False,
) -> None:
    """Show where each Job is, and why."""
    from podberth_scheduler.dispatch.status import print_status
    from podberth_scheduler.kube.api import ApiServer

    print_status(ApiServer(kubeconfig), namespace=namespace, finished=finished)
