"""The planner allows exactly the nodes that kube-scheduler offers, or says that it cannot tell."""

import json
import random
import threading
from collections import Counter
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from podberth_model.cluster.constraints import permit
from podberth_model.cluster.moment import Moment
from podberth_model.cluster.node import first_slot
from podberth_model.cluster.price_list import PriceList
from podberth_scheduler.kube.api import ApiServer
from podberth_scheduler.kube.informer import fill_once
from podberth_scheduler.repack.view import RepackView
from podberth_scheduler.state.describer import Reading
from podberth_sim.controlplane import stock_config, wait_for
from tests.e2e.versions import kubernetes_minor
from tests.random_clusters import Draw, surroundings

NODES, RUNNING, ASKED = 10, 14, 120


class Listener(BaseHTTPRequestHandler):
    """An extender that notes what it is offered. It then fails, so that no pod is bound."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.offered[asked["Pod"]["metadata"]["uid"]] = set(asked["NodeNames"])
        self.send_response(500)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def listener(plane):
    for item in surroundings():
        plane.api.create(item)
    with HTTPServer(("127.0.0.1", 0), Listener) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def offered_by_kube_scheduler(plane, listener):
    listener.offered, url = {}, f"http://127.0.0.1:{listener.server_port}"
    extender = {"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True}
    scheduler = plane.start_scheduler(stock_config("podberth") | {"extenders": [extender]}, qps=1000)

    def all_tried():
        """A pod whose resource claim does not exist is never tried."""
        asked = (
            each
            for each in plane.api.pods()
            if each["spec"].keys().isdisjoint({"nodeName", "resourceClaims"})
        )
        return all(each["status"].get("conditions") for each in asked)

    wait_for(all_tried, "kube-scheduler to try every pod")
    scheduler.kill()
    return listener.offered


@pytest.mark.parametrize("seed", range(24))
def test_the_planner_allows_what_kube_scheduler_offers(plane, api, listener, seed):
    draw, newer = Draw(random.Random(seed)), kubernetes_minor() >= 34
    # Before 1.34, kube-scheduler overlooks a sidecar's host port. The planner counts it on every version.
    draw_pod = partial(draw.pod, whole_pod_resources=newer, sidecar_ports=newer)
    for number in range(NODES):
        api.create(draw.node(f"n{number}"))
    for number in range(RUNNING):
        item = api.create(draw_pod(f"running-{number}", nodeName=f"n{draw.random.randrange(NODES)}"))
        if draw.maybe(0.2):  # With no kubelet, it stays Terminating.
            api.request("DELETE", api.path(item))
    for number in range(ASKED):
        api.create(draw_pod(f"asked-{number}"))
    offered, view = offered_by_kube_scheduler(plane, listener), RepackView()
    fill_once(ApiServer(plane.kubeconfig), view.stores, "the cluster")
    moment, outcomes = Moment(view.facts(Reading()), PriceList()), Counter()
    state, constraints = moment.state, moment.constraints
    for row, pod in enumerate(moment.pods):
        if not (pod.node or pod.unmodelled):
            permit(constraints, row)
            allowed = {
                name
                for name, node in moment.rows.items()
                if constraints.permitted[node] and first_slot(state.nodes[node], state.pods[row]) == 0
            }
            assert allowed == offered.get(pod.uid, set()), json.dumps(
                api.pod(pod.name.split("/")[1], namespace=pod.name.split("/")[0])
            )
            outcomes[bool(allowed)] += 1
    assert outcomes.total() > 0.7 * ASKED
    assert min(outcomes[True], outcomes[False]) > 0.1 * ASKED
