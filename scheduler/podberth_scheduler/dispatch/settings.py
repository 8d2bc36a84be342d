"""What the operator tells the dispatcher."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from podberth_model.errors import InputError
from podberth_scheduler.kube.objects import Labels

NAME_LABEL = "podberth.io/member"
MAX_MEMBERS = 100


@dataclass(frozen=True)
class MemberSettings:
    name: str
    kubeconfig: Path | None  # None: the name is a context of the hub's kubeconfig
    labels: Labels


@dataclass(frozen=True, kw_only=True)
class Settings:
    members: tuple[MemberSettings, ...]
    namespaces: frozenset[str]
    kubeconfig: Path | None = None
    model: str = "federation"
    max_defer: int = 10
    max_wait: int = 300
    member_timeout: int = 10
    redispatch_after: int | None = None


def parse_members(members: Sequence[str], labels: Sequence[str]) -> tuple[MemberSettings, ...]:
    """Reads the values of `--member` and `--member-label`."""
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
