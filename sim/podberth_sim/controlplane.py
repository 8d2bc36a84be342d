"""The public name of `podberth_sim.lab.controlplane`.

`python -m podberth_sim.controlplane DIR` fetches the Kubernetes programs into DIR/bin.
"""

import argparse
import os
from pathlib import Path

from podberth_model.commands import launch
from podberth_sim.lab.controlplane import *  # noqa: F403
from podberth_sim.lab.controlplane import __all__ as __all__
from podberth_sim.lab.controlplane.programs import KUBERNETES_VERSION, fetch_programs


def _fetch() -> None:
    parser = argparse.ArgumentParser(prog="python -m podberth_sim.controlplane", description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--kubernetes", metavar="VERSION", default=KUBERNETES_VERSION)
    given = parser.parse_args()
    fetch_programs(given.folder, version=given.kubernetes)
    os._exit(0)  # On a busy machine, rattler's threads can crash Python as it shuts down.


if __name__ == "__main__":
    launch("podberth-sim", _fetch)
