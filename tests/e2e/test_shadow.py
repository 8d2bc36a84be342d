"""Shadow mode and `podberth explain`, beside a real stock scheduler."""

import json
import random
from urllib.parse import urlsplit

import pytest

from podberth_sim.controlplane import node, pod, stock_config, wait_for
from tests.e2e.kubelet import forwarding_kubelet
from tests.e2e.live import Live
from tests.scheduler.command import refusal, run
from tests.scheduler.rig import ZONE, namespace, prefers_nodes

__all__ = ["refusal", "run"]

CORES = (7, 11, 17, 29, 43)


@pytest.fixture(scope="module")
def running(plane, metrics_api):
    return Live(plane, mode="shadow")


@pytest.fixture
def live(running, metrics):
    yield running
    running.clear()


def workload_with_no_ties(count):
    """Pods' cores and preferred zones, kept only when stock scoring gives one node a clear lead.

    Memory is in proportion to CPU everywhere, so only LeastAllocated and NodeAffinity tell nodes apart.
    """
    rng, used, pods = random.Random(0), dict.fromkeys(CORES, 0), []
    for _ in range(1000):
        cpu, prefers = rng.choice([1, 2, 3]), rng.choice([None, None, *CORES])
        totals = {
            size: 100 * (size - used[size] - cpu) / size + 200 * (size == prefers)
            for size in CORES
            if used[size] + cpu <= size
        }
        first, second = sorted(totals, key=totals.get, reverse=True)[:2]
        if totals[first] - totals[second] > 2:
            used[first] += cpu
            pods.append((cpu, prefers))
        if len(pods) == count:
            return pods
    raise AssertionError("too few pods have a clear winner")


def test_in_shadow_mode_pods_land_as_under_the_stock_scheduler_and_explain_shows_the_disagreements(
    live, metrics, run
):
    stock = live.plane.start_scheduler(stock_config(), qps=1000)
    live.given(*(node(f"n{size}", cpu=size, memory=f"{4 * size}Gi", zone=f"z{size}") for size in CORES))
    # Stock scoring favours the largest node, and no model may choose it while it is hot.
    for size in CORES:
        metrics.set_node(f"n{size}", cpu=41 if size == 43 else 0.5, memory="2Gi")
    metrics.wait_polled()

    def landings(scheduler):
        live.wait_scheduler_current(scheduler)
        landed = {}
        for number, (cpu, prefers) in enumerate(workload_with_no_ties(20)):
            fields = {"affinity": prefers_nodes(ZONE, f"z{prefers}")} if prefers else {}
            landed[f"p{number}"] = live.place(
                pod(f"p{number}", cpu=cpu, memory=f"{4 * cpu}Gi", scheduler=scheduler, **fields)
            )
        live.wait_current()
        for name in landed:
            live.api.delete_pod(name)
        return landed

    expected = landings("default-scheduler")
    stock.kill()
    assert len(set(expected.values())) > 3
    assert landings("podberth") == expected

    explained = [
        json.loads(run("explain", name, "--url", live.extender.url, "--json")[1]) for name in expected
    ]
    assert {each["name"]: each["bound"] for each in explained} == expected
    differing = [each for each in explained if each["choice"] != each["bound"]]
    assert {each["agreement"] for each in differing} == {"disagreed"}
    assert live.metric("choices_total", mode="shadow", result="disagreed") == len(differing)
    on_the_hot_node = next(each for each in differing if each["bound"] == "n43")
    table = run("explain", on_the_hot_node["name"], "--url", live.extender.url)[1]
    assert "Bound     n43 (not Podberth's choice)" in table
    assert "n43 was hot" in table


def lease(home, holder):
    metadata = {"name": "podberth", "namespace": home}
    spec = {"holderIdentity": holder}
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}


def test_explain_finds_the_leader_and_forwards_to_it_for_those_whom_rbac_allows(live, run, refusal):
    port = urlsplit(live.extender.url).port
    as_admin = ("--kubeconfig", live.plane.kubeconfig, "--port", port)
    assert "no Lease named podberth in any namespace" in refusal("explain", "web", *as_admin)
    with forwarding_kubelet(live.plane.folder) as kubelet:
        home = node("home")
        home["status"]["addresses"] = [{"type": "InternalIP", "address": "127.0.0.1"}]
        home["status"]["daemonEndpoints"] = {"kubeletEndpoint": {"Port": kubelet.server_port}}
        viewer = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "viewer"}}
        leader = pod("podberth-abc", namespace="ops", nodeName="home")
        live.given(
            namespace("ops", {}), viewer, home, node("other"), leader, lease("ops", "podberth-abc_1f2e")
        )
        bound = live.place(pod("web"))
        live.wait_current()

        assert f"Bound     {bound}" in run("explain", "web", *as_admin)[1]
        assert kubelet.paths == ["/portForward/ops/podberth-abc"]
        assert "is a workload; name one of its pods" in refusal("explain", "deployment.apps/web", *as_admin)
        assert "If the extender was down" in run("explain", "absent", *as_admin)[2]
        status, _, line = run("explain", "ops/web", *as_admin)
        assert (status, "no decision for ops/web" in line) == (1, True)

        def allow(name, verbs, resource):
            live.plane.kubectl("create", "role", name, "-n=ops", f"--verb={verbs}", f"--resource={resource}")
            live.plane.kubectl(
                "create", "rolebinding", name, "-n=ops", f"--role={name}", "--serviceaccount=default:viewer"
            )

        as_viewer = ("--kubeconfig", live.plane.kubeconfig_for(live.api.token("viewer")), "--port", port)
        assert "with --lease-namespace" in refusal("explain", "web", *as_viewer)
        in_ops = ("explain", "web", *as_viewer, "--lease-namespace", "ops")
        allow("find", "list", "leases")
        wait_for(lambda: 'cannot get resource "pods/portforward"' in refusal(*in_ops), "the Lease to be read")
        allow("forward", "get,create", "pods/portforward")
        wait_for(lambda: run(*in_ops)[0] == 0, "the port-forward to be allowed")

    live.api.create(lease("default", ""))
    assert "default, ops; choose with --lease-namespace" in refusal("explain", "web", *as_admin)
    assert "nobody holds" in refusal("explain", "web", *as_admin, "--lease-namespace", "default")
