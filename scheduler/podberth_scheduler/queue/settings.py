"""The flags of `podberth queue`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Option

from podberth_scheduler.runtime.settings import ControllerSettings, LeaseName, duration_option, flag_seconds


class Limits(NamedTuple):
    """In seconds."""

    ageing: float
    deadline: float
    placement_timeout: float


@dataclass(frozen=True, kw_only=True)
class Settings(ControllerSettings):
    lease_name: LeaseName = "podberth-queue"
    model: Annotated[Path | None, Option(help="A gpu-queue model folder. Default: the shipped one.")] = None
    ageing: Annotated[str, duration_option("A job that has waited this long goes first.")] = "24h"
    deadline: Annotated[str, duration_option("Release any job after this wait; or never.")] = "72h"
    placement_timeout: Annotated[str, duration_option("Suspend a Job that is not wholly placed by then.")] = (
        "5m"
    )

    def limits(self) -> Limits:
        return Limits(
            flag_seconds("--ageing", self.ageing),
            math.inf
            if self.deadline.strip().lower() == "never"
            else flag_seconds("--deadline", self.deadline),
            flag_seconds("--placement-timeout", self.placement_timeout),
        )
