"""The kinds of node that a Karpenter NodePool allows, and that the price file describes."""

import re
from collections.abc import Collection, Iterator
from itertools import product

from podberth_model.cluster.price_list import (
    CAPACITY_TYPE,
    INSTANCE_TYPE,
    ON_DEMAND,
    REGION,
    SPOT,
    PriceList,
    Size,
)
from podberth_scheduler.kube.karpenter import NodePool
from podberth_scheduler.kube.objects import (
    ARCHITECTURE,
    ZONE,
    Expression,
    Labels,
    Metadata,
    Node,
    NodeSpec,
    NodeStatus,
)
from podberth_scheduler.kube.requests import amounts
from podberth_scheduler.kube.selectors import matches
from podberth_scheduler.state.autoscalers import KARPENTER_POOL
from podberth_scheduler.state.kinds import Kind

OS = "kubernetes.io/os"
# A node's room is taken to be its size less these, until one has been seen. They are on the safe side.
RESERVED_CPU, RESERVED_CPU_SHARE = 60, 0.01  # millicores
RESERVED_MIB, RESERVED_MEMORY_SHARE = 512, 0.1
_SLOTS_A_CORE, _MOST_SLOTS = 7, 110  # AWS limits a node's pods by its network interfaces.
_AWS_NAME = re.compile(r"(([a-z]+)([0-9]+)([-a-z0-9]*))\.([-a-z0-9]+)")
_AZURE_NAME = re.compile(r"Standard_([A-Z])[A-Z]*[-0-9]+([a-z]*)(?:_\w*?v([0-9]+))?")
_SPELLINGS = {ON_DEMAND: "on-demand", SPOT: "spot"}


def _labels_of(size: Size) -> Labels:
    """Return the labels that a cloud's Karpenter gives an instance type, as far as its name tells them."""
    cpu, memory = f"{size.cores:g}", f"{size.gib * 1024:.0f}"
    if found := _AWS_NAME.fullmatch(size.name):
        family, category, generation, traits, suffix = found.groups()
        parts = {"family": family, "category": category, "generation": generation, "size": suffix}
        prefix, arm = "karpenter.k8s.aws/instance-", traits.startswith("g") or family == "a1"
    elif found := _AZURE_NAME.fullmatch(size.name):
        parts = {"family": found[1], "version": found[3] or "1", "name": size.name}
        prefix, arm = "karpenter.azure.com/sku-", "p" in found[2]
    else:
        return {}
    labels = {prefix + key: value for key, value in (parts | {"cpu": cpu, "memory": memory}).items()}
    return labels | {ARCHITECTURE: "arm64" if arm else "amd64"}


def _room(size: Size) -> NodeStatus:
    cpu = 1000 * size.cores * (1 - RESERVED_CPU_SHARE) - RESERVED_CPU
    memory = 1024 * size.gib * (1 - RESERVED_MEMORY_SHARE) - RESERVED_MIB
    slots = min(round(_SLOTS_A_CORE * size.cores), _MOST_SLOTS)
    return NodeStatus({"cpu": f"{max(cpu, 0):.0f}m", "memory": f"{max(memory, 0):.0f}Mi", "pods": str(slots)})


def is_full(pool: NodePool) -> bool:
    """Whether it starts no more nodes for pods."""
    used, limits = amounts(pool.status.resources), amounts(pool.spec.limits)
    return pool.spec.replicas is not None or any(used.get(name, 0) >= limit for name, limit in limits.items())


def allows(pool: NodePool, labels: Labels) -> bool:
    return matches(pool.spec.template.spec.requirements or (), labels)


def kinds_of(pool: NodePool, prices: PriceList, nodes: Collection[Node]) -> Iterator[Kind]:
    """Only zones that have a node are used. A requirement that a type's name cannot show rules it out."""
    template, name = pool.spec.template, pool.metadata.name
    requirements = template.spec.requirements or ()
    if all(each.key != CAPACITY_TYPE for each in requirements):
        requirements += (Expression(CAPACITY_TYPE, "In", ("on-demand",)),)
    labelled = sorted(
        (node.metadata.labels or {} for node in nodes), key=lambda each: each.get(KARPENTER_POOL) != name
    )
    usual = {key: labelled[0][key] for key in (ARCHITECTURE, OS, REGION) if labelled and key in labelled[0]}
    # A provider's own labels follow from the instance type, and only the others from a requirement.
    given = {
        each.key: each.values[0]
        for each in requirements
        if each.operator == "In" and each.values and len(each.values) == 1 and "karpenter." not in each.key
    }
    zones = sorted({each[ZONE] for each in labelled if ZONE in each})
    for size, capacity, zone in product(prices.sizes, _SPELLINGS, zones or [""]):
        own = {INSTANCE_TYPE: size.name, CAPACITY_TYPE: _SPELLINGS[capacity], KARPENTER_POOL: name}
        labels = (
            usual
            | given
            | (template.metadata.labels or {})
            | _labels_of(size)
            | own
            | ({ZONE: zone} if zone else {})
        )
        if (
            matches(requirements, labels)
            and prices.find(size.name, capacity, usual.get(REGION, "")) is not None
        ):
            meta = Metadata(f"{size.name} {capacity} {zone} {name}", labels=labels)
            yield Kind(Node(meta, NodeSpec(template.spec.taints), _room(size)))
