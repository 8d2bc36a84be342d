"""One poll's samples of what nodes or pods use, as columns."""

from array import array
from collections.abc import Callable, Iterable
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Flags, Floats
from podberth_scheduler.kube.objects import Sample


class Samples(NamedTuple):
    keys: list[str]  # Node names or pod UIDs.
    values: Floats  # For each: when it was taken, millicores, and bytes.

    @classmethod
    def of(
        cls, samples: Iterable[Sample], key_of: Callable[[Sample], str | None] = attrgetter("name")
    ) -> "Samples":
        keys, values = [], array("d")
        for sample in samples:
            if key := key_of(sample):
                keys.append(key)
                values.extend((sample.taken, sample.cpu, sample.memory))
        return cls(keys, np.array(values).reshape(-1, 3))

    def only(self, kept: Flags | list[bool]) -> "Samples":
        return self if np.all(kept) else Samples(list(compress(self.keys, kept)), self.values[kept])

    def fresh(self, now: float, max_age: float) -> "Samples":
        # A sample from far in the future comes from a wrong clock, and its real age is unknown.
        return self.only(np.abs(now - self.values[:, 0]) <= max_age)


NO_SAMPLES = Samples.of(())
