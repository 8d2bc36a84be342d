"""Generated GPU clusters and pod mixes. Each call draws a different cluster, not only different pods."""

from dataclasses import replace

import numpy as np

from podberth_model.cluster.node import CARD
from podberth_model.compiled import Floats, Longs
from podberth_sim.workloads.draws import log_uniform, popularity
from podberth_sim.workloads.lists import GIB, MIB, NodeList, PodList

LIST_LENGTH = 4000


def gpu_nodes(rng: np.random.Generator, count: int, *, least_gpus: int = 0) -> NodeList:
    """Draw two to eight kinds of node: mostly large ones, beside small ones with much or little CPU."""
    kinds = int(rng.integers(2, 9))
    gpus = np.maximum(rng.choice([0, 1, 2, 4, 8], kinds, p=[0.06, 0.12, 0.32, 0.2, 0.3]), least_gpus)
    gpus[0] = rng.choice([4, 8], p=[0.15, 0.85])
    per_gpu = np.where(gpus >= 4, log_uniform(rng, 8, 20, kinds), log_uniform(rng, 6, 64, kinds))
    cores = np.ceil(per_gpu * np.where(gpus > 0, gpus, 2) / 4) * 4
    memory = cores * rng.choice([3, 4, 4, 5, 6, 8], kinds)
    share = rng.dirichlet(np.full(kinds, 0.7)) * 0.7
    share[0] += 0.3
    if rng.random() < 0.6:
        # A few nodes like the first kind but larger, which are the only home of the largest pods.
        gpus[-1], cores[-1], memory[-1] = gpus[0], np.ceil(cores[0] / 3) * 4, memory[0] * 2
        share[-1] = rng.uniform(0.03, 0.08)
    share /= share.sum()
    models = np.array([f"MODEL-{model}" for model in rng.integers(0, kinds + 2, kinds)])
    catalogue = NodeList(cpu=cores * 1000, memory=memory * GIB, gpus=gpus, card_model=models)
    # The first kind is always present, so that every pod fits some node.
    return catalogue.take(rng.permutation(np.append(rng.choice(kinds, count - 1, p=share), 0)))


def _gpu_requests(rng: np.random.Generator, most: int, whole: bool) -> tuple[Longs, Floats]:
    """Draw each shape's GPU request, and its share of the pods."""
    cpu_only = rng.uniform(0, 0.4) * (rng.random() < 0.9)
    several = log_uniform(rng, 0.004, 0.12) * (rng.random() < 0.9)
    fractional = 0.0 if whole else rng.choice([rng.uniform(0.2, 0.7), rng.uniform(0.5, 1.0)])
    if rng.random() < 0.15:
        sizes = rng.choice([100, 200, 250, 300, 400, 500, 600, 750], 6)
    else:
        middle = rng.uniform(0.3, 0.65)
        sizes = (
            np.clip(np.round(rng.beta(4 * middle, 4 * (1 - middle), rng.integers(6, 26)) * 100), 3, 95) * 10
        )
    one = (1 - cpu_only) * (1 - several)
    groups = [
        (np.zeros(rng.integers(4, 25)), cpu_only),
        (np.repeat(rng.permutation(sizes), rng.integers(1, 3)), one * fractional),
        (np.full(rng.integers(5, 40), CARD), one * (1 - fractional)),
        (np.minimum(rng.choice([2, 4, 8, 8], rng.integers(3, 12)), most) * CARD, (1 - cpu_only) * several),
    ]
    gpu = np.concatenate([requests for requests, _ in groups]).astype(np.int64)
    return gpu, np.concatenate([weight * popularity(rng, len(requests)) for requests, weight in groups])


def gpu_pods(rng: np.random.Generator, nodes: NodeList, *, whole: bool = False) -> PodList:
    """Draw a list of pods for these nodes. Each shape is an owner."""
    largest = int(np.lexsort((nodes.cpu, nodes.gpus))[-1])
    gpu, weight = _gpu_requests(rng, int(nodes.gpus[largest]), whole)
    weight /= weight.sum()
    cards = gpu / CARD
    spread = np.where(cards > 1, 0.25, rng.uniform(0.25, 0.65))
    cpu = np.where(gpu > 0, cards ** np.where(cards < 1, rng.uniform(0.3, 1), 1), log_uniform(rng, 0.7, 2.5))
    cpu *= rng.lognormal(0, spread)
    # With every GPU taken, these shares of the CPU and memory would be requested.
    cpu_load = rng.uniform(0.55, 1.1)
    memory_load = cpu_load * rng.uniform(0.55, 1.0)
    pods_at_full = nodes.gpus.sum() / (weight @ cards)
    cpu *= cpu_load * nodes.cpu.sum() / (pods_at_full * (weight @ cpu))
    memory = cpu * rng.lognormal(0, 0.35, len(cpu))
    memory *= memory_load * nodes.memory.sum() / (pods_at_full * (weight @ memory))

    grain = rng.choice([100, 1000, 2000], len(cpu))
    typical = np.median(nodes.cpu[nodes.gpus == nodes.gpus[largest]])
    most = np.where(cards > 1, rng.uniform(0.7, 1.0, len(cpu)), 0.45)
    cpu = np.minimum(np.maximum(np.round(cpu / grain), 1) * grain, np.floor(most * typical / 100) * 100)
    room = nodes.memory[(nodes.gpus == nodes.gpus[largest]) & (nodes.cpu >= typical)].min()
    memory = np.ceil(np.minimum(memory, most * room) / MIB) * MIB
    rarest = np.argmin(np.where(gpu == gpu.max(), weight, 1.0))
    if cards[rarest] > 1 and nodes.cpu[largest] > typical:
        cpu[rarest] = np.floor(rng.uniform(0.85, 1) * nodes.cpu[largest])
        memory[rarest] = min(memory[rarest], nodes.memory[largest])
        homes = np.count_nonzero((nodes.cpu >= cpu[rarest]) & (nodes.gpus >= cards[rarest]))
        weight[rarest] = rng.uniform(0.1, 0.5) * homes / pods_at_full
        weight /= weight.sum()
    shapes = PodList(cpu=cpu, memory=memory, gpu=gpu, owner=np.arange(len(gpu)))
    pods = shapes.take(rng.choice(len(shapes), LIST_LENGTH, p=weight))
    return _with_choosy_pods(rng, pods, nodes) if rng.random() < 0.3 else pods


def _with_choosy_pods(rng: np.random.Generator, pods: PodList, nodes: NodeList) -> PodList:
    """Limit some pods to a few card models, with little regard to how many such cards there are."""
    models, of_node = np.unique(nodes.card_model[nodes.gpus > 0], return_inverse=True)
    supply = np.bincount(of_node, nodes.gpus[nodes.gpus > 0]) ** 0.5
    choices = ["|".join(rng.choice(models, rng.integers(1, 3), p=supply / supply.sum())) for _ in range(5)]
    wishes = rng.choice(choices, len(pods), p=popularity(rng, len(choices)))
    choosy = (pods.gpu > 0) & (pods.gpu <= CARD) & (rng.random(len(pods)) < rng.uniform(0.05, 0.4))
    return replace(pods, card_models=np.where(choosy, wishes, ""))
