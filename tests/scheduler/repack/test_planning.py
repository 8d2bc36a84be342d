"""What the repacker plans for a cluster, and what it leaves alone."""

import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podberth_model.placement.placer import Placer
from podberth_model.plan.draft import Purpose
from podberth_model.plan.moves import Limits
from podberth_model.plan.warming import warm_up
from podberth_scheduler.kube.selectors import parse_selector
from tests.scheduler import rig
from tests.scheduler.repack.clusters import (
    UNSCHEDULABLE,
    Cluster,
    annotated,
    budget,
    deployed,
    name_of,
    node,
    replica,
)
from tests.scheduler.rig import (
    REQUIRED,
    ZONE,
    pod_term,
    prefers_nodes,
    prefers_pods,
    shipped_model,
    soft_taint,
    spread_over,
)

SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
WEB = {"app": "web"}
SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def two_nodes(*more, dear=None, cheap=None, **fields):
    """`web-0` is alone on the dear node, and has these fields. A full node far away keeps the floor."""
    sibling = {key: fields[key] for key in ("namespace", "kind") if key in fields}
    nodes = dear or node("dear", 1), cheap or node("cheap", 0.2)
    siblings = replica("web-1", "cheap", **sibling), replica("web-9", "far", **sibling)
    return Cluster(*nodes, far_node(), replica("web-0", "dear", **fields), *siblings, *more)


def far_node(cpu=1):
    return node("far", 0, cpu=cpu, zone="far")


def keeper(cluster, **scope):
    report = cluster.report(**scope)
    assert (report["moves"], report["hourly_cost_after"]) == ([], report["hourly_cost_before"])
    return report["staying_nodes"][0]["kept_by"]


def apart(labels, key="kubernetes.io/hostname"):
    return {"podAntiAffinity": {REQUIRED: [pod_term(labels, key)]}}


def test_a_dear_node_is_emptied_onto_a_cheap_one():
    report = two_nodes(replica("agent-0", "dear", kind="DaemonSet")).report()
    assert (report["hourly_cost_before"], report["hourly_cost_after"]) == (1.2, 0.2)
    assert [(move["pod"], move["from"], move["to"]) for move in report["moves"]] == [
        ("default/web-0", "dear", "cheap")
    ]
    assert report["emptied_nodes"] == ["dear"]
    assert [(each["node"], each["hourly_cost"], each["pods"]) for each in report["staying_nodes"]] == [
        ("cheap", 0.2, 2),
        ("far", 0, 1),
    ]


@pytest.mark.parametrize(
    ("in_money", "harm", "moves"), [(True, 1, 1), (True, 1000, 0), (False, 1000, 1), (True, math.nan, 1)]
)
def test_a_plan_must_save_more_than_a_network_in_money_expects_it_to_lose(in_money, harm, moves):
    """This network fears a node with two pods."""
    placer = Placer(shipped_model())
    column = placer.features.index("cpu_requested")
    placer.in_money, placer.network = in_money, lambda rows: -harm * (rows[:, column] > 0.2)
    assert len(two_nodes().planning().plan(placer).moves) == moves


def test_an_empty_node_is_opened_only_if_that_saves():
    def moves(price):
        nodes = node("a", 0.5), node("b", 0.5), node("large", price, cpu=32, memory="128Gi")
        return Cluster(*nodes, replica("web-0", "a", cpu=6), replica("api-0", "b", cpu=6)).moves(
            single_replicas=True
        )

    assert (moves(0.8), moves(1.1)) == ({"web-0": "large", "api-0": "large"}, {})


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"owner": None}, "no controller"),
        ({"owner": None, "notes": {SAFE: "true"}}, "no controller"),
        ({"kind": "Workflow"}, "belongs to a Workflow"),
        ({"kind": "Job"}, "running Job"),
        ({"scheduler": "default-scheduler"}, "the scheduler default-scheduler"),
        ({"namespace": "kube-system"}, "kube-system"),
        ({"notes": {SAFE: "false"}}, "not safe to evict"),
        ({"notes": {SAFE: "on-completion"}}, "not safe to evict"),
        ({"notes": {"karpenter.sh/do-not-disrupt": "true", SAFE: "true"}}, "do-not-disrupt"),
        ({"notes": {"podberth.io/opt-out": "true"}}, "opted out"),
        ({"volumes": SCRATCH, "kind": "StatefulSet"}, "the emptyDir scratch"),
        ({"priorityClassName": "system-cluster-critical"}, "system-critical"),
        ({"priority": 2_000_001_000}, "system-critical"),
        ({"volumes": [{"name": "host", "hostPath": {"path": "/data"}}]}, "the volume host"),
        ({"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "d"}}]}, "persistent volumes"),
        ({"volumes": [{"name": "d", "gcePersistentDisk": {"pdName": "d"}}]}, "attached disk"),
        ({"affinity": prefers_pods({"app": "cache"})}, "preferred pod affinity"),
        ({"status": {"phase": "Running"}}, "not Ready"),
    ],
)
def test_a_pod_that_may_not_move_keeps_its_node_and_the_report_says_why(fields, reason):
    pinned = replica("pinned-0", "cheap", owner=None)
    assert reason in keeper(two_nodes(pinned, **fields))


