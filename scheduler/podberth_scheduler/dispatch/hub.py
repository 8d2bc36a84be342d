"""The hub's Jobs, as the watch shows them and as this process has since changed them."""

import msgspec

from podberth_scheduler.dispatch.copies import as_patch
from podberth_scheduler.dispatch.jobs import MANAGER, RECORD_VERSION, Job, Record, Status
from podberth_scheduler.kube.api import ApiError
from podberth_scheduler.kube.jobs import BATCH
from podberth_scheduler.kube.store import Objects
from podberth_scheduler.runtime.runtime import Runtime
from podberth_scheduler.runtime.writes import Json


class Hub:
    def __init__(self, runtime: Runtime) -> None:
        self._writer = runtime.writer
        self._watched = Objects[Job](runtime.changed, keep=lambda job: job.managed)
        self._written: dict[str, tuple[set[str], Job]] = {}  # UID -> the versions replaced, and the result
        self._identity = ""
        runtime.follow("jobs", Job, self._watched, root=BATCH)

    @property
    def identity(self) -> str:
        """The UID of kube-system, which lasts as long as the cluster."""
        if not self._identity:
            if (namespace := self._writer.read("/api/v1/namespaces/kube-system")) is None:
                raise ApiError("the hub has no kube-system namespace")
            self._identity = namespace["metadata"]["uid"]
        return self._identity

    def jobs(self) -> dict[str, Job]:
        jobs = self._watched.snapshot()
        self._written = {
            uid: (replaced, job)
            for uid, (replaced, job) in self._written.items()
            if uid in jobs and jobs[uid].metadata.resource_version in replaced
        }
        return jobs | {uid: job for uid, (_, job) in self._written.items()}

    def read(self, path: str) -> Job | None:
        stored = self._writer.read(path)
        return None if stored is None else msgspec.convert(stored, Job)

    def assign(self, job: Job, member: str | None, copy: str = "") -> tuple[Job, Json]:
        """Writes the record, unless the Job has changed since it was read. None takes the record away."""
        text = Record(RECORD_VERSION, job.metadata.uid, member, copy).encoded() if member else None
        changes = {"metadata": {"annotations": {MANAGER: text}}}
        stored = self._writer.patch(job.path, changes, version=job.metadata.resource_version)
        return self._note(job, stored), stored

    def set_status(self, job: Job, status: Status) -> None:
        if status != job.status:
            version = job.metadata.resource_version
            self._note(job, self._writer.patch_status(job.path, as_patch(status), version=version))

    def _note(self, old: Job, stored: Json) -> Job:
        new = msgspec.convert(stored, Job)
        replaced, _ = self._written.get(old.metadata.uid, (set(), old))
        self._written[old.metadata.uid] = (replaced | {old.metadata.resource_version}, new)
        return new
