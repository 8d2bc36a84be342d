"""Policies by name, and what an episode scores under one."""

import numpy as np

from podberth_model.compiled import Floats
from podberth_model.dispatch.decision import COUNT
from podberth_model.errors import InputError
from podberth_model.network.forward import Layers
from podberth_sim.dispatch import engine
from podberth_sim.dispatch.engine import Agent, Log, Played, Rules
from podberth_sim.dispatch.workload import Episode
from podberth_sim.policies import Baselines, Policy

BASELINES: Baselines = {
    "random": (engine.RANDOM, None),
    "round-robin": (engine.ROUND_ROBIN, None),
    "first-fit": (engine.FIRST_FIT, None),
    "least-load": (engine.LEAST_LOAD, None),
    "greedy": (engine.GREEDY, None),
    "greedy-defer": (engine.GREEDY_DEFER, None),
}


def new_log(episode: Episode, rows: int) -> Log:
    options = len(episode.first_node)
    features = np.zeros((rows, options, 2, COUNT), np.float32)
    return Log(np.full(rows, -1), np.zeros(rows, np.int64), np.zeros((rows, options)), features)


def play(episode: Episode, policy: Policy, rules: Rules, *, seed: int = 0, log: Log | None = None) -> Played:
    agent = Agent(policy.kind, Layers.of(policy.weights), policy.parameter, seed)
    capacity, jobs = np.add.reduceat(episode.nodes, episode.first_node[:-1]), len(episode.arrival)
    most = episode.steps + int(episode.duration.sum()) + 1  # as if they ran one at a time
    out = Played(np.full(jobs, -1), np.full(jobs, -1), np.empty((most, len(capacity), 2)))
    steps = engine.run(episode, capacity, rules, agent, log or new_log(episode, 0), out)
    if steps < 0:
        raise InputError("a job fits no cluster, even an empty one")
    return out._replace(shares=out.shares[:steps])


def reward_terms(played: Played) -> tuple[Floats, Floats, Floats]:
    """Return each cluster's load, mean gap to the others, and gap between CPU and memory: step; cluster."""
    loads = played.shares.mean(axis=2)
    apart = np.abs(loads[:, :, None] - loads[:, None, :]).sum(axis=2) / (loads.shape[1] - 1)
    return loads, apart, np.abs(played.shares[:, :, 0] - played.shares[:, :, 1])


def measure(episode: Episode, played: Played, rules: Rules) -> dict[str, float]:
    """The reward is summed until the last job ends, so that deferring work never hides it from the score."""
    loads, apart, lopsided = (100 * term.mean(axis=1) for term in reward_terms(played))
    reward = rules.alpha * loads - rules.beta * apart - rules.gamma * lopsided
    return {
        "reward": float(reward.sum() / episode.steps),
        "utilization_pct": float(loads.mean()),
        "imbalance": float(apart.mean()),
        "makespan": float(len(loads)),
        "mean_wait": float((played.start - episode.arrival).mean()),
    }
