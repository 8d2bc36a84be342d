import inspect
import json
import subprocess
import sys
from operator import attrgetter

import pytest
import yaml
from typer.testing import CliRunner

from podberth_scheduler.cli import app as podberth
from podberth_sim import controlplane
from podberth_sim.cli import app as podberth_sim
from podberth_sim.environment import PlacementEnv
from tests.chart.rendering import CHART, CHECKOUT
from tests.released.surface import flags, keys, schema_keys, signatures


def test_commands_flags_defaults_and_variables(lost):
    apps = {"podberth": podberth, "podberth-sim": podberth_sim}
    assert lost("commands", (line for name, app in apps.items() for line in flags(app, name))) == []


def test_chart_values(lost):
    values = keys(yaml.safe_load((CHART / "values.yaml").read_text()), "values")
    schema = schema_keys(json.loads((CHART / "values.schema.json").read_text()), "schema")
    assert lost("chart", [*values, *schema]) == []


@pytest.mark.parametrize(
    ("name", "positional", "keywords"),
    [
        ("ControlPlane", 0, ""),
        ("ControlPlane.kubeconfig_for", 2, ""),
        ("ControlPlane.podberth_config", 2, ""),
        ("ControlPlane.start_controllers", 1, ""),
        ("ControlPlane.start_extender", 2, ""),
        ("ControlPlane.start_metrics", 1, ""),
        ("ControlPlane.start_scheduler", 2, ""),
        ("Api.create", 2, ""),
        ("Api.set_phase", 3, ""),
        ("Api.token", 2, ""),
        ("Api.wait_bound", 2, ""),
        ("Extender.metric", 2, "outcome"),
        ("MetricsStandIn.set_node", 2, "cpu memory age"),
        ("MetricsStandIn.wait_polled", 1, ""),
        *((f"Process.{action}", 1, "") for action in ("freeze", "thaw", "kill", "restart")),
        ("most_allocated_config", 0, ""),
        ("stock_config", 0, ""),
        ("node", 1, "cpu"),
        ("pod", 1, "cpu"),
    ],
)
def test_the_control_plane_takes_the_calls_that_the_docs_show(name, positional, keywords):
    signature = inspect.signature(attrgetter(name)(controlplane))
    try:
        signature.bind(*range(positional), **dict.fromkeys(keywords.split()))
    except TypeError as error:
        pytest.fail(f"docs/development.md calls {name} in a way that no longer works: {error}")


def test_the_gymnasium_environment(lost):
    found = list(signatures(PlacementEnv, "environment.PlacementEnv"))
    environment = PlacementEnv()
    found += [f"observation {name} {space.shape}" for name, space in environment.observation_space.items()]
    assert lost("python", [*found, f"actions {environment.action_space.n}"]) == []


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (["-m", "podberth_scheduler"], "serve"),
        (["-m", "podberth_sim"], "evaluate"),
        (["-m", "podberth_sim.controlplane"], "DIR"),
        (["-m", "podberth_sim.replay.example"], "--trace --out"),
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
