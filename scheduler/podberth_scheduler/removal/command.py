"""`podberth prepare-removal`: frees what the controllers hold, and finds what still needs Podberth."""

from typing import Annotated

import typer

from podberth_model.commands import print_columns, printable
from podberth_model.errors import InputError
from podberth_scheduler.runtime.settings import SCHEDULER_NAME, Kubeconfig, check_name


def prepare_removal(
    kubeconfig: Kubeconfig = None,
    scheduler_name: Annotated[
        str, typer.Option(help="The schedulerName that is to go.", callback=check_name)
    ] = SCHEDULER_NAME,
) -> None:
    """Release the queue, remove the repacker's marks, and list what would wait once Podberth is gone.

    It ends with status 1 until that list is empty. Stop the controllers and the admission webhook first.
    """
    from podberth_scheduler.kube.api import ApiError, ApiServer
    from podberth_scheduler.queue.admin import release_everything
    from podberth_scheduler.removal.dependents import Dependent, dependents
    from podberth_scheduler.repack.marks import remove_marks

    api = ApiServer(kubeconfig)
    try:
        released, failed = release_everything(api)
        for name in released:
            print(f"Released {name}")
        for name in remove_marks(api):
            print(f"Unmarked {printable(name)}")
        left = [Dependent(name, f"could not be released: {cause}") for name, cause in failed.items()]
        left += dependents(api, scheduler_name)
    except ApiError as error:
        raise InputError(f"cannot prepare the removal: {error.cause}") from error
    if not left:
        print("Nothing depends on Podberth, so it can be uninstalled.")
        return
    print_columns(("OBJECT", "WHY IT WOULD WAIT"), left)
    raise typer.Exit(1)
