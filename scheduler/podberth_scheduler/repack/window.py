"""The times of the week at which pods may be evicted."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from podberth_model.errors import InputError

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY, _TIME = "|".join(_DAYS), r"([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])"
_WINDOW = re.compile(rf"(?:({_DAY})(?:\s*-\s*({_DAY}))?\s+)?{_TIME}\s*-\s*{_TIME}")
_MINUTES_A_DAY = 24 * 60


class Window(NamedTuple):
    days: tuple[int, ...]  # on which it opens
    opens: int  # the minute of the day
    minutes: int

    def holds(self, now: float) -> bool:
        time = datetime.fromtimestamp(now, UTC)
        minute = time.weekday() * _MINUTES_A_DAY + time.hour * 60 + time.minute
        since = ((minute - day * _MINUTES_A_DAY - self.opens) % (7 * _MINUTES_A_DAY) for day in self.days)
        return any(each < self.minutes for each in since)


def read_windows(text: str) -> list[Window]:
    """No text means at any time."""
    windows = []
    for part in (text.strip().lower() or "00:00-24:00").split(","):
        if (found := _WINDOW.fullmatch(part.strip())) is None:
            raise InputError(f"--window: {part.strip()[:40]!r} is not a time such as 'Mon-Fri 22:00-06:00'")
        first, last = _DAYS.index(found[1] or "mon"), _DAYS.index(found[2] or found[1] or "sun")
        opens, closes = (60 * int(found[at]) + int(found[at + 1]) for at in (3, 5))
        days = tuple((first + step) % 7 for step in range((last - first) % 7 + 1))
        windows.append(Window(days, opens, (closes - opens) % _MINUTES_A_DAY or _MINUTES_A_DAY))
    return windows
