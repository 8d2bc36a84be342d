import pytest
from hypothesis import given
from hypothesis import strategies as st

from podberth_model.placement import cluster as cluster_module
from podberth_model.placement.cluster import Cluster, Resources
from tests.model.builders import GIB, Use, add_node, cluster_of, node_view, pod, record_usage

NODES = st.sampled_from("abc")
PODS = st.builds(
    pod, st.integers(0, 9), st.integers(0, 9), st.integers(0, 2), owner=st.sampled_from(["", "x", "y"])
)
EVENTS = st.one_of(
    st.tuples(st.just("node"), NODES, st.integers(0, 8)),
    st.tuples(st.just("no node"), NODES),
    st.tuples(st.just("pod"), st.sampled_from("pqrst"), PODS, NODES),
    st.tuples(st.just("no pod"), st.sampled_from("pqrst")),
)


@given(st.lists(EVENTS, max_size=40))
def test_totals_after_any_events_are_the_sum_of_the_pods(events):
    cluster, nodes, pods = Cluster(), set(), {}
    for kind, name, *rest in events:
        if kind == "node":
            add_node(cluster, name, gpus=rest[0])
            nodes.add(name)
        elif kind == "no node":
            cluster.remove_node(name)
            nodes.discard(name)
        elif kind == "pod":
            cluster.add_pod(name, *rest)
            pods[name] = rest
        else:
            cluster.remove_pod(name)
            pods.pop(name, None)
    assert cluster.summary().nodes == len(nodes)
    for name in nodes:
        here = [asked.requests for asked, home in pods.values() if home == name]
        totals = (sum(getattr(each, field) for each in here) for field in ("cpu", "memory", "gpus"))
        assert node_view(cluster, name).requested == Resources(*totals)


def test_daemon_pods_take_room_but_do_not_keep_a_node_in_use():
    cluster = cluster_of("a")
    cluster.add_pod("agent", pod(2, daemon=True), "a")
    assert (node_view(cluster, "a").requested.cpu, cluster.summary().nodes_in_use) == (2000, 0)


def test_a_new_pod_is_expected_to_use_what_its_owners_pods_use():
    cluster = cluster_of("a", "b")
    cluster.add_pod("old", pod(1, owner="web"), "a")
    record_usage(cluster, nodes={"a": Use(3000, GIB), "b": Use(0, 0)}, pods={"old": Use(3000, GIB)})
    cluster.add_pod("new", pod(1, owner="web"), "b")
    assert node_view(cluster, "b").use.cpu == 3000
    cluster.add_pod("stranger", pod(2, owner="other"), "b")
    assert node_view(cluster, "b").use.cpu == 5000


def test_an_owners_history_outlives_its_pods():
    cluster = cluster_of("a")
    cluster.add_pod("run-1", pod(1, owner="nightly"), "a")
    for cpu in (2000, 4000):
        record_usage(cluster, nodes={"a": Use(cpu, 0)}, pods={"run-1": Use(cpu, 0)})
    cluster.remove_pod("run-1")
    record_usage(cluster, nodes={"a": Use(0, 0)}, pods={})
    cluster.add_pod("run-2", pod(1, owner="nightly"), "a")
    assert node_view(cluster, "a").use.cpu == 3000
    assert cluster.state.owners["cpu_variance"].max() == 1000**2


def test_a_pod_with_no_sample_is_added_to_its_nodes_only_while_it_is_new():
    cluster = cluster_of("a")
    cluster.add_pod("quiet", pod(2), "a")
    seen = []
    for _ in range(3):
        record_usage(cluster, nodes={"a": Use(5000, GIB)}, pods={}, seconds=200)
        seen.append(node_view(cluster, "a").use.cpu)
    assert seen == [7000, 7000, 5000]


@pytest.mark.parametrize("sample", [None, Use(float("nan"), 1), Use(-5, 1), Use(1, float("inf"))])
def test_a_node_with_no_sound_sample_uses_at_least_its_requests(sample):
    cluster = cluster_of("a")
    cluster.add_pod("p", pod(12), "a")
    record_usage(cluster, nodes={"a": sample} if sample else {}, pods={"p": Use(1, 1)})
    assert (node_view(cluster, "a").measured, node_view(cluster, "a").use.cpu) == (False, 12_000)


def test_gpus_are_stranded_where_no_recent_gpu_pod_fits():
    cluster = cluster_of("starved", "fine", gpus=4)
    cluster.add_pod("hog", pod(15), "starved")
    assert cluster.summary().stranded_gpus == 0
    cluster.note_demand(pod(4, gpus=1))
    assert cluster.summary().stranded_gpus == 4


def test_tables_stay_small_while_names_keep_changing(monkeypatch):
    monkeypatch.setattr(cluster_module, "IDLE_OWNERS", 10)
    cluster = Cluster()
    for number in map(str, range(600)):
        add_node(cluster, number)
        cluster.add_pod(number, pod(owner=number), number)
        record_usage(cluster, nodes={}, pods={number: Use(1, 1)})
        cluster.remove_node(number)
        cluster.remove_pod(number)
    assert [len(table) for table in cluster.state[:3]] == [len(table) for table in Cluster().state[:3]]
