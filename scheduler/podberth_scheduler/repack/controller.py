"""One round of the repacker: find what may move, plan, validate against the present state, and execute.

A round starts from the cluster alone, so a new leader needs nothing from the last one. Its first round takes
over or removes whatever marks it finds.
"""

import logging
import time
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from podberth_model.cluster.moment import Habits, Moment
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.rules import Scope
from podberth_model.placement.placer import Placer
from podberth_model.plan.draft import Purpose
from podberth_model.plan.moves import Limits, urgent_waits
from podberth_model.plan.plan import Move, Plan
from podberth_model.plan.planning import Planning
from podberth_scheduler.kube.api import CONFLICT, NOT_FOUND, ApiError
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.planned import ExtenderStatus
from podberth_scheduler.kube.selectors import parse_selector
from podberth_scheduler.repack import marks
from podberth_scheduler.repack.backoff import Backoff
from podberth_scheduler.repack.evictions import Eviction, Result, UnderWay, annotations_of
from podberth_scheduler.repack.extender import ExtenderClient, Unavailable
from podberth_scheduler.repack.heat import Heat
from podberth_scheduler.repack.metrics import PURPOSES, Pause, RepackMetrics
from podberth_scheduler.repack.settings import Settings
from podberth_scheduler.repack.view import RepackView
from podberth_scheduler.repack.window import read_windows
from podberth_scheduler.runtime.controller import ControllerRuntime
from podberth_scheduler.state.describer import Reading
from podberth_scheduler.state.usage import UsagePoller

log = logging.getLogger(__name__)

