"""What happens to a cluster's services over time: roll-outs, scaling, Jobs, and their use."""

import math
from collections.abc import Sequence

import numpy as np

from podberth_model.compiled import Singles
from podberth_sim.workloads.clusters import Controller, Service
from podberth_sim.workloads.draws import TICKS_A_DAY, drift, log_uniform

HOUR, DAY = 3600.0, 86_400.0
STEP_SECONDS = 30.0  # from one step of a roll-out to the next
# A Deployment replaces a pod as soon as it is deleted, but it keeps its room and its anti-affinity this long.
TERMINATION_SECONDS = 5.0
SCALE_OUT = 1.5
_SURGE = 0.25  # a Deployment's default maxSurge and maxUnavailable


class Timeline:
    """Every pod that will exist. Of a ReplicaSet's pods, only the number that end at each time is fixed."""

    def __init__(self, services: Sequence[Service]) -> None:
        self.service: list[int] = []
        self.revision: list[int] = []  # numbered across all services
        self.arrival: list[float] = []
        self.end: list[float] = []
        self._revisions = list(range(len(services)))
        self._next_revision = len(services)
        self._running: list[list[int]] = [[] for _ in services]
        for number, service in enumerate(services):
            self.scale(number, 0.0, service.replicas)

    def add(self, service: int, arrival: float, end: float = math.inf) -> int:
        self.service.append(service)
        self.revision.append(self._revisions[service])
        self.arrival.append(arrival)
        self.end.append(end)
        return len(self.end) - 1

    def scale(self, service: int, time: float, replicas: int) -> None:
        running = self._running[service]
        while len(running) < replicas:
            running.append(self.add(service, time))
        while len(running) > replicas:
            self.end[running.pop()] = time

    def roll(self, service: int, time: float) -> None:
        """Replace a Deployment's pods. At each step old pods are deleted, and new ones arrive."""
        old, self._running[service] = self._running[service], []
        self._revisions[service], self._next_revision = self._next_revision, self._next_revision + 1
        replicas = len(old)
        surge, unavailable = math.ceil(_SURGE * replicas), math.floor(_SURGE * replicas)
        self.scale(service, time, surge)
        available = 0
        while old:
            time += STEP_SECONDS if available else 1.0
            while old and len(old) + available > replicas - unavailable:
                self.end[old.pop()] = time + TERMINATION_SECONDS
            self.scale(service, time, available := min(replicas + surge - len(old), replicas))

    def restart(self, service: int, time: float) -> None:
        """Replace a StatefulSet's pods, one at a time."""
        running = self._running[service]
        for place, pod in enumerate(running):
            self.end[pod] = time + place * STEP_SECONDS
            running[place] = self.add(service, self.end[pod])


def roll_outs(rng: np.random.Generator, services: Sequence[Service], *, together: bool) -> Timeline:
    """An hour apart, all Deployments roll, scale out by half, scale in, and roll again. Jobs stay."""
    timeline = Timeline(services)
    for number, service in enumerate(services):
        if service.controller is Controller.DEPLOYMENT:
            times = HOUR * np.arange(0.5, 4) + rng.uniform(0, STEP_SECONDS if together else 0.7 * HOUR, 4)
            timeline.roll(number, times[0])
            timeline.scale(number, times[1], math.ceil(SCALE_OUT * service.replicas))
            timeline.scale(number, times[2], service.replicas)
            timeline.roll(number, times[3])
    return timeline


def days(
    rng: np.random.Generator, services: Sequence[Service], seconds: float, pace: float = 1.0
) -> Timeline:
    """Deployments follow a daily curve and roll every few days, times `pace`. Jobs come and go."""
    timeline, hours = Timeline(services), np.arange(1, seconds // HOUR)
    peak, scaled, between = rng.random(), rng.uniform(0.2, 0.8), log_uniform(rng, 1, 4) * DAY / pace
    for number, service in enumerate(services):
        # Each has its own minute of the hour, and does one thing at a time.
        times = (hours + rng.random()) * HOUR
        if service.controller is Controller.JOB:
            lasts = log_uniform(rng, 2, 24) * HOUR if service.gpus else log_uniform(rng, 1, 48) * HOUR / pace
            tail = 0.8 if service.gpus else rng.uniform(0.8, 2)
            for left in reversed(range(service.replicas)):
                timeline.scale(number, lasts * rng.lognormal(-0.5, tail), left)
            for arrival in rng.uniform(1, seconds, rng.poisson(service.replicas * seconds / lasts)):
                timeline.add(number, arrival, arrival + lasts * rng.lognormal(-(tail**2) / 2, tail))
        elif service.controller is Controller.STATEFUL_SET:
            for time in times[rng.random(len(times)) < HOUR / (10 * between)]:
                timeline.restart(number, time)
        else:
            swing = rng.uniform(0.15, 0.5) * (rng.random() < scaled)
            curve = 1 + swing * np.sin(2 * np.pi * (times / DAY + rng.normal(peak, 0.06)))
            replicas = np.maximum(np.round(service.replicas * curve), 1).astype(int).tolist()
            rolls = rng.random(len(times)) < HOUR / between * rng.lognormal(-0.3, 0.8)
            for time, count, rolling in zip(times.tolist(), replicas, rolls.tolist(), strict=True):
                if rolling:
                    timeline.roll(number, time)
                else:
                    timeline.scale(number, time, count)
    return timeline


def steady_use(services: Sequence[Service]) -> Singles:
    return np.array([[(each.used_cpu, each.used_memory)] for each in services], np.float32)


def use_series(rng: np.random.Generator, services: Sequence[Service], ticks: int, *, steady: bool) -> Singles:
    """Return what one pod of each service uses at each tick. A few services burst to several times that."""
    mean = steady_use(services)
    if steady:
        return mean
    count = len(services)
    day = np.sin(2 * np.pi * (np.arange(ticks) / TICKS_A_DAY + rng.normal(rng.random(), 0.1, (count, 1))))
    noise = np.exp(rng.uniform(0.03, 0.3, (count, 1)) * drift(rng, count, 0.8, ticks))
    bursts = (drift(rng, count, 0.9, ticks) > 1.8) * (rng.random((count, 1)) < 0.15) * rng.uniform(0.5, 2)
    cpu = noise * (1 + rng.uniform(0, 0.35, (count, 1)) * day) + bursts
    memory = np.exp(0.05 * drift(rng, count, 0.98, ticks))
    return np.array(mean * np.stack([cpu, memory], axis=2), np.float32)
