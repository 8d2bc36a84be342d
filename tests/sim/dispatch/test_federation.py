from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from podberth_model.dispatch.chooser import choose
from podberth_model.errors import InputError
from podberth_sim.catalogue import open_scenarios
from podberth_sim.dispatch.engine import Rules
from podberth_sim.dispatch.policies import BASELINES, measure, new_log, play
from podberth_sim.dispatch.task import FederationTask
from podberth_sim.dispatch.workload import Episode, draw_episode
from podberth_sim.evaluation import compare
from podberth_sim.policies import LEARNED, Policy
from podberth_sim.training.algorithms import new_trainer
from podberth_sim.training.task import Request, first_weights, linear_network


def scenario(**options):
    return open_scenarios(["federation"], **options)[0]


def drawn(clusters, steps=30):
    return draw_episode(np.random.default_rng(0), clusters, steps)


def two_clusters(*jobs):
    """Each has two nodes of 5 CPU and 5 memory. A job is (CPU, memory, duration), and arrives at once."""
    table = np.array(jobs)
    zeros = np.zeros(len(jobs), np.int64)
    nodes, first = np.full((4, 2), 5.0), np.array([0, 2, 4])
    return Episode(1, nodes, first, zeros, table[:, 2].copy(), table[:, :2].astype(float), zeros + 1)


def test_the_reward_is_utilisation_less_the_two_imbalances():
    episode, rules = two_clusters((4, 2, 2)), Rules(1.0, 10.0, 100.0)
    scores = measure(episode, play(episode, scenario().policy("first-fit"), rules), rules)
    assert list(scores.values()) == pytest.approx([2 * (15 - 10 * 30 - 100 * 10), 15, 30, 2, 0])


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("first-fit", [0, 0, 0]), ("round-robin", [0, 1, 0]), ("least-load", [0, 1, 1]), ("greedy", [0, 1, 1])],
)
def test_baselines_choose_by_their_rules(policy, expected):
    episode = two_clusters((4, 4, 1), (1, 1, 1), (1, 1, 1))
    assert play(episode, scenario().policy(policy), Rules()).cluster.tolist() == expected


def test_a_job_waits_for_a_node_although_the_cluster_has_room_in_total():
    episode = two_clusters(*[(3, 3, 4)] * 5)
    assert play(episode, scenario().policy("first-fit"), Rules()).start.tolist() == [0, 0, 0, 0, 4]
    with pytest.raises(InputError, match="fits no cluster"):
        play(two_clusters((6, 1, 1)), scenario().policy("first-fit"), Rules())


@pytest.mark.parametrize("policy", [*BASELINES, "podberth"])
def test_all_work_is_done_once_and_no_cluster_is_overfilled(policy):
    episode = drawn(4)
    played = play(episode, scenario().policy(policy), Rules())
    capacity = np.add.reduceat(episode.nodes, episode.first_node[:-1])
    assert (played.start >= episode.arrival).all()
    # Shares are capped at 1, so an overfilled cluster would lose work from this sum.
    assert (played.shares * capacity).sum(axis=(0, 1)) == pytest.approx(episode.duration @ episode.demand)


def test_generated_loads_are_the_protocols():
    for clusters, load in ((None, 5 * 5.5 * 0.05 / 2), (10, 0.9)):
        episode = drawn(clusters, 1000)
        offered = episode.duration @ episode.demand / 1000 / episode.nodes.sum(axis=0)
        assert offered == pytest.approx([load, load], abs=0.03)


def test_the_rule_that_training_imitates_is_the_best_immediate_reward():
    episode, rules = drawn(3), Rules(1.0, 0.7, 1.3)
    start = linear_network(FederationTask((3,), rules).rule())
    logs = [new_log(episode, 1) for _ in range(2)]
    for policy, log in zip(
        (Policy(LEARNED, weights=start), scenario().policy("greedy-defer")), logs, strict=True
    ):
        play(episode, policy, rules, log=log)
    assert logs[0].gains == pytest.approx(logs[1].gains, abs=1e-6)


def test_the_dispatchers_chooser_agrees_with_the_simulator():
    network, episode = scenario().policy("podberth"), drawn(3)
    log = new_log(episode, 12)
    crowd = episode._replace(arrival=np.zeros_like(episode.arrival))
    play(crowd, network, Rules(), log=log)
    capacity = np.add.reduceat(episode.nodes, episode.first_node[:-1])
    used, sent = np.zeros((3, 2)), 0
    for job, gains, action in zip(episode.demand, log.gains, log.action, strict=False):
        allowed, others = np.isfinite(gains), len(episode.arrival) - sent - 1
        choice = choose(
            network.weights,
            used=used,
            capacity=capacity,
            job=job,
            fitting=allowed[:3],
            patience=1,
            waiting=others,
        )
        assert choice.gains[allowed] == pytest.approx(gains[allowed], abs=1e-5)
        if action < 3:
            used[action] += job
            sent += 1


@pytest.mark.parametrize("clusters", [None, 3, 10])
def test_the_shipped_model_earns_more_than_least_load_and_greedy(clusters):
    with ThreadPoolExecutor(1) as pool:
        result = compare(
            scenario(clusters=clusters), ["least-load", "greedy", "podberth"], seeds=12, executor=pool
        )
    for baseline in ("least-load", "greedy"):
        behind = result.difference(baseline, "reward")
        assert behind.mean + behind.ci95 < 0


@pytest.mark.parametrize(("algorithm", "brief"), [("es", {"survey_episodes": 1}), ("dqn", {"updates": 2})])
def test_a_training_step_changes_the_weights(algorithm, brief):
    opened = scenario()
    plan = opened.plan([opened], Request())
    method = replace(plan.methods[algorithm], episodes=2, **brief)
    start = first_weights(plan.task, method.hidden, np.random.default_rng(0))
    with ThreadPoolExecutor(1) as pool:
        trainer = new_trainer(method, plan.task, start, seed=0, executor=pool)
        trainer.step(0, 0.0)
    moved = trainer.weights().vector - start.vector
    assert 0 < np.abs(moved).max() < np.inf


def test_what_does_not_belong_to_federation_is_refused():
    opened = scenario()
    with pytest.raises(InputError, match="kind is 'placement'"):
        opened.policy("pack")
    with pytest.raises(InputError, match="least-load"):
        opened.policy("best-fit")
    with pytest.raises(InputError, match="--hot-price does not apply"):
        opened.plan([opened], Request(hot_price=1))
