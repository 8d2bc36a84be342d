"""Turns the series of kube-state-metrics back into nodes and pods."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from podberth_model.cluster.price_list import CAPACITY_TYPE, INSTANCE_TYPE, PRICE_LABELS, REGION, SPOT
from podberth_scheduler.kube import objects as kube
from podberth_scheduler.kube.autoscaling import Hpa, HpaSpec, Metric, Target
from podberth_scheduler.recorder.prometheus.chunk import (
    NODE_COST,
    NODE_IS_SPOT,
    NODES,
    ONE_A_NODE,
    Chunk,
    Span,
)
from podberth_scheduler.state.autoscalers import CONTROL_PLANE_LABELS, KARPENTER_POOL, NODE_POOL_LABELS

PODS, REQUESTS = "kube_pod_info", "kube_pod_container_resource_requests"
PHASES, REPLICA_SETS, NODE_LABELS = "kube_pod_status_phase", "kube_replicaset_owner", "kube_node_labels"
REVISION = "pod-template-hash"
_KARPENTERS_NODES = "karpenter_nodes_allocatable"
_OF_OTHERS = {
    "instance_type": INSTANCE_TYPE,
    "region": REGION,
    "zone": kube.ZONE,
    "capacity_type": CAPACITY_TYPE,
    "nodepool": KARPENTER_POOL,
}
_POD = ("namespace", "pod", "uid")
_TAINT = ("key", "value", "effect")
_VENDOR = re.compile(r"(.+?_(?:com|io|ai|org|net|sh))_(.+)")
_Key = tuple[str, ...]


class Change(NamedTuple):
    time: float
    item: kube.Node | kube.Pod
    gone: bool = False


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_KNOWN_LABELS = {
    f"label{_letters(key)}": key
    for key in (kube.ZONE, *PRICE_LABELS, *NODE_POOL_LABELS, *CONTROL_PLANE_LABELS)
}


def known_labels(labels: kube.Labels) -> kube.Labels:
    """Return those of a node's labels in `kube_node_labels` that Podberth reads, by their real names."""
    named = ((_KNOWN_LABELS.get(_letters(key)), value) for key, value in labels.items())
    return {key: value for key, value in named if key}


def node_labels(chunk: Chunk) -> dict[str, kube.Labels]:
    """By default kube-state-metrics exports no labels. OpenCost's and Karpenter's own metrics have some."""
    known: dict[str, kube.Labels] = defaultdict(dict)
    for metric, node in ((NODE_COST, "node"), (_KARPENTERS_NODES, "node_name")):
        for labels, _ in chunk.facts(metric, (node, *_OF_OTHERS)):
            known[labels.get(node, "")] |= {
                key: labels[own] for own, key in _OF_OTHERS.items() if labels.get(own)
            }
    for labels, spot in chunk.facts(NODE_IS_SPOT, ("node",)):
        if spot:
            known[labels.get("node", "")].setdefault(CAPACITY_TYPE, SPOT)
    for labels, _ in chunk.facts(NODE_LABELS):
        known[labels.get("node", "")] |= known_labels(labels)
    return known


def hpas(chunk: Chunk) -> Iterator[Hpa]:
    key = ("namespace", "horizontalpodautoscaler")
    metrics: dict[_Key, list[Metric]] = defaultdict(list)
    for labels, _ in chunk.facts("kube_horizontalpodautoscaler_spec_target_metric", (*key, "metric_name")):
        metrics[tuple(labels.get(each, "") for each in key)].append(
            Metric(Target(name=labels.get("metric_name", "")))
        )
    columns = (*key, "scaletargetref_kind", "scaletargetref_name")
    for labels, _ in chunk.facts("kube_horizontalpodautoscaler_info", columns):
        namespace, name, kind, target = (labels.get(each, "") for each in columns)
        spec = HpaSpec(Target(kind, target), tuple(metrics[namespace, name]))
        yield Hpa(kube.Metadata(name, namespace, f"{namespace}/{name}"), spec)


def resource_name(sanitised: str) -> str:
    """kube-state-metrics writes nvidia.com/gpu as nvidia_com_gpu."""
    if found := _VENDOR.fullmatch(sanitised):
        return "/".join(part.replace("_", ".") for part in found.groups())
    native = sanitised.startswith(
        ("cpu", "memory", "pods", "ephemeral", "hugepages", "storage", "attachable")
    )
    return sanitised.replace("_", "-") if native else f"unknown/{sanitised}"


def _quantity(value: float) -> str:
    """Rounded, or 0.1 cores would come to 101 millicores."""
    return f"{value:.3f}" if 0 <= value < math.inf else "0"


def _ending(span: Span, item: kube.Node | kube.Pod) -> list[Change]:
    return [Change(span.end, item, gone=True)] if span.end < math.inf else []


def node_changes(chunk: Chunk) -> Iterator[Change]:
    room: dict[str, kube.ResourceList] = defaultdict(dict)
    for labels, value in chunk.facts(NODES, ("node", "resource")):
        room[labels.get("node", "")][resource_name(labels.get("resource", ""))] = _quantity(value)
    known = node_labels(chunk)
    taints: dict[str, list[Span]] = defaultdict(list)
    for taint in chunk.spans("kube_node_spec_taint", ("node", *_TAINT)):
        taints[taint.labels["node"]].append(taint)
    for span in chunk.spans(NODES, ("node",), ONE_A_NODE):
        name = span.labels["node"]
        metadata = kube.Metadata(name, uid=name, labels=known[name] | {kube.HOSTNAME: name})
        node = kube.Node(metadata, status=kube.NodeStatus(room[name]))
        edges = {time for taint in taints[name] for time in taint[1:] if span.start < time < span.end}
        for time in sorted({span.start, *edges}):
            held = sorted(
                tuple(map(t.labels.__getitem__, _TAINT)) for t in taints[name] if t.start <= time < t.end
            )
            yield Change(time, replace(node, spec=kube.NodeSpec(tuple(kube.Taint(*each) for each in held))))
        yield from _ending(span, node)


