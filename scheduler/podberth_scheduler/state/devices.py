"""Whole GPUs that DRA serves, counted as if a device plugin advertised them.

The driver `gpu.VENDOR` gives a node the resource `VENDOR/gpu`. Allocated claims take it, whichever pods
hold them, so a claim that several pods share counts once. A device with a taint is not free either.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from podberth_scheduler.kube import dra
from podberth_scheduler.kube.eligibility import HARD
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.requests import Amounts, pod_requests
from podberth_scheduler.kube.resources import (
    CLAIM_TEMPLATES,
    CLAIMS,
    DEVICE_CLASSES,
    RESOURCE_SLICES,
    Resource,
)
from podberth_scheduler.kube.store import Named, Store

_PoolKey = tuple[str, str]  # The driver and the pool's name.

_DRIVER = re.compile(r"""device\.driver\s*==\s*['"]([^'"]+)['"]""")
_TYPE = re.compile(r"""\.type\s*==\s*['"]([^'"]+)['"]""")
_IMPLICIT_NAME = "deviceclass.resource.kubernetes.io/"


class NodeDevices(NamedTuple):
    present: Amounts
    taken: Amounts


def _resource_of(driver: str) -> str | None:
    return f"{driver.removeprefix('gpu.')}/gpu" if driver.startswith("gpu.") else None


def _is_whole(device: dra.Device) -> bool:
    """NVIDIA's and AMD's drivers list partitions too, under another type."""
    types = [each.string for name, each in (device.attributes or {}).items() if name.split("/")[-1] == "type"]
    return all(kind in ("gpu", "amdgpu") for kind in types)


def _is_tainted(device: dra.Device) -> bool:
    return any(taint.effect in HARD for taint in device.taints or ())


def _class_resource(device_class: dra.DeviceClass) -> str | None:
    text = " ".join(selector.cel.expression for selector in device_class.spec.selectors or ())
    if any(kind not in ("gpu", "amdgpu") for kind in _TYPE.findall(text)):
        return None
    return _resource_of(next(iter(_DRIVER.findall(text)), device_class.metadata.name))


def _allocated(claim: dra.ResourceClaim | None) -> Iterator[tuple[_PoolKey, str]]:
    allocation = claim.status.allocation if claim else None
    for result in allocation.devices.results or () if allocation else ():
        if not result.admin_access:
            yield (result.driver, result.pool), result.device


class Devices:
    """`changed` is called, under the lock, with each node whose devices may have changed, or with None.

    `allocated` is called with the UID of each pod for which a claim has taken whole GPUs.
    """

    def __init__(
        self,
        lock: AbstractContextManager[object],
        changed: Callable[[str | None], None],
        allocated: Callable[[str], None],
    ) -> None:
        self._changed, self._allocated = changed, allocated
        self._classes = Named[dra.DeviceClass](lock, self._class_changed)
        self._slices = Named[dra.ResourceSlice](lock, self._slice_changed)
        self._claims = Named[dra.ResourceClaim](lock, self._claim_changed)
        self._templates = Named[dra.ResourceClaimTemplate](lock, lambda *_: changed(None))
        self._on_node: dict[str, dict[str, dra.SliceSpec]] = {}  # Then by the slice's name.
        self._pool_nodes: Counter[tuple[_PoolKey, str]] = Counter()
        self._taken: Counter[tuple[_PoolKey, str]] = Counter()
        self._class_resources: dict[str, str] = {}
        self._aliases: dict[str, str] = {}  # The extended resources that stand for a class.
        self.stores: dict[Resource[Any], Store[Any]] = {
            DEVICE_CLASSES: self._classes.store,
            RESOURCE_SLICES: self._slices.store,
            CLAIMS: self._claims.store,
            CLAIM_TEMPLATES: self._templates.store,
        }

    def on(self, node: str) -> NodeDevices:
        slices, found = self._on_node.get(node, {}).values(), NodeDevices({}, {})
        for each in slices:
            pool, resource = (each.driver, each.pool.name), str(_resource_of(each.driver))
            generations = (s.pool.generation for s in slices if (s.driver, s.pool.name) == pool)
            for device in filter(
                _is_whole, each.devices or () if each.pool.generation == max(generations) else ()
            ):
                found.present[resource] = found.present.get(resource, 0) + 1000
                if self._taken[pool, device.name] or _is_tainted(device):
                    found.taken[resource] = found.taken.get(resource, 0) + 1000
        return found

    def requests(self, pod: Pod) -> Amounts:
        """What a pod with no node yet asks for, with the whole GPUs of its claims."""
        asked = pod_requests(pod)
        if not (self._aliases or pod.spec.resource_claims):
            return asked
        for alias in asked.keys() & self._aliases.keys():
            amount, resource = asked.pop(alias), self._aliases[alias]
            asked[resource] = asked.get(resource, 0) + amount
        for resource, count in self.claimed(pod).items():
            asked[resource] = asked.get(resource, 0) + 1000 * count
        return asked

    def serves(self, requests: Amounts) -> bool:
        """Whether kube-scheduler may meet one of these requests with a claim of its own making."""
        classes = {each.spec.extended_resource_name for each in self._classes.items.values()}
        return any(name in classes or name.startswith(_IMPLICIT_NAME) for name in requests)

    def claimed(self, pod: Pod) -> Counter[str]:
        """The whole GPUs that the pod's claims still need."""
        counts: Counter[str] = Counter()
        for each in pod.spec.resource_claims or ():
            claim = self._claims.items.get((pod.metadata.namespace, each.resource_claim_name or ""))
            template = self._templates.items.get(
                (pod.metadata.namespace, each.resource_claim_template_name or "")
            )
            spec = (
                template.spec.spec
                if template
                else claim.spec
                if claim and not claim.status.allocation
                else None
            )
            for request in spec.devices.requests or () if spec else ():
                exact = request.exactly or dra.ExactRequest()
                resource = self._class_resources.get(exact.device_class_name)
                # One with tolerations may take a tainted device, which counts as taken.
                if (
                    resource
                    and exact.allocation_mode == "ExactCount"
                    and not (exact.admin_access or exact.tolerations)
                ):
                    counts[resource] += exact.count
        return counts

    def _class_changed(self, *_: object) -> None:
        classes = [(each, _class_resource(each)) for each in self._classes.items.values()]
        self._class_resources = {each.metadata.name: name for each, name in classes if name}
        self._aliases = {
            alias: name
            for each, name in classes
            for alias in (each.spec.extended_resource_name, _IMPLICIT_NAME + each.metadata.name)
            if name and alias
        }
        self._changed(None)

    def _slice_changed(self, old: dra.ResourceSlice | None, new: dra.ResourceSlice | None) -> None:
        nodes = set()
        for each, sign in ((old, -1), (new, 1)):
            if each and (node := each.spec.node_name) and _resource_of(each.spec.driver):
                slices = self._on_node.setdefault(node, {})
                slices[each.metadata.name] = each.spec
                if sign < 0:
                    del slices[each.metadata.name]
                if not slices:
                    del self._on_node[node]
                _count(self._pool_nodes, ((each.spec.driver, each.spec.pool.name), node), sign)
                nodes.add(node)
        for node in nodes:
            self._changed(node)

    def _claim_changed(self, old: dra.ResourceClaim | None, new: dra.ResourceClaim | None) -> None:
        before, after = set(_allocated(old)), set(_allocated(new))
        for device in before ^ after:
            _count(self._taken, device, 1 if device in after else -1)
        if new and any(_resource_of(driver) for (driver, _), _ in after - before):
            for consumer in new.status.reserved_for or ():
                self._allocated(consumer.uid)
        pools = {pool for pool, _ in before ^ after}
        for node in [node for pool, node in self._pool_nodes if pool in pools] if pools else [None]:
            self._changed(node)


def _count(counts: Counter[tuple[_PoolKey, str]], key: tuple[_PoolKey, str], sign: int) -> None:
    counts[key] += sign
    if not counts[key]:
        del counts[key]
