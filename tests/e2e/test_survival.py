"""Under each fault every pod is bound, none is evicted, and afterwards the cache equals a fresh list."""

import itertools
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import urllib3

from podberth_sim.controlplane import free_port, node, owned_by, pod, wait_for
from podberth_sim.lab.controlplane import plane as plane_module
from podberth_sim.lab.controlplane.api import answers
from tests.e2e.live import Live, ask
from tests.e2e.proxy import Proxy

ACCOUNT = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "podberth"}}
STATUS_PORT = free_port()
NODES = "abc"
numbers = itertools.count()


class Site(Live):
    """The extender reads the cluster through the proxy. kube-scheduler has the real `httpTimeout`."""

    def __init__(self, plane, proxy):
        self.proxy = proxy
        urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1000}
        plane.api.create(urgent | {"metadata": {"name": "urgent"}})
        plane.kubectl(
            *["create", "clusterrolebinding", "it", "--clusterrole=cluster-admin"],
            "--serviceaccount=default:podberth",
        )
        self.plane = plane
        self.new_token()
        env = {
            "KUBECONFIG": "",
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(proxy.server_port),
        }
        with pytest.MonkeyPatch.context() as patch:
            launcher = (sys.executable, str(Path(__file__).with_name("in_a_pod.py")), str(plane.folder))
            patch.setattr(plane_module, "PODBERTH", launcher)
            self.api = plane.api
            self.extender = plane.start_extender(
                "--usage-interval=0.1", f"--metrics-port={STATUS_PORT}", env=env
            )
        self.scheduler = plane.start_scheduler(plane.podberth_config(self.extender.url), qps=1000)
        self.replica = self.replica_set("web")

    def new_token(self):
        self.plane.api.create(ACCOUNT)
        (self.plane.folder / "token").write_text(self.plane.api.token("podberth"))

    def work(self, midway=lambda: None):
        """A burst that could preempt the residents, while a pod and a node come and go."""
        pods = [
            pod(f"p{next(numbers)}", cpu="300m", priorityClassName="urgent", **(self.replica if odd else {}))
            for odd in (0, 1) * 3
        ]
        self.api.create(node(f"new{next(numbers)}"))
        self.api.delete_pod("leaver")
        for item in pods[:3]:
            self.api.create(item)
        midway()
        for item in pods[3:]:
            self.api.create(item)
        for item in pods:
            assert self.api.wait_bound(item["metadata"]["name"])

    def listed(self):
        totals = {item["metadata"]["name"]: [0, 0] for item in self.api.get("/api/v1/nodes")["items"]}
        for item in self.api.pods():
            if total := totals.get(item["spec"].get("nodeName")):
                total[0] += 1
                total[1] += int(
                    item["spec"]["containers"][0]["resources"]["requests"]["cpu"].removesuffix("m")
                )
        return totals

    def cached(self, names):
        """Each node's pods and millicores, from the explanation of a pod that has no UID to be booked by."""
        totals = {}
        for name in names:
            if ask(self.extender, "prioritize", pod("probe", cpu=None, memory=None), [name]):
                [found] = urllib3.request("GET", f"{self.extender.url}/decisions/default/probe").json()[
                    "candidates"
                ]
                totals[name] = [found["pods"], round(found["requested_before"]["cpu"] * 1000)]
        return totals

    def wait_for_log(self, text, since):
        wait_for(lambda: text in self.extender.process.log()[since:], f"{text!r} in the log")


@pytest.fixture(scope="module")
def running(plane, metrics_api):
    with Proxy(plane) as proxy:
        yield Site(plane, proxy)
        proxy.shutdown()


@pytest.fixture
def site(running, metrics):
    residents = [pod(f"resident-{name}", cpu="6500m", nodeName=name) for name in NODES]
    running.given(*map(node, NODES), *residents, pod("leaver", nodeName="a"))
    wait_for(lambda: running.admits(pod("p", priorityClassName="urgent")), "the priority class")
    running.proxy.faulted.clear()
    running.logged = len(running.extender.process.log())
    yield running
    running.proxy.heal()
    running.extender.process.thaw()
    running.extender.process.start()
    try:
        assert all(
            "deletionTimestamp" not in running.api.pod(f"resident-{name}")["metadata"] for name in NODES
        )
        running.wait_current()
        listed = running.listed()
        wait_for(lambda: running.cached(listed) == listed, "the cache to equal a fresh list")
        assert running.metric("fallbacks_total", reason="error") == 0
    finally:
        running.clear()


def only(prefix, fault):
    return lambda path: fault if path.startswith(prefix) else None


def test_watches_that_go_silent_are_given_up_and_opened_again(site):
    site.proxy.fault = only("/api/v1", "silent")
    site.work()
    wait_for(lambda: any(path.endswith("/pods") for _, path in site.proxy.faulted), "a new watch")
    site.wait_for_log("timed out", site.logged)


