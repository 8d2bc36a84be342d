"""Does the kubelets' part for a cluster: starts bound pods, ends deleted ones, and reports their use."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from ipaddress import ip_network

from podberth_model.errors import InputError
from podberth_sim.lab import controlplane as kube
from podberth_sim.lab.controlplane.objects import timestamp
from podberth_sim.lab.demo.manifests import USE
from podberth_sim.lab.demo.outcome import Outcome
from podberth_sim.lab.demo.workload import Node, Pod, Workload
from podberth_sim.workloads.lists import MIB

# Longer than kube-scheduler's longest back-off, so pods that still wait will never fit.
STALLED_SECONDS = 12.0
_WORKLOADS = {
    "apis/apps/v1/deployments": "replicas",
    "apis/apps/v1/statefulsets": "replicas",
    "apis/apps/v1/daemonsets": "desiredNumberScheduled",
}


@lru_cache(maxsize=4096)
def _quantity(text: str) -> float:
    from kubernetes.utils.quantity import parse_quantity  # It takes half a second, which other commands skip.

    return float(parse_quantity(text))


def amounts(*resources: Mapping[str, str]) -> tuple[float, float, int]:
    """Return the sums of cores, bytes and GPUs."""
    cpu, memory, gpus = (
        sum(_quantity(each.get(name, "0")) for each in resources) for name in ("cpu", "memory", kube.GPU)
    )
    return cpu, memory, int(gpus)


def _pod_of(item: kube.Object) -> Pod:
    meta, containers = item["metadata"], item["spec"]["containers"]
    cpu, memory, gpus = amounts(*(each.get("resources", {}).get("requests", {}) for each in containers))
    owner = next(((each["kind"], each["name"]) for each in meta.get("ownerReferences", ())), None)
    pod = Pod(meta["name"], cpu, memory, gpus, owner=owner, used_cpu=cpu, used_memory=memory)
    if (use := meta.get("annotations", {}).get(USE)) is None:
        return pod
    try:
        cores, mib = map(float, json.loads(use))
    except (ValueError, TypeError) as error:
        raise InputError(f"pod {pod.name}: {USE} must be [cores, MiB], not {use[:40]!r}") from error
    return replace(pod, used_cpu=cores, used_memory=mib * MIB)


class Kubelets:
    def __init__(self, api: kube.Api, nodes: list[Node], metrics: kube.MetricsStandIn | None) -> None:
        self._api, self._nodes, self._metrics = api, nodes, metrics
        self._reported: set[tuple[str, str]] = set()
        self.outcome = Outcome(Workload(nodes, [], measured=True))
        self.starts: Callable[[kube.Object], bool] = lambda _: True  # whether a bound pod is Ready yet
        self._addresses = ip_network("10.244.0.0/14").hosts()  # A Service counts only a pod that has one.

    def settle(self, on_change: Callable[[Outcome], None] = lambda _: None) -> Outcome:
        """Work until every controller has all its pods running, or nothing more happens."""
        changed = time.monotonic()
        while time.monotonic() - changed < STALLED_SECONDS:
            complete = all(self._complete())
            if self.step():
                changed = time.monotonic()
                on_change(self.outcome)
            elif complete and not self.outcome.pending:
                break
            else:
                time.sleep(0.1)
        return self.outcome

    def step(self) -> bool:
        """Return whether any pod was started or ended."""
        items, acted = self._api.pods(), False
        self._tend_nodes(items)
        known = {None, *(node.name for node in self._nodes)}
        items = [item for item in items if item["spec"].get("nodeName") in known]
        for item in items:
            with suppress(kube.ApiError):  # Its controller may have deleted it meanwhile.
                if "deletionTimestamp" in item["metadata"]:
                    acted = True
                    self._api.delete(item)
                elif (
                    "nodeName" in item["spec"] and item["status"]["phase"] == "Pending" and self.starts(item)
                ):
                    acted = True
                    ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(time.time())}
                    status = {"phase": "Running", "conditions": [ready], "podIP": str(next(self._addresses))}
                    self._api.request("PATCH", f"{self._api.path(item)}/status", {"status": status})
        self._report([item for item in items if "deletionTimestamp" not in item["metadata"]])
        return acted

    def _tend_nodes(self, pods: list[kube.Object]) -> None:
        """Here the nodes never change."""

    def _complete(self) -> Iterator[bool]:
        for path, wanted in _WORKLOADS.items():
            for item in self._api.get(f"/{path}")["items"]:
                status = item["status"]
                count = item["spec"].get(wanted, status.get(wanted))
                ready = status.get("readyReplicas", status.get("numberReady", 0))
                yield status.get("observedGeneration") == item["metadata"]["generation"]
                yield ready == count == status.get("replicas", count) == status.get("updatedReplicas", count)

    def _report(self, items: list[kube.Object]) -> None:
        pods = list(map(_pod_of, items))
        outcome = Outcome(Workload(self._nodes, [pods], measured=True))
        for item, pod in zip(items, pods, strict=True):
            outcome.record(pod, item["spec"].get("nodeName"))
        self.outcome, before, self._reported = outcome, self._reported, set()
        if self._metrics:
            for item, pod in zip(items, pods, strict=True):
                if "nodeName" in item["spec"]:
                    namespace = item["metadata"]["namespace"]
                    self._reported.add((namespace, pod.name))
                    self._metrics.set_pod(
                        pod.name, cpu=pod.used_cpu, memory=pod.used_memory, namespace=namespace
                    )
            for namespace, name in before - self._reported:
                self._metrics.forget_pod(name, namespace=namespace)
            outcome.report_nodes(self._metrics)
