"""Builders for Kubernetes objects. A quantity is a string such as "500m", or a number of cores or bytes."""

import time
import uuid
from collections.abc import Mapping
from typing import Any

Object = dict[str, Any]
Quantity = str | float
GPU = "nvidia.com/gpu"


def quantity(value: Quantity) -> str:
    if isinstance(value, str):
        return value
    return str(int(value)) if value == int(value) else f"{round(value * 1000)}m"


def _resources(amounts: Mapping[str, Quantity | None]) -> dict[str, str]:
    return {name: quantity(amount) for name, amount in amounts.items() if amount is not None}


def node(
    name: str,
    *,
    cpu: Quantity = 8,
    memory: Quantity = "32Gi",
    gpus: int = 0,
    pods: int = 110,
    extended: Mapping[str, Quantity] | None = None,
    zone: str | None = None,
    labels: Mapping[str, str] | None = None,
    **spec: Any,
) -> Object:
    """A ready node. Further keywords, such as `taints`, go into its spec."""
    room = _resources({"cpu": cpu, "memory": memory, "pods": pods, GPU: gpus or None, **(extended or {})})
    topology = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    if zone:
        topology["topology.kubernetes.io/zone"] = zone
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {**topology, **(labels or {})}},
        "spec": spec,
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pod(
    name: str,
    *,
    cpu: Quantity | None = "100m",
    memory: Quantity | None = "128Mi",
    gpus: int = 0,
    extended: Mapping[str, Quantity] | None = None,
    limits: Mapping[str, Quantity] | None = None,
    scheduler: str = "podberth",
    namespace: str = "default",
    labels: Mapping[str, str] | None = None,
    owner: Object | None = None,
    **spec: Any,
) -> Object:
    """A pod of one container. Further keywords, such as `nodeName` or `affinity`, go into its spec.

    `owner` is an owner reference, from `owned_by`.
    """
    devices = _resources({GPU: gpus or None, **(extended or {})})
    resources = {
        "requests": _resources({"cpu": cpu, "memory": memory}) | devices,
        "limits": _resources(limits or {}) | devices,
    }
    container = {"name": "main", "image": "registry.k8s.io/pause:3.10", "resources": resources}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": dict(labels or {}),
            "ownerReferences": [owner] if owner else [],
        },
        "spec": {"schedulerName": scheduler, "containers": [container], **spec},
    }


def replica_set(name: str, labels: Mapping[str, str]) -> Object:
    """kube-scheduler spreads a ReplicaSet's pods only if it can read the ReplicaSet."""
    template = {"metadata": {"labels": labels}, "spec": pod(name)["spec"]}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}, "spec": spec}


def owned_by(kind: str, name: str, *, uid: str | None = None) -> Object:
    """An owner reference. Without `uid` the owner need not exist, and equal names give equal references."""
    return {
        "apiVersion": {"Job": "batch/v1", "Node": "v1", "ReplicationController": "v1"}.get(kind, "apps/v1"),
        "kind": kind,
        "name": name,
        "uid": uid or str(uuid.uuid5(uuid.NAMESPACE_OID, f"{kind}/{name}")),
        "controller": True,
    }


def timestamp(seconds: float) -> str:
    """A Unix time as Kubernetes writes it."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
