import numpy as np
import pytest
from distributed import LocalCluster

from podberth_sim.catalogue import open_scenarios
from podberth_sim.evaluation import compare
from podberth_sim.executors import open_executor
from podberth_sim.placement.scenarios.base import Objective, PlacementTask
from podberth_sim.training.algorithms import new_trainer
from podberth_sim.training.dqn import DqnSettings
from podberth_sim.training.es import EsSettings
from podberth_sim.training.task import first_weights


def results(**where):
    scenarios = open_scenarios(["gpu-fill", "usage"], machines=6)
    task, trained = PlacementTask(tuple(scenarios), Objective(), shortlist_size=16), []
    start = first_weights(task, (4,), np.random.default_rng(0))
    with open_executor(**where) as executor:
        for settings in (EsSettings(), DqnSettings()):
            trainer = new_trainer(settings, task, start, seed=1, executor=executor)
            for step in range(2):
                trainer.step(step, step / 2)
            assert not np.array_equal(trainer.weights().vector, start.vector)
            trained.append(trainer.weights().vector.tolist())
        return trained, compare(scenarios[1], ["random", "podberth"], seeds=3, executor=executor).as_json()


@pytest.fixture(scope="module")
def in_process():
    return results(workers=1)


def test_a_process_pool_gives_the_same_results(in_process):
    assert results(workers=2) == in_process


def test_a_dask_cluster_gives_the_same_results(in_process):
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as cluster:
        assert results(dask=cluster.scheduler_address) == in_process
        assert cluster.scheduler.n_tasks >= 2 * (EsSettings.episodes + DqnSettings.episodes)
