"""The flags of `podberth expander`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from podberth_model.cluster.facts import MIN_ON_DEMAND
from podberth_model.errors import InputError
from podberth_model.plan.options import MinOnDemand, Prices, SpotAsOnDemand
from podberth_scheduler.runtime.settings import Kubeconfig, MetricsPort, ModelFlag, check_address, check_name


@dataclass(frozen=True, kw_only=True)
class Settings:
    kubeconfig: Kubeconfig = None
    model: ModelFlag = None
    prices: Prices = None
    spot_as_on_demand: SpotAsOnDemand = False
    min_on_demand: MinOnDemand = MIN_ON_DEMAND
    host: Annotated[str, Option(help="Address of both ports.", callback=check_address)] = "127.0.0.1"
    port: Annotated[int, Option(help="Port of the gRPC service.", min=1, max=65535)] = 7000
    metrics_port: MetricsPort = None
    namespace: Annotated[
        str, Option(help="Where it leaves the groups' templates for the repacker.", callback=check_name)
    ] = "kube-system"
    tls_cert_file: Annotated[Path | None, Option(help="The certificate, which is needed.")] = None
    tls_key_file: Annotated[Path | None, Option(help="That certificate's key.")] = None

    def __post_init__(self) -> None:
        if self.metrics_port == self.port:
            raise InputError(f"--metrics-port: {self.port} is already the expander's port")
        if not (self.tls_cert_file and self.tls_key_file):
            raise InputError(
                "--tls-cert-file and --tls-key-file are needed: Cluster Autoscaler calls only over TLS"
            )
