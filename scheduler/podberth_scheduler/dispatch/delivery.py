"""Carries a Job to its member and its status back. A crash between any two writes is safe:

1. the member is written on the hub Job;
2. the copy is made there, suspended;
3. the copy's UID is written on the hub Job;
4. that copy, and no other, is resumed.

Until step 3 nothing has run, so the Job may go elsewhere. A copy that the hub does not name is deleted.
"""

import contextlib

import msgspec

from podberth_scheduler.dispatch import copies
from podberth_scheduler.dispatch.hub import Hub
from podberth_scheduler.dispatch.member import Member
from podberth_scheduler.dispatch.record import Unreadable, record_of
from podberth_scheduler.kube.api import FORBIDDEN, NOT_FOUND, ApiError
from podberth_scheduler.kube.jobs import Job, jobs_path
from podberth_scheduler.kube.objects import Json
from podberth_scheduler.runtime.events import Events


class Refused(Exception):
    """A member did not take a Job. The message is the cause."""


class Delivery:
    def __init__(self, hub: Hub, events: Events) -> None:
        self._hub = hub
        self._events = events

    def send(self, job: Job, member: Member, why: str) -> None:
        job, stored = self._hub.assign(job, member.name)
        try:
            copy = self._create(job, stored, member)
        except Refused:
            self._hub.assign(job, None)
            raise
        job, _ = self._hub.assign(job, member.name, copy.metadata.uid)
        self._events.say(job.metadata, "Dispatched", f"Sent to {member.name}: {why}")
        self._pass_on(job, copy, member)

    def follow(self, job: Job, member: Member, uid: str, watched: Job | None) -> Job | None:
        """Keeps a Job and its recorded copy in step. Returns the copy."""
        copy = watched or member.read(job.path)  # The watch may be behind.
        if copy is None or copy.metadata.uid != uid:
            message = f"Its copy in {member.name} was deleted. It is not made again, because it may have run."
            self._events.say(job.metadata, "CopyLost", message, warning=True)
            self._hub.set_status(job, copies.ended(job, message))
            return None
        if copies.original_of(copy, self._hub.identity) != job.metadata.uid:
            raise Unreadable(f"the Job of this name in {member.name} lacks the labels of a copy")
        try:
            self._pass_on(job, copy, member)
        finally:  # A refusal on either side must not hold up the other.
            if watched:
                self._hub.set_status(job, copies.mirrored(job, copy))
        if copies.is_overruled(job, copy):
            reason, verb = ("HeldInMember", "holds") if copy.spec.suspend else ("ResumedInMember", "resumed")
            message = f"Something in {member.name}, such as Kueue, {verb} its copy. That is left to it."
            self._events.say(job.metadata, reason, message)
        return copy

    def relay_failures(self, job: Job, copy: Job, member: Member) -> None:
        """A quota may admit a Job's first pod and refuse later ones. Only the member's Events show that."""
        path = f"/api/v1/namespaces/{job.metadata.namespace}/events"
        query = {"fieldSelector": f"involvedObject.uid={copy.metadata.uid},reason=FailedCreate"}
        with member.calling():
            found = member.writer.read(path, query) or {}
        for event in (found.get("items") or [])[-1:]:
            message = f"In {member.name}: {event.get('message')}"
            self._events.say(job.metadata, "PodsRefused", message, warning=True, key=member.name)

    def is_stray(self, copy: Job, member: Member, job: Job | None) -> bool:
        """Whether this hub made the copy and no longer wants it. `job` is the hub's Job of that name."""
        if (uid := copies.original_of(copy, self._hub.identity)) is None:
            return False
        if job is None or job.metadata.uid != uid or job.metadata.deletion_timestamp:
            return True
        try:
            record = record_of(job)
        except Unreadable:
            return False
        return record is None or record.member != member.name or record.copy not in ("", copy.metadata.uid)

    def remove_if_stray(self, copy: Job, member: Member) -> bool:
        """Asks the hub itself, because a watch that is behind must never cost a running Job."""
        if stray := self.is_stray(copy, member, self._hub.read(copy.path)):
            with member.calling():
                member.writer.delete(copy.path, uid=copy.metadata.uid)
            member.copies.store.drop(copy.metadata.uid)
        return stray

    def _create(self, job: Job, stored: Json, member: Member) -> Job:
        wanted = copies.copy_of(stored, self._hub.identity)
        try:
            try:
                with member.calling():
                    return msgspec.convert(
                        member.writer.create(jobs_path(job.metadata.namespace), wanted), Job
                    )
            except ApiError:
                # An earlier attempt may have made it. A full quota answers before the clash of names does.
                if member.outage or (found := self._look(job, member)) is None:
                    raise
        except ApiError as error:
            raise Refused(self._cause(error, job, member)) from error
        if copies.original_of(found, self._hub.identity) != job.metadata.uid:
            raise Refused("another Job there has this name")
        return found

    def _look(self, job: Job, member: Member) -> Job | None:
        try:
            return member.read(job.path)
        except ApiError:
            return None

    def _cause(self, error: ApiError, job: Job, member: Member) -> str:
        namespace = job.metadata.namespace
        if error.status in (FORBIDDEN, NOT_FOUND):
            # Where there is no namespace there is no RoleBinding, so the server speaks only of permission.
            with contextlib.suppress(ApiError):
                if member.writer.read(f"/api/v1/namespaces/{namespace}") is None:
                    return f"it has no namespace {namespace}"
        return member.problem or error.cause

    def _pass_on(self, job: Job, copy: Job, member: Member) -> None:
        if not copy.finished and (changes := copies.changes_for(job, copy)):
            # The UID cannot change, so naming it keeps the patch off a namesake.
            changes["metadata"]["uid"] = copy.metadata.uid
            with member.calling():
                member.copies.wrote(copy, member.writer.patch(copy.path, changes, version=None))
