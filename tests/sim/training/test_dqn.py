import numpy as np
import pytest

from podberth_model.network.torchscript import ValueNetwork
from podberth_model.network.weights import Weights
from podberth_sim.executors import InProcess
from podberth_sim.placement.scenarios.base import Objective, PlacementOptions, PlacementTask
from podberth_sim.placement.scenarios.gpu_fill import GpuFill
from podberth_sim.training.algorithms import new_trainer
from podberth_sim.training.dqn import DqnSettings
from podberth_sim.training.dqn_loop import with_returns
from podberth_sim.training.run import validate
from podberth_sim.training.task import Trajectory, first_weights


def times(factor):
    weights = Weights.zeros(1, ())
    weights.vector[0] = factor
    return ValueNetwork(weights)


def two_snapshots(last_discount):
    """Two nodes with one feature. The first takes the pod each time, and the second would gain more."""
    return Trajectory(
        nodes=np.float32([[[0], [0]], [[1], [2]]]),
        candidates=np.int32([[0, 1], [0, 1]]),
        after=np.float32([[[1], [9]], [[3], [7]]]),
        action=np.int32([0, 0]),
        price=np.float32([0, 100]),
        reward=np.float32([[10, 20], [4, 6]]),
        discount=np.float32([0.5, last_discount]),
    )


@pytest.mark.parametrize(
    ("online", "trace", "first"),
    [
        (1, 0, [10 + 1 / 2, 20 + 107 / 2]),
        (-1, 0, [10 + 103 / 2, 20 + 2 / 2]),
        (-1, 1, [10 + 104 / 2, 20 + 6 / 2]),
    ],
    ids=["the pick is paid", "the online network picks and the target values", "later errors count"],
)
def test_returns(online, trace, first):
    episode = with_returns(two_snapshots(0), times(online), times(1), trace)
    assert episode.returns.tolist() == [first, [4, 6]]
    assert episode.states[:, :, 0].tolist() == [[1, 0], [3, 2]]


def test_a_snapshot_that_is_cut_off_is_valued_but_not_learned_from():
    episode = with_returns(two_snapshots(np.nan), times(-1), times(1), 1)
    assert episode.returns.tolist() == [[10 + 103 / 2, 20 + 2 / 2]]


def gain_from_random_weights(seed):
    task = PlacementTask((GpuFill(PlacementOptions(machines=20)),), Objective(), shortlist_size=16)
    untrained = first_weights(task, (8,), np.random.default_rng(seed))
    settings = DqnSettings(trace=0.3, snapshots=20, updates=30, first_rate=1e-2, last_rate=2e-3)
    trainer = new_trainer(settings, task, untrained, seed=0, executor=InProcess())
    for step in range(20):
        trainer.step(step, step / 20)
    before, after = (
        validate(task, each, 64, InProcess())["gpu-fill"] for each in (untrained, trainer.weights())
    )
    return after - before


def test_training_improves_on_an_untrained_network():
    assert np.mean([*map(gain_from_random_weights, range(3))]) > 2  # One random network may be lucky.
