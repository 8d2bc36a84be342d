"""Makes a round's moves, and follows each to its end.

    new pod first:  rehearse -> announce -> release -> the new pod is Available -> evict -> the old has gone
    old pod first:  rehearse -> announce -> evict -> the new pod is Ready, and the old has gone

A released pod that no move under way claims is put back. That one rule undoes a move that went wrong, a
write whose answer was lost, and whatever an earlier leader left.
"""

import logging
import time
from collections.abc import Callable, Collection

from podberth_model.plan.plan import Move
from podberth_scheduler.kube.api import CONFLICT, NOT_FOUND, TOO_MANY_REQUESTS, ApiError
from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.planned import RELEASED
from podberth_scheduler.repack.extender import ExtenderClient, Unavailable
from podberth_scheduler.repack.marks import LOWEST_COST, Marker
from podberth_scheduler.repack.metrics import PURPOSES, RepackMetrics
from podberth_scheduler.repack.rehearsal import NotAdmitted, NotNow, read_owners, rehearse
from podberth_scheduler.repack.releases import put_back, release
from podberth_scheduler.repack.under_way import Begun, Ending, Result, UnderWay
from podberth_scheduler.repack.view import RepackView
from podberth_scheduler.runtime.controller import ControllerRuntime

log = logging.getLogger(__name__)

ACKNOWLEDGE_SECONDS = 10.0
RETRY_SECONDS = 0.5
BUDGET_SECONDS = 30.0  # for a budget to count the spare pod
PUT_BACK_RETRY_SECONDS = 5.0
_ALL_SEEN = 100  # In a larger cluster kube-scheduler by default offers only some of the nodes.


