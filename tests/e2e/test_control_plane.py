import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from podberth_sim.controlplane import (
    ApiError,
    ControlPlane,
    ControlPlaneError,
    most_allocated_config,
    node,
    pod,
    stock_config,
    wait_for,
)

METRICS = "/apis/metrics.k8s.io/v1beta1"


@pytest.fixture(scope="module")
def schedulers(plane):
    plane.start_scheduler(stock_config("stock"))
    plane.start_scheduler(most_allocated_config("packing"), qps=500)


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and "Z" not in state


def place(api, name, **fields):
    api.create(pod(name, **fields))
    return api.wait_bound(name)


def add_nodes(api, scheduler, names, **fields):
    """Returns when the scheduler knows all the nodes: it hears of them in order."""
    for name in names:
        api.create(node(name, **fields))
    place(api, "probe", scheduler=scheduler, cpu=0, memory=0, nodeSelector={"kubernetes.io/hostname": name})


@pytest.mark.usefixtures("schedulers")
@pytest.mark.parametrize(("scheduler", "nodes_used"), [("stock", 3), ("packing", 1)])
def test_the_stock_scheduler_spreads_and_most_allocated_packs(api, scheduler, nodes_used):
    add_nodes(api, scheduler, [f"{scheduler}-{i}" for i in range(3)])
    homes = {place(api, f"p{i}", scheduler=scheduler, cpu=2, memory="8Gi") for i in range(3)}
    assert len(homes) == nodes_used


@pytest.mark.usefixtures("schedulers")
def test_most_allocated_counts_gpus(api):
    api.create(pod("gpus", gpus=6, nodeName="few-gpus"))
    api.create(pod("cores", cpu=2, memory="8Gi", nodeName="few-cores"))
    add_nodes(api, "packing", ["few-gpus", "few-cores"], gpus=8)
    assert place(api, "next", scheduler="packing", gpus=1) == "few-gpus"


@pytest.mark.usefixtures("schedulers")
def test_a_pod_that_fits_nowhere_is_decided_without_a_node(api):
    api.create(node("small", cpu=1))
    api.create(pod("large", cpu=64, scheduler="stock"))
    assert api.wait_decided("large") is None


def test_kubectl_top_reads_the_stand_in_through_the_api_server(plane, api, metrics):
    api.create(node("busy", cpu=8))
    metrics.set_node("busy", cpu=6, memory=2**33)
    metrics.set_pod("web", cpu=0.25, memory=2**27)
    wait_for(lambda: "metrics.k8s.io" in plane.kubectl("api-versions"), "discovery")
    assert plane.kubectl("top", "node", "--no-headers").split() == ["busy", "6000m", "75%", "8192Mi", "25%"]
    assert plane.kubectl("top", "pod", "--no-headers").split() == ["web", "250m", "128Mi"]


def test_the_stand_in_serves_old_garbled_and_missing_values(api, metrics):
    metrics.set_node("fresh", cpu=1, memory=1024)
    metrics.set_node("odd", cpu="1.2.3", memory=None, age=600)
    fresh, odd = api.get(f"{METRICS}/nodes")["items"]
    assert odd["usage"] == {"cpu": "1.2.3"}
    assert odd["timestamp"] < fresh["timestamp"]
    metrics.failing = True
    with pytest.raises(ApiError) as refusal:
        api.get(f"{METRICS}/nodes")
    assert refusal.value.status == 503


def test_a_service_account_has_only_its_own_rights(plane):
    plane.api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "nobody"}})
    kubeconfig = plane.kubeconfig_for(plane.api.token("nobody"))
    with pytest.raises(ControlPlaneError, match='"system:serviceaccount:default:nobody" cannot list'):
        plane.kubectl("get", "nodes", f"--kubeconfig={kubeconfig}")


def test_a_second_plane_runs_jobs_survives_a_restart_and_leaves_nothing(api):
    with ControlPlane() as other:
        other.api.create(node("kept"))
        other.apiserver.restart()
        assert [item["metadata"]["name"] for item in other.api.get("/api/v1/nodes")["items"]] == ["kept"]
        assert api.get("/api/v1/nodes")["items"] == []

        other.start_controllers()
        spec = {"template": {"spec": pod("any", nodeName="kept", restartPolicy="Never")["spec"]}}
        job = other.api.create(
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": spec}
        )
        (made,) = wait_for(other.api.pods, "the job's pod")
        other.api.set_phase(made["metadata"]["name"], "Succeeded")
        wait_for(lambda: other.api.get(other.api.path(job))["status"].get("succeeded"), "the job to succeed")
    assert not alive(other.apiserver.pid)
    assert not other.folder.exists()


def test_a_program_that_cannot_start_is_reported_with_its_log(plane):
    with pytest.raises(ControlPlaneError, match=r"(?s)kube-scheduler.*ended with status 1.*noSuchField"):
        plane.start_scheduler({**stock_config(), "noSuchField": 1})


OWNER = """
import os, sys
from podberth_sim.lab.controlplane.processes import ProcessGroup
group = ProcessGroup()
running, frozen = (group.launch(n, ["sleep", "600"], env=os.environ, ready=lambda: True) for n in "ab")
frozen.freeze()
print(running.pid, frozen.pid, group.folder, sep="\\n", flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_its_owner_however_that_ends(ending):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OWNER], **pipes) as owner:
        *pids, folder = (owner.stdout.readline().strip() for _ in range(3))
        assert all(map(alive, pids))
        if ending:
            os.kill(owner.pid, ending)
    wait_for(lambda: not any(map(alive, pids)) and not Path(folder).exists(), "the programs and files to go")
