import subprocess
import sys

import numba

from podberth_sim import progress
from tests.chart.rendering import CHECKOUT

# In a new process, where no other test has loaded a kernel.
CHECK = """
import gc, sys
from podberth_sim.cli import app

def loaded_after(*arguments):
    app(arguments, standalone_mode=False)
    kernels = [each for each in gc.get_objects() if type(each).__name__ == "Kernel"]
    return {(each.__name__, str(types)) for each in kernels for types in each.signatures}

ahead, trace = loaded_after("compile", "--workers=1"), "--trace=tests/released/recording"
loaded_after("assess", trace)
late = loaded_after("evaluate", "replay", trace, "--seeds=1", "--workers=1") - ahead
sys.exit(f"{len(ahead) > 0} {sorted(name for name, _ in late)}")
"""


def test_assess_and_a_replay_need_no_kernel_that_compile_left_out():
    done = subprocess.run([sys.executable, "-c", CHECK], cwd=CHECKOUT, capture_output=True, text=True)
    assert done.stderr.splitlines()[-1] == "True []"


def test_compiling_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_SECONDS", -1.0)
    with numba.core.event.install_listener("numba:compile", progress._Compiling()):
        assert numba.njit(lambda: 1)() == 1
    assert "Compiling for this machine" in capsys.readouterr().err
