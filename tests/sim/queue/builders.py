import json

import numpy as np

from podberth_model.network.weights import Weights
from podberth_model.queue.features import SCHEMA
from podberth_model.queue.models import may_wait
from podberth_model.queue.state import Nodes
from podberth_sim.catalogue import open_scenarios
from podberth_sim.policies import LEARNED, Policy
from podberth_sim.queue.agent import new_agent
from podberth_sim.queue.engine import Workload, replay
from podberth_sim.queue.workloads import distinct_shapes
from tests.sim import builders


def linear(**named):
    """A network that weighs only these features."""
    weights = Weights.zeros(len(SCHEMA.names), ())
    for name, weight in named.items():
        weights.vector[SCHEMA.names.index(name)] = weight
    return Policy(LEARNED, 0.0, weights)


def workload(cards, *jobs, speeds=None, group=None):
    """An 8-GPU node for each card. A job is (submitted, duration, GPUs a pod, pods)."""
    submitted, duration, gpus, pods = np.array(jobs, float).T.copy()
    nodes = Nodes(np.tile([8.0, 64, 256], (len(cards), 1)), np.array(cards), max(cards) + 1)
    demand = np.column_stack([gpus, np.ones((len(jobs), 2))])
    shapes, shape = distinct_shapes(demand, pods, np.full(len(jobs), -1), nodes)
    speed = np.ones((len(jobs), nodes.cards + 1))
    speed[:, :-1] = 1 if speeds is None else speeds
    return Workload(
        "test", nodes, shapes, shape, submitted, duration, speed, np.array(group or [-1] * len(jobs))
    )


def schedule(policy, jobs, *, guess=None, ageing=1e6):
    if isinstance(policy, str):
        policy = open_scenarios(["gpu-queue"])[0].policy(policy)
    guess = jobs.duration if guess is None else np.array(guess, float)
    return replay(
        jobs,
        guess,
        kind=policy.kind,
        parameter=policy.parameter,
        agent=new_agent(policy.weights),
        ageing=ageing,
        may_wait=may_wait(policy.shortlist_version),
    )


def invoke(*arguments):
    return builders.invoke(*arguments, "--workers=1")


def means(*arguments):
    results = json.loads(invoke("evaluate", *arguments, "--json"))["results"]
    return {row["policy"]: {name: found["mean"] for name, found in row["metrics"].items()} for row in results}
