"""What a Job's pods will be once the API server has admitted them, found out by dry runs.

LimitRanges, RuntimeClasses, admission plugins and webhooks all change pods, or refuse them. None of that
shows in a Job's template. A dry run stores nothing, but it needs the permission to create pods.
"""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from podberth_scheduler.kube.api import NOT_FOUND, ApiError, ApiServer
from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.objects import Pod

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 5.0, 60.0  # An answer that stays the same is asked for ever less often.
_OWN_LABELS = ("controller-uid", "job-name")  # Endings of those that name one Job.
_ABOUT_THE_DRY_RUN = ("cannot create resource", "does not support dry run")


class Admitted(NamedTuple):
    pod: Pod
    checked: bool = False  # False: there was no dry run, and `pod` is only the template.
    refusal: str = ""

    def matches(self, other: "Admitted") -> bool:
        return self.pod.spec == other.pod.spec and bool(self.refusal) == bool(other.refusal)


@dataclass
class _Answer:
    admitted: Admitted
    due: float = 0.0
    pause: float = _FIRST_PAUSE
    asked_in: int = -2  # The number of the refresh.


class Admission:
    """Jobs of one namespace with the same template share an answer. A failed dry run never raises."""

    def __init__(self, api: ApiServer, *, timeout: float = 10.0, refresh_seconds: float = 0.2) -> None:
        """`refresh_seconds` is the most that one refresh spends on dry runs."""
        self._api, self._timeout, self._refresh_seconds = api, timeout, refresh_seconds
        self._answers: dict[bytes, _Answer] = {}
        self._refreshes = 0
        self._warned = False

    def refresh(self, jobs: Iterable[Job]) -> dict[str, Admitted]:
        """Return the Jobs' answers by UID, after renewing those that are most overdue."""
        keyed = [(_key(job), job) for job in jobs]
        samples = dict(keyed)
        self._refreshes += 1
        self._answers = {
            key: self._answers.get(key) or _Answer(Admitted(job.pod)) for key, job in samples.items()
        }
        started = time.monotonic()
        for key, answer in sorted(self._answers.items(), key=lambda pair: pair[1].due):
            if answer.due > started or time.monotonic() > started + self._refresh_seconds:
                break
            self._ask(samples[key], answer)
        return {job.metadata.uid: self._answers[key].admitted for key, job in keyed}

    def current(self, job: Job) -> Admitted:
        """Ask again, just before the Job is started."""
        answer = self._answers[_key(job)]
        # A recent answer is trusted, or a webhook that never answers alike would hold a Job forever.
        if answer.asked_in < self._refreshes - 1:
            self._ask(job, answer)
        return answer.admitted

    def _ask(self, job: Job, answer: _Answer) -> None:
        before = answer.admitted
        try:
            answer.admitted = Admitted(self._dry_run(job), checked=True)
        except ApiError as error:
            if not error.is_refusal:  # The last answer stands.
                log.debug("a dry run failed: %s", error)
            elif error.status != NOT_FOUND and not any(words in error.cause for words in _ABOUT_THE_DRY_RUN):
                answer.admitted = before._replace(refusal=error.cause)
            else:
                answer.admitted = Admitted(job.pod)
                if not self._warned:
                    log.warning("no dry run, so judging pods by their templates: %s", error.cause)
                self._warned = True
        same = answer.admitted.matches(before)
        answer.pause = min(2 * answer.pause, _LONGEST_PAUSE) if same and answer.due else _FIRST_PAUSE
        answer.due, answer.asked_in = time.monotonic() + answer.pause, self._refreshes

    def _dry_run(self, job: Job) -> Pod:
        meta, template = job.metadata, job.spec.template
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": meta.name, "uid": meta.uid}
        # A fixed name keeps the text of a refusal the same from one dry run to the next.
        identity = {
            "name": f"dry-run-{meta.uid}",
            "namespace": meta.namespace,
            "ownerReferences": [owner | {"controller": True}],
        }
        pod = template | {"metadata": template.get("metadata", {}) | identity}
        path = f"/api/v1/namespaces/{meta.namespace}/pods"
        stored = self._api.send("POST", path, pod, timeout=self._timeout, query={"dryRun": "All"})
        return msgspec.convert(stored, Pod)


def _key(job: Job) -> bytes:
    meta = job.spec.template.get("metadata", {})
    labels = {key: value for key, value in meta.get("labels", {}).items() if not key.endswith(_OWN_LABELS)}
    return msgspec.json.encode(
        [job.metadata.namespace, job.spec.template | {"metadata": meta | {"labels": labels}}]
    )
