"""Polls metrics.k8s.io, and hands a view the samples that are fresh."""

import logging
import threading
import time
from typing import Protocol

from podberth_model.compiled import Flags
from podberth_scheduler.kube.api import NOT_FOUND, Api, ApiError
from podberth_scheduler.kube.informer import ApiCounters
from podberth_scheduler.kube.objects import Sample
from podberth_scheduler.kube.usage import read_usage
from podberth_scheduler.state.samples import NO_SAMPLES, Samples

log = logging.getLogger(__name__)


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
        self.lost = False  # Whether the cluster has usage, but no node's sample is fresh.
        self.age = 0.0  # Of the oldest node sample in use, when it was polled.
        self._api, self._view, self._max_age = api, view, max_age
        self._counters = {resource: counters.of(f"{resource}.metrics") for resource in ("nodes", "pods")}
        # After a failed poll these serve until they are too old.
        self._samples = dict.fromkeys(("nodes", "pods"), NO_SAMPLES)
        self._failing: set[str] = set()
        self._recorded, self._expected = time.monotonic(), False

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
        self._expected |= bool(self._samples["nodes"].keys)
        self.lost = self._expected and not nodes.keys
        self.available, self.age = "nodes" not in self._failing, now - known.values[:, 0].min(initial=now)

    def _refresh(self, resource: str) -> None:
        counters = self._counters[resource]
        try:
            read = read_usage(self._api, resource, counters.unreadable.inc)
            samples = Samples.of(read) if resource == "nodes" else Samples.of(read, self._view.uid_of)
        except ApiError as error:
            counters.errors.inc()
            self._expected |= error.status >= 500  # The API is registered, and its server is down.
            if resource not in self._failing:
                hint = " (is metrics-server installed?)" if error.status in (NOT_FOUND, 503) else ""
                log.warning("no usage for %s, so working from their requests: %s%s", resource, error, hint)
            self._failing.add(resource)
        else:
            self._samples[resource] = samples
            if resource in self._failing:
                log.info("usage for %s is available again", resource)
            self._failing.discard(resource)
