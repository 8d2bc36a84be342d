from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from podberth_model.network.weights import Weights
from podberth_sim.papers.batch import engine
from podberth_sim.papers.batch.scenario import BatchTask
from podberth_sim.policies import LEARNED, Policy
from podberth_sim.queue.agent import new_agent
from podberth_sim.training.algorithms import new_trainer
from podberth_sim.training.ppo import PpoSettings
from podberth_sim.training.run import read_curve
from podberth_sim.training.task import first_weights
from tests.sim.queue.builders import invoke, means

# The first fills the cluster until 4. No two of the others fit together.
JOBS = engine.Jobs(np.arange(4), np.array([4, 3, 1, 2]), np.array([[10, 2], [6, 1], [6, 1], [9, 2]]))


def starts(policy):
    return engine.play(JOBS, policy.kind, policy.parameter, new_agent(policy.weights), np.zeros(4)).tolist()


@pytest.mark.parametrize(
    ("kind", "expected"),
    [(engine.FIFO, [0, 4, 7, 8]), (engine.SJF, [0, 7, 4, 5]), (engine.PACKER, [0, 6, 9, 4])],
)
def test_each_rule_starts_jobs_in_its_own_order(kind, expected):
    assert starts(Policy(kind, 0.0)) == expected


def test_a_network_that_always_waits_still_ends():
    weights = Weights.zeros(engine.INPUTS, ())
    weights.vector[engine.SCHEMA.names.index("wait")] = 1
    assert starts(Policy(LEARNED, 0.0, weights)) == [4, 12, 19, 24]


def test_ppo_goes_on_exactly_from_its_saved_state():
    task, settings = BatchTask((0.5,), True), PpoSettings(episodes=2, rollouts=3)
    start = first_weights(task, settings.hidden, np.random.default_rng(0))
    with ThreadPoolExecutor(1) as executor:
        whole, resumed = (new_trainer(settings, task, start, seed=0, executor=executor) for _ in range(2))
        whole.step(0, 0)
        resumed.restore({name: array.copy() for name, array in whole.state().items()})
        for trainer in (whole, resumed):
            trainer.step(1, 0.5)
    assert whole.weights().vector.tolist() == resumed.weights().vector.tolist() != start.vector.tolist()


@pytest.mark.parametrize("rate", [0.3, 0.5, 0.7])
def test_the_shipped_batch_models_beat_every_rule_on_their_own_measure(rate):
    rules = [f"--policy={name}" for name in ("fifo", "sjf", "packer", "tetris")]
    found = means("batch", f"--rate={rate}", *rules, "--policy=podberth", "--policy=podberth-completion-time")
    slowdown, completion = found.pop("podberth"), found.pop("podberth-completion-time")
    assert slowdown["slowdown"] <= 0.85 * min(each["slowdown"] for each in found.values())
    assert completion["completion_time"] <= min(each["completion_time"] for each in found.values())


@pytest.mark.parametrize("algorithm", ["ppo", "es"])
def test_batch_training_learns(tmp_path, algorithm):
    steps = {"ppo": "--steps=10", "es": "--steps=24"}[algorithm]
    invoke("train", "batch", "--rate=0.5", "--algorithm", algorithm, steps, "--out", tmp_path)
    first, *_, last = (point["reward"] for point in read_curve(tmp_path))
    assert -last < -0.95 * first
