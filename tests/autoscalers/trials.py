"""The workloads that run beside the real autoscalers, and what is done with their trials."""

import json
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from podberth_sim.lab.autoscaled.trial import run_trial
from podberth_sim.lab.demo.manifests import price_file
from podberth_sim.seeds import Purpose, generator
from podberth_sim.workloads.production import market_cluster
from tests.sim.assess.snapshots import assess

SMALL_SPOT = {0: True, 1: True, 2: False}  # by seed


def cluster_of(seed):
    return market_cluster(generator(Purpose.EVALUATION, seed), small_spot=SMALL_SPOT[seed])


def run_trials(trials, at_once):
    """They mostly wait, so more can run at once than there are cores."""
    with ProcessPoolExecutor(at_once, multiprocessing.get_context("fork")) as pool:
        yield from pool.map(run_trial, trials)


def assessed(cluster, run, autoscaler, *flags):
    """Return the bills that `assess` gives for the start of a run."""
    with tempfile.TemporaryDirectory() as folder:
        (snapshot := Path(folder, "cluster.json")).write_text(run.snapshot)
        (prices := Path(folder, "prices.csv")).write_text(price_file(cluster))
        files = f"--trace={snapshot}", f"--prices={prices}"
        return json.loads(assess(*files, f"--autoscaler={autoscaler}", *flags, "--json"))["bills"]
