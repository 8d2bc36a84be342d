"""The flags of `podberth dispatch`."""

import logging
from typing import Annotated, Any

from typer import Context, Option, Typer

from podberth_model.errors import InputError
from podberth_scheduler.dispatch.settings import Settings, parse_members
from podberth_scheduler.runtime import options
from podberth_scheduler.runtime import settings as control
from podberth_scheduler.runtime.settings import ControlSettings

app = Typer()


def _seconds(meaning: str, least: int) -> Any:
    return Option(help=meaning, min=least, max=30 * 86_400, metavar="SECONDS")


@app.callback(invoke_without_command=True)
def dispatch(
    context: Context,
    member: Annotated[
        list[str] | None, Option(metavar="CONTEXT|NAME=KUBECONFIG", help="A member cluster. Repeat it.")
    ] = None,
    member_label: Annotated[
        list[str] | None, Option(metavar="NAME:KEY=VALUE", help="A label for Jobs to select a member by.")
    ] = None,
    namespace: Annotated[list[str] | None, Option(help="A namespace whose Jobs are sent. Repeat it.")] = None,
    kubeconfig: control.Kubeconfig = None,
    model: Annotated[str, Option(help="A federation model's name or folder.")] = Settings.model,
    max_defer: Annotated[int, _seconds("The longest that a Job which fits is held.", 0)] = Settings.max_defer,
    max_wait: Annotated[int, _seconds("Then a Job is sent even with no room.", 0)] = Settings.max_wait,
    member_timeout: Annotated[int, _seconds("A member this slow is cut off.", 1)] = Settings.member_timeout,
    redispatch_after: Annotated[
        int | None,
        _seconds("Send a cut-off member's Jobs elsewhere, so they may run twice. Default: never.", 1),
    ] = None,
    leader_elect: control.LeaderElect = True,
    lease_name: control.LeaseName = "podberth-dispatch",
    lease_namespace: control.LeaseNamespace = ControlSettings.lease_namespace,
    lease_seconds: control.LeaseSeconds = ControlSettings.lease_seconds,
    metrics_host: control.MetricsHost = ControlSettings.metrics_host,
    metrics_port: control.MetricsPort = None,
) -> None:
    """Run this cluster's Jobs in member clusters."""
    if context.invoked_subcommand:
        if kubeconfig or namespace or member:
            raise InputError(f"put the options after `{context.invoked_subcommand}`")
        return
    if not namespace or not all(map(options.is_name, namespace)):
        raise InputError("--namespace: name each namespace whose Jobs may be sent, with one flag for each")
    settings = Settings(
        members=parse_members(member or [], member_label or []),
        namespaces=frozenset(namespace),
        kubeconfig=kubeconfig,
        model=model,
        max_defer=max_defer,
        max_wait=max_wait,
        member_timeout=member_timeout,
        redispatch_after=redispatch_after,
    )
    from podberth_scheduler.dispatch.dispatcher import Dispatcher  # It imports numba, which takes a while.

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s [%(threadName)s] %(message)s")
    Dispatcher(settings, ControlSettings.of(context)).run()


@app.command()
def status(
    kubeconfig: control.Kubeconfig = None,
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Default: all of them.", callback=options.name)
    ] = None,
    finished: Annotated[bool, Option("--finished", help="List finished Jobs too.")] = False,
) -> None:
    """Show where each Job is, and why."""
    from podberth_scheduler.dispatch.status import print_status
    from podberth_scheduler.kube.api import ApiServer

    print_status(ApiServer(kubeconfig), namespace=namespace, finished=finished)
