"""Starts `podberth-sim`, before anything has imported numpy."""

import importlib.util

from podberth_model.commands import launch
from podberth_model.errors import InputError

_EXTRAS = ("cryptography", "jinja2", "matplotlib", "scipy")


def _run() -> None:
    if not all(map(importlib.util.find_spec, _EXTRAS)):
        raise InputError("the simulator's packages are missing; install Podberth with its sim extra")
    from podberth_sim.cli import app
    from podberth_sim.progress import show_compiling

    show_compiling()
    app(prog_name="podberth-sim")


def main() -> None:
    launch("podberth-sim", _run)
