"""`podberth repack` and its subcommands."""

import json
from dataclasses import fields, replace
from typing import Annotated, Any

import typer

from podberth_model.commands import printable, with_flags
from podberth_model.errors import InputError
from podberth_scheduler.repack.settings import PlanSettings, Settings
from podberth_scheduler.runtime.settings import Kubeconfig

app = typer.Typer()


@app.callback(invoke_without_command=True)
@with_flags(fields(Settings))
def repack(context: typer.Context, **flags: Any) -> None:
    """Run the repacker, which moves pods to cheaper nodes. Without --apply it is a dry run."""
    context.obj = settings = Settings(**flags)
    if not context.invoked_subcommand:
        from podberth_scheduler.repack.run import run_repacker

        run_repacker(settings)


@app.command()
@with_flags(fields(PlanSettings))
def plan(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    **flags: Any,
) -> None:
    """Show one plan: the bill before and after, each move, and what keeps the other nodes."""
    from podberth_scheduler.repack.report import print_report
    from podberth_scheduler.repack.run import plan_once

    # In the repacker's pod, its own settings hold unless a flag says otherwise.
    given = {each.name: flags[each.name] for each in fields(PlanSettings) if flags[each.name] != each.default}
    found = plan_once(replace(context.obj, **given))
    if as_json:
        print(json.dumps(found.as_json(), indent=2))
    else:
        print_report(found)


@app.command()
def undo(context: typer.Context, kubeconfig: Kubeconfig = None) -> None:
    """Put back released pods, and remove the marks and placeholders. Stop the repacker first."""
    from podberth_scheduler.kube.api import ApiError, ApiServer
    from podberth_scheduler.repack.marks import remove_marks

    count = 0
    try:
        for name in remove_marks(ApiServer(kubeconfig or context.obj.kubeconfig)):
            print(f"Unmarked {printable(name)}")
            count += 1
    except ApiError as error:
        raise InputError(f"cannot remove the marks: {error.cause}") from error
    print(f"{count} unmarked.")
