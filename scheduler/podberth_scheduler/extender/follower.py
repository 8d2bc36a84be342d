"""The background threads that keep the cache current, and whether it can be trusted."""

import gc
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from prometheus_client.core import GaugeMetricFamily

from podberth_scheduler.extender.cache import Cache
from podberth_scheduler.extender.metrics import Telemetry
from podberth_scheduler.extender.settings import Settings
from podberth_scheduler.kube.api import StreamingApi
from podberth_scheduler.kube.informer import Feed
from podberth_scheduler.kube.objects import Node, Object, Pod, Service
from podberth_scheduler.state.usage import UsagePoller

# Pending pods are followed too: one that is deleted must leave the ledger.
_UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
_FIRST_POLL_SECONDS = 5.0  # How long readiness waits for a slow metrics-server.


class Follower:
    def __init__(self, *, api: StreamingApi, cache: Cache, telemetry: Telemetry, settings: Settings) -> None:
        feed: Callable[..., Feed[Any]] = partial(Feed, api=api, telemetry=telemetry)
        self.nodes = feed(resource="nodes", kind=Node, store=cache.node_store)
        self.pods = feed(resource="pods", kind=Pod, store=cache.pod_store, query=_UNFINISHED)
        self.services = feed(resource="services", kind=Service, store=cache.service_store)
        self.namespaces = feed(resource="namespaces", kind=Object, store=cache.namespace_store)
        self.usage = UsagePoller(api=api, cache=cache, telemetry=telemetry, max_age=settings.usage_max_age)
        self._cache = cache
        self._usage_interval = settings.usage_interval
        self._started = threading.Event()
        self._stop = threading.Event()
        telemetry.registry.register(self)

    @property
    def synced(self) -> bool:
        return self._started.is_set() and self.nodes.synced and self.pods.synced

    @property
    def knows_preferences(self) -> bool:
        """Without Services and Namespaces, any pod may have a preference that the cache cannot see."""
        return self.services.synced and self.namespaces.synced

    def start(self) -> None:
        _spawn("start-up", self._start_in_order)

    def stop(self) -> None:
        """Asks the threads to end. One that is blocked in a read ends with the process."""
        self._stop.set()

    def _start_in_order(self) -> None:
        for feed in (self.services, self.namespaces):
            _spawn(feed.resource, partial(feed.run, self._stop))
        # Pods are read against the nodes' card models, and usage samples against both.
        for feed in (self.nodes, self.pods):
            _spawn(feed.resource, partial(feed.run, self._stop))
            self._wait_until(feed.listed.is_set)
        _spawn("usage", partial(self.usage.run, self._stop, interval=self._usage_interval))
        self.usage.polled.wait(_FIRST_POLL_SECONDS)
        self._wait_until(lambda: all(f.listed.is_set() or f.failed for f in (self.services, self.namespaces)))
        # A full collection stops every thread. This spares it torch's objects and the cache's large tables.
        gc.freeze()
        self._started.set()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition() and not self._stop.wait(0.01):
            pass

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """The cache's gauges, read when Prometheus scrapes."""
        cache = self._cache
        with cache.lock:
            cache.expire()
            summary = cache.cluster.summary()
            unmeasured = len(cache.nodes.keys() - self.usage.measured_nodes)
            gauges = (
                ("ready", "1 when the cache is synced.", self.synced),
                ("nodes", "Nodes in the cache.", len(cache.nodes)),
                ("pods", "Bound, unfinished pods in the cache.", len(cache.bound)),
                ("ledger_entries", "Choices that the watch has not yet shown.", len(cache.ledger)),
                ("nodes_without_usage", "Nodes judged by requests, for lack of a fresh sample.", unmeasured),
                (
                    "nodes_in_use",
                    "Nodes with a pod other than DaemonSet and static pods.",
                    summary.nodes_in_use,
                ),
                ("hot_nodes", "Nodes above 80% CPU or 90% memory use.", summary.hot_nodes),
                ("stranded_gpus", "Idle GPUs on nodes where no recent GPU pod fits.", summary.stranded_gpus),
            )
        for name, meaning, value in gauges:
            yield GaugeMetricFamily(f"podberth_{name}", meaning, value=value)
        ages = GaugeMetricFamily(
            "podberth_cache_age_seconds", "Time since a watch last showed life.", labels=["resource"]
        )
        for feed in (self.nodes, self.pods, self.services, self.namespaces):
            ages.add_metric([feed.resource], feed.age)
        yield ages


def _spawn(name: str, work: Callable[[], None]) -> None:
    threading.Thread(target=work, name=name, daemon=True).start()
