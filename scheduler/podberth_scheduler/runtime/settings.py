"""The flags and checks that several commands share. A command's settings are a dataclass of its flags."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from typer import BadParameter, Option

from podberth_model.errors import InputError
from podberth_scheduler.runtime.durations import seconds_of

SCHEDULER_NAME = "podberth"
USAGE_INTERVAL, USAGE_MAX_AGE = 15.0, 180.0  # seconds
_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def check_name(value: str | None) -> str | None:
    if value is not None and not is_name(value):
        raise BadParameter(f"{value[:80]!r} is not a Kubernetes name.")
    return value


def check_address(value: str | None) -> str | None:
    if value is not None and not value.strip():  # To a socket, an empty host means every interface.
        raise BadParameter("the address is empty.")
    return value


def check_seconds(value: float) -> float:
    if not (math.isfinite(value) and 0 < value <= 86_400):
        raise BadParameter(f"{value:g} is not a number of seconds above 0 and up to 86400.")
    return value


def checked_url(url: str, *, flag: str) -> str:
    # kube-scheduler would accept a mistyped URL, and then ignore the extender that it cannot reach.
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or any(character.isspace() or character in "?#" for character in url):
        raise InputError(f"{flag}: {url!r} is not a URL such as http://127.0.0.1:8888")
    return url.rstrip("/")


def duration_option(meaning: str) -> Any:
    return Option(help=meaning, metavar="DURATION")


def flag_seconds(flag: str, text: str, *, or_zero: bool = False) -> float:
    try:
        return 0.0 if or_zero and re.fullmatch(r"\s*0+[wdhms]?\s*", text.lower()) else seconds_of(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from error


KUBECONFIG_HELP = "The cluster. Default: $KUBECONFIG, the pod's service account, then ~/.kube/config."
Kubeconfig = Annotated[Path | None, Option(help=KUBECONFIG_HELP)]
ModelFlag = Annotated[str | None, Option(help="A shipped model's name, or a folder. Default: pack.")]
LeaderElect = Annotated[bool, Option(help="Whether replicas elect a leader.")]
LeaseName = Annotated[str, Option(help="The leader's Lease.", callback=check_name)]
MetricsPort = Annotated[
    int | None, Option(help="Serve /healthz, /readyz and /metrics on this port.", min=1, max=65535)
]


@dataclass(frozen=True, kw_only=True)
class ControllerSettings:
    kubeconfig: Kubeconfig = None
    leader_elect: LeaderElect = True
    lease_name: LeaseName = ""
    lease_namespace: Annotated[str, Option(help="The Lease's namespace.", callback=check_name)] = (
        "kube-system"
    )
    lease_seconds: Annotated[
        int, Option(help="How long a silent leader keeps the Lease.", min=1, max=3600)
    ] = 15
    metrics_host: Annotated[str, Option(help="Address of --metrics-port.", callback=check_address)] = (
        "127.0.0.1"
    )
    metrics_port: MetricsPort = None
