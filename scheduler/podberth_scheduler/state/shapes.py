"""Turns Kubernetes pods and nodes into the model's terms."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from podberth_model.cluster.facts import REPLICATING, Tenure, tenure_of
from podberth_model.cluster.node import Node
from podberth_model.cluster.price_list import NodePrice, PriceList, accelerators_of
from podberth_model.cluster.prices import hourly_prices
from podberth_model.compiled import Floats, new_table
from podberth_model.placement import cluster
from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.kube.objects import ARCHITECTURE, TEMPLATE_HASH, Labels, Pod
from podberth_scheduler.kube.planned import before_release
from podberth_scheduler.kube.requests import GPU_ENDINGS, Amounts, devices, whole
from podberth_scheduler.kube.selectors import matches, required_node_terms
from podberth_scheduler.state.autoscalers import SAFE_TO_EVICT, local_volumes, protected_until

PRODUCT_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "alibabacloud.com/gpu-card-model",
)
_CRON_SUFFIX = re.compile(r"-[0-9]{8,}$")  # A CronJob names each Job for its minute since 1970.


class Card(NamedTuple):
    """A kind of GPU node: the resources that its devices go by, and its product labels."""

    resources: tuple[str, ...]
    product: tuple[tuple[str, str], ...]

    @property
    def model(self) -> str:
        return " ".join([*self.resources, *(f"{key}={value}" for key, value in self.product)])


def card_of(node: NodeInfo) -> Card:
    gpus = _gpu_resources(node.allocatable)
    return Card(gpus, tuple((key, node.labels[key]) for key in PRODUCT_LABELS if gpus and key in node.labels))


def node_price(node: NodeInfo, prices: PriceList) -> NodePrice:
    price = prices.of_node(node.labels, node.hourly_price)
    tainted = any(taint.key.startswith("virtual-kubelet.io/") for taint in node.taints)
    accelerators = accelerators_of(node.labels, resources_of(node.allocatable).extended)
    return price._replace(virtual=price.virtual or tainted, accelerators=accelerators)


def node_prices(nodes: Sequence[NodeInfo], prices: PriceList) -> Floats:
    """Return each node's price, stated or estimated, as placement sees it."""
    table = new_table(Node, len(nodes))
    rooms, known = [resources_of(node.allocatable) for node in nodes], [node_price(n, prices) for n in nodes]
    for column in ("cpu", "memory", "gpus"):
        table[column] = [getattr(each, column) for each in rooms]
    for column in ("spot", "virtual", "slices", "accelerators"):
        table[column] = [getattr(each, column) for each in known]
    table["listed"], table["price"] = [e.hourly is not None for e in known], [e.hourly or 0 for e in known]
    table["pod_slots"] = 1
    return hourly_prices(table)


def pod_slots(node: NodeInfo) -> int:
    return whole(node.allocatable.get("pods", 0))


def pod_shape(pod: Pod, requests: Amounts, cards: frozenset[Card] = frozenset()) -> cluster.Pod:
    """`cards` are the kinds of GPU node that the cluster has."""
    owner = (pod := before_release(pod)).controller
    daemon = owner is not None and owner.kind in ("DaemonSet", "Node")  # A Node owns its static pods.
    daemon |= pod.is_placeholder  # It is no work either.
    stateful = owner is not None and owner.kind == "StatefulSet"
    revision = zlib.crc32(owner.name.encode()) + 1 if owner and owner.kind == "ReplicaSet" else 0
    card_models = _card_models(pod, _gpu_resources(requests), cards)
    replicated = owner is not None and owner.kind in REPLICATING
    return _shared_shape(
        tuple(requests.items()),
        workload_of(pod),
        daemon,
        card_models,
        stateful,
        revision,
        replicated,
        selects_architecture(pod),
        tenure_of(
            owner.kind if owner else "",
            safe_to_evict=SAFE_TO_EVICT.get(pod.annotations.safe_to_evict or ""),
            protected=bool(pod.annotations.do_not_disrupt and protected_until(pod, None)),
            local=bool(pod.spec.volumes and local_volumes(pod)),
        ),
    )


def selects_architecture(pod: Pod) -> bool:
    """Whether it names the architectures that it runs on, in each of its terms."""
    terms = required_node_terms(pod.spec) if pod.spec.node_selector or pod.spec.affinity else ()
    return bool(terms) and all(
        any(each.key == ARCHITECTURE and each.operator == "In" for each in term.match_expressions or ())
        for term in terms
    )


@lru_cache(maxsize=16_384)
def _shared_shape(
    requests: tuple[tuple[str, int], ...],
    owner: str,
    daemon: bool,
    card_models: frozenset[str],
    stateful: bool,
    revision: int,
    replicated: bool,
    selects: bool,
    tenure: Tenure,
) -> cluster.Pod:
    """Replicas share one object."""
    kind = stateful, revision, replicated, selects, tenure
    return cluster.Pod(resources_of(dict(requests)), owner, daemon, card_models, *kind)


def _gpu_resources(held: Amounts) -> tuple[str, ...]:
    return tuple(name for name in devices(held) if name.endswith(GPU_ENDINGS))


def resources_of(held: Amounts) -> cluster.Resources:
    extended = {name: whole(amount) for name, amount in held.items() if amount and "/" in name}
    gpus = sum(extended.pop(name) for name in _gpu_resources(held)) if extended else 0
    return cluster.Resources(
        cpu=held.get("cpu", 0), memory=whole(held.get("memory", 0)), gpus=gpus, extended=extended
    )


def workload_of(pod: Pod) -> str:
    """Names the pods that run the same thing, across a Deployment's roll-outs and a CronJob's runs."""
    owner = pod.controller
    if owner is None or owner.kind == "Node":
        return ""
    name = owner.name
    if owner.kind == "Job":
        name = _CRON_SUFFIX.sub("", name)
    elif owner.kind == "ReplicaSet":
        name = without_revision(name, pod.metadata.labels or {})
    return f"{pod.metadata.namespace}/{owner.kind}/{name}"


def without_revision(name: str, labels: Labels) -> str:
    """A Deployment and an Argo Rollout name each ReplicaSet for the hash of its template."""
    revision = labels.get(TEMPLATE_HASH) or labels.get(f"rollouts-{TEMPLATE_HASH}")
    return name.removesuffix(f"-{revision}") if revision else name


_ANY_CARD: frozenset[str] = frozenset()


def _card_models(pod: Pod, resources: tuple[str, ...], cards: frozenset[Card]) -> frozenset[str]:
    if not resources:
        return _ANY_CARD
    demands = [
        [expression for expression in term.match_expressions or () if expression.key in PRODUCT_LABELS]
        for term in required_node_terms(pod.spec)
    ] or [[]]
    suitable = {
        card
        for card in cards
        if set(resources) <= set(card.resources)
        and any(matches(demand, dict(card.product)) for demand in demands)
    }
    if suitable == cards and not any(demands):
        return _ANY_CARD
    return frozenset(card.model for card in suitable) or frozenset({"a card that no node has"})