class Mover:
    def __init__(
        self,
        runtime: ControllerRuntime,
        view: RepackView,
        extender: ExtenderClient,
        marker: Marker,
        metrics: RepackMetrics,
        *,
        timeout: float,
        ended: Callable[[Move, Result, bool], None],
    ) -> None:
        """`ended` is told each move's result, and whether its pod was evicted."""
        self._runtime, self._view, self._extender, self._marker = runtime, view, extender, marker
        self._metrics, self._timeout, self._ended = metrics, timeout, ended
        self.under_way, self._next_put_back = UnderWay(), 0.0

    def begin(self, moves: list[Move], schedulers: Collection[str]) -> None:
        """No pod is touched until the extender has heard where its replacement goes."""
        pods = self._view.pod_objects.snapshot()
        rehearsed = (
            self._rehearse(move, pods[move.pod.uid], schedulers) for move in moves if move.pod.uid in pods
        )
        announced = UnderWay(filter(None, rehearsed))
        self.under_way = UnderWay(known=pods)
        try:
            self._marker.mark_nodes(announced.annotations())
            if announced.moves and self._acknowledged(announced):
                for each in announced.moves:
                    if self._runtime.leading:
                        self._start(each)
        finally:
            self._marker.mark_nodes(self.under_way.annotations())

    def follow(self) -> None:
        pods, now = self._view.pod_objects.snapshot(), time.time()
        self.under_way.match(pods, now)
        for each in list(self.under_way.moves):
            old, owners = pods.get(each.pod.metadata.uid), self._view.owners_of(each.pod)
            if not self._runtime.leading:
                return
            if ending := each.ending(old, owners, now):
                self._end(each, ending)
            elif old and not each.evicted and now >= each.next_try and each.is_covered(owners, now):
                each.next_try = now + RETRY_SECONDS
                self._evict_released(each)

    def put_back_strays(self) -> None:
        claimed = {each.pod.metadata.uid for each in self.under_way.moves}
        for uid, pod in self._view.released.snapshot().items():
            if uid not in claimed and self._runtime.leading and time.time() >= self._next_put_back:
                self._put_back(pod)

    def abandon(self) -> None:
        """Undo this process's own moves, since the next leader may be long in coming."""
        moves, self.under_way = self.under_way.moves, UnderWay()
        for each in moves:
            if not each.evicted:
                self._put_back(each.pod)

    def _rehearse(self, move: Move, pod: Pod, schedulers: Collection[str]) -> Begun | None:
        if (target := self._view.nodes.items.get(("", move.target))) is None:
            return None
        try:
            owners = rehearse(self._runtime.writer, move, pod, NodeInfo.of(target), schedulers)
        except NotNow:
            message = "It will move once its workload has settled, with all its pods Available"
            self._runtime.events.say(pod.metadata, "RepackWaiting", message, kind="Pod")
            return None
        except NotAdmitted as error:
            self._report(move, pod, Ending(Result.NOT_ADMITTED, str(error)), evicted=False)
            return None
        return Begun(move, pod, owners, time.time(), self._timeout)

    def _acknowledged(self, announced: UnderWay) -> bool:
        wanted, until = {each.planned.evicted for each in announced.moves}, time.time() + ACKNOWLEDGE_SECONDS
        try:
            while not wanted <= set(self._extender.status().moves):
                if self._runtime.stop.wait(0.05) or time.time() > until:
                    raise Unavailable("the extender has not seen the planned moves")
        except Unavailable as error:
            log.warning("moving nothing: %s", error)
            return False
        return True

    def _start(self, begun: Begun) -> None:
        move = begun.move
        log.info("moving %s from %s to %s, %s", move.pod.name, move.pod.node, move.target, move.why)
        if not move.new_first:
            self.under_way.moves.append(begun)
            self._evict(begun, {})
            return
        if begun.pod.annotations.cost_mark:  # Or, once put back, it would be deleted before its replacement.
            self._marker.set_cost(begun.pod, None)
        try:
            if release(self._runtime.writer, begun.pod):
                self.under_way.moves.append(begun)
        except ApiError as error:
            if not error.status:
                raise
            self._report(move, begun.pod, Ending(Result.REFUSED, error.cause), evicted=False)

    def _evict_released(self, begun: Begun) -> None:
        """The cache may be behind, so look again. The version makes sure that the pod is still released."""
        writer = self._runtime.writer
        try:
            owners, _ = read_owners(writer, begun.pod)
        except NotAdmitted:
            return
        if owners.changed_since(begun.owners) or not begun.is_covered(owners, time.time()):
            return
        meta = (writer.read(begun.pod.path) or {}).get("metadata", {})
        if RELEASED in meta.get("labels", ()) and "deletionTimestamp" not in meta:
            self._evict(begun, {"resourceVersion": meta["resourceVersion"]})

    def _evict(self, begun: Begun, preconditions: dict[str, str]) -> None:
        """The API server checks the budgets. The UID spares a newer pod with the same name."""
        move, meta = begun.move, begun.pod.metadata
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": meta.name, "namespace": meta.namespace},
            "deleteOptions": {"preconditions": {"uid": meta.uid, **preconditions}},
        }
        # With no answer it may have taken effect, and a released pod's eviction can be sent again.
        begun.evicted = not move.new_first
        try:
            self._runtime.writer.create(f"{begun.pod.path}/eviction", body)
        except ApiError as error:
            if not error.status:
                raise
            if error.status < 500 or not self._is_going(begun.pod):
                begun.evicted = False
                self._not_evicted(begun, error)
                return
        begun.evicted = True
        self._metrics.evictions.labels(PURPOSES[move.purpose]).inc()
        message = f"Moving {move.pod.name} from {move.pod.node} to {move.target}, {move.why}"
        self._runtime.events.say(meta, "Repacked", message, kind="Pod")

    def _is_going(self, pod: Pod) -> bool:
        meta = (self._runtime.writer.read(pod.path) or {}).get("metadata", {})
        return meta.get("uid") != pod.metadata.uid or "deletionTimestamp" in meta

    def _not_evicted(self, begun: Begun, error: ApiError) -> None:
        changed = error.status in (NOT_FOUND, CONFLICT)  # The pod has gone by itself, or has a newer version.
        if begun.move.new_first and (changed or error.status == TOO_MANY_REQUESTS):
            begun.refused_since = begun.refused_since or time.time()
            if time.time() - begun.refused_since < BUDGET_SECONDS:
                return
        elif changed:
            self.under_way.remove(begun)
            return
        self._end(begun, Ending(Result.REFUSED, f"its eviction was refused: {error.cause}"))

    def _end(self, begun: Begun, ending: Ending) -> None:
        self.under_way.remove(begun)
        self._report(begun.move, begun.pod, ending, evicted=begun.evicted)
        if begun.move.new_first and not begun.evicted and ending.result is not Result.AS_PLANNED:
            if begun.replacement and begun.replacement.ready:  # Or the ReplicaSet may delete another pod.
                self._marker.set_cost(begun.replacement, LOWEST_COST)
            self._put_back(begun.pod)

    def _put_back(self, pod: Pod) -> None:
        name = f"{pod.metadata.namespace}/{pod.metadata.name}"
        try:
            if put_back(self._runtime.writer, pod):
                log.info("put %s back", name)
        except ApiError as error:
            log.warning("cannot put %s back yet: %s", name, error.cause)
            self._next_put_back = time.time() + PUT_BACK_RETRY_SECONDS

    def _report(self, move: Move, pod: Pod, ending: Ending, *, evicted: bool) -> None:
        self._metrics.moves.labels(ending.result).inc()
        self._ended(move, ending.result, evicted)
        if ending.result is Result.AS_PLANNED:
            return
        message = f"{move.pod.name} {'was evicted, but' if evicted else 'stays, because'} {ending.why}"
        if ending.result is Result.ELSEWHERE and len(self._view.nodes.items) > _ALL_SEEN:
            message += ". Check that kube-scheduler's percentageOfNodesToScore is 100"
        log.warning("%s", message)
        self._runtime.events.say(pod.metadata, "RepackFailed", message, kind="Pod", warning=True)
