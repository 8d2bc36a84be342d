"""DeepRM's cluster (Mao et al., HotNets 2016): two pooled resources, five visible jobs and a backlog."""

import math
from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Floats, Longs, Singles, allocating_kernel, kernel
from podberth_model.network.folder import Schema
from podberth_sim.queue.player import Player, pick

UNITS, VISIBLE, ARRIVAL_STEPS, LONGEST = 10, 5, 50, 15
LEARNED, FIFO, SJF, PACKER, TETRIS = range(5)
MOST_IDLE_STEPS = 4  # a policy may leave an empty cluster idle for this long
FEATURES = (
    *("queue_length", "backlog", "quiet_for", "arrival_rate", "free", "long_jobs_visible"),
    *("urgency", "duration", "long", "larger_demand", "smaller_demand", "alignment", "blocks", "blocks_soon"),
    *("shuts_out", "leaves_room", "uncovers", "shuts_out_arrivals", "overlaps", "pairs"),
    *("wait", "wait_long_jobs", "wait_quiet_for", "wait_arrival_rate", "wait_backlog", "wait_idle"),
)
INPUTS = len(FEATURES)
SCHEMA = Schema("batch", 1, INPUTS)
_JOB, _WAIT = FEATURES.index("urgency"), FEATURES.index("wait")


class Jobs(NamedTuple):
    arrival: Longs
    duration: Longs
    demand: Longs  # by job and resource


def draw_jobs(rng: np.random.Generator, rate: float) -> Jobs:
    """Draw an episode. One with no job at all gets one, so that its means exist."""
    arrival = np.flatnonzero(rng.random(ARRIVAL_STEPS) < rate)
    arrival = arrival if len(arrival) else np.zeros(1, np.int64)
    count = len(arrival)
    duration = np.where(rng.random(count) < 0.8, rng.integers(1, 4, count), rng.integers(10, 16, count))
    demand = rng.integers(1, 3, (count, 2))
    demand[np.arange(count), rng.integers(2, size=count)] = rng.integers(5, UNITS + 1, count)
    return Jobs(arrival, duration, demand)


@kernel
def _describe_job(jobs: Jobs, job: int, visible: Longs, free: Longs, out: Singles) -> None:
    """`free` is the room in each coming step, given the jobs that run."""
    duration, first, second = jobs.duration[job], jobs.demand[job, 0], jobs.demand[job, 1]
    left_first, left_second = free[0, 0] - first, free[0, 1] - second
    out[0], out[1], out[2] = 1 / duration, duration / LONGEST, duration > 3
    out[3], out[4] = max(first, second) / UNITS, min(first, second) - 1
    out[5] = (first * free[0, 0] + second * free[0, 1]) / UNITS**2
    for other in visible:
        if other == job:
            continue
        # By how many steps this start puts off the other job's.
        alone, beside = LONGEST, duration
        for step in range(LONGEST, -1, -1):
            spare_first = free[step, 0] - jobs.demand[other, 0]
            spare_second = free[step, 1] - jobs.demand[other, 1]
            if spare_first >= 0 and spare_second >= 0:
                alone = step
                if spare_first >= first and spare_second >= second:
                    beside = min(beside, step)
        delay = max(beside - alone, 0)
        out[6] += delay / jobs.duration[other] / 10
        out[7] += min(delay, 3) / jobs.duration[other] / 3
        if beside == 0:
            out[13] = max(out[13], 1 / math.sqrt(jobs.duration[other]))
    # How much of what may yet arrive would find no room, step by step.
    for step in range(duration):
        out[8] += (
            _share_fitting(free[step, 0], free[step, 1])
            - _share_fitting(free[step, 0] - first, free[step, 1] - second)
        ) / 5
        out[12] += (free[step, 0] < UNITS) / duration
    out[9] = _share_fitting(left_first, left_second)


@kernel
def _share_fitting(first: int, second: int) -> float:
    return (max(first - 4, 0) * min(second, 2) + max(second - 4, 0) * min(first, 2)) / 24


