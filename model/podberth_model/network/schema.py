"""The named inputs of one kind of network.

A manifest lists the features that its model reads, so a new feature breaks no model. In return, a released
feature must keep its meaning.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from podberth_model.compiled import Ints, Singles, inlined

Subject = TypeVar("Subject")
UNREAD = -1


class ShortlistVersion(IntEnum):
    """How a model's candidates are found. It must be served with the version that it was trained with."""

    PLAIN = 1
    PRICED = 2  # Rankers by price take turns too, and only nodes that have been offered describe the cluster.
    TENURED = 3  # Nodes also differ by whether their pods can be drained, or will end.


class Feature(NamedTuple, Generic[Subject]):
    name: str
    meaning: str  # in words that `podberth explain` can print
    formula: Callable[[Subject], float]


class Schema(Generic[Subject]):
    """`version_1` is what a manifest that lists no features reads, in order. It must never change."""

    def __init__(
        self, kind: str, version_1: Sequence[Feature[Subject]], added: Sequence[Feature[Subject]] = ()
    ) -> None:
        self.kind, self.version_1, self.added = kind, version_1, added
        self.features = {feature.name: feature for feature in (*version_1, *added)}
        self.names = tuple(self.features)
        assert len(self.names) == len(version_1) + len(added), "two features have the same name"

    def implied_shortlist(self, names: Sequence[str]) -> ShortlistVersion:
        """Return the version for these features where none is stated. Like `version_1`, it never changes."""
        newer = set(names) - {feature.name for feature in self.version_1}
        return ShortlistVersion.PRICED if newer else ShortlistVersion.PLAIN

    def columns(self, names: Sequence[str]) -> Ints:
        """Return each feature's column in the input of a network that reads `names`, or UNREAD."""
        return np.array([names.index(name) if name in names else UNREAD for name in self.names], np.int32)

    def vector(self, named: Mapping[str, float], otherwise: float = 0.0) -> Singles:
        """Return a number for each feature."""
        assert named.keys() <= self.features.keys(), "no such feature"
        return np.array([named.get(name, otherwise) for name in self.names], np.float32)

    @cached_property
    def write(self) -> Callable[[Subject, Ints, Singles], None]:
        """The compiled function that writes a subject's features into these columns of a row."""
        # numba cannot loop over functions, so the loop is written out, as `dataclasses` writes `__init__`.
        scope: dict[str, Any] = {"__name__": __name__}
        lines = ["def write(subject, columns, row):"]
        for place, (name, _, formula) in enumerate(self.features.values()):
            formula.__qualname__ = name  # Cached code tells functions apart by their names.
            scope[f"formula_{place}"] = inlined(formula)
            lines.append(f"  if columns[{place}] >= 0: row[columns[{place}]] = formula_{place}(subject)")
        exec("\n".join(lines), scope)
        write: Callable[[Subject, Ints, Singles], None] = inlined(scope["write"])
        return write
