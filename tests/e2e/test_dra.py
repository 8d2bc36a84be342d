"""GPUs that DRA serves, with the real kube-scheduler allocating the claims."""

from contextlib import closing

import pytest
import urllib3

from podberth_sim.controlplane import node, pod, stock_config, wait_for
from tests.e2e.live import Live
from tests.e2e.queueing import Jobs, Running, job

DRIVER, API = "gpu.nvidia.com", "resource.k8s.io/v1"
pytestmark = pytest.mark.kubernetes(34)


def named(kind, name, spec):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


def gpus_of(name, count):
    devices = [{"name": f"gpu-{n}", "attributes": {"type": {"string": "gpu"}}} for n in range(count)]
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    return named(
        "ResourceSlice", name, {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}
    )


def claiming(count):
    return {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": f"gpus-{count}"}]}


@pytest.fixture(scope="module")
def cluster(plane):
    selector = {"cel": {"expression": f"device.driver == '{DRIVER}'"}}
    plane.api.create(named("DeviceClass", DRIVER, {"selectors": [selector]}))
    for count in (1, 3, 4, 9):
        request = {"name": "gpus", "exactly": {"deviceClassName": DRIVER, "count": count}}
        plane.api.create(
            named("ResourceClaimTemplate", f"gpus-{count}", {"spec": {"devices": {"requests": [request]}}})
        )
    for name in "ab":
        plane.api.create(gpus_of(name, 4))
    plane.start_controllers(["job", "garbagecollector", "resource-claim-controller"])
    return plane


@pytest.fixture
def jobs(cluster):
    yield (made := Jobs(cluster.api))
    made.clear()
    claims = f"/apis/{API}/resourceclaims"
    wait_for(lambda: not cluster.api.get(claims)["items"], "the claims to go")


def test_claims_are_packed_so_that_a_whole_node_stays_free(cluster, jobs):
    live = Live(cluster)
    live.given(*(node(name, cpu=64, memory="256Gi") for name in "ab"))
    homes = [live.place(pod(f"p{number}", cpu=4, memory="16Gi", **claiming(1))) for number in range(4)]
    assert len(set(homes)) == 1
    assert live.place(pod("whole", cpu=4, **claiming(4))) not in homes
    assert live.metric("fallbacks_total") == 0
    (candidate, *_) = urllib3.request("GET", f"{live.extender.url}/decisions/default/p2").json()["candidates"]
    assert (candidate["allocatable"]["gpus"], candidate["requested_before"]["gpus"]) == (4, 2)


def test_the_queue_counts_slices_as_room_and_claims_as_taken(cluster, jobs):
    cluster.start_scheduler(stock_config())
    jobs.create(*(node(name, cpu=64, memory="256Gi") for name in "ab"))

    def claimant(name, count):
        item = job(name, 1, **claiming(count))
        item["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {}
        return item

    with closing(Running(cluster.kubeconfig)):
        jobs.create(claimant("first", 3), claimant("second", 3))
        assert jobs.wait_placed("first") != jobs.wait_placed("second")
        jobs.create(claimant("third", 3), claimant("too-wide", 9))
        jobs.wait_event("third", "WaitingForRoom")
        jobs.wait_event("too-wide", "FitsNoNode")
        jobs.finish("first")
        jobs.wait_placed("third")