STEP_SECONDS = 0.25
ACKNOWLEDGE_SECONDS = 10.0
RETRY_SECONDS = 2.0  # after a round whose due moves had to wait
UNANSWERED_SECONDS = 60.0  # A pod that the scheduler has not tried by this age shows that it is down.
POD_MARKS_A_ROUND = 500
_LOGGED_MOVES = 50
_ALL_SEEN = 100  # In a larger cluster kube-scheduler by default offers only some of the nodes.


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
        self._runtime, self._view, self._usage, self._placer = runtime, view, usage, placer
        self._settings, self._windows = settings, read_windows(settings.window)
        at_once = settings.max_moves, settings.max_moves_per_node, settings.max_moves_per_workload
        self._limits = Limits(settings.patience_seconds, *at_once)
        self._hot_for, self._pending_for = urgent_waits(self._limits.patience)
        self._metrics, self._extender = (
            RepackMetrics(runtime.metrics),
            ExtenderClient(runtime.writer, settings),
        )
        self._backoff, self._heat, self._under_way = Backoff(), Heat(), UnderWay()
        self._prices, self._habits, self._status = prices, Habits(), ExtenderStatus(active=False)
        self._wasted: dict[str, float] = {}
        self._tainted: Collection[str] = ()
        self._planned = self._next_round = 0.0
        self._said: dict[str, object] = {}

    def elected(self) -> None:
        self._under_way, self._planned, self._next_round = UnderWay(), time.time(), 0.0

    def step(self) -> None:
        if self._under_way.evictions:
            self._follow()
        elif time.time() >= self._next_round and self._usage.polled.is_set():
            self._next_round = time.time() + self._settings.interval
            self._round()

    def _scope(self) -> Scope:
        now, scope = (
            time.time(),
            self._settings.scope({self._settings.scheduler_name, *self._status.schedulers}),
        )
        return replace(scope, held=self._backoff.held(now), just_moved=self._backoff.just_moved(now))

    def _planning(self) -> Planning:
        namespaces = parse_selector(self._status.namespace_selector)
        facts = self._view.facts(Reading(fixed_nodes=self._settings.fixed, namespaces=namespaces))
        return Planning(
            Moment(facts, self._prices, self._habits), self._scope(), pending_for=self._pending_for
        )

    def _round(self) -> None:
        with self._metrics.plans.time():
            now, (samples, _) = time.time(), self._view.usage
            pauses, planning = self._pauses(now), self._planning()
            sampled = dict(zip(samples.keys, samples.values[:, 0].tolist(), strict=True))
            plan = planning.plan(
                self._placer, self._heat.stayed_hot(planning.hot_nodes(), sampled, now, self._hot_for)
            )
        self._wasted = planning.wait(self._wasted, now - self._planned, self._limits.patience)
        self._planned = now
        self._report(plan, len(planning.holds), pauses)
        if Pause.DRY_RUN in pauses:
            return
        if pauses.keys() - {Pause.WINDOW}:
            self._unmark()
            return
        purposes, due = planning.purposes(), set[str]() if pauses else planning.due()
        self._tainted = purposes
        self._mark_nodes()
        # Pods that are about to be evicted need no steering.
        waiting = {name for name, purpose in purposes.items() if purpose is Purpose.EMPTY} - due
        leaving = (move.pod for move in plan.moves if move.pod.node in waiting)
        # No other controller reads the cost.
        self._mark_pods({pod.uid for pod in leaving if pod.controller == "ReplicaSet"})
        if due:
            self._next_round = min(
                self._next_round, time.time() + max(RETRY_SECONDS, 4 * (time.time() - now))
            )
            self._execute(planning.choose(self._limits))

    def _pauses(self, now: float) -> dict[Pause, str]:
        pauses = {}
        try:
            self._status = self._extender.status()
            _check_scheduler(self._view.pod_objects.snapshot().values(), self._scope(), now)
        except Unavailable as error:
            pauses[Pause.EXTENDER] = str(error)
        if not self._settings.apply:
            pauses[Pause.DRY_RUN] = "this is a dry run (see --apply)"
        if now < self._backoff.stopped_until:
            pauses[Pause.BACKOFF] = "a replacement did not become Ready"
        if not any(window.holds(now) for window in self._windows):
            pauses[Pause.WINDOW] = "the time is outside --window"
        return pauses

    def _execute(self, moves: list[Move]) -> None:
        """Check the moves against a fresh view, tell the extender, and evict only when it has heard."""
        pods, deadline = self._view.pod_objects.snapshot(), time.time() + self._settings.timeout_seconds
        self._under_way = UnderWay(known=pods)
        valid = self._planning().validate(moves, self._limits) if moves else []
        evictions = [Eviction(move, pods[move.pod.uid], deadline) for move in valid if move.pod.uid in pods]
        try:
            self._mark_nodes(evictions)
            if evictions and self._acknowledged(evictions):
                for eviction in evictions:
                    if self._runtime.leading:
                        self._evict(eviction)
        finally:
            self._mark_nodes(self._under_way.evictions)

    def _acknowledged(self, evictions: list[Eviction]) -> bool:
        wanted, until = {each.planned.evicted for each in evictions}, time.time() + ACKNOWLEDGE_SECONDS
        try:
            while not wanted <= set(self._extender.status().moves):
                if self._runtime.stop.wait(0.05) or time.time() > until:
                    raise Unavailable("the extender has not seen the planned moves")
        except Unavailable as error:
            log.warning("evicting nothing: %s", error)
            return False
        return True

    def _evict(self, eviction: Eviction) -> None:
        move = eviction.move
        self._under_way.evictions.append(eviction)  # A call with no clear answer may have taken effect.
        try:
            eviction.send(self._runtime.writer)
        except ApiError as error:
            if not 400 <= error.status < 500:
                raise
            self._under_way.evictions.remove(eviction)
            if error.status not in (NOT_FOUND, CONFLICT):  # Those mean that the pod has gone by itself.
                self._note(eviction, Result.REFUSED, f"Could not evict {move.pod.name}: {error.cause}")
            return
        message = f"Moving {move.pod.name} from {move.pod.node} to {move.target}, {move.why}"
        log.info("%s", message)
        self._metrics.evictions.labels(PURPOSES[move.purpose]).inc()
        self._runtime.events.say(eviction.pod.metadata, "Repacked", message, kind="Pod")

    def _follow(self) -> None:
        for eviction, result, node in self._under_way.ended(self._view.pod_objects.snapshot(), time.time()):
            move = eviction.move
            self._heat.relieve(move.pod.node, time.time())
            message = f"The replacement of {move.pod.name} "
            if result is Result.NOT_READY:
                message += (
                    f"was not Ready within {self._settings.move_timeout}, so repacking stops for a while"
                )
            elif result is Result.ELSEWHERE:
                message += f"runs on {node}, and not on {move.target} as planned"
                if len(self._view.nodes.items) > _ALL_SEEN:
                    message += ". Check that kube-scheduler's percentageOfNodesToScore is 100"
            self._note(eviction, result, message)
        if time.time() < self._backoff.stopped_until and self._tainted:
            self._unmark()
        self._next_round = 0.0

    def _note(self, eviction: Eviction, result: Result, complaint: str) -> None:
        self._metrics.moves.labels(result).inc()
        self._backoff.note(eviction.move.pod.owner, result, time.time())
        if result is not Result.AS_PLANNED:
            log.warning("%s", complaint)
            self._runtime.events.say(
                eviction.pod.metadata, "RepackFailed", complaint, kind="Pod", warning=True
            )

    def _unmark(self) -> None:
        self._tainted = ()
        self._mark_nodes(self._under_way.evictions)
        self._mark_pods(())

    def _mark_nodes(self, evictions: Collection[Eviction] = ()) -> None:
        runtime, nodes, expects = self._runtime, self._view.node_objects, annotations_of(evictions)
        for node in marks.nodes_to_mark(nodes.snapshot().values(), self._tainted, expects):
            name, tainted = node.metadata.name, node.metadata.name in self._tainted
            if not runtime.leading:
                return
            if stored := marks.mark_node(runtime.writer, name, tainted=tainted, expects=expects.get(name)):
                nodes.wrote(node, stored)
            if tainted and not marks.is_tainted(node):
                runtime.events.say(
                    node.metadata, "Repacking", "Podberth plans to move pods off it", kind="Node"
                )

    def _mark_pods(self, cheapened: Collection[str]) -> None:
        pods = self._view.pod_objects
        for pod in marks.pods_to_mark(pods.snapshot().values(), cheapened)[:POD_MARKS_A_ROUND]:
            if not self._runtime.leading:
                return
            try:
                if stored := marks.mark_pod(
                    self._runtime.writer, pod, cheapened=pod.metadata.uid in cheapened
                ):
                    pods.wrote(pod, stored)
            except ApiError as error:  # A policy that guards one pod must not stop the round.
                if not error.is_refusal:
                    raise
                log.warning("cannot mark %s/%s: %s", pod.metadata.namespace, pod.metadata.name, error.cause)

    def _report(self, plan: Plan, blocked: int, pauses: dict[Pause, str]) -> None:
        moves = plan.moves
        metrics, counts = self._metrics, Counter(move.purpose for move in moves)
        metrics.cost.labels("now").set(plan.cost_before)
        metrics.cost.labels("planned").set(plan.cost_after)
        metrics.blocked.set(blocked)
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
