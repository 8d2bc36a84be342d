"""The flags of `podberth dispatch`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from podberth_model.errors import InputError
from podberth_model.plan.options import Prices, SpotAsOnDemand
from podberth_scheduler.kube.objects import Labels
from podberth_scheduler.runtime.settings import ControllerSettings, LeaseName, is_name

NAME_LABEL = "podberth.io/member"
MAX_MEMBERS = 100


@dataclass(frozen=True)
class MemberSettings:
    name: str
    kubeconfig: Path | None  # None: the name is a context of the hub's kubeconfig
    labels: Labels


def _seconds(meaning: str, least: int) -> Any:
    return Option(help=meaning, min=least, max=30 * 86_400, metavar="SECONDS")


def _repeated(meaning: str, form: str) -> Any:
    return Option(help=f"{meaning} Repeat it.", metavar=form)


@dataclass(frozen=True, kw_only=True)
class Settings(ControllerSettings):
    lease_name: LeaseName = "podberth-dispatch"
    member: Annotated[list[str] | None, _repeated("A member cluster.", "CONTEXT|NAME=KUBECONFIG")] = None
    member_label: Annotated[list[str] | None, _repeated("A label to select it by.", "NAME:KEY=VALUE")] = None
    namespace: Annotated[list[str] | None, _repeated("A namespace whose Jobs are sent.", "NAME")] = None
    model: Annotated[str, Option(help="A federation model's name or folder.")] = "federation"
    prices: Prices = None
    spot_as_on_demand: SpotAsOnDemand = False
    max_defer: Annotated[int, _seconds("Most seconds that a Job which fits is held.", 0)] = 10
    max_wait: Annotated[int, _seconds("Seconds until a Job is sent even with no room.", 0)] = 300
    member_timeout: Annotated[int, _seconds("Seconds of silence that cut a member off.", 1)] = 10
    redispatch_after: Annotated[
        int | None, _seconds("Seconds until a cut-off member's Jobs go elsewhere. Default: never.", 1)
    ] = None

    def __post_init__(self) -> None:
        if not self.namespace or not all(map(is_name, self.namespace)):
            raise InputError(
                "--namespace: name each namespace whose Jobs may be sent, with one flag for each"
            )

    def members(self) -> tuple[MemberSettings, ...]:
        return _parse_members(self.member or [], self.member_label or [])


def _parse_members(members: Sequence[str], labels: Sequence[str]) -> tuple[MemberSettings, ...]:
    if not 0 < len(members) <= MAX_MEMBERS:
        raise InputError(f"--member: name from 1 to {MAX_MEMBERS} clusters")
    parsed: dict[str, MemberSettings] = {}
    for text in members:
        name, equals, path = text.partition("=")
        if not name.strip() or (equals and not path):
            raise InputError(f"--member {text[:80]!r}: give CONTEXT or NAME=KUBECONFIG")
        if name in parsed:
            raise InputError(f"--member: {name} is named twice")
        parsed[name] = MemberSettings(name, Path(path).expanduser() if equals else None, {NAME_LABEL: name})
    for text in labels:
        left, equals, value = text.partition("=")
        name, _, key = left.rpartition(":")  # A context's name may hold colons, and a key cannot.
        if name not in parsed or not (key and equals):
            raise InputError(f"--member-label {text[:80]!r}: give NAME:KEY=VALUE, with a name from --member")
        parsed[name].labels[key] = value
    return tuple(parsed.values())
