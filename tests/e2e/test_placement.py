"""Where pods land under Podberth and a real kube-scheduler."""

import random
from collections import Counter

import pytest

from podberth_sim.controlplane import node, owned_by, pod, wait_for
from tests.e2e.live import Live, ask
from tests.scheduler.rig import (
    HOSTNAME,
    ZONE,
    namespace,
    prefers_nodes,
    prefers_pods,
    service,
    soft_taint,
    spread_over,
)


@pytest.fixture(scope="module")
def running(plane, metrics_api):
    return Live(plane, "--usage-interval=0.1")


@pytest.fixture
def live(running, metrics):
    """Every test also shows that no answer was a fallback and that each favourite was the node bound."""

    def misses():
        return running.metric("fallbacks_total"), running.metric("assumptions_total", result="corrected")

    before = misses()
    yield running
    running.wait_current()
    after = misses()
    running.clear()
    assert after == before


def measure(metrics, **cores):
    for name, cpu in cores.items():
        metrics.set_node(name, cpu=cpu, memory="2Gi")
    metrics.wait_polled()


def test_a_node_that_is_hot_though_idle_by_requests_is_avoided(live, metrics):
    # Stock scoring prefers the emptier node and packing the fuller one, so there is a hot one of each.
    live.given(
        *map(node, ("empty", "calm", "fuller")),
        pod("some", cpu=1, nodeName="calm"),
        pod("more", cpu=2, nodeName="fuller"),
    )
    measure(metrics, empty=7.6, calm=1, fuller=7.6)
    assert live.metric("hot_nodes") == 2
    assert live.place(pod("plain")) == "calm"
    assert live.place(pod("replica", **live.replica_set("cool"))) == "calm"


def test_a_pod_is_bound_at_once_when_every_node_is_hot(live, metrics):
    live.given(*map(node, "abc"))
    measure(metrics, a=7.6, b=7.6, c=7.6)
    live.api.create(pod("p", cpu=1))
    assert live.api.wait_decided("p") in set("abc")


def test_a_burst_does_not_pile_onto_the_node_that_looked_idle(live, metrics):
    # By requests all twelve fit on one node. Each uses a core, as their running sibling shows.
    worker = {"cpu": "100m", "owner": owned_by("Job", "burst")}
    live.given(*map(node, "abcd"), pod("first", nodeName="d", **worker))
    metrics.set_pod("first", cpu=1, memory="128Mi")
    measure(metrics, a=0, b=2, c=2, d=2)
    landed = Counter(live.burst([pod(f"p{number}", **worker) for number in range(12)]))
    assert max(landed[name] + used for name, used in {"a": 0, "b": 2, "c": 2, "d": 2}.items()) <= 8


def test_nodes_without_a_fresh_whole_sample_show_in_a_metric(live, metrics):
    live.given(*map(node, ("fresh", "old", "partial", "garbled", "absent")))
    metrics.set_node("old", cpu=7.9, memory="1Gi", age=600)
    metrics.set_node("partial", cpu=None, memory="31Gi")
    metrics.set_node("garbled", cpu="7.9.1", memory="31Gi")
    measure(metrics, fresh=7.9)
    assert (live.metric("nodes_without_usage"), live.metric("hot_nodes")) == (4, 1)
    assert live.place(pod("p")) != "fresh"


@pytest.mark.parametrize("zones", [(None,) * 4, ("east",) * 4, ("east", "east", "west", "north")], ids=str)
def test_three_replicas_land_on_three_nodes(live, zones):
    replica = live.replica_set(f"web-{str(zones[-1]).lower()}")
    zone_of = dict(zip("abcd", zones, strict=True))
    live.given(*(node(name, zone=zone) for name, zone in zone_of.items()), pod("old", cpu=4, nodeName="a"))
    landed = live.burst([pod(f"p{number}", **replica) for number in range(3)])
    assert len(set(landed)) == 3
    assert {zone_of[name] for name in landed} == set(zones)


