"""A stand-in for metrics-server, which cannot run without kubelets. It reports what it is told to."""

import json
import ssl
import threading
import time
from collections import Counter
from typing import Any

from podberth_sim.lab.controlplane.api import Api
from podberth_sim.lab.controlplane.credentials import Credentials
from podberth_sim.lab.controlplane.objects import Object, Quantity, timestamp
from podberth_sim.lab.controlplane.standin import StandInServer
from podberth_sim.lab.controlplane.waiting import wait_for

GROUP, VERSION = "metrics.k8s.io", "v1beta1"
ROOT = f"/apis/{GROUP}/{VERSION}"
_KINDS = {"nodes": "NodeMetrics", "pods": "PodMetrics"}


class MetricsStandIn:
    """Serves metrics.k8s.io behind the API server's aggregation layer.

    Numbers are cores and bytes. A string is served as it is, garbled or not, and None leaves the value out.
    A sample's timestamp is `age` seconds before the call that sets it, and stays so until it is set again.
    """

    def __init__(self, api: Api, credentials: Credentials) -> None:
        self.failing = False  # While true, reads of usage get 503, as when metrics-server is down.
        self._api = api
        self._lock = threading.Lock()
        self._samples: dict[str, dict[tuple[str, str], Object]] = {"nodes": {}, "pods": {}}
        self._lists: Counter[str] = Counter()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(credentials.certificate, credentials.key)
        self._server = StandInServer(self._encoded, tls)

    def set_node(self, name: str, *, cpu: Quantity | None, memory: Quantity | None, age: float = 0) -> None:
        self._set("nodes", {"name": name}, {"usage": _usage(cpu, memory)}, age)

    def set_pod(
        self,
        name: str,
        *,
        cpu: Quantity | None,
        memory: Quantity | None,
        namespace: str = "default",
        age: float = 0,
    ) -> None:
        containers = [{"name": "main", "usage": _usage(cpu, memory)}]
        self._set("pods", {"name": name, "namespace": namespace}, {"containers": containers}, age)

    def forget_node(self, name: str) -> None:
        with self._lock:
            self._samples["nodes"].pop(("", name), None)

    def forget_pod(self, name: str, *, namespace: str = "default") -> None:
        with self._lock:
            self._samples["pods"].pop((namespace, name), None)

    def clear(self) -> None:
        with self._lock:
            for samples in self._samples.values():
                samples.clear()

    def wait_polled(self) -> None:
        """Waits until a lone poller has taken in the current samples: it has read them and come back."""
        with self._lock:
            before = self._lists.copy()
        # The first read may belong to a round that began before the samples were set.
        wait_for(lambda: all(self._lists[kind] >= before[kind] + 3 for kind in _KINDS), "usage to be polled")

    def register(self) -> None:
        metadata = {"name": "metrics-stand-in", "namespace": "kube-system"}
        service = {"type": "ExternalName", "externalName": "localhost"}
        self._api.create({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service})
        self._api.create(
            {
                "apiVersion": "apiregistration.k8s.io/v1",
                "kind": "APIService",
                "metadata": {"name": f"{VERSION}.{GROUP}"},
                "spec": {
                    "group": GROUP,
                    "version": VERSION,
                    "service": {**metadata, "port": self._server.server_port},
                    "insecureSkipTLSVerify": True,
                    "groupPriorityMinimum": 100,
                    "versionPriority": 100,
                },
            }
        )
        wait_for(lambda: self._api.serves(f"{ROOT}/nodes"), f"the API server to serve {GROUP}")

    def close(self) -> None:
        self._server.close()

    def answer(self, path: str) -> tuple[int, Object]:
        """The status and body for a GET."""
        if path == ROOT:
            resources = [
                {"name": name, "kind": kind, "namespaced": name == "pods", "verbs": ["get", "list"]}
                for name, kind in _KINDS.items()
            ]
            return 200, _typed(
                "APIResourceList", "v1", groupVersion=f"{GROUP}/{VERSION}", resources=resources
            )
        if self.failing:
            return _failure(503, "ServiceUnavailable")
        match path.removeprefix(f"{ROOT}/").split("/"):
            case ["nodes" | "pods" as resource, *names]:
                return self._read(resource, "", names)
            case ["namespaces", namespace, "pods", *names]:
                return self._read("pods", namespace, names)
        return _failure(404, "NotFound")

    def _encoded(self, target: str) -> tuple[int, bytes]:
        status, answer = self.answer(target.partition("?")[0].rstrip("/"))
        return status, json.dumps(answer).encode()

    def _read(self, resource: str, namespace: str, names: list[str]) -> tuple[int, Object]:
        with self._lock:
            samples = self._samples[resource]
            if names:
                sample = samples.get((namespace, names[0]))
                return (200, sample) if sample else _failure(404, "NotFound")
            self._lists[resource] += 1
            items = [sample for (home, _), sample in samples.items() if namespace in ("", home)]
        return 200, _typed(f"{_KINDS[resource]}List", metadata={}, items=items)

    def _set(self, resource: str, metadata: dict[str, str], usage: Object, age: float) -> None:
        taken = timestamp(time.time() - age)
        sample = _typed(_KINDS[resource], metadata=metadata, timestamp=taken, window="15s", **usage)
        with self._lock:
            self._samples[resource][metadata.get("namespace", ""), metadata["name"]] = sample


def _usage(cpu: Quantity | None, memory: Quantity | None) -> dict[str, str]:
    usage = {}
    if cpu is not None:
        usage["cpu"] = cpu if isinstance(cpu, str) else f"{round(cpu * 1e9)}n"
    if memory is not None:
        usage["memory"] = memory if isinstance(memory, str) else f"{round(memory / 1024)}Ki"
    return usage


def _typed(kind: str, version: str = f"{GROUP}/{VERSION}", **fields: Any) -> Object:
    return {"kind": kind, "apiVersion": version, **fields}


def _failure(code: int, reason: str) -> tuple[int, Object]:
    return code, _typed("Status", "v1", status="Failure", reason=reason, code=code)
