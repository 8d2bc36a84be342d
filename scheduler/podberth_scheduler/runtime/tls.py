"""TLS files, and a listener's certificates, which are swapped in when they change."""

import logging
import ssl
from dataclasses import dataclass
from pathlib import Path

from podberth_model.errors import InputError
from podberth_scheduler.runtime.files import Files

log = logging.getLogger(__name__)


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


class Certificates:
    """`context` is for the listener. Each handshake switches from it to the newest good files."""

    def __init__(self, files: TlsFiles) -> None:
        self._tls = files
        self._files = Files(path for path in (files.cert, files.key, files.ca) if path)
        self.context = self._newest = self._load()
        self.context.sni_callback = self._switch

    def reload(self) -> None:
        if not self._files.changed():
            return
        try:
            self._newest = self._load()
        except InputError as error:
            log.error("the changed TLS files are refused, and the old ones serve: %s", error)
        else:
            log.info("serving the changed TLS files")

    def _switch(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._newest

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # A resumed session would skip the check against a CA that has changed since.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        if self._tls.ca is not None:
            context.verify_mode = ssl.CERT_REQUIRED
        self._tls.load_into(context)
        return context
