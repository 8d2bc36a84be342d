"""Each replica signs its own certificate, and keeps it in the webhook configuration's `caBundle`.

So no key leaves its pod, and a rendered chart holds nothing that differs from one rendering to the next.
"""

import base64
import ipaddress
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from podberth_model.files import write_atomically
from podberth_scheduler.kube.api import CONFLICT, ApiError
from podberth_scheduler.kube.objects import Json
from podberth_scheduler.runtime.writes import Writer

log = logging.getLogger(__name__)

LIFETIME = timedelta(days=2)  # Short, because the bundle keeps those of ended replicas until they expire.
MOST_TRUSTED = 50
_CLOCK_SKEW = timedelta(hours=1)
_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


def self_signed(hosts: Collection[str], start: datetime) -> bytes:
    """Return a certificate and its key, as one PEM file."""
    key, serial = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number()
    # OpenSSL tries only one of a bundle's certificates of the same name.
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"podberth-admission-{serial:x}")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial)
        .not_valid_before(start - _CLOCK_SKEW)
        .not_valid_after(start + LIFETIME)
        .add_extension(x509.SubjectAlternativeName(map(_host_name, hosts)), critical=False)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return certificate.public_bytes(Encoding.PEM) + secret


def _host_name(host: str) -> x509.GeneralName:
    with suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(host))
    return x509.DNSName(host)


def _host_of(client: Json) -> str:
    if service := client.get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return str(urlsplit(client["url"]).hostname)


def _trusted_by(client: Json) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(base64.b64decode(client.get("caBundle") or ""))
    except ValueError:  # It is empty, or a placeholder.
        return []


class OwnCertificate:
    """`file` gets a certificate only a step after the API server was told of it."""

    def __init__(
        self,
        writer: Writer,
        configuration: str,
        file: Path,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._writer, self._file, self._clock = writer, file, clock
        self._path = f"{_CONFIGURATIONS}/{configuration}"
        self._made: list[bytes] = []  # The newest is last.
        self._hosts: set[str] = set()
        self._served = b""

    def step(self) -> None:
        """Renew it at half of its life, and put it back if the bundle was overwritten."""
        try:
            stored = self._writer.read(self._path)
            if not (stored and stored.get("webhooks")):
                log.warning("%s is missing, or has no webhook", self._path)
            elif self._extend([webhook["clientConfig"] for webhook in stored["webhooks"]]):
                self._writer.replace(self._path, stored)
            elif self._served != self._made[-1]:
                write_atomically(self._file, self._made[-1])
                self._served = self._made[-1]
        except ApiError as error:
            if error.status != CONFLICT:  # That only means another replica was quicker.
                log.warning("cannot publish the certificate: %s", error.cause)

    def _extend(self, clients: list[Json]) -> bool:
        """Return whether any bundle had to change."""
        now, hosts = self._clock(), set(map(_host_of, clients))
        own = [x509.load_pem_x509_certificate(each) for each in self._made]
        if hosts != self._hosts or own[-1].not_valid_after_utc - now < LIFETIME / 2:
            self._made, self._hosts = [*self._made[-1:], self_signed(hosts, now)], hosts
            own = [x509.load_pem_x509_certificate(each) for each in self._made]
        own = [each for each in own if each.not_valid_after_utc > now]
        behind = [client for client in clients if not set(own) <= set(_trusted_by(client))]
        for client in behind:
            others = [
                each for each in _trusted_by(client) if each.not_valid_after_utc > now and each not in own
            ]
            bundle = b"".join(each.public_bytes(Encoding.PEM) for each in [*others, *own][-MOST_TRUSTED:])
            client["caBundle"] = base64.b64encode(bundle).decode()
        return bool(behind)
