"""What moves by default, which pod starts first, and what would free the pods that stay."""

from pathlib import Path

import pytest

from podberth_model.cluster.moment import Moment
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.rules import ADOPTED, RULES, Mover, Scope
from podberth_model.placement.placer import Placer
from podberth_model.plan.moves import Limits
from podberth_model.plan.planning import Planning
from podberth_scheduler.kube.planned import RELEASED
from podberth_scheduler.recorder.snapshot import read_snapshot
from podberth_scheduler.state.describer import Describer, Reading
from podberth_sim.controlplane import owned_by
from tests.scheduler import rig
from tests.scheduler.recorder.tape import measure
from tests.scheduler.repack.clusters import HASH, Cluster, annotated, budget, deployed, node, replica
from tests.scheduler.repack.test_planning import SAFE, SCRATCH, WEB, apart, far_node, keeper, two_nodes
from tests.scheduler.repack.test_workloads import workload
from tests.scheduler.rig import ZONE

CASES = Path(__file__).parents[2] / "cases"
CLAIM = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def alone(*more, **fields):
    return Cluster(node("dear", 1), node("cheap", 0.2), deployed("web-0", "dear", **fields), *more)


def how(cluster, **scope):
    return [(move["to"], move["new_pod_first"]) for move in cluster.report(**scope)["moves"]]


def volume(modes=("ReadWriteOnce",), **source):
    spec = {"accessModes": modes, "claimRef": {"namespace": "default", "name": "data"}}
    return {
        "kind": "PersistentVolume",
        "metadata": {"name": "data"},
        "spec": spec | (source or {"csi": {"driver": "disk"}}),
    }


def deployment(**spec):
    return workload("Deployment", **{"replicas": 1} | spec)


def planned_for(case):
    facts = Describer(read_snapshot(CASES / case, Reading()), Reading()).cluster(2e9)
    return Planning(Moment(facts, PriceList()), Scope()).plan(Placer(rig.shipped_model()))


def test_a_single_replica_moves_new_pod_first_unless_that_is_switched_off():
    assert how(alone()) == how(alone(deployment())) == [("cheap", True)]
    assert "single replica" in keeper(alone(), single_replicas=False)


