"""The flags for reading Prometheus, which `podberth record` and `podberth-sim assess` share."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated

from typer import Option


@dataclass(frozen=True, kw_only=True)
class PrometheusOptions:
    since: Annotated[str, Option(help="How far back to read Prometheus.")] = "7d"
    prometheus_selector: Annotated[
        str, Option(help="The labels of one cluster among several, as in cluster=prod.")
    ] = ""
    prometheus_token_file: Annotated[Path | None, Option(help="A file with a bearer token.")] = None
    prometheus_user: Annotated[str, Option(help="The user for basic auth.")] = ""
    prometheus_password_file: Annotated[Path | None, Option(help="A file with that user's password.")] = None
    prometheus_ca_file: Annotated[Path | None, Option(help="The certificates to trust, as PEM.")] = None
    prometheus_tenant: Annotated[str, Option(help="The tenant, for Mimir, Cortex or Thanos.")] = ""
    prometheus_tenant_header: Annotated[str, Option(help="The header that names it.")] = "X-Scope-OrgID"

    def given(self) -> dict[str, str]:
        """Return the flags that are not at their defaults."""
        changed = (each.name for each in fields(self) if getattr(self, each.name) != each.default)
        return {f"--{name.replace('_', '-')}": str(getattr(self, name)) for name in changed}


def without_secrets(url: str) -> str:
    """Drop a user, a password and a query, any of which may be a credential."""
    return re.sub(r"(?<=//).*@|^[^/]*@", "", url, flags=re.DOTALL).partition("?")[0]
