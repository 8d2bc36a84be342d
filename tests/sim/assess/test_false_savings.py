"""Clusters in which a saving would be false, for `assess` and for `evaluate replay`."""

import pytest

from podberth_sim.assess.bills import FREE, PLACED, REPACKED, TODAY, is_worthwhile
from podberth_sim.assess.forecast import bills_of
from podberth_sim.assess.obstacles import obstacles_of
from podberth_sim.controlplane import node
from podberth_sim.placement.policies import Policy, parse_policy
from podberth_sim.replay.opening import history_from
from podberth_sim.replay.play import figures, play_snapshot
from podberth_sim.replay.window import Window, episode_of
from tests.scheduler.recorder.tape import Tape, annotated, apart_from, autoscaler_status, budget, claiming
from tests.scheduler.rig import ZONE, prefers_nodes, prefers_pods, soft_taint, spread_over
from tests.sim.assess.snapshots import forecast_of, four_nodes, priced, replica, snapshot_history, two_apps

AUTOSCALER = "cluster-autoscaler.kubernetes.io"
SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def replayed(history, policy):
    episode = episode_of(history, Window(end=history.seconds, afresh=True))
    return figures(play_snapshot(episode, policy, seed=0), history.mean_price)


def noting(annotations, items):
    return [annotated(item, annotations) for item in items]


def costs(*items):
    return {option: bill.cost for option, bill in bills_of(forecast_of(snapshot_history(*items))).items()}


def cost_of(found, reason):
    return sum(each.cost for each in obstacles_of(found) if reason in each.what)


def checked_to_save_nothing(items, reason):
    history = snapshot_history(*four_nodes(), *items)
    found = forecast_of(history)
    assert [bill.cost for bill in bills_of(found).values()] == [4] * 4
    assert cost_of(found, reason) == pytest.approx(4 * 7 / 8)
    return history


