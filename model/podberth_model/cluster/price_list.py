"""The operator's prices: a list of instance types, and what a node's labels say of its type."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

LARGEST = 1e13
PRICE_ANNOTATION = "podberth.io/hourly-price"
INSTANCE_TYPE, REGION = "node.kubernetes.io/instance-type", "topology.kubernetes.io/region"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
ON_DEMAND, SPOT, RESERVED = "ondemand", "spot", "reserved"
_CAPACITY_TYPES = {
    **dict.fromkeys((ON_DEMAND, "regular", "standard"), ON_DEMAND),
    **dict.fromkeys((SPOT, "ec2spot", "preemptible", "lowpriority"), SPOT),
    RESERVED: RESERVED,
    "": "",
}
# Karpenter's, EKS's, GKE's and AKS's, and those that self-managed groups often have.
CAPACITY_LABELS = (
    CAPACITY_TYPE,
    "eks.amazonaws.com/capacityType",
    "cloud.google.com/gke-provisioning",
    "kubernetes.azure.com/scalesetpriority",
    "kubernetes.azure.com/priority",
    "node.kubernetes.io/lifecycle",
    "node-lifecycle",
    "lifecycle",
)
# GKE's, kOps's, OpenShift's, Cluster API's and OKE's. Some have no value.
_SPOT_FLAGS = (
    "cloud.google.com/gke-spot",
    "cloud.google.com/gke-preemptible",
    "node-role.kubernetes.io/spot-worker",
    "machine.openshift.io/interruptible-instance",
    "cluster.x-k8s.io/interruptible",
    "oci.oraclecloud.com/oke-is-preemptible",
)
_VIRTUAL = {
    ("type", "virtual-kubelet"),
    ("eks.amazonaws.com/compute-type", "fargate"),
    ("liqo.io/type", "virtual-node"),
}
_SHARING = ("nvidia.com/gpu.replicas", "cloud.google.com/gke-max-shared-clients-per-gpu")
_PARTITION = ("cloud.google.com/gke-gpu-partition-size", "nvidia.com/gpu.product")
_MIG_PROFILE = re.compile(r"(?:^|mig-)([1-7])g\.[0-9]+gb", re.IGNORECASE)
_MIG_PARTS = 7  # of a card's compute, of which a profile such as 3g.20gb takes three
# By resource: the physical devices that one stands for. A Neuron node advertises all three of its own.
_NEURON = {"aws.amazon.com/neuron": 1.0, "aws.amazon.com/neurondevice": 1.0, "aws.amazon.com/neuroncore": 0.5}
_CHIPS = ("google.com/tpu", "habana.ai/gaudi")
PRICE_LABELS = (
    INSTANCE_TYPE,
    REGION,
    *_SHARING,
    *_PARTITION,
    *CAPACITY_LABELS,
    *_SPOT_FLAGS,
    *dict(_VIRTUAL),
)


class NodePrice(NamedTuple):
    """What is known of a node's price."""

    hourly: float | None = None  # None: estimate it
    spot: bool = False
    virtual: bool = False
    slices: float = 1.0  # the GPUs that it advertises for each physical one
    accelerators: float = 0.0  # physical ones that are not among its GPUs


class Size(NamedTuple):
    """An instance type as the price file describes it."""

    name: str
    cores: float
    gib: float


def capacity_type(text: str) -> str | None:
    """Return the type that the text spells, "" for blank text, or None."""
    return _CAPACITY_TYPES.get(re.sub(r"[\W_]", "", text).casefold())


def capacity_type_of(labels: Mapping[str, str]) -> str:
    stated = (capacity_type(labels.get(key, "")) for key in CAPACITY_LABELS)
    flagged = any(labels.get(key) in ("true", "") for key in _SPOT_FLAGS)
    return SPOT if flagged else next(filter(None, stated), ON_DEMAND)


def read_price(text: str | None) -> float | None:
    """Return None unless the text is a number from 0 up."""
    try:
        price = float(text or "")
    except ValueError:
        return None
    return price if 0 <= price <= LARGEST else None


def _sharers(labels: Mapping[str, str]) -> float:
    return max(*(read_price(labels.get(key)) or 1.0 for key in _SHARING), 1.0)


def slices_of(labels: Mapping[str, str]) -> float:
    """Return the GPUs that a node advertises for each card, by time slicing and MIG's `single` strategy."""
    profile = next(filter(None, (_MIG_PROFILE.search(labels.get(key, "")) for key in _PARTITION)), None)
    return _sharers(labels) * (_MIG_PARTS // int(profile[1]) if profile else 1)


def accelerators_of(labels: Mapping[str, str], extended: Mapping[str, float]) -> float:
    """Return the physical accelerators behind a node's resources other than GPUs."""
    parts = 0.0
    for name, count in extended.items():
        if profile := _MIG_PROFILE.search(name):
            parts += int(profile[1]) * count / (read_price(labels.get(f"{name}.replicas")) or 1.0)
    neuron = next((share * extended[name] for name, share in _NEURON.items() if name in extended), 0.0)
    return (
        math.ceil(min(parts, LARGEST) / _MIG_PARTS) + neuron + sum(extended.get(name, 0) for name in _CHIPS)
    )


@dataclass(frozen=True)
class PriceList:
    # By instance type, capacity type and region. Each of the last two is "" for any.
    rows: Mapping[tuple[str, str, str], float] = field(default_factory=dict)
    spot_as_on_demand: bool = False
    problems: tuple[str, ...] = ()  # with the rows that could not be used
    sizes: tuple[Size, ...] = ()

    def of_node(self, labels: Mapping[str, str], annotation: str | None = None) -> NodePrice:
        """An annotation that is no price is passed over."""
        kind = labels.get(INSTANCE_TYPE, ""), capacity_type_of(labels), labels.get(REGION, "")
        price = self.of_kind(*kind, read_price(annotation))
        return price._replace(virtual=not _VIRTUAL.isdisjoint(labels.items()), slices=slices_of(labels))

    def of_kind(self, instance_type: str, capacity: str, region: str, stated: float | None) -> NodePrice:
        if capacity == SPOT and self.spot_as_on_demand:
            capacity = ON_DEMAND
        hourly = self.find(instance_type, capacity, region) if stated is None else stated
        return NodePrice(hourly, capacity == SPOT)

    def find(self, instance_type: str, capacity: str, region: str = "") -> float | None:
        """Return the price in the most specific row."""
        for kind in (capacity, "", ON_DEMAND) if capacity == RESERVED else (capacity, ""):
            for place in (region.lower(), ""):
                if (price := self.rows.get((instance_type.lower(), kind, place))) is not None:
                    return price
        return None
