"""The objects that a cluster's facts are worked out from, as informers or a snapshot supply them.

Nothing here locks by itself. The stores take `lock`, and so must whoever reads.
"""

import itertools
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace as changed
from typing import Any
from weakref import WeakValueDictionary

import msgspec
import numpy as np
from msgspec.structs import replace

from podberth_model.compiled import Flags
from podberth_scheduler.kube import resources
from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.kube.objects import (
    Budget,
    ConfigMap,
    CsiNode,
    Metadata,
    Node,
    Pod,
    PodStatus,
    Sample,
    Struct,
)
from podberth_scheduler.kube.planned import before_release
from podberth_scheduler.kube.requests import Amounts, pod_requests
from podberth_scheduler.kube.resources import Resource
from podberth_scheduler.kube.store import Named, Store
from podberth_scheduler.kube.workloads import Workload
from podberth_scheduler.state.autoscalers import NodeGroup, node_groups
from podberth_scheduler.state.devices import Devices
from podberth_scheduler.state.namespaces import Namespaces, Services
from podberth_scheduler.state.samples import NO_SAMPLES, Samples
from podberth_scheduler.state.volumes import Volumes

# A pod first seen on a node, this soon after its creation, named the node itself.
_JUST_CREATED = 30.0


class Template:
    """All that a pod has in common with its replicas, which share one such object."""

    __slots__ = "__weakref__", "pod", "requests"

    def __init__(self, pod: Pod, requests: Amounts) -> None:
        self.pod, self.requests = pod, requests


class HeldPod(Struct, frozen=True):
    number: int
    uid: str
    name: str
    template: Template
    node: str
    nominated: str
    created: float
    started: float | None
    ready: bool
    unschedulable: bool
    named_its_node: bool