def test_a_429_is_not_retried_before_its_retry_after(site):
    site.proxy.fault = only("/api/v1", (429, {"Retry-After": "1"}, b"slow down"))
    site.work()

    def tries():
        return [at for at, path in site.proxy.faulted if path == "/api/v1/pods"]

    wait_for(lambda: len(tries()) >= 3, "three tries")
    assert min(later - earlier for earlier, later in itertools.pairwise(tries())) >= 1


def test_the_api_server_restarts_in_a_burst_and_forgets_the_history_that_was_missed(site):
    site.proxy.fault = only("/", (503, {}, b""))
    site.work(midway=site.plane.apiserver.restart)
    site.proxy.heal()
    site.wait_for_log("cannot follow pods, will retry: the watch ended with 410", site.logged)


def test_a_rotated_token_is_picked_up_with_no_restart(site):
    pid = site.extender.process.pid
    site.api.delete(ACCOUNT)
    site.wait_for_log("answered 401", site.logged)
    site.work(midway=site.new_token)
    site.wait_current()
    assert (site.extender.process.pid, site.extender.process.running) == (pid, True)


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param((404, {}, b"404 page not found"), id="absent"),
        pytest.param("silent", id="slow"),
        pytest.param((200, {}, b"<html>Welcome</html>"), id="garbled"),
        pytest.param((200, {"Content-Length": "900"}, b'{"items":[{"metadata":{"name":"a"'), id="cut short"),
        pytest.param((200, {"Content-Encoding": "gzip"}, b"not gzip"), id="badly compressed"),
    ],
)
def test_usage_that_cannot_be_read_shows_in_a_metric_and_comes_back(site, fault):
    site.proxy.fault = only("/apis/metrics", fault)
    wait_for(lambda: site.metric("usage_available") == 0, "usage to be missed")
    site.work()
    site.proxy.heal()
    wait_for(lambda: site.metric("usage_available") == 1, "usage to be back")


def test_partial_usage_and_skewed_clocks_leave_only_those_nodes_unmeasured(site, metrics):
    site.given(node("d"), node("e"))
    for name, age in {"a": 3600, "b": -3600, "c": -30, "d": 0}.items():
        metrics.set_node(name, cpu=None if name == "d" else 7.9, memory="1Gi", age=age)
    metrics.wait_polled()
    assert (site.metric("nodes_without_usage"), site.metric("hot_nodes")) == (4, 1)
    assert site.metric("usage_age_seconds") >= 0
    site.work()


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_the_extender_is_lost_in_the_middle_of_a_burst(site, fault):
    site.work(midway=getattr(site.extender.process, fault))


def test_a_call_under_way_at_sigterm_is_answered_and_health_answers_during_the_slow_start_after(site):
    process, address = site.extender.process, ("127.0.0.1", urlsplit(site.extender.url).port)
    body = json.dumps({"Pod": pod("late"), "NodeNames": list(NODES)}).encode()
    head = b"POST /filter HTTP/1.1\r\nHost: podberth\r\nContent-Length: %d\r\n\r\n"
    with socket.create_connection(address, 60) as client, ThreadPoolExecutor() as pool:
        client.sendall(head % len(body))
        assert answers(f"{site.extender.url}/healthz")  # By now the head has been read.
        stopped = pool.submit(process.stop)
        wait_for(lambda: not answers(f"{site.extender.url}/healthz"), "the listener to close")
        client.sendall(body)
        reply = client.makefile("rb").read()
        assert reply.startswith(b"HTTP/1.1 200")
        assert len(json.loads(reply.partition(b"\r\n\r\n")[2])["NodeNames"]) == 1
        assert stopped.result() == 0

        (hold := site.plane.folder / "hold").touch()
        started = pool.submit(process.start)
        try:
            wait_for(lambda: answers(f"http://127.0.0.1:{STATUS_PORT}/healthz"), "health")
            assert not answers(f"http://127.0.0.1:{STATUS_PORT}/readyz")
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(address)
            site.work()
        finally:
            hold.unlink()
        started.result()


def test_nodes_and_pods_come_and_go_while_it_scores(site):
    names, done = [*NODES, *(f"brief{number}" for number in range(12))], threading.Event()

    def score():
        for calls in itertools.count():
            item = pod("asking", owner=owned_by("ReplicaSet" if calls % 2 else "Job", "web"))
            left = ask(site.extender, "filter", item, names)["NodeNames"]
            assert left
            assert {each["Host"] for each in ask(site.extender, "prioritize", item, names)} | set(
                left
            ) <= set(names)
            if done.is_set():
                break

    with ThreadPoolExecutor() as pool:
        scoring = pool.submit(score)
        try:
            for number, name in enumerate(names[3:]):
                site.api.create(pod(name, nodeName=name, **site.replica))
                site.api.create(node(name, zone=name))
                if number % 2:
                    site.api.delete(node(name))
                if number % 3:
                    site.api.delete_pod(name)
            site.work()
        finally:
            done.set()
        scoring.result()
