"""How the server is to run. The command line describes and checks each setting."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class Mode(StrEnum):
    ACTIVE = "active"
    SHADOW = "shadow"


@dataclass(frozen=True, kw_only=True)
class Settings:
    kubeconfig: Path | None = None
    host: str = "127.0.0.1"
    port: int = 8888
    metrics_host: str | None = None
    metrics_port: int | None = None
    model: str | None = None
    mode: Mode = Mode.ACTIVE
    decide_in_filter: bool = True
    usage_interval: float = 15.0
    usage_max_age: float = 180.0
