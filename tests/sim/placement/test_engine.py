from dataclasses import replace

import numpy as np
import pytest

from podberth_model.cluster.node import CARD
from podberth_sim.placement.baselines import BASELINES
from podberth_sim.placement.episode import WAIT, fill_episode, timed_episode
from podberth_sim.placement.policies import ServingPath, parse_policy
from podberth_sim.placement.scenarios.base import PlacementOptions
from podberth_sim.placement.scenarios.gpu_fill import GpuFill
from podberth_sim.placement.world import Total
from podberth_sim.workloads.lists import GIB, TICK_SECONDS, Usage
from tests.sim.builders import homes, nodes, pods


def steady(*cores):
    series = np.array([[[1000 * used, GIB]] for used in cores], np.float32)
    return Usage(series=series, of_pod=np.arange(len(cores), dtype=np.int32))


def test_a_departure_frees_room_for_a_pod_of_the_same_instant_and_not_before():
    timed = pods(*[(4, 1, 0)] * 4, arrival=[0, 1, 2, 2], duration=[2, 9, 0, 9])
    assert homes("first-fit", timed_episode(nodes((4, 8, 0)), timed, ticks=3)) == [0, -1, 0, 0]


@pytest.mark.parametrize("policy", ["first-fit", "podberth"])
def test_a_listed_pod_may_wait_for_room_as_a_recorded_one_does(policy):
    timed = pods(*[(4, 1, 0)] * 3, arrival=[0, 0, 0], duration=[2, 1, 9])
    world = parse_policy(policy).play(replace(timed_episode(nodes((4, 8, 0)), timed, ticks=4), refusal=WAIT))
    assert world.chosen[:, 0].tolist() == [0, -1, 0]
    assert world.total[Total.WAITING_PODS] == 3 * TICK_SECONDS


def test_a_fraction_needs_one_card_with_room():
    shares = pods(*((1, 1, share) for share in (0.6, 0.6, 0.6, 0.4, 1)))
    assert homes("first-fit", fill_episode(nodes((8, 8, 2)), shares)) == [0, 0, -1, 0, -1]


def test_a_card_is_whole_again_when_its_last_fraction_leaves():
    timed = pods((1, 1, 0.3), (1, 1, 0.3), (1, 1, 1), (1, 1, 1), arrival=[0, 0, 1, 2], duration=[1, 2, 9, 9])
    assert homes("first-fit", timed_episode(nodes((8, 8, 1)), timed, ticks=3)) == [0, 0, -1, 0]


def test_a_pod_gets_only_the_card_models_that_it_accepts():
    choosy = pods(*[(1, 1, 1)] * 3, card_models=["B|C", "ABSENT", ""])
    assert homes("first-fit", fill_episode(nodes((8, 8, 4, "A"), (8, 8, 4, "B")), choosy)) == [1, -1, 0]


def test_policies_see_usage_one_tick_late():
    def second_pod_at(arrival):
        timed = pods((1, 1, 0), (1, 1, 0), arrival=[0, arrival], duration=[9, 9], owner=[0, 1])
        first, second = homes(
            "ceiling:60", timed_episode(nodes(*[(10, 8, 0)] * 2), timed, ticks=2, usage=steady(9, 1))
        )
        return "beside the hog" if first == second else "elsewhere"

    assert (second_pod_at(0.9), second_pod_at(1)) == ("beside the hog", "elsewhere")


def test_hot_time_counts_the_pods_on_hot_nodes_after_the_unscored_ticks():
    timed = pods(*[(5, 1, 0)] * 3, arrival=[0, 0, 0], duration=[9, 3, 9])
    episode = timed_episode(nodes(*[(10, 8, 0)] * 2), timed, ticks=6, unscored_ticks=1, usage=steady(7, 2, 8))
    world = parse_policy("first-fit").play(episode)
    assert (world.total[[Total.HOT_PODS, Total.JUDGED_PODS]] / TICK_SECONDS).tolist() == [4, 12]
    assert (world.nodes["hot"] / TICK_SECONDS).tolist() == [2, 0]


@pytest.mark.parametrize("path", [None, *ServingPath])
@pytest.mark.parametrize("policy", [*BASELINES, "podberth"])
def test_no_policy_overfills_a_node_or_refuses_a_pod_that_fits(policy, path):
    episode = GpuFill(PlacementOptions(machines=12)).episode(np.random.default_rng(3))
    episode = episode.with_spreading() if path is ServingPath.FILTER else episode
    cpu, memory = episode.nodes["cpu"].copy(), episode.nodes["memory"].copy()
    idle, shared = episode.nodes["gpus"].copy(), np.zeros((len(cpu), 16), int)
    chosen = parse_policy(policy).play(episode, path=path).chosen
    for pod, (node, slot) in zip(episode.pods, chosen, strict=True):
        gpu = pod["gpu"]
        on_a_card = ((shared > 0) & (shared + gpu <= CARD)).any(axis=1) & (0 < gpu < CARD)
        allowed = (pod["card_models"] >> episode.nodes["card_model"]) & 1 == 1
        fits = (cpu >= pod["cpu"]) & (memory >= pod["memory"]) & allowed & ((idle * CARD >= gpu) | on_a_card)
        assert fits[node] if node >= 0 else not fits.any()
        if node >= 0:
            cpu[node] -= pod["cpu"]
            memory[node] -= pod["memory"]
            idle[node] -= shared[node, slot] == 0 if 0 < gpu < CARD else gpu // CARD
            shared[node, slot] += gpu % CARD
    assert (idle.min(), shared.max() <= CARD, -1 in chosen) == (0, True, True)
