"""The hub's Jobs, and the dispatcher's writes to them."""

import msgspec

from podberth_scheduler.dispatch.record import MANAGER, RECORD_VERSION, Record
from podberth_scheduler.kube.api import ApiError
from podberth_scheduler.kube.jobs import Job, JobStatus, readable
from podberth_scheduler.kube.objects import DISPATCH_RECORD, Json
from podberth_scheduler.kube.resources import JOBS
from podberth_scheduler.kube.store import Objects
from podberth_scheduler.runtime.controller import ControllerRuntime


class Hub:
    def __init__(self, runtime: ControllerRuntime) -> None:
        self._writer = runtime.writer
        self.jobs = Objects[Job](
            runtime.changed, lambda job: job.spec.managed_by == MANAGER and readable(job)
        )
        self._identity = ""
        runtime.informers.add(JOBS, self.jobs.store)

    @property
    def identity(self) -> str:
        """The UID of kube-system, which lasts as long as the cluster."""
        if not self._identity:
            if (namespace := self._writer.read("/api/v1/namespaces/kube-system")) is None:
                raise ApiError("the hub has no kube-system namespace")
            self._identity = namespace["metadata"]["uid"]
        return self._identity

    def read(self, path: str) -> Job | None:
        stored = self._writer.read(path)
        return None if stored is None else msgspec.convert(stored, Job)

    def assign(self, job: Job, member: str | None, copy: str = "") -> tuple[Job, Json]:
        """Writes the record, unless the Job has changed since it was read. None takes the record away."""
        text = msgspec.json.encode(Record(RECORD_VERSION, job.metadata.uid, member or "", copy)).decode()
        changes = {"metadata": {"annotations": {DISPATCH_RECORD: text if member else None}}}
        stored = self._writer.patch(job.path, changes, version=job.metadata.resource_version)
        return self.jobs.wrote(job, stored), stored

    def set_status(self, job: Job, status: JobStatus) -> None:
        if status != job.status:
            version = job.metadata.resource_version
            self.jobs.wrote(
                job, self._writer.patch_status(job.path, msgspec.to_builtins(status), version=version)
            )
