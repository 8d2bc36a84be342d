"""Starts `podberth-sim`, before anything has imported numpy."""

from podberth_model.commands import launch
from podberth_model.extras import require_extra


def _run() -> None:
    require_extra("assess", "jinja2", "matplotlib", "scipy")
    from podberth_sim.cli import app
    from podberth_sim.progress import show_compiling

    show_compiling()
    app(prog_name="podberth-sim")


def main() -> None:
    launch("podberth-sim", _run)