@pytest.mark.parametrize(
    ("fields", "scope"),
    [
        ({"volumes": [{"name": "scratch", "emptyDir": {"medium": "Memory"}}]}, {}),
        ({"volumes": SCRATCH}, {}),
        ({"kind": "Job", "notes": {SAFE: "true"}}, {}),
        ({"kind": "StatefulSet", "volumes": SCRATCH, "notes": {SAFE: "true"}}, {}),
        ({"kind": "StatefulSet", "volumes": SCRATCH, "notes": {f"{SAFE}-local-volumes": "logs,scratch"}}, {}),
        ({"kind": "Rollout", "notes": {SAFE: "true"}}, {}),
        ({"kind": "StatefulSet"}, {}),
        ({"kind": "Job"}, {"jobs": True}),
    ],
)
def test_what_the_autoscalers_or_a_flag_allow_moves(fields, scope):
    assert two_nodes(**fields).moves(**scope) == {"web-0": "cheap"}


def test_a_single_replica_moves_only_when_asked():
    cluster = Cluster(node("dear", 1), node("cheap", 0.2), replica("web-0", "dear"))
    assert "single replica" in keeper(cluster)
    assert cluster.moves(single_replicas=True) == {"web-0": "cheap"}


def test_budgets_hold():
    assert "allows no disruption" in keeper(two_nodes(budget("web", 0, WEB)))
    assert "several budgets" in keeper(two_nodes(budget("web", 1, WEB), budget("all", 1, {})))
    assert two_nodes(budget("other", 0, WEB, "elsewhere")).moves() == {"web-0": "cheap"}
    assert two_nodes(budget("web", 1, WEB, "kube-system"), namespace="kube-system").moves() == {
        "web-0": "cheap"
    }


def test_a_workload_that_is_starting_a_pod_is_planned_for_but_waits():
    cluster = two_nodes(replica("web-2", "cheap", status={"phase": "Pending"}, age=5), budget("web", 0, WEB))
    assert (cluster.moves(), cluster.chosen()) == ({"web-0": "cheap"}, [])


@pytest.mark.parametrize(("desired", "moves"), [(2, {"web-0": "cheap"}), (3, {})])
def test_a_starting_pod_is_no_excuse_for_a_budget_that_never_allows_anything(desired, moves):
    item = budget("web", 0, WEB)
    item["status"] |= {"expectedPods": 3, "desiredHealthy": desired}
    assert two_nodes(replica("web-2", "cheap", status={"phase": "Pending"}, age=5), item).moves() == moves


def test_the_canary_and_a_failed_move_limit_what_moves():
    assert "namespace selector" in keeper(two_nodes(), namespaces=parse_selector("canary=true"))
    assert "went wrong" in keeper(two_nodes(), held={"default/ReplicaSet/web": "went wrong"})


def taint(key, effect="NoSchedule"):
    return {"taints": [{"key": key, "effect": effect}]}


@pytest.mark.parametrize(
    ("dear", "reason"),
    [
        (node("dear", 1, unschedulable=True), "cordoned"),
        (node("dear", 1, **taint("ToBeDeletedByClusterAutoscaler")), "Cluster Autoscaler is draining"),
        (node("dear", 1, **taint("karpenter.sh/disrupted")), "Karpenter is draining"),
        (node("dear", 1, **taint("node.kubernetes.io/unreachable")), "unreachable"),
        (annotated(node("dear", 1), {"karpenter.sh/do-not-disrupt": "true"}), "do-not-disrupt"),
        (
            annotated(node("dear", 1), {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}),
            "scale-down",
        ),
    ],
)
def test_a_node_that_is_protected_or_already_leaving_is_left_alone(dear, reason):
    assert reason in keeper(two_nodes(replica("pinned-0", "cheap", owner=None), dear=dear))


