import time

import pytest

from podberth_scheduler.state import usage
from podberth_sim.controlplane import owned_by
from podberth_sim.lab.controlplane.objects import timestamp
from tests.scheduler.rig import Rig, node, node_sample, pod, pod_sample


@pytest.fixture
def rig():
    return Rig(node("a"), node("b"), pod("p", on="a", cpu=6, owner=owned_by("Job", "train")))


def test_samples_are_read_in_nanocores_and_kibibytes(rig):
    rig.poll(nodes=[node_sample("b", cpu="139173580n", memory="14264488Ki")])
    assert rig.view("b").use == pytest.approx((139.17358, 14_606_835_712))


@pytest.mark.parametrize(
    "samples",
    [
        pytest.param([], id="none"),
        pytest.param([node_sample("a", cpu="1m", age=600)], id="ten minutes old"),
        pytest.param([node_sample("a", cpu="1m", age=-86_400)], id="from tomorrow"),
        pytest.param([node_sample("a", cpu=None)], id="no CPU value"),
        pytest.param([node_sample("a", cpu="1.2.3n")], id="garbled quantity"),
        pytest.param([node_sample("a", cpu="1m") | {"timestamp": "noon"}], id="garbled time"),
    ],
)
def test_a_node_without_a_sound_sample_is_judged_by_requests_and_no_other_is(rig, samples):
    rig.poll(nodes=[*samples, node_sample("b", cpu="2")], pods=[pod_sample("p", cpu="1m")])
    assert (rig.view("a").measured, rig.view("a").use.cpu) == (False, 6000)
    assert (rig.view("b").measured, rig.view("b").use.cpu) == (True, 2000)


def test_samples_outlast_a_failed_poll_until_they_are_too_old(rig, monkeypatch):
    rig.poll(nodes=[node_sample("b", cpu="7")])
    rig.poll(nodes=503, pods=503)
    assert (rig.view("b").measured, rig.poller.available) == (True, False)
    later = time.time() + 600
    monkeypatch.setattr(usage.time, "time", lambda: later)
    rig.poll(nodes=503, pods=503)
    assert not rig.view("b").measured


def test_a_new_pod_is_expected_to_use_what_its_siblings_do(rig):
    rig.poll(
        nodes=[node_sample("a", cpu="500m"), node_sample("b", cpu="0")], pods=[pod_sample("p", cpu="500m")]
    )
    rig.filter(pod("sibling", cpu=6, owner=owned_by("Job", "train")), ["b"])
    assert rig.view("b").use.cpu == pytest.approx(500)


def test_the_sample_of_an_earlier_pod_with_the_same_name_is_ignored():
    item = pod("p", on="a", cpu=6)
    item["metadata"]["creationTimestamp"] = timestamp(time.time())
    rig = Rig(node("a"), item)
    rig.poll(nodes=[node_sample("a", cpu="0")], pods=[pod_sample("p", cpu="1m", age=30)])
    assert rig.view("a").use.cpu == 6000


def test_a_pod_keeps_its_sample_when_its_labels_change():
    rig = Rig(node("a"), pod("p", on="a", cpu=6))
    rig.poll(nodes=[node_sample("a", cpu="1")], pods=[pod_sample("p", cpu="1")])
    rig.put(pod("p", on="a", cpu=6, labels={"role": "leader"}))
    assert rig.view("a").use.cpu == 1000


def test_a_pod_with_no_usable_container_is_neither_idle_nor_garbled(rig):
    as_sent = pod_sample("p", cpu="0") | {"timestamp": None, "containers": []}
    rig.poll(nodes=[node_sample("a", cpu="0")], pods=[as_sent])
    assert (rig.view("a").use.cpu, rig.metric("unreadable_objects_total", resource="pods.metrics")) == (
        6000,
        0,
    )


def test_a_pod_that_takes_the_row_of_one_that_left_during_a_poll_does_not_get_its_sample(rig):
    found = rig.cache.cluster.find_pods(["uid-p"])
    assert found.rows()[0] >= 0
    rig.delete(pod("p"))
    rig.put(pod("q", on="b"))
    assert found.rows().tolist() == [-1]


@pytest.mark.parametrize(
    ("answers", "lost"),
    [
        ([404], False),
        ([[]], False),
        ([503], True),
        ([0, []], True),
        ([0, 503], False),
        ([999], True),
        ([999, 0], False),
    ],
)
def test_usage_is_lost_only_if_the_cluster_has_some_and_none_is_fresh(answers, lost):
    rig = Rig(node("a"))
    for answer in answers:  # 0 and 999 are the age of a sample.
        rig.poll(nodes=[node_sample("a", cpu="1", age=answer)] if answer in (0, 999) else answer)
    assert rig.poller.lost == lost


def test_when_usage_is_lost_new_pods_are_placed_by_what_their_workload_last_used():
    fields = {"memory": "512Mi", "owner": owned_by("Job", "hungry")}
    rig = Rig(*map(node, "abcd"), pod("old", on="a", **fields))
    rig.poll(
        nodes=[node_sample("a", cpu="1", memory="12Gi")], pods=[pod_sample("old", cpu="1", memory="12Gi")]
    )
    rig.poll()
    places = ["a", *(rig.favourite(pod(f"new-{n}", **fields)) for n in range(5))]
    assert max(map(places.count, places)) == 2
