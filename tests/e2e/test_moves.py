"""A move cannot hurt: with the real workload, disruption, quota and EndpointSlice controllers."""

import time
from contextlib import contextmanager

import pytest

from podberth_sim.controlplane import pod, stock_config, wait_for
from podberth_sim.lab.controlplane.processes import free_port
from podberth_sim.lab.demo.repacking import AT_ONCE, finish_repacking
from tests.e2e.live import workload
from tests.e2e.moving import CHEAP, Serving, after, at_rest, serving
from tests.e2e.repacking import APPS, DEPLOYMENTS, priced

EVICTIONS, MOVES = "podberth_repack_evictions_total", "podberth_repack_moves_total"
ZONE = "topology.kubernetes.io/zone"


@pytest.fixture(scope="module")
def shared(plane, metrics_api):
    return Serving(plane, metrics_api)


@pytest.fixture
def live(shared):
    yield shared
    shared.clear()


@pytest.fixture
def four(live):
    return live.with_four_nodes()


def wait_for_replacement(live, app, replicas):
    live.until(
        lambda: live.released() and len(list(filter(None, live.places(app)))) > replicas, "a replacement"
    )


@contextmanager
def existing(api, item):
    stored = api.create(item)
    try:
        yield stored
    finally:
        api.delete(item)


def test_with_slow_readiness_and_tight_budgets_no_service_is_ever_short(four):
    apps = {"one": ["dear-1"], "three": ["dear-1", "dear-1", "dear-2"]}
    for app, on in apps.items():
        serving(four, app, on, budget={"minAvailable": len(on)})
    four.kubelets.starts = after(1.5)
    with four.repacker(*AT_ONCE) as repacker:
        assert finish_repacking(repacker, four.kubelets)[1:] == (4, 4)
    for app, on in apps.items():
        assert (four.endpoints.fewest(app), set(four.places(app)) <= CHEAP) == (len(on), True)
        assert four.api.get(f"{DEPLOYMENTS}/{app}")["metadata"]["generation"] == 1
    assert set(four.places("three")) == CHEAP


def test_an_old_pod_goes_only_when_its_replacement_has_been_ready_for_the_minimum_time(four):
    spec = {"minReadySeconds": 3, "strategy": {"rollingUpdate": {"maxUnavailable": 0}}}
    serving(four, "web", ["dear-1", "dear-2"], spec=spec)
    old, started, available = four.uids(), {}, []
    four.kubelets.starts = lambda item: bool(started.setdefault(item["metadata"]["uid"], time.time()))

    def done():
        uids = {
            each["metadata"]["uid"]
            for each in four.pods("web")
            if "deletionTimestamp" not in each["metadata"]
        }
        available.append(sum(uid in old or time.time() - started.get(uid, time.time()) >= 3 for uid in uids))
        return not uids & old

    with four.repacker(*AT_ONCE):
        four.until(done, "the moves")
    assert min(available) == 2


@pytest.mark.parametrize("obstacle", ["quota", "pod-security"])
def test_no_pod_is_lost_where_its_replacement_would_be_refused(four, obstacle):
    serving(four, "web", ["dear-1", "cheap-1"])
    serving(four, "plain", ["dear-2", "cheap-1"], kind="ReplicaSet")
    before, api = four.uids(), four.api
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"}}
    label = "pod-security.kubernetes.io/enforce"
    with existing(api, quota | {"spec": {"hard": {"pods": "4" if obstacle == "quota" else "99"}}}):
        level = "restricted" if obstacle == "pod-security" else None
        api.request("PATCH", "/api/v1/namespaces/default", {"metadata": {"labels": {label: level}}})
        wait_for(lambda: not four.admits(pod("probe")), "the refusal")
        with four.repacker(*AT_ONCE) as repacker:
            four.until(lambda: repacker.metric(MOVES, result="not_admitted") == 2, "both refusals")
            four.rounds(repacker, 3)
        api.request("PATCH", "/api/v1/namespaces/default", {"metadata": {"labels": {label: None}}})
    assert (four.uids(), four.marks(), four.endpoints.fewest("web")) == (before, set(), 2)
    cause = "exceeded quota" if obstacle == "quota" else "violates PodSecurity"
    assert [cause in message for message in four.said("RepackFailed")] == [True, True]


