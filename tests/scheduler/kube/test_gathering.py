"""A watch pauses between bursts of events, and not between the events of one."""

import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from podberth_scheduler.kube import api
from podberth_sim.lab.controlplane.credentials import write_kubeconfig

BURST = [b"event %d" % number for number in range(40)]


class Watch(BaseHTTPRequestHandler):
    """Sends the burst in one write, and stays open. `StandInServer` would not give each line a chunk."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"".join(b"%x\r\n%s\n\r\n" % (len(line) + 1, line) for line in BURST))

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(("gather", "pauses"), [(0.05, [0.05]), (0.0, [])])
def test_lines_that_python_has_buffered_cost_no_further_pause(tmp_path, monkeypatch, gather, pauses):
    paused = []  # The clock moves only in a pause.
    monkeypatch.setattr(api, "time", SimpleNamespace(monotonic=lambda: 1 + sum(paused), sleep=paused.append))
    with HTTPServer(("127.0.0.1", 0), Watch) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        cluster = {"server": f"http://127.0.0.1:{server.server_port}"}
        client = api.ApiServer(write_kubeconfig(tmp_path / "kubeconfig", cluster, user={}))
        with closing(client.lines("/pods", {}, silence=30, gather=gather)) as lines:
            assert [next(lines) for _ in BURST] == BURST
    assert paused == pauses
