"""The hand-written queue policies. Unless it says otherwise, each takes the fastest card that fits."""

import numpy as np

from podberth_model.compiled import kernel
from podberth_model.queue.room import any_room, fastest_fit, fits, hold, start
from podberth_model.queue.state import DAY, NOBODY, Queue
from podberth_sim.policies import Baselines

FIFO, BACKFILL, SJF, ORACLE, AGEING, RESERVE_AND_PACK = range(1, 7)
BASELINES: Baselines = {
    "fifo": (FIFO, None),
    "backfill": (BACKFILL, None),
    "sjf": (SJF, None),
    "sjf-oracle": (ORACLE, None),
    "sjf-ageing": (AGEING, 7.0),
    "reserve-and-pack": (RESERVE_AND_PACK, 1.5),
}


@kernel
def _packing_card(queue: Queue, job: int, needed_gain: float) -> int:
    """A job that its best card speeds up by less than this gain takes the least wanted card that fits."""
    row, slowest, best = queue.jobs[job], 0.0, NOBODY
    for card in range(len(queue.appeal)):
        if queue.usable[row.shape, card]:
            slowest = max(slowest, queue.runtime[job, card])
        if fits(queue, job, card) and (best == NOBODY or queue.appeal[card] < queue.appeal[best]):
            best = card
    return best if slowest < needed_gain * row.shortest else fastest_fit(queue, job)


@kernel
def _shortest_that_fits(queue: Queue) -> int:
    best, least = NOBODY, np.inf
    for place in range(queue.status[0].waiting):
        job = queue.waiting[place]
        if queue.jobs[job].shortest < least and fastest_fit(queue, job) != NOBODY:
            best, least = job, queue.jobs[job].shortest
    return best


@kernel
def _backfill(queue: Queue) -> None:
    """EASY (Lifka, 1995): later jobs start in order, if by the estimates they do not delay the first."""
    hold(queue, queue.waiting[0], False)
    place = 1
    while place < queue.status[0].waiting:
        card = fastest_fit(queue, queue.waiting[place])
        if card == NOBODY:
            place += 1
        else:
            start(queue, queue.waiting[place], card)


@kernel
def run_rule(queue: Queue, kind: int, parameter: float) -> None:
    """Start all that the rule starts now."""
    status = queue.status[0]
    while any_room(queue):
        job = queue.waiting[0]
        overdue = kind == AGEING and status.now - queue.jobs[job].submitted >= parameter * DAY
        if kind not in (FIFO, BACKFILL) and not overdue:
            job = _shortest_that_fits(queue)
            if job == NOBODY:
                return
        card = _packing_card(queue, job, parameter) if kind == RESERVE_AND_PACK else fastest_fit(queue, job)
        if card == NOBODY:
            if kind == BACKFILL:
                _backfill(queue)
            return
        start(queue, job, card)
