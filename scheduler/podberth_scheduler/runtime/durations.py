"""Lengths of time as people write them."""

import re

LONGEST = 3650 * 86_400
_UNITS = {"w": 7 * 86_400, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*([wdhms])\s*")


def parse_duration(text: str) -> float:
    """Return the seconds in a text such as `45m` or `1h30m`, and 0 for any other text."""
    plain = text.strip().lower()
    if len(plain) > 64 or _PART.sub("", plain):
        return 0.0
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(plain))


def seconds_of(text: str) -> float:
    """Read `90`, `45m` or `1h30m`, or raise ValueError."""
    bare = re.fullmatch(r"[0-9.]+", text.strip())
    if 0 < (seconds := parse_duration(f"{text}s" if bare else text)) <= LONGEST:
        return seconds
    raise ValueError(f"{text[:40]!r} is not a duration such as 90s, 45m or 1h30m, above 0 and up to 3650d")


def format_duration(seconds: float) -> str:
    unit = next((unit for unit in "dhm" if seconds >= 2 * _UNITS[unit]), "s")
    return f"{max(seconds, 0) / _UNITS[unit]:.0f}{unit}"
