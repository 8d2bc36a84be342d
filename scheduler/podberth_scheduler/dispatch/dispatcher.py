"""The dispatcher's loop. Each step starts from what the clusters hold, so any replica can take the next."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from podberth_model.cluster.price_file import read_prices
from podberth_model.dispatch.decision import SCHEMA
from podberth_model.errors import InputError
from podberth_model.network.folder import load_model
from podberth_scheduler.dispatch.choice import choose_member
from podberth_scheduler.dispatch.copies import JOB_LABEL, is_overruled
from podberth_scheduler.dispatch.delivery import Delivery, Refused
from podberth_scheduler.dispatch.hub import Hub
from podberth_scheduler.dispatch.load import MemberLoad
from podberth_scheduler.dispatch.member import Member
from podberth_scheduler.dispatch.metrics import DispatchMetrics
from podberth_scheduler.dispatch.record import Record, Unreadable, record_of
from podberth_scheduler.dispatch.settings import Settings
from podberth_scheduler.dispatch.warming import warm_up
from podberth_scheduler.kube.api import CONFLICT, NOT_FOUND, ApiError
from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.objects import MEMBER_SELECTOR
from podberth_scheduler.kube.selectors import matches, parse_selector
from podberth_scheduler.runtime.controller import ControllerRuntime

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
class _Timers:
    """What is remembered of a Job or a copy. Losing it only restarts these clocks."""

    seen: bool = False
    waiting_since: float | None = None
    failures: _Retry = field(default_factory=_Retry)
    no_pods: _Retry | None = None
    refusals: defaultdict[str, _Retry] = field(default_factory=lambda: defaultdict(_Retry))


def _is_up(member: Member) -> bool:
    return member.problem is None


class Dispatcher:
    def __init__(self, settings: Settings, *, clock: Callable[[], float] = time.monotonic) -> None:
        self._settings, self._clock, self._started = settings, clock, clock()
        members = settings.members()
        self._namespaces = frozenset(settings.namespace or ())
        self._prices = read_prices(
            settings.prices, spot_as_on_demand=settings.spot_as_on_demand, may_be_empty=True
        )
        self._weights = load_model(settings.model, SCHEMA).weights_for(SCHEMA.names)
        self.runtime = runtime = ControllerRuntime("dispatch", settings)
        self.members = {own.name: Member(own, settings, runtime, clock) for own in members}
        self._hub = Hub(runtime)
        self._delivery = Delivery(self._hub, runtime.events)
        self._metrics = DispatchMetrics(runtime.metrics, self.members)
        self._timers: defaultdict[str, _Timers] = defaultdict(_Timers)

    def run(self) -> None:
        for member in self.members.values():
            self._metrics.up.labels(member.name).set_function(partial(_is_up, member))
            member.start()
        self.runtime.run(self.step, warm_up=partial(warm_up, self._weights), elected=self._timers.clear)

    def step(self) -> None:
        jobs = self._hub.jobs.snapshot()
        copies = {name: member.copies.snapshot() for name, member in self.members.items()}
        for uid in set(self._timers).difference(jobs, *copies.values()):
            del self._timers[uid]
        for name, held in copies.items():
            self._delete_strays(self.members[name], held, jobs)
        waiting: list[Job] = []
        sent: defaultdict[str, list[Job]] = defaultdict(list)
        for job in sorted(jobs.values(), key=lambda j: (j.created, j.metadata.name)):
            if job.finished or job.metadata.deletion_timestamp:
                continue
            with self._isolated(job):
                if job.metadata.namespace not in self._namespaces:
                    self._warn(
                        job, "NotDispatched", f"The dispatcher does not serve {job.metadata.namespace}"
                    )
                    continue
                record = record_of(job)
                self._note_wait(job, record)
                copy = copies.get(record.member, {}).get(record.copy) if record else None
                if record and not job.spec.suspend and not (copy and is_overruled(job, copy)):
                    sent[record.member].append(job)
                if self._due(job) and (
                    record is None or self._follow_up(job, record, copies.get(record.member, {}))
                ):
                    waiting.append(job)
        waiting = [job for job in waiting if not job.spec.suspend]
        self._metrics.waiting.set(len(waiting))
        # Otherwise the first member to be read would get every Job.
        starting = any(member.starting for member in self.members.values())
        if waiting and not (starting and self._clock() - self._started < _START_SECONDS):
            self._place_all(waiting, sent)

    def _note_wait(self, job: Job, record: Record | None) -> None:
        """A Job that is first seen waiting has waited since it was made, whether or not a dispatcher ran."""
        timers = self._timers[job.metadata.uid]
        if job.spec.suspend:
            timers.waiting_since = None
        elif not (timers.seen or record):
            timers.waiting_since = self._clock() - max(
                time.time() - job.created - 1, 0
            )  # It is rounded down.
        timers.seen = True

    def _delete_strays(self, member: Member, copies: dict[str, Job], jobs: dict[str, Job]) -> None:
        for copy in copies.values():
            job = jobs.get((copy.metadata.labels or {}).get(JOB_LABEL, ""))
            served = copy.metadata.namespace in self._namespaces
            if (
                served
                and self._delivery.is_stray(copy, member, job)
                and self._due(copy)
                and not member.problem
            ):
                with self._isolated(copy, in_hub=False):
                    self._metrics.deleted.labels(member.name).inc(
                        self._delivery.remove_if_stray(copy, member)
                    )

    def _follow_up(self, job: Job, record: Record, copies: dict[str, Job]) -> bool:
        """Looks after a Job that has a member. Returns whether it needs another."""
        member = self.members.get(record.member)
        if member and not member.problem:
            if record.copy:
                self._timers[job.metadata.uid].waiting_since = None
                self._check_pods(
                    job, self._delivery.follow(job, member, record.copy, copies.get(record.copy)), member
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
        return bool(outage and grace is not None and self._clock() - outage[0] >= grace and not job.decided)

    def _check_pods(self, job: Job, copy: Job | None, member: Member) -> None:
        timers, now = self._timers[job.metadata.uid], self._clock()
        if copy is None or copy.spec.suspend or copy.finished or copy.status.active >= copy.pods_at_once:
            timers.no_pods = None
        elif timers.no_pods is None:
            timers.no_pods = _Retry(now + _NO_PODS_SECONDS)
        elif now >= timers.no_pods.due:
            timers.no_pods.put_off(now)
            self._delivery.relay_failures(job, copy, member)

    def _place_all(self, waiting: list[Job], sent: defaultdict[str, list[Job]]) -> None:
        selected: dict[str, set[str]] = {}
        for job in waiting:
            with self._isolated(job):
                selected[job.metadata.uid] = self._selected_members(job)
        waiting, placed, loads = [job for job in waiting if job.metadata.uid in selected], 0, {}
        for name, member in self.members.items():
            if (
                not member.problem
            ):  # A dry run shows a Job's pod to the member, so only a selected one gets it.
                offered = [job for job in waiting if name in selected[job.metadata.uid]]
                loads[name] = MemberLoad(member, self._prices, sent=sent[name], waiting=offered)
        for job in waiting:
            if placed == _SENT_EACH_STEP or not self.runtime.leading:
                break
            with self._isolated(job):
                if self._place(job, loads, selected[job.metadata.uid], others=len(waiting) - placed - 1):
                    placed += 1

    def _selected_members(self, job: Job) -> set[str]:
        text = job.annotations.member_selector or ""
        try:
            selector = parse_selector(text)
        except InputError as error:
            raise Unreadable(
                f"the annotation {MEMBER_SELECTOR} is not a label selector: {text[:80]!r}"
            ) from error
        return {name for name, member in self.members.items() if matches(selector, member.labels)}

    def _place(self, job: Job, loads: dict[str, MemberLoad], selected: set[str], *, others: int) -> bool:
        uid, now = job.metadata.uid, self._clock()
        if (timers := self._timers[uid]).waiting_since is None:
            timers.waiting_since = now
        barred = {name: retry.cause for name, retry in timers.refusals.items() if now < retry.due}
        for name, member in self.members.items():
            if name not in selected:
                barred[name] = "the Job's selector leaves it out"
            elif problem := member.problem:
                barred[name] = problem
            elif name in loads and (refusal := loads[name].admitted[uid].refusal):
                barred[name] = "it would refuse the Job's pods"
                self.runtime.events.say(
                    job.metadata, "PodsRefused", f"In {name}: {refusal}", warning=True, key=name
                )
        waited = now - timers.waiting_since
        destination = choose_member(
            job,
            loads=loads,
            barred=barred,
            waited=waited,
            waiting=others,
            weights=self._weights,
            settings=self._settings,
        )
        if destination.member is None:
            self.runtime.events.say(
                job.metadata, "Deferred" if destination.deferred else "Waiting", destination.why
            )
            return False
        earlier, member, load = record_of(job), self.members[destination.member], loads[destination.member]
        if not (
            member.admission.current(job).matches(load.admitted[uid])
            and self._send(job, member, destination.why)
        ):
            return False
        load.take(job, job.pods_at_once)
        self._metrics.waits.observe(waited)
        if earlier and earlier.copy:
            self._metrics.redispatched.labels(earlier.member).inc()
            self._warn(job, "Redispatched", f"{earlier.member} is cut off, and may be running the Job too")
        return True

    def _send(self, job: Job, member: Member, why: str) -> bool:
        try:
            self._delivery.send(job, member, why)
        except Refused as refusal:
            self._timers[job.metadata.uid].refusals[member.name].put_off(self._clock(), str(refusal))
            self._metrics.refused.labels(member.name).inc()
            self._warn(job, "Refused", f"{member.name}: {refusal}")
            return False
        self._metrics.sent.labels(member.name).inc()
        return True

    def _due(self, job: Job) -> bool:
        return self.runtime.leading and self._clock() >= self._timers[job.metadata.uid].failures.due

    def _warn(self, job: Job, reason: str, message: str) -> None:
        if self.runtime.leading:
            self.runtime.events.say(job.metadata, reason, message, warning=True)

    @contextmanager
    def _isolated(self, job: Job, *, in_hub: bool = True) -> Iterator[None]:
        """One Job's trouble holds up no other."""
        try:
            yield
        except Unreadable as error:
            self._warn(job, "NotDispatched", f"Left alone, because {error}")
        except Exception as error:
            expected = isinstance(error, ApiError)
            if isinstance(error, ApiError) and error.status in (CONFLICT, NOT_FOUND):
                return  # It has changed, and the watch will say how.
            cause = getattr(error, "cause", str(error))
            log.warning("%s/%s: %s", job.metadata.namespace, job.metadata.name, cause, exc_info=not expected)
            self._metrics.errors.inc()
            self._timers[job.metadata.uid].failures.put_off(self._clock())
            if in_hub:
                self._warn(job, "DispatchError", cause)
