"""A process's Prometheus metrics. No label holds the name of a pod, a Job or a node."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

_Metric = TypeVar("_Metric", Counter, Gauge, Histogram, Info)


class Metrics:
    """Each keyword is a label, with the values that it will have."""

    def __init__(self, prefix: str) -> None:
        self.registry = CollectorRegistry()
        self._prefix = prefix
        ProcessCollector(registry=self.registry)

    def counter(self, name: str, meaning: str, **labels: Iterable[str]) -> Counter:
        return self._add(Counter, name, meaning, labels)

    def gauge(self, name: str, meaning: str, **labels: Iterable[str]) -> Gauge:
        return self._add(Gauge, name, meaning, labels)

    def live_gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        """Add a gauge that is read when Prometheus scrapes."""
        self.gauge(name, meaning).set_function(read)

    def histogram(
        self, name: str, meaning: str, buckets: Sequence[float], **labels: Iterable[str]
    ) -> Histogram:
        return self._add(Histogram, name, meaning, labels, buckets=buckets)

    def info(self, name: str, meaning: str) -> Info:
        return self._add(Info, name, meaning, {})

    def _add(
        self, kind: type[_Metric], name: str, meaning: str, labels: Mapping[str, Iterable[str]], **more: Any
    ) -> _Metric:
        metric = kind(f"{self._prefix}_{name}", meaning, list(labels), registry=self.registry, **more)
        if labels:  # A series that starts at zero shows its first increase.
            for values in itertools.product(*labels.values()):
                metric.labels(*values)
        return metric
