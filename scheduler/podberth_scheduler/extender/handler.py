"""What to answer to `filter` and `prioritize`. Neither raises: at worst the answer is neutral.

kube-scheduler waits for the answer and not for the book-keeping, so a call has two halves. `filter` or
`prioritize` chooses and returns with the cache still locked; `settle` records the choice and unlocks it.
Nothing can change between the two, and the next call settles the last one if nobody else has.
"""

import logging
import time
from dataclasses import dataclass
from typing import Protocol

from podberth_model.cluster.spreading import ENOUGH_HOSTS
from podberth_model.placement.placer import Placer, Ranking
from podberth_scheduler.extender.cache import Cache
from podberth_scheduler.extender.decisions import Decision
from podberth_scheduler.extender.metrics import STAGES, ExtenderMetrics, Fallback, Outcome
from podberth_scheduler.extender.protocol import Call
from podberth_scheduler.extender.settings import Mode, Settings
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.quantities import QuantityError
from podberth_scheduler.kube.selectors import matches, parse_selector

log = logging.getLogger(__name__)

_LOCK_SECONDS = 0.1  # Well inside kube-scheduler's timeout.
_QUIET_SECONDS = 60.0  # A lasting fault would otherwise be logged for every pod.


class Sync(Protocol):
    @property
    def synced(self) -> bool: ...

    @property
    def knows_preferences(self) -> bool: ...


@dataclass(slots=True)
class _Attempt:
    """A call that has been answered and not yet recorded."""

    pod: Pod
    decision: Decision
    last_call: bool  # Whether kube-scheduler will not ask about this attempt again.
    started: float
    locked: bool = False
    narrowed: bool = False  # Whether the pod can only be bound to the choice.
    ranking: Ranking | None = None
    stages: tuple[float, ...] = ()  # The seconds of each stage before recording.