def test_a_pod_stays_if_admission_would_make_its_replacement_larger(four):
    serving(four, "plain", ["dear-1", "cheap-1"], kind="ReplicaSet", memory=None)
    limits = {"limits": [{"type": "Container", "defaultRequest": {"memory": "30Gi"}}]}
    item, before = (
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "large"}, "spec": limits},
        four.uids(),
    )
    with existing(four.api, item), four.repacker(*AT_ONCE):
        four.until(lambda: four.said("RepackFailed"), "the refusal")
    assert (four.uids(), "would ask for more memory" in four.said("RepackFailed")[0]) == (before, True)


def test_a_pod_whose_replacement_is_refused_only_after_the_dry_run_is_put_back(four):
    serving(four, "web", ["dear-1"])
    before = four.uids()
    with real_pods_refused(four), four.repacker(*AT_ONCE) as repacker:
        four.until(lambda: repacker.metric(MOVES, result="not_admitted"), "the refusal")
        four.until(lambda: at_rest(four, "web", 1), "the pod to be put back")
    assert (four.uids(), four.endpoints.fewest("web")) == (before, 1)
    assert "failed calling webhook" in four.said("RepackFailed")[0]


def dead_webhook(api, resource, condition):
    webhook = {
        "name": "dead.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"},
        "rules": [
            {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}
        ],
        "matchConditions": [{"name": "only", "expression": condition}],
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    return existing(api, kind | {"metadata": {"name": "dead"}, "webhooks": [webhook]})


def real_pods_refused(live):
    return dead_webhook(live.api, "pods", "!request.dryRun")


def test_an_eviction_that_fails_with_500_pauses_that_pod_alone_and_gives_the_servers_words(four):
    serving(four, "web", ["dear-1", "dear-2"])
    serving(four, "plain", ["dear-1", "dear-2"], kind="ReplicaSet")
    guarded = [each["metadata"]["name"] for each in four.api.pods() if each["spec"]["nodeName"] == "dear-1"]
    with (
        dead_webhook(four.api, "pods/eviction", f"request.name in {guarded}"),
        four.repacker(*AT_ONCE) as repacker,
    ):
        four.until(
            lambda: (
                (repacker.metric(MOVES, result="refused"), repacker.metric(MOVES, result="as_planned"))
                == (2, 2)
            ),
            "the other moves",
        )
        four.until(lambda: at_rest(four, "web", 2), "the pod to be put back")
        assert repacker.metric("podberth_repack_paused") == 0
    assert set(guarded) <= {each["metadata"]["name"] for each in four.api.pods()}
    assert ["failed calling webhook" in message for message in four.said("RepackFailed")] == [True, True]
    assert four.endpoints.fewest("web") == 2


@pytest.mark.parametrize(
    ("change", "replicas"),
    [
        ({"replicas": 3}, 3),
        ({"replicas": 1}, 1),
        ({"replicas": 0}, 0),
        ({"template": {"metadata": {"annotations": {"revision": "2"}}}}, 2),
        (None, 0),
    ],
    ids=["scaled out", "scaled in", "scaled to nothing", "rolled", "deleted"],
)
def test_a_released_pod_outlives_no_change_to_its_deployment(four, change, replicas):
    serving(four, "web", ["dear-1", "cheap-1"], budget=True)
    old, four.kubelets.starts = four.uids(), lambda _: False
    with four.repacker(*AT_ONCE) as repacker:
        wait_for_replacement(four, "web", 2)
        four.api.request("PATCH" if change else "DELETE", f"{DEPLOYMENTS}/web", change and {"spec": change})
        four.until(lambda: not four.released(), "the released pod to be put back, or to go")
        four.kubelets.starts = lambda _: True
        if "template" in (change or ()):  # Between its steps, a roll-out also looks as if it were at rest.
            four.until(lambda: not four.uids() & old, "the roll-out to replace every old pod")
        four.until(lambda: at_rest(four, "web", replicas), "the Deployment to settle")
        assert repacker.metric(EVICTIONS) == 0
    assert four.endpoints.fewest("web") >= min(replicas, 2)


