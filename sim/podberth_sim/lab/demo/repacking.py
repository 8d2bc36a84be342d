"""Runs the repacker on a local cluster until it has nothing left to move."""

import time
from typing import NamedTuple

from podberth_sim.lab import controlplane as kube
from podberth_sim.lab.controlplane.waiting import START_SECONDS
from podberth_sim.lab.demo.kubelets import STALLED_SECONDS, Kubelets
from podberth_sim.lab.demo.outcome import Outcome

# A cluster that lives for minutes has no time to wait for free moves.
AT_ONCE = ("--apply", "--patience=0s", "--interval=0.5", "--no-leader-elect")


class Repacked(NamedTuple):
    outcome: Outcome
    evictions: int
    as_planned: int  # replacements that landed on their planned node


def plans_made(repacker: kube.Extender) -> float:
    return repacker.metric("podberth_repack_plan_duration_seconds_count")


def finish_repacking(repacker: kube.Extender, kubelets: Kubelets) -> Repacked:
    """Do the kubelets' part until two more plans have no moves, or nothing happens any more."""
    kube.wait_for(lambda: plans_made(repacker), "the repacker's first plan", timeout=START_SECONDS)
    changed, plans = time.monotonic(), plans_made(repacker)
    while time.monotonic() - changed < STALLED_SECONDS:
        if kubelets.step():
            changed, plans = time.monotonic(), plans_made(repacker)
        elif plans_made(repacker) >= plans + 2 and not repacker.metric("podberth_repack_planned_moves"):
            break
        else:
            time.sleep(0.1)
    evictions = repacker.metric("podberth_repack_evictions_total")
    as_planned = repacker.metric("podberth_repack_moves_total", result="as_planned")
    return Repacked(kubelets.settle(), round(evictions), round(as_planned))
