import pytest
from hypothesis import given
from hypothesis import strategies as st

from podberth_scheduler.extender.ledger import ASSUMED_SECONDS
from podberth_sim.controlplane import owned_by
from tests.scheduler.rig import Rig, decoded, node, pod, prefers_pods


def requested(rig):
    return {name: rig.view(name).requested.cpu for name in rig.cache.nodes}


@pytest.fixture
def rig():
    """A pod of one CPU is assumed on node a."""
    rig = Rig(node("a"), node("b"))
    rig.filter(pod("p", cpu=1), ["a"])
    assert requested(rig) == {"a": 1000, "b": 0}
    return rig


@pytest.mark.parametrize(("bound", "result"), [("a", "confirmed"), ("b", "corrected")])
def test_the_watch_confirms_or_corrects_an_assumption(rig, bound, result):
    rig.put(pod("p", cpu=1, on=bound))
    assert requested(rig) == {"a": 0, "b": 0, bound: 1000}
    assert (len(rig.cache.ledger), rig.metric("assumptions_total", result=result)) == (0, 1)


def test_an_assumption_outlasts_news_of_the_pending_pod_and_a_relist(rig):
    rig.put(pod("p", cpu=1))
    rig.cache.pod_store.keep_only(set())
    assert requested(rig)["a"] == 1000


def test_an_assumption_ends_when_the_pod_is_deleted(rig):
    rig.delete(pod("p"))
    assert (requested(rig)["a"], len(rig.cache.ledger)) == (0, 0)


def test_an_assumption_expires_and_a_binding_does_not(rig):
    rig.filter(pod("q", cpu=2), ["a"])
    rig.put(pod("q", cpu=2, on="a"))
    rig.now += ASSUMED_SECONDS
    rig.filter(pod("r", cpu=1), ["b"])
    assert requested(rig) == {"a": 2000, "b": 1000}
    assert rig.metric("assumptions_total", result="expired") == 1


def test_a_retry_replaces_the_assumption(rig):
    rig.filter(pod("p", cpu=1), ["b"])
    assert requested(rig) == {"a": 0, "b": 1000}


def test_a_late_call_does_not_move_a_bound_pod(rig):
    rig.put(pod("p", cpu=1, on="a"))
    rig.filter(pod("p", cpu=1), ["b"])
    assert requested(rig) == {"a": 1000, "b": 0}


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_finished_pod_frees_its_room(rig, phase):
    rig.put(pod("p", cpu=1, on="a"), pod("p", cpu=1, on="a", status={"phase": phase}))
    assert rig.view("a").pods == 0


def test_a_node_made_again_under_its_old_name_survives_the_old_ones_removal():
    rig = Rig(node("a", uid="old"), pod("p", cpu=1, on="a"), node("a", uid="new", cpu=16))
    rig.cache.node_store.keep_only({"new"})
    assert (rig.view("a").allocatable.cpu, rig.view("a").requested.cpu) == (16_000, 1000)


def test_each_pod_counts_once_towards_demand_even_if_it_fits_nowhere(monkeypatch):
    rig, noted = Rig(node("a"), node("b")), []
    monkeypatch.setattr(rig.cache.cluster, "note_demand", lambda shape: noted.append(shape.requests.cpu))
    replica = {"cpu": 1, "owner": owned_by("ReplicaSet", "web")}
    rig.put(pod("ours", **replica), pod("ours", on=rig.favourite(pod("ours", **replica)), **replica))
    rig.put(pod("theirs", cpu=2), pod("theirs", cpu=2, on="a"))
    stuck = {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}
    rig.put(pod("huge", cpu=99, status=stuck), pod("huge", cpu=99, status=stuck))
    assert noted == [1000, 2000, 99_000]


NODES, PODS = st.sampled_from("abc"), st.sampled_from("vwxyz")
STEPS = st.one_of(
    st.tuples(st.just("node"), NODES, st.sampled_from([None, "east", "west"])),
    st.tuples(st.just("pod"), PODS, st.none() | st.tuples(NODES, st.integers(0, 3))),
    st.tuples(st.just("assume"), PODS, NODES),
)


@given(st.lists(STEPS, min_size=10, max_size=40))
def test_after_any_events_the_cache_equals_a_fresh_list(steps):
    def build(name, on, size):
        affinity = prefers_pods({"size": "1"}, weight=-10 - size)
        return pod(name, on=on, cpu=size, gpus=size % 2, labels={"size": str(size)}, affinity=affinity)

    rig, present = Rig(), {}
    for step, name, detail in steps:
        if step == "assume":
            rig.filter(build(name, None, 1), [detail])
        elif detail is None:
            rig.delete(present.pop(name, pod(name)))
        else:
            present[name] = node(name, zone=detail, gpus=8) if step == "node" else build(name, *detail)
            rig.put(present[name])
    rig.now += ASSUMED_SECONDS
    rig.cache.expire()

    def state(rig):
        names = sorted(rig.cache.nodes)
        asking = decoded(build("new", None, 1))
        scores = (
            rig.cache.preferences.scores(
                asking, rig.cache.cluster.rows(names), rig.cache.preferences.default_siblings(asking)
            )
            if names
            else {}
        )
        return [rig.view(name)[:4] for name in names], {key: list(value) for key, value in scores.items()}

    assert state(rig) == state(Rig(*present.values()))