def test_a_released_pod_goes_with_its_deployment_and_is_put_back_when_the_repacker_stops(four):
    serving(four, "web", ["dear-1"])
    before, four.kubelets.starts = four.uids(), lambda _: False
    with four.repacker(*AT_ONCE) as repacker:
        wait_for_replacement(four, "web", 1)
        assert repacker.process.stop() == 0
        four.until(lambda: four.uids() == before, "the replacement to go")
        assert four.marks() == set()
        repacker.process.start()
        wait_for_replacement(four, "web", 1)
    four.api.request("DELETE", f"{DEPLOYMENTS}/web")
    four.until(lambda: not four.uids(), "the garbage collector to take both pods")


def test_what_must_not_run_twice_or_be_evicted_at_all_stays(four):
    serving(four, "recreated", ["dear-1"], spec={"strategy": {"type": "Recreate"}})
    serving(four, "guarded", ["dear-2", "cheap-1"], budget={"maxUnavailable": 0})
    before = four.uids()
    with four.repacker(*AT_ONCE, "--move-single-replicas") as repacker:
        four.rounds(repacker, 5)
    assert (four.uids(), four.endpoints.most("recreated")) == (before, 1)


def test_a_recreate_deployment_of_several_never_has_more_than_its_count(four):
    serving(four, "web", ["dear-1", "dear-2"], spec={"strategy": {"type": "Recreate"}})
    with four.repacker(*AT_ONCE) as repacker:
        assert finish_repacking(repacker, four.kubelets)[1:] == (2, 2)
    assert (four.endpoints.fewest("web"), four.endpoints.most("web")) == (1, 2)


def test_a_replacement_that_lands_elsewhere_is_taken_back_and_the_rest_of_the_plan_goes_on(four):
    serving(four, "web", ["dear-1", "dear-2"])
    serving(four, "api", ["dear-1", "dear-2"])
    four.scheduler.kill()
    with four.repacker(*AT_ONCE, "--max-moves=1") as repacker:
        (new,) = four.until(
            lambda: [p for p in four.api.pods() if "nodeName" not in p["spec"]], "a replacement"
        )
        binding = {"metadata": {"name": new["metadata"]["name"]}, "target": {"name": "dear-2"}}
        four.api.request("POST", f"{four.api.path(new)}/binding", binding)
        four.scheduler.start()
        four.until(lambda: {*four.places("web"), *four.places("api")} == CHEAP, "all the moves")
        assert (repacker.metric(MOVES, result="elsewhere"), repacker.metric(EVICTIONS)) == (1, 4)
    assert (four.endpoints.fewest("web"), four.endpoints.fewest("api")) == (2, 2)


