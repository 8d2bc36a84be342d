"""From Kubernetes objects, through the recorder's journal, to placements and figures."""

from collections import Counter

import numpy as np
import pytest

from podberth_sim.controlplane import node, owned_by, pod
from podberth_sim.placement.policies import Policy, parse_policy
from podberth_sim.replay import collector
from podberth_sim.replay.opening import history_from
from podberth_sim.replay.play import figures, play
from podberth_sim.replay.window import Window, episode_of
from tests.scheduler.recorder.tape import HOSTNAME, ZONE, Tape, apart_from, spread_over

HOUR = 3600
POLICIES = ("kube-default", "most-allocated", "trimaran", "load-aware", "ceiling", "fgd", "podberth")
every_policy = pytest.mark.parametrize("policy", POLICIES)
WEB = {"app": "web"}


def played(tape, policy):
    history = history_from("tape", tape.lines)
    episode = episode_of(history, Window(end=history.seconds))
    return history, play(episode, Policy() if policy == "recorded" else parse_policy(policy))


def places(tape, policy):
    """Where the pods are at the end, in order of arrival."""
    history, result = played(tape.wait(1), policy)
    return [history.node_names[row] if row >= 0 else None for row in result.final_nodes]


def measured(tape, policy="recorded"):
    return figures(played(tape, policy)[1], None)


def job(name, **fields):
    return pod(name, owner=owned_by("Job", name), **fields)


def zoned(*zones):
    return Tape(*(node(f"{zone}{number}", zone=zone) for number, zone in enumerate(zones)))


