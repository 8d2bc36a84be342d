"""Where one waiting Job goes now, and why."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from podberth_model.dispatch.chooser import choose
from podberth_model.network.weights import Weights
from podberth_model.queue.state import CHEAPER
from podberth_scheduler.dispatch.load import MemberLoad
from podberth_scheduler.dispatch.settings import Settings
from podberth_scheduler.kube.jobs import Job


class Destination(NamedTuple):
    member: str | None
    why: str
    deferred: bool = False


def choose_member(
    job: Job,
    *,
    loads: Mapping[str, MemberLoad],
    barred: Mapping[str, str],
    waited: float,
    waiting: int,
    weights: Weights,
    settings: Settings,
) -> Destination:
    """`loads` are of the members that answer. `barred` says why a member is out of the question."""
    candidates = {name: load for name, load in loads.items() if name not in barred}
    fitting = [name for name, load in candidates.items() if load.fits(job)]
    costs = {name: loads[name].hourly_cost(job) for name in fitting}
    # A cost that is not known is NaN, and then none counts as dearer.
    least = np.min([*costs.values(), np.inf])
    dearer = [name for name in fitting if CHEAPER * costs[name] > least]
    fitting = [name for name in fitting if name not in dearer]
    able = fitting or [name for name, load in candidates.items() if load.could_run(job)]
    if not (fitting or (able and waited >= settings.max_wait)):
        causes = dict(barred) | {
            name: "no room for all its pods" if name in able else "no node could run its pod"
            for name in candidates
        }
        return Destination(None, "; ".join(f"{name}: {cause}" for name, cause in sorted(causes.items())))
    names = [name for name, load in loads.items() if name in able or load.capacity.all()]
    choice = choose(
        weights,
        used=np.array([loads[name].used for name in names]),
        capacity=np.array([loads[name].capacity for name in names]),
        job=loads[able[0]].size(job, job.pods_at_once),
        fitting=np.array([name in able for name in names]),
        patience=max(1 - waited / settings.max_defer, 0) if fitting and settings.max_defer else 0,
        waiting=waiting,
    )
    if choice.cluster is None:
        return Destination(
            None, f"held for up to {settings.max_defer} s, for a better balance", deferred=True
        )
    figures = "; ".join(
        f"{names[place]}: load {choice.loads[place]:.0%}, gain {choice.gains[place]:+.2g}"
        for place in np.argsort(-choice.gains[:-1], kind="stable")
        if names[place] in able
    )
    how = (
        "the best of the members with room" if fitting else f"no member had room within {settings.max_wait} s"
    )
    figures += "".join(f"; {name}: dearer, at {costs[name]:.3g} an hour to {least:.3g}" for name in dearer)
    return Destination(names[choice.cluster], f"{how} ({figures})")
