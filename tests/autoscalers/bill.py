"""Prints the bill beside the real autoscalers, at default settings. `make bench-autoscalers` runs it.

A day passes in 48 minutes: the repacker's patience and Cluster Autoscaler's timers are cut by one factor.
Nothing else can be, so a purchase takes far too long, with both the old and the new nodes paid for. The bills
that count are therefore those at the end of each step, which waits for the cluster to be quiet.
"""

import sys
from functools import partial
from itertools import product
from statistics import fmean

from podberth_model.cluster.facts import MIN_ON_DEMAND
from podberth_model.plan.patience import PATIENCE
from podberth_sim.lab.autoscaled.prediction import predict
from podberth_sim.lab.autoscaled.trial import PHASES, Trial
from podberth_sim.lab.demo.outcome import Scheduler
from tests.autoscalers.programs import SPEED_UP, ClusterAutoscaler, Karpenter
from tests.autoscalers.trials import SMALL_SPOT, assessed, cluster_of, run_trials

STEP_SECONDS, QUIET_SECONDS = 240, 45  # A step waits for the quiet for as long again, at most.
FREE, OURS = Scheduler.MOST_ALLOCATED, Scheduler.PODBERTH
# The program, and the simulator's policy.
SET_UPS = {
    ("cluster-autoscaler", FREE): (ClusterAutoscaler, "most-allocated+cluster-autoscaler"),
    ("cluster-autoscaler", OURS): (partial(ClusterAutoscaler, expander=()), "podberth+repack-replicas"),
    ("karpenter-1-13", FREE): (Karpenter, "most-allocated+karpenter-1-13"),
    ("karpenter-1-13", OURS): (Karpenter, "podberth+repack-replicas+karpenter-1-13"),
}
HEADINGS = (
    *("Autoscaler", "Workload", "Scheduler", "At first", "After each step", "Their mean", "Share"),
    *("Share over the run", "Evictions", "Hot nodes", "Pending", "Simulated / live", "`assess` / last step"),
)


def trial_of(autoscaler, seed, scheduler):
    return Trial(
        cluster=cluster_of(seed),
        scheduler=scheduler,
        autoscaler=SET_UPS[autoscaler, scheduler][0],
        least_seconds=STEP_SECONDS,
        phase_seconds=STEP_SECONDS,
        quiet_seconds=QUIET_SECONDS,
        patience_seconds=round(PATIENCE / SPEED_UP),
        model="pack",
        step_seconds=1,
    )


def row(autoscaler, seed, scheduler, runs):
    run, baseline, cluster = runs[autoscaler, seed, scheduler], runs[autoscaler, seed, FREE], cluster_of(seed)
    settled, policy = fmean(run.by_phase), SET_UPS[autoscaler, scheduler][1]
    _, simulated = predict(cluster, run, policy, SPEED_UP * STEP_SECONDS, min_on_demand=MIN_ON_DEMAND)
    said = assessed(cluster, run, autoscaler)["podberth+repack" if scheduler is OURS else "most-allocated"]
    return (
        *(autoscaler, seed, scheduler, run.first, ", ".join(f"{each:.2f}" for each in run.by_phase), settled),
        *(settled / fmean(baseline.by_phase), run.mean / baseline.mean, run.evictions, run.hot_nodes),
        *(run.pending, simulated.mean() / settled, said["cost"] / run.by_phase[-1]),
    )


def main():
    keys = list(product(dict.fromkeys(name for name, _ in SET_UPS), SMALL_SPOT, (FREE, OURS)))
    print(
        f"Playing {len(keys)} clusters for up to {2 * len(PHASES) * STEP_SECONDS // 60} minutes",
        file=sys.stderr,
    )
    runs = dict(zip(keys, run_trials([trial_of(*key) for key in keys], len(keys)), strict=True))
    for cells in (HEADINGS, ["---"] * len(HEADINGS), *(row(*key, runs) for key in keys)):
        print("|", " | ".join(f"{each:.2f}" if isinstance(each, float) else str(each) for each in cells), "|")


if __name__ == "__main__":
    main()
