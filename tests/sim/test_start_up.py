"""Every command and every worker pays for what the command line imports."""

import json
import subprocess
import sys

import pytest

from tests.chart.rendering import CHECKOUT

SLOW = {"matplotlib", "scipy.optimize", "scipy.signal", "scipy.stats", "torch"}


def test_the_command_line_loads_without_the_slow_libraries():
    script = "import sys, podberth_sim.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "podberth_sim.replay.cluster" in loaded
    assert not loaded & SLOW


def without_torch(module, *arguments):
    script = f"import sys; sys.modules['torch'] = None; from {module} import main; main()"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=CHECKOUT, capture_output=True, text=True
    )


def test_a_verdict_needs_no_torch():
    done = without_torch("podberth_sim.launcher", "assess", "--trace=tests/released/recording", "--json")
    assert json.loads(done.stdout)["bills"]["podberth+repack"]["cost"] > 0


@pytest.mark.parametrize(
    ("module", "command", "extra"),
    [("podberth_sim.launcher", "train", "sim"), ("podberth_scheduler.cli", "serve", "serve")],
)
def test_a_command_that_needs_torch_says_how_to_get_it(module, command, extra):
    done = without_torch(module, command)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert f"pip install '.[{extra}]'" in done.stderr
