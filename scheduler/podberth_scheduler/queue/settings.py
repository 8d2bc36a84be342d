"""The flags of `podberth queue`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

from podberth_model.errors import InputError
from podberth_scheduler.queue.durations import seconds_of
from podberth_scheduler.runtime.settings import ControllerSettings, LeaseName


class Limits(NamedTuple):
    """In seconds."""

    ageing: float
    deadline: float
    placement_timeout: float


def _duration(meaning: str) -> Any:
    return Option(help=meaning, metavar="DURATION")


@dataclass(frozen=True, kw_only=True)
class Settings(ControllerSettings):
    lease_name: LeaseName = "podberth-queue"
    model: Annotated[Path | None, Option(help="A gpu-queue model folder. Default: the shipped one.")] = None
    ageing: Annotated[str, _duration("A job that has waited this long goes first.")] = "24h"
    deadline: Annotated[str, _duration("Release any job after this wait; or never.")] = "72h"
    placement_timeout: Annotated[str, _duration("Suspend a Job that is not wholly placed by then.")] = "5m"

    def limits(self) -> Limits:
        return Limits(
            _seconds("--ageing", self.ageing),
            math.inf if self.deadline.strip().lower() == "never" else _seconds("--deadline", self.deadline),
            _seconds("--placement-timeout", self.placement_timeout),
        )


def _seconds(flag: str, text: str) -> float:
    try:
        return seconds_of(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from error
