import numpy as np
import pytest

from podberth_model.network.weights import Weights
from podberth_model.placement.features import PLACEMENT
from podberth_sim.placement.episode import fill_episode
from podberth_sim.placement.payments import Pricing
from podberth_sim.placement.policies import Network, Rollout
from podberth_sim.placement.trajectory import NodeRewards, play_trajectory
from podberth_sim.placement.world import new_world
from tests.sim.builders import nodes, pods


def frugal():
    """A pod costs the share of its node's CPU that it takes."""
    weights = Weights.zeros(len(PLACEMENT.names), ())
    weights.vector[PLACEMENT.names.index("cpu_requested")] = -1
    return Network(weights, 16)


@pytest.mark.parametrize(
    ("cores", "terms", "paid"),
    [
        ((4, 20, 10), {}, [0, 0.2, 0]),
        ((20, 20, 10), {}, [0.1, 0, 0]),
        ((1, 20), {}, [0, 0.15]),
        ((20, 10), {"surplus": 0.0}, [0.1, 0]),
        ((20, 10), {"capped": True}, [0.15, 0]),
        ((1, 1), {}, [0, 0]),
    ],
    ids=["the next best place", "a twin", "the only place", "no surplus", "capped", "no place"],
)
def test_the_winner_is_paid_what_the_pod_would_cost_elsewhere(cores, terms, paid):
    rollout = Rollout(
        frugal(), new_world(fill_episode(nodes(*((each, 99, 0) for each in cores)), pods((2, 1, 0))))
    )
    found = np.zeros(len(cores))
    rollout.outputs = rollout.outputs._replace(pricing=Pricing(np.array([0.15]), **terms), paid=found)
    rollout.run()
    assert found == pytest.approx(paid)


def test_every_pod_is_paid_for_once_at_a_snapshot_or_between_two():
    episode = fill_episode(nodes((100, 999, 0), (50, 999, 0)), pods(*[(1, 1, 0)] * 40))
    node_rewards, rng = NodeRewards(pricing=Pricing(np.zeros(40))), np.random.default_rng(0)
    played = play_trajectory(episode, frugal(), node_rewards, explore=0, snapshots=5, rng=rng)
    placed_before = round(100 * played.nodes[0, 0, PLACEMENT.names.index("cpu_requested")])
    assert played.reward.sum(axis=0) + np.array([played.price.sum(), 0]) == pytest.approx(
        [(40 - placed_before) / 50, 0]
    )
    assert played.discount.tolist() == [1, 1, 1, 1, 0]
