"""Podberth on a cluster with no metrics-server, when it or the API server fails."""

import copy
import json
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from podberth_sim.controlplane import free_port, node, pod, stock_config, wait_for
from podberth_sim.lab.controlplane.api import answers
from tests.e2e.live import Live, ask

METRICS_PORT = free_port()


@pytest.fixture(scope="module")
def running(plane):
    return Live(plane, f"--metrics-port={METRICS_PORT}")


@pytest.fixture
def live(running):
    yield running
    running.extender.process.thaw()
    running.extender.process.start()
    running.clear()


def start_scheduler(live, name, **extender_fields):
    config = copy.deepcopy(live.config)
    config["profiles"][0]["schedulerName"] = name
    config["extenders"][0] |= extender_fields
    return live.plane.start_scheduler(config)


def status(url, method="GET"):
    return urllib3.request(method, url, timeout=60).status


def test_without_metrics_server_it_works_from_requests_and_says_so_once(live):
    live.given(node("a"), node("b"))
    before = live.metric("decisions_total", outcome="network")
    live.place(pod("p"))
    assert live.metric("decisions_total", outcome="network") == before + 1
    wait_for(lambda: live.metric("api_errors_total", resource="nodes.metrics") >= 3, "three polls")
    assert (live.metric("usage_available"), live.metric("nodes_without_usage")) == (0, 2)
    last_run = live.extender.process.log().rpartition("listening on")[2]
    assert last_run.count("no usage for nodes, so working from their requests") == 1


def test_the_metrics_port_serves_no_webhook(live):
    url = f"http://127.0.0.1:{METRICS_PORT}"
    assert [status(f"{url}/{path}") for path in ("healthz", "readyz", "metrics")] == [200] * 3
    assert [status(f"{url}/{verb}", "POST") for verb in ("filter", "prioritize")] == [404] * 2


def test_an_oversized_body_is_refused_before_it_is_sent(live):
    with socket.create_connection(
        ("127.0.0.1", urllib3.util.parse_url(live.extender.url).port), 60
    ) as client:
        client.sendall(b"POST /filter HTTP/1.1\r\nHost: podberth\r\nContent-Length: 300000000\r\n\r\n")
        assert client.recv(4096).startswith(b"HTTP/1.1 413")
    assert answers(f"{live.extender.url}/readyz")


def test_one_connection_answers_alike_however_a_call_is_framed(live):
    live.given(node("a"), node("b"))
    body = json.dumps({"Pod": pod("p"), "NodeNames": ["b", "x"]}).encode()
    plain = b"POST /filter HTTP/1.1\r\nHost: podberth\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    chunked = b"POST /filter HTTP/1.1\r\nHost: podberth\r\nTransfer-Encoding: chunked\r\n\r\n"
    chunked += b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)

    def replies(*writes, count):
        with socket.create_connection(
            ("127.0.0.1", urllib3.util.parse_url(live.extender.url).port), 60
        ) as client:
            for piece in writes:
                client.sendall(piece)
                assert answers(f"{live.extender.url}/healthz")  # By now the piece has been read.
            received = b""
            while received.count(b'"Error"') < count and (more := client.recv(4096)):
                received += more
        return received

    for writes, count in (
        ([plain[:-9], plain[-9:], chunked, plain], 3),
        ([plain[:9], plain[9:]], 1),
        ([plain * 2], 2),
    ):
        assert replies(*writes, count=count).count(b'"NodeNames":["b"]') == count
    assert replies(plain.replace(b'"Pod"', b'"Pad"'), count=1).startswith(b"HTTP/1.1 400 Bad Request")


def grant(api, account, *resources):
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": f"read-{resources[0]}"}}
    rule = {"apiGroups": [""], "resources": resources, "verbs": ["list", "watch"]}
    api.create(rbac | {"kind": "ClusterRole", "rules": [rule]})
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": rbac["metadata"]["name"]}
    subject = {"kind": "ServiceAccount", "name": account, "namespace": "default"}
    api.create(rbac | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": [subject]})


def test_until_it_may_read_services_it_is_ready_but_drops_no_node(live):
    live.given(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "reader"}}, *map(node, "ab")
    )
    grant(live.api, "reader", "nodes", "pods")
    limited = live.plane.start_extender(kubeconfig=live.plane.kubeconfig_for(live.api.token("reader")))
    assert ask(limited, "filter", pod("p"), "ab")["NodeNames"] == ["a", "b"]
    assert ask(limited, "prioritize", pod("p"), "ab")[0]["Score"] == 10
    grant(live.api, "reader", "services", "namespaces")
    wait_for(lambda: len(ask(limited, "filter", pod("p"), "ab")["NodeNames"]) == 1, "filter to decide")
    limited.process.stop()


