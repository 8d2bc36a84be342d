"""Reads what nodes and pods use from metrics.k8s.io."""

from collections.abc import Callable, Iterator

import msgspec

from podberth_scheduler.kube.api import Api, streamed_items
from podberth_scheduler.kube.objects import DECODE_ERRORS, Sample, Struct, Time
from podberth_scheduler.kube.quantities import Quantity, QuantityError, measured


class _Name(Struct, frozen=True):
    name: str = ""
    namespace: str = ""


class _Usage(Struct, frozen=True):
    cpu: Quantity
    memory: Quantity


class _Container(Struct, frozen=True):
    usage: _Usage


class Metrics(Struct, frozen=True):
    """Of a node or of a pod. metrics-server sends a pod with no usable container with no time."""

    metadata: _Name
    timestamp: Time | None = None
    usage: _Usage | None = None
    containers: tuple[_Container, ...] | None = None

    def sample(self, taken: float) -> Sample | None:
        parts = [self.usage] if self.usage else [each.usage for each in self.containers or ()]
        cpu, memory = 0.0, 0.0
        for part in parts:
            cpu, memory = cpu + measured(part.cpu), memory + measured(part.memory)
        return (
            Sample(self.metadata.namespace, self.metadata.name, taken, cpu * 1000, memory) if parts else None
        )


_METRICS = msgspec.json.Decoder(Metrics)


def read_usage(api: Api, resource: str, garbled: Callable[[], None]) -> Iterator[Sample]:
    """Yield the samples of "nodes" or of "pods". `garbled` is called for each that cannot be read."""
    for raw in streamed_items(api, f"/apis/metrics.k8s.io/v1beta1/{resource}"):
        try:
            item = _METRICS.decode(raw)
            sample = item.sample(item.timestamp.timestamp()) if item.timestamp else None
        except (*DECODE_ERRORS, QuantityError):
            garbled()
            continue
        if sample:
            yield sample
