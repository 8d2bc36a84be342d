"""The `bill` and `roll-out` scenarios, and the models of autoscalers."""

from dataclasses import replace

import numpy as np
import pytest

from podberth_model.errors import InputError
from podberth_sim.catalogue import open_scenarios
from podberth_sim.placement.bound import lowest_cost
from podberth_sim.placement.episode import REPACKERS, Scaler
from podberth_sim.placement.policies import parse_policy
from podberth_sim.placement.priced import priced_episode
from podberth_sim.placement.scenarios.bill import SCALERS
from podberth_sim.placement.world import Total
from podberth_sim.seeds import Purpose, generator
from podberth_sim.workloads.clusters import Cluster, Controller, Pool, Rule, Service
from podberth_sim.workloads.lists import GIB
from podberth_sim.workloads.production import production_cluster
from podberth_sim.workloads.sizing import tightened
from podberth_sim.workloads.timelines import HOUR, TERMINATION_SECONDS, Timeline
from podberth_sim.workloads.untidy import untidy_cluster


def pool(count, cores=8, price=1.0, *, most=None, **more):
    size = {"cpu": 1000 * cores, "memory": 4 * cores * GIB}
    return Pool(instance_type="", price=price, count=count, most=most or count, **size, **more)


def service(replicas, cores, pools=(0,), **more):
    return Service(replicas=replicas, cpu=1000 * cores, memory=cores * GIB, pools=pools, **more)


def episode_of(pools, services, first_nodes, scaler, *, minutes=60, patience=0, change=lambda _: None):
    change(timeline := Timeline(services))
    episode = priced_episode(
        Cluster(pools=tuple(pools), services=tuple(services)),
        timeline,
        series=None,
        polls=np.zeros(0),
        checks=60.0 * np.arange(1, minutes + 1),
        scored_from=0,
        grows=True,
        first_nodes=np.array(first_nodes),
    )
    return replace(episode, scaler=scaler, patience=60.0 * patience)


def played(*arguments, **options):
    episode = episode_of(*arguments, **options)
    return parse_policy("podberth" if episode.scaler in REPACKERS else "most-allocated").play(episode)


def end_of(*arguments, **options):
    """The hourly price at the end, and the evictions."""
    clock = played(*arguments, **options).clock[0]
    return pytest.approx(clock["rate"][Total.PRICE]), clock["displaced"]


def test_an_empty_node_goes_after_ten_minutes():
    cluster = [pool(2)], [service(1, 1)], [0], Scaler.EMPTY
    assert [end_of(*cluster, minutes=minutes)[0] for minutes in (9, 13)] == [2, 1]


def test_a_pod_that_fits_nowhere_waits_three_minutes_for_the_cheapest_node_that_takes_it():
    pools = [pool(1), pool(0, 4, 0.1, most=1), pool(0, 16, 2, most=1), pool(0, 8, 0.7, most=1)]
    world = played(
        pools, [service(1, 6, (0, 1, 2, 3))], [0], Scaler.EMPTY, change=lambda times: times.scale(0, 600, 2)
    )
    assert world.clock["rate"][0, Total.PRICE] == pytest.approx(1.7)
    assert world.total[Total.WAITING_PODS] == 180


@pytest.mark.parametrize(
    ("scaler", "beside", "bought"),
    [
        (Scaler.CLUSTER_AUTOSCALER, None, 0.9),  # the least waste, whatever it costs
        (Scaler.KARPENTER, None, 0.5),  # the cheapest single node
        (Scaler.EMPTY, None, 0.4),  # the best value, one after another
        (Scaler.REPACK_REPLICAS, Scaler.EXPANDER, 0.4),
    ],
)
def test_each_scaler_buys_as_its_real_one_does(scaler, beside, bought):
    pools = [pool(1), pool(0, 6, 0.9, most=1), pool(0, 16, 0.5, most=1), pool(0, 4, 0.2, most=2)]
    services = [service(1, 8, movable=False), service(0, 3, (0, 1, 2, 3), controller=Controller.JOB)]
    episode = episode_of(pools, services, [0], scaler, minutes=8, change=lambda times: times.scale(1, 60, 2))
    world = parse_policy("podberth" if beside else "most-allocated").play(replace(episode, beside=beside))
    assert world.clock["rate"][0, Total.PRICE] == pytest.approx(1 + bought)


