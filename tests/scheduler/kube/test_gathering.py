"""A watch pauses between bursts of events, and not between the events of one."""

import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from podberth_scheduler.kube import api
from podberth_sim.lab.controlplane.credentials import write_kubeconfig


class Watch(BaseHTTPRequestHandler):
    """Sends each burst in one write, with a chunk for each line."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for burst in iter(self.server.bursts.get, None):
            self.wfile.write(b"".join(b"%x\r\n%s\n\r\n" % (len(line) + 1, line) for line in burst))
        self.close_connection = True

    def log_message(self, *_):
        pass


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """Its clock moves only in a pause."""
    paused = []
    monkeypatch.setattr(api, "time", SimpleNamespace(monotonic=lambda: 1 + sum(paused), sleep=paused.append))
    with HTTPServer(("127.0.0.1", 0), Watch) as server:
        server.bursts = queue.Queue()
        threading.Thread(target=server.handle_request, daemon=True).start()
        cluster = {"server": f"http://127.0.0.1:{server.server_port}"}
        client = api.ApiServer(write_kubeconfig(tmp_path / "kubeconfig", cluster, user={}))
        yield client, server.bursts, paused
        server.bursts.put(None)


@pytest.mark.parametrize(("gather", "pauses"), [(0.05, [0.05]), (0.0, [])])
def test_lines_that_python_has_buffered_cost_no_further_pause(watch, gather, pauses):
    client, bursts, paused = watch
    bursts.put(burst := [b"event %d" % number for number in range(40)])
    lines = client.lines("/pods", {}, silence=30, gather=gather)
    assert [next(lines) for _ in burst] == burst
    assert paused == pauses
