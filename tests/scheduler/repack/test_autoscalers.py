"""Which nodes something would really remove, and what the autoscalers' annotations mean."""

import time

import pytest

from podberth_scheduler.kube.selectors import parse_selector
from podberth_sim.lab.controlplane.objects import timestamp
from tests.scheduler.recorder.tape import autoscaler_status
from tests.scheduler.repack.clusters import READY, Cluster, annotated, deployed, node, replica

AUTOSCALER, DO_NOT_DISRUPT = "cluster-autoscaler.kubernetes.io", "karpenter.sh/do-not-disrupt"
KARPENTER = {"karpenter.sh/nodepool": "main"}


def plan_for(dear, *more, cheap=None, **scope):
    """Return the bill after the plan, and what keeps the first node. Each of the two has a workload's pod."""
    cheap = cheap or node("cheap", 0.2)
    pods = (deployed(f"app{n}-0", each["metadata"]["name"]) for n, each in enumerate((dear, cheap)))
    report = Cluster(dear, cheap, *pods, *more).report(**scope)
    return report["hourly_cost_after"], report["staying_nodes"][0]["kept_by"]


def test_a_control_plane_node_is_filled_and_never_emptied():
    dear = node("dear", 1, labels={"node-role.kubernetes.io/control-plane": ""})
    assert plan_for(dear) == (1, "it runs the control plane")


def test_a_node_beside_karpenters_is_fixed():
    assert plan_for(node("dear", 1), cheap=node("cheap", 0.2, labels=KARPENTER)) == (
        1,
        "no autoscaler manages it",
    )


def test_a_selector_names_fixed_nodes():
    dear = node("dear", 1, labels={"pool": "reserved"})
    assert plan_for(dear, fixed_nodes=parse_selector("pool=reserved")) == (1, "--fixed-nodes selects it")


def test_an_empty_fixed_node_is_paid_for_and_is_filled_before_a_cheaper_one():
    nodes = (
        node("fixed", 1),
        *(node(name, price, labels=KARPENTER) for name, price in (("a", 0.4), ("b", 0.4), ("spot", 0.1))),
    )
    cluster = Cluster(*nodes, deployed("web-0", "a"), deployed("api-0", "b"))
    report = cluster.report()
    assert (report["hourly_cost_before"], report["hourly_cost_after"]) == (1.8, 1)
    assert cluster.moves() == {"web-0": "fixed", "api-0": "fixed"}


@pytest.mark.parametrize(
    ("group", "dear"),
    [
        (
            "eks-big-0ac2f1b7-1c0e-4a55-9d4e-3f6d1a2b3c4d",
            node("dear", 1, labels={"eks.amazonaws.com/nodegroup": "big"}),
        ),
        (
            "https://example.invalid/instanceGroups/gke-prod-big-1a2b3c4d-grp",
            node("gke-prod-big-1a2b3c4d-x7k2", 1),
        ),
        ("aks-big-12345678-vmss", node("aks-big-12345678-vmss000003", 1)),
        ("big.example.invalid", node("dear", 1, labels={"kops.k8s.io/instancegroup": "big"})),
        (
            "MachineDeployment/default/big",
            annotated(node("dear", 1), {"cluster.x-k8s.io/owner-name": "big-x7k2p"}),
        ),
        ("big", annotated(node("dear", 1), {"cluster-autoscaler.kwok.nodegroup/name": "big"})),
    ],
)
def test_a_group_at_its_minimum_size_keeps_its_nodes(group, dear):
    at_minimum, above = (
        plan_for(dear, autoscaler_status({group: (1, least), "other": (1, 0)})) for least in (1, 0)
    )
    assert (at_minimum, above[0]) == ((1, "its node group keeps at least 1 nodes"), 0.2)


@pytest.mark.parametrize("least", [0, 2, 3, 4])
def test_groups_that_no_node_is_matched_with_still_shrink_only_to_their_minimum(least):
    items = [each for n in range(4) for each in (node(f"n{n}", 1), deployed(f"app{n}-0", f"n{n}"))]
    report = Cluster(*items, autoscaler_status({"unknown": (4, least)})).report()
    assert report["hourly_cost_after"] == max(least, 1)


def test_with_no_sign_of_an_autoscaler_empty_workers_are_assumed_to_go_and_it_says_so():
    def assumed(**fields):
        return " ".join(Cluster(node("a", 1, **fields), replica("web-0", "a")).report()["assumptions"])

    assert plan_for(node("dear", 1))[0] == 0.2
    assert ["No autoscaler was seen" in each for each in (assumed(), assumed(labels=KARPENTER))] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("value", "age", "stays"),
    [
        ("true", 10**6, True),
        ("30m", 1700, True),
        ("30m", 1900, False),
        ("1h0.5m", 3620, True),
        ("30m", None, True),
        *((value, 0, False) for value in ("false", "True", "", "1d", "30", "-5m", "0s")),
    ],
)
def test_do_not_disrupt_holds_as_long_as_it_does_for_karpenter(value, age, stays):
    status = READY | ({} if age is None else {"startTime": timestamp(time.time() - age)})
    pods = [replica(f"api-{n}", "dear", notes={DO_NOT_DISRUPT: value}, status=status) for n in range(2)]
    assert plan_for(node("dear", 1), *pods, replica("kept-0", "cheap", owner=None))[0] == (
        1.2 if stays else 0.2
    )


@pytest.mark.parametrize(
    ("notes", "labels", "groups", "stays"),
    [
        ({DO_NOT_DISRUPT: "true"}, KARPENTER, None, True),
        ({DO_NOT_DISRUPT: "30m"}, KARPENTER, None, False),
        ({f"{AUTOSCALER}/scale-down-disabled": "true"}, KARPENTER, None, False),
        ({f"{AUTOSCALER}/scale-down-disabled": "true"}, {}, {"all": (2, 0)}, True),
        ({DO_NOT_DISRUPT: "true"}, {}, {"all": (2, 0)}, False),
    ],
)
def test_only_its_own_autoscalers_annotation_keeps_a_node(notes, labels, groups, stays):
    more = [autoscaler_status(groups)] if groups else []
    dear, cheap = annotated(node("dear", 1, labels=labels), notes), node("cheap", 0.2, labels=labels)
    assert plan_for(dear, *more, cheap=cheap)[0] == (1 if stays else 0.2)


@pytest.mark.parametrize(
    "notes", [{f"{AUTOSCALER}/daemonset-pod": "true"}, {"kubernetes.io/config.mirror": "x"}]
)
def test_a_pod_that_is_marked_as_going_with_its_node_does_not_keep_it(notes):
    assert plan_for(node("dear", 1), replica("agent-0", "dear", owner=None, notes=notes))[0] == 0.2
