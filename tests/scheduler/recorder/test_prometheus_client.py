"""How the client meets a gateway in front of Prometheus, and its faults."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from podberth_model.errors import InputError, RunError
from podberth_model.recording.sources import PrometheusOptions, without_secrets
from podberth_scheduler.recorder.prometheus.client import Prometheus, TooLargeError
from podberth_scheduler.recorder.prometheus.objects import resource_name

ANSWER = json.dumps({"status": "success", "data": {"result": [{"metric": {}, "value": [1, "2.5"]}]}})
TOO_MANY = json.dumps({"status": "error", "error": "query processing would load too many samples"})


@pytest.fixture
def gateway():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            server.asked.append(self.headers)
            status, body = server.replies.pop(0)
            self.send_response(status)
            self.send_header("location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_the_token_and_the_tenant_are_sent_and_a_busy_server_is_asked_again(gateway, tmp_path):
    (tmp_path / "token").write_text("sesame\n")
    gateway.replies = [(429, ""), (200, ANSWER)]
    options = PrometheusOptions(prometheus_token_file=tmp_path / "token", prometheus_tenant="team")
    assert Prometheus(gateway.url, options).instant("up", 1)[0].value == (1, 2.5)
    assert [(each["authorization"], each["x-scope-orgid"]) for each in gateway.asked] == [
        ("Bearer sesame", "team")
    ] * 2


@pytest.mark.parametrize("more", [{"warnings": ["No StoreAPIs matched for this query"]}, {"isPartial": True}])
def test_a_part_of_the_data_is_never_taken_for_the_whole(gateway, more):
    about_the_query = {"warnings": ["PromQL info: metric might not be a counter"], "isPartial": False}
    gateway.replies = [(200, json.dumps(json.loads(ANSWER) | each)) for each in (about_the_query, more)]
    prometheus = Prometheus(gateway.url, PrometheusOptions())
    assert prometheus.instant("up", 1)
    with pytest.raises(RunError, match="only a part of the data"):
        prometheus.instant("up", 1)


@pytest.mark.parametrize(
    ("reply", "error", "cause"),
    [
        ((307, ""), InputError, "status 307"),
        ((200, "<html>Sign in</html>"), InputError, "not as Prometheus"),
        ((200, "[" * 100_000), InputError, "not as Prometheus"),
        ((422, TOO_MANY), TooLargeError, "too many samples"),
    ],
    ids=["redirect", "login page", "nesting", "too large"],
)
def test_a_bad_answer_is_named_and_not_followed(gateway, reply, error, cause):
    gateway.replies = [reply]
    with pytest.raises(error, match=cause):
        Prometheus(gateway.url, PrometheusOptions()).instant("up", 1)
    assert len(gateway.asked) == 1


@pytest.mark.parametrize(
    "url", ["https://me:se/cr@et@127.0.0.1/p", "me:secret@127.0.0.1/p", "https://127.0.0.1/p?token=secret"]
)
def test_a_url_that_is_refused_is_shown_without_its_secrets(url):
    assert without_secrets(url).removeprefix("https://") == "127.0.0.1/p"
    with pytest.raises(InputError, match=r"^(https://)?127.0.0.1/p: not a URL"):
        Prometheus(url, PrometheusOptions())


def test_a_selector_stays_a_selector():
    options = PrometheusOptions(prometheus_selector=""" cluster = prod , env!="a}\\"b", team='x' """)
    assert Prometheus("http://127.0.0.1", options).select("up") == 'up{cluster="prod",env!="a}\\"b",team="x"}'


@pytest.mark.parametrize(
    "name",
    [
        "cpu",
        "ephemeral-storage",
        "hugepages-2Mi",
        "nvidia.com/gpu",
        "nvidia.com/gpu.shared",
        "aws.amazon.com/neuron",
    ],
)
def test_a_resource_gets_its_name_back(name):
    assert resource_name(name.translate(str.maketrans("-./", "___"))) == name
