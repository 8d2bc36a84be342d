"""Where a node's price comes from, and what may not change a decision."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podberth_model.cluster.price_file import read_prices
from podberth_model.cluster.price_list import CAPACITY_TYPE, INSTANCE_TYPE, REGION, NodePrice
from podberth_model.placement.cluster import Cluster
from tests.model.builders import Use, add_node, pod, ranked, record_usage

PRICES = """instance_type,capacity_type,region,hourly_price
m6i.large,on-demand,,0.096
m6i.large,spot,,0.03
m6i.large,on-demand,eu-west-1,0.107
c6i.large,,,0.085
"""
M6I = {INSTANCE_TYPE: "m6i.large"}


@pytest.fixture
def read(tmp_path):
    def read(text=PRICES, **options):
        (tmp_path / "prices.csv").write_text(text)
        return read_prices(tmp_path / "prices.csv", **options)

    return read


@pytest.mark.parametrize(
    ("labels", "annotation", "hourly"),
    [
        (M6I, None, 0.096),
        (M6I, "2.5", 2.5),
        (M6I, "0", 0),
        *((M6I, bad, 0.096) for bad in ("cheap", "-1", "nan", "inf", "")),
        (M6I | {REGION: "eu-west-1"}, None, 0.107),
        (M6I | {REGION: "us-east-1"}, None, 0.096),
        (M6I | {CAPACITY_TYPE: "reserved"}, None, 0.096),
        ({INSTANCE_TYPE: "C6i.Large", CAPACITY_TYPE: "spot"}, None, 0.085),
        ({INSTANCE_TYPE: "other"}, None, None),
    ],
)
def test_the_annotation_comes_first_and_then_the_most_specific_row(read, labels, annotation, hourly):
    assert read().of_node(labels, annotation).hourly == hourly


@pytest.mark.parametrize(
    "label",
    [
        {CAPACITY_TYPE: "spot"},
        {"eks.amazonaws.com/capacityType": "SPOT"},
        {"cloud.google.com/gke-spot": "true"},
        {"kubernetes.azure.com/scalesetpriority": "spot"},
        {"node-role.kubernetes.io/spot-worker": "true"},
        {"machine.openshift.io/interruptible-instance": ""},
        {"cluster.x-k8s.io/interruptible": ""},
        {"oci.oraclecloud.com/oke-is-preemptible": "true"},
        {"node.kubernetes.io/lifecycle": "Ec2Spot"},
    ],
)
def test_each_clouds_spot_label_counts_unless_spot_is_priced_as_on_demand(read, label):
    assert read().of_node(M6I | label) == NodePrice(0.03, spot=True)
    assert read(spot_as_on_demand=True).of_node(M6I | label) == NodePrice(0.096)


def test_a_file_from_a_spreadsheet_reads_like_the_clean_one(read):
    saved = "\ufeff" + PRICES.upper().replace(",", ";").replace("\n", "\r\n\r\n")
    assert read(saved) == read()


def test_estimates_take_the_scale_of_the_listed_prices_and_virtual_nodes_are_free():
    cluster = Cluster()
    add_node(cluster, "listed", 8, 32, price=NodePrice(100.0))
    add_node(cluster, "twice", 16, 64)
    add_node(cluster, "virtual", 1000, 4000, price=NodePrice(virtual=True))
    add_node(cluster, "empty", 8, 32, price=NodePrice(100.0))
    for name in ("listed", "twice", "virtual"):
        cluster.add_pod(name, pod(), name)
    assert cluster.summary().hourly_cost == pytest.approx(300)
    assert cluster.summary().estimated_prices == 1


def test_a_time_sliced_gpu_is_estimated_as_one(read):
    costs = []
    for gpus, labels in ((1, {}), (4, {"nvidia.com/gpu.replicas": "4"})):
        add_node(cluster := Cluster(), "a", gpus=gpus, price=read().of_node(labels))
        cluster.add_pod("p", pod(), "a")
        costs.append(cluster.summary().hourly_cost)
    assert costs[0] == costs[1]


SIZES = st.tuples(st.sampled_from([4, 8, 16, 64]), st.sampled_from([2, 4, 8]), st.sampled_from([0, 0, 0, 4]))
NODES = st.lists(st.tuples(SIZES, st.none() | st.floats(0.05, 9), st.booleans()), min_size=2, max_size=24)
PODS = st.lists(
    st.tuples(st.sampled_from([0, 0.25, 1, 3]), st.sampled_from([0, 1, 6]), st.sampled_from([0, 0, 0, 1])),
    min_size=8,
    max_size=30,
)


def rankings(nodes, pods, metered, *, unoffered=(), rate=1.0):
    """Places the pods in turn, and returns the order of the nodes for each."""
    cluster, found = Cluster(), []
    listed = {f"x{n}": each for n, each in enumerate(unoffered)}
    listed |= (offered := {f"n{n}": each for n, each in enumerate(nodes)})
    for name, ((cores, gib_a_core, gpus), hourly, spot) in listed.items():
        price = NodePrice(hourly and hourly * rate, spot)
        add_node(cluster, name, cores, cores * gib_a_core, gpus, price=price)
    for number, size in enumerate(pods):
        if metered and number % 4 == 0:
            record_usage(cluster, nodes=dict.fromkeys(listed, Use(300 * number, 2**30)), pods={})
        found.append(ranked(cluster, pod(*size), list(offered)))
        if found[-1]:
            cluster.add_pod(str(number), pod(*size), found[-1][0])
    return found


@settings(max_examples=60)
@given(NODES, PODS, st.booleans(), NODES, st.sampled_from([1, 100]))
def test_a_node_that_is_never_offered_changes_no_decision(nodes, pods, metered, others, times):
    others = [((cores * times, *size), *price) for (cores, *size), *price in others[:3]]
    assert rankings(nodes, pods, metered, unoffered=others) == rankings(nodes, pods, metered)


@settings(max_examples=60)
@given(NODES, PODS, st.booleans(), st.sampled_from([0.001, 0.92, 157.3, 25_000]))
def test_the_currency_changes_no_decision(nodes, pods, metered, rate):
    winners = ([each[:1] for each in rankings(nodes, pods, metered, rate=r)] for r in (rate, 1.0))
    assert next(winners) == next(winners)
