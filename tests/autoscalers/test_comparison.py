"""The bill beside the real autoscalers, against MostAllocated's and against the simulator's prediction."""

import os
from functools import partial
from itertools import product
from statistics import fmean

import pytest

from podberth_sim.lab.autoscaled.prediction import predict
from podberth_sim.lab.autoscaled.trial import Trial
from podberth_sim.lab.demo.outcome import Scheduler
from tests.autoscalers.programs import SPEED_UP, ClusterAutoscaler, Karpenter
from tests.autoscalers.trials import SMALL_SPOT, assessed, cluster_of, run_trials

FREE = ("--min-on-demand=0",)  # The autoscalers may put a whole workload on spot too.
COUNTS = "evictions", "started", "unused", "hot_nodes", "waited", "restless"
RUNS = int(os.environ.get("PODBERTH_RUNS", 2))
# Cluster Autoscaler's phases stand for an hour. Karpenter's timers cannot be shortened, so its phases last
# until it has been quiet for longer than it takes to act.
FIXED, SETTLED = {"phase_seconds": 3600 / SPEED_UP}, {"phase_seconds": 420, "quiet_seconds": 45}
# The scheduler, the autoscaler, the phases, and the simulator's policy.
SET_UPS = {
    "karpenter": (Scheduler.MOST_ALLOCATED, Karpenter, SETTLED, "most-allocated+karpenter-1-13"),
    "karpenter+podberth": (
        Scheduler.PODBERTH,
        Karpenter,
        SETTLED,
        "podberth+repack-replicas:0+karpenter-1-13",
    ),
    "autoscaler": (Scheduler.MOST_ALLOCATED, ClusterAutoscaler, FIXED, "most-allocated+cluster-autoscaler"),
    "autoscaler+podberth": (
        Scheduler.PODBERTH,
        ClusterAutoscaler,
        FIXED,
        "podberth+repack-replicas:0+cluster-autoscaler",
    ),
    "autoscaler+expander": (
        Scheduler.PODBERTH,
        partial(ClusterAutoscaler, expander=FREE),
        FIXED,
        "podberth+repack-replicas:0",
    ),
}


def compared(*names):
    """Return each set-up's results by seed, as live runs and the simulator's bill."""
    keys = list(product(range(RUNS), SMALL_SPOT, names))
    trials = [
        Trial(
            cluster=cluster_of(seed),
            scheduler=SET_UPS[name][0],
            autoscaler=SET_UPS[name][1],
            model="pack",
            flags=FREE,
            step_seconds=1,
            quiet_rounds=50,
            **SET_UPS[name][2],
        )
        for _, seed, name in keys
    ]
    found = {name: {seed: [] for seed in SMALL_SPOT} for name in names}
    for (_, seed, name), run in zip(keys, run_trials(trials, 3 * os.cpu_count()), strict=True):
        found[name][seed].append(run)
        costs = " ".join(f"{each:.2f}" for each in (run.first, *run.by_phase))
        counts = ", ".join(f"{each} {getattr(run, each):.0f}" for each in COUNTS)
        print(f"\n{name}, seed {seed}: {costs}, mean {run.mean:.2f}, {counts}", end="", flush=True)
    return found


def cost(name, runs):
    """Beside Karpenter, the mean of the settled bills. Beside Cluster Autoscaler, the mean over the run."""
    return fmean(fmean(run.by_phase) if "karpenter" in name else run.mean for run in runs)


def shares(found, name, baseline):
    by_seed = {
        seed: cost(name, runs) / cost(baseline, found[baseline][seed]) for seed, runs in found[name].items()
    }
    print(f"\n{name} over {baseline}:", *(f"{each:.2f}" for each in by_seed.values()))
    return by_seed


def errors(found):
    """Return, by set-up, the simulator's bill over the live one, as a mean over the workloads."""
    ratios = {}
    for name, by_seed in found.items():
        predicted = {
            seed: predict(cluster_of(seed), runs[0], SET_UPS[name][3], 3600, min_on_demand=0)
            for seed, runs in by_seed.items()
        }
        each = [
            (ends.mean() if "karpenter" in name else mean) / cost(name, by_seed[seed])
            for seed, (mean, ends) in predicted.items()
        ]
        print(f"\n{name}, simulated over live:", *(f"{ratio:.2f}" for ratio in each))
        ratios[name] = fmean(each)
    return ratios


def verdict_errors(found, autoscaler):
    """Return, by set-up and workload, the bill that `assess` gave at the start over the last live one."""
    ratios = {}
    for name, by_seed in found.items():
        for seed, runs in by_seed.items():
            bills = assessed(cluster_of(seed), runs[0], autoscaler, *FREE)
            said = bills["podberth+repack" if "+" in name else "most-allocated"]["cost"]
            ratios[name, seed] = said / fmean(run.by_phase[-1] for run in runs)
            print(f"\n{name}, seed {seed}: assess said {said:.2f}, or {ratios[name, seed]:.2f} of it", end="")
    return ratios


def is_sound(found):
    runs = [
        run for name, by_seed in found.items() if "+" in name for runs in by_seed.values() for run in runs
    ]
    return all(run.decisions.by_network and not (run.pending or run.restless) for run in runs)


@pytest.fixture(scope="module")
def karpenter():
    return compared("karpenter", "karpenter+podberth")


@pytest.fixture(scope="module")
def autoscaler():
    return compared("autoscaler", "autoscaler+podberth", "autoscaler+expander")


def test_beside_karpenter_it_is_never_dearer_and_far_cheaper_where_cheap_room_is_small(karpenter):
    found = shares(karpenter, "karpenter+podberth", "karpenter")
    assert [seed for seed, share in found.items() if share > (0.7 if SMALL_SPOT[seed] else 1.02)] == []


def test_karpenter_and_podberth_settle_and_do_not_undo_each_others_work(karpenter):
    assert is_sound(karpenter)
    assert fmean(run.unused for runs in karpenter["karpenter+podberth"].values() for run in runs) <= 2


def test_the_simulator_predicts_the_bills_beside_karpenter(karpenter):
    assert errors(karpenter) == pytest.approx(dict.fromkeys(karpenter, 1), abs=0.1)


def test_assess_predicts_the_bills_beside_karpenter(karpenter):
    ratios = verdict_errors(karpenter, "karpenter-1-13")
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), abs=0.1)


def test_assess_predicts_the_bills_beside_cluster_autoscaler(autoscaler):
    ratios = verdict_errors(autoscaler, "cluster-autoscaler")
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), abs=0.1)


@pytest.mark.parametrize(("name", "most"), [("autoscaler+podberth", 0.85), ("autoscaler+expander", 0.75)])
def test_beside_cluster_autoscaler_it_is_cheaper_over_the_whole_run(autoscaler, name, most):
    assert fmean(shares(autoscaler, name, "autoscaler").values()) <= most


def test_cluster_autoscaler_and_podberth_settle(autoscaler):
    assert is_sound(autoscaler)


def test_the_simulator_predicts_the_bills_beside_cluster_autoscaler(autoscaler):
    assert errors(autoscaler) == pytest.approx(dict.fromkeys(autoscaler, 1), abs=0.1)