def test_soft_spreading_holds(live):
    live.given(node("a", zone="east"), node("b", zone="east"), node("c", zone="west"))
    fields = {"labels": {"app": "even"}, "topologySpreadConstraints": spread_over(ZONE, {"app": "even"})}
    assert live.burst([pod(f"p{number}", **fields) for number in range(6)]).count("c") == 3


def test_the_pods_of_a_service_are_spread(live):
    live.given(service("front", {"app": "front"}), *map(node, "abc"))
    assert set(live.burst([pod(name, labels={"app": "front"}) for name in "xyz"])) == set("abc")


@pytest.mark.parametrize("wanted", ["full", "empty"])
def test_preferred_affinity_holds_whichever_node_packs_better(live, wanted):
    other = {"full": "empty", "empty": "full"}[wanted]
    live.given(
        node("full"),
        node("empty"),
        pod("old", cpu=6, nodeName="full"),
        pod("db", labels={"app": "db"}, nodeName=wanted),
        pod("shy", affinity=prefers_pods({"app": "loud"}, weight=-1), nodeName=other),
    )
    assert live.place(pod("by-node", affinity=prefers_nodes(HOSTNAME, wanted, weight=1))) == wanted
    assert live.place(pod("by-pod", affinity=prefers_pods({"app": "db"}, weight=1))) == wanted
    assert live.place(pod("by-anothers-term", labels={"app": "loud"})) == wanted


@pytest.mark.parametrize("tainted", ["full", "empty"])
def test_a_prefer_no_schedule_taint_holds(live, tainted):
    nodes = [node(name, taints=soft_taint() if name == tainted else []) for name in ("full", "empty")]
    live.given(*nodes, pod("old", cpu=6, nodeName="full"))
    assert live.place(pod("p")) != tainted


def test_the_first_choice_is_the_node_bound_when_no_preference_is_at_stake(live):
    rng = random.Random(0)
    live.given(*(node(f"n{number}", cpu=rng.choice([16, 32]), gpus=number % 2 * 4) for number in range(8)))
    before = (
        live.metric("decisions_total", outcome="network"),
        live.metric("assumptions_total", result="confirmed"),
    )
    live.burst([pod(f"p{number}", cpu=rng.choice([1, 2]), gpus=number % 5 == 0) for number in range(30)])
    live.wait_current()
    after = (
        live.metric("decisions_total", outcome="network"),
        live.metric("assumptions_total", result="confirmed"),
    )
    assert after == (before[0] + 30, before[1] + 30)


def test_the_first_choice_is_the_node_bound_under_a_mix_of_preferences(live):
    """A wrong prediction of any plugin's score makes favourites lose, which the fixture would show."""
    rng = random.Random(0)
    replica = live.replica_set("mixed")
    apps = [{"app": name} for name in ("mixed", "red", "blue")]
    nodes = [
        node(
            f"n{number}",
            cpu=32,
            zone=rng.choice(["east", "east", "west", "north", None]),
            labels={"disk": rng.choice(["ssd", "hdd"])},
            taints=soft_taint() if number % 6 == 0 else [],
        )
        for number in range(12)
    ]
    live.given(namespace("team", {"tier": "1"}), service("red", apps[1]), *nodes)

    def fields():
        key, app = rng.choice([HOSTNAME, ZONE]), rng.choice(apps)
        across = rng.choice(
            [{}, {"namespaceSelector": {"matchLabels": {"tier": "1"}}}, {"namespaceSelector": {}}]
        )
        choices = [
            {"affinity": prefers_nodes("disk", "ssd", weight=rng.randint(1, 100))},
            {"affinity": prefers_pods(app, key, weight=rng.choice([-80, -5, 3, 50]), **across)},
            {"topologySpreadConstraints": spread_over(key, app, maxSkew=rng.randint(1, 3))},
            {"nodeSelector": {"disk": "hdd"}},
            {"tolerations": [{"key": "spot", "operator": "Exists"}]},
        ]
        own = rng.choice([replica, {"labels": apps[1]}, {"labels": apps[2], "namespace": "team"}])
        return own | {name: value for choice in rng.sample(choices, 2) for name, value in choice.items()}

    before = live.metric("decisions_total", outcome="network")
    live.burst([pod(f"p{number}", cpu=rng.choice(["100m", "1"]), **fields()) for number in range(120)])
    assert live.metric("decisions_total", outcome="network") == before + 120


