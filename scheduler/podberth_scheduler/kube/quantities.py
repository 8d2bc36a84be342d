"""Kubernetes quantities, such as `250m`, `0.1Gi` and `1e3`."""

import math
import re
from fractions import Fraction
from functools import lru_cache

# The API server writes strings, but accepts bare JSON numbers too.
Quantity = str | int | float

MAX_LENGTH = 64
_LARGEST = 2**63 - 1  # Kubernetes caps quantities here.
_FORM = re.compile(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE]([+-]?[0-9]{1,2})|([KMGTPE]i|[numkMGTPE])?)")
_SUFFIXES: dict[str | None, Fraction] = {
    None: Fraction(1),
    **{suffix: Fraction(1, 1000**power) for power, suffix in enumerate("mun", 1)},
    **{suffix: Fraction(1000**power) for power, suffix in enumerate("kMGTPE", 1)},
    **{f"{suffix}i": Fraction(1024**power) for power, suffix in enumerate("KMGTPE", 1)},
}
_FLOAT_SUFFIXES = {suffix: float(factor) for suffix, factor in _SUFFIXES.items()}


class QuantityError(ValueError):
    """The text is not an amount of a resource."""


def _split(quantity: Quantity) -> tuple[str, str | None, str | None]:
    text = str(quantity).strip()
    match = _FORM.fullmatch(text) if len(text) <= MAX_LENGTH else None
    if match is None:
        raise QuantityError(f"{text[:MAX_LENGTH]!r} is not a quantity of zero or more")
    return match[1], match[2], match[3]


@lru_cache(maxsize=32_768)
def thousandths(quantity: Quantity) -> int:
    """The exact amount times 1,000, rounded up as kube-scheduler rounds requests."""
    number, exponent, suffix = _split(quantity)
    factor = _SUFFIXES[suffix] if exponent is None else Fraction(10) ** int(exponent)
    return min(math.ceil(Fraction(number) * factor * 1000), _LARGEST * 1000)


def measured(quantity: Quantity) -> float:
    """The amount as a float. Usage samples never repeat and come in bulk, so this skips exact arithmetic."""
    number, exponent, suffix = _split(quantity)
    factor = _FLOAT_SUFFIXES[suffix] if exponent is None else 10.0 ** int(exponent)
    return min(float(number) * factor, float(_LARGEST))
