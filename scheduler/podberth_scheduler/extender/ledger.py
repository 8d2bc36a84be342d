"""Placements that Podberth has chosen and the watch has not yet shown."""

import time
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from podberth_scheduler.extender.decisions import Decision

# Long enough for a binding that waits in kube-scheduler's rate limiter or for a volume.
ASSUMED_SECONDS = 60.0


class Entry(NamedTuple):
    decision: Decision
    deadline: float


class Ledger:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._entries: OrderedDict[str, Entry] = OrderedDict()  # Soonest deadline first.

    def __len__(self) -> int:
        return len(self._entries)

    def enter(self, decision: Decision) -> None:
        self._entries[decision.uid] = Entry(decision, self._clock() + ASSUMED_SECONDS)
        self._entries.move_to_end(decision.uid)

    def find(self, uid: str) -> Decision | None:
        return entry.decision if (entry := self._entries.get(uid)) else None

    def close(self, uid: str) -> Decision | None:
        """End a pod's entry, and return its decision."""
        entry = self._entries.pop(uid, None)
        return entry.decision if entry else None

    def expire(self) -> list[str]:
        """End the overdue entries, and return their UIDs."""
        now = self._clock()
        overdue = []
        while self._entries and next(iter(self._entries.values())).deadline <= now:
            overdue.append(self._entries.popitem(last=False)[0])
        return overdue
