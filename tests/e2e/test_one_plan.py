"""`assess` and `podberth repack plan`, as a user runs them on one cluster."""

import json
import random

import pytest

from tests.random_clusters import running_cluster, surroundings
from tests.scheduler.repack.clusters import node, replica
from tests.sim.assess.snapshots import assess

KINDS = "nodes,pods,services,namespaces,pdb,pv,deployments,replicasets,statefulsets"


@pytest.fixture(scope="module", autouse=True)
def furnished(plane):
    for item in surroundings():
        plane.api.create(item)


@pytest.mark.parametrize(
    ("seed", "flags"),
    [
        (1, []),
        (2, ["--move-single-replicas", "--move-jobs"]),
        (3, ["--fixed-nodes=disk=ssd", "--spot-as-on-demand"]),
    ],
)
def test_both_show_one_plan(plane, api, metrics, tmp_path, seed, flags):
    draw = random.Random(seed)
    # So that there is something to move, whatever is drawn.
    spare = [node(f"spare-{n}", 1, labels={"karpenter.sh/nodepool": "spare"}) for n in range(2)]
    for item in (*running_cluster(draw), *spare, *(replica(f"web-{n}", f"spare-{n}") for n in range(2))):
        stored = api.create(item)
        if item["kind"] == "Pod":
            api.request("PATCH", f"{api.path(stored)}/status", {"status": item["status"]})

    def planned():
        return json.loads(
            plane.podberth("repack", "plan", "--json", "--scheduler-name=default-scheduler", *flags)
        )

    (tmp_path / "cluster.json").write_text(plane.kubectl("get", KINDS, "-A", "-o", "json"))
    plan, dumped = planned(), json.loads(assess(f"--trace={tmp_path / 'cluster.json'}", "--json", *flags))
    assert plan["moves"]
    assert dumped["plan"] == plan
    assert dumped["bills"]["podberth+repack"]["cost"] == round(plan["hourly_cost_after"], 2)

    for item in api.get("/api/v1/nodes")["items"]:
        metrics.set_node(item["metadata"]["name"], cpu=draw.uniform(0, 4), memory="1Gi")
    assert json.loads(assess(f"--kubeconfig={plane.kubeconfig}", "--json", *flags))["plan"] == planned()
