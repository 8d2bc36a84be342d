"""Plans that choose the fleet: which nodes to start, and what they must pay for."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from podberth_model.cluster.offers import Starting, kind_name
from podberth_model.cluster.price_file import read_prices
from podberth_model.cluster.price_list import Size
from podberth_model.plan.moves import Limits
from podberth_scheduler.kube import objects
from podberth_scheduler.kube.karpenter import NodePool
from podberth_scheduler.repack.lessons import Lessons
from podberth_scheduler.repack.node_pools import is_full, kinds_of
from podberth_scheduler.state.describer import Reading
from podberth_scheduler.state.kinds import Kind, as_data, kinds_in
from podberth_sim.controlplane import owned_by
from tests.scheduler.recorder.tape import autoscaler_status
from tests.scheduler.repack.clusters import Cluster, annotated, deployed, node, replica

TYPE, CAPACITY, POOL = (
    "node.kubernetes.io/instance-type",
    "karpenter.sh/capacity-type",
    "karpenter.sh/nodepool",
)
SIZES = {"large": (16, 1.0), "medium": (8, 0.55), "small": (4, 0.1)}
UNNEEDED = [{"key": "DeletionCandidateOfClusterAutoscaler", "value": "1", "effect": "PreferNoSchedule"}]


def of_kind(name, size, *, labels=None, price=None, **fields):
    cores, usual = SIZES[size]
    labels = {TYPE: size, POOL: "main"} | (labels or {})
    return node(name, price or usual, cpu=cores, memory=f"{4 * cores}Gi", labels=labels, **fields)


def kind(size, **fields):
    return Kind.of(msgspec.convert(of_kind(size, size, **fields), objects.Node), size)


def singles(count, on="dear", cpu=3, **fields):
    return [deployed(f"{on}{n}-0", on, cpu=cpu, **fields) for n in range(count)]


def daemon(on, cpu, kind="DaemonSet"):
    return replica(f"agent-{on}", on, cpu=cpu, owner=owned_by(kind, "agent"))


def started(cluster, **options):
    report = cluster.report(**options)
    return report["hourly_cost_after"], [each["instance_type"] for each in report["started_nodes"]]


def test_a_large_dear_node_is_split_over_five_small_ones_that_are_empty():
    nodes = of_kind("dear", "large"), *(of_kind(f"small-{n}", "small") for n in range(5))
    assert started(Cluster(*nodes, *singles(5))) == (0.5, [])


def test_a_well_filled_node_that_the_autoscaler_bought_at_a_peak_is_replaced_by_several():
    cluster = Cluster(of_kind("dear", "large"), *singles(5))
    assert started(cluster, kinds=[kind("small"), kind("medium")]) == (0.5, ["small"] * 5)
    assert started(cluster, kinds=[kind("small")], starting=Starting(allowed=False)) == (1, [])


def test_several_nodes_are_replaced_by_one():
    nodes = [of_kind(f"n{n}", "small", price=0.4) for n in range(4)]
    pods = (pod for n in range(4) for pod in singles(1, f"n{n}"))
    assert started(Cluster(*nodes, *pods), kinds=[kind("large")]) == (1, ["large"])


def test_nothing_is_started_where_no_autoscaler_was_seen_unless_the_operator_says_so():
    nodes = of_kind("dear", "large"), of_kind("small", "small")
    for each in nodes:
        del each["metadata"]["labels"][POOL]
    cluster = Cluster(*nodes, *singles(2), *singles(1, "small"))
    assert started(cluster) == (1, [])
    assert started(cluster, starting=Starting(allowed=True)) == (0.3, ["small"] * 2)


@pytest.mark.parametrize(("most", "cost"), [(2, 1), (3, 0.3)])
def test_a_group_does_not_pass_its_maximum(most, cost):
    nodes = of_kind("dear", "large"), of_kind("small", "small")
    for each in nodes:
        del each["metadata"]["labels"][POOL]
        annotated(each, {"cluster-autoscaler.kwok.nodegroup/name": each["metadata"]["name"]})
    status = autoscaler_status({"dear": (1, 0), "small": (1, 0)}, maxSize=most)
    assert started(Cluster(*nodes, status, *singles(2), *singles(1, "small")))[0] == cost


@pytest.mark.parametrize(("cores", "kinds"), [(0.5, ["small"] * 2), (1.5, ["medium"])])
def test_a_new_node_has_less_room_by_what_the_daemon_sets_take(cores, kinds):
    cluster = Cluster(of_kind("dear", "large"), daemon("dear", cores), *singles(2))
    assert started(cluster, kinds=[kind("small"), kind("medium")])[1] == kinds


def test_use_that_would_make_a_small_node_hot_rules_that_kind_out():
    cluster = Cluster(of_kind("dear", "large"), *singles(1, cpu=1))
    cluster.measure({"dear0-0": 3.5})
    assert started(cluster, kinds=[kind("small"), kind("medium")])[1] == ["medium"]


@pytest.mark.parametrize(("least", "kinds"), [(0, {"small"}), (1, {"small", "medium"})])
def test_a_purchase_keeps_the_floor(least, kinds):
    pods = [deployed(f"web-{n}", "dear", cpu=3.5) for n in range(4)]
    offered = [kind("small", labels={CAPACITY: "spot"}), kind("medium")]
    assert (
        set(started(Cluster(of_kind("dear", "large"), *pods), kinds=offered, min_on_demand=least)[1]) == kinds
    )


def test_a_kind_with_a_taint_or_of_another_architecture_takes_no_pod():
    amd, arm = ({"kubernetes.io/arch": name} for name in ("amd64", "arm64"))
    offered = [
        kind("small", labels=arm),
        kind("medium", labels=amd, taints=[{"key": "gpu", "effect": "NoSchedule"}]),
    ]
    assert started(Cluster(of_kind("dear", "large", labels=amd), *singles(1)), kinds=offered) == (1, [])


@pytest.mark.parametrize(("peak", "size"), [(0, "small"), (0.5, "medium")])
def test_room_is_bought_for_the_peak_that_is_coming(peak, size):
    offered = [kind("small"), kind("medium", price=0.12)]
    cluster = Cluster(of_kind("dear", "large"), *singles(1))
    assert started(cluster, kinds=offered, terms={"peak": peak})[1] == [size]


def test_the_nodes_and_the_cost_in_flight_are_limited():
    nodes = [of_kind(f"n{n}", "large") for n in range(6)]
    cluster = Cluster(*nodes, *(pod for n in range(6) for pod in singles(5, f"n{n}")))
    counts = [
        len(started(cluster, kinds=[kind("small")], terms=terms)[1])
        for terms in (None, {"most_started": 7}, {"started_share": 0.26})
    ]
    assert counts == [30, 5, 15]


def test_a_purchase_waits_until_the_waste_has_paid_for_its_moves_and_the_overlap():
    cluster = Cluster(of_kind("dear", "large"), *singles(5))

    def is_due(hours):
        planning, _ = cluster.planned(kinds=[kind("small")], terms={"patience": 3600})
        planning.wait({}, 3600 * hours, 3600)
        return planning.commit() is not None

    # Five moves at a quarter of the patience, and a quarter of an hour of the new nodes.
    hours = (5 * 0.25 * 1 + 0.25 * 0.5) / 0.5
    assert (is_due(hours - 0.1), is_due(hours + 0.1)) == (False, True)


def committed(cluster, **options):
    planning, plan = cluster.planned(**options)
    planning.wait({}, 0, 0)
    return planning, plan, planning.commit()


def test_no_pod_moves_before_all_the_nodes_have_come_and_then_the_plan_is_carried_through():
    cluster = Cluster(
        of_kind("dear", "large"), *singles(5), of_kind("cheap", "small"), *singles(1, "cheap", cpu=1)
    )
    planning, _, commitment = committed(cluster, kinds=[kind("small")])
    assert (commitment.sources, len(commitment.started), planning.choose(Limits())) == ({"dear"}, 4, [])

    cluster.put(*(of_kind(each.node.name, "small") for each in commitment.started))
    planning, plan, _ = committed(cluster, commitment=commitment)
    assert (planning.carrying, plan.emptied_nodes, plan.cost_after) == (True, ("dear",), pytest.approx(0.5))
    assert {move.pod.uid: move.target for move in planning.choose(Limits())} == commitment.targets


def test_a_plan_that_no_longer_holds_is_dropped_whole():
    cluster = Cluster(of_kind("dear", "large"), *singles(5))
    commitment = committed(cluster, kinds=[kind("small")])[2]
    cluster.put(
        *(of_kind(each.node.name, "small") for each in commitment.started),
        replica("job-0", "dear", kind="Job"),
    )
    planning, plan, _ = committed(cluster, commitment=commitment)
    assert (planning.carrying, plan.moves) == (False, ())


def test_a_placeholder_is_no_work():
    notes = {"karpenter.sh/do-not-disrupt": "true"}
    fields = {"labels": {"podberth.io/placeholder": "x"}, "owner": None, "notes": notes, "cpu": "1m"}
    report = Cluster(
        of_kind("new", "small"), replica("held-0", "new", **fields), replica("asks-0", None, **fields)
    ).report()
    assert (report["hourly_cost_before"], report["staying_pods"]) == (0, [])


def test_an_empty_node_with_cluster_autoscalers_soft_taint_is_room_like_any_other():
    assert Cluster(node("dear", 1), node("cheap", 0.1, taints=UNNEEDED), *singles(1)).moves() == {
        "dear0-0": "cheap"
    }


def test_a_node_that_keeps_only_a_static_pod_counts_as_gone():
    cluster = Cluster(node("dear", 1), node("cheap", 0.1), daemon("dear", 0.1, "Node"), *singles(1))
    assert cluster.report()["emptied_nodes"] == ["dear"]


def test_the_room_that_an_autoscalers_drain_counts_on_is_left_to_it():
    taints = [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]
    items = of_kind("dear", "medium"), of_kind("replacement", "small"), *singles(1)
    assert Cluster(*items).moves(starting=Starting(False)) == {"dear0-0": "replacement"}
    drained = of_kind("old", "medium", taints=taints), *singles(1, "old")
    assert Cluster(*items, *drained).moves(starting=Starting(False)) == {}


@given(
    st.lists(
        st.tuples(st.sampled_from(list(SIZES)), st.lists(st.integers(1, 6), max_size=2)),
        min_size=1,
        max_size=9,
    ),
    st.lists(st.sampled_from(list(SIZES)), unique=True),
)
def test_a_plan_costs_what_its_nodes_cost_and_its_moves_can_all_be_made(shape, offered):
    nodes = {f"n{n}": size for n, (size, _) in enumerate(shape)}
    pods = {
        f"p{n}x{m}-0": (f"n{n}", half / 2)
        for n, (_, halves) in enumerate(shape)
        for m, half in enumerate(halves)
    }
    pods = {name: (on, cpu) for name, (on, cpu) in pods.items() if cpu <= SIZES[nodes[on]][0] / 2}
    cluster = Cluster(
        *(of_kind(*each) for each in nodes.items()),
        *(deployed(name, on, cpu=cpu) for name, (on, cpu) in pods.items()),
    )
    _, plan = cluster.planned(kinds=[kind(size) for size in offered])
    nodes |= {each.node.name: each.node.instance_type for each in plan.started_nodes}
    waiting = {move.pod.name.partition("/")[2]: move.target for move in plan.moves}

    def fits(name):
        there = sum(cpu for on, cpu in pods.values() if on == waiting[name])
        return there + pods[name][1] <= SIZES[nodes[waiting[name]]][0]

    while name := next(filter(fits, waiting), None):
        pods[name] = waiting.pop(name), pods[name][1]
    used = {on for on, _ in pods.values()}
    assert (waiting, used >= {each.node.name for each in plan.started_nodes}) == ({}, True)
    assert plan.cost_after == pytest.approx(sum(SIZES[nodes[name]][1] for name in used))
    assert plan.cost_after < plan.cost_before or not plan.moves


def pool_of(*requirements, **spec):
    listed = [{"key": key, "operator": operator, "values": values} for key, operator, *values in requirements]
    item = {"metadata": {"name": "main"}, "spec": {"template": {"spec": {"requirements": listed}}, **spec}}
    return msgspec.convert(item | {"status": {"resources": {"cpu": "16"}}}, NodePool)


@pytest.mark.parametrize(
    ("requirements", "found"),
    [
        ([], {"m5.large on-demand", "m7g.large on-demand", "c4.large on-demand"}),
        ([(CAPACITY, "In", "spot")], {"m5.large spot"}),
        ([("kubernetes.io/arch", "In", "arm64")], {"m7g.large on-demand"}),
        (
            [("karpenter.k8s.aws/instance-generation", "Gte", "5"), (TYPE, "NotIn", "m7g.large")],
            {"m5.large on-demand"},
        ),
        ([("karpenter.k8s.aws/instance-hypervisor", "In", "nitro", "xen")], set()),
        ([("karpenter.k8s.aws/instance-hypervisor", "In", "nitro")], set()),
    ],
)
def test_a_node_pool_offers_what_it_allows_and_the_price_file_describes(tmp_path, requirements, found):
    rows = (
        "m5.large,on-demand,0.1,2,8",
        "m5.large,spot,0.04,2,8",
        "m7g.large,on-demand,0.08,2,8",
        "c4.large,on-demand,0.1,2,3.75",
        "r5.large,,0.13,,",
    )
    (path := tmp_path / "prices.csv").write_text(
        "\n".join(["instance_type,capacity_type,hourly_price,cpu,memory_gib", *rows])
    )
    prices = read_prices(path)
    assert Size("c4.large", 2, 3.75) in prices.sizes
    labels = [each.node.metadata.labels for each in kinds_of(pool_of(*requirements), prices, [])]
    assert {f"{each[TYPE]} {each[CAPACITY]}" for each in labels} == found


def test_a_node_pool_at_its_limit_or_of_a_fixed_size_starts_nothing():
    assert [
        is_full(pool_of(**spec))
        for spec in ({}, {"limits": {"cpu": 17}}, {"limits": {"cpu": "16"}}, {"replicas": 3})
    ] == [False, False, True, True]


def test_remembered_kinds_read_back_without_what_was_their_nodes_own_and_a_garbled_list_is_ignored():
    stored = as_data("repack", [kind("small", taints=[*UNNEEDED, {"key": "team", "effect": "NoSchedule"}])])
    (found,) = kinds_in(stored, "repack")
    assert (
        [each.key for each in found.node.spec.taints],
        objects.HOSTNAME in found.node.metadata.labels,
    ) == (["team"], False)
    assert kinds_in({"data": {"repack": "[{"}}, "repack") == kinds_in(None, "repack") == []


def test_a_kind_that_did_not_come_rests_longer_than_all_purchases_and_longer_each_time():
    lessons, cluster = (
        Lessons(start_timeout=600, removal_timeout=3600),
        Cluster(of_kind("dear", "large"), *singles(1)),
    )
    name = kind_name(cluster.view.facts(Reading(), kinds=[kind("small")]).templates[0])
    lessons.withdrawn([name], 0)
    assert [(lessons.may_buy(now), name in lessons.resting(now)) for now in (599, 601, 3601)] == [
        (False, True),
        (True, True),
        (True, False),
    ]
    offered = [kind("small"), kind("medium")]
    assert started(cluster, kinds=offered, starting=Starting(resting=lessons.resting(601)))[1] == ["medium"]
    lessons.withdrawn([name], 4000)
    assert (lessons.may_buy(5199), lessons.may_buy(5201)) == (False, True)


def test_an_emptied_node_that_stays_is_fixed_and_stops_further_purchases():
    lessons = Lessons(start_timeout=600, removal_timeout=3600)
    facts = Cluster(of_kind("dear", "large"), of_kind("held", "small")).view.facts(Reading())
    lessons.carried_through({"dear"})
    found = [lessons.watch(facts._replace(time=now), {"held"}) for now in (0, 3599, 3600, 3700)]
    assert found == [[], [], ["dear"], []]
    assert ([bool(each.kept) for each in lessons.applied(facts).nodes], lessons.may_buy(7200)) == (
        [True, False],
        False,
    )
