"""Polls metrics.k8s.io, and hands the cache the samples that are fresh."""

import logging
import threading
import time
from array import array
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec
import numpy as np

from podberth_model.compiled import Floats
from podberth_scheduler.extender.cache import Cache
from podberth_scheduler.extender.metrics import Telemetry
from podberth_scheduler.kube.api import ApiError, StreamingApi, streamed_items
from podberth_scheduler.kube.objects import DECODE_ERRORS, ContainerMetrics, Struct, Time, Usage
from podberth_scheduler.kube.quantities import QuantityError, measured

log = logging.getLogger(__name__)

_ROOT = "/apis/metrics.k8s.io/v1beta1"


class _Name(Struct, frozen=True):
    name: str = ""
    namespace: str = ""


class _Metrics(Struct, frozen=True):
    """Of a node or of a pod. metrics-server sends a pod with no usable container with no time."""

    metadata: _Name
    timestamp: Time | None = None
    usage: Usage | None = None
    containers: tuple[ContainerMetrics, ...] | None = None


_METRICS = msgspec.json.Decoder(_Metrics)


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
    def __init__(self, *, api: StreamingApi, cache: Cache, telemetry: Telemetry, max_age: float) -> None:
        self.polled = threading.Event()
        self.measured_nodes: frozenset[str] = frozenset()
        self._api = api
        self._cache = cache
        self._telemetry = telemetry
        self._max_age = max_age
        # After a failed poll these serve until they are too old.
        self._samples = dict.fromkeys(("nodes", "pods"), _Samples([], np.empty((0, 3))))
        self._failing: set[str] = set()
        self._recorded = time.monotonic()

    def run(self, stop: threading.Event, *, interval: float) -> None:
        while not stop.is_set():
            try:
                self.poll()
            except Exception:  # This thread must outlive any fault.
                log.exception("the usage poll failed")
            self.polled.set()
            stop.wait(interval)

    def poll(self) -> None:
        for resource in self._samples:
            self._refresh(resource)
        now = time.time()
        nodes, pods = (samples.fresh(now, self._max_age) for samples in self._samples.values())
        started, self._recorded = self._recorded, time.monotonic()
        cache, cluster = self._cache, self._cache.cluster
        # Looking up every pod takes too long to do under the lock, so it is done before and then checked.
        found = cluster.find_pods(pods.keys)
        with cache.lock:
            rows = cluster.rows(nodes.keys)
            cache.sampled = np.zeros(len(cluster.state.nodes))
            cache.sampled[rows[rows >= 0]] = taken = nodes.values[rows >= 0, 0]
            cluster.record_samples(
                rows, nodes.values[:, 1:], found.rows(), pods.values[:, 1:], seconds=self._recorded - started
            )
        self.measured_nodes = frozenset(name for name, row in zip(nodes.keys, rows, strict=True) if row >= 0)
        self._telemetry.usage_available.set("nodes" not in self._failing)
        self._telemetry.usage_age.set(now - taken.min(initial=now))

    def _refresh(self, resource: str) -> None:
        keys, values = [], array("d")
        try:
            for key, sample in self._read(resource):
                keys.append(key)
                values.extend(sample)
        except ApiError as error:
            self._telemetry.api_errors.labels(f"{resource}.metrics").inc()
            if resource not in self._failing:
                hint = " (is metrics-server installed?)" if error.status in (404, 503) else ""
                log.warning("no usage for %s, so working from their requests: %s%s", resource, error, hint)
            self._failing.add(resource)
        else:
            self._samples[resource] = _Samples(keys, np.array(values).reshape(-1, 3))
            if resource in self._failing:
                log.info("usage for %s is available again", resource)
            self._failing.discard(resource)

    def _read(self, resource: str) -> Iterator[tuple[str, tuple[float, float, float]]]:
        for raw in streamed_items(self._api, f"{_ROOT}/{resource}"):
            try:
                item = _METRICS.decode(raw)
                parts = [item.usage] if item.usage else [each.usage for each in item.containers or ()]
                if not parts or item.timestamp is None:
                    continue
                cpu = memory = 0.0
                for part in parts:
                    cpu, memory = cpu + measured(part.cpu), memory + measured(part.memory)
            except (*DECODE_ERRORS, QuantityError):
                self._telemetry.unreadable.labels(f"{resource}.metrics").inc()
                continue
            key = item.metadata.name if resource == "nodes" else self._uid(item.metadata, item.timestamp)
            if key:
                yield key, (item.timestamp.timestamp(), cpu * 1000, memory)

    def _uid(self, name: _Name, taken: datetime) -> str | None:
        pod = self._cache.bound_by_name.get((name.namespace, name.name))  # One look-up needs no lock.
        # A sample from before the pod was created is of an earlier pod with the same name.
        return pod.uid if pod and (pod.created is None or taken >= pod.created) else None
