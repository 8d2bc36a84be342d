"""Waiting for a condition, with a deadline that a loaded machine can meet."""

import time
from collections.abc import Callable
from typing import TypeVar

from podberth_model.errors import RunError

T = TypeVar("T")
DEADLINE_SECONDS = 120.0
START_SECONDS = 300.0  # The first `podberth serve` of an install compiles its kernels.


class ControlPlaneError(RunError):
    """A program ended, refused a call, or did not get somewhere in time."""


def wait_for(check: Callable[[], T | None], what: str, *, timeout: float = DEADLINE_SECONDS) -> T:
    """Returns the first true result of `check`. `what` completes "waited for ..."."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (result := check()):
        if time.monotonic() > deadline:
            raise ControlPlaneError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result
