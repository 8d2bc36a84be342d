"""The few choices that the network scores, and the rules that hold whatever it says.

A choice starts a job on a card, holds room for a job that does not fit yet, or waits. A round repeats
`offer` and `take` until there is no choice or the choice is to wait.
"""

from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Floats, Longs, Singles, kernel
from podberth_model.queue import features
from podberth_model.queue.features import HOLD, WAIT
from podberth_model.queue.room import (
    FREE,
    UNKEPT,
    any_room,
    count_slots,
    fastest_fit,
    fits,
    hold,
    next_node,
    start,
)
from podberth_model.queue.state import CHEAPER, GPU, NOBODY, Queue

MOST_CHOICES = 16
# Who is shortlisted: four of the jobs that fit, and two of those that do not.
_LEAST_WORK, _SHORTEST, _OLDEST, _WIDEST, _OLDEST_BLOCKED, _LEAST_BLOCKED = range(6)


class Choices(NamedTuple):
    job: Longs
    card: Longs  # or HOLD, or WAIT
    features: Singles
    picks: Longs
    costs: Floats


def new_choices() -> Choices:
    return Choices(
        job=np.zeros(MOST_CHOICES, np.int64),
        card=np.zeros(MOST_CHOICES, np.int64),
        features=np.zeros((MOST_CHOICES, features.COUNT), np.float32),
        picks=np.zeros(6, np.int64),
        costs=np.zeros(6),
    )


@kernel
def _shortlist(queue: Queue, picks: Longs, costs: Floats) -> tuple[int, float]:
    """Pick among the highest priority that fits. Return a blocked job that outranks it, and the backlog."""
    status, jobs, slots, usable = queue.status[0], queue.jobs, queue.slots, queue.usable
    level, urgent, backlog = -(2**62), NOBODY, 0.0
    for ranker in range(len(picks)):
        picks[ranker], costs[ranker] = NOBODY, np.inf
    for place in range(status.waiting):
        job = queue.waiting[place]
        row = jobs[job]
        work, shape = row.size * row.shortest, row.shape
        backlog += work
        if queue.counted[shape] != status.version:
            count_slots(queue, shape)
        # `fits`, spelt out: this loop is most of a simulation's time.
        fitting = False
        for card in range(usable.shape[1]):
            late = status.holder != NOBODY and queue.runtime[job, card] > status.opens_in
            if usable[shape, card] and slots[shape, UNKEPT if late else FREE, card] >= queue.pods[shape]:
                fitting = True
        if not fitting:
            if urgent == NOBODY or row.priority > jobs[urgent].priority:
                urgent = picks[_OLDEST_BLOCKED] = job
                costs[_LEAST_BLOCKED] = np.inf
            if row.priority == jobs[urgent].priority and work < costs[_LEAST_BLOCKED]:
                picks[_LEAST_BLOCKED], costs[_LEAST_BLOCKED] = job, work
        elif row.priority >= level:
            for ranker, cost in enumerate((work, row.shortest, 0.0, row.shortest - 1e12 * row.size)):
                if row.priority > level or cost < costs[ranker]:
                    picks[ranker], costs[ranker] = job, cost
            level = row.priority
    if urgent != NOBODY and jobs[urgent].priority < level:
        picks[_OLDEST_BLOCKED] = picks[_LEAST_BLOCKED] = NOBODY
    return (urgent if urgent != NOBODY and jobs[urgent].priority > level else NOBODY), backlog


@kernel
def _outclassed(queue: Queue, job: int, card: int) -> bool:
    """Return whether the job fits on a card that is as fast, and cheaper."""
    pods = queue.pods[queue.jobs[job].shape]
    for other in range(len(queue.appeal)):
        if (
            other != card
            and queue.runtime[job, other] <= queue.runtime[job, card]
            and fits(queue, job, other)
            and next_node(queue, job, other, pods)[2] < CHEAPER * next_node(queue, job, card, pods)[2]
        ):
            return True
    return False


@kernel
def offer(queue: Queue, choices: Choices) -> int:
    """List and describe the choices, and return how many there are. The first always starts a job."""
    status, picks = queue.status[0], choices.picks
    if not any_room(queue):
        return 0
    oldest = queue.waiting[0]
    overdue = status.now >= queue.jobs[oldest].submitted + status.ageing
    if overdue and status.holder != oldest:
        if status.holder != NOBODY:
            status.holder = NOBODY
            status.version += 1
        if fastest_fit(queue, oldest) == NOBODY:
            hold(queue, oldest, True)
    forced = overdue and status.holder == NOBODY
    urgent, backlog = _shortlist(queue, picks, choices.costs)
    if forced:
        picks[:] = NOBODY
        picks[_LEAST_WORK] = oldest
    elif urgent != NOBODY and status.holder == NOBODY:
        hold(queue, urgent, False)
        _shortlist(queue, picks, choices.costs)
    if picks[_LEAST_WORK] == NOBODY:
        return 0

    count = 0
    for ranker in range(len(picks)):
        job = picks[ranker]
        for earlier in range(ranker):
            job = NOBODY if picks[earlier] == job else job
        if job != NOBODY and ranker < _OLDEST_BLOCKED:
            for card in range(len(queue.appeal)):
                open_to_it = count < MOST_CHOICES - 3 and fits(queue, job, card)
                if open_to_it and not (status.priced and _outclassed(queue, job, card)):
                    choices.job[count], choices.card[count] = job, card
                    count += 1
        elif job != NOBODY and status.holder == NOBODY:
            choices.job[count], choices.card[count] = job, HOLD
            count += 1
    # With nothing running, nothing would end the wait. Nor does a wait gain anything but GPUs.
    wants_gpus = queue.demand[queue.jobs[picks[_LEAST_WORK]].shape, GPU] > 0
    if status.may_wait and status.shares and wants_gpus and not forced:
        choices.job[count], choices.card[count] = NOBODY, WAIT
        count += 1
    features.describe(queue, choices.job, choices.card, count, backlog, choices.features)
    return count


@kernel
def take(queue: Queue, choices: Choices, choice: int) -> bool:
    """Carry out a choice, and return whether the round goes on."""
    job, card = choices.job[choice], choices.card[choice]
    if card == HOLD:
        hold(queue, job, False)
    elif card != WAIT:
        start(queue, job, card)
    return bool(card != WAIT)