@pytest.mark.parametrize("beside", [Scaler.EXPANDER, Scaler.KARPENTER, Scaler.EMPTY])
def test_beside_any_scaler_the_repacker_splits_a_dear_node_with_no_pod_waiting(beside):
    cluster = [pool(1, 16), pool(0, 4, 0.1, most=9)], [service(1, 3, (0, 1)) for _ in range(5)], [0] * 5
    world = parse_policy("podberth").play(
        replace(episode_of(*cluster, Scaler.REPACK_REPLICAS), beside=beside)
    )
    clock = world.clock[0]
    assert (clock["rate"][Total.PRICE], clock["displaced"], world.total[Total.WAITING_PODS]) == (
        pytest.approx(0.5),
        5,
        0,
    )


def test_a_pool_does_not_pass_its_maximum():
    world = played([pool(1, most=2)], [service(1, 6)], [0], Scaler.EMPTY, change=lambda t: t.scale(0, 60, 5))
    assert world.clock["rate"][0, [Total.PRESENT, Total.WAITING_PODS]].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("scaler", "cores", "drains"),
    [
        (Scaler.EMPTY, (1, 1), False),
        (Scaler.CLUSTER_AUTOSCALER, (4, 3), True),
        (Scaler.CLUSTER_AUTOSCALER, (4, 4), False),  # Neither is under half.
        (Scaler.KARPENTER, (4, 4), True),
        (Scaler.KARPENTER, (5, 4), False),
        (Scaler.DESCHEDULER, (4, 1), True),
        (Scaler.DESCHEDULER, (4, 2), False),  # Neither is under a fifth.
        (Scaler.DESCHEDULER, (1, 1), False),  # Both are.
    ],
)
def test_each_scaler_drains_by_its_own_threshold(scaler, cores, drains):
    assert end_of([pool(2)], [service(1, each) for each in cores], [0, 1], scaler) == (2 - drains, drains)


@pytest.mark.parametrize("scaler", sorted({*Scaler} - {Scaler.EXPANDER}))
def test_no_scaler_evicts_a_pod_that_may_not_move(scaler):
    services = [service(1, 4, movable=False), service(1, 1, movable=False)]
    assert end_of([pool(2)], services, [0, 1], scaler) == (2, 0)


@pytest.mark.parametrize("scaler", [Scaler.CLUSTER_AUTOSCALER, Scaler.KARPENTER, *REPACKERS])
def test_a_node_stays_if_anti_affinity_leaves_its_pods_no_other(scaler):
    assert end_of([pool(2)], [service(2, 1, apart=Rule.REQUIRED)], [0, 1], scaler) == (2, 0)


@pytest.mark.parametrize(("spot", "end"), [(False, (0.3, 1)), (True, (1, 0))])
def test_karpenter_replaces_a_node_by_a_cheaper_one_but_not_spot_by_spot(spot, end):
    pools = [pool(1, spot=spot), pool(0, 4, 0.3, most=1, spot=True)]
    assert end_of(pools, [service(1, 2, (0, 1))], [0], Scaler.KARPENTER) == end


@pytest.mark.parametrize(
    ("scaler", "most", "end"),
    [(Scaler.KARPENTER, 3, (2, 0)), (Scaler.KARPENTER, 2, (1, 1)), (Scaler.CLUSTER_AUTOSCALER, 3, (1, 1))],
)
def test_karpenter_keeps_a_preference_as_long_as_it_could_start_a_node_for_it(scaler, most, end):
    assert end_of([pool(2, most=most)], [service(2, 1, apart=Rule.PREFERRED)], [0, 1], scaler) == end


def test_karpenter_keeps_a_soft_spreading_over_zones():
    pools = [pool(1, most=2, zone=zone) for zone in (0, 1)]
    for rule, end in ((Rule.PREFERRED, (2, 0)), (Rule.NONE, (1, 1))):
        assert end_of(pools, [service(2, 1, (0, 1), over_zones=rule)], [0, 1], Scaler.KARPENTER) == end


@pytest.mark.parametrize(("scaler", "end"), [(Scaler.KARPENTER, (0.1, 2)), (Scaler.KARPENTER_1_13, (1, 1))])
def test_karpenter_begins_with_the_dear_node_but_1_13_with_the_one_that_has_the_fewest_pods(scaler, end):
    pools = [pool(1, spot=True), pool(1, price=0.1, spot=True)]
    assert end_of(pools, [service(1, 1, (0, 1))] * 3, [0, 0, 1], scaler) == end


def test_tight_requests_follow_the_usual_cpu_and_the_daily_peaks_of_memory_but_not_for_jobs():
    services = service(1, 4), service(1, 4), service(1, 4, controller=Controller.JOB)
    series = np.tile(np.float32([1000, GIB]), (3, 2 * 288, 1))
    series[0, ::288], series[1] = (9000, 2 * GIB), 1
    found = tightened(Cluster(pools=(pool(1),), services=services), series).services
    wanted = [(1150, 2.3 * GIB), (25, 250 * 2**20), (4000, 4 * GIB)]
    assert np.array([(each.cpu, each.memory) for each in found]) == pytest.approx(np.array(wanted), rel=1e-3)