@pytest.mark.parametrize(
    ("more", "fields"),
    [
        ([deployment(strategy={"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}})], {}),
        ([volume()], {"volumes": CLAIM}),
        ([], {"labels": {"rollouts-pod-template-hash": "abc"}}),
    ],
    ids=["no surge", "a disk for one node", "an Argo Rollout"],
)
def test_a_single_replica_that_cannot_surge_moves_only_when_asked(more, fields):
    assert "cannot start first" in keeper(alone(*more, **fields))
    assert how(alone(*more, **fields), single_replicas=True) == [("cheap", False)]
    assert how(alone(*more, **fields, notes={SAFE: "true"})) == [("cheap", False)]


@pytest.mark.parametrize(
    ("more", "fields", "reason"),
    [
        ([deployment(strategy={"type": "Recreate"})], {}, "never run twice"),
        ([], {"volumes": SCRATCH}, "the emptyDir scratch"),
        ([volume(local={"path": "/mnt"})], {"volumes": CLAIM}, "the volume data"),
        (
            [volume(), replica("backup-0", "dear", volumes=CLAIM, kind="DaemonSet")],
            {"volumes": CLAIM},
            "claim default/data",
        ),
        ([rig.service("web", WEB | HASH)], {}, "leave its Service"),
    ],
)
def test_a_pod_that_a_move_would_harm_stays_and_the_report_says_what_would_free_it(more, fields, reason):
    cluster = alone(*more, **fields)
    assert reason in keeper(cluster, single_replicas=True)
    (held,) = cluster.report(single_replicas=True)["staying_pods"]
    assert (held["pod"], held["hourly_cost"], reason in held["reason"], bool(held["remedy"])) == (
        "default/web-0",
        1,
        True,
        True,
    )


def test_every_rule_of_the_repacker_says_what_would_free_its_pod():
    assert [rule.name for rule in RULES if rule.heeded_by & Mover.REPACKER and not rule.remedy] == []


def test_a_volume_that_many_nodes_can_mount_does_not_stop_a_surge():
    assert how(alone(volume(["ReadWriteMany"]), volumes=CLAIM)) == [("cheap", True)]


@pytest.mark.parametrize(
    ("spec", "desired", "moves"),
    [
        ({"minAvailable": 1}, 1, True),
        ({"minAvailable": 2}, 2, False),
        ({"maxUnavailable": 0}, 1, False),
        ({"maxUnavailable": "0%"}, 1, False),
        ({"minAvailable": "100%"}, 1, False),
    ],
)
def test_a_spare_pod_satisfies_a_budget_unless_that_means_never(spec, desired, moves):
    item = budget("web", 0, WEB)
    item["spec"] |= spec
    item["status"] |= {"expectedPods": 1, "currentHealthy": 1, "desiredHealthy": desired}
    assert bool(alone(item).chosen()) == moves


def test_the_planner_counts_the_old_pod_while_both_run():
    def moves(make):
        nodes = node("dear", 1, zone="a"), node("cheap", 0.2, zone="a"), far_node()
        return Cluster(
            *nodes, *(make(f"web-{n}", on, affinity=apart(WEB, ZONE)) for n, on in enumerate(("dear", "far")))
        ).moves()

    assert (moves(replica), moves(deployed)) == ({"web-0": "cheap"}, {})


def test_no_more_pods_move_at_once_than_a_roll_out_would_replace():
    def at_once(surge):
        pods = (deployed(f"web-{n}", on) for n, on in enumerate(["dear"] * 4 + ["cheap", "far"]))
        strategy = {"rollingUpdate": {"maxSurge": surge}}
        cluster = Cluster(
            node("dear", 1), node("cheap", 0.2), far_node(), *pods, deployment(replicas=6, strategy=strategy)
        )
        return len(cluster.chosen(Limits(0, 20, 20, 3)))

    assert [at_once(surge) for surge in (1, 2, 5)] == [1, 2, 3]


def test_a_move_whose_new_pod_starts_first_costs_a_quarter():
    planning, _ = alone().planned()
    wasted = planning.wait({}, 0.3 * 3600, 3600.0)  # It saves 0.8 an hour, and a typical node costs 1.
    assert planning.due() == set()
    planning.wait(wasted, 0.02 * 3600, 3600.0)
    assert planning.due() == {"dear"}


def test_a_released_pod_is_still_its_workloads():
    released = deployed("web-0", "dear", labels=WEB | {RELEASED: "abc"})
    released["metadata"]["ownerReferences"][0]["controller"] = False
    (pod,) = Cluster(released).view.facts(Reading()).pods
    assert (pod.owner, pod.deployed) == ("default/ReplicaSet/web", True)


@pytest.mark.parametrize(
    ("drivers", "moves"), [(None, True), ({"disk": 2}, True), ({"disk": 1}, False), ({}, False)]
)
def test_a_move_keeps_within_the_targets_attach_limit(drivers, moves):
    other = volume() | {"metadata": {"name": "other"}}
    other["spec"]["claimRef"]["name"] = "other"
    holder = replica(
        "pinned-0",
        "cheap",
        owner=None,
        volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "other"}}],
    )
    cluster = two_nodes(volume(), other, holder, kind="StatefulSet", volumes=CLAIM)
    if drivers is not None:
        listed = [{"name": name, "allocatable": {"count": count}} for name, count in drivers.items()]
        cluster.put({"kind": "CSINode", "metadata": {"name": "cheap"}, "spec": {"drivers": listed}})
    assert how(cluster) == [("cheap", False)] * moves


def test_a_workload_that_rests_keeps_its_place_in_the_plan_so_the_others_move():
    cluster = alone(deployed("api-0", "dear"))
    assert [move.pod.name for move in cluster.chosen(resting={"default/ReplicaSet/web"})] == ["default/api-0"]


def test_new_pods_are_sent_away_from_a_node_that_only_a_job_keeps():
    planning, plan = alone(
        replica("train-0", "dear", kind="Job"), replica("pinned-0", "cheap", owner=None)
    ).planned()
    assert (plan.moves, plan.cost_after, planning.marks()) == ((), 1.2, {"dear"})
    assert alone(replica("pinned-0", "dear", owner=None)).planned()[0].marks() == set()


def test_a_mark_does_not_keep_a_plan_that_has_become_a_poor_one():
    cheap = annotated(node("cheap", 0.1), {"podberth.io/repacking": "true"})
    cluster = Cluster(node("dear", 1), cheap, deployed("web-0", "dear"), deployed("api-0", "cheap"))
    assert cluster.moves() == {"web-0": "cheap"}


def test_an_argo_rollout_with_two_revisions_is_rolling():
    revisions = [
        replica(
            f"web-{n}",
            on,
            labels={"rollouts-pod-template-hash": name},
            owner=owned_by("ReplicaSet", f"web-{name}"),
        )
        for n, (on, name) in enumerate([("dear", "old"), ("far", "old"), ("far", "new")])
    ]
    assert "rolling out" in keeper(Cluster(node("dear", 1), node("cheap", 0.2), far_node(2), *revisions))


def test_the_healthy_old_pods_of_a_stuck_roll_out_stay():
    plan = planned_for("stuck-roll-out.json")
    assert (plan.moves, {each.rule for each in plan.staying_pods}) == ((), {"not-ready"})


def test_no_pod_goes_to_an_architecture_where_it_has_never_run():
    facts = Describer(read_snapshot(CASES / "two-architectures.json", Reading()), Reading()).cluster(2e9)
    architecture = {each.name: each.architecture for each in facts.nodes}
    assert set(architecture.values()) == {"amd64", "arm64"}
    assert "arm64" not in {architecture[move.target] for move in planned_for("two-architectures.json").moves}


def hungry():
    pods = [deployed(f"app{n}-0", on, cpu=0.1, memory="512Mi") for n, on in enumerate("aabbcc")]
    return Cluster(*(node(name, 1) for name in "abc"), *pods)


def test_a_cluster_that_has_lost_its_usage_packs_no_tighter():
    facts = hungry().view.facts(Reading(), usage_lost=True)
    plan = Planning(Moment(facts, PriceList()), Scope(schedulers=ADOPTED)).plan(Placer(rig.shipped_model()))
    assert (plan.moves, {each.kept_by for each in plan.staying_nodes}) == ((), {"its usage cannot be read"})
    assert len(hungry().moves()) == 4


@pytest.mark.parametrize("nodes", [dict.fromkeys("abc", 5), {"a": 5}], ids=["only nodes", "one node"])
def test_pods_with_no_sample_of_their_own_are_not_taken_as_idle(nodes):
    cluster = hungry()
    measure(cluster.view, nodes, {})
    assert cluster.moves() == {}
