"""A cluster whose workloads have Services, for the tests of what a move does to them."""

import time

from tests.e2e.endpoints import SERVICES, Endpoints
from tests.e2e.repacking import Repacking, priced

CONTROLLERS = (
    "deployment",
    "replicaset",
    "statefulset",
    "disruption",
    "endpointslice",
    "resourcequota",
    "garbagecollector",
)
CHEAP = {"cheap-1", "cheap-2"}


class Serving(Repacking):
    def __init__(self, plane, metrics):
        super().__init__(plane, metrics, controllers=CONTROLLERS)
        self.endpoints = Endpoints(plane)

    def with_four_nodes(self):
        self.nodes(priced("dear-1", 1), priced("dear-2", 1), priced("cheap-1", 0.1), priced("cheap-2", 0.1))
        return self

    def clear(self):
        self.api.request("DELETE", SERVICES)
        super().clear()


def serving(live, app, on, **fields):
    live.deploy(app, on, **fields)
    live.start()
    live.endpoints.serve(app, len(on))


def at_rest(live, app, replicas):
    pods = live.pods(app)
    return (
        len(pods) == replicas
        and all(each["status"]["phase"] == "Running" for each in pods)
        and not live.released()
    )


def after(seconds):
    """A pod is Ready this long after a kubelet first sees it."""
    seen = {}
    return lambda item: time.time() - seen.setdefault(item["metadata"]["uid"], time.time()) >= seconds
