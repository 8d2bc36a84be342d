"""Where one waiting Job goes now, and why."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from podberth_model.dispatch.chooser import choose
from podberth_model.network.weights import Weights
from podberth_scheduler.dispatch.room import Need, Room
from podberth_scheduler.dispatch.settings import Settings


class Verdict(NamedTuple):
    member: str | None
    why: str
    deferred: bool = False


def decide(
    need: Need,
    *,
    rooms: Mapping[str, Room],
    barred: Mapping[str, str],
    waited: float,
    waiting: int,
    weights: Weights,
    settings: Settings,
) -> Verdict:
    """`rooms` are of the members that answer. `barred` says why a member is out of the question."""
    open_rooms = {name: room for name, room in rooms.items() if name not in barred}
    fitting = [name for name, room in open_rooms.items() if room.fits(need)]
    able = fitting or [name for name, room in open_rooms.items() if room.could_run(need)]
    if not (fitting or (able and waited >= settings.max_wait)):
        causes = dict(barred) | {
            name: "no room for all its pods" if name in able else "no node could run its pod"
            for name in open_rooms
        }
        return Verdict(None, "; ".join(f"{name}: {cause}" for name, cause in sorted(causes.items())))
    names = [name for name, room in rooms.items() if name in able or room.capacity.all()]
    choice = choose(
        weights,
        used=np.array([rooms[name].used for name in names]),
        capacity=np.array([rooms[name].capacity for name in names]),
        job=need.total,
        fitting=np.array([name in able for name in names]),
        patience=max(1 - waited / settings.max_defer, 0) if fitting and settings.max_defer else 0,
        waiting=waiting,
    )
    if choice.cluster is None:
        return Verdict(None, f"held for up to {settings.max_defer} s, for a better balance", deferred=True)
    figures = "; ".join(
        f"{names[place]}: load {choice.loads[place]:.0%}, gain {choice.gains[place]:+.2g}"
        for place in np.argsort(-choice.gains[:-1], kind="stable")
        if names[place] in able
    )
    how = (
        "the best of the members with room" if fitting else f"no member had room within {settings.max_wait} s"
    )
    return Verdict(names[choice.cluster], f"{how} ({figures})")
