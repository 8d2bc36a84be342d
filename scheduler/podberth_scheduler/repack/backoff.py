"""What the repacker remembers of its moves, so that it repeats none that went wrong."""

from dataclasses import dataclass

from podberth_scheduler.repack.evictions import Result

LONGEST_SECONDS = 86_400.0
JUST_MOVED_SECONDS = 60.0
STOP_SECONDS = 900.0  # for the whole cluster, after a replacement that did not become Ready
# For the workload: the first pause, and why.
_HOLDS = {
    Result.REFUSED: (60.0, "belongs to a workload whose last eviction was refused"),
    Result.ELSEWHERE: (1800.0, "belongs to a workload whose last replacement did not land as planned"),
    Result.NOT_READY: (4 * 3600.0, "belongs to a workload whose last replacement did not become Ready"),
}


@dataclass
class _Last:
    result: Result
    time: float
    failures: int  # in a row


def _doubled(seconds: float, failures: int) -> float:
    return float(min(seconds * 2 ** min(failures - 1, 20), LONGEST_SECONDS))


class Backoff:
    def __init__(self) -> None:
        self._last: dict[str, _Last] = {}  # by workload
        self._stops, self.stopped_until = 0, 0.0

    def note(self, workload: str, result: Result, now: float) -> None:
        self._last = {
            name: last for name, last in self._last.items() if now - last.time < 2 * LONGEST_SECONDS
        }
        before = self._last[workload].failures if workload in self._last else 0
        self._last[workload] = _Last(result, now, before + 1 if result in _HOLDS else 0)
        if now >= self.stopped_until and result is Result.NOT_READY:
            self._stops += 1
            self.stopped_until = now + _doubled(STOP_SECONDS, self._stops)
        elif now >= self.stopped_until + LONGEST_SECONDS:
            self._stops = 0

    def held(self, now: float) -> dict[str, str]:
        return {
            workload: _HOLDS[last.result][1]
            for workload, last in self._last.items()
            if last.failures and now < last.time + _doubled(_HOLDS[last.result][0], last.failures)
        }

    def just_moved(self, now: float) -> set[str]:
        return {workload for workload, last in self._last.items() if now - last.time < JUST_MOVED_SECONDS}
