"""Polls metrics.k8s.io, and hands a view the samples that are fresh."""

import logging
import threading
import time
from array import array
from collections.abc import Callable, Iterable
from itertools import compress
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np

from podberth_model.compiled import Flags, Floats
from podberth_scheduler.kube.api import NOT_FOUND, Api, ApiError
from podberth_scheduler.kube.informer import ApiCounters
from podberth_scheduler.kube.usage import Sample, read_usage

log = logging.getLogger(__name__)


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


class Measured(Protocol):
    def uid_of(self, sample: Sample) -> str | None:
        """Name the pod. A sample from before it was created is of an earlier pod with the same name."""

    def record_usage(self, nodes: Samples, pods: Samples, seconds: float) -> Flags:
        """Replace all samples, `seconds` after the last poll. Return which of these nodes are known."""


class UsagePoller:
    def __init__(self, api: Api, view: Measured, counters: ApiCounters, *, max_age: float) -> None:
        self.polled = threading.Event()
        self.measured_nodes: frozenset[str] = frozenset()
        self.available = False  # Whether the last poll of the nodes succeeded.
        self.age = 0.0  # Of the oldest node sample in use, when it was polled.
        self._api, self._view, self._max_age = api, view, max_age
        self._counters = {resource: counters.of(f"{resource}.metrics") for resource in ("nodes", "pods")}
        # After a failed poll these serve until they are too old.
        self._samples = dict.fromkeys(("nodes", "pods"), NO_SAMPLES)
        self._failing: set[str] = set()
        self._recorded = time.monotonic()

    def poll(self) -> None:
        try:
            for resource in self._samples:
                self._refresh(resource)
            self._record()
        finally:
            self.polled.set()

    def _record(self) -> None:
        now = time.time()
        nodes, pods = (samples.fresh(now, self._max_age) for samples in self._samples.values())
        started, self._recorded = self._recorded, time.monotonic()
        known = nodes.only(self._view.record_usage(nodes, pods, self._recorded - started))
        self.measured_nodes = frozenset(known.keys)
        self.available, self.age = "nodes" not in self._failing, now - known.values[:, 0].min(initial=now)

    def _refresh(self, resource: str) -> None:
        counters = self._counters[resource]
        try:
            read = read_usage(self._api, resource, counters.unreadable.inc)
            samples = Samples.of(read) if resource == "nodes" else Samples.of(read, self._view.uid_of)
        except ApiError as error:
            counters.errors.inc()
            if resource not in self._failing:
                hint = " (is metrics-server installed?)" if error.status in (NOT_FOUND, 503) else ""
                log.warning("no usage for %s, so working from their requests: %s%s", resource, error, hint)
            self._failing.add(resource)
        else:
            self._samples[resource] = samples
            if resource in self._failing:
                log.info("usage for %s is available again", resource)
            self._failing.discard(resource)