class Inventory:
    """A subclass learns of each change through the methods whose names end in `_changed`."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.lock = lock = threading.RLock()
        self.clock, self.following = clock, False  # Whether it would have seen a new pod before its binding.
        self.pods: dict[str, HeldPod] = {}  # By UID. Those that are finished or gated are left out.
        self.nodes = Named[Node](lock, self.node_changed, check=NodeInfo.of)
        self.budgets = Named[Budget](lock, self.budget_changed)
        self.csi_nodes = Named[CsiNode](lock, self._csi_node_changed)
        self.workloads = {
            kind: Named[Workload](
                lock, self._workload_listener(kind), check=lambda w: pod_requests(w.spec.template)
            )
            for kind in resources.WORKLOADS
        }
        self.node_groups: dict[
            str, tuple[NodeGroup, ...] | None
        ] = {}  # By the UID of an autoscaler's status.
        self.services, self.namespaces, self.volumes = Services(), Namespaces(), Volumes()
        self.devices = Devices(lock, self.devices_changed, lambda _: None)
        self.usage = NO_SAMPLES, NO_SAMPLES  # of nodes and of pods
        self._by_name: dict[tuple[str, str], HeldPod] = {}
        self._numbers, self._templates = itertools.count(), WeakValueDictionary[bytes, Template]()
        services, namespaces, volumes = self.services, self.namespaces, self.volumes
        # Pods come last, since they are read against all the rest. An older role may forbid much of that.
        self.stores: dict[Resource[Any], Store[Any]] = {
            resources.NAMESPACES: Store(lock, namespaces.by_uid, namespaces.put, namespaces.drop),
            resources.SERVICES: Store(lock, services.by_uid, services.put, services.drop),
            resources.VOLUMES: Store(lock, volumes.claims, volumes.put, volumes.drop),
            resources.CSI_NODES: self.csi_nodes.store,
            changed(resources.BUDGETS, may_be_absent=True): self.budgets.store,
            **{resources.WORKLOADS[kind]: each.store for kind, each in self.workloads.items()},
            resources.AUTOSCALER_STATUS: Store(lock, self.node_groups, self._put_status, self._drop_status),
            **{
                each: self.devices.stores[each]
                for each in (resources.DEVICE_CLASSES, resources.RESOURCE_SLICES)
            },
            resources.NODES: self.nodes.store,
            resources.PODS: Store(lock, self.pods, self.put_pod, self.drop_pod),
        }

    def node_changed(self, old: Node | None, new: Node | None) -> None: ...
    def devices_changed(self, node: str | None) -> None: ...
    def groups_changed(self) -> None: ...
    def pod_changed(self, old: HeldPod | None, new: HeldPod | None) -> None: ...
    def budget_changed(self, old: Budget | None, new: Budget | None) -> None: ...
    def workload_changed(self, kind: str, old: Workload | None, new: Workload | None) -> None: ...

    def put_pod(self, pod: Pod) -> None:
        meta, spec, status = pod.metadata, pod.spec, pod.status
        if pod.finished or spec.scheduling_gates:
            self.drop_pod(meta.uid)
            return
        template, old = self._template(before_release(pod)), self.pods.get(meta.uid)
        new_here = self.following and bool(spec.node_name) and self.clock() - pod.created < _JUST_CREATED
        new = HeldPod(
            number=old.number if old else next(self._numbers),
            uid=meta.uid,
            name=meta.name,
            template=template,
            node=sys.intern(spec.node_name),
            nominated="" if spec.node_name else status.nominated_node_name,
            created=max(pod.created, 0),
            started=max(status.start_time.timestamp(), 0) if status.start_time else None,
            ready=pod.ready or not (status.phase or status.conditions),  # Prometheus tells of no status.
            unschedulable=not spec.node_name and pod.has_condition("PodScheduled", reason="Unschedulable"),
            named_its_node=old.named_its_node if old else new_here,
        )
        if new != old:
            self.pods[meta.uid] = self._by_name[meta.namespace, meta.name] = new
            self.pod_changed(old, new)

    def drop_pod(self, uid: str) -> None:
        if old := self.pods.pop(uid, None):
            if self._by_name.get(key := (old.template.pod.metadata.namespace, old.name)) is old:
                del self._by_name[key]
            self.pod_changed(old, None)

    def uid_of(self, sample: Sample) -> str | None:
        pod = self._by_name.get((sample.namespace, sample.name))
        return pod.uid if pod and pod.node and sample.taken >= pod.created else None

    def record_usage(self, nodes: Samples, pods: Samples, seconds: float) -> Flags:
        self.usage = nodes, pods
        return np.array([("", name) in self.nodes.items for name in nodes.keys], np.bool_)

    def _template(self, pod: Pod) -> Template:
        meta, spec, requests = pod.metadata, pod.spec, pod_requests(pod)
        if (
            spec.affinity and pod.controller and pod.controller.kind == "DaemonSet"
        ):  # Each names its own node.
            spec = replace(spec, affinity=replace(spec.affinity, node_affinity=None))
        shared = Pod(
            Metadata(
                namespace=meta.namespace,
                labels=meta.labels,
                annotations=meta.annotations,
                owner_references=(pod.controller,) if pod.controller else None,
                deletion_timestamp="some time" if meta.deletion_timestamp else None,
            ),
            replace(spec, node_name="", volumes=tuple(each for each in spec.volumes or () if each.matters)),
            PodStatus(extended_resource_claim_status=pod.status.extended_resource_claim_status),
        )
        return self._templates.setdefault(
            msgspec.msgpack.encode((shared, str(requests))), Template(shared, requests)
        )

    def _workload_listener(self, kind: str) -> Callable[[Workload | None, Workload | None], None]:
        return lambda old, new: self.workload_changed(kind, old, new)

    def _csi_node_changed(self, old: CsiNode | None, new: CsiNode | None) -> None:
        if item := new or old:
            self.devices_changed(item.metadata.name)

    def _put_status(self, status: ConfigMap) -> None:
        if status.metadata.name == resources.STATUS_NAME:
            groups = node_groups(status)
            if self.node_groups.get(status.metadata.uid) != groups:
                self.node_groups[status.metadata.uid] = groups
                self.groups_changed()

    def _drop_status(self, uid: str) -> None:
        self.node_groups.pop(uid, None)
        self.groups_changed()
