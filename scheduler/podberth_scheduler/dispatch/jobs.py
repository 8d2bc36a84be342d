"""Hub Jobs, and the record of where each has gone. That record is the dispatcher's only lasting state."""

import msgspec
from msgspec import field

from podberth_scheduler.kube import jobs
from podberth_scheduler.kube.objects import DECODE_ERRORS, Struct

MANAGER = "podberth.io/dispatch"  # The value of `spec.managedBy`, and the record's annotation.
SELECTOR = "podberth.io/member-selector"
RECORD_VERSION = 1


class Unreadable(ValueError):
    """A Job's record is garbled, or from a later version."""


class Record(Struct, frozen=True):
    version: int
    job: str  # The hub Job's UID. A Job made from another's YAML inherits a record that is not its own.
    member: str
    copy: str = ""  # The UID of the only copy that may run.

    def encoded(self) -> str:
        return msgspec.json.encode(self).decode()


class Condition(jobs.JobCondition, frozen=True, omit_defaults=True):
    reason: str = ""
    message: str = ""
    last_probe_time: str | None = None
    last_transition_time: str | None = None


class Status(jobs.JobStatus, frozen=True):
    """All that is mirrored."""

    conditions: tuple[Condition, ...] | None = None
    ready: int | None = None
    terminating: int | None = None
    completed_indexes: str | None = None
    failed_indexes: str | None = None


class Job(jobs.Job, frozen=True):
    status: Status = field(default_factory=Status)

    @property
    def managed(self) -> bool:
        return self.spec.managed_by == MANAGER

    @property
    def verdict_known(self) -> bool:
        return self.has_condition("SuccessCriteriaMet") or self.has_condition("FailureTarget")

    def record(self) -> Record | None:
        if not (text := self.annotation(MANAGER)):
            return None
        try:
            record = msgspec.json.decode(text, type=Record)
        except DECODE_ERRORS as error:
            raise Unreadable(f"the annotation {MANAGER} is garbled: {error}") from error
        if record.version != RECORD_VERSION:
            raise Unreadable(f"the annotation {MANAGER} has version {record.version}, not {RECORD_VERSION}")
        return record if record.job == self.metadata.uid else None