def test_balanced_karpenter_leaves_many_pods_alone_for_a_small_saving():
    cluster = [pool(1), pool(0, price=0.9, most=1)], [service(7, 1, (0, 1))], [0] * 7
    assert end_of(*cluster, Scaler.KARPENTER) == (0.9, 7)
    assert end_of(*cluster, Scaler.KARPENTER_BALANCED) == (1, 0)


def test_a_budget_makes_a_drain_take_one_pod_at_a_time():
    def evicted(budget):
        services = [service(1, 4), service(3, 1, budget=budget)]
        return end_of([pool(2)], services, [0, 1, 1, 1], Scaler.CLUSTER_AUTOSCALER, minutes=13)[1]

    assert 0 < evicted(1) < evicted(0) == 3


def singles(count, cores=1, pools=(0,), **more):
    return [service(1, cores, pools, **more)] * count


def test_the_repacker_empties_the_dearer_node_though_it_is_the_fuller():
    cluster = [pool(1, price=0.2), pool(1)], singles(3, 2, (0, 1)), [0, 1, 1]
    assert end_of(*cluster, Scaler.REPACK) == (0.2, 2)


def test_the_repacker_keeps_a_workload_on_two_nodes():
    assert end_of([pool(3)], [service(3, 1)], [0, 1, 2], Scaler.REPACK_REPLICAS) == (2, 1)


def test_the_repacker_moves_pods_when_waiting_has_cost_as_much_as_the_moves():
    cluster = [pool(2)], singles(5), [0, 0, 0, 1, 1], Scaler.REPACK
    assert [end_of(*cluster, patience=120, minutes=minutes)[1] for minutes in (50, 70)] == [0, 2]


def test_a_scale_in_empties_the_marked_node_for_nothing():
    cluster = [pool(2, price=0.1), pool(1)], [service(6, 2.6, (0, 1))], [0, 0, 0, 1, 1, 2]
    options = {"patience": 6000, "change": lambda times: times.scale(0, 900, 5)}
    assert end_of(*cluster, Scaler.REPACK, **options) == (0.2, 0)
    assert end_of(*cluster, Scaler.EMPTY, **options) == (1.2, 0)


def test_repack_replicas_leaves_jobs_alone():
    cluster = [pool(2)], singles(2, controller=Controller.JOB), [0, 1]
    assert [end_of(*cluster, scaler) for scaler in REPACKERS] == [(1, 1), (2, 0)]


@pytest.mark.parametrize(
    ("controller", "most", "stopped"), [(Controller.DEPLOYMENT, 4, 0), (Controller.STATEFUL_SET, 3, 1)]
)
def test_a_deployments_new_pod_runs_beside_the_old_one_and_another_pod_stops(controller, most, stopped):
    world = played([pool(3)], [service(3, 1, controller=controller)], [0, 1, 2], Scaler.REPACK_REPLICAS)
    pods = np.diff(world.timeline[:, Total.WORK_PODS]) / 60
    assert (pods.max(), pods[-1], world.clock["stopped"][0]) == (
        pytest.approx(most),
        pytest.approx(3),
        stopped,
    )


def test_an_evicted_pod_is_missing_until_it_has_a_node_again():
    world = played([pool(1), pool(0, price=0.5, most=1)], [service(1, 1, (0, 1))], [0], Scaler.KARPENTER)
    assert (world.clock["stopped"][0], world.clock["rate"][0, Total.EVICTED_PODS]) == (1, 0)


def test_a_stateful_pod_stays_in_the_zone_of_its_volume():
    pools = [pool(1, zone=0), pool(1, zone=1), pool(1, price=0.1, zone=1), pool(1, price=0.1, zone=2)]
    stateful = service(2, 1, (0, 1, 2, 3), controller=Controller.STATEFUL_SET)
    costs = [
        end_of(pools, [replace(stateful, zonal_volumes=zonal)], [0, 1], Scaler.REPACK)[0]
        for zonal in (False, True)
    ]
    assert costs == [0.2, 1.1]


def test_generated_clusters_are_untidy():
    clusters = [
        untidy_cluster(rng, production_cluster(rng, 30)) for rng in map(np.random.default_rng, range(12))
    ]
    services = [each for cluster in clusters for each in cluster.services]
    assert {volume for each in services for volume in each.template.scratch_volumes} == {"proxy", "scratch"}
    assert any(each.zonal_volumes and each.template.controller == "custom controller" for each in services)
    assert any(each.fixed for cluster in clusters for each in cluster.pools)