@kernel
def _describe(
    jobs: Jobs, queue: Longs, arrived: int, now: int, free: Longs, fitting: Longs, out: Singles
) -> None:
    visible = queue[:VISIBLE]
    length, backlog = len(visible) / VISIBLE, min(max(len(queue) - VISIBLE, 0) / 5, 1.0)
    quiet, rate = min((now - jobs.arrival[arrived - 1]) / 8, 1.0), (arrived + 2) / (now + 5)
    long_jobs = 0.0
    for job in visible:
        long_jobs += (jobs.duration[job] > 3) / VISIBLE
    for choice in range(len(fitting) + 1):
        row = out[choice]
        row[:] = 0.0
        row[0], row[1], row[2], row[3] = length, backlog, quiet, rate
        row[4], row[5] = (free[0, 0] + free[0, 1]) / (2 * UNITS), long_jobs
        if choice < len(fitting):
            _describe_job(jobs, fitting[choice], visible, free, row[_JOB:])
            row[_JOB + 10] = backlog * row[_JOB + 1]
            row[_JOB + 11] = row[_JOB + 8] * rate * (1 - quiet)
        else:
            row[_WAIT], row[_WAIT + 1], row[_WAIT + 2], row[_WAIT + 3] = 1.0, long_jobs, quiet, rate
            row[_WAIT + 4], row[_WAIT + 5] = min(len(queue) - VISIBLE + 1, 2) / 2 * (length == 1), row[4] == 1


@kernel
def _by_rule(jobs: Jobs, kind: int, weight: float, fitting: Longs, free: Longs) -> int:
    best, highest = 0, -np.inf
    for choice, job in enumerate(fitting):
        packing = (jobs.demand[job, 0] * free[0, 0] + jobs.demand[job, 1] * free[0, 1]) / UNITS**2
        share = 1.0 if kind == SJF else 0.0 if kind == PACKER else weight
        score = 0.0 if kind == FIFO else share / jobs.duration[job] + (1 - share) * packing
        if score > highest:
            best, highest = choice, score
    return best


@allocating_kernel
def play(jobs: Jobs, kind: int, weight: float, player: Player, price: Floats) -> Longs:
    """Return each job's start. `price` is what a step of each job's wait costs, for the tape."""
    count = len(jobs.arrival)
    starts, queue, fitting = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(VISIBLE, np.int64)
    free, rows = np.full((LONGEST + 1, 2), UNITS), np.empty((VISIBLE + 1, INPUTS), np.float32)
    now = arrived = waiting = idle = 0
    cost = 0.0
    while arrived < count or waiting:
        if arrived < count and jobs.arrival[arrived] <= now:
            queue[waiting] = arrived
            arrived, waiting = arrived + 1, waiting + 1
            continue
        choices = 0
        for job in queue[: min(waiting, 1 if kind == FIFO else VISIBLE)]:
            if jobs.demand[job, 0] <= free[0, 0] and jobs.demand[job, 1] <= free[0, 1]:
                fitting[choices] = job
                choices += 1
        choice = choices
        if choices and kind == LEARNED:
            _describe(jobs, queue[:waiting], arrived, now, free, fitting[:choices], rows)
            choice = pick(player, rows, choices + (idle < MOST_IDLE_STEPS), float(now), cost)
        elif choices:
            choice = _by_rule(jobs, kind, weight, fitting[:choices], free)
        if choice < choices:
            job, idle, waiting = fitting[choice], 0, waiting - 1
            starts[job] = now
            for step in range(jobs.duration[job]):
                free[step, 0] -= jobs.demand[job, 0]
                free[step, 1] -= jobs.demand[job, 1]
            for place in range(waiting):
                if queue[place] >= job:
                    queue[place] = queue[place + 1]
        else:
            now, idle = now + 1, idle + (choices > 0 and free[0, 0] == UNITS)
            for job in queue[:waiting]:
                cost += price[job]
            for step in range(LONGEST):
                free[step, 0], free[step, 1] = free[step + 1, 0], free[step + 1, 1]
    return starts
