"""The record of where a hub Job has gone. It is the dispatcher's only lasting state."""

import msgspec

from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.objects import DECODE_ERRORS, DISPATCH_RECORD, Struct

MANAGER = "podberth.io/dispatch"  # The value of `spec.managedBy`.
RECORD_VERSION = 1


class Unreadable(ValueError):
    """A Job's record is garbled, or from a later version."""


class Record(Struct, frozen=True):
    version: int
    job: str  # The hub Job's UID. A Job made from another's YAML inherits a record that is not its own.
    member: str
    copy: str = ""  # The UID of the only copy that may run.


def record_of(job: Job) -> Record | None:
    if not (text := job.annotations.dispatch_record):
        return None
    try:
        record = msgspec.json.decode(text, type=Record)
    except DECODE_ERRORS as error:
        raise Unreadable(f"the annotation {DISPATCH_RECORD} is garbled: {error}") from error
    if record.version != RECORD_VERSION:
        raise Unreadable(
            f"the annotation {DISPATCH_RECORD} has version {record.version}, not {RECORD_VERSION}"
        )
    return record if record.job == job.metadata.uid else None