def test_a_repacker_can_run_beside_another_scaler():
    (scenario,) = open_scenarios(["bill"])
    policy = scenario.policy("podberth+repack-replicas:5+cluster-autoscaler")
    assert (policy.scaler, policy.patience, policy.beside) == (
        Scaler.REPACK_REPLICAS,
        300,
        Scaler.CLUSTER_AUTOSCALER,
    )
    episode = episode_of([pool(2)], singles(2, controller=Controller.JOB), [0, 1], policy.scaler)
    assert policy.placement.play(replace(episode, beside=policy.beside)).clock["rate"][0, Total.PRICE] == 1


def test_the_bound_fills_the_cheapest_room_first():
    pools = [pool(1, price=0.2), pool(4)]
    episode = episode_of(pools, [service(3, 4, (0, 1))], [1, 2, 3], Scaler.EMPTY)
    assert lowest_cost(episode) == pytest.approx(0.2 + 0.5)


@pytest.mark.parametrize("replicas", [1, 2, 4, 7, 40])
def test_a_roll_out_replaces_every_pod_within_the_default_surge(replicas):
    timeline = Timeline([service(replicas, 1)])
    timeline.roll(0, HOUR)
    arrival, end = np.array([timeline.arrival, timeline.end])
    deleted, most = end - TERMINATION_SECONDS, replicas + np.ceil(replicas / 4)
    running = [np.count_nonzero((arrival <= time) & (time < deleted)) for time in arrival]
    assert replicas - replicas // 4 <= min(running) <= max(running) == most
    holding_room = [np.count_nonzero((arrival <= time) & (time < end)) for time in arrival]
    assert max(holding_room) > most or replicas == 1
    assert (np.isinf(end) == (arrival > 0)).all()
    assert np.count_nonzero(arrival) == replicas


@pytest.mark.parametrize("scaler", SCALERS)
def test_on_a_generated_cluster_no_node_is_overfilled_and_no_bill_is_under_the_bound(scaler):
    (bill,) = open_scenarios(["bill"], machines=12)
    episode = replace(bill.episode(generator(Purpose.VALIDATION, 1)), scaler=SCALERS[scaler])
    if scaler == "expander":
        episode = replace(episode, scaler=Scaler.REPACK, beside=Scaler.EXPANDER)
    world = parse_policy("podberth").play(episode)
    nodes = world.state.nodes
    there = nodes["pod_slots"] > 0
    assert (nodes["cpu_requested"] <= nodes["cpu"])[there].all()
    assert not nodes["work_pods"][~there].any()
    assert bill.outcome(episode, world).metrics["cost_over_bound"] > 1


def test_hidden_prices_and_usage_still_judge_the_run():
    shown, hidden = (
        open_scenarios(["bill"], machines=12, no_prices=flag, no_usage=flag)[0] for flag in (False, True)
    )
    results = {
        policy: [each.run(each.policy(policy), 0).metrics for each in (shown, hidden)]
        for policy in ("most-allocated+cluster-autoscaler", "podberth+cluster-autoscaler")
    }
    assert [first == second for first, second in results.values()] == [True, False]


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("podberth+autopilot", "karpenter-balanced"),
        ("most-allocated+repack", "plans with a model"),
        ("podberth+expander", "beside a repacker"),
        ("podberth+repack:soon", "patience in minutes"),
        ("podberth+karpenter:5", "only repack takes a setting"),
    ],
)
def test_a_scaler_that_cannot_run_is_refused(policy, cause):
    with pytest.raises(InputError, match=cause):
        open_scenarios(["bill"])[0].policy(policy)


@pytest.mark.parametrize("hidden", [False, True])
def test_after_roll_outs_the_shipped_model_is_cheaper_than_most_allocated(hidden):
    (scenario,) = open_scenarios(["roll-out"], no_prices=hidden, no_usage=hidden)
    ours, theirs = (
        np.log([scenario.run(scenario.policy(name), seed).metrics["hourly_cost"] for seed in range(30)])
        for name in ("podberth", "most-allocated")
    )
    assert np.exp(np.mean(ours - theirs)) < 0.97


def test_jobs_are_not_spread():
    def nodes_in_use(controller):
        change = lambda times: times.scale(0, 60, 4)  # noqa: E731
        world = played([pool(4)], [service(1, 0.5, controller=controller)], [0], None, change=change)
        return np.count_nonzero(world.state.nodes["work_pods"])

    assert (nodes_in_use(Controller.JOB), nodes_in_use(Controller.DEPLOYMENT)) == (1, 4)
