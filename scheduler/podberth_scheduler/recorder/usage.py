"""One poll of metrics.k8s.io, in a recording's units."""

import time
from typing import NamedTuple

import msgspec

from podberth_model.recording.records import MIB, MOST
from podberth_scheduler.extender.settings import Settings
from podberth_scheduler.kube.api import Api, pages
from podberth_scheduler.kube.objects import DECODE_ERRORS, NodeMetrics, PodMetrics
from podberth_scheduler.kube.quantities import QuantityError, measured

Key = tuple[str, str]  # namespace and name


class Sample(NamedTuple):
    taken: float
    cpu: int  # millicores
    memory: int  # MiB


def read_samples(api: Api, kind: type[NodeMetrics] | type[PodMetrics]) -> dict[Key, Sample]:
    """Return the samples that the extender would use. Old and garbled ones are left out."""
    resource, samples = "nodes" if kind is NodeMetrics else "pods", {}
    for page in pages(api, f"/apis/metrics.k8s.io/v1beta1/{resource}", {}):
        for raw in page.items or ():
            try:
                item: NodeMetrics | PodMetrics = msgspec.json.decode(raw, type=kind)
                parts = [item] if isinstance(item, NodeMetrics) else item.containers
                cpu = sum(measured(part.usage.cpu) for part in parts) * 1000
                memory = sum(measured(part.usage.memory) for part in parts) / MIB
            except (*DECODE_ERRORS, QuantityError):
                continue
            taken = item.timestamp.timestamp()
            if parts and abs(time.time() - taken) <= Settings.usage_max_age:
                key = item.metadata.namespace, item.metadata.name
                samples[key] = Sample(taken, round(min(cpu, MOST)), round(min(memory, MOST)))
    return samples
