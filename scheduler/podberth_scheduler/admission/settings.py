"""The flags of `podberth admission`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from podberth_model.errors import InputError
from podberth_scheduler.runtime.settings import (
    SCHEDULER_NAME,
    Kubeconfig,
    MetricsPort,
    check_address,
    check_name,
)
from podberth_scheduler.runtime.tls import TlsFiles


@dataclass(frozen=True, kw_only=True)
class Settings:
    kubeconfig: Kubeconfig = None
    host: Annotated[str, Option(help="Address of both ports.", callback=check_address)] = "127.0.0.1"
    port: Annotated[int, Option(help="Port of the webhook, at /adopt.", min=1, max=65535)] = 8443
    metrics_port: MetricsPort = None
    scheduler_name: Annotated[str, Option(help="The name that pods are given.", callback=check_name)] = (
        SCHEDULER_NAME
    )
    lease_name: Annotated[str, Option(help="The scheduler's Lease.", callback=check_name)] = SCHEDULER_NAME
    lease_namespace: Annotated[
        str, Option(help="That Lease's namespace, whose pods are left alone.", callback=check_name)
    ] = "kube-system"
    webhook_configuration: Annotated[
        str | None,
        Option(help="Make certificates, and put them in this object's caBundle.", callback=check_name),
    ] = None
    tls_cert_file: Annotated[Path | None, Option(help="Serve this certificate instead.")] = None
    tls_key_file: Annotated[Path | None, Option(help="That certificate's key.")] = None

    def __post_init__(self) -> None:
        if self.metrics_port == self.port:
            raise InputError(f"--metrics-port: {self.port} is already the webhook's port")
        self.tls.check()
        if (self.webhook_configuration is None) == (self.tls_cert_file is None):
            raise InputError("give either --webhook-configuration, or --tls-cert-file and --tls-key-file")

    @property
    def tls(self) -> TlsFiles:
        return TlsFiles(cert=self.tls_cert_file, key=self.tls_key_file)
