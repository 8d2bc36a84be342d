"""`podberth expander`."""

from dataclasses import fields
from typing import Any

from podberth_model.commands import with_flags
from podberth_scheduler.expander.settings import Settings


@with_flags(fields(Settings))
def expander(**flags: Any) -> None:
    """Run Cluster Autoscaler's gRPC expander, which chooses the node group that grows."""
    settings = Settings(**flags)
    from podberth_scheduler.expander import server

    server.serve(settings)
