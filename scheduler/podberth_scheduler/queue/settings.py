"""The flags of `podberth queue`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Option

from podberth_model.plan.options import Prices, SpotAsOnDemand
from podberth_scheduler.runtime.settings import (
    ControllerSettings,
    LeaseName,
    duration_option,
    flag_seconds,
)


class Limits(NamedTuple):
    """In seconds."""

    ageing: float
    deadline: float
    placement_timeout: float
    unfit_deadline: float | None = math.inf  # None is `auto`


def _or_never(flag: str, text: str, *, or_zero: bool = False) -> float:
    return math.inf if text.strip().lower() == "never" else flag_seconds(flag, text, or_zero=or_zero)


@dataclass(frozen=True, kw_only=True)
class Settings(ControllerSettings):
    lease_name: LeaseName = "podberth-queue"
    model: Annotated[Path | None, Option(help="A gpu-queue model folder. Default: the shipped one.")] = None
    ageing: Annotated[str, duration_option("A job that has waited this long goes first.")] = "24h"
    deadline: Annotated[str, duration_option("Release any job after this wait; or never.")] = "72h"
    unfit_deadline: Annotated[
        str,
        duration_option("The same for a job that fits no present node. auto calls an autoscaler at once."),
    ] = "auto"
    placement_timeout: Annotated[str, duration_option("Suspend a Job that is not wholly placed by then.")] = (
        "5m"
    )
    prices: Prices = None
    spot_as_on_demand: SpotAsOnDemand = False

    def limits(self) -> Limits:
        return Limits(
            flag_seconds("--ageing", self.ageing),
            _or_never("--deadline", self.deadline),
            flag_seconds("--placement-timeout", self.placement_timeout),
            None
            if self.unfit_deadline.strip().lower() == "auto"
            else _or_never("--unfit-deadline", self.unfit_deadline, or_zero=True),
        )
