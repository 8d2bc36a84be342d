"""One round of the repacker: find what may move, plan, validate against the present state, and execute.

A round starts from the cluster alone, so a new leader needs nothing from the last one. It puts back any
released pod, and takes over or removes whatever marks it finds.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from podberth_model.cluster.moment import Habits, Moment
from podberth_model.cluster.offers import Offer, Starting, startable
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.rules import Scope
from podberth_model.placement.placer import Placer
from podberth_model.plan.draft import Purpose
from podberth_model.plan.moves import Limits, urgent_waits
from podberth_model.plan.plan import Move, Plan
from podberth_model.plan.planning import Planning
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.planned import ExtenderStatus, before_release
from podberth_scheduler.kube.selectors import parse_selector
from podberth_scheduler.repack.backoff import Backoff
from podberth_scheduler.repack.beginnings import Beginnings
from podberth_scheduler.repack.buyer import Buyer
from podberth_scheduler.repack.catalogue import Catalogue
from podberth_scheduler.repack.extender import ExtenderClient, Unavailable
from podberth_scheduler.repack.heat import Heat
from podberth_scheduler.repack.marks import Marker
from podberth_scheduler.repack.metrics import PURPOSES, Outcome, Pause, RepackMetrics
from podberth_scheduler.repack.mover import Mover
from podberth_scheduler.repack.settings import Settings
from podberth_scheduler.repack.under_way import Result, UnderWay
from podberth_scheduler.repack.view import RepackView
from podberth_scheduler.repack.window import read_windows
from podberth_scheduler.runtime.controller import ControllerRuntime
from podberth_scheduler.state.describer import Reading
from podberth_scheduler.state.shapes import workload_of
from podberth_scheduler.state.usage import UsagePoller

log = logging.getLogger(__name__)

STEP_SECONDS = 0.25
RETRY_SECONDS = 2.0  # after a round whose due moves had to wait
UNANSWERED_SECONDS = 60.0  # A pod that the scheduler has not tried by this age shows that it is down.
_LOGGED_MOVES = 50


class Controller:
    def __init__(
        self,
        runtime: ControllerRuntime,
        view: RepackView,
        usage: UsagePoller,
        placer: Placer,
        prices: PriceList,
        settings: Settings,
    ) -> None:
        self._view, self._usage, self._placer = view, usage, placer
        self._settings, self._windows = settings, read_windows(settings.window)
        at_once = settings.max_moves, settings.max_moves_per_node, settings.max_moves_per_workload
        self._limits = Limits(settings.patience_seconds, *at_once)
        self._hot_for, self._pending_for = urgent_waits(self._limits.patience)
        self._metrics, self._extender = (
            RepackMetrics(runtime.metrics),
            ExtenderClient(runtime.writer, settings),
        )
        self._backoff, self._heat, self._marker = Backoff(), Heat(), Marker(runtime, view)
        self._mover = Mover(
            runtime,
            view,
            self._extender,
            self._marker,
            self._metrics,
            timeout=settings.timeout_seconds,
            ended=self._ended,
        )
        self._catalogue = Catalogue(runtime.writer, settings.lease_namespace, view, prices)
        self.buyer, self._peak = Buyer(runtime, view, self._catalogue, self._metrics, settings), 0.0
        self._prices, self._habits, self._status = prices, Habits(), ExtenderStatus(active=False)
        self._beginnings = Beginnings()
        self._wasted: dict[str, float] = {}
        self._planned = self._next_round = 0.0
        self._said: dict[str, object] = {}

    def elected(self) -> None:
        self._mover.under_way, self._planned, self._next_round = UnderWay(), time.time(), 0.0

    def deposed(self) -> None:
        self._mover.abandon()
        self.buyer.forget()

    def step(self) -> None:
        if self._settings.apply:
            self._mover.put_back_strays()
            self.buyer.follow()
            self.buyer.remove_strays()
        if self._mover.under_way.moves:
            self._next_round = 0.0
            self._mover.follow()
            if time.time() < self._backoff.stopped_until and self._marker.marked:
                self._unmark()
        elif self.buyer.waiting:  # The plan counts on the cluster as it is.
            self._next_round = 0.0
        elif time.time() >= self._next_round and self._usage.polled.is_set():
            self._next_round = time.time() + self._settings.interval
            self._round()

    def _scope(self) -> Scope:
        now, backoff = time.time(), self._backoff
        scope = self._settings.scope({self._settings.scheduler_name, *self._status.schedulers})
        doubled = (workload_of(before_release(pod)) for pod in self._view.released.snapshot().values())
        resting = {*backoff.resting(now), *doubled}
        scope = replace(scope, held=backoff.held(now), resting=resting, just_moved=backoff.just_moved(now))
        return replace(scope, began_as=self._beginnings.spreads(now))

    def _planning(self, *, may_start: bool = False) -> Planning:
        namespaces = parse_selector(self._status.namespace_selector)
        reading = Reading(fixed_nodes=self._settings.fixed, namespaces=namespaces)
        settings, lessons, offers = self._settings, self.buyer.lessons, list[Offer]()
        kinds = self._catalogue.kinds() if may_start else ()
        facts = self._view.facts(reading, usage_lost=self._usage.lost, kinds=kinds)
        self.buyer.watch(facts)
        facts = lessons.applied(facts)
        if may_start:
            self._catalogue.remember(facts, save=settings.apply)
            if lessons.may_buy(facts.time):
                resting = lessons.resting(facts.time) | self._catalogue.barred(facts)
                offers = startable(facts, self._prices, Starting(settings.start_nodes, resting))
        moment = Moment(facts, self._prices, self._habits, offers)
        planning = Planning(moment, self._scope(), pending_for=self._pending_for)
        planning.expect(
            patience=self._limits.patience,
            most_started=settings.max_started_nodes,
            started_share=settings.max_started_share,
            peak=self._peak,
        )
        if self.buyer.commitment:
            planning.carry(self.buyer.commitment)
        return planning

    def _round(self) -> None:
        with self._metrics.plans.time():
            now, (samples, _) = time.time(), self._view.usage
            may_start = self._settings.start_nodes is not False and not self.buyer.under_way
            pauses, planning = self._pauses(now), self._planning(may_start=may_start)
            sampled = dict(zip(samples.keys, samples.values[:, 0].tolist(), strict=True))
            plan = planning.plan(
                self._placer, self._heat.stayed_hot(planning.hot_nodes(), sampled, now, self._hot_for)
            )
        self._wasted = planning.wait(self._wasted, now - self._planned, self._limits.patience)
        self._planned, self._peak = now, planning.peak
        self._report(plan, len(planning.holds), pauses)
        if Pause.DRY_RUN in pauses:
            return
        if pauses:
            self.buyer.withdraw(Outcome.CHANGED, "; ".join(pauses.values()))
        else:
            carrying, under_way = planning.carrying, self.buyer.under_way
            self.buyer.go_on(planning.commit(), planning.moment.facts, carrying=carrying)
            if under_way and not self.buyer.under_way:  # This plan still counted on the placeholders.
                self._next_round = 0.0
                return
        if pauses.keys() - {Pause.WINDOW}:
            self._unmark()
            return
        purposes, due = planning.purposes(), set[str]() if pauses else planning.due()
        self._marker.marked = planning.marks()
        self._marker.mark_nodes({})
        # Pods that are about to be moved need no steering.
        waiting = {name for name, purpose in purposes.items() if purpose is Purpose.EMPTY} - due
        self._marker.mark_pods(planning.first_to_go(waiting))
        if due:
            retry = time.time() + max(RETRY_SECONDS, 4 * (time.time() - now))
            self._next_round = min(self._next_round, retry)
            if chosen := planning.choose(self._limits):  # Planning takes time, so look at the cluster again.
                self._begin(chosen)

    def _begin(self, chosen: list[Move]) -> None:
        moves = (planning := self._planning()).validate(chosen, self._limits)
        self._mover.begin(moves, self._scope().schedulers)
        for each in self._mover.under_way.moves:
            self._beginnings.note(planning, each.move.pod.owner, each.deadline)

    def _pauses(self, now: float) -> dict[Pause, str]:
        pauses = {}
        try:
            self._status = self._extender.status()
            _check_scheduler(self._view.pod_objects.snapshot().values(), self._scope(), now)
        except Unavailable as error:
            pauses[Pause.EXTENDER] = str(error)
        if not self._settings.apply:
            pauses[Pause.DRY_RUN] = "this is a dry run (see --apply)"
        if self._usage.lost:
            pauses[Pause.USAGE] = "the cluster's usage cannot be read"
        if now < self._backoff.stopped_until:
            pauses[Pause.BACKOFF] = "a replacement did not become Ready"
        if not any(window.holds(now) for window in self._windows):
            pauses[Pause.WINDOW] = "the time is outside --window"
        return pauses

    def _ended(self, move: Move, result: Result, evicted: bool) -> None:
        if evicted:
            self._heat.relieve(move.pod.node, time.time())
        self._backoff.note(move.pod, result, time.time(), evicted=evicted)

    def _unmark(self) -> None:
        self._marker.marked = ()
        self._marker.mark_nodes(self._mover.under_way.annotations())
        self._marker.mark_pods(())

    def _report(self, plan: Plan, blocked: int, pauses: dict[Pause, str]) -> None:
        moves = plan.moves
        metrics, counts = self._metrics, Counter(move.purpose for move in moves)
        metrics.cost.labels("now").set(plan.cost_before)
        metrics.cost.labels("planned").set(plan.cost_after)
        metrics.blocked.set(blocked)
        metrics.planned_nodes.set(len(plan.started_nodes))
        for purpose, label in PURPOSES.items():
            metrics.planned.labels(label).set(counts[purpose])
        for pause in Pause:
            metrics.paused.labels(pause).set(pause in pauses)
        if self._is_news("pauses", pauses):
            log.info("evicting nothing: %s" if pauses else "free to evict%s", "; ".join(pauses.values()))
        if self._is_news("plan", {move.pod.name for move in moves}):
            log.info(
                "%d moves would take the bill from %.4g to %.4g an hour",
                len(moves),
                plan.cost_before,
                plan.cost_after,
            )
            if Pause.DRY_RUN in pauses:
                for each in plan.started_nodes:
                    log.info("would start %s, for %.4g an hour", each.node.name, each.hourly_cost)
                for move in moves[:_LOGGED_MOVES]:
                    log.info(
                        "would move %s from %s to %s, %s", move.pod.name, move.pod.node, move.target, move.why
                    )

    def _is_news(self, topic: str, value: object) -> bool:
        before, self._said[topic] = self._said.get(topic), value
        return before != value


def _check_scheduler(pods: Iterable[Pod], scope: Scope, now: float) -> None:
    for pod in pods:
        untried = not (pod.spec.node_name or pod.status.conditions or pod.metadata.deletion_timestamp)
        if untried and pod.spec.scheduler_name in scope.schedulers and now - pod.created > UNANSWERED_SECONDS:
            raise Unavailable(f"the scheduler has not tried {pod.metadata.namespace}/{pod.metadata.name}")
