import os
import subprocess
import sys

import numpy as np
from typer.testing import CliRunner

from podberth_model.network.forward import Layers, forward
from podberth_sim.cli import app
from podberth_sim.placement.policies import parse_policy
from podberth_sim.workloads.lists import GIB, TICK_SECONDS, NodeList, PodList


def nodes(*sizes):
    """Each is (cores, GiB, GPUs) and, optionally, a card model."""
    cores, gib, gpus, models = zip(*((*size, "")[:4] for size in sizes), strict=True)
    return NodeList(
        cpu=np.array(cores) * 1000.0,
        memory=np.array(gib) * GIB,
        gpus=np.array(gpus),
        card_model=np.array(models),
    )


def pods(*sizes, arrival=None, duration=None, **columns):
    """Each is (cores, GiB, GPUs). Times are in ticks."""
    cores, gib, gpus = np.array(sizes, float).T
    columns = {name: np.array(values) for name, values in columns.items()}
    if arrival is not None:
        columns |= {
            "arrival": np.array(arrival) * TICK_SECONDS,
            "duration": np.array(duration) * TICK_SECONDS,
        }
    return PodList(cpu=cores * 1000, memory=gib * GIB, gpu=np.round(gpus * 1000).astype(int), **columns)


def homes(policy, episode, **options):
    return parse_policy(policy).play(episode, **options).chosen[:, 0].tolist()


def compiled_values(weights, rows):
    values = np.empty(len(rows), np.float32)
    forward(Layers.of(weights), rows, values)
    return values


def command(*arguments):
    return [sys.executable, "-m", "podberth_sim", *map(str, arguments)]


def invoke(*arguments):
    """Return what a command prints, which must succeed. A process of its own would import for seconds."""
    done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def run_sim(*arguments):
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, env=os.environ | {"COLUMNS": "200"}
    )