@pytest.mark.parametrize(
    ("cheap", "fields"),
    [
        ({"cpu": 2}, {}),
        ({"pods": 2}, {}),
        ({"gpus": 1}, {}),
        ({"unschedulable": True}, {"tolerations": [{"operator": "Exists"}]}),
        (taint("dedicated"), {}),
        ({"taints": soft_taint()}, {}),
        ({"labels": {"type": "virtual-kubelet"}}, {}),
        ({}, {"nodeSelector": {"kubernetes.io/hostname": "dear"}}),
        ({}, {"affinity": prefers_nodes("kubernetes.io/hostname", "dear")}),
        ({}, {"affinity": apart(WEB)}),
        ({"zone": "b"}, {"topologySpreadConstraints": spread_over(ZONE, WEB, when="DoNotSchedule")}),
        ({}, {"extended": {"example.com/fpga": 1}}),
        ({}, {"extended": {"ephemeral-storage": "10Gi"}}),
        ({"zone": "b"}, {"affinity": {"podAffinity": {REQUIRED: [pod_term({"app": "cache"}, ZONE)]}}}),
        (
            {"zone": "a"},
            {"topologySpreadConstraints": spread_over(ZONE, WEB, when="DoNotSchedule", minDomains=3)},
        ),
        ({"extended": {"google.com/tpu": 4}}, {}),
        ({"extended": {"nvidia.com/mig-1g.10gb": 7}}, {}),
    ],
)
def test_no_pod_is_planned_onto_a_node_that_would_not_take_it(cheap, fields):
    dear = node("dear", 1, zone="a", extended={"example.com/fpga": 1, "ephemeral-storage": "20Gi"})
    pinned = replica("pinned-0", "cheap", owner=None)
    assert two_nodes(pinned, dear=dear, cheap=node("cheap", 0.2, **cheap), **fields).moves() == {}


def test_another_pods_anti_affinity_bars_a_node_too():
    assert two_nodes(replica("shy-0", "cheap", affinity=apart(WEB))).moves() == {}
    assert two_nodes(replica("shy-0", "cheap", affinity=apart(WEB), namespace="other")).moves() == {
        "web-0": "cheap"
    }


@pytest.mark.parametrize(
    ("port", "moves"),
    [({}, False), ({"protocol": "UDP"}, True), ({"hostPort": 81}, True), ({"hostIP": "127.0.0.1"}, False)],
)
def test_a_sidecars_host_port_keeps_a_pod_off_a_node_where_it_is_taken(port, moves):
    sidecar = {"restartPolicy": "Always", "ports": [{"hostPort": 80} | port]}
    holder = replica("proxy-0", "cheap", kind="DaemonSet", containers=[{"ports": [{"hostPort": 80}]}])
    pinned = replica("pinned-0", "cheap", owner=None)
    assert two_nodes(holder, pinned, initContainers=[sidecar]).moves() == (
        {"web-0": "cheap"} if moves else {}
    )


@pytest.mark.parametrize(
    "affinity", [{"podAffinity": {REQUIRED: [pod_term(WEB, ZONE)]}}, prefers_pods(WEB, ZONE)]
)
def test_a_pod_that_another_is_drawn_to_stays_in_its_domain(affinity):
    def moves(zone):
        others = node("other", 0.2, zone="a", cpu=1), replica("fan-0", "other", owner=None, affinity=affinity)
        return two_nodes(*others, dear=node("dear", 1, zone="a"), cheap=node("cheap", 0.2, zone=zone)).moves()

    assert (moves("a"), moves("b")) == ({"web-0": "cheap"}, {})


@pytest.mark.parametrize("device", ["google.com/tpu", "aws.amazon.com/neuron", "nvidia.com/mig-1g.10gb"])
def test_an_accelerators_node_is_not_cheap_room(device):
    nodes = rig.node("plain"), rig.node("accelerated", extended={device: 4})
    assert rig.Rig(*nodes).favourite(rig.pod("web", cpu=1)) == "plain"
    assert Cluster(*nodes, replica("web-0", "plain"), replica("api-0", "accelerated")).moves(
        single_replicas=True
    ) == {"api-0": "plain"}


