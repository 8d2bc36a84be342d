"""Which DRA devices and requests count as whole GPUs."""

import msgspec
import pytest

from podberth_model.placement.cluster import Outlook, Pod, Resources
from podberth_scheduler.kube import resources
from podberth_scheduler.state.view import ClusterView
from podberth_sim.controlplane import GPU
from tests.scheduler.rig import Rig, decoded, node, pod

DRIVER = "gpu.nvidia.com"


def view_with(*items):
    view = ClusterView()
    view.put_node(decoded(node("a")))
    for resource, name, fields in items:
        item = {"metadata": {"name": name, "uid": name}, **fields}
        view.devices.stores[resource].put(msgspec.convert(item, resource.kind))
    return view


def slice_of(name, *types, generation=1, driver=DRIVER):
    devices = [{"name": f"{name}-{n}", "attributes": {"type": {"string": t}}} for n, t in enumerate(types)]
    spec = {
        "driver": driver,
        "nodeName": "a",
        "pool": {"name": "a", "generation": generation},
        "devices": devices,
    }
    return resources.RESOURCE_SLICES, name, {"spec": spec}


def claim_on(name, device, **more):
    results = [{"driver": DRIVER, "pool": "a", "device": device, **more}]
    return resources.CLAIMS, name, {"status": {"allocation": {"devices": {"results": results}}}}


def test_partitions_old_generations_and_other_drivers_are_no_gpus():
    view = view_with(
        slice_of("old", "gpu", "gpu", "gpu"),
        slice_of("new", "gpu", "mig", "gpu", generation=2),
        slice_of("nic", "gpu", driver="net.example.com"),
    )
    assert view.nodes["a"].allocatable[GPU] == 2000


def test_a_device_is_taken_once_and_not_by_a_monitor():
    claims = claim_on("x", "s-0"), claim_on("y", "s-0"), claim_on("monitor", "s-1", adminAccess=True)
    view = view_with(slice_of("s", "gpu", "gpu"), *claims)
    taken = []
    for name in "xy":
        taken.append(view.devices.on("a").taken)
        view.devices.stores[resources.CLAIMS].drop(name)
    assert (taken, view.claimed) == ([{GPU: 1000}] * 2, {})


@pytest.mark.parametrize(("effect", "taken"), [("NoSchedule", 1000), ("NoExecute", 1000), ("None", 0)])
def test_a_tainted_device_is_not_free(effect, taken):
    devices = slice_of("s", "gpu", "gpu")
    devices[2]["spec"]["devices"][0]["taints"] = [{"key": "xid", "effect": effect}]
    assert view_with(devices).devices.on("a").taken.get(GPU, 0) == taken


def test_an_extended_resource_that_stands_for_a_class_asks_for_its_gpus():
    view = view_with(
        (resources.DEVICE_CLASSES, DRIVER, {"spec": {"extendedResourceName": "example.com/card"}})
    )
    for name in ("example.com/card", f"deviceclass.resource.kubernetes.io/{DRIVER}"):
        asked = view.requests(decoded(pod("p", extended={name: 2})))
        assert (asked[GPU], name in asked) == (2000, False)


def test_gpus_count_once_between_a_claims_allocation_and_its_pods_binding():
    rig, item = Rig(node("a")), pod("p", gpus=1)

    def put(resource, name, fields):
        stored = msgspec.convert({"metadata": {"name": name, "uid": name}, **fields}, resource.kind)
        rig.cache.devices.stores[resource].put(stored)

    def requested():
        cluster = rig.cache.cluster
        return Outlook(*cluster.outlook(Pod(Resources()), cluster.rows(["a"]))[0]).gpus_requested

    put(*slice_of("s", "gpu", "gpu"))
    rig.call("filter", item, "a")
    assert requested() == 1
    claim = claim_on("x", "s-0")
    claim[2]["status"]["reservedFor"] = [{"uid": item["metadata"]["uid"]}]
    put(*claim)
    assert requested() == 1
