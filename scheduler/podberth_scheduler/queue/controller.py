"""One step of the queue: check on released jobs, release what may go, and say why the rest wait."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from podberth_model.network.folder import load_model
from podberth_model.queue.chooser import Chooser
from podberth_model.queue.features import SCHEMA
from podberth_model.queue.models import QUEUE_MODEL
from podberth_scheduler.kube.admission import Admission
from podberth_scheduler.kube.api import CONFLICT, NOT_FOUND, ApiError
from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.objects import DURATION, Json, Pod
from podberth_scheduler.kube.store import Objects
from podberth_scheduler.queue import writes
from podberth_scheduler.queue.entries import Entry, entries_of, room_for, unsteered, worst_wait
from podberth_scheduler.queue.marks import gated
from podberth_scheduler.queue.metrics import QueueMetrics
from podberth_scheduler.queue.planner import Planner, Reservation
from podberth_scheduler.queue.reasons import MESSAGES, WARNINGS, waiting_reasons
from podberth_scheduler.queue.settings import Limits, Settings
from podberth_scheduler.queue.view import QueueView
from podberth_scheduler.queue.warming import warm_up
from podberth_scheduler.queue.writes import Steering
from podberth_scheduler.runtime.controller import ControllerRuntime
from podberth_scheduler.runtime.durations import format_duration
from podberth_scheduler.state.room import Room

log = logging.getLogger(__name__)

# kube-scheduler may put a pod where the plan had another job, so unlike jobs are not released together.
LANDING_SECONDS = 10.0
REFUSAL_SECONDS = 60.0
EVENTS_PER_STEP = 20
_RELEASED = {
    "fits": "all its pods fit",
    "overdue": "it is past the ageing limit, and all its pods fit",
    "preemption": "it fits if pods of a lower priority are preempted",
    "deadline": "it is past the deadline, whether or not it fits",
}


def open_chooser(model: Path | None) -> Chooser:
    return Chooser(load_model(model or QUEUE_MODEL, SCHEMA).network(SCHEMA.names))


def run_queue(settings: Settings) -> None:
    limits, runtime = settings.limits(), ControllerRuntime("queue", settings)
    chooser = open_chooser(settings.model)
    if limits.deadline <= limits.ageing:
        log.warning("--deadline is not above --ageing, so no job ever gets an overdue job's reservation")
    runtime.run(Controller(runtime, chooser, limits).step, warm_up=partial(warm_up, chooser))


class Controller:
    def __init__(
        self,
        runtime: ControllerRuntime,
        chooser: Chooser,
        limits: Limits,
        *,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._runtime, self._chooser, self._limits, self._clock = runtime, chooser, limits, clock
        self._view, self._metrics = QueueView(runtime.changed), QueueMetrics(runtime.metrics)
        for resource, store in self._view.stores.items():
            runtime.informers.add(resource, store)
        self._admission = Admission(runtime.api)
        self._reservation = Reservation()
        self._refused: dict[str, float] = {}  # by UID: when to try again
        self._now = self._worst_wait = 0.0

    def step(self) -> None:
        snapshot, self._now = self._view.snapshot(), self._clock()
        self._refused = {uid: until for uid, until in self._refused.items() if until > self._now}
        entries = entries_of(snapshot, self._admission)
        waiting, running = [e for e in entries if e.waiting], [e for e in entries if e.running]
        for entry in running:
            self._check_on(entry)
        reasons: dict[str, str] = {}
        if waiting:
            self._worst_wait = worst_wait(snapshot, entries)
            room = room_for(snapshot, entries)
            reasons = waiting_reasons(room, waiting)
            reasons |= {entry.uid: "BackingOff" for entry in waiting if self._backs_off(entry)}
            counted = [entry for entry in running if self._counts(entry)]
            for entry in self._release_due(room, waiting, counted, reasons):
                del reasons[entry.uid]
        self._report(entries, reasons)

    def _counts(self, entry: Entry) -> bool:
        """A pod cannot be gated again, so one that finds no node stops counting after the timeout."""
        lost = entry.kind == "Pod" and entry.unbound and self._timed_out(entry)
        return entry.count > 0 and not lost

    def _timed_out(self, entry: Entry) -> bool:
        return self._now >= entry.record.released + self._limits.placement_timeout

    def _backs_off(self, entry: Entry) -> bool:
        pause = self._limits.placement_timeout * 2 ** min(entry.record.requeues - 1, 4)
        return entry.uid in self._refused or self._now < entry.record.requeued + pause

    def _check_on(self, entry: Entry) -> None:
        job, writer = entry.item, self._runtime.writer
        if not isinstance(job, Job):
            return
        for pod in entry.pods:
            if gated(pod):  # Its Job has queued for it already.
                self._write(pod, partial(writes.ungate, writer, pod))
        if entry.record.settled:
            return
        # Once a Job has run, suspending it would throw work away.
        if not entry.unbound or job.status.succeeded or job.status.failed:
            self._write(job, partial(writes.settle, writer, entry))
        elif self._timed_out(entry) and self._write(
            job, partial(writes.requeue, writer, entry, now=self._now)
        ):
            self._metrics.requeues.inc()
            placed = f"{entry.count - entry.unbound} of {entry.count} pods had a node"
            message = f"Suspended again: {placed} after {format_duration(self._limits.placement_timeout)}."
            self._say(entry, "Requeued", message, warning=True, key=str(entry.record.requeues))

    def _release_due(
        self, room: Room, waiting: Sequence[Entry], running: Sequence[Entry], reasons: dict[str, str]
    ) -> list[Entry]:
        """Return those released. A release outside the plan ends the step, so that the next one counts it."""
        late = [entry for entry in waiting if self._now >= entry.submitted + self._limits.deadline]
        released = [entry for entry in late if self._release(entry, Steering(), "deadline")]
        released += [
            entry for entry in waiting if not entry.count and self._release(entry, Steering(), "fits")
        ]
        ready = [entry for entry in waiting if entry.count and reasons[entry.uid].startswith("Waiting")]
        if released or not ready:
            return released
        preempting = self._preempting(room, [e for e in ready if reasons[e.uid] == "WaitingForRoom"], running)
        if preempting:
            return [preempting] if self._release(preempting, Steering(), "preemption") else []

        planner = Planner(
            room, ready, running, now=self._now, ageing=self._limits.ageing, worst_wait=self._worst_wait
        )
        planner.resume(self._reservation)
        fresh = (entry for entry in running if self._now < entry.record.released + LANDING_SECONDS)
        landing = {entry.needs.requests for entry in fresh if entry.unbound and not entry.record.settled}
        failures = self._chooser.failures
        for entry, steering in planner.releases(self._chooser):
            reason = "overdue" if self._now >= entry.submitted + self._limits.ageing else "fits"
            if landing - {entry.needs.requests} or not self._release(entry, steering, reason):
                break
            released.append(entry)
            landing.add(entry.needs.requests)
        self._metrics.fallbacks.inc(self._chooser.failures - failures)
        self._reservation = planner.reservation(self._reservation)
        if self._reservation.uid in reasons:
            reasons[self._reservation.uid] = "RoomReserved"
        return released

    def _preempting(self, room: Room, blocked: Sequence[Entry], running: Sequence[Entry]) -> Entry | None:
        """Return the first job of the highest priority that would fit by preemption."""
        for priority in sorted({entry.priority for entry in blocked}, reverse=True):
            free = room.free(evicting_below=priority)
            for other in running:
                if other.unbound and other.priority >= priority:
                    room.pack(free, other.needs, other.unbound)
            for entry in blocked:
                if (
                    entry.priority == priority
                    and entry.preempts
                    and room.fits(free, entry.needs, entry.count)
                ):
                    return entry
        return None

    def _release(self, entry: Entry, steering: Steering, reason: str) -> bool:
        item, forced = entry.item, reason == "deadline" or not entry.count
        if isinstance(item, Job) and not (forced or self._admission.confirm(unsteered(item), entry.admitted)):
            return False
        change = partial(writes.release, self._runtime.writer, entry, steering, reason=reason, now=self._now)
        if not self._write(item, change):
            return False
        waited = max(self._now - entry.submitted, 0)
        self._metrics.releases.labels(reason).inc()
        self._metrics.waits.observe(waited)
        card = f" on {steering.card}" if steering.card else ""
        message = f"Released after {format_duration(waited)}: {_RELEASED[reason]}{card}."
        log.info("%s %s: %s", entry.kind, entry.name, message)
        self._say(entry, "Released", message, key=str(entry.record.requeues))
        return True

    def _write(self, item: Job | Pod, change: Callable[[], Json]) -> bool:
        """Return whether it was made. If that is unknown, the error ends the step."""
        if item.metadata.uid in self._refused or not self._runtime.leading:
            return False
        try:
            objects: Objects[Any] = self._view.jobs if isinstance(item, Job) else self._view.pods
            objects.wrote(item, change())
        except ApiError as error:
            if not error.is_refusal:
                raise
            if error.status not in (CONFLICT, NOT_FOUND):
                # An admission policy that refuses one job must not stop the others.
                self._refused[item.metadata.uid] = self._now + REFUSAL_SECONDS
                self._metrics.refusals.inc()
                message = f"The API server refused the queue's change: {error.cause}"
                self._runtime.events.say(
                    item.metadata, "ChangeRefused", message, kind=type(item).__name__, warning=True
                )
            return False
        return True

    def _say(
        self, entry: Entry, reason: str, message: str, *, warning: bool = False, key: str | None = None
    ) -> bool:
        return self._runtime.events.say(
            entry.item.metadata, reason, message, kind=entry.kind, warning=warning, key=key
        )

    def _report(self, entries: Sequence[Entry], reasons: dict[str, str]) -> None:
        counts = Counter(reasons.values())
        for reason in MESSAGES:
            self._metrics.waiting.labels(reason).set(counts[reason])
        self._metrics.running.set(sum(entry.running for entry in entries))
        self._metrics.oldest.set(
            max((self._now - e.submitted for e in entries if e.uid in reasons), default=0)
        )
        said = 0
        for entry in entries:
            if said >= EVENTS_PER_STEP:
                return
            if entry.hint_problem:
                said += self._say(
                    entry, "BadDurationHint", f"Ignoring {DURATION}: {entry.hint_problem}.", warning=True
                )
            if reason := reasons.get(entry.uid, ""):
                refusal = entry.admitted.refusal if reason == "PodsRefused" else ""
                message = f"{MESSAGES[reason]} {refusal}".strip()
                said += self._say(entry, reason, message, warning=reason in WARNINGS, key="")
            elif not entry.held and not entry.record.released:
                said += self._say(entry, "NotQueued", "It is not suspended, so it runs outside the queue.")
