"""The dispatcher's loop. Each step starts from what the clusters hold, so any replica can take the next."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from podberth_model.dispatch.decision import SCHEMA
from podberth_model.errors import InputError
from podberth_model.network.folder import load_model
from podberth_scheduler.dispatch.choice import decide
from podberth_scheduler.dispatch.copies import JOB_LABEL
from podberth_scheduler.dispatch.delivery import Courier, Refused
from podberth_scheduler.dispatch.hub import Hub
from podberth_scheduler.dispatch.jobs import SELECTOR, Job, Record, Unreadable
from podberth_scheduler.dispatch.member import Member
from podberth_scheduler.dispatch.metrics import Metrics
from podberth_scheduler.dispatch.room import Need, Room
from podberth_scheduler.dispatch.settings import Settings
from podberth_scheduler.kube.api import ApiError, ApiServer
from podberth_scheduler.kube.selectors import matches, parse_selector
from podberth_scheduler.runtime.runtime import Runtime
from podberth_scheduler.runtime.settings import ControlSettings
from podberth_scheduler.runtime.writes import CONFLICT, NOT_FOUND

log = logging.getLogger(__name__)

_SENT_EACH_STEP = 50  # Then statuses get their turn, and the members are looked at afresh.
_START_SECONDS = 60.0  # How long a member that is slow to list holds up the first choice.
_FIRST_RETRY, _LONGEST_RETRY = 5.0, 300.0
_NO_PODS_SECONDS = 5.0


@dataclass
class _Retry:
    """Something that is tried ever less often."""

    due: float = 0.0
    pause: float = _FIRST_RETRY
    cause: str = ""

    def put_off(self, now: float, cause: str = "") -> None:
        self.due, self.pause, self.cause = now + self.pause, min(2 * self.pause, _LONGEST_RETRY), cause


@dataclass
class _Notes:
    """What is remembered of a Job or a copy. Losing it only restarts these clocks."""

    waiting_since: float | None = None
    failures: _Retry = field(default_factory=_Retry)
    no_pods: _Retry | None = None
    refusals: defaultdict[str, _Retry] = field(default_factory=lambda: defaultdict(_Retry))


class Dispatcher:
    def __init__(
        self, settings: Settings, control: ControlSettings, *, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._settings, self._clock, self._started = settings, clock, clock()
        self._weights = load_model(settings.model, SCHEMA).weights_for(SCHEMA.names)
        self.runtime = runtime = Runtime("dispatch", ApiServer(settings.kubeconfig), control)
        self.members = {own.name: Member(own, settings, runtime, clock) for own in settings.members}
        self._hub = Hub(runtime)
        self._courier = Courier(self._hub, runtime.events)
        self._metrics = Metrics(runtime.registry, self.members.values())
        self._notes: defaultdict[str, _Notes] = defaultdict(_Notes)

    def run(self) -> None:
        for member in self.members.values():
            member.start()
        self.runtime.run(self.step, elected=self._notes.clear)

    def step(self) -> None:
        jobs = self._hub.jobs()
        copies = {name: member.copies.snapshot() for name, member in self.members.items()}
        for uid in set(self._notes).difference(jobs, *copies.values()):
            del self._notes[uid]
        for name, held in copies.items():
            self._sweep(self.members[name], held, jobs)
        waiting: list[Job] = []
        sent: defaultdict[str, list[Job]] = defaultdict(list)
        for job in sorted(jobs.values(), key=lambda j: (j.metadata.creation_timestamp, j.metadata.name)):
            if job.finished or job.metadata.deletion_timestamp:
                continue
            with self._alone(job):
                if job.metadata.namespace not in self._settings.namespaces:
                    self._warn(
                        job, "NotDispatched", f"The dispatcher does not serve {job.metadata.namespace}"
                    )
                    continue
                if (record := job.record()) and not job.spec.suspend:
                    sent[record.member].append(job)
                if self._due(job) and (
                    record is None or self._tend(job, record, copies.get(record.member, {}))
                ):
                    waiting.append(job)
        waiting = [job for job in waiting if not job.spec.suspend]
        self._metrics.waiting.set(len(waiting))
        # Otherwise the first member to be read would get every Job.
        starting = any(member.starting for member in self.members.values())
        if waiting and not (starting and self._clock() - self._started < _START_SECONDS):
            self._place_all(waiting, sent)

    def _sweep(self, member: Member, copies: dict[str, Job], jobs: dict[str, Job]) -> None:
        for copy in copies.values():
            job = jobs.get((copy.metadata.labels or {}).get(JOB_LABEL, ""))
            served = copy.metadata.namespace in self._settings.namespaces
            if (
                served
                and self._courier.is_stray(copy, member, job)
                and self._due(copy)
                and not member.problem
            ):
                with self._alone(copy, in_hub=False):
                    self._metrics.deleted.labels(member.name).inc(self._courier.remove_if_stray(copy, member))

    def _tend(self, job: Job, record: Record, copies: dict[str, Job]) -> bool:
        """Looks after a Job that has a member. Returns whether it needs another."""
        member = self.members.get(record.member)
        if member and not member.problem:
            if record.copy:
                self._notes[job.metadata.uid].waiting_since = None
                self._check_pods(
                    job, self._courier.follow(job, member, record.copy, copies.get(record.copy)), member
                )
            else:
                self._send(job, member, "it was chosen before an interruption")
            return False
        if member and member.starting:
            return False
        if not record.copy:  # Nothing has run.
            return True
        grace = self._settings.redispatch_after
        plan = (
            "It is not sent elsewhere"
            if grace is None or not member
            else f"It may go elsewhere after {grace} s"
        )
        cause = member.problem if member else "it is not one of the dispatcher's members"
        self._warn(job, "MemberLost", f"{record.member}: {cause}. The Job may still run there. {plan}")
        outage = member.outage if member else None
        return bool(
            outage and grace is not None and self._clock() - outage[0] >= grace and not job.verdict_known
        )

    def _check_pods(self, job: Job, copy: Job | None, member: Member) -> None:
        notes, now = self._notes[job.metadata.uid], self._clock()
        if copy is None or copy.spec.suspend or copy.finished or copy.status.active >= copy.pods_at_once:
            notes.no_pods = None
        elif notes.no_pods is None:
            notes.no_pods = _Retry(now + _NO_PODS_SECONDS)
        elif now >= notes.no_pods.due:
            notes.no_pods.put_off(now)
            self._courier.relay_failures(job, copy, member)

    def _place_all(self, waiting: list[Job], sent: defaultdict[str, list[Job]]) -> None:
        rooms = {
            name: Room(member.cache, list(member.nodes.snapshot().values()), sent[name])
            for name, member in self.members.items()
            if not member.problem
        }
        placed = 0
        for job in waiting:
            if placed == _SENT_EACH_STEP or not self.runtime.leading:
                break
            with self._alone(job):
                placed += self._place(job, rooms, others=len(waiting) - placed - 1)

    def _place(self, job: Job, rooms: dict[str, Room], *, others: int) -> bool:
        notes, now = self._notes[job.metadata.uid], self._clock()
        if notes.waiting_since is None:
            notes.waiting_since = now
        text = job.annotation(SELECTOR)
        try:
            selector = parse_selector(text)
        except InputError as error:
            raise Unreadable(f"the annotation {SELECTOR} is not a label selector: {text[:80]!r}") from error
        barred = {name: retry.cause for name, retry in notes.refusals.items() if now < retry.due}
        for name, member in self.members.items():
            if not matches(selector, member.labels):
                barred[name] = "the Job's selector leaves it out"
            elif problem := member.problem:
                barred[name] = problem
        need, waited = Need.of(job), now - notes.waiting_since
        verdict = decide(
            need,
            rooms=rooms,
            barred=barred,
            waited=waited,
            waiting=others,
            weights=self._weights,
            settings=self._settings,
        )
        if verdict.member is None:
            self.runtime.events.say(job.metadata, "Deferred" if verdict.deferred else "Waiting", verdict.why)
            return False
        earlier = job.record()
        if not self._send(job, self.members[verdict.member], verdict.why):
            return False
        rooms[verdict.member].take(need)
        self._metrics.waits.observe(waited)
        if earlier and earlier.copy:
            self._metrics.redispatched.labels(earlier.member).inc()
            self._warn(job, "Redispatched", f"{earlier.member} is cut off, and may be running the Job too")
        return True

    def _send(self, job: Job, member: Member, why: str) -> bool:
        try:
            self._courier.send(job, member, why)
        except Refused as refusal:
            self._notes[job.metadata.uid].refusals[member.name].put_off(self._clock(), str(refusal))
            self._metrics.refused.labels(member.name).inc()
            self._warn(job, "Refused", f"{member.name}: {refusal}")
            return False
        self._metrics.sent.labels(member.name).inc()
        return True

    def _due(self, job: Job) -> bool:
        return self.runtime.leading and self._clock() >= self._notes[job.metadata.uid].failures.due

    def _warn(self, job: Job, reason: str, message: str) -> None:
        if self.runtime.leading:
            self.runtime.events.say(job.metadata, reason, message, warning=True)

    @contextmanager
    def _alone(self, job: Job, *, in_hub: bool = True) -> Iterator[None]:
        """One Job's trouble holds up no other."""
        try:
            yield
        except Unreadable as error:
            self._warn(job, "NotDispatched", f"Left alone, because {error}")
        except Exception as error:
            expected = isinstance(error, ApiError)
            if isinstance(error, ApiError) and error.status in (CONFLICT, NOT_FOUND):
                return  # It has changed, and the watch will say how.
            cause = f"{error} {getattr(error, 'said', '')}".strip()
            log.warning("%s/%s: %s", job.metadata.namespace, job.metadata.name, cause, exc_info=not expected)
            self._metrics.errors.inc()
            self._notes[job.metadata.uid].failures.put_off(self._clock())
            if in_hub:
                self._warn(job, "DispatchError", cause)
