"""Polls metrics.k8s.io, and hands the cache the samples that are fresh."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec
import numpy as np
from numpy.typing import NDArray

from podberth_scheduler.kube.api import Api, ApiError, pages
from podberth_scheduler.kube.objects import DECODE_ERRORS, NodeMetrics, PodMetrics, Struct, Usage
from podberth_scheduler.kube.quantities import QuantityError, measured
from podberth_scheduler.telemetry import Telemetry
from podberth_scheduler.view.cache import Cache

log = logging.getLogger(__name__)

_ROOT = "/apis/metrics.k8s.io/v1beta1"
_DECODERS: dict[str, msgspec.json.Decoder[NodeMetrics] | msgspec.json.Decoder[PodMetrics]] = {
    "nodes": msgspec.json.Decoder(NodeMetrics),
    "pods": msgspec.json.Decoder(PodMetrics),
}


class Sample(Struct, frozen=True):
    taken: float
    cpu: float  # millicores
    memory: float


class UsagePoller:
    def __init__(self, *, api: Api, cache: Cache, telemetry: Telemetry, max_age: float) -> None:
        self.polled = threading.Event()
        self.measured_nodes: frozenset[str] = frozenset()
        self._api = api
        self._cache = cache
        self._telemetry = telemetry
        self._max_age = max_age
        # By resource, then by namespace and name. After a failed poll these serve until they are too old.
        self._samples: dict[str, dict[tuple[str, str], Sample]] = {"nodes": {}, "pods": {}}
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
        # Single look-ups in the cache's dictionaries are atomic, so matching samples to pods needs no lock.
        nodes = {name: sample for (_, name), sample in self._fresh("nodes", now) if name in self._cache.nodes}
        pods: dict[str, Sample] = {}
        for key, sample in self._fresh("pods", now):
            pod = self._cache.bound_by_name.get(key)
            # A sample from before the pod was created is of an earlier pod with the same name.
            if pod and (pod.created is None or sample.taken >= pod.created.timestamp()):
                pods[pod.uid] = sample
        node_uses, pod_uses = _table(nodes.values()), _table(pods.values())
        taken = np.fromiter((sample.taken for sample in nodes.values()), np.float64)
        started, self._recorded = self._recorded, time.monotonic()
        cluster = self._cache.cluster
        with self._cache.lock:
            rows = cluster.rows(nodes)
            self._cache.sampled = np.zeros(len(cluster.state.nodes))
            self._cache.sampled[rows[rows >= 0]] = taken[rows >= 0]
            cluster.record_samples(
                rows,
                node_uses,
                cluster.pod_rows(pods),
                pod_uses,
                seconds=self._recorded - started,
            )
        self.measured_nodes = frozenset(nodes)
        self._telemetry.usage_available.set("nodes" not in self._failing)
        self._telemetry.usage_age.set(max((now - sample.taken for sample in nodes.values()), default=0))

    def _fresh(self, resource: str, now: float) -> Iterator[tuple[tuple[str, str], Sample]]:
        # A sample from far in the future comes from a wrong clock, and its real age is unknown.
        return (item for item in self._samples[resource].items() if abs(now - item[1].taken) <= self._max_age)

    def _refresh(self, resource: str) -> None:
        try:
            self._samples[resource] = dict(self._read(resource))
        except ApiError as error:
            self._telemetry.api_errors.labels(f"{resource}.metrics").inc()
            if resource not in self._failing:
                hint = " (is metrics-server installed?)" if error.status in (404, 503) else ""
                log.warning("no usage for %s, so working from their requests: %s%s", resource, error, hint)
            self._failing.add(resource)
        else:
            if resource in self._failing:
                log.info("usage for %s is available again", resource)
            self._failing.discard(resource)

    def _read(self, resource: str) -> Iterator[tuple[tuple[str, str], Sample]]:
        for page in pages(self._api, f"{_ROOT}/{resource}", {}):
            for raw in page.items or ():
                try:
                    item = _DECODERS[resource].decode(raw)
                    parts = (
                        [item.usage] if isinstance(item, NodeMetrics) else [c.usage for c in item.containers]
                    )
                    if parts:
                        yield (item.metadata.namespace, item.metadata.name), _sample(item.timestamp, parts)
                except (*DECODE_ERRORS, QuantityError):
                    self._telemetry.unreadable.labels(f"{resource}.metrics").inc()


def _table(samples: Iterable[Sample]) -> NDArray[np.float64]:
    # A generator, unlike one long call into C, lets the thread that answers requests run meanwhile.
    return np.fromiter((amount for s in samples for amount in (s.cpu, s.memory)), np.float64).reshape(-1, 2)


def _sample(taken: datetime, parts: list[Usage]) -> Sample:
    cpu = sum(measured(part.cpu) for part in parts) * 1000
    return Sample(taken.timestamp(), cpu, sum(measured(part.memory) for part in parts))