def test_a_scheduler_that_sends_whole_nodes_gets_the_first_choice_too(live):
    scheduler = start_scheduler(live, "whole", nodeCacheCapable=False)
    replica = live.replica_set("whole")
    live.given(*map(node, "abc"))
    live.wait_scheduler_current("whole")
    live.wait_current()
    before = live.metric("assumptions_total", result="confirmed")
    live.burst([pod(name, scheduler="whole") for name in "uvw"])
    assert set(live.burst([pod(name, scheduler="whole", **replica) for name in "xyz"])) == set("abc")
    live.wait_current()
    assert live.metric("assumptions_total", result="confirmed") == before + 6
    scheduler.kill()


@pytest.mark.kubernetes(34)
def test_a_pod_with_a_resource_claim_is_bound_on_neutral_answers(live):
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "nothing"}}
    live.given(claim | {"spec": {"devices": {}}}, node("a"), node("b"))
    live.place(pod("p", resourceClaims=[{"name": "device", "resourceClaimName": "nothing"}]))
    assert live.metric("fallbacks_total", reason="resource_claims") >= 2


def test_with_the_extender_hung_or_dead_pods_bind_and_spread_as_under_the_stock_scheduler(live):
    printed = live.plane.podberth_config(live.extender.url)["extenders"][0]
    schedulers = [start_scheduler(live, "impatient", **printed), live.plane.start_scheduler(stock_config())]
    # No two nodes ever tie, so the stock scheduler has one answer.
    live.given(*(node(f"n{cpu}", cpu=cpu, memory=f"{4 * cpu}Gi") for cpu in (7, 11, 17)))

    def counts(scheduler):
        live.wait_scheduler_current(scheduler)
        names = [f"p{number}" for number in range(6)]
        landed = live.burst([pod(name, cpu=2, memory="8Gi", scheduler=scheduler) for name in names])
        for name in names:
            live.api.delete_pod(name)
        return Counter(landed)

    stock = counts("default-scheduler")
    assert len(stock) == 3
    live.extender.process.freeze()
    assert counts("impatient") == stock
    live.extender.process.kill()
    assert counts("impatient") == stock
    for scheduler in schedulers:
        scheduler.kill()


def test_during_a_slow_first_list_it_is_unready_and_neutral_and_then_has_the_same_totals(live):
    live.given(node("a", gpus=4), node("b", gpus=4), node("c", pods=600))
    # More than one page of the list.
    live.given(*(pod(f"old-{number}", cpu="10m", memory=None, nodeName="c") for number in range(510)))
    live.burst([pod(f"p{number}", cpu=2, gpus=1) for number in range(5)])
    live.wait_current()

    def totals():
        fits = [
            ask(live.extender, "prioritize", pod("ask", gpus=gpus), name) != []
            for gpus in range(5)
            for name in "abc"
        ]
        return fits, [live.metric(name) for name in ("nodes", "pods", "nodes_in_use")]

    before = totals()
    live.extender.process.kill()
    live.plane.apiserver.freeze()
    with ThreadPoolExecutor() as pool:
        restarted = pool.submit(live.extender.process.start)
        try:
            wait_for(lambda: answers(f"{live.extender.url}/healthz"), "the extender to listen")
            assert status(f"{live.extender.url}/readyz") == 503
            assert ask(live.extender, "filter", pod("early"), "abc")["NodeNames"] == list("abc")
            assert ask(live.extender, "prioritize", pod("early"), "abc") == []
        finally:
            live.plane.apiserver.thaw()
        restarted.result()
    assert totals() == before


def test_the_cache_catches_up_after_the_api_server_restarts(live):
    live.given(node("a"), node("b"), pod("old", nodeName="a"))
    live.extender.process.freeze()
    live.api.delete_pod("old")
    live.plane.apiserver.restart()
    live.api.create(node("c"))
    live.extender.process.thaw()
    live.wait_current()
    assert (live.metric("nodes"), live.metric("nodes_in_use")) == (3, 0)