@every_policy
def test_selectors_affinity_taints_cordons_and_devices_leave_each_pod_one_node(policy):
    taint = {"key": "team", "value": "x", "effect": "NoSchedule"}
    tape = Tape(
        node("ssd", labels={"disk": "ssd", "generation": "3"}),
        node("new", labels={"generation": "5"}),
        node("tainted", cpu=32, taints=[taint]),
        node("cordoned", cpu=64, unschedulable=True),
        node("amd", extended={"amd.com/gpu": 1}),
        node("nvidia", gpus=1),
    )
    newer = [{"matchExpressions": [{"key": "generation", "operator": "Gt", "values": ["4"]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": newer}}
    tape.put(
        pod("selects", nodeSelector={"disk": "ssd"}),
        pod("prefers-new", affinity={"nodeAffinity": required}),
        pod("too-large", cpu=12),
        pod("tolerates", cpu=12, tolerations=[taint]),
        pod("wants-amd", extended={"amd.com/gpu": 1}),
        pod("wants-amd-too", extended={"amd.com/gpu": 1}),
    )
    assert places(tape, policy) == ["ssd", "new", None, "tainted", "amd", None]


@every_policy
def test_anti_affinity_keeps_replicas_apart(policy):
    tape = zoned("a", "a", "a").put(*(pod(f"p{n}", labels=WEB, affinity=apart_from(WEB)) for n in range(4)))
    assert Counter(places(tape, policy)) == {"a0": 1, "a1": 1, "a2": 1, None: 1}


@every_policy
def test_anti_affinity_works_both_ways_and_within_its_namespace(policy):
    tape = Tape(
        node("a", zone="z"), node("b", zone="z"), pod("shy", nodeName="a", affinity=apart_from(WEB, ZONE))
    )
    tape.put(pod("barred", labels=WEB), pod("stranger", labels=WEB, namespace="other"))
    assert [place is None for place in places(tape, policy)] == [False, True, False]


@every_policy
def test_hard_spreading_keeps_the_zones_even(policy):
    constraint = spread_over(ZONE, WEB)
    tape = zoned("a", "a", "a", "b").put(node("zoneless"))
    tape.put(*(pod(f"p{n}", cpu=4, labels=WEB, topologySpreadConstraints=constraint) for n in range(6)))
    # Zone b has room for two, so zone a may take three.
    assert Counter(place and place[0] for place in places(tape, policy)) == {"a": 3, "b": 2, None: 1}


@pytest.mark.parametrize("policy", ["most-allocated", "podberth"])
@pytest.mark.parametrize(
    "fields",
    [
        {"owner": owned_by("ReplicaSet", "web")},
        {"labels": {"app": "served"}},
        {"labels": WEB, "topologySpreadConstraints": spread_over(HOSTNAME, WEB, "ScheduleAnyway")},
    ],
)
def test_soft_spreading_outweighs_packing(policy, fields):
    service = {"kind": "Service", "metadata": {"name": "s", "namespace": "default"}}
    tape = zoned("a", "a", "a").put(service | {"spec": {"selector": {"app": "served"}}})
    assert len(set(places(tape.put(*(pod(f"p{n}", **fields) for n in range(3))), policy))) == 3


def test_daemon_pods_take_room_but_keep_no_node_in_use():
    tape = zoned("a", "a")
    for name, cpu in (("a0", 6), ("a1", 1)):
        tape.run(pod(f"agent-{name}", cpu=cpu, owner=owned_by("DaemonSet", "agent")), name)
    tape.wait(HOUR).run(pod("work", cpu=4), "a1").wait(HOUR)
    assert measured(tape)["node_hours"] == measured(tape, "most-allocated")["node_hours"] == 1
    assert places(tape, "most-allocated") == ["a0", "a1", "a1"]


@pytest.mark.parametrize("policy", ["recorded", *POLICIES])
def test_a_pod_waits_for_room_or_for_a_new_node(policy):
    tape = Tape(node("a"), pod("first", cpu=8, nodeName="a")).put(pod("second", cpu=8), pod("third", cpu=8))
    tape.wait(HOUR).drop("first").bind("second", "a").wait(HOUR).put(node("b")).bind("third", "b").wait(HOUR)
    assert measured(tape, policy)["pending_pod_hours"] == 3
    assert measured(tape, policy)["node_hours"] == 4


def test_pods_on_a_node_that_goes_are_placed_again():
    tape = (
        Tape(node("small", cpu=2), node("large", cpu=64)).wait(1).run(pod("p", cpu=1, memory="16Gi"), "large")
    )
    assert places(tape, "most-allocated") == ["small"]
    assert places(tape.drop("small"), "most-allocated") == ["large"]
    assert played(tape, "most-allocated")[1].displaced == 1


def test_a_resized_pod_counts_at_its_largest():
    tape = Tape(node("a")).run(pod("p", cpu=1), "a").run(pod("p", cpu=6), "a").run(pod("p", cpu=2), "a")
    assert played(tape, "recorded")[0].pods["cpu"].tolist() == [6000]


def test_gpus_are_stranded_where_no_recent_gpu_pod_fits():
    tape = Tape(node("a", gpus=4), node("b", gpus=4), pod("p", cpu=8, gpus=1, nodeName="a")).wait(HOUR)
    assert measured(tape)["stranded_gpus"] == 3


@pytest.mark.parametrize(
    ("second", "hours"),
    [
        (job("q", cpu=3), 1),
        (job("q", cpu=4), 2),
        (pod("q", cpu=3), 2),
        (job("q", cpu=3, nodeSelector={HOSTNAME: "b"}), 2),
        (job("q", cpu=3, affinity=apart_from(WEB)), 2),
        (job("q", cpu=3, memory="15Gi"), 2),
    ],
    ids=["drained", "half requested", "no controller", "selector", "anti-affinity", "no room"],
)
def test_the_scale_down_rule_drains_only_what_an_autoscaler_could(second, hours):
    second["spec"]["nodeName"] = "b"
    first = job("p", cpu=4, memory="20Gi", labels=WEB, nodeName="a")
    result = measured(Tape(node("a"), node("b"), node("empty"), first, second).wait(HOUR))
    assert (result["node_hours"], result["node_hours_scaled_down"]) == (2, hours)


def test_the_scale_down_rule_pays_for_ten_unneeded_minutes():
    tape = Tape(node("a"), job("p", nodeName="a")).wait(HOUR / 2).drop("p").wait(HOUR / 2)
    assert measured(tape)["node_hours_scaled_down"] == pytest.approx(40 / 60)


def busy_pair():
    return Tape(node("a"), node("b")).run(job("p", cpu=1), "a").run(job("q", cpu=1), "b")


def test_usage_moves_with_the_pods_and_a_nodes_own_stays():
    # Together the pods use 75%, which the node's own 10% makes hot.
    tape = Tape(node("a"), node("b")).wait(1).run(job("p", cpu=1), "a").run(job("q", cpu=1), "b")
    tape.wait(1).wait(HOUR, {"a": 3.8, "b": 3.8}, {"p": 3, "q": 3})
    assert measured(tape)["hot_pod_time_pct"] == 0
    assert measured(tape, "most-allocated")["hot_pod_time_pct"] == 100


def test_a_gap_in_usage_is_not_read_as_idle():
    hot = {"a": 7, "b": 7}, {"p": 7, "q": 7}
    assert measured(busy_pair().wait(600, *hot).wait(HOUR).wait(600, *hot))["hot_pod_time_pct"] == 100
    assert "hot_pod_time_pct" not in measured(busy_pair().wait(HOUR))


def test_a_pod_without_a_sample_uses_what_it_last_did_or_else_its_request():
    tape = busy_pair().run(job("never", cpu=7), "b").wait(1).wait(60, {}, {"p": 7, "q": 0})
    assert measured(tape.wait(HOUR, {}, {"q": 0}))["hot_pod_time_pct"] == 100


def test_a_real_nodes_sample_limits_the_guess_for_its_pods():
    tape = Tape(node("a"), job("p", cpu=8, nodeName="a")).wait(HOUR, {"a": 1}, {})
    assert measured(tape)["hot_pod_time_pct"] == 0


def test_time_that_the_recorder_missed_does_not_count_and_its_changes_come_at_the_end():
    tape = busy_pair().wait(HOUR)
    tape.now += 5 * HOUR
    tape.journal.drop_pod("p")
    tape.journal.nodes.store.drop("a")
    history, result = played(tape.begin_segment().wait(HOUR), "recorded")
    assert (len(history.pods), history.gaps.tolist()) == (2, [[HOUR, 6 * HOUR]])
    assert figures(result, None)["node_hours"] == 3


def test_money_follows_the_size_of_the_nodes():
    tape = Tape(node("small", cpu=4), node("large", cpu=12), job("p", nodeName="large")).wait(HOUR)
    history = history_from("tape", tape.lines).priced_by_size(2.0)
    result = play(episode_of(history, Window(end=history.seconds)), Policy())
    assert figures(result, history.mean_price)["cost"] == pytest.approx(3)


def test_a_long_recordings_polls_are_thinned_and_its_gaps_kept(monkeypatch):
    monkeypatch.setattr(collector, "MAX_SAMPLES", 100)
    usage = {"a": 1, "b": 1}, {"p": 1, "q": 1}
    polls = history_from("tape", busy_pair().wait(HOUR, *usage).wait(HOUR).wait(HOUR, *usage).lines).polls
    assert 50 <= sum(poll.samples for poll in polls) <= 100
    (gap,) = (place for place, poll in enumerate(polls) if not poll.samples)
    assert (polls[gap].time, polls[gap + 1].time) == (HOUR, 2 * HOUR)


def test_a_window_holds_nothing_from_other_nodes_or_later_times():
    tape = busy_pair().wait(HOUR, {}, {"p": 1, "q": 2}).wait(1).run(job("late"), "b").wait(HOUR, {}, {"q": 7})
    window = Window(start=600, scored_from=600, end=HOUR, nodes=np.array([False, True]))
    episode = episode_of(history_from("tape", tape.lines), window)
    assert (len(episode.pods), set(episode.usage.pods.use[:, 0])) == (1, {2000})
    assert figures(play(episode, Policy()), None)["node_hours"] == pytest.approx(50 / 60)


@pytest.mark.parametrize("seed", range(3))
def test_passing_over_full_nodes_finds_the_same_unneeded_nodes_as_trying_each(seed):
    rng = np.random.default_rng(seed)
    loads = [rng.integers(1, 2500, (rng.integers(1, 4), 2)) for _ in range(150)]
    tape = Tape(*(node(f"n{row:03}", cpu=8, memory=8000) for row in range(150)))
    for row, pods in enumerate(loads):
        for number, (cpu, memory) in enumerate(pods):
            tape.run(job(f"p{row:03}-{number}", cpu=f"{cpu}m", memory=int(memory)), f"n{row:03}")
    taken = np.array([pods.sum(axis=0) for pods in loads])
    order, kept, received = np.argsort(-taken.max(axis=1), kind="stable"), set(range(150)), set()
    for row in order[::-1]:
        if taken[row].max() < 4000 and row not in received:
            trial, targets = taken.copy(), []
            for needs in loads[row]:
                free = (to for to in order if to in kept - {row} and (trial[to] + needs).max() <= 8000)
                targets.append(next(free, None))
                if targets[-1] is not None:
                    trial[targets[-1]] += needs
            if None not in targets:
                taken, kept, received = trial, kept - {row}, received | set(targets)
    assert 32 < len(kept) < 120
    paid = measured(tape.wait(100 * HOUR))["node_hours_scaled_down"]
    assert round(paid / 100) == len(kept)


def test_a_pod_behind_many_that_are_kept_apart_still_gets_the_room_that_is_freed():
    tape = Tape(node("a", cpu=4), node("b", cpu=4))
    tape.put(job("big-a", cpu=3), job("big-b", cpu=3))
    tape.put(*(job(f"web-{number}", labels=WEB, affinity=apart_from(WEB)) for number in range(5)))
    tape.put(job("plain"))
    tape.wait(60).drop("big-a")
    assert [bool(home) for home in places(tape, "most-allocated")[2:]] == [True, True] + [False] * 3 + [True]
    tape.wait(60).drop("web-0")
    assert [bool(home) for home in places(tape, "most-allocated")[3:]] == [True, True] + [False] * 2 + [True]
