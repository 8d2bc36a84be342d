"""Every command and every worker pays for what the command line imports."""

import subprocess
import sys

SLOW = {"matplotlib", "scipy.optimize", "scipy.signal", "scipy.stats", "torch"}


def test_the_command_line_loads_without_the_slow_libraries():
    script = "import sys, podberth_sim.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "podberth_sim.replay.cluster" in loaded
    assert not loaded & SLOW
