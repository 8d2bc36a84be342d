"""How the repacker tells the extender where replacements go, and what the extender answers.

A move is written on its target node, so only those who may change nodes can steer pods.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from podberth_scheduler.kube.objects import TEMPLATE_HASH, Pod, Struct

MOVES_PATH = "/moves"
RELEASED = "podberth.io/released"  # A label, which holds the pod's pod-template-hash meanwhile.
_ENTRY = re.compile(r"([-\w]{1,64}):([-\w]{1,64}):([0-9]{1,12})")


class PlannedMove(NamedTuple):
    controller: str  # The UID of the controller that makes the replacement.
    evicted: str  # The pod's UID.
    deadline: int  # A Unix time, after which the move no longer counts.


def read_moves(annotation: str | None) -> list[PlannedMove]:
    entries = map(_ENTRY.fullmatch, annotation.split(",") if annotation else ())
    return [PlannedMove(entry[1], entry[2], int(entry[3])) for entry in entries if entry]


def write_moves(moves: Iterable[PlannedMove]) -> str | None:
    return ",".join(":".join(map(str, move)) for move in sorted(moves)) or None


def is_released(pod: Pod) -> bool:
    return RELEASED in (pod.metadata.labels or ())


def before_release(pod: Pod) -> Pod:
    """A pod that waits for its replacement is still one of its workload's."""
    if not is_released(pod) or pod.controller:
        return pod
    labels = dict(pod.metadata.labels or {})
    labels[TEMPLATE_HASH] = labels.pop(RELEASED)
    owners = tuple(
        replace(each, controller=each.kind == "ReplicaSet") for each in pod.metadata.owner_references or ()
    )
    return replace(pod, metadata=replace(pod.metadata, labels=labels, owner_references=owners))


class ExtenderStatus(Struct, frozen=True):
    active: bool  # It is in active mode, and its cache is synced.
    namespace_selector: str = ""
    schedulers: tuple[str, ...] = ()  # The schedulerName of the pods that it has been asked about.
    moves: tuple[str, ...] = ()  # The evicted pods whose replacements it will steer.