def test_a_stateful_pod_moves_old_pod_first_within_its_zone_and_the_attach_limits(live):
    places = {"dear-a": 1, "dear-b": 1, "full-a": 0.01, "other-c": 0.01, "cheap-a": 0.2, "cheap-b": 0.2}
    live.nodes(*(priced(name, price, zone=name[-1]) for name, price in places.items()))
    for name in places:
        driver = {"name": "disk.example.com", "nodeID": name, "allocatable": {"count": int(name != "full-a")}}
        live.api.create(
            {
                "apiVersion": "storage.k8s.io/v1",
                "kind": "CSINode",
                "metadata": {"name": name},
                "spec": {"drivers": [driver]},
            }
        )
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    for number, zone in enumerate("ab"):
        name, term = f"data-db-{number}", {"key": ZONE, "operator": "In", "values": [zone]}
        volume = {
            "capacity": {"storage": "1Gi"},
            "accessModes": claim["accessModes"],
            "csi": {"driver": "disk.example.com", "volumeHandle": name},
            "claimRef": {"namespace": "default", "name": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [term]}]}},
        }
        live.api.create(
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume}
        )
        bound = {"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        live.api.create(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": bound,
                "spec": claim | {"volumeName": name},
            }
        )
    container = pod("db", cpu=1)["spec"]["containers"][0] | {
        "volumeMounts": [{"name": "data", "mountPath": "/data"}]
    }
    spec = {
        "podManagementPolicy": "Parallel",
        "serviceName": "db",
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    serving(live, "db", ["dear-a", "dear-b"], kind="StatefulSet", spec=spec, containers=[container])
    with live.repacker(*AT_ONCE, "--max-moves-per-workload=5") as repacker:
        assert finish_repacking(repacker, live.kubelets)[1:] == (2, 2)
    assert (live.places("db"), live.endpoints.fewest("db")) == (["cheap-a", "cheap-b"], 1)
    assert live.api.get(f"{APPS}/statefulsets/db")["metadata"]["generation"] == 1


def test_a_mark_steers_no_other_scheduler_and_an_earlier_releases_taint_is_cleared(live):
    old_taint = [{"key": "podberth.io/repacking", "effect": "PreferNoSchedule"}]
    live.nodes(
        priced("dear-1", 1, taints=old_taint), priced("dear-2", 1), priced("cheap", 0.1, taints=old_taint)
    )
    for app, on in (("web", "dear-1"), ("api", "dear-2"), ("db", "cheap")):
        live.deploy(app, [on])
    live.start()
    stock = live.plane.start_scheduler(stock_config())
    with live.repacker("--apply", "--patience=24h", "--interval=0.2", "--no-leader-elect") as repacker:
        live.until(lambda: live.marks() == {"dear-1", "dear-2"}, "the marks")
        live.rounds(repacker, 2)
        assert [each["spec"].get("taints") for each in live.api.get("/api/v1/nodes")["items"]] == [None] * 3
        live.api.create(workload("Deployment", "ours", pod("ours")["spec"]))
        assert live.until(lambda: [*filter(None, live.places("ours"))], "Podberth") == ["cheap"]
        theirs = workload("Deployment", "theirs", pod("theirs", scheduler="default-scheduler")["spec"])
        theirs["spec"]["replicas"] = 3
        live.api.create(theirs)
        live.until(lambda: len(list(filter(None, live.places("theirs")))) == 3, "the default scheduler")
        assert live.places("theirs") == ["cheap", "dear-1", "dear-2"]
    stock.kill()


def test_a_cluster_that_has_lost_its_usage_packs_no_tighter_until_it_is_back(live, metrics_api):
    live.nodes(*(priced(name, 1) for name in "abcd"))
    live.deploy("hungry", list("aabbcc"), cpu=0.1, memory="512Mi", mib=12 * 1024)
    live.deploy("small", ["d"], cpu=0.1)
    live.start()
    before, metrics_api.failing = live.uids(), True
    assert '"moves": []' in live.plane.podberth("repack", "plan", "--json")
    with live.repacker(*AT_ONCE) as repacker:
        live.rounds(repacker, 5)
        assert (live.uids(), repacker.metric("podberth_repack_paused", reason="usage")) == (before, 1)
        metrics_api.failing = False
        live.until(lambda: repacker.metric(EVICTIONS), "the small pod to move")
        outcome, evictions, _ = finish_repacking(repacker, live.kubelets)
    assert (outcome.hourly_cost, outcome.hot_nodes, evictions) == (3, 0, 1)
