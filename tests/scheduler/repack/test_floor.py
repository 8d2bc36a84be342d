"""Neither a move nor a placement concentrates a workload, or trades what its owner has stated."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podberth_model.plan.moves import Limits
from podberth_scheduler.repack.beginnings import LASTS_SECONDS, Beginnings
from podberth_sim.controlplane import owned_by
from tests.scheduler import rig
from tests.scheduler.repack.clusters import Cluster, annotated, deployed, name_of, node, replica
from tests.scheduler.repack.test_planning import WEB, far_node, two_nodes
from tests.scheduler.rig import HOSTNAME, REQUIRED, ZONE, Rig, prefers_nodes, prefers_pods, spread_over

CAPACITY, ARCH = "karpenter.sh/capacity-type", "kubernetes.io/arch"
SPOT = {CAPACITY: "spot"}


def after(cluster, places, **scope):
    moves = cluster.moves(**scope)
    return [moves.get(f"web-{n}", on) for n, on in enumerate(places)]


@pytest.mark.parametrize(
    ("fields", "nodes_after"),
    [
        ({}, 2),
        ({"topologySpreadConstraints": spread_over(ZONE, WEB)}, 3),
        ({"affinity": prefers_pods(WEB, weight=-100)}, 3),
    ],
)
def test_three_zones_replicas_are_not_gathered_on_one_spot_node(fields, nodes_after):
    nodes = *(node(zone, 1, zone=zone) for zone in "abc"), node("spot", 0.1, zone="a", labels=SPOT)
    places = after(
        Cluster(*nodes, *(deployed(f"web-{n}", on, **fields) for n, on in enumerate("abc"))), "abc"
    )
    assert ("spot" in places, len(set(places)), len({each.replace("spot", "a") for each in places})) == (
        True,
        nodes_after,
        nodes_after,
    )


@pytest.mark.parametrize(
    ("fields", "minimum", "on_demand"),
    [({}, 0, 0), ({}, 1, 1), ({}, 2, 2), ({}, 9, 3), ({"affinity": prefers_nodes(CAPACITY, "spot")}, 2, 0)],
)
def test_a_workload_keeps_its_on_demand_replicas_up_to_the_minimum_unless_it_prefers_spot(
    fields, minimum, on_demand
):
    nodes = *(node(name, 1, cpu=1) for name in "abc"), *(node(name, 0.1, labels=SPOT) for name in "xy")
    cluster = Cluster(*nodes, *(deployed(f"web-{n}", on, **fields) for n, on in enumerate("abc")))
    assert sum(on in "abc" for on in after(cluster, "abc", min_on_demand=minimum)) == on_demand


def test_a_workload_moves_to_an_architecture_only_if_it_runs_there_or_selects_it():
    def target(*more, **fields):
        nodes = node("dear", 1, labels={ARCH: "amd64"}), node("cheap", 0.2, labels={ARCH: "arm64"})
        other = node("other", 0, cpu=1, labels={ARCH: "arm64"})
        return Cluster(*nodes, other, deployed("web-0", "dear", cpu=2, **fields), *more).moves().get("web-0")

    either = {
        "nodeSelectorTerms": [
            {"matchExpressions": [{"key": ARCH, "operator": "In", "values": ["amd64", "arm64"]}]}
        ]
    }
    assert target() is None
    assert (
        target(affinity={"nodeAffinity": {REQUIRED: either}}) == target(deployed("web-1", "other")) == "cheap"
    )


@pytest.mark.parametrize(
    "stated",
    [
        {"topologySpreadConstraints": spread_over(HOSTNAME, WEB, maxSkew=3)},
        {"affinity": prefers_pods(WEB, weight=-1)},
    ],
)
def test_a_move_trades_no_stated_preference_even_for_a_ninth_replica(stated):
    def nodes_in_use(fields):
        names = [f"n{n}" for n in range(12)]
        pods = (deployed(f"web-{n}", on, **fields) for n, on in enumerate(names))
        return len(set(after(Cluster(*(node(name, 1) for name in names), *pods), names)))

    assert (nodes_in_use({}) < 12, nodes_in_use(stated)) == (True, 12)


def test_a_move_trades_no_other_pods_preference():
    shy = replica("shy-0", "cheap", owner=None, affinity=prefers_pods({"app": "api"}, weight=-1))
    assert "api-0" not in Cluster(node("dear", 1), node("cheap", 0.2), deployed("api-0", "dear"), shy).moves()
    assert two_nodes(shy).moves() == {"web-0": "cheap"}


def test_a_workloads_own_moves_do_not_raise_its_floor():
    nodes = node("dear", 1, zone="a"), node("cheap", 0.2, zone="b")
    cluster, beginnings = Cluster(*nodes, deployed("web-0", "dear"), deployed("web-1", "dear")), Beginnings()
    assert cluster.moves() == {"web-0": "cheap", "web-1": "cheap"}
    beginnings.note(cluster.planning(), "default/ReplicaSet/web", 0)
    cluster.put(deployed("web-0", "cheap"))
    assert cluster.moves(began_as=beginnings.spreads(1)) == {"web-1": "cheap"}
    assert cluster.moves(began_as=beginnings.spreads(LASTS_SECONDS)) == cluster.moves() == {}
    beginnings.note(Cluster(*nodes, deployed("web-0", "dear")).planning(), "default/ReplicaSet/web", 0)
    assert cluster.moves(began_as=beginnings.spreads(1)) == {}  # It has been scaled out since.


def test_a_scale_in_is_steered_only_to_pods_that_the_floor_can_spare():
    pods = (deployed(f"web-{n}", on) for n, on in enumerate(["dear", "dear", "far"]))
    planning, plan = Cluster(node("dear", 1), node("cheap", 0.2), far_node(), *pods).planned()
    assert (len(plan.moves), len(planning.first_to_go({"dear"}))) == (2, 1)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.sampled_from([0.1, 0.4, 1]), st.sampled_from("ab"), st.booleans()),
        min_size=3,
        max_size=6,
    ),
    st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=4), min_size=1, max_size=3),
    st.integers(1, 2),
    st.randoms(use_true_random=False),
)
def test_no_workload_falls_under_its_floor_whichever_moves_succeed(kinds, apps, minimum, random):
    cluster = Cluster(
        *(
            node(str(n), price, zone=zone, labels=SPOT if spot else {})
            for n, (price, zone, spot) in enumerate(kinds)
        )
    )
    places = {
        f"app{app}-{n}": on % len(kinds) for app, nodes in enumerate(apps) for n, on in enumerate(nodes)
    }

    def floors():
        for app in range(len(apps)):
            on = [place for name, place in places.items() if name.startswith(f"app{app}")]
            yield from (min(len(set(on)), 2), min(len({kinds[each][1] for each in on}), 2))
            yield min(sum(not kinds[each][2] for each in on), minimum)

    first = list(floors())
    for _ in range(6):
        cluster.put(*(deployed(name, str(on), cpu=0.5) for name, on in places.items()))
        for move in cluster.chosen(Limits(0, 20, 20, 3), min_on_demand=minimum):
            if random.random() < 0.7:
                places[name_of(move)] = int(move.target)
        assert all(now >= before for now, before in zip(floors(), first, strict=True))


def new_pod(name, *, on=None, revision="new", **fields):
    labels = WEB | {"pod-template-hash": revision}
    return rig.pod(name, on=on, labels=labels, owner=owned_by("ReplicaSet", f"web-{revision}"), **fields)


def market(*items, **flags):
    """The spot nodes are in use and nearly free, so the network wants every pod there."""
    spot = [
        node(name, 0.01, zone=zone, labels=SPOT) for name, zone in (("s1", "a"), ("s2", "b"), ("s3", "c"))
    ]
    kept = [rig.pod(f"kept-{n}", on=f"s{n}") for n in (1, 2, 3)]
    return Rig(*spot, *kept, node("firm-1", 5, zone="a"), node("firm-2", 5, zone="a"), *items, **flags)


def firm_ones(cluster, count, **fields):
    return sum(cluster.favourite(new_pod(f"new-{n}", **fields)).startswith("firm") for n in range(count))


@pytest.mark.parametrize("fields", [{}, {"affinity": prefers_pods(WEB, weight=-1, namespaces=["other"])}])
@pytest.mark.parametrize(("had", "minimum", "kept"), [(0, 1, 0), (2, 0, 0), (2, 1, 1), (2, 2, 2), (1, 2, 1)])
def test_a_roll_out_keeps_the_on_demand_replicas(had, minimum, kept, fields):
    old = [new_pod(f"old-{n}", on=on, revision="old") for n, on in enumerate(["firm-1"] * had + ["s1"])]
    assert firm_ones(market(*old, min_on_demand=minimum), 3, **fields) == kept


def test_a_pod_that_was_gone_before_its_replacement_came_still_counts():
    cluster = market(old := new_pod("old", on="firm-1"))
    cluster.delete(old)
    assert firm_ones(cluster, 2) == 1


def test_a_workload_that_prefers_spot_or_is_offered_nothing_else_goes_there():
    cluster = market(new_pod("old", on="firm-1", revision="old"))
    assert firm_ones(cluster, 2, affinity=prefers_nodes(CAPACITY, "spot")) == 0
    assert cluster.favourite(new_pod("cornered"), ["s1", "s2"]) in ("s1", "s2")


def test_replicas_whose_own_constraint_ends_the_default_spreading_still_get_two_nodes_and_zones():
    loose = spread_over(HOSTNAME, WEB, when="DoNotSchedule", maxSkew=9)
    cluster = market(node("s4", 0.01, zone="a", labels=SPOT), new_pod("first", on="s1"))
    assert cluster.favourite(new_pod("second", topologySpreadConstraints=loose)) in ("s2", "s3")


def test_a_new_pod_stays_on_its_workloads_architecture():
    nodes = (
        node("amd", 5, labels={ARCH: "amd64"}),
        node("amd-2", 5, labels={ARCH: "amd64"}),
        node("arm", 0.1, labels={ARCH: "arm64"}),
    )
    cluster = Rig(*nodes, rig.pod("kept", on="arm"))
    assert cluster.favourite(rig.pod("stranger")) == "arm"
    cluster.put(new_pod("first", on="amd"))
    assert cluster.favourite(new_pod("second")) == "amd-2"


def test_a_ninth_replica_gets_what_it_prefers_though_that_is_dearer_and_crowded():
    nodes = [
        node(f"{zone}{n}", price, zone=zone, cpu=64) for zone, price in (("a", 5), ("b", 0.1)) for n in (1, 2)
    ]
    cluster = Rig(*nodes, *(rig.pod(f"kept-{n}", on=f"b{n}") for n in (1, 2)))
    zones = Counter(
        cluster.favourite(new_pod(f"new-{n}", affinity=prefers_nodes(ZONE, "a")))[0] for n in range(20)
    )
    assert zones == {"a": 20}


def test_a_mark_turns_new_pods_away_unless_they_prefer_the_node_or_have_no_other():
    cluster = market(
        *(annotated(node(f"s{n}", 0.01, labels=SPOT), {"podberth.io/repacking": "true"}) for n in (1, 2))
    )
    assert cluster.favourite(rig.pod("plain")) == "s3"
    assert cluster.favourite(rig.pod("fond", affinity=prefers_nodes(HOSTNAME, "s1"))) == "s1"
    assert cluster.favourite(rig.pod("cornered"), ["s1", "s2"]) in ("s1", "s2")
