import json
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from podberth_scheduler.cli import app as podberth
from podberth_sim import controlplane, figures
from podberth_sim.cli import app as podberth_sim
from podberth_sim.environment import PlacementEnv
from tests.chart.rendering import CHART, CHECKOUT
from tests.released.surface import flags, keys, schema_keys, signatures


def test_commands_flags_defaults_and_variables(lost):
    apps = {"podberth": podberth, "podberth-sim": podberth_sim, "podberth_sim.figures": figures.app}
    assert lost("commands", (line for name, app in apps.items() for line in flags(app, name))) == []


def test_chart_values(lost):
    values = keys(yaml.safe_load((CHART / "values.yaml").read_text()), "values")
    schema = schema_keys(json.loads((CHART / "values.schema.json").read_text()), "schema")
    assert lost("chart", [*values, *schema]) == []


def test_the_documented_classes_and_functions(lost):
    public = {f"controlplane.{name}": getattr(controlplane, name) for name in controlplane.__all__}
    public["environment.PlacementEnv"] = PlacementEnv
    found = [line for name, value in public.items() for line in signatures(value, name)]
    environment = PlacementEnv()
    found += [f"observation {name} {space.shape}" for name, space in environment.observation_space.items()]
    assert lost("python", [*found, f"actions {environment.action_space.n}"]) == []


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (["-m", "podberth_scheduler"], "serve"),
        (["-m", "podberth_sim"], "evaluate"),
        (["-m", "podberth_sim.controlplane"], "DIR"),
        (["-m", "podberth_sim.figures"], "without-metrics"),
        (
            ["-m", "podberth_sim.replay.example"],
            "--trace --out --machines --days --polls-a-tick --spread --seed",
        ),
        ([CHECKOUT / "sim/train.py"], "--algorithm"),
    ],
)
def test_the_documented_entry_points_start(entry, words):
    printed = subprocess.run([sys.executable, *entry, "--help"], capture_output=True, text=True, check=True)
    assert [word for word in words.split() if word not in printed.stdout] == []


def test_the_keys_of_a_manifest_and_a_learning_curve(lost, tmp_path):
    small = ["--machines=4", "--steps=1", "--validation-episodes=1", "--workers=1", f"--out={tmp_path}"]
    CliRunner().invoke(podberth_sim, ["train", "gpu-fill", *small], catch_exceptions=False)
    found = [keys(json.loads(path.read_text()), path.stem) for path in tmp_path.glob("*.json")]
    assert lost("training", (line for lines in found for line in lines)) == []
