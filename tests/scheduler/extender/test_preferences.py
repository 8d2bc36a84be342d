"""tests/e2e/test_placement.py checks the same predictions against the real kube-scheduler."""

import pytest

from podberth_sim.controlplane import owned_by
from tests.scheduler.rig import (
    REQUIRED,
    ZONE,
    Rig,
    decoded,
    namespace,
    node,
    pod,
    pod_term,
    prefers_nodes,
    prefers_pods,
    service,
    soft_taint,
    spread_over,
)

WEB, DB = {"app": "web"}, {"app": "db"}


def cluster(*items):
    return Rig(node("a", zone="east"), node("b", zone="east"), node("c", zone="west"), *items)


def web(name, **fields):
    return pod(name, labels=WEB, **fields)


def terminating(item):
    item["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    return item


def liked(rig, item):
    cache, asked, rows = rig.cache, decoded(item), rig.cache.cluster.rows(list("abc"))
    rows = cache.cluster.narrow(
        cache.shape(asked),
        rows,
        cache.preferences.totals(asked, rows, cache.preferences.default_siblings(asked)),
        scored=True,
    )
    return "".join(map(rig.cache.cluster.name, rows))


AT_STAKE = {
    "preferred node affinity": ([], {"affinity": prefers_nodes(ZONE, "east")}, "ab"),
    "pod affinity": ([pod("db", on="b", labels=DB)], {"affinity": prefers_pods(DB)}, "b"),
    "pod anti-affinity by zone": (
        [web("old", on="b")],
        {"affinity": prefers_pods(WEB, ZONE, weight=-1)},
        "c",
    ),
    "affinity keeps to its namespace": (
        [pod("db", on="b", labels=DB, namespace="data")],
        {"affinity": prefers_pods(DB)},
        "abc",
    ),
    "affinity with a namespace selector": (
        [namespace("data", {"tier": "1"}), pod("db", on="b", labels=DB, namespace="data")],
        {"affinity": prefers_pods(DB, namespaceSelector={"matchLabels": {"tier": "1"}})},
        "b",
    ),
    "a running pod's anti-affinity": ([pod("shy", on="a", affinity=prefers_pods(WEB, weight=-5))], {}, "bc"),
    "a running pod's required affinity": (
        [pod("fond", on="a", affinity={"podAffinity": {REQUIRED: [pod_term(WEB, ZONE)]}})],
        {},
        "ab",
    ),
    "ScheduleAnyway": ([web("old", on="c")], {"topologySpreadConstraints": spread_over(ZONE, WEB)}, "ab"),
    "spreading ignores terminating pods": (
        [terminating(web("old", on="c"))],
        {"topologySpreadConstraints": spread_over(ZONE, WEB)},
        "abc",
    ),
    "spreading shuns a node without the key": (
        [node("c"), web("old", on="a")],
        {"topologySpreadConstraints": spread_over(ZONE, WEB)},
        "ab",
    ),
    "spreading ignores pods on nodes that the selector rules out": (
        [node("d", zone="west", labels={"kubernetes.io/os": "windows"}), web("old", on="d")],
        {"topologySpreadConstraints": spread_over(ZONE, WEB), "nodeSelector": {"kubernetes.io/os": "linux"}},
        "abc",
    ),
    "a PreferNoSchedule taint": ([node("b", taints=soft_taint())], {}, "ac"),
    "a taint outweighs affinity": (
        [node("c", zone="west", taints=soft_taint())],
        {"affinity": prefers_nodes(ZONE, "west")},
        "ab",
    ),
}
SPREAD_BY_DEFAULT = {
    **{
        f"a {kind}": (
            [web("old", on="a", owner=owned_by(kind, "web"))],
            {"owner": owned_by(kind, "web")},
            "c",
        )
        for kind in ("ReplicaSet", "StatefulSet", "ReplicationController")
    },
    "a Service": ([service("web", WEB), web("old", on="c")], {}, "ab"),
}
NOT_AT_STAKE = {
    "a Job": ([], {"owner": owned_by("Job", "train")}),
    "another namespace's Service": ([service("web", WEB, namespace="other")], {}),
    "a Service for other pods, or for none": ([service("db", DB), service("manual", None)], {}),
    "a running pod's term for other pods": ([pod("shy", on="a", affinity=prefers_pods(DB))], {}),
    "a running pod's term for its own namespace": (
        [pod("shy", on="a", namespace="other", affinity=prefers_pods(WEB))],
        {},
    ),
    "a tolerated taint": ([node("b", taints=soft_taint())], {"tolerations": [{"operator": "Exists"}]}),
    "a taint on a node that is not offered": ([node("d", taints=soft_taint())], {}),
    "a hard constraint, which ends default spreading": (
        [service("web", WEB)],
        {"topologySpreadConstraints": spread_over(ZONE, WEB, when="DoNotSchedule")},
    ),
}


@pytest.mark.parametrize(("items", "fields", "best"), AT_STAKE.values(), ids=AT_STAKE)
def test_with_a_preference_at_stake_all_nodes_pass_and_only_the_best_liked_score(items, fields, best):
    rig, item = cluster(*items), web("new", **fields)
    assert liked(rig, item) == best
    assert rig.filter(item, "abc") == list("abc")
    scores = rig.prioritize(item, "abc")
    assert max(scores.values()) == 10
    assert set(scores) <= set(best)


@pytest.mark.parametrize(("items", "fields", "best"), SPREAD_BY_DEFAULT.values(), ids=SPREAD_BY_DEFAULT)
def test_the_default_spreading_is_kept_in_one_call(items, fields, best):
    rig, item = cluster(*items), web("new", **fields)
    assert liked(rig, item) == best
    (winner,) = rig.filter(item, "abc")
    assert winner in best
    assert set(rig.prioritize(item, "abc")) <= set(best)


def test_a_replica_with_a_soft_taint_at_stake_is_left_to_scoring():
    rig, item = cluster(node("b", taints=soft_taint())), web("new", owner=owned_by("ReplicaSet", "web"))
    assert rig.filter(item, "abc") == list("abc")


@pytest.mark.parametrize(("items", "fields"), NOT_AT_STAKE.values(), ids=NOT_AT_STAKE)
def test_with_no_preference_at_stake_filter_decides(items, fields):
    assert len(cluster(*items).filter(web("new", **fields), "abc")) == 1


@pytest.mark.parametrize("cause", [service("web", WEB), pod("shy", on="a", affinity=prefers_pods(WEB))])
def test_a_preference_ends_with_the_object_that_caused_it(cause):
    rig = cluster(cause)
    rig.delete(cause)
    assert len(rig.filter(web("new"))) == 1


def test_a_change_of_node_labels_is_seen():
    rig, item = cluster(), web("new", affinity=prefers_nodes(ZONE, "west"))
    assert liked(rig, item) == "c"
    rig.put(node("a", zone="west"), node("c", zone="east"))
    assert liked(rig, item) == "a"


def test_assumed_replicas_count_as_siblings():
    rig = cluster()
    assert {rig.favourite(web(name, owner=owned_by("ReplicaSet", "web"))) for name in "xyz"} == set("abc")


def test_while_services_are_unknown_filter_drops_no_node():
    rig = cluster()
    rig.sync.knows_preferences = False
    assert rig.filter(web("new")) == list("abc")
