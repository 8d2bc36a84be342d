"""A small client for the local API server. It also does a kubelet's part: running and ending pods."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import urllib3

from podberth_sim.lab.controlplane.objects import Object, timestamp
from podberth_sim.lab.controlplane.waiting import DEADLINE_SECONDS, ControlPlaneError, wait_for

_AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}  # No kubelet will confirm a stop.


class ApiError(ControlPlaneError):
    def __init__(self, call: str, status: int, body: str) -> None:
        super().__init__(f"{call} answered {status}: {body}")
        self.status = status


def answers(url: str, *, certificate: Path | None = None) -> bool:
    """Whether a GET of `url` gives 200."""
    try:
        with urllib3.PoolManager(ca_certs=certificate and str(certificate), retries=False, timeout=5) as http:
            return http.request("GET", url).status == 200
    except urllib3.exceptions.HTTPError:
        return False


class Api:
    def __init__(self, url: str, *, certificate: Path, token: str) -> None:
        self.url = url
        self._token = token
        self._http = urllib3.PoolManager(
            ca_certs=str(certificate), maxsize=8, retries=urllib3.Retry(2), timeout=DEADLINE_SECONDS
        )
        self._resources: dict[tuple[str, str], Object] = {}

    def request(self, method: str, path: str, body: Any = None) -> Object:
        """One call. A PATCH is a JSON merge patch."""
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
        }
        data = None if body is None else json.dumps(body)
        reply = self._http.request(method, self.url + path, body=data, headers=headers)
        if reply.status >= 300:
            raise ApiError(f"{method} {path}", reply.status, reply.data.decode(errors="replace"))
        answer: Object = reply.json()
        return answer

    def get(self, path: str) -> Object:
        return self.request("GET", path)

    def watch(self, path: str) -> Iterator[bytes]:
        """The events of a watch, as lines with only each object's metadata. `path` has a query already."""
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
        }
        with self._http.request(
            "GET", f"{self.url}{path}&watch=true", headers=headers, preload_content=False
        ) as reply:
            if reply.status != 200:
                raise ApiError(f"GET {path}", reply.status, reply.data.decode(errors="replace"))
            yield from reply

    def serves(self, path: str) -> bool:
        try:
            self.get(path)
        except (ApiError, urllib3.exceptions.HTTPError):
            return False
        return True

    def create(self, item: Object) -> Object:
        """Creates an object of any kind, and returns it as stored."""
        return self.request("POST", self._collection(item), item)

    def patch(self, item: Object, changes: Object) -> Object:
        return self.request("PATCH", self.path(item), changes)

    def delete(self, item: Object) -> None:
        self.request("DELETE", self.path(item), _AT_ONCE)

    def path(self, item: Object) -> str:
        return f"{self._collection(item)}/{item['metadata']['name']}"

    def pod(self, name: str, *, namespace: str = "default") -> Object:
        return self.get(_pod_path(name, namespace))

    def pods(self) -> list[Object]:
        """The pods of every namespace."""
        return [{"apiVersion": "v1", "kind": "Pod", **item} for item in self.get("/api/v1/pods")["items"]]

    def wait_bound(self, name: str, *, namespace: str = "default") -> str:
        """The node that the pod gets."""
        bound: str = wait_for(
            lambda: self.pod(name, namespace=namespace)["spec"].get("nodeName"), f"pod {name} to be bound"
        )
        return bound

    def wait_decided(self, name: str, *, namespace: str = "default") -> str | None:
        """The node that the pod gets, or None as soon as kube-scheduler finds that it fits nowhere."""

        def decided() -> Object | None:
            item = self.pod(name, namespace=namespace)
            reasons = [condition.get("reason") for condition in item["status"].get("conditions", [])]
            return item if "nodeName" in item["spec"] or "Unschedulable" in reasons else None

        bound: str | None = wait_for(decided, f"a decision on pod {name}")["spec"].get("nodeName")
        return bound

    def set_phase(self, name: str, phase: str, *, namespace: str = "default", age: float = 0) -> None:
        """Reports a pod as Running, Succeeded or Failed, having started `age` seconds ago."""
        status = {"phase": phase, "startTime": timestamp(time.time() - age)}
        self.request("PATCH", f"{_pod_path(name, namespace)}/status", {"status": status})

    def delete_pod(self, name: str, *, namespace: str = "default") -> None:
        self.request("DELETE", _pod_path(name, namespace), _AT_ONCE)

    def clear(self) -> None:
        """Deletes every pod and node."""
        for namespace in {item["metadata"]["namespace"] for item in self.pods()}:
            self.request("DELETE", f"/api/v1/namespaces/{namespace}/pods", _AT_ONCE)
        self.request("DELETE", "/api/v1/nodes")

    def token(self, service_account: str, *, namespace: str = "default") -> str:
        """A new token for a service account that exists."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        token: str = self.request("POST", path, {"spec": {}})["status"]["token"]
        return token

    def close(self) -> None:
        self._http.clear()

    def _collection(self, item: Object) -> str:
        version, kind = item["apiVersion"], item["kind"]
        root = "/api/v1" if version == "v1" else f"/apis/{version}"
        if (version, kind) not in self._resources:
            for resource in self.get(root)["resources"]:
                if "/" not in resource["name"]:
                    self._resources[version, resource["kind"]] = resource
        resource = self._resources[version, kind]
        if resource["namespaced"]:
            root += f"/namespaces/{item['metadata'].get('namespace', 'default')}"
        return f"{root}/{resource['name']}"


def _pod_path(name: str, namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods/{name}"
