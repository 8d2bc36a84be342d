import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from podberth_model.errors import InputError
from podberth_model.network.folder import locate
from podberth_sim.catalogue import open_scenarios
from podberth_sim.cli import app
from podberth_sim.executors import InProcess
from podberth_sim.placement.world import Total
from podberth_sim.replay import gate
from podberth_sim.replay.play import Played
from podberth_sim.replay.task import draw_window
from podberth_sim.training.task import Request
from tests.model.builders import load_placement

RECORDING = Path(__file__).parent / "recording-v1"


def valuing_tight_nodes(weight):
    model = load_placement()
    weights = replace(model.weights, vector=0 * model.weights.vector)
    weights.vector[model.manifest.features.index("cpu_packed")] = weight
    return replace(model, weights=weights)


PACKING, SPREADING = valuing_tight_nodes(1), valuing_tight_nodes(-1)


@pytest.fixture(scope="module")
def plan():
    scenarios = open_scenarios(["replay"], training=True)
    return scenarios[0].plan(scenarios, Request())


@pytest.fixture
def judge(plan, monkeypatch):
    monkeypatch.setattr(gate, "SEEDS", 1)
    return lambda current, source, trained: plan.judge(
        current, source, trained.weights_for(plan.features), Path("a b"), InProcess()
    )


def test_a_better_model_is_fit_to_ship_and_gets_its_commands(judge):
    findings, text = judge(SPREADING, "pack", PACKING)
    assert findings["fit_to_ship"]
    forward, back = text.split("To roll back:")
    assert "'--from-file=a b/model.pt'" in forward
    assert "model.name=pack" in back
    assert "--from-file=old/model.pt" in judge(SPREADING, "old", PACKING).text.split("To roll back:")[1]


@pytest.mark.parametrize("trained", [PACKING, SPREADING], ids=["equal", "worse"])
def test_any_other_is_refused_and_gets_none(judge, trained):
    findings, text = judge(PACKING, "pack", trained)
    assert (findings["fit_to_ship"], "NOT fit to ship" in text, "helm" in text) == (False, True, False)


def run_of(in_use, waiting=0):
    """One period for each percentage of nodes in use."""
    rates = np.zeros((len(in_use) + 1, len(Total)))
    rates[1:, [Total.SECONDS, Total.PRESENT_SIZE]] = 100
    rates[1:, Total.PAID_SIZE], rates[1:, Total.WAITING_PODS] = in_use, waiting
    return [Played(rates.cumsum(axis=0), np.zeros(0), 0, np.zeros(0))]


@pytest.mark.parametrize(
    ("trained", "reason"),
    [
        (run_of([49, 48] * 4), ""),
        (run_of([30] + [51] * 7), "its gain could be luck; record or train for longer"),
        (run_of([49, 48] * 4, waiting=20), "it leaves pods pending for longer"),
    ],
)
def test_a_gain_must_hold_across_periods_and_cost_no_waiting(trained, reason):
    assert gate.objection(run_of([50] * 8), trained, hot_price=1)[1] == reason


def test_training_never_sees_the_later_half(plan):
    history = plan.task.recording.history
    windows = [draw_window(history, plan.task.end, np.random.default_rng(seed)) for seed in range(100)]
    assert 0.45 * history.seconds < max(window.end for window in windows) <= history.seconds / 2


def test_training_rewards_the_better_model_in_a_worker_as_here(plan):
    networks, small = [PACKING.weights, SPREADING.weights], pickle.dumps(plan.task)
    here, there = (
        task.rewards(0, np.random.default_rng(0), networks) for task in (plan.task, pickle.loads(small))
    )
    assert here.tolist() == there.tolist()
    assert here[0] > here[1]
    assert len(small) < 2000


def train(*flags):
    arguments = [
        "train",
        "replay",
        f"--trace={RECORDING}",
        "--workers=1",
        "--steps=1",
        "--validation-episodes=1",
    ]
    return CliRunner().invoke(app, [*arguments, *flags], catch_exceptions=False)


def test_too_little_data_is_refused_before_and_after_training(tmp_path):
    done = train(f"--out={tmp_path}")
    assert "too little data" in done.stderr
    assert "NOT fit to ship: too little data" in done.stdout
    assert load_placement(tmp_path).manifest.evaluation["fit_to_ship"] is False


def test_the_current_model_is_not_overwritten(tmp_path):
    current = shutil.copytree(locate("pack"), tmp_path / "current")
    with pytest.raises(InputError, match="needed to roll back"):
        train(f"--start-from={current}", f"--out={current}")