class Extender:
    """Call it from one thread."""

    def __init__(
        self, *, cache: Cache, sync: Sync, placer: Placer, metrics: ExtenderMetrics, settings: Settings
    ) -> None:
        self.placer = placer
        self._cache = cache
        self._sync = sync
        self._metrics = metrics
        self._settings = settings
        self._canary = parse_selector(settings.namespace_selector)
        self._stages = [metrics.stages.labels(stage).observe for stage in STAGES]
        self._outcomes = {outcome: metrics.decisions.labels(outcome).inc for outcome in Outcome}
        self._unsettled: _Attempt | None = None
        self._quiet_until, self._warned_of_objects = 0.0, False
        metrics.mode.info({"mode": settings.mode, "canary": str(bool(self._canary)).lower()})

    def filter(self, call: Call) -> str | None:
        """The winner, or None to pass all the nodes on to scoring."""
        if not call.count:
            return None
        acts = self._acts_on(call.pod)
        if call.objects is not None and not acts and not self._warned_of_objects:
            self._warned_of_objects = True
            log.warning(
                "kube-scheduler sends whole nodes. It then scores them as if they were empty, so shadow "
                "placement is not stock: set nodeCacheCapable: true"
            )
        narrows = acts and (self._settings.decide_in_filter or self._steered(call.pod))
        # With one node left, kube-scheduler makes no second call.
        if call.count > 1 and (not narrows or self._was_refused(call.pod)):
            return None
        attempt = self._attempt(call, acts=acts, filtering=True)
        attempt.narrowed = attempt.ranking is not None or attempt.decision.outcome is Outcome.PLANNED
        attempt.last_call |= attempt.narrowed
        return attempt.decision.choice if attempt.narrowed else None

    def prioritize(self, call: Call) -> list[tuple[str, int]]:
        """Scores for the shortlist. No scores at all is the neutral answer."""
        if not call.count:
            return []
        acts = self._acts_on(call.pod)
        ranking = self._attempt(call, acts=acts, filtering=False).ranking
        if ranking is None or not acts:
            return []
        return list(zip(self._cache.cluster.names(ranking.rows), ranking.scores.tolist(), strict=True))

    def settle(self) -> None:
        attempt, self._unsettled = self._unsettled, None
        if attempt is None:
            return
        try:
            self._record(attempt)
        except Exception:
            self._complain("a choice could not be recorded", trace=True)
            self._metrics.fallbacks.labels(Fallback.ERROR).inc()
        finally:
            if attempt.locked:
                self._cache.lock.release()

    def _was_refused(self, pod: Pod) -> bool:
        """A later filter extender may have rejected the winner, and would do so at every try."""
        return pod.has_condition("PodScheduled", reason="Unschedulable") and not self._steered(pod)

    def _steered(self, pod: Pod) -> bool:
        return self._cache.steering.concerns(pod)

    def _acts_on(self, pod: Pod) -> bool:
        if self._settings.mode is not Mode.ACTIVE or pod.opted_out:
            return False
        if not self._canary:
            return True
        # A namespace whose labels are not known yet is outside, even for a selector such as `!frozen`.
        labels = self._cache.namespaces.known_labels(pod.metadata.namespace)
        return labels is not None and matches(self._canary, labels)

    def _attempt(self, call: Call, *, acts: bool, filtering: bool) -> _Attempt:
        self.settle()
        pod, meta = call.pod, call.pod.metadata
        decision = Decision(
            meta.namespace, meta.name, meta.uid, time.time(), call.count, not acts, self.placer
        )
        self._cache.note_scheduler(pod.spec.scheduler_name)
        attempt = self._unsettled = _Attempt(
            pod, decision, not filtering or call.count == 1, time.perf_counter()
        )
        if self._settings.mode is Mode.OFF:
            decision.outcome = Outcome.OFF
        elif not acts and pod.opted_out:
            decision.outcome = Outcome.OPTED_OUT
        elif not self._sync.synced:
            decision.fallback = Fallback.NOT_SYNCED
        elif not self._cache.lock.acquire_first(_LOCK_SECONDS):
            decision.fallback = Fallback.BUSY
        else:
            attempt.locked = True
            try:
                decision.fallback = self._choose(call, attempt, filtering=filtering)
            except QuantityError:
                decision.fallback = Fallback.UNREADABLE_POD
            except Exception:
                self._complain("answering neutrally after an error", trace=True)
                decision.fallback = Fallback.ERROR
        return attempt

    def _choose(self, call: Call, attempt: _Attempt, *, filtering: bool) -> Fallback | None:
        """Fills in the attempt, and returns why the network did not choose if that is a fallback."""
        cache, pod, decision = self._cache, call.pod, attempt.decision
        cache.expire()
        cache.forget(decision.uid)  # On a retry, the pod must not be in its own way.
        alone = filtering and call.count == 1
        steered = filtering and not decision.shadow and self._steered(pod)
        if steered and (target := cache.steering.claim(pod, call.names())):
            # The plan has weighed the pod's preferences already.
            decision.shape, decision.outcome, decision.choice = cache.shape(pod), Outcome.PLANNED, target
            return None
        narrowing = filtering and not alone
        if narrowing and not (self._sync.knows_preferences and self._settings.decide_in_filter):
            return None  # A node dropped here would be lost to every preference.
        allowance: int | None = 0  # None: the pod has no default spreading.
        stated, siblings = False, None if alone else cache.preferences.default_siblings(pod)
        if narrowing:
            allowance = None if siblings is None else len(siblings) // ENOUGH_HOSTS
            stated = cache.preferences.stated(pod)
            if stated and allowance is None:
                return None
        shape = decision.shape = cache.shape(pod)
        cache.note_arrival(decision.uid, shape)
        if alone:
            decision.outcome, decision.choice = Outcome.ONLY_NODE, call.names()[0]
            return None
        if pod.spec.resource_claims and not cache.devices.claimed(pod):
            # It claims something other than whole GPUs, which may matter more to it than anything seen here.
            return Fallback.RESOURCE_CLAIMS
        rows = cache.names.rows(call.hashes)
        if not len(rows):
            return Fallback.UNKNOWN_NODES
        stated = stated or (filtering and cache.preferences.taint_at_stake(pod, rows))
        totals = None if allowance is None else cache.preferences.totals(pod, rows, siblings, allowance)
        # A stated preference is left to scoring, unless the default spreading would have its way there.
        if stated and not allowance and not cache.cluster.scoring_would_overrule(shape, rows, totals):
            return None
        rows = cache.cluster.narrow(shape, rows, totals, scored=not filtering)

        prepared = time.perf_counter()
        ranking = decision.placer.rank_sorted(cache.cluster, shape, rows)
        if not len(ranking.rows):  # kube-scheduler found room, so the cache is behind.
            return Fallback.NO_FIT
        decision.considered, decision.choice = len(rows), cache.cluster.name(ranking.rows.item(0))
        decision.outcome = Outcome.HEURISTIC if ranking.fallback else Outcome.NETWORK
        attempt.ranking = ranking
        attempt.stages = call.decoding, prepared - attempt.started, time.perf_counter() - prepared
        if ranking.fallback:
            self._complain(f"placing by the heuristic: {ranking.fallback}")
            return Fallback.MODEL
        return None

    def _record(self, attempt: _Attempt) -> None:
        started = time.perf_counter()
        cache, decision = self._cache, attempt.decision
        if decision.fallback is not None:
            self._metrics.fallbacks.labels(decision.fallback).inc()
        if not attempt.last_call:
            return
        self._metrics.later(self._outcomes[decision.outcome], 1)
        if attempt.ranking is not None and decision.shape is not None:
            decision.shortlist = cache.candidates(attempt.ranking, decision.shape)
            if attempt.narrowed:
                decision.shed_features()
        cache.decisions.add(decision)
        if decision.choice is not None:
            cache.assume(attempt.pod, decision)
        if attempt.stages:
            spans = (*attempt.stages, time.perf_counter() - started)
            for stage, seconds in zip(self._stages, spans, strict=True):
                self._metrics.later(stage, seconds)

    def _complain(self, message: str, *, trace: bool = False) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            log.error(message, exc_info=trace)
