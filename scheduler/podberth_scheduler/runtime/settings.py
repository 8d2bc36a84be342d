"""The settings and flags that every controller has."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Self

import typer

from podberth_scheduler.runtime import options


@dataclass(frozen=True, kw_only=True)
class ControlSettings:
    lease_name: str
    lease_namespace: str = "kube-system"
    lease_seconds: int = 15
    leader_elect: bool = True
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = None

    @classmethod
    def of(cls, context: typer.Context) -> Self:
        """Read the flags of the same names."""
        return cls(**{field.name: context.params[field.name] for field in fields(cls)})


def _host(value: str) -> str:
    if not value.strip():  # To a socket, that means every interface.
        raise typer.BadParameter("the address is empty.")
    return value


Kubeconfig = Annotated[
    Path | None, typer.Option(help="Default: $KUBECONFIG, the pod's service account, then ~/.kube/config.")
]
LeaderElect = Annotated[bool, typer.Option(help="Whether replicas elect a leader.")]
LeaseName = Annotated[str, typer.Option(help="The leader's Lease.", callback=options.name)]
LeaseNamespace = Annotated[str, typer.Option(help="The Lease's namespace.", callback=options.name)]
LeaseSeconds = Annotated[int, typer.Option(help="How long a silent leader keeps the Lease.", min=1, max=3600)]
MetricsHost = Annotated[str, typer.Option(help="Address of --metrics-port.", callback=_host)]
MetricsPort = Annotated[
    int | None, typer.Option(help="Serve /healthz, /readyz and /metrics here.", min=1, max=65535)
]
