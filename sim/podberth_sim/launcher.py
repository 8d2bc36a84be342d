"""Starts `podberth-sim`, and turns what is the user's to mend into one line and exit status 2."""

import importlib.util
import os
import sys
from collections.abc import Callable

from podberth_model.errors import InputError

_EXTRAS = ("cryptography", "jinja2", "matplotlib", "scipy")


def launch(command: Callable[[], object]) -> None:
    # Rollouts fill the cores with processes, and threads inside each would only fight over them.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    try:
        command()
    except InputError as error:
        print(f"podberth-sim: {' '.join(str(error).splitlines())}", file=sys.stderr)
        sys.exit(2)


def _run() -> None:
    if not all(map(importlib.util.find_spec, _EXTRAS)):
        raise InputError("the simulator's packages are missing; install Podberth with its sim extra")
    from podberth_sim.cli import app

    app(prog_name="podberth-sim")


def main() -> None:
    launch(_run)
