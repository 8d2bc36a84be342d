"""`podberth admission`."""

from dataclasses import fields
from typing import Any

from podberth_model.commands import with_flags
from podberth_scheduler.admission.settings import Settings


@with_flags(fields(Settings))
def admission(**flags: Any) -> None:
    """Run the webhook that gives new pods Podberth's schedulerName, while its scheduler has a leader."""
    settings = Settings(**flags)
    from podberth_scheduler.admission import server

    server.serve(settings)
