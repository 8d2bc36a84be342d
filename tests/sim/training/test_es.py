from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from podberth_model.network.weights import Weights
from podberth_sim.catalogue import open_scenarios
from podberth_sim.executors import InProcess
from podberth_sim.placement.scenarios.base import Objective, PlacementOptions, PlacementTask
from podberth_sim.placement.scenarios.gpu_fill import GpuFill
from podberth_sim.training.algorithms import new_trainer
from podberth_sim.training.directions import values_and_slopes
from podberth_sim.training.es import EsSettings, EvolutionStrategies
from podberth_sim.training.run import validate
from podberth_sim.training.task import first_weights
from tests.sim.builders import compiled_values


def test_training_improves_on_an_untrained_network():
    task = PlacementTask((GpuFill(PlacementOptions(machines=20)),), Objective(), shortlist_size=16)
    rng = np.random.default_rng(0)
    untrained = first_weights(task, (4,), rng)
    untrained.tensors()["linear.weight"][:] = rng.normal(0, 0.1, untrained.inputs)
    trainer = EvolutionStrategies(task, untrained, EsSettings(averaging=0.3), seed=0, executor=InProcess())
    for step in range(40):
        trainer.step(step, step / 40)
    before, after = (
        validate(task, each, 64, InProcess())["gpu-fill"] for each in (untrained, trainer.weights())
    )
    assert after > before + 2


@pytest.mark.parametrize("hidden", [(5,), (4, 3)])
def test_slopes_are_the_derivatives_of_the_value(hidden):
    rng, weights = np.random.default_rng(0), Weights.zeros(6, hidden)
    weights.vector[:] = rng.normal(0, 0.6, len(weights.vector))
    rows, nudge = rng.random((7, 6), np.float32), rng.normal(0, 1e-3, len(weights.vector)).astype(np.float32)
    values, slopes = values_and_slopes(weights, rows)
    nudged = replace(weights, vector=weights.vector + nudge)
    assert compiled_values(nudged, rows) - values == pytest.approx(slopes @ nudge, abs=3e-5)


def noting(method, families):
    def noted(task, family, *rest):
        families.append(family)
        return method(task, family, *rest)

    return noted


def test_a_kept_scenario_is_surveyed_but_never_searched(monkeypatch):
    task = PlacementTask(tuple(open_scenarios(["usage", "gpu-fill", "churn"], machines=4)), Objective(), 16)
    searched, surveyed = [], []
    for name, calls in (("rewards", searched), ("close_calls", surveyed)):
        monkeypatch.setattr(PlacementTask, name, noting(getattr(PlacementTask, name), calls))
    settings = EsSettings(episodes=13, pairs=1, survey_episodes=1, kept=("usage",))
    start = first_weights(task, (2,), np.random.default_rng(0))
    new_trainer(settings, task, start, seed=0, executor=InProcess()).step(0, 0)
    assert (Counter(searched), surveyed) == ({1: 10, 2: 3}, [0, 1, 2])


def test_a_search_of_some_features_changes_their_weights_alone():
    task = PlacementTask((GpuFill(PlacementOptions(machines=8)),), Objective(), shortlist_size=16)
    only = tuple(at for at, name in enumerate(task.features) if "gpu" in name)
    start = first_weights(task, (2,), np.random.default_rng(0))
    trainer = new_trainer(EsSettings(survey_episodes=2, only=only), task, start, seed=0, executor=InProcess())
    trainer.step(0, 0)
    linear, first_layer, *others = (
        replace(start, vector=trainer.weights().vector - start.vector).tensors().values()
    )
    assert set() < set(np.flatnonzero(np.vstack([linear, first_layer]).any(axis=0))) <= set(only)
    assert not any(each.any() for each in others)
