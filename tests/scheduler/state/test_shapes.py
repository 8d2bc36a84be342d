import pytest

from podberth_model.cluster.facts import Pod, Tenure
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.tables import compile_facts
from podberth_sim.controlplane import owned_by
from tests.scheduler.recorder.tape import Tape, annotated
from tests.scheduler.rig import Rig, decoded, node, pod

PRODUCT, SAFE = "nvidia.com/gpu.product", "cluster-autoscaler.kubernetes.io/safe-to-evict"


def shape(item, *nodes):
    return Rig(*nodes).cache.shape(decoded(item))


@pytest.mark.parametrize(
    ("resource", "gpus", "extended"),
    [
        ("nvidia.com/gpu", 2, {}),
        ("nvidia.com/gpu.shared", 2, {}),
        ("amd.com/gpu", 2, {}),
        ("nvidia.com/mig-1g.5gb", 0, {"nvidia.com/mig-1g.5gb": 2}),
        ("example.com/fpga", 0, {"example.com/fpga": 2}),
        ("ephemeral-storage", 0, {}),
    ],
)
def test_devices_count_as_gpus_or_as_extended_resources(resource, gpus, extended):
    requests = shape(pod("p", extended={resource: 2})).requests
    assert (requests.gpus, requests.extended) == (gpus, extended)


def test_a_pod_suits_the_cards_of_its_vendor_and_of_the_product_that_it_selects():
    nodes = [node(name, gpus=8, labels={PRODUCT: name}) for name in ("A100", "T4")]
    assert shape(pod("p", gpus=1), *nodes).card_models == frozenset()
    nodes.append(node("amd", extended={"amd.com/gpu": 8}))
    assert shape(pod("p", extended={"amd.com/gpu": 1}), *nodes).card_models == {"amd.com/gpu"}
    assert len(shape(pod("p", gpus=1), *nodes).card_models) == 2
    selecting = pod("p", gpus=1, nodeSelector={PRODUCT: "T4", "pool": "batch"})
    assert shape(selecting, *nodes).card_models == {f"nvidia.com/gpu {PRODUCT}=T4"}


@pytest.mark.parametrize(
    ("kind", "notes", "fields", "tenure"),
    [
        ("ReplicaSet", {}, {}, Tenure.MOVABLE),
        ("Job", {}, {}, Tenure.PASSING),
        ("Workflow", {}, {}, Tenure.STUCK),
        ("Workflow", {SAFE: "true"}, {}, Tenure.MOVABLE),
        ("ReplicaSet", {SAFE: "false"}, {}, Tenure.STUCK),
        ("ReplicaSet", {"karpenter.sh/do-not-disrupt": "true"}, {}, Tenure.STUCK),
        ("ReplicaSet", {}, {"volumes": [{"name": "v", "emptyDir": {}}]}, Tenure.STUCK),
    ],
)
def test_the_extender_and_the_facts_agree_on_how_a_pod_may_leave(kind, notes, fields, tenure):
    item = annotated(pod("p", on="a", owner=owned_by(kind, "app"), **fields), notes)
    facts = Tape(node("a"), item).journal.opening(0)
    recorded = compile_facts([], [each for each in facts if isinstance(each, Pod)], PriceList())
    assert shape(item).tenure == recorded.pods["tenure"][0] == tenure


def test_a_workload_keeps_its_owner_across_roll_outs_and_cron_runs():
    def owner(kind, name, revision="", **fields):
        return shape(
            pod("p", owner=owned_by(kind, name), labels={"pod-template-hash": revision}, **fields)
        ).owner

    assert owner("ReplicaSet", "web-5d8f", "5d8f") == owner("ReplicaSet", "web-77c9", "77c9")
    assert owner("Job", "backup-29000000") == owner("Job", "backup-29000060")
    assert owner("Job", "shard-1") != owner("Job", "shard-2")
    assert owner("Job", "train") != owner("Job", "train", namespace="other")