def test_a_high_priority_gpu_pod_preempts(live):
    priority = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}}
    low = [pod(f"low-{n}", gpus=1, nodeName="gpu", terminationGracePeriodSeconds=0) for n in range(2)]
    live.given(
        priority | {"value": 1000}, node("gpu", gpus=2), node("cpu"), *low, pod("other", nodeName="cpu")
    )
    # The API server admits a pod only once its own cache holds the class.
    urgent = pod("urgent", gpus=1, priorityClassName="high")
    wait_for(lambda: live.admits(urgent), "the priority class")
    assert live.place(urgent) == "gpu"
    left = sorted(item["metadata"]["name"][:3] for item in live.api.pods())
    assert left == ["low", "oth", "urg"]


@pytest.mark.parametrize("resource", ["nvidia.com/gpu.shared", "nvidia.com/mig-1g.5gb", "amd.com/gpu"])
def test_a_burst_of_pods_fills_every_device_of_any_kind(live, resource):
    live.given(*(node(name, extended={resource: 2}) for name in "abc"), node("nvidia", gpus=2))
    landed = live.burst([pod(f"p{number}", extended={resource: 1}) for number in range(6)])
    assert Counter(landed) == dict.fromkeys("abc", 2)


def test_pods_of_other_schedulers_daemon_sets_and_static_pods_are_counted(live):
    static = pod("static", cpu=7, nodeName="c", owner=owned_by("Node", "c"))
    static["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "1"}
    live.given(
        *map(node, "abcd"),
        pod("theirs", cpu=7, nodeName="a", scheduler="default-scheduler"),
        pod("daemon", cpu=7, nodeName="b", owner=owned_by("DaemonSet", "logs")),
        static,
    )
    assert (live.metric("pods"), live.metric("nodes_in_use")) == (3, 1)
    assert [entry["Host"] for entry in ask(live.extender, "prioritize", pod("big", cpu=2), "abcd")] == ["d"]


def test_finished_and_replaced_pods_free_their_room(live):
    live.given(*map(node, "abc"), *(pod(f"on-{name}", cpu=7, nodeName=name) for name in "abc"))
    live.api.set_phase("on-a", "Succeeded")
    live.api.set_phase("on-b", "Failed")
    live.api.delete_pod("on-c")
    live.given(pod("on-c", cpu=1, nodeName="c"))
    assert (live.metric("pods"), live.metric("nodes_in_use")) == (1, 1)
    assert set(live.burst([pod(name, cpu=7) for name in "xyz"])) == set("abc")


def test_a_burst_of_pods_with_no_requests_and_no_history_does_not_pile_up(live):
    live.given(*(node(name, cpu=2, memory="8Gi") for name in "abc"), pod("some", cpu=1, nodeName="a"))
    landed = Counter(live.burst([pod(f"p{number}", cpu=None, memory=None) for number in range(90)]))
    assert max(landed.values()) <= 60


@pytest.mark.parametrize("reason", ["UnexpectedAdmissionError", "OutOfcpu"])
def test_the_retry_of_a_pod_that_a_kubelet_refused_goes_elsewhere(live, reason):
    broken, sound = (f"{name}-{reason.lower()}" for name in ("broken", "sound"))
    live.given(node(broken), node(sound), pod("some", cpu=4, memory="16Gi", nodeName=broken))
    job = {"cpu": 1, "owner": owned_by("Job", "retried")}
    assert live.place(pod("first", **job)) == broken
    live.api.request(
        "PATCH",
        "/api/v1/namespaces/default/pods/first/status",
        {"status": {"phase": "Failed", "reason": reason}},
    )
    wait_for(lambda: live.metric("refusing_nodes") == 1, "the refusal to be seen")
    assert live.place(pod("second", **job)) == sound
    assert live.place(pod("no-choice", nodeSelector={HOSTNAME: broken})) == broken
