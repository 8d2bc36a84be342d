"""Command-line options and checks that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def name(value: str | None) -> str | None:
    if value is not None and not is_name(value):
        raise typer.BadParameter(f"{value[:80]!r} is not a Kubernetes name.")
    return value


LeaseName = Annotated[str, typer.Option(help="The Lease of kube-scheduler's leader.", callback=name)]
ServerCa = Annotated[Path | None, typer.Option(help="The CA of the extender's certificate.")]
ClientCert = Annotated[Path | None, typer.Option(help="The client certificate to show the extender.")]
ClientKey = Annotated[Path | None, typer.Option(help="That certificate's key.")]
