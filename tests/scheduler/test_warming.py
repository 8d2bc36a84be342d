"""After its warm-up a controller compiles nothing more, so the image holds all that it needs."""

import subprocess
import sys

import pytest

from tests.chart.rendering import CHECKOUT

# Each runs in a new process, where no other test has compiled anything.
CHECK = """
import importlib, sys
from numba.core.dispatcher import Dispatcher
{warm_up}
cold = set()
for name in {modules}:
    module = importlib.import_module(name)
    known = vars(module) | vars(getattr(module, "state", module))
    used = open(module.__file__).read()
    kernels = {{key: each for key, each in known.items() if isinstance(each, Dispatcher)}}
    cold |= {{key for key, each in kernels.items() if key + "(" in used and not each.signatures}}
print(sorted(cold))
"""
WARM_UPS = {
    "queue": (
        "from podberth_scheduler.queue.controller import open_chooser, warm_up; warm_up(open_chooser(None))",
        ["podberth_scheduler.queue.planner", "podberth_scheduler.queue.controller"],
    ),
    "dispatch": (
        "from podberth_scheduler.dispatch.dispatcher import SCHEMA, load_model, warm_up\n"
        "warm_up(load_model('federation', SCHEMA).weights_for(SCHEMA.names))",
        ["podberth_scheduler.dispatch.load", "podberth_model.dispatch.chooser"],
    ),
}


@pytest.mark.parametrize("controller", WARM_UPS)
def test_the_warm_up_calls_every_kernel_that_the_controller_calls(controller):
    warm_up, modules = WARM_UPS[controller]
    script = CHECK.format(warm_up=warm_up, modules=modules)
    assert subprocess.check_output([sys.executable, "-c", script], cwd=CHECKOUT, text=True) == "[]\n"
