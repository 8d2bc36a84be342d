"""What the repacker remembers of its moves, so that it repeats none that went wrong.

After a first mishap, a pod or workload only *rests*: plans still count on it, so the other moves go on. If
that keeps happening it is *held*, and plans leave it where it is.
"""

from dataclasses import dataclass
from typing import NamedTuple

from podberth_model.cluster.facts import Pod
from podberth_scheduler.repack.under_way import Result

LONGEST_SECONDS = 86_400.0
JUST_MOVED_SECONDS = 60.0
STOP_SECONDS = 900.0  # for the whole cluster, after replacements that did not become Ready


class _Pause(NamedTuple):
    first: float
    growth: float
    held_from: int  # this many failures in a row
    reason: str


_PAUSES = {
    Result.REFUSED: _Pause(60.0, 2, 3, "could not be evicted lately"),
    Result.NOT_ADMITTED: _Pause(
        60.0, 2, 1, "belongs to a workload whose new pod would not be admitted as planned"
    ),
    Result.CALLED_OFF: _Pause(15.0, 2, 5, "belongs to a workload that keeps changing in mid-move"),
    Result.ELSEWHERE: _Pause(15.0, 4, 3, "belongs to a workload whose replacements do not land as planned"),
    Result.NOT_READY: _Pause(
        4 * 3600.0, 2, 1, "belongs to a workload whose last replacement did not become Ready"
    ),
}


@dataclass
class _Last:
    result: Result
    time: float
    failures: int  # in a row


def _grown(seconds: float, growth: float, failures: int) -> float:
    return float(min(seconds * growth ** min(failures - 1, 20), LONGEST_SECONDS))


class Backoff:
    def __init__(self) -> None:
        self._last: dict[str, _Last] = {}  # by workload, or by pod UID
        self._unready = self._stops = 0
        self.stopped_until = 0.0

    def note(self, pod: Pod, result: Result, now: float, *, evicted: bool) -> None:
        self._last = {
            name: last for name, last in self._last.items() if now - last.time < 2 * LONGEST_SECONDS
        }
        key = pod.uid if result is Result.REFUSED else pod.owner
        before = self._last[key].failures if key in self._last else 0
        self._last[key] = _Last(result, now, before + 1 if result in _PAUSES else 0)
        if result is Result.AS_PLANNED:
            self._unready = 0
        if now >= self.stopped_until and result is Result.NOT_READY:
            self._unready += 1
            # A pod that was put back lost nothing. Two in a row point to the cluster, and not to a workload.
            if evicted or self._unready > 1:
                self._stops += 1
                self.stopped_until = now + _grown(STOP_SECONDS, 2, self._stops)
        elif now >= self.stopped_until + LONGEST_SECONDS:
            self._stops = 0

    def resting(self, now: float) -> set[str]:
        return {
            key
            for key, last in self._last.items()
            if last.failures and now < last.time + _grown(*_PAUSES[last.result][:2], last.failures)
        }

    def held(self, now: float) -> dict[str, str]:
        pauses = {key: _PAUSES[self._last[key].result] for key in self.resting(now)}
        return {
            key: pause.reason for key, pause in pauses.items() if self._last[key].failures >= pause.held_from
        }

    def just_moved(self, now: float) -> set[str]:
        return {workload for workload, last in self._last.items() if now - last.time < JUST_MOVED_SECONDS}
