"""DeepRM's cluster (Mao et al., HotNets 2016): two pooled resources, five visible jobs and a backlog."""

import math
from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Floats, Longs, Singles, allocating_kernel, inlined, kernel
from podberth_model.network.schema import Feature, Schema
from podberth_sim.policies import LEARNED
from podberth_sim.queue.agent import Agent, pick

UNITS, VISIBLE, ARRIVAL_STEPS, LONGEST = 10, 5, 50, 15
FIFO, SJF, PACKER, TETRIS = range(1, 5)
MOST_IDLE_STEPS = 4  # a policy may leave an empty cluster idle for this long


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


class Start(NamedTuple):
    """What starting a job would do. All is 0 for the choice to wait."""

    duration: int
    first: int  # its demand for each resource
    second: int
    alignment: float
    blocks: float
    blocks_soon: float
    shuts_out: float
    leaves_room: float
    overlaps: float
    pairs: float


class Choice(NamedTuple):
    waiting: int
    backlog: float
    quiet: float
    rate: float
    free: float
    long_jobs: float
    waits: bool
    job: Start


_VERSION_1: tuple[Feature[Choice], ...] = (
    Feature("queue_length", "visible jobs", lambda c: min(c.waiting, VISIBLE) / VISIBLE),
    Feature("backlog", "jobs behind those", lambda c: c.backlog),
    Feature("quiet_for", "the time since the last arrival", lambda c: c.quiet),
    Feature("arrival_rate", "arrivals in a step so far", lambda c: c.rate),
    Feature("free", "free resources", lambda c: c.free),
    Feature("long_jobs_visible", "visible jobs that are long", lambda c: c.long_jobs),
    Feature("urgency", "how short the job is", lambda c: 0.0 if c.waits else 1 / c.job.duration),
    Feature("duration", "how long it is", lambda c: c.job.duration / LONGEST),
    Feature("long", "it is long", lambda c: c.job.duration > 3),
    Feature("larger_demand", "its larger demand", lambda c: max(c.job.first, c.job.second) / UNITS),
    Feature("smaller_demand", "its smaller demand", lambda c: max(min(c.job.first, c.job.second) - 1, 0)),
    Feature("alignment", "its demands match what is free", lambda c: c.job.alignment),
    Feature("blocks", "the slowdown that it causes visible jobs", lambda c: c.job.blocks),
    Feature("blocks_soon", "the same, in the next three steps", lambda c: c.job.blocks_soon),
    Feature("shuts_out", "how many possible arrivals it would keep out", lambda c: c.job.shuts_out),
    Feature("leaves_room", "how many would fit beside it", lambda c: c.job.leaves_room),
    Feature("uncovers", "it is long, and there is a backlog", lambda c: c.backlog * c.job.duration / LONGEST),
    Feature(
        "shuts_out_arrivals",
        "`shuts_out` while jobs arrive",
        lambda c: c.job.shuts_out * c.rate * (1 - c.quiet),
    ),
    Feature("overlaps", "how much of its time it runs beside others", lambda c: c.job.overlaps),
    Feature("pairs", "a short job fits beside it", lambda c: c.job.pairs),
    Feature("wait", "nothing starts", lambda c: c.waits),
    Feature("wait_long_jobs", "`long_jobs_visible`, for a wait", lambda c: c.long_jobs if c.waits else 0.0),
    Feature("wait_quiet_for", "`quiet_for`, for a wait", lambda c: c.quiet if c.waits else 0.0),
    Feature("wait_arrival_rate", "`arrival_rate`, for a wait", lambda c: c.rate if c.waits else 0.0),
    Feature(
        "wait_backlog",
        "no slot is visible",
        lambda c: min(max(c.waiting - VISIBLE + 1, 0), 2) / 2 if c.waits else 0.0,
    ),
    Feature("wait_idle", "the cluster stays idle", lambda c: c.waits and c.free == 1),
)
SCHEMA = Schema("batch", _VERSION_1)
INPUTS = len(SCHEMA.names)
_write, _COLUMNS = SCHEMA.write, SCHEMA.columns(SCHEMA.names)
_NO_START = Start(0, 0, 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@inlined
def _start(jobs: Jobs, job: int, visible: Longs, free: Longs) -> Start:
    """`free` is the room in each coming step, given the jobs that run."""
    duration, first, second = jobs.duration[job], jobs.demand[job, 0], jobs.demand[job, 1]
    blocks = blocks_soon = shuts_out = overlaps = pairs = 0.0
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
        blocks += delay / jobs.duration[other] / 10
        blocks_soon += min(delay, 3) / jobs.duration[other] / 3
        if beside == 0:
            pairs = max(pairs, 1 / math.sqrt(jobs.duration[other]))
    # How much of what may yet arrive would find no room, step by step.
    for step in range(duration):
        before = _share_fitting(free[step, 0], free[step, 1])
        shuts_out += (before - _share_fitting(free[step, 0] - first, free[step, 1] - second)) / 5
        if free[step, 0] < UNITS:
            overlaps += 1 / duration
    alignment = (first * free[0, 0] + second * free[0, 1]) / UNITS**2
    room = _share_fitting(free[0, 0] - first, free[0, 1] - second)
    return Start(duration, first, second, alignment, blocks, blocks_soon, shuts_out, room, overlaps, pairs)


@kernel
def _share_fitting(first: int, second: int) -> float:
    return (max(first - 4, 0) * min(second, 2) + max(second - 4, 0) * min(first, 2)) / 24


@kernel
def _describe(
    jobs: Jobs, queue: Longs, arrived: int, now: int, free: Longs, fitting: Longs, out: Singles
) -> None:
    visible, backlog = queue[:VISIBLE], min(max(len(queue) - VISIBLE, 0) / 5, 1.0)
    quiet, rate = min((now - jobs.arrival[arrived - 1]) / 8, 1.0), (arrived + 2) / (now + 5)
    long_jobs = 0.0
    for job in visible:
        if jobs.duration[job] > 3:
            long_jobs += 1 / VISIBLE
    room = (free[0, 0] + free[0, 1]) / (2 * UNITS)
    for place in range(len(fitting) + 1):
        waits = place == len(fitting)
        start = _NO_START if waits else _start(jobs, fitting[place], visible, free)
        _write(Choice(len(queue), backlog, quiet, rate, room, long_jobs, waits, start), _COLUMNS, out[place])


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
def play(jobs: Jobs, kind: int, weight: float, agent: Agent, price: Floats) -> Longs:
    """Return each job's start. `price` is what a step of each job's wait costs, for the log."""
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
            may_wait = idle < MOST_IDLE_STEPS
            choice = pick(agent, rows, choices + 1 if may_wait else choices, float(now), cost)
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
            now += 1
            if choices and free[0, 0] == UNITS:
                idle += 1
            for job in queue[:waiting]:
                cost += price[job]
            for step in range(LONGEST):
                free[step, 0], free[step, 1] = free[step + 1, 0], free[step + 1, 1]
    return starts
