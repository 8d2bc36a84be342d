"""Podberth beside another filter extender, which accepts only the node that Podberth likes least."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from podberth_sim.controlplane import node, pod, wait_for
from tests.e2e.live import Live


class OnlyOneNode(BaseHTTPRequestHandler):
    def do_POST(self):
        offered = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["NodeNames"]
        failed = {name: "no licence" for name in offered if name != "licensed"}
        body = json.dumps(
            {"NodeNames": [name for name in offered if name not in failed], "FailedNodes": failed}
        )
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def other():
    with ThreadingHTTPServer(("127.0.0.1", 0), OnlyOneNode) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield {"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True, "httpTimeout": "60s"}
        server.shutdown()


@pytest.fixture(scope="module")
def live(plane):
    running = Live(plane)
    running.given(
        node("licensed", cpu=64, memory="256Gi"),
        node("fuller"),
        node("empty"),
        pod("some", cpu=4, nodeName="fuller"),
    )
    running.scheduler.kill()
    return running


@pytest.mark.parametrize("ignorable", [False, True])
@pytest.mark.parametrize("first", [False, True])
def test_a_pod_that_only_one_node_suits_ends_on_it(live, other, first, ignorable):
    api, name = live.api, f"pod-{first}-{ignorable}".lower()
    extenders = [*live.config["extenders"], other | {"ignorable": ignorable}]
    scheduler = live.plane.start_scheduler(live.config | {"extenders": extenders[:: -1 if first else 1]})
    api.create(pod(name))
    # kube-scheduler calls the extenders that it may ignore last.
    assert (api.wait_decided(name) == "licensed") == (first or not ignorable)

    def bound_after_a_change():
        """In a quiet cluster the next try would come after five minutes."""
        label = api.get("/api/v1/nodes/empty")["metadata"]["resourceVersion"]
        api.patch(node("empty"), {"metadata": {"labels": {"changed": label}}})
        return api.pod(name)["spec"].get("nodeName")

    assert wait_for(bound_after_a_change, "the second try") == "licensed"
    scheduler.kill()
    api.delete_pod(name)
    live.wait_current()
