"""The repacker at its defaults on an untidy cluster, as companies run them."""

import gzip
import json
from collections import defaultdict
from pathlib import Path

import pytest

from podberth_model.cluster.price_file import read_prices
from podberth_sim.lab.demo.kubelets import Kubelets
from podberth_sim.lab.demo.manifests import USE
from podberth_sim.lab.demo.repacking import AT_ONCE, finish_repacking
from podberth_sim.lab.demo.roll_out import nodes_of
from tests.e2e.live import Live

CASES = Path(__file__).parents[1] / "cases"
PRICES = CASES / "company-prices.csv"
ZONE = "topology.kubernetes.io/zone"


def read(name):
    return json.loads(gzip.decompress((CASES / name).read_bytes()))


def load(api):
    """Creates the cluster as it is once its namespaces have been adopted."""
    more, uids = read("company-owners.json.gz"), {}
    items = [*read("company.json.gz")["items"], *more["owners"]]
    order = [
        "Namespace",
        "Node",
        "PersistentVolume",
        "Service",
        "PodDisruptionBudget",
        "Deployment",
        "ReplicaSet",
        "Pod",
    ]
    for item in sorted(items, key=lambda item: order.index(item["kind"])):
        meta = item["metadata"]
        if item["kind"] == "Namespace" and api.serves(api.path(item)):
            continue
        for owner in meta.get("ownerReferences", ()):
            owner["uid"] = uids.get(owner["uid"], owner["uid"])
        pod = item if item["kind"] == "Pod" else item.get("spec", {}).get("template")
        if pod:
            cpu, mib = more["use"][f"{meta['namespace']}/{pod['metadata']['labels']['app']}"]
            pod["metadata"].setdefault("annotations", {})[USE] = json.dumps([cpu / 1000, mib])
            if meta["namespace"] != "kube-system":
                pod["spec"]["schedulerName"] = "podberth"
        uid = meta.pop("uid", "")
        uids[uid] = api.create(item)["metadata"]["uid"]


def spread(api):
    """By workload: whether it is on two nodes, and whether it is in two zones."""
    zones = {
        each["metadata"]["name"]: each["metadata"]["labels"][ZONE]
        for each in api.get("/api/v1/nodes")["items"]
    }
    nodes = defaultdict(set)
    for each in api.pods():
        nodes[each["metadata"]["namespace"], each["metadata"]["labels"]["app"]].add(each["spec"]["nodeName"])
    return {app: (len(on) > 1, len({zones[name] for name in on}) > 1) for app, on in nodes.items()}


def test_a_live_run_reaches_the_planned_saving_with_no_hot_node_and_no_workload_under_its_floor(
    plane, metrics_api
):
    api, prices = plane.api, read_prices(PRICES)
    load(api)
    known = {
        each["metadata"]["name"]: prices.of_node(each["metadata"]["labels"])
        for each in api.get("/api/v1/nodes")["items"]
    }
    kubelets = Kubelets(api, nodes_of(api, known), metrics_api)
    kubelets.step()
    plane.start_controllers(("deployment", "replicaset", "disruption"), qps=1000)
    live = Live(plane, f"--prices={PRICES}", "--usage-interval=2")
    before, pods = (kubelets.settle(), spread(api))[1], len(api.pods())
    plan = json.loads(plane.podberth("repack", "plan", "--json", f"--prices={PRICES}"))
    assert plan["hourly_cost_after"] <= 0.83 * plan["hourly_cost_before"]
    repacker = plane.start_repacker(live.extender, *AT_ONCE, f"--prices={PRICES}")
    outcome, evictions, as_planned = finish_repacking(repacker, kubelets)
    bill = repacker.metric("podberth_repack_hourly_cost", when="now")
    assert bill == pytest.approx(plan["hourly_cost_after"], rel=0.03)
    assert (outcome.hot_nodes, outcome.pending, len(api.pods()), as_planned) == (0, [], pods, evictions)
    after = spread(api)
    assert [
        app for app in before if any(was > now for was, now in zip(before[app], after[app], strict=True))
    ] == []
