"""A second maths thread spins on a core that kube-scheduler needs, so the commands must never start one."""

import subprocess
import sys

import pytest

from podberth_model.commands import THREAD_VARIABLES
from podberth_sim.lab.controlplane.processes import clean_environment

# The libraries read the variables once, as they load.
SCRIPT = """
import os, runpy, sys

def report(event, arguments):
    if event == "import" and arguments[0] in ("numpy", "torch"):
        print("threads:", *map(os.environ.get, {variables}))

sys.addaudithook(report)
runpy.run_module("{package}", run_name="__main__")
"""


@pytest.mark.parametrize("given", [{}, dict.fromkeys(THREAD_VARIABLES, "8")], ids=["bare", "eight"])
@pytest.mark.parametrize(
    ("package", "arguments"),
    [("podberth_scheduler", ["serve", "--kubeconfig", "missing"]), ("podberth_sim", ["--help"])],
)
def test_the_maths_libraries_load_with_one_thread(package, arguments, given, tmp_path):
    script = SCRIPT.format(package=package, variables=THREAD_VARIABLES)
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        env=clean_environment() | given,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert {line for line in done.stdout.splitlines() if line.startswith("threads:")} == {"threads: 1 1 1"}
