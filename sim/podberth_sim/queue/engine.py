"""Replays jobs on a GPU cluster, with the network or a baseline deciding which starts."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Flags, Floats, Longs, allocating_kernel, kernel
from podberth_model.queue.choices import Choices, new_choices, offer, take
from podberth_model.queue.room import finish
from podberth_model.queue.state import (
    GPU,
    Nodes,
    Queue,
    Shapes,
    begin_round,
    enqueue,
    new_queue,
    usable_cards,
)
from podberth_sim.policies import LEARNED
from podberth_sim.queue.agent import Agent, pick
from podberth_sim.queue.baselines import ORACLE, run_rule


@dataclass(frozen=True)
class Workload:
    """A cluster and its jobs, oldest first."""

    name: str
    nodes: Nodes
    shapes: Shapes
    shape: Longs
    submitted: Floats
    duration: Floats  # on a card of speed 1
    speed: Floats  # by job and card
    group: Longs  # jobs of one group take about as long; -1 for none

    def take(self, jobs: Longs) -> "Workload":
        by_job = ("shape", "submitted", "duration", "speed", "group")
        return replace(self, **{name: getattr(self, name)[jobs] for name in by_job})

    def guesses(self, noise: float, rng: np.random.Generator) -> Floats:
        """Return the durations that users would hint at."""
        return self.duration * rng.lognormal(0, noise, len(self.duration))

    @cached_property
    def usable(self) -> Flags:
        return usable_cards(self.nodes, self.shapes)

    @cached_property
    def runnable(self) -> Flags:
        """Whether each job fits the empty cluster. The others are left out, and block nobody."""
        return np.asarray(self.usable.any(axis=1))[self.shape]

    @cached_property
    def gpus(self) -> Floats:
        gpus: Floats = (self.shapes.demand[:, GPU] * self.shapes.pods)[self.shape]
        return gpus


class Truth(NamedTuple):
    """What no policy sees."""

    arrivals: Longs
    duration: Floats
    speed: Floats
    guess: Floats  # the estimate for a job whose group has no finished job
    group: Longs
    history: Floats  # by group: finished jobs, and the sum of their durations' logarithms
    end: Floats


class Schedule(NamedTuple):
    """The runnable jobs' times and cards, and the cost that the log counts."""

    submitted: Floats
    started: Floats
    ended: Floats
    gpus: Floats
    card: Longs
    cost: float


def replay(
    workload: Workload,
    guess: Floats,
    *,
    kind: int,
    parameter: float,
    agent: Agent,
    ageing: float,
    may_wait: bool,
) -> Schedule:
    queue = new_queue(
        workload.nodes,
        workload.shapes,
        workload.usable,
        shape=workload.shape,
        submitted=workload.submitted,
        ageing=ageing,
    )
    queue.status["may_wait"] = may_wait
    jobs = np.flatnonzero(workload.runnable)
    truth = Truth(
        arrivals=jobs,
        duration=workload.duration,
        speed=workload.speed,
        guess=workload.duration if kind == ORACLE else guess,
        group=np.full_like(workload.group, -1) if kind == ORACLE else workload.group,
        history=np.zeros((workload.group.max() + 1, 2)),
        end=np.zeros(len(guess)),
    )
    cost = _run(queue, truth, kind, parameter, agent, new_choices())
    started, card = queue.jobs["started"][jobs], queue.jobs["card"][jobs]
    return Schedule(workload.submitted[jobs], started, truth.end[jobs], workload.gpus[jobs], card, cost)


@kernel
def _submit(queue: Queue, truth: Truth, job: int) -> None:
    group, estimate = truth.group[job], truth.guess[job]
    if group >= 0 and truth.history[group, 0]:
        estimate = math.exp(truth.history[group, 1] / truth.history[group, 0])
    for card in range(len(queue.appeal)):
        queue.runtime[job, card] = estimate / truth.speed[job, card]
    enqueue(queue, job)


@kernel
def _next_end(queue: Queue, truth: Truth) -> tuple[float, int]:
    soonest, first = np.inf, 0
    for place in range(queue.status[0].shares):
        job = queue.shares[place].job
        if not truth.end[job]:
            row = queue.jobs[job]
            truth.end[job] = row.started + truth.duration[job] / truth.speed[job, row.card]
        if truth.end[job] < soonest:
            soonest, first = truth.end[job], job
    return soonest, first


@allocating_kernel
def _run(queue: Queue, truth: Truth, kind: int, parameter: float, agent: Agent, choices: Choices) -> float:
    status, arrived, cost = queue.status[0], 0, 0.0
    while arrived < len(truth.arrivals) or status.present:
        end, ending = _next_end(queue, truth)
        now = end
        if arrived < len(truth.arrivals):
            now = min(now, queue.jobs[truth.arrivals[arrived]].submitted)
        if status.waiting:
            oldest = queue.jobs[queue.waiting[0]].submitted
            if kind == LEARNED and oldest + status.ageing > status.now:
                now = min(now, oldest + status.ageing)
            # The reward in a form that accrues: waiting, made dearer by an old job and by idle GPUs.
            idle = 0.0
            for node in range(len(queue.free)):
                idle += queue.free[node, GPU]
            cost += (now - status.now) * (status.waiting + 100 * (now - oldest) / status.ageing + 0.1 * idle)
        while end <= now:
            finish(queue, ending)
            if truth.group[ending] >= 0:
                truth.history[truth.group[ending], 0] += 1
                truth.history[truth.group[ending], 1] += math.log(truth.duration[ending])
            end, ending = _next_end(queue, truth)
        while arrived < len(truth.arrivals) and queue.jobs[truth.arrivals[arrived]].submitted <= now:
            _submit(queue, truth, truth.arrivals[arrived])
            arrived += 1
        begin_round(queue, now)
        if kind == LEARNED:
            count = offer(queue, choices)
            while count and take(queue, choices, pick(agent, choices.features, count, now, cost)):
                count = offer(queue, choices)
        else:
            run_rule(queue, kind, parameter)
    return cost