def test_a_nominated_pod_already_has_its_room():
    def moves(status):
        victim = replica("victim-0", "a", gpus=8, owner=None)
        victim["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        nodes = [node(name, 10, gpus=8, cpu=64) for name in "abc"]
        pods = [deployed(f"infer{n}-0", on, gpus=1) for n, on in enumerate("bc")]
        kept = [replica(f"pinned-{on}", on, owner=None) for on in "bc"]
        train = replica("train-0", None, gpus=8, status=UNSCHEDULABLE | status)
        return Cluster(*nodes, *pods, *kept, victim, train).moves()

    assert (len(moves({})), moves({"nominatedNodeName": "a"})) == (1, {})


def test_moves_that_are_made_at_once_share_no_disk_space():
    disk = {"ephemeral-storage": "10Gi"}
    pods = [replica(f"{app}-0", on, extended=disk) for app, on in (("web", "a"), ("api", "b"))]
    nodes = [
        node(name, price, extended={"ephemeral-storage": "25Gi"})
        for name, price in zip("abc", (1, 1, 0.1), strict=True)
    ]
    cluster = Cluster(*nodes, *pods)
    chosen = cluster.chosen(single_replicas=True)
    cluster.put(replica("late-0", "c", extended=disk, owner=None))
    assert (len(chosen), len(cluster.planning(single_replicas=True).validate(chosen, Limits()))) == (2, 1)


def test_a_pod_that_is_stopping_takes_room_but_keeps_no_node():
    def stopping(on, cpu):
        item = replica("old-0", on, cpu=cpu, owner=None)
        item["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        return item

    pinned = replica("pinned-0", "cheap", owner=None)
    assert two_nodes(pinned, stopping("dear", 1)).moves() == {"web-0": "cheap"}
    assert two_nodes(pinned, stopping("cheap", 5.5)).moves() == {}


def test_no_move_makes_a_node_hot():
    cluster = two_nodes(replica("pinned-0", "cheap", owner=None))
    cluster.measure({"web-0": 3, "web-1": 3, "pinned-0": 1})
    assert cluster.moves() == {}
    cluster.measure({"web-0": 1, "web-1": 3, "pinned-0": 1})
    assert cluster.moves() == {"web-0": "cheap"}


def test_a_hot_node_is_cooled_by_the_smallest_move_that_does_it():
    pods = [
        replica(f"{app}-{n}", on)
        for app in ("big", "mid", "tiny")
        for n, on in enumerate(("hot", "kept", "far"))
    ]
    cluster = Cluster(
        far_node(3), node("hot", 1), node("kept", 1, cpu=16), *pods, replica("pinned-0", "hot", owner=None)
    )
    cluster.put(replica("pinned-1", "kept", owner=None))
    cluster.measure(
        {"big-0": 4, "mid-0": 2, "tiny-0": 0.1, "pinned-0": 1, "big-1": 4, "mid-1": 2, "tiny-1": 0.1}
    )
    assert [(name_of(move), move.purpose) for move in cluster.planned()[1].moves] == [("mid-0", Purpose.COOL)]


def test_room_for_a_pending_gpu_pod_takes_the_fewest_moves():
    nodes = [node(name, 10, gpus=8, cpu=64) for name in "abc"]
    small = [replica(f"infer-{n}", on, gpus=1) for n, on in enumerate("aaabbcccc")]
    kept = [replica(f"pinned-{on}", on, owner=None) for on in "abc"]
    _, plan = Cluster(*nodes, *small, *kept, replica("train-0", None, gpus=8)).planned()
    assert [(move.pod.node, move.purpose) for move in plan.moves] == [("b", Purpose.MAKE_ROOM)] * 2


def test_nothing_moves_for_a_pending_pod_that_would_still_not_fit():
    nodes = [node(name, 10, gpus=8, cpu=64) for name in "ab"]
    pods = [replica(f"infer-{n}", on, gpus=5) for n, on in enumerate("ab")]
    assert Cluster(*nodes, *pods, replica("train-0", None, gpus=6)).moves() == {}


def crowded():
    pods = [
        replica(f"app{app}-{n}", on, cpu=0.1)
        for app in range(6)
        for n, on in enumerate(("x", "x", "y", "far"))
    ]
    return Cluster(
        far_node(0.6),
        node("x", 1),
        node("y", 1),
        node("cheap", 0.2),
        replica("pinned-0", "cheap", owner=None),
        *pods,
    )


@pytest.mark.parametrize(
    ("limits", "count"), [((20, 5, 1), 6), ((4, 5, 1), 4), ((20, 2, 1), 4), ((20, 20, 3), 18)]
)
def test_the_moves_at_once_keep_to_the_limits(limits, count):
    chosen = crowded().chosen(Limits(0, *limits))
    assert len(chosen) == count
    assert max(Counter(move.pod.node for move in chosen).values()) <= limits[1]
    assert max(Counter(move.pod.owner for move in chosen).values()) <= limits[2]


def test_a_node_is_due_when_it_has_wasted_the_price_of_its_moves():
    planning, _ = two_nodes().planned()
    # One move costs an hour of a node of the mean price, 0.4. The node wastes 1 an hour.
    wasted = planning.wait({}, 0.39 * 3600, 3600.0)
    assert planning.due() == set()
    planning.wait(wasted, 0.02 * 3600, 3600.0)
    assert planning.due() == {"dear"}


@pytest.mark.parametrize(
    "change",
    [
        replica("late-0", "cheap", cpu=6.5),
        replica("shy-0", "cheap", affinity=apart(WEB)),
        replica("web-0", "dear", notes={SAFE: "false"}),
        budget("web", 0, WEB),
        node("cheap", 0.2, unschedulable=True),
        node("dear", 1, **taint("karpenter.sh/disrupted")),
    ],
)
def test_a_move_is_dropped_if_the_cluster_has_changed_since_the_plan(change):
    cluster = two_nodes()
    chosen = cluster.chosen()
    assert [(name_of(m), m.target) for m in cluster.planning().validate(chosen, Limits())] == [
        ("web-0", "cheap")
    ]
    cluster.put(change)
    assert cluster.planning().validate(chosen, Limits()) == []


def test_workloads_that_share_a_budget_do_not_overspend_it():
    cluster = crowded()
    cluster.put(budget("all", 2, {}))
    assert len(cluster.planning().validate(cluster.chosen(), Limits())) == 2


def test_the_warm_up_makes_every_kind_of_move():
    assert {move.purpose for move in warm_up(Placer(None)).moves} == set(Purpose) - {Purpose.NONE}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from([4, 8, 16]), st.sampled_from([0.1, 0.4, 1])), min_size=2, max_size=7),
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 4)), max_size=25),
)
def test_following_the_plans_overfills_no_node_breaks_no_rule_and_comes_to_rest(sizes, wanted):
    """Workload 0 has anti-affinity, and workload 1 may not move."""
    cores, pods = [0.5, 1, 1.5, 2, 3], {}

    def put(number, app, on):
        fields = [{"affinity": apart({"app": "app0"})}, {"notes": {SAFE: "false"}}, {}][min(app, 2)]
        pods[f"app{app}-{number}"] = app, on
        cluster.put(replica(f"app{app}-{number}", f"n{on}", cpu=cores[app], **fields))

    def takes(app, on):
        here = [other for other, where in pods.values() if where == on]
        return sum(cores[each] for each in (app, *here)) <= sizes[on][0] and not (app == 0 and 0 in here)

    cluster = Cluster(*(node(f"n{n}", price, cpu=cpu) for n, (cpu, price) in enumerate(sizes)))
    for number, (on, app) in enumerate(wanted):
        if takes(app, on % len(sizes)):
            put(number, app, on % len(sizes))
    first, evictions = cluster.report(single_replicas=True), 0
    while chosen := cluster.chosen(single_replicas=True):
        for move in chosen:
            name, target = name_of(move), int(move.target[1:])
            assert pods[name][0] != 1
            assert takes(pods[name][0], target)
            put(name.rpartition("-")[2], pods[name][0], target)
        assert (evictions := evictions + len(chosen)) <= 3 * len(pods)
    last = cluster.report(single_replicas=True)
    assert last["moves"] == []
    assert last["hourly_cost_before"] <= first["hourly_cost_before"]
    assert math.isclose(
        last["hourly_cost_before"], sum(sizes[on][1] for on in {on for _, on in pods.values()})
    )
