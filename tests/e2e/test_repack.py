"""The repacker, with the real kube-scheduler and the real Deployment and disruption controllers."""

import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from podberth_sim.controlplane import ControlPlane, pod, wait_for
from podberth_sim.lab.controlplane.processes import ProcessGroup, clean_environment
from podberth_sim.lab.controlplane.waiting import ControlPlaneError
from podberth_sim.lab.demo.repacking import AT_ONCE, finish_repacking, plans_made
from tests.chart.rendering import one, render, scenario, template
from tests.e2e.prometheus import Prometheus
from tests.e2e.repacking import COST, DEPLOYMENTS, Repacking, priced
from tests.e2e.replicas import Replica

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/podberth-repack"
ELECTED = ("--apply", "--patience=0s", "--interval=0.5", "--lease-seconds=3")
DRY_RUNNER = "system:serviceaccount:default:dry-run"


@pytest.fixture(scope="module")
def audit_log(tmp_path_factory):
    return tmp_path_factory.mktemp("audit") / "audit.log"


@pytest.fixture(scope="module")
def plane(audit_log):
    policy = audit_log.with_name("policy.yaml")
    rules = [{"level": "Metadata", "users": [DRY_RUNNER]}]
    policy.write_text(yaml.safe_dump({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
    with ControlPlane(
        apiserver_flags=[f"--audit-policy-file={policy}", f"--audit-log-path={audit_log}"]
    ) as made:
        yield made


@pytest.fixture(scope="module")
def shared(plane, metrics_api):
    return Repacking(plane, metrics_api)


@pytest.fixture
def live(shared):
    yield shared
    shared.clear()


@pytest.fixture
def wasteful(live):
    """The cheap nodes have room for the four pods on the dear ones."""
    live.nodes(priced("dear-1", 1), priced("dear-2", 1), priced("cheap", 0.1), priced("cheap-2", 0.1))
    for app in ("web", "api"):
        live.deploy(app, ["dear-1", "dear-2", "cheap", "cheap-2"], budget=True)
    live.start()
    return live


def is_repacked(live):
    places = [*live.places("web"), *live.places("api")]
    return len(places) == 8 and set(places) == {"cheap", "cheap-2"} and not live.marks()


def test_dear_nodes_are_emptied_within_the_budgets_and_then_nothing_moves(wasteful):
    plan = json.loads(wasteful.plane.podberth("repack", "plan", "--json"))
    assert (plan["hourly_cost_before"], plan["hourly_cost_after"], len(plan["moves"])) == (2.2, 0.2, 4)
    fewest = []

    def done():
        fewest.extend(
            sum(
                p["status"]["phase"] == "Running" and "deletionTimestamp" not in p["metadata"]
                for p in wasteful.pods(app)
            )
            for app in ("web", "api")
        )
        return is_repacked(wasteful)

    with wasteful.repacker(*AT_ONCE, "--max-moves-per-workload=3") as repacker:
        wasteful.until(done, "the moves")
        wasteful.rounds(repacker, 10)
        outcome, evictions, as_planned = finish_repacking(repacker, wasteful.kubelets)
    assert (outcome.hourly_cost, evictions, as_planned) == (0.2, 4, 4)
    assert min(fewest) >= 4
    assert {"Repacking", "Repacked"} <= wasteful.events()


def test_without_apply_the_audit_log_shows_no_write(wasteful, audit_log):
    plane = wasteful.plane
    plane.kubectl("create", "serviceaccount", "dry-run")
    plane.kubectl(
        "create", "clusterrolebinding", "dry-run", "--clusterrole=cluster-admin", f"--user={DRY_RUNNER}"
    )
    kubeconfig = plane.kubeconfig_for(plane.api.token("dry-run"))
    with wasteful.repacker("--patience=0s", "--interval=0.2", kubeconfig=kubeconfig) as repacker:
        wasteful.rounds(repacker, 3)
        assert repacker.metric("podberth_repack_hourly_cost", when="planned") == pytest.approx(0.2)
        assert repacker.process.stop() == 0
        assert "would move default/web-" in repacker.process.log()
    assert {json.loads(line)["verb"] for line in audit_log.read_text().splitlines()} == {
        "get",
        "list",
        "watch",
    }


def test_while_it_waits_new_pods_and_scale_ins_empty_the_node_for_free(live):
    live.nodes(priced("dear", 1), priced("cheap", 0.2), priced("full", 0.01, cpu=1))
    live.deploy("web", ["dear", "dear", "cheap", "cheap", "cheap", "full"])
    live.start()
    own, other = (item for item in live.pods("web") if item["spec"]["nodeName"] == "dear")
    live.api.patch(own, {"metadata": {"annotations": {COST: "7"}}})
    with live.repacker("--apply", "--patience=24h", "--interval=0.2", "--no-leader-elect") as repacker:
        live.until(lambda: live.marks() == {"dear", other["metadata"]["name"]}, "the marks")
        # Without the deletion cost it would be one of the three that share a node.
        live.api.request("PATCH", f"{DEPLOYMENTS}/web", {"spec": {"replicas": 5}})
        live.until(lambda: live.places("web") == ["cheap"] * 3 + ["dear", "full"], "the scale-in")
        live.api.request("PATCH", f"{DEPLOYMENTS}/web", {"spec": {"replicas": 6}})
        live.until(lambda: live.places("web") == ["cheap"] * 4 + ["dear", "full"], "the scale-out")
        assert live.place(pod("only-there", nodeSelector={"kubernetes.io/hostname": "dear"})) == "dear"
        live.api.delete_pod("only-there")
        live.until(live.marks, "the mark")
        assert repacker.metric("podberth_repack_evictions_total") == 0
        assert repacker.process.stop() == 0
    assert live.marks() == set()
    assert live.api.pod(own["metadata"]["name"])["metadata"]["annotations"][COST] == "7"


def test_a_pending_pod_of_eight_gpus_runs_after_the_fewest_moves(live):
    live.nodes(*(priced(name, 30, cpu=96, memory="512Gi", gpus=8) for name in "abc"))
    live.deploy("infer", list("aaabbcccc"), gpus=1)
    live.start()
    live.api.create(pod("train", gpus=8))
    assert live.api.wait_decided("train") is None
    with live.repacker(*AT_ONCE) as repacker:
        live.until(lambda: live.api.pod("train")["status"]["phase"] == "Running", "the pod to run")
        assert repacker.metric("podberth_repack_evictions_total", purpose="make_room") == 2
    assert live.api.wait_bound("train") == "b"


def test_a_hot_node_cools_and_no_other_turns_hot(live):
    live.nodes(*(priced(name, 1) for name in ("hot", "warm", "cool")))
    live.deploy("busy", ["hot"] * 4 + ["warm"] * 3 + ["cool"], use=1.8, cpu=0.5)
    live.start()
    assert live.kubelets.outcome.hot_nodes == 1
    with live.repacker(*AT_ONCE) as repacker:
        outcome, evictions, _ = finish_repacking(repacker, live.kubelets)
    assert (outcome.hot_nodes, evictions) == (0, 1)


def test_a_replacement_lands_as_planned_among_more_nodes_than_kube_scheduler_samples(live):
    live.nodes(priced("dear", 1), priced("cheap", 0.2), priced("full", 0.01, cpu=1))
    live.nodes(*(priced(f"spare-{n}", 1) for n in range(300)))
    live.deploy("web", ["dear"] * 5 + ["cheap", "full"])
    live.start()
    live.scheduler.kill()
    config = live.plane.podberth_config(live.extender.url, "--percentage-of-nodes=100")
    config["extenders"] = live.config["extenders"]
    scheduler = live.plane.start_scheduler(config, qps=1000)
    with live.repacker(*AT_ONCE) as repacker:
        assert finish_repacking(repacker, live.kubelets)[1:] == (5, 5)
    scheduler.kill()


def test_replacements_that_do_not_become_ready_stop_it_and_undo_the_marks(live):
    live.nodes(priced("dear-web", 1), priced("dear-api", 1), priced("cheap", 0.1), priced("cheap-2", 0.1))
    for app in ("web", "api"):
        live.deploy(app, [f"dear-{app}", "cheap", "cheap-2"], budget=True)
    live.start()
    before, live.kubelets.starts = live.uids(), lambda _: False
    with live.repacker(*AT_ONCE, "--max-moves=1", "--move-timeout=2s") as repacker:
        live.until(lambda: repacker.metric("podberth_repack_paused", reason="backoff"), "the back-off")
        live.rounds(repacker, 3)
        assert repacker.metric("podberth_repack_evictions_total") == 0
    live.until(lambda: live.uids() == before, "the replacements to go")
    assert (live.marks(), "RepackFailed" in live.events()) == (set(), True)


def test_with_the_extender_down_or_in_shadow_it_evicts_nothing(wasteful):
    before, shadow = wasteful.uids(), wasteful.plane.start_extender("--mode=shadow")
    with wasteful.repacker(*AT_ONCE, extender=shadow) as repacker:
        for said in ("not in active mode", "no extender answers"):
            wasteful.rounds(repacker, 3)
            assert said in repacker.process.log()
            assert (wasteful.uids(), wasteful.marks()) == (before, set())
            shadow.process.kill()


def test_losing_the_extender_midway_leaves_no_pod_pending_and_no_mark(wasteful):
    with wasteful.repacker(*AT_ONCE, "--max-moves=1") as repacker:
        wait_for(
            lambda: len(wasteful.uids()) == 9 and "" not in wasteful.places("web") + wasteful.places("api"),
            "a replacement",
            timeout=300,
        )
        wasteful.extender.process.kill()
        wasteful.rounds(repacker, 3)
        assert (wasteful.kubelets.settle().pending, wasteful.marks()) == ([], set())
        assert repacker.metric("podberth_repack_evictions_total") == 1


@pytest.mark.parametrize("cure", ["undo", "prepare-removal", "the next leader"])
def test_killed_after_each_kind_of_write_it_leaves_no_pod_pending_released_or_marked(wasteful, cure):
    flags = [f"--kubeconfig={wasteful.plane.kubeconfig}", f"--extender-url={wasteful.extender.url}", *AT_ONCE]
    for write in (
        ("mark", "announcement", "release", "eviction") if cure == "the next leader" else ("release",)
    ):
        command = [sys.executable, Path(__file__).with_name("dying_repacker.py"), write, "repack", *flags]
        with subprocess.Popen(command, env=clean_environment()) as dying:
            wasteful.until(lambda dying=dying: dying.poll() is not None, "it to die")
        assert dying.returncode == 9
        assert wasteful.kubelets.settle().pending == []
        assert wasteful.marks()
        assert len(wasteful.released()) == (write == "release") or write == "eviction"
    if cure == "the next leader":
        with wasteful.repacker(*AT_ONCE):
            wasteful.until(lambda: is_repacked(wasteful), "the next repacker to finish")
        return
    words = ["repack", "undo"] if cure == "undo" else [cure, "--scheduler-name=gone"]
    assert "Unmarked node dear-1" in wasteful.plane.podberth(*words)
    wasteful.until(lambda: len(wasteful.uids()) == 8, "the spare pod to go")
    assert wasteful.marks() == set()


def test_without_its_lease_or_the_api_server_it_begins_nothing_and_then_goes_on(wasteful):
    api, before = wasteful.api, wasteful.uids()
    with wasteful.repacker(*ELECTED, "--max-moves=1") as repacker:
        wait_for(wasteful.released, "a move", timeout=300)
        api.request("PATCH", LEASE, {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}})
        wait_for(lambda: not wasteful.released(), "the pod to be put back")
        wasteful.until(lambda: wasteful.uids() == before, "the replacement to go")
        assert (plans_made(repacker), repacker.metric("podberth_repack_evictions_total")) == (1, 0)

        api.request("PATCH", LEASE, {"spec": {"holderIdentity": ""}})
        wait_for(wasteful.released, "the next move")
        wasteful.plane.apiserver.freeze()
        wait_for(lambda: not repacker.metric("podberth_repack_leader"), "its lease to run out")
        wasteful.plane.apiserver.thaw()
        wasteful.until(lambda: is_repacked(wasteful), "it to finish")
        assert repacker.metric("podberth_repack_evictions_total") == 4


def test_the_charts_repacker_works_with_its_role_and_feeds_its_dashboard(wasteful):
    plane, values = wasteful.plane, scenario("repack")
    off = "--set=podMonitor.enabled=false,alerts.enabled=false"
    plane.kubectl("apply", "--filename=-", stdin=template(values, off, "--skip-tests", namespace="default"))
    # The chart's Deployments would get pods from the controllers here. Their containers run as processes.
    plane.kubectl("scale", "deployment", "podberth", "podberth-repack", "--replicas=0")
    url = f"--extender-url={wasteful.extender.url}"
    patch = [{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": url}]
    plane.kubectl("patch", "deployment", "podberth-repack", "--type=json", f"--patch={json.dumps(patch)}")
    with closing(ProcessGroup()) as group:
        replica = Replica(plane, group, namespace="default", deployment="podberth-repack").wait_ready()
        wasteful.until(lambda: is_repacked(wasteful), "the moves")
        assert not re.search("forbidden|Traceback", replica.processes["repack"].log())
        account = "--as=system:serviceaccount:default:podberth-repack"
        with pytest.raises(ControlPlaneError, match="only as a dry run"):
            plane.kubectl("create", account, "--filename=-", stdin=json.dumps(pod("real")))

        items = render(values, namespace="default")
        monitor, rules = one(items, "PodMonitor", "podberth-repack"), one(items, "PrometheusRule")
        prometheus = Prometheus(group, monitor=monitor, rules=rules, replicas=[replica])
        dashboard = one(items, "ConfigMap", "podberth-repack-dashboard")["data"]["podberth-repack.json"]
        queries = [target["expr"] for panel in json.loads(dashboard)["panels"] for target in panel["targets"]]
        queries += re.findall(r"podberth_repack\w+\{[^}]*\}", rules["spec"]["groups"][0]["rules"][-1]["expr"])
        grafana = {"$namespace": "default", "$job": "podberth-repack", "$__rate_interval": "5m"}
        for query in queries:
            filled = re.sub(r"\$\w+", lambda name: grafana[name[0]], query)
            wait_for(lambda filled=filled: prometheus.values(filled), f"data for {filled}")
