"""What to answer to `filter` and `prioritize`. Neither raises: at worst the answer is neutral."""

import logging
import time
from dataclasses import dataclass
from typing import Protocol

from podberth_model.placer import Placer
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.quantities import QuantityError
from podberth_scheduler.settings import Mode, Settings
from podberth_scheduler.telemetry import Fallback, Outcome, Telemetry
from podberth_scheduler.view.cache import Cache

log = logging.getLogger(__name__)

_LOCK_SECONDS = 0.1  # Well inside kube-scheduler's timeout.
_QUIET_SECONDS = 60.0  # A lasting fault would otherwise be logged for every pod.


class Sync(Protocol):
    @property
    def synced(self) -> bool: ...

    @property
    def knows_preferences(self) -> bool: ...


@dataclass(frozen=True, slots=True)
class Decision:
    outcome: Outcome
    scores: tuple[tuple[str, int], ...] = ()  # Node and score, best first.
    fallback: Fallback | None = None


def _neutral(reason: Fallback) -> Decision:
    return Decision(Outcome.NEUTRAL, fallback=reason)


class Extender:
    def __init__(
        self, *, cache: Cache, sync: Sync, placer: Placer, telemetry: Telemetry, settings: Settings
    ) -> None:
        self.placer = placer
        self._cache = cache
        self._sync = sync
        self._telemetry = telemetry
        self._active = settings.mode is Mode.ACTIVE
        self._decides_in_filter = self._active and settings.decide_in_filter
        self._quiet_until = 0.0

    def filter(self, pod: Pod, names: list[str]) -> str | None:
        """The winner, or None to pass all the nodes on to scoring."""
        # With one node left, kube-scheduler makes no second call.
        if not names or (len(names) > 1 and not self._decides_in_filter):
            return None
        decision = self._decide(pod, names, filtering=True)
        if decision is None:
            return None
        if decision.scores or len(names) == 1:
            self._telemetry.decisions.labels(decision.outcome).inc()
        return decision.scores[0][0] if decision.scores else None

    def prioritize(self, pod: Pod, names: list[str]) -> tuple[tuple[str, int], ...]:
        """Scores for the shortlist. No scores at all is the neutral answer."""
        decision = self._decide(pod, names, filtering=False) if names else None
        if decision is None:
            return ()
        self._telemetry.decisions.labels(decision.outcome).inc()
        return decision.scores if self._active else ()

    def _decide(self, pod: Pod, names: list[str], *, filtering: bool) -> Decision | None:
        """None leaves the decision to `prioritize`."""
        decision: Decision | None
        if not self._sync.synced:
            decision = _neutral(Fallback.NOT_SYNCED)
        elif not self._cache.lock.acquire(timeout=_LOCK_SECONDS):
            decision = _neutral(Fallback.BUSY)
        else:
            try:
                decision = self._choose(pod, names, filtering=filtering)
            except QuantityError:
                decision = _neutral(Fallback.UNREADABLE_POD)
            except Exception:
                self._complain("answering neutrally after an error", trace=True)
                decision = _neutral(Fallback.ERROR)
            finally:
                self._cache.lock.release()
        if decision is not None and decision.fallback is not None:
            self._telemetry.fallbacks.labels(decision.fallback).inc()
        return decision

    def _choose(self, pod: Pod, names: list[str], *, filtering: bool) -> Decision | None:
        cache = self._cache
        cache.expire()
        cache.forget(pod.metadata.uid)  # On a retry, the pod must not be in its own way.
        alone = filtering and len(names) == 1
        if filtering and not alone and (not self._sync.knows_preferences or cache.preferences.at_stake(pod)):
            return None  # A node dropped here would be lost to every preference.
        shape = cache.shape(pod)
        cache.note_arrival(pod.metadata.uid, shape)
        if alone:
            cache.assume(pod, shape, names[0], take_room=self._active)
            return Decision(Outcome.ONLY_NODE)
        if pod.spec.resource_claims:  # The cache cannot see the devices that matter most to this pod.
            return _neutral(Fallback.RESOURCE_CLAIMS)
        rows = cache.cluster.rows(names)
        rows = rows[rows >= 0]
        if not len(rows):
            return _neutral(Fallback.UNKNOWN_NODES)
        if not filtering:
            rows = cache.preferences.best_liked(pod, rows)
        elif cache.preferences.taint_at_stake(pod, rows):
            return None

        ranking = self.placer.rank(cache.cluster, shape, rows)
        shortlist = map(cache.cluster.name, ranking.rows.tolist())
        scores = tuple(zip(shortlist, ranking.scores.tolist(), strict=True))
        if not scores:  # kube-scheduler found room, so the cache is behind.
            return _neutral(Fallback.NO_FIT)
        cache.assume(pod, shape, scores[0][0], take_room=self._active)
        if ranking.fallback:
            self._complain(f"placing by the heuristic: {ranking.fallback}")
            return Decision(Outcome.HEURISTIC, scores, Fallback.MODEL)
        return Decision(Outcome.NETWORK, scores)

    def _complain(self, message: str, *, trace: bool = False) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            log.error(message, exc_info=trace)
