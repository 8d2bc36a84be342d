"""Polls metrics.k8s.io, and hands a view the samples that are fresh."""

import logging
import threading
import time
from array import array
from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Floats
from podberth_scheduler.kube.api import NOT_FOUND, Api, ApiError
from podberth_scheduler.kube.informer import ApiCounters
from podberth_scheduler.kube.usage import Sample, read_usage
from podberth_scheduler.state.measured import MeasuredView

log = logging.getLogger(__name__)


class _Samples(NamedTuple):
    keys: list[str]  # Node names or pod UIDs.
    values: Floats  # For each: when it was taken, millicores, and bytes.

    def fresh(self, now: float, max_age: float) -> "_Samples":
        # A sample from far in the future comes from a wrong clock, and its real age is unknown.
        kept = np.abs(now - self.values[:, 0]) <= max_age
        if kept.all():
            return self
        return _Samples([key for key, keep in zip(self.keys, kept, strict=True) if keep], self.values[kept])


class UsagePoller:
    def __init__(self, api: Api, view: MeasuredView, counters: ApiCounters, *, max_age: float) -> None:
        self.polled = threading.Event()
        self.measured_nodes: frozenset[str] = frozenset()
        self.available = False  # Whether the last poll of the nodes succeeded.
        self.age = 0.0  # Of the oldest node sample in use, when it was polled.
        self._api, self._view, self._max_age = api, view, max_age
        self._counters = {resource: counters.of(f"{resource}.metrics") for resource in ("nodes", "pods")}
        # After a failed poll these serve until they are too old.
        self._samples = dict.fromkeys(("nodes", "pods"), _Samples([], np.empty((0, 3))))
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
        view, cluster = self._view, self._view.cluster
        # Looking up every pod takes too long to do under the lock, so it is done before and then checked.
        found = cluster.find_pods(pods.keys)
        with view.lock:
            rows = cluster.rows(nodes.keys)
            view.sampled = np.zeros(len(cluster.state.nodes))
            view.sampled[rows[rows >= 0]] = taken = nodes.values[rows >= 0, 0]
            cluster.record_samples(
                rows, nodes.values[:, 1:], found.rows(), pods.values[:, 1:], seconds=self._recorded - started
            )
        self.measured_nodes = frozenset(name for name, row in zip(nodes.keys, rows, strict=True) if row >= 0)
        self.available, self.age = "nodes" not in self._failing, now - taken.min(initial=now)

    def _refresh(self, resource: str) -> None:
        keys, values, counters = [], array("d"), self._counters[resource]
        try:
            for sample in read_usage(self._api, resource, counters.unreadable.inc):
                if key := sample.name if resource == "nodes" else self._uid(sample):
                    keys.append(key)
                    values.extend((sample.taken, sample.cpu, sample.memory))
        except ApiError as error:
            counters.errors.inc()
            if resource not in self._failing:
                hint = " (is metrics-server installed?)" if error.status in (NOT_FOUND, 503) else ""
                log.warning("no usage for %s, so working from their requests: %s%s", resource, error, hint)
            self._failing.add(resource)
        else:
            self._samples[resource] = _Samples(keys, np.array(values).reshape(-1, 3))
            if resource in self._failing:
                log.info("usage for %s is available again", resource)
            self._failing.discard(resource)

    def _uid(self, sample: Sample) -> str | None:
        pod = self._view.bound_by_name.get((sample.namespace, sample.name))  # One look-up needs no lock.
        # A sample from before the pod was created is of an earlier pod with the same name.
        return pod.uid if pod and sample.taken >= pod.created else None
