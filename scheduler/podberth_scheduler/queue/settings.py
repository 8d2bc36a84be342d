"""The queue's time limits, in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Limits:
    ageing: float
    deadline: float
    placement_timeout: float
