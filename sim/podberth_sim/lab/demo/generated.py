"""The built-in workload: services, batch jobs and GPU jobs on a mixed cluster without taints."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from random import Random

from podberth_sim.lab.demo.workload import Node, Pod, Workload
from podberth_sim.workloads.lists import GIB

# Name, count, cores, GiB, GPUs.
POOLS = (
    ("small", 10, 16, 64, 0),
    ("large", 10, 32, 128, 0),
    ("gpu4", 6, 48, 192, 4),
    ("gpu8", 6, 96, 384, 8),
)
WAVES = 8
# Requests, as shares of the CPU of the nodes without GPUs, and of all GPUs.
SERVICE_LOAD, BATCH_LOAD, GPU_LOAD = 0.6, 0.3, 1.0


@dataclass(frozen=True)
class _Owner:
    """Replicas share their requests and, within a tenth or so, the share of them that they use."""

    kind: str
    prefix: str
    replicas: int
    cpu: float
    gib_per_core: float
    cpu_use: float
    gpus: int = 0


def _service(random: Random) -> _Owner:
    # Most services ask for more than they use, and about one in four for less.
    use = min(random.lognormvariate(math.log(0.65), 0.7), 3)
    cpu = random.choice([0.5, 1, 1, 2, 2, 4])
    return _Owner("ReplicaSet", "service", random.randint(2, 8), cpu, random.choice([1, 2, 4]), use)


def _batch_job(random: Random) -> _Owner:
    use = random.uniform(0.8, 1.8)  # Compute-bound and without limits, so most burst past their requests.
    return _Owner("Job", "batch", random.randint(2, 8), random.choice([1, 2, 4]), random.choice([2, 4]), use)


def _gpu_job(random: Random) -> _Owner:
    (gpus,) = random.choices([1, 2, 4, 8], weights=[12, 4, 3, 1])
    replicas = random.randint(1, 3) if gpus == 1 else 1
    cpu = gpus * random.choice([4, 6, 8, 10])
    return _Owner("Job", "train", replicas, cpu, 4, random.uniform(0.3, 0.8), gpus)


def _pods(random: Random, draw: Callable[[Random], _Owner]) -> Iterator[Pod]:
    for number in count():
        owner = draw(random)
        name = f"{owner.prefix}-{number}"
        memory = owner.cpu * owner.gib_per_core * GIB
        memory_use = random.uniform(0.4, 0.9)
        for replica in range(owner.replicas):
            yield Pod(
                name=f"{name}-{replica}",
                cpu=owner.cpu,
                memory=memory,
                gpus=owner.gpus,
                owner=(owner.kind, name),
                used_cpu=owner.cpu * owner.cpu_use * random.lognormvariate(0, 0.1),
                used_memory=memory * memory_use * random.uniform(0.9, 1.1),
            )


def _up_to(budget: float, pods: Iterator[Pod], cost: Callable[[Pod], float]) -> Iterator[Pod]:
    """Pods that add up to the budget, leaving out those that would pass it."""
    while budget >= 1:
        pod = next(pods)
        if cost(pod) <= budget:
            budget -= cost(pod)
            yield pod


def generate(seed: int) -> Workload:
    random = Random(seed)
    nodes = [
        Node(f"{pool}-{number}", cpu, gib * GIB, gpus)
        for pool, size, cpu, gib, gpus in POOLS
        for number in range(size)
    ]
    cores = sum(node.cpu for node in nodes if not node.gpus)
    pods = [
        *_up_to(SERVICE_LOAD * cores, _pods(random, _service), lambda pod: pod.cpu),
        *_up_to(BATCH_LOAD * cores, _pods(random, _batch_job), lambda pod: pod.cpu),
        *_up_to(GPU_LOAD * sum(node.gpus for node in nodes), _pods(random, _gpu_job), lambda pod: pod.gpus),
    ]
    # Mixed, as when owners scale up over a day: an owner's later pods find its earlier ones running.
    random.shuffle(pods)
    size = math.ceil(len(pods) / WAVES)
    return Workload(nodes, [pods[start : start + size] for start in range(0, len(pods), size)], measured=True)
