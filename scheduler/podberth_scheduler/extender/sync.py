"""Keeps the extender's cache current, says whether it can be trusted, and reports it as gauges."""

import gc
import threading
from collections.abc import Iterator
from typing import Any

from prometheus_client.core import GaugeMetricFamily

from podberth_scheduler.extender.cache import Cache
from podberth_scheduler.extender.settings import Settings
from podberth_scheduler.kube.api import Api
from podberth_scheduler.kube.informer import Informer
from podberth_scheduler.kube.resources import FAILED_PODS, NAMESPACES, NODES, PODS, SERVICES
from podberth_scheduler.runtime.runtime import Informers, Runtime
from podberth_scheduler.state.usage import UsagePoller

_FIRST_POLL_SECONDS = 5.0  # How long readiness waits for a slow metrics-server.
# Each binding's event would come just as the next pod's call does, and delay it. The ledger covers the wait.
_GATHER_SECONDS = 0.05


class CacheSync:
    def __init__(self, runtime: Runtime, api: Api, cache: Cache, settings: Settings) -> None:
        self.usage = UsagePoller(api, cache, runtime.counters, max_age=settings.usage_max_age)
        self._informers = informers = Informers(runtime, api)
        informers.add(NODES, cache.node_store)
        # Pending pods too: one that is deleted must leave the ledger.
        informers.add(PODS, cache.pod_store, gather=_GATHER_SECONDS)
        self._of_preferences: list[Informer[Any]] = [
            informers.add(SERVICES, cache.service_store, optional=True),
            informers.add(NAMESPACES, cache.namespace_store, optional=True),
        ]
        for resource, store in ({FAILED_PODS: cache.refusals.store} | cache.devices.stores).items():
            informers.add(resource, store, optional=True)
        self._runtime, self._cache, self._usage_interval = runtime, cache, settings.usage_interval
        self._started = threading.Event()
        runtime.metrics.registry.register(self)

    @property
    def synced(self) -> bool:
        return self._started.is_set() and self._informers.synced

    @property
    def knows_preferences(self) -> bool:
        """Without Services and Namespaces, any pod may have a preference that the cache cannot see."""
        return all(informer.synced for informer in self._of_preferences)

    def start(self) -> None:
        if self._informers.start():
            self._runtime.repeat("usage", self.usage.poll, every=self._usage_interval)
            self.usage.polled.wait(_FIRST_POLL_SECONDS)
            # A full collection stops every thread. This spares it torch's objects and the large tables.
            gc.freeze()
            self._started.set()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        cache, usage = self._cache, self.usage
        with cache.lock:
            cache.expire()
            summary, unmeasured = cache.cluster.summary(), len(cache.nodes.keys() - usage.measured_nodes)
            refusing = len(cache.refusals.until.keys() & cache.nodes.keys())
        for name, meaning, value in (
            ("ready", "1 when the cache is synced.", self.synced),
            ("nodes", "Nodes in the cache.", summary.nodes),
            ("pods", "Bound, unfinished pods in the cache.", len(cache.bound)),
            ("ledger_entries", "Choices that the watch has not yet shown.", len(cache.ledger)),
            ("nodes_in_use", "Nodes with a pod other than DaemonSet and static pods.", summary.nodes_in_use),
            ("hourly_cost", "The price of the nodes in use, for an hour.", summary.hourly_cost),
            ("paid_hourly_cost", "The price of all nodes, empty ones too, for an hour.", summary.paid_cost),
            ("work_hourly_cost", "The estimated price of the room that pods request.", summary.work_cost),
            ("nodes_with_estimated_price", "Nodes with no price given.", summary.estimated_prices),
            ("nodes_with_bad_price", "Nodes whose price annotation is ignored.", len(cache.badly_priced)),
            ("bad_price_rows", "Rows of the price file that are ignored.", len(cache.prices.problems)),
            ("refusing_nodes", "Nodes whose kubelet lately failed a new pod.", refusing),
            ("hot_nodes", "Nodes above 80% CPU or 90% memory use.", summary.hot_nodes),
            ("stranded_gpus", "Idle GPUs on nodes where no recent GPU pod fits.", summary.stranded_gpus),
            ("nodes_without_usage", "Nodes judged by requests, for lack of a fresh sample.", unmeasured),
            ("usage_available", "1 when the last poll of node usage succeeded.", usage.available),
            ("usage_age_seconds", "Age of the oldest node sample in use, when polled.", usage.age),
        ):
            yield GaugeMetricFamily(f"podberth_{name}", meaning, value=value)
        ages = GaugeMetricFamily(
            "podberth_cache_age_seconds", "Time since a watch last showed life.", labels=["resource"]
        )
        for informer in (*self._informers.required, *self._informers.optional):
            ages.add_metric([informer.name], informer.age)
        yield ages