def _key(labels: kube.Labels) -> _Key:
    return tuple(labels.get(name, "") for name in _POD)


def _by_pod(chunk: Chunk, metric: str, *names: str) -> dict[_Key, list[tuple[kube.Labels, float]]]:
    found = defaultdict(list)
    for labels, value in chunk.facts(metric, (*_POD, *names)):
        found[_key(labels)].append((dict.fromkeys(names, "") | labels, value))
    return found


class _Specs:
    """What the chunk says of each pod, apart from its times."""

    def __init__(self, chunk: Chunk) -> None:
        resources = ("container", "resource")
        self._requests = _by_pod(chunk, REQUESTS, *resources)
        self._limits = _by_pod(chunk, "kube_pod_container_resource_limits", *resources)
        self._init = _by_pod(chunk, "kube_pod_init_container_resource_requests", *resources)
        self._restarts = _by_pod(chunk, "kube_pod_init_container_info", "container", "restart_policy")
        self._overhead = {
            "cpu": _by_pod(chunk, "kube_pod_overhead_cpu_cores"),
            "memory": _by_pod(chunk, "kube_pod_overhead_memory_bytes"),
        }
        self._tolerations = _by_pod(chunk, "kube_pod_tolerations", *_TAINT, "operator")
        self._schedulers = _by_pod(chunk, "kube_pod_scheduler", "name")
        self._claims = _by_pod(
            chunk, "kube_pod_spec_volumes_persistentvolumeclaims_info", "persistentvolumeclaim"
        )
        self._owners = _by_pod(chunk, "kube_pod_owner", "owner_kind", "owner_name", "owner_is_controller")
        self._deployments = {
            (labels.get("namespace"), labels.get("replicaset")): labels.get("owner_name", "")
            for labels, _ in chunk.facts(REPLICA_SETS, ("namespace", "replicaset", "owner_name"))
        }

    def pod(self, info: kube.Labels) -> kube.Pod:
        namespace, name, uid = key = _key(info)
        stated = (each for each, _ in self._owners[key] if each["owner_is_controller"] != "false")
        owners = [(each["owner_kind"], each["owner_name"]) for each in stated]
        kind, owner = (*owners, (info["created_by_kind"], info["created_by_name"]))[0]
        deployment = self._deployments.get((namespace, owner)) if kind == "ReplicaSet" else None
        metadata = kube.Metadata(
            name,
            namespace,
            uid or f"{namespace}/{name}",
            labels={REVISION: owner.removeprefix(f"{deployment}-")} if deployment else None,
            owner_references=() if kind in ("", "<none>") else (kube.Owner(kind, owner, owner, True),),
        )
        return kube.Pod(metadata, self._spec(key))

    def _spec(self, key: _Key) -> kube.PodSpec:
        requests, limits, init = (
            _by_container(each[key]) for each in (self._requests, self._limits, self._init)
        )
        restarts = {each["container"]: each["restart_policy"] for each, _ in self._restarts[key]}
        tolerations = sorted(
            tuple(each[name] for name in (*_TAINT, "operator")) for each, _ in self._tolerations[key]
        )
        claims = (kube.ClaimSource(each["persistentvolumeclaim"]) for each, _ in self._claims[key])
        return kube.PodSpec(
            containers=tuple(
                kube.Container(name, kube.Requirements(requests[name], limits[name]))
                for name in requests | limits
            ),
            # Their order is not exported. With the sidecars first, the pod needs the most.
            init_containers=tuple(
                kube.Container(name, kube.Requirements(init[name]), restarts.get(name) or None)
                for name in sorted(init, key=lambda name: restarts.get(name) != "Always")
            ),
            overhead={
                name: _quantity(value) for name, each in self._overhead.items() for _, value in each[key]
            },
            tolerations=tuple(kube.Toleration(*each) for each in tolerations),
            volumes=tuple(kube.Volume(persistent_volume_claim=claim) for claim in claims),
            scheduler_name=next((each["name"] for each, _ in self._schedulers[key]), ""),
        )


def _by_container(series: list[tuple[kube.Labels, float]]) -> dict[str, kube.ResourceList]:
    found: dict[str, kube.ResourceList] = defaultdict(dict)
    for labels, value in series:
        found[labels["container"]][resource_name(labels["resource"])] = _quantity(value)
    return found


def pod_changes(chunk: Chunk) -> Iterator[Change]:
    """A deleted pod's series vanish, but a finished one keeps them, with its requests."""
    specs, lives = _Specs(chunk), defaultdict(list)
    finished = chunk.first_true(PHASES, _POD, 'phase=~"Succeeded|Failed"')
    for span in chunk.spans(PODS, (*_POD, "node", "created_by_kind", "created_by_name")):
        lives[_key(span.labels)].append(span)
    for key, spans in sorted(lives.items()):
        end = min(max(span.end for span in spans), finished.get(key, math.inf))
        if (start := min(span.start for span in spans)) >= end:
            continue
        pod = specs.pod(spans[0].labels)
        yield Change(start, pod)
        if bound := sorted((s.start, s.labels["node"]) for s in spans if s.labels["node"] and s.start < end):
            yield Change(bound[0][0], replace(pod, spec=replace(pod.spec, node_name=bound[0][1])))
        yield from _ending(Span({}, start, end), pod)
