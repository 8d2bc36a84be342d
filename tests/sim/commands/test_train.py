import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from podberth_sim.controlplane import wait_for
from podberth_sim.training.run import CHECKPOINT, read_curve
from tests.model.builders import load_placement
from tests.sim.builders import command, invoke, run_sim

SMALL = ("gpu-fill", "usage", "--machines=6", "--validation-episodes=2", "--workers=1")


def vector(folder):
    return load_placement(folder).weights.vector


@pytest.mark.parametrize(("algorithm", "steps", "layers"), [("es", 12, 2), ("dqn", 12, 6)])
def test_a_killed_run_resumes_to_the_same_model(tmp_path, algorithm, steps, layers):
    arguments = ("train", *SMALL, f"--algorithm={algorithm}", f"--steps={steps}", "--out")
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    invoke(*arguments, whole)
    with subprocess.Popen(command(*arguments, killed), stderr=subprocess.DEVNULL) as process:
        wait_for((killed / CHECKPOINT).exists, "a checkpoint", timeout=300)
        process.send_signal(signal.SIGKILL)

    other = run_sim(*arguments, killed, "--seed=5")
    assert (other.returncode, "an unfinished run with seed 0, not 5" in other.stderr) == (2, True)
    assert "Resuming from step" in run_sim(*arguments, killed).stderr
    assert [point["rewards"] for point in read_curve(killed)] == [
        point["rewards"] for point in read_curve(whole)
    ]
    assert np.array_equal(vector(killed), vector(whole))
    assert not (killed / CHECKPOINT).exists()

    manifest, curve = load_placement(whole).manifest, read_curve(whole)
    assert len(manifest.hidden) + 1 == layers
    assert len({point["reward"] for point in curve}) > 1
    assert manifest.evaluation["best_step"] == max(curve, key=lambda point: point["reward"])["step"]


def test_the_script_trains_for_a_time_from_a_shipped_model(tmp_path):
    script = Path(__file__).parents[3] / "sim" / "train.py"
    arguments = [*SMALL, "--minutes=0.001", "--start-from=pack", "--hot-price=9", f"--out={tmp_path}"]
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True, check=True)
    model = load_placement(tmp_path)
    start = load_placement("pack").weights_for(model.manifest.features)
    assert "validation: gpu-fill" in done.stderr
    assert model.manifest.training["hot_price"] == 9
    for name in ("linear.weight", "mlp.0.weight"):  # Each by itself, since only the first is scaled to money.
        assert np.corrcoef(*(each.tensors()[name].ravel() for each in (model.weights, start)))[0, 1] > 0.999
    assert model.network()(np.zeros((2, model.weights.inputs), np.float32)).shape == (2,)


@pytest.mark.parametrize(
    ("words", "version"), [("gpu-fill --start-from=vm", 3), ("vm-fill", 1), ("vm-fill --start-from=pack", 3)]
)
def test_a_trained_model_states_its_shortlist_which_is_never_older_than_its_starts(tmp_path, words, version):
    small = "--machines=2", "--steps=1", "--validation-episodes=1", "--workers=1"
    invoke("train", *words.split(), *small, "--out", tmp_path)
    assert json.loads((tmp_path / "manifest.json").read_text())["shortlist_version"] == version


def test_an_ablated_model_can_be_evaluated_but_not_served(tmp_path):
    layers = "--hidden=5", "--hidden=3"
    invoke("train", *SMALL, *layers, "--steps=1", "--ablation=no-look-ahead", "--out", tmp_path)
    assert json.loads((tmp_path / "manifest.json").read_text())["hidden"] == [5, 3]
    judged = invoke(
        "evaluate", "gpu-fill", "--machines=6", "--seeds=1", "--workers=1", "--json", "--policy", tmp_path
    )
    assert json.loads(judged)["results"][0]["metrics"]["allocated_pct_at_130"]["mean"] > 0
    with pytest.raises(Exception, match="kind is 'placement/no-look-ahead'"):
        load_placement(tmp_path)


def test_a_second_run_keeps_the_first_model_and_its_whole_lineage(tmp_path):
    (tmp_path / "pods.csv").write_text("cpu_cores,memory_gib,gpus\n4,16,1\n8,16,2\n2,8,0.5")
    (tmp_path / "nodes.csv").write_text("cpu_cores,memory_gib,gpus,count\n32,128,4,6")
    out, traced = tmp_path / "model", [f"--trace={tmp_path}/pods.csv", f"--nodes={tmp_path}/nodes.csv"]
    arguments = "train", "gpu-fill", *SMALL[2:], "--steps=1", "--out", out
    invoke(*arguments, *traced, "--start-from=pack")
    first, curve = load_placement(out), read_curve(out)
    assert f"is now in {out}-old-1" in invoke(*arguments, "--start-from", out)
    kept, training = load_placement(f"{out}-old-1"), load_placement(out).manifest.training
    assert (kept.manifest, read_curve(kept.folder)) == (first.manifest, curve)
    assert training["workload"] == "trace"
    assert [(stage["digest"], stage["workload"]) for stage in training["lineage"][-2:]] == [
        (load_placement("pack").digest, "generated"),
        (first.digest, "trace"),
    ]
