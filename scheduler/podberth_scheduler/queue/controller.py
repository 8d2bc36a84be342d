"""One step of the queue: check on released jobs, release what may go, and say why the rest wait."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from podberth_model.cluster.price_file import read_prices
from podberth_model.cluster.price_list import PriceList
from podberth_model.queue.chooser import Chooser, open_chooser
from podberth_scheduler.kube.admission import Admission
from podberth_scheduler.kube.api import CONFLICT, NOT_FOUND, ApiError
from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.objects import DURATION, Json, Pod
from podberth_scheduler.kube.store import Objects
from podberth_scheduler.queue import writes
from podberth_scheduler.queue.entries import Entry, entries_of, needs_of, room_for, unsteered, worst_wait
from podberth_scheduler.queue.landing import Landing
from podberth_scheduler.queue.marks import gated
from podberth_scheduler.queue.metrics import QueueMetrics
from podberth_scheduler.queue.node_labels import NodeLabels
from podberth_scheduler.queue.planner import Planner, Reservation
from podberth_scheduler.queue.reasons import MESSAGES, WARNINGS, explained, is_ready, waiting_reasons
from podberth_scheduler.queue.settings import Limits, Settings
from podberth_scheduler.queue.steering import Steering
from podberth_scheduler.queue.view import QueueView, Snapshot
from podberth_scheduler.queue.warming import warm_up
from podberth_scheduler.runtime.controller import ControllerRuntime
from podberth_scheduler.runtime.durations import format_duration
from podberth_scheduler.state.room import Room

log = logging.getLogger(__name__)

LANDING_SECONDS = 10.0  # How long a released job's pods are waited for, before a rival may follow.
RELEASING_SECONDS = 5.0  # Then the plan is too old, and the next step makes another.
REFUSAL_SECONDS = 60.0
EVENTS_PER_STEP = 20
_RELEASED = {
    "fits": "all its pods fit",
    "overdue": "it is past the ageing limit, and all its pods fit",
    "preemption": "it fits if pods of a lower priority are preempted",
    "deadline": "it is past the deadline, whether or not it fits",
    "unfit": "it fits no present node, so an autoscaler must add some",
    "trial": "it fits no present node, and an autoscaler may add some",
}


def run_queue(settings: Settings) -> None:
    limits, runtime = settings.limits(), ControllerRuntime("queue", settings)
    chooser = open_chooser(settings.model)
    prices = read_prices(settings.prices, spot_as_on_demand=settings.spot_as_on_demand, may_be_empty=True)
    if limits.deadline <= limits.ageing:
        log.warning("--deadline is not above --ageing, so no job ever gets an overdue job's reservation")
    runtime.run(Controller(runtime, chooser, limits, prices=prices).step, warm_up=partial(warm_up, chooser))


class Controller:
    def __init__(
        self,
        runtime: ControllerRuntime,
        chooser: Chooser,
        limits: Limits,
        *,
        prices: PriceList | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._runtime, self._chooser, self._limits, self._clock = runtime, chooser, limits, clock
        self._view, self._metrics = QueueView(runtime.changed), QueueMetrics(runtime.metrics)
        for resource, store in self._view.stores.items():
            runtime.informers.add(resource, store)
        self._admission, self._labels = Admission(runtime.api), NodeLabels(runtime.writer)
        self._prices, self._snapshot = prices or PriceList(), Snapshot()
        self._reservation = Reservation()
        self._refused: dict[str, float] = {}  # by UID: when to try again
        self._now = self._worst_wait = 0.0

    def step(self) -> None:
        self._snapshot = snapshot = self._view.snapshot()
        self._now = self._clock()
        self._refused = {uid: until for uid, until in self._refused.items() if until > self._now}
        entries = entries_of(snapshot, self._admission)
        waiting, running = [e for e in entries if e.waiting], [e for e in entries if e.running]
        for entry in running:
            self._check_on(entry)
        reasons: dict[str, str] = {}
        released: list[Entry] = []
        if waiting:
            self._worst_wait = worst_wait(snapshot, entries)
            room = room_for(snapshot, entries)
            reasons = waiting_reasons(room, waiting)
            reasons |= {entry.uid: "BackingOff" for entry in waiting if self._backs_off(entry)}
            counted = [entry for entry in running if self._counts(entry)]
            for entry in (released := self._release_due(room, waiting, counted, reasons)):
                del reasons[entry.uid]
        self._report(entries, reasons)
        if self._runtime.leading and not released:  # Only the next step has the records of those.
            avoided = set(self._avoided(running, "RoomReserved" in reasons.values()))
            self._labels.keep_only(avoided, snapshot.nodes)

    def _avoided(self, running: Sequence[Entry], room_is_kept: bool) -> Iterator[str]:
        """A node keeps its label while a job that avoids it lands, or room is kept and no pod suffers."""
        timeout = self._limits.placement_timeout
        stuck = {
            uid
            for entry in running
            for uid in entry.record.avoids
            if any(not pod.spec.node_name and self._now >= pod.created + timeout for pod in entry.pods)
        }
        for entry in running:
            if entry.unbound and not entry.record.settled and not self._timed_out(entry):
                yield from entry.record.avoids
            elif room_is_kept:
                yield from set(entry.record.avoids) - stuck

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
        elif entry.record.reason == "trial" and entry.unbound == entry.count:
            return  # It holds nothing, and its pods are what calls an autoscaler.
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
        until, released = time.monotonic() + RELEASING_SECONDS, []
        for entry in waiting:
            reason = self._forcing(entry, reasons[entry.uid])
            if not reason or time.monotonic() > until:
                continue
            if (reason not in ("unfit", "trial") or self._still_stands(room, entry)) and self._release(
                entry, Steering(), reason
            ):
                released.append(entry)
        ready = [entry for entry in waiting if is_ready(entry, reasons[entry.uid])]
        if released or not ready:
            return released
        blocked = [entry for entry in ready if reasons[entry.uid] == "WaitingForRoom"]
        preempting = self._preempting(room, blocked, running)
        if preempting:
            sound = self._still_stands(room, preempting)
            return [preempting] if sound and self._release(preempting, Steering(), "preemption") else []
        crowded = self._crowded_out(blocked, running)
        if crowded and self._still_stands(room, crowded) and self._release(crowded, Steering(), "unfit"):
            return [crowded]

        ageing, failures = self._limits.ageing, self._chooser.failures
        planner = Planner(
            room,
            ready,
            running,
            now=self._now,
            ageing=ageing,
            worst_wait=self._worst_wait,
            prices=self._prices,
        )
        planner.resume(self._reservation)
        landing = Landing(room, len(ready) + len(running))
        for entry in running:
            if (
                entry.unbound
                and not entry.record.settled
                and self._now < entry.record.released + LANDING_SECONDS
            ):
                landing.add(entry.needs, entry.unbound)
        for entry, steering, nodes in planner.releases(self._chooser):
            if time.monotonic() > until or not landing.add(
                entry.needs, entry.count, among=nodes, if_safe=True
            ):
                break
            reason = "overdue" if self._now >= entry.submitted + ageing else "fits"
            if self._still_stands(room, entry) and self._release(entry, steering, reason):
                released.append(entry)
        self._metrics.fallbacks.inc(self._chooser.failures - failures)
        self._reservation = planner.reservation(self._reservation)
        if self._reservation.uid in reasons:
            reasons[self._reservation.uid] = "RoomReserved"
        return released

    def _forcing(self, entry: Entry, reason: str) -> str:
        """Return why it goes whatever room there is, if it does."""
        waited = max(self._now - entry.submitted, 0)
        if waited >= self._limits.deadline:
            return "deadline"
        if reason == "FitsNoNode" and waited >= (self._limits.unfit_deadline or 0):
            # With no autoscaler in sight, a Job must not hold part of its room for good.
            return (
                "trial" if self._limits.unfit_deadline is None and not self._snapshot.autoscaled else "unfit"
            )
        return "" if entry.count else "fits"

    def _still_stands(self, room: Room, entry: Entry) -> bool:
        """Whether the API server would admit its pods now as the plan has them, in all that matters."""
        if not isinstance(entry.item, Job):
            return True
        admitted = self._admission.current(unsteered(entry.item))
        if admitted.matches(entry.admitted):
            return True
        needs = needs_of(admitted, self._snapshot)
        return (
            not admitted.refusal
            and (needs.requests, admitted.pod.spec.priority or 0) == (entry.needs.requests, entry.priority)
            and bool((room.eligible(needs) == room.eligible(entry.needs)).all())
        )

    def _crowded_out(self, blocked: Sequence[Entry], running: Sequence[Entry]) -> Entry | None:
        """Return the oldest job that only a new node can take, since pods outside the queue hold its room.

        They go one at a time, so that an autoscaler at its limit does not empty the queue.
        """
        snapshot, deadline = self._snapshot, self._limits.unfit_deadline or 0
        due = [entry for entry in blocked if self._now - entry.submitted >= deadline]
        calling = any(e.record.reason == "unfit" and e.unbound and not self._timed_out(e) for e in running)
        if calling or not (due and snapshot.autoscaled):
            return None
        own = {pod.metadata.uid for entry in running for pod in entry.pods}
        room = Room(
            snapshot.nodes, (pod for pod in snapshot.bound if pod.uid not in own), (e.needs for e in due)
        )
        fitting = room.which_fit(room.free(), room.shapes([(entry.needs, entry.count) for entry in due]))
        return None if fitting.all() else due[fitting.argmin()]

    def _preempting(self, room: Room, blocked: Sequence[Entry], running: Sequence[Entry]) -> Entry | None:
        """Return the first job of the highest priority that would fit by preemption."""
        lowest = min((each.priority for each in self._snapshot.bound), default=math.inf)
        for priority in sorted(
            {entry.priority for entry in blocked if entry.priority > lowest}, reverse=True
        ):
            free = room.free(evicting_below=priority)
            for other in running:
                if other.unbound and other.priority >= priority:
                    room.pack(free, other.needs, other.unbound)
            level = [entry for entry in blocked if entry.priority == priority and entry.preempts]
            fitting = room.which_fit(free, room.shapes([(entry.needs, entry.count) for entry in level]))
            if fitting.any():
                return level[fitting.argmax()]
        return None

    def _release(self, entry: Entry, steering: Steering, reason: str) -> bool:
        now = self._clock()  # A step may have begun long ago, on a slow node.

        def change() -> Json:
            self._labels.put_on(steering.barred.nodes)
            with suppress(ApiError):  # A preference is not worth a wait.
                self._labels.put_on(steering.dearer.nodes)
            return writes.release(self._runtime.writer, entry, steering, reason=reason, now=now)

        if not self._write(entry.item, change):
            return False
        waited = max(now - entry.submitted, 0)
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
                said += self._say(entry, reason, explained(entry, reason), warning=reason in WARNINGS, key="")
            elif not entry.held and not entry.record.released:
                said += self._say(entry, "NotQueued", "It is not suspended, so it runs outside the queue.")
