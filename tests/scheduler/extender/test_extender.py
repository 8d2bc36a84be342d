import numpy as np
import pytest

from podberth_sim.controlplane import owned_by
from tests.scheduler.rig import Rig, node, node_sample, pod, prefers_nodes


@pytest.fixture
def rig():
    return Rig(node("a"), node("b"), node("c"), pod("old", on="b", cpu=2))


def assert_neutral(rig, item, reason, names="abc"):
    assert rig.filter(item, names) == list(names)
    assert rig.prioritize(item, names) == {}
    assert rig.metric("fallbacks_total", reason=reason) == 2
    assert rig.metric("decisions_total", outcome="neutral") == 1
    assert len(rig.cache.ledger) == 0


def test_filter_returns_the_node_that_prioritize_scores_highest(rig):
    [winner] = rig.filter(pod("p"))
    scores = rig.prioritize(pod("p"))
    assert scores.pop(winner) == 10
    assert max(scores.values()) < 5
    assert rig.metric("decisions_total", outcome="network") == 2


def test_the_reply_names_only_offered_nodes_and_an_unknown_one_is_no_error():
    rig = Rig(node("a"), node("c"))
    assert rig.filter(pod("p"), "ba") == ["a"]
    assert rig.prioritize(pod("q"), "ba") == {"a": 10}


def test_only_unknown_nodes_get_a_neutral_answer(rig):
    assert_neutral(rig, pod("p"), "unknown_nodes", names="xy")


def test_a_cache_that_is_not_synced_gives_neutral_answers_and_is_not_ready(rig):
    assert rig.http.get("/readyz").status_code == 200
    rig.sync.synced = False
    assert_neutral(rig, pod("p"), "not_synced")
    assert [rig.http.get(path).status_code for path in ("/readyz", "/healthz")] == [503, 200]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"cpu": 100}, "no_fit"),
        ({"cpu": "plenty"}, "unreadable_pod"),
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "a100"}]}, "resource_claims"),
    ],
)
def test_a_pod_that_cannot_be_judged_gets_a_neutral_answer(rig, fields, reason):
    assert_neutral(rig, pod("p", **fields), reason)


def test_a_cache_that_stays_locked_gives_neutral_answers(rig):
    with rig.cache.lock:
        assert_neutral(rig, pod("p"), "busy")


def test_an_error_gives_a_neutral_answer_and_logs_nothing_private(rig, monkeypatch, caplog):
    monkeypatch.setattr(rig.placer, "rank_sorted", lambda *_: 1 / 0)
    item = pod("p")
    item["metadata"]["annotations"] = {"note": "hunter2"}
    item["spec"]["containers"][0] |= {"command": ["hunter2"], "env": [{"name": "KEY", "value": "hunter2"}]}
    assert_neutral(rig, item, "error")
    assert caplog.text.count("ZeroDivisionError") == 1
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("network", "outcome"),
    [
        pytest.param(lambda rows: np.full(len(rows), np.nan), "heuristic", id="NaN"),
        pytest.param(lambda rows: np.full(len(rows), np.inf), "heuristic", id="infinity"),
        pytest.param(lambda rows: 1 / 0, "heuristic", id="raises"),
        pytest.param(lambda rows: np.ones(len(rows)), "network", id="all equal"),
    ],
)
def test_a_broken_network_still_gives_integer_scores_and_one_winner(rig, network, outcome):
    rig.placer.network = network
    scores = list(rig.prioritize(pod("p")).values())
    assert all(type(score) is int and 0 <= score <= 10 for score in scores)
    assert scores.count(10) == 1
    assert rig.metric("decisions_total", outcome=outcome) == 1
    assert rig.metric("fallbacks_total", reason="model") == (outcome == "heuristic")


def without_allocatable(item):
    return item | {"status": {}}


@pytest.mark.parametrize(
    ("odd", "memory_use"),
    [
        pytest.param(node("odd", memory="10Gi"), "24Gi", id="memory use at 240%"),
        pytest.param(node("odd", cpu=0, memory=0), "1Gi", id="allocatable 0"),
        pytest.param(without_allocatable(node("odd")), "1Gi", id="allocatable absent"),
    ],
)
def test_a_node_with_impossible_figures_ranks_below_even_a_hot_one(odd, memory_use):
    rig = Rig(odd, node("hot"))
    rig.poll(nodes=[node_sample("odd", cpu="0", memory=memory_use), node_sample("hot", cpu="7600m")])
    assert rig.prioritize(pod("p", cpu=None, memory=None)) == {"hot": 10}
    assert rig.metric("decisions_total", outcome="network") == 1


def test_features_stay_bounded_when_memory_use_reads_240_percent():
    rig, seen = Rig(node("odd", memory="10Gi")), []
    rig.placer.network = lambda rows: seen.append(rows.copy()) or rows.sum(axis=1)
    rig.poll(nodes=[node_sample("odd", cpu="900", memory="24Gi")])
    assert rig.prioritize(pod("p")) == {"odd": 10}
    assert np.abs(seen[0]).max() <= 2


def test_every_decision_counts_against_the_next(rig):
    assert sorted(rig.favourite(pod(name, cpu=5)) for name in "xyz") == list("abc")


def test_a_lone_node_is_kept_and_counted_even_if_the_cache_thinks_it_full(rig):
    assert rig.filter(pod("p", cpu=8), "b") == ["b"]
    assert rig.view("b").requested.cpu == 10_000
    assert rig.metric("decisions_total", outcome="only_node") == 1


def test_deciding_in_filter_can_be_turned_off():
    rig = Rig(node("a"), node("b"), decide_in_filter=False)
    assert rig.filter(pod("p")) == ["a", "b"]
    assert 10 in rig.prioritize(pod("p")).values()


def test_scores_worked_out_ahead_serve_only_the_same_body_and_count_once(rig):
    replica = pod("p", owner=owned_by("ReplicaSet", "web"), affinity=prefers_nodes("tier", "fast"))
    assert rig.filter(replica) == list("abc")
    assert len(rig.cache.ledger) == 1
    assert 10 in rig.prioritize(replica).values()
    assert rig.metric("decisions_total", outcome="network") == 1
    rig.filter(replica)
    assert rig.prioritize(replica, ["x", "c"]) == {"c": 10}
    assert [rig.view(name).pods for name in "abc"] == [0, 1, 1]
