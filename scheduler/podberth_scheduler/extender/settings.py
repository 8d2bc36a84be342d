"""The flags of `podberth serve`, and those that the commands around it share."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from podberth_model.cluster.facts import MIN_ON_DEMAND
from podberth_model.errors import InputError
from podberth_model.plan.options import MinOnDemand, Prices, SpotAsOnDemand
from podberth_scheduler.kube.selectors import parse_selector
from podberth_scheduler.runtime.settings import (
    USAGE_INTERVAL,
    USAGE_MAX_AGE,
    Kubeconfig,
    MetricsPort,
    ModelFlag,
    check_address,
    check_seconds,
)
from podberth_scheduler.runtime.tls import TlsFiles


class Mode(StrEnum):
    ACTIVE = "active"
    SHADOW = "shadow"
    OFF = "off"


ModeFlag = Annotated[
    Mode,
    Option(
        help="active places pods, shadow only records its choices, and off does neither.",
        case_sensitive=False,
        envvar="PODBERTH_MODE",
    ),
]
ServerCa = Annotated[Path | None, Option(help="The CA of the extender's certificate.")]
ClientCert = Annotated[Path | None, Option(help="The client certificate to show the extender.")]
Key = Annotated[Path | None, Option(help="That certificate's key.")]


def _seconds(meaning: str) -> Any:
    return Option(help=f"Seconds {meaning}.", callback=check_seconds)


@dataclass(frozen=True, kw_only=True)
class Settings:
    kubeconfig: Kubeconfig = None
    host: Annotated[str, Option(help="Address of the webhooks.", callback=check_address)] = "127.0.0.1"
    port: Annotated[int, Option(help="Port of the webhooks.", min=1, max=65535)] = 8888
    metrics_host: Annotated[
        str | None, Option(help="Address of --metrics-port. Default: --host.", callback=check_address)
    ] = None
    metrics_port: MetricsPort = None
    model: ModelFlag = None
    prices: Prices = None
    spot_as_on_demand: SpotAsOnDemand = False
    min_on_demand: MinOnDemand = MIN_ON_DEMAND
    mode: ModeFlag = Mode.ACTIVE
    decide_in_filter: Annotated[bool, Option(help="Skip scoring for pods with no soft preference.")] = True
    usage_interval: Annotated[float, _seconds("between polls of metrics.k8s.io")] = USAGE_INTERVAL
    usage_max_age: Annotated[float, _seconds("after which a usage sample is ignored")] = USAGE_MAX_AGE
    namespace_selector: Annotated[
        str, Option(help="Act in namespaces with these labels, and shadow the rest.")
    ] = ""
    decision_log_size: Annotated[int, Option(help="Pods that `explain` remembers.", min=0, max=100_000)] = (
        5000
    )
    reload_interval: Annotated[float, _seconds("between looks at the model and TLS files")] = 10.0
    tls_cert_file: Annotated[Path | None, Option(help="The certificate for serving TLS.")] = None
    tls_key_file: Key = None
    tls_client_ca_file: Annotated[Path | None, Option(help="Admit only clients that this CA signed.")] = None

    def __post_init__(self) -> None:
        if self.metrics_port == self.port:
            raise InputError(f"--metrics-port: {self.port} is already the webhooks' port")
        parse_selector(self.namespace_selector)
        self.tls.check()
        if self.tls_client_ca_file and not self.tls_cert_file:
            raise InputError("--tls-client-ca-file needs --tls-cert-file and --tls-key-file")

    @property
    def tls(self) -> TlsFiles:
        return TlsFiles(cert=self.tls_cert_file, key=self.tls_key_file, ca=self.tls_client_ca_file)
