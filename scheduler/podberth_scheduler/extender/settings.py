"""How the server is to run. The command line describes and checks each setting."""

import ssl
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

    def load_into(self, context: ssl.SSLContext) -> None:
        place = f"{self.cert} and {self.key}"
        try:
            if self.cert is not None:
                # Without a password, OpenSSL would prompt for that of an encrypted key.
                context.load_cert_chain(self.cert, self.key, password="")
            place = str(self.ca)
            if self.ca is not None:
                context.load_verify_locations(self.ca)
        except ssl.SSLError as error:
            cause = error.reason.lower().replace("_", " ") if error.reason else "not unencrypted PEM"
            raise InputError(f"{place}: cannot be used for TLS: {cause}") from error
        except OSError as error:
            raise InputError(f"{place}: {error.strerror}") from error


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
