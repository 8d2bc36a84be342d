"""Watches what the real EndpointSlice controller publishes for each Service."""

import contextlib
import json
import threading
from collections import defaultdict

import urllib3

from podberth_sim.controlplane import wait_for

SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
SERVICES = "/api/v1/namespaces/default/services"


class Endpoints:
    def __init__(self, plane):
        self._api, self._ready = plane.api, defaultdict(list)  # By Service: each count that was published.
        self._http = urllib3.PoolManager(ca_certs=str(plane.folder / "tls.crt"), retries=False)
        self._token = plane.kubectl("config", "view", "--raw", "--output=jsonpath={.users[0].user.token}")
        threading.Thread(target=self._watch, daemon=True).start()

    def serve(self, app, replicas):
        """Gives the app a Service, and counts from when all its pods are in it."""
        spec = {"selector": {"app": app}, "ports": [{"port": 80}]}
        self._api.request("POST", SERVICES, {"metadata": {"name": app}, "spec": spec})
        self.count_from(app, replicas)

    def count_from(self, app, replicas):
        wait_for(lambda: self._ready[app][-1:] == [replicas], f"{replicas} endpoints")
        del self._ready[app][:-1]

    def fewest(self, app):
        return min(self._ready[app])

    def most(self, app):
        return max(self._ready[app])

    def _watch(self):
        url, headers = (
            f"{self._api.url}{SLICES}?watch=true&resourceVersion=0",
            {"Authorization": f"Bearer {self._token}"},
        )
        with contextlib.suppress(urllib3.exceptions.HTTPError):  # The plane has stopped.
            for line in self._http.request("GET", url, headers=headers, preload_content=False):
                item = json.loads(line)["object"]
                ready = sum(each["conditions"]["ready"] for each in item.get("endpoints") or ())
                self._ready[item["metadata"]["labels"]["kubernetes.io/service-name"]].append(ready)