def unready(items):
    return [
        item | {"status": {"phase": "Running"}} if item["spec"]["nodeName"] < "n2" else item for item in items
    ]


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        (two_apps(owner=None), "has no controller"),
        (two_apps(kind="Rollout"), "belongs to a Rollout"),
        (two_apps(kind="StatefulSet", volumes=SCRATCH), "has local storage"),
        (two_apps(scheduler="volcano"), "scheduler volcano"),
        (two_apps(extended={"nvidia.com/gpumem": 3000}), "more nvidia.com/gpumem than its node has"),
        (two_apps(nodeSelector={"pool": "gone"}), "now rule out"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pod_that_cannot_move_is_pinned_and_reported(items, reason):
    history = checked_to_save_nothing(items, reason)
    for policy in (Policy(), parse_policy("podberth")):
        metrics = replayed(history, policy)
        assert (metrics["cost"], metrics["node_hours_scaled_down"], metrics["pending_pod_hours"]) == (4, 4, 0)


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        (two_apps(scheduler="gke.io/optimize-utilization-scheduler"), "belongs to the scheduler gke.io"),
        (
            [
                budget("all", {}, 1, "kube-system"),
                *two_apps(namespace="kube-system", scheduler="default-scheduler"),
            ],
            "webhook never adopts",
        ),
        (two_apps(namespace="podberth", scheduler="default-scheduler"), "webhook never adopts"),
        (noting({"podberth.io/opt-out": "true"}, two_apps()), "opted out"),
        (two_apps(affinity=prefers_pods({"app": "cache"})), "preferred pod affinity"),
        (two_apps(volumes=[{"name": "d", "gcePersistentDisk": {"pdName": "d"}}]), "attached disk"),
        (unready(two_apps()), "not Ready"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_is_saved_on_pods_that_podberth_would_not_place_or_cannot_judge(items, reason):
    history = checked_to_save_nothing(items, reason)
    assert replayed(history, parse_policy("podberth"))["cost"] == 4


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        (
            two_apps(volumes=[{"name": "logs", "hostPath": {"path": "/logs"}}]),
            "has local storage in the volume logs",
        ),
        (two_apps(namespace="kube-system"), "kube-system and has no budget"),
        (noting({"karpenter.sh/do-not-disrupt": "true"}, two_apps()), "do-not-disrupt"),
        (noting({f"{AUTOSCALER}/safe-to-evict": "false"}, two_apps()), "not safe to evict"),
        ([budget("strict", {}, 0), *two_apps()], "budget default/strict, which allows no"),
        ([budget("one", {}, 1), budget("two", {}, 1), *two_apps()], "several budgets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pod_that_may_not_be_evicted_still_rolls_out(items, reason):
    history = snapshot_history(*four_nodes(), *items)
    found = forecast_of(history)
    bills = bills_of(found)
    assert (bills[REPACKED].cost, replayed(history, Policy())["node_hours_scaled_down"]) == (4, 4)
    assert found.bound <= bills[PLACED].cost < 4
    assert found.bound == pytest.approx(0.5)
    assert cost_of(found, reason) == pytest.approx(4 * 7 / 8)


def test_replicas_with_an_empty_dir_move_though_cluster_autoscaler_would_not_drain_them():
    history = snapshot_history(*four_nodes(), *two_apps(volumes=SCRATCH))
    assert (
        bills_of(forecast_of(history))[REPACKED].cost,
        replayed(history, Policy())["node_hours_scaled_down"],
    ) == (2, 4)


def test_an_obstacle_says_what_would_free_its_pod():
    found = forecast_of(snapshot_history(*four_nodes(), *two_apps(kind="Job")))
    assert {each.remedy.partition(",")[0] for each in obstacles_of(found)} == {"give --move-jobs"}


def test_the_bound_keeps_only_the_nodes_of_pods_that_nothing_replaces():
    bounds = [
        forecast_of(snapshot_history(*four_nodes(), *two_apps(**each))).bound
        for each in ({"owner": None}, {"kind": "Rollout"})
    ]
    assert bounds == pytest.approx([4, 0.5])


@pytest.mark.parametrize(
    "items",
    [
        two_apps(),
        noting({f"{AUTOSCALER}/safe-to-evict": "true"}, two_apps(volumes=SCRATCH)),
        [budget("lenient", {}, 1, "kube-system"), *two_apps(namespace="kube-system")],
    ],
)
def test_pods_that_can_move_are_a_saving(items):
    history = snapshot_history(*four_nodes(), *items)
    bills = bills_of(forecast_of(history))
    assert (bills[TODAY].cost, bills[REPACKED].cost) == (4, 2)  # Each workload keeps two nodes.
    assert replayed(history, Policy())["node_hours_scaled_down"] < 4


def test_pods_that_fill_the_disks_are_no_saving():
    disk = {"ephemeral-storage": "40Gi"}
    nodes = [priced(f"n{number}", 1, extended={"ephemeral-storage": "50Gi"}) for number in range(4)]
    assert set(costs(*nodes, *two_apps(extended=disk)).values()) == {4}


@pytest.mark.parametrize(
    ("spot", "fields"), [({}, {"affinity": prefers_nodes("kind", "steady")}), ({"taints": soft_taint()}, {})]
)
def test_no_saving_comes_from_nodes_that_the_pods_prefer_to_avoid(spot, fields):
    nodes = [priced(f"n{number}", 1, labels={"kind": "steady"}) for number in range(4)]
    cheap = priced("spot", 0.1, cpu=64, **spot), replica("batch", 0, "spot", owner=None)
    assert min(costs(*nodes, *cheap, *two_apps(cpu=3, **fields)).values()) == 2.1


def test_spreading_that_honours_taints_does_not_count_a_tainted_zone():
    def repacked(policy):
        nodes = [priced(f"n{number}", 1, zone="a") for number in range(4)]
        closed = priced("closed", 1, zone="b", taints=[{"key": "closed", "effect": "NoSchedule"}])
        spreading = spread_over(ZONE, {"app": "app0"}, when="DoNotSchedule", nodeTaintsPolicy=policy)
        return costs(*nodes, closed, *two_apps(topologySpreadConstraints=spreading))[REPACKED]

    assert (repacked("Ignore"), repacked("Honor")) == (4, 2)


@pytest.mark.parametrize(
    ("fields", "notes", "under_karpenter", "otherwise"),
    [
        ({"volumes": SCRATCH}, {}, True, False),
        ({"namespace": "kube-system"}, {}, True, False),
        ({"kind": "Rollout"}, {}, True, False),
        ({}, {f"{AUTOSCALER}/safe-to-evict": "false"}, True, False),
        ({}, {"karpenter.sh/do-not-disrupt": "true"}, False, True),
        ({"volumes": SCRATCH, "priority": -11}, {}, True, True),
    ],
)
def test_each_autoscaler_drains_by_its_own_rules(fields, notes, under_karpenter, otherwise):
    def drains(*items):
        history = snapshot_history(*items, *noting(notes, two_apps(**fields)))
        return replayed(history, Policy())["node_hours_scaled_down"] < 4

    nodes = [priced(f"n{number}", 1, labels={"karpenter.sh/nodepool": "main"}) for number in range(4)]
    assert (drains(*nodes), drains(*four_nodes(), autoscaler_status({"all": (4, 0)}))) == (
        under_karpenter,
        otherwise,
    )


def test_a_volume_of_an_unknown_zone_keeps_its_pod():
    history = snapshot_history(*four_nodes(), *two_apps(volumes=claiming("data")))
    assert bills_of(forecast_of(history))[REPACKED].cost == replayed(history, parse_policy(FREE))["cost"] == 4


def test_a_node_that_no_autoscaler_removes_is_still_paid_for():
    nodes = [
        annotated(node(f"n{number}"), {f"{AUTOSCALER}/scale-down-disabled": "true"}) for number in range(4)
    ]
    history = snapshot_history(*nodes, *two_apps())
    assert not is_worthwhile(bills_of(forecast_of(history)))
    assert replayed(history, parse_policy(FREE))["node_hours_scaled_down"] == 4


def test_pods_that_would_find_no_node_again_stay_where_they_are():
    # Their rule came after they were placed, and there are too few nodes for it.
    pods = [
        replica("shy", number, f"n{number % 4}", affinity=apart_from({"app": "shy"})) for number in range(6)
    ]
    history = snapshot_history(*four_nodes(), *pods)
    found = forecast_of(history)
    assert found.unplaced.all()
    assert all(len(run.placement.pods) == 6 for runs in found.runs.values() for run in runs)
    assert replayed(history, parse_policy(FREE))["pending_pod_hours"] == 0


def test_a_budget_that_allowed_nothing_only_for_a_while_is_no_obstacle():
    tape = Tape(*four_nodes(), budget("web", {}, 1), *two_apps()).wait(60).put(budget("web", {}, 0))
    assert history_from("tape", tape.lines).lifecycles["movable"].all()
    tape = Tape(*four_nodes(), budget("web", {}, 0), *two_apps()).wait(60)
    assert not history_from("tape", tape.lines).lifecycles["movable"].any()
    assert history_from("tape", tape.drop("web").lines).lifecycles["movable"].all()


def test_price_follows_hardware_and_a_virtual_node_costs_nothing():
    virtual = node("virtual", cpu="10k", memory="4Ti", labels={"type": "virtual-kubelet"})
    histories = [
        snapshot_history(
            *(node(f"n{n}") for n in range(4)), *two_apps(), replica("job", 0, "gpu", "Job", gpus=1), *more
        )
        for more in (
            [node("gpu", gpus=8)],
            [node("gpu", gpus=384, labels={"nvidia.com/gpu.replicas": "48"})],
            [node("gpu", gpus=8), virtual],
            [node("gpu", gpus=128, labels={"cloud.google.com/gke-max-shared-clients-per-gpu": "16"})],
            [node("gpu", gpus=56, labels={"cloud.google.com/gke-gpu-partition-size": "1g.5gb"})],
            [node("gpu", gpus=16, labels={"nvidia.com/gpu.product": "A100-SXM4-40GB-MIG-3g.20gb"})],
            [node("gpu", gpus=4, extended={"nvidia.com/mig-1g.10gb": 14, "nvidia.com/mig-3g.40gb": 4})],
            [node("gpu", extended={"google.com/tpu": 8})],
            [node("gpu", extended={"aws.amazon.com/neuron": 8, "aws.amazon.com/neuroncore": 16})],
        )
    ]
    for prices in (
        [each.node_prices for each in histories],
        [each.priced_by_size(1).node_prices for each in histories],
    ):
        assert [each.sum() for each in prices] == pytest.approx([prices[0].sum()] * len(prices))
    on_virtual = [
        run.placement.nodes == 5 for runs in forecast_of(histories[2]).runs.values() for run in runs
    ]
    assert not any(map(any, on_virtual))


def test_a_pending_pod_is_left_out_of_every_option():
    found = forecast_of(
        snapshot_history(priced("n0", 1), replica("web", 0, "n0"), replica("web", 1, "", cpu=99))
    )
    assert (found.present.pending, {bill.cost for bill in bills_of(found).values()}) == (1, {1})
