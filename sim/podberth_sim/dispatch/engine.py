"""Plays an episode. Each step, jobs end, and then the policy is offered each waiting job, oldest first."""

from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Flags, Floats, Longs, Singles, allocating_kernel, kernel
from podberth_model.dispatch.decision import COUNT, best_option, load, look_ahead, share
from podberth_model.dispatch.fit import fits, spread
from podberth_model.network.forward import Layers, forward
from podberth_sim.dispatch.workload import Episode
from podberth_sim.policies import LEARNED

RANDOM, ROUND_ROBIN, FIRST_FIT, LEAST_LOAD, GREEDY, GREEDY_DEFER = range(1, 7)


class Rules(NamedTuple):
    alpha: float = 1.0  # the reward's weight on utilisation
    beta: float = 1.0  # on imbalance between clusters
    gamma: float = 1.0  # on imbalance between a cluster's CPU and memory
    max_defer: int = 3  # steps


class Agent(NamedTuple):
    kind: int
    layers: Layers
    explore: float  # the chance of a random choice: a learned policy's parameter
    seed: int


class Log(NamedTuple):
    """The first decisions of an episode, as many as there are rows."""

    step: Longs  # -1 in a row that was not reached
    action: Longs
    gains: Floats  # decision; option. Minus infinity for one that was not allowed.
    features: Singles  # decision; option; before or after; feature


class Played(NamedTuple):
    start: Longs  # by job
    cluster: Longs
    shares: Floats  # step; cluster; CPU or memory


@kernel
def _own_reward(used: Floats, capacity: Floats, cluster: int, job: Floats, taken: int, rules: Rules) -> float:
    """Return the terms of the step's reward that depend on this cluster, times the number of clusters."""
    cpu = share(used, capacity, cluster, 0, taken * job[0])
    memory = share(used, capacity, cluster, 1, taken * job[1])
    apart = 0.0
    for other in range(len(used)):
        if other != cluster:
            apart += abs((cpu + memory) / 2 - load(used, capacity, other)) / (len(used) - 1)
    return rules.alpha * (cpu + memory) / 2 - 2 * rules.beta * apart - rules.gamma * abs(cpu - memory)


@kernel
def _baseline_gains(
    kind: int, used: Floats, capacity: Floats, job: Floats, last: int, rules: Rules, gains: Floats
) -> None:
    gains[:] = 0.0
    for cluster in range(len(used)):
        if kind == ROUND_ROBIN:
            gains[cluster] = -((cluster - last - 1) % len(used))
        elif kind == LEAST_LOAD:
            gains[cluster] = -load(used, capacity, cluster)
        elif kind in (GREEDY, GREEDY_DEFER):
            after = _own_reward(used, capacity, cluster, job, 1, rules)
            gains[cluster] = after - _own_reward(used, capacity, cluster, job, 0, rules)


@kernel
def _find_room(free: Floats, first: Longs, request: Floats, pods: int, allowed: Flags) -> bool:
    found = False
    for cluster in range(len(first) - 1):
        allowed[cluster] = fits(free[first[cluster] : first[cluster + 1]], request, pods)
        found = found or allowed[cluster]
    return found


@kernel
def _record(log: Log, row: int, step: int, action: int, gains: Floats, allowed: Flags, seen: Singles) -> None:
    log.step[row], log.action[row] = step, action
    for option in range(len(gains)):
        log.gains[row, option] = gains[option] if allowed[option] else -np.inf
        for after in range(2):
            for feature in range(COUNT):
                log.features[row, option, after, feature] = seen[option, after, feature]


@allocating_kernel
def run(episode: Episode, capacity: Floats, rules: Rules, agent: Agent, log: Log, out: Played) -> int:
    """Fill `out`, and return the number of steps until the last job has ended."""
    np.random.seed(agent.seed)
    first, jobs, count = episode.first_node, len(episode.arrival), len(capacity)
    free, used = episode.nodes.copy(), np.zeros((count, 2))
    homes = np.empty((jobs, episode.pods.max()), np.int64)
    waiting, running = np.empty(jobs, np.int64), np.empty(jobs, np.int64)
    request, loads, gains = np.empty(2), np.empty(count), np.empty(count + 1)
    allowed, features = np.empty(count + 1, np.bool_), np.empty((count + 1, 2, COUNT), np.float32)
    values = np.empty(2 * count + 2, np.float32)
    arrived = queued = active = logged = 0
    last = -1
    for step in range(len(out.shares)):
        kept = 0
        for job in running[:active]:
            if out.start[job] + episode.duration[job] > step:
                running[kept] = job
                kept += 1
                continue
            for resource in range(2):
                used[out.cluster[job], resource] -= episode.demand[job, resource]
                for node in homes[job, : episode.pods[job]]:
                    free[first[out.cluster[job]] + node, resource] += (
                        episode.demand[job, resource] / episode.pods[job]
                    )
        active = kept
        if arrived == jobs and queued + active == 0:
            return step
        while arrived < jobs and episode.arrival[arrived] <= step:
            waiting[queued] = arrived
            arrived, queued = arrived + 1, queued + 1

        kept = 0
        for place in range(queued):
            job, action = waiting[place], count
            demand, pods = episode.demand[job], episode.pods[job]
            request[0], request[1] = demand[0] / pods, demand[1] / pods
            if _find_room(free, first, request, pods, allowed):
                allowed[count] = False
                if agent.kind in (GREEDY_DEFER, LEARNED):
                    left = max(rules.max_defer - (step - episode.arrival[job]), 0) / max(rules.max_defer, 1)
                    others = kept + queued - place - 1
                    allowed[count] = look_ahead(used, capacity, demand, left, others, loads, features)
                if agent.kind == RANDOM or (agent.explore > 0 and np.random.random() < agent.explore):
                    for option in range(count + 1):
                        gains[option] = np.random.random()
                elif agent.kind == LEARNED:
                    forward(agent.layers, features.reshape(-1, COUNT), values)
                    for option in range(count + 1):
                        gains[option] = values[2 * option + 1] - values[2 * option]
                else:
                    _baseline_gains(agent.kind, used, capacity, demand, last, rules, gains)
                action = best_option(gains, allowed)
                if logged < len(log.step):
                    _record(log, logged, step, action, gains, allowed, features)
                    logged += 1
            if action == count:
                waiting[kept] = job
                kept += 1
                continue
            low, high = first[action], first[action + 1]
            spread(free[low:high], episode.nodes[low:high], request, homes[job, :pods])
            used[action, 0] += demand[0]
            used[action, 1] += demand[1]
            out.start[job], out.cluster[job], running[active] = step, action, job
            last, active = action, active + 1
        queued = kept
        for cluster in range(count):
            for resource in range(2):
                out.shares[step, cluster, resource] = share(used, capacity, cluster, resource, 0.0)
    return -1
