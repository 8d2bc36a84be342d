"""Lengths of time as people write them."""

import re

_UNITS = {"w": 7 * 86_400, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*([wdhms])\s*")


def parse_duration(text: str) -> float:
    """Return the seconds in a text such as `45m` or `1h30m`, and 0 for any other text."""
    plain = text.strip().lower()
    if len(plain) > 64 or _PART.sub("", plain):
        return 0.0
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(plain))


def format_duration(seconds: float) -> str:
    unit = next((unit for unit in "dhm" if seconds >= 2 * _UNITS[unit]), "s")
    return f"{max(seconds, 0) / _UNITS[unit]:.0f}{unit}"
