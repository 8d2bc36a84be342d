"""How the server is to run. The command line describes and checks each setting."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from podberth_model.errors import InputError


class Mode(StrEnum):
    ACTIVE = "active"
    SHADOW = "shadow"
    OFF = "off"


@dataclass(frozen=True, kw_only=True)
class TlsFiles:
    """One side's certificate and key, and the CA by which it checks the other side."""

    cert: Path | None = None
    key: Path | None = None
    ca: Path | None = None

    def check(self, *, url: str | None = None) -> None:
        if (self.cert is None) != (self.key is None):
            raise InputError("--tls-cert-file and --tls-key-file are needed together")
        if url is not None and (self.cert or self.ca) and not url.lower().startswith("https:"):
            raise InputError(f"the --tls options need an https URL, not {url}")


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
    namespace_selector: str = ""
    decision_log_size: int = 5000
    reload_interval: float = 10.0
    tls: TlsFiles = TlsFiles()
