"""`gpu-fill`: pods arrive until GPU demand is 130% of capacity, and none leaves (Weng et al., ATC 2023)."""

import numpy as np

from podberth_model.cluster.node import CARD, NOWHERE
from podberth_model.errors import InputError
from podberth_sim.evaluation import Outcome
from podberth_sim.placement.episode import Episode, fill_episode
from podberth_sim.placement.payments import Pricing
from podberth_sim.placement.scenarios.base import SERVING, Objective, PlacementOptions, PlacementScenario
from podberth_sim.placement.trajectory import NodeRewards
from podberth_sim.placement.world import World
from podberth_sim.traces.lists import read_pod_lists, read_pods
from podberth_sim.training.dqn import DqnSettings
from podberth_sim.workloads.draws import log_uniform
from podberth_sim.workloads.gpu import gpu_nodes, gpu_pods
from podberth_sim.workloads.lists import NodeList, PodList

DEMAND = 1.3
MAX_PODS = 2_000_000
GENERATED_NODES = 200
TRAINING_NODES = 160
EARLY_REFUSAL_COST = 0.3  # in Q-learning, for each card that is refused while demand is under 100%
SPARE_SHARE = 0.3  # of training episodes with no size given: few shapes of pod, and more GPUs than they need
IDLE_PRICE = 0.3  # in those, for 1% of the GPUs lying idle on nodes in use
PUBLISHED_NODES = "openb_node_list_gpu_node.csv"


def draw_pods(rng: np.random.Generator, pods: PodList, nodes: NodeList, demand: float = DEMAND) -> PodList:
    """Shuffle the list, then draw from it with replacement, up to `demand` times the nodes' GPUs."""
    wanted = demand * nodes.gpus.sum() * CARD
    if not pods.gpu.any() or not wanted:
        raise InputError(f"gpu-fill needs GPUs, and no {'pod asks for' if wanted else 'node has'} one")
    if wanted / pods.gpu.mean() > MAX_PODS:
        raise InputError(f"filling these nodes would take more than the limit of {MAX_PODS:,} pods")
    rows = rng.permutation(len(pods))
    while pods.gpu[rows].sum() < wanted:
        rows = np.append(rows, rng.integers(0, len(pods), len(rows)))
    return pods.take(rows[: np.searchsorted(np.cumsum(pods.gpu[rows]), wanted) + 1])


def _idle_pct(episode: Episode, world: World) -> float:
    """The share of all GPUs that are paid for and idle, as a mean over the placements."""
    rows = np.flatnonzero(world.chosen[:, 0] != NOWHERE)
    opened, first = np.unique(world.chosen[rows, 0], return_index=True)
    idle = -episode.pods["gpu"][rows] / CARD
    idle[first] += episode.nodes["gpus"][opened]
    return float(100 * np.cumsum(idle).sum() / (max(len(rows), 1) * episode.nodes["gpus"].sum()))


class GpuFill(PlacementScenario):
    name = "gpu-fill"
    takes = SERVING | {"trace", "nodes", "prices", "part", "machines", "whole_gpus"}
    policies = ("random", "kube-default", "most-allocated", "best-fit", "fgd", "podberth")
    seeds = 10
    training_share = 5.0
    q_learning = DqnSettings(trace=0.3)

    def __init__(self, options: PlacementOptions, *, training: bool = False) -> None:
        super().__init__(options)
        trace, nodes = options.trace, options.nodes
        self.lists = [] if trace is None else read_pod_lists(trace) if training else [read_pods(trace)]
        if options.part:
            self.lists = [pods.take(options.part.of(len(pods), shuffled=True)) for pods in self.lists]
        if trace and not nodes:
            nodes = (trace if trace.is_dir() else trace.parent) / PUBLISHED_NODES
            if not nodes.exists():
                raise InputError(
                    f"{trace}: give the node list with --nodes; no {PUBLISHED_NODES} lies beside it"
                )
        self.nodes = options.read_nodes(nodes)
        if self.nodes is not None and not self.nodes.gpus.any():
            raise InputError(f"{nodes}: gpu-fill needs GPUs, and no node has one")

    def episode(self, rng: np.random.Generator, *, training: bool = False) -> Episode:
        if training and not (self.lists or self.options.machines) and rng.random() < SPARE_SHARE:
            return self._spare_episode(rng)
        count = self.options.machines or (TRAINING_NODES if training else None)
        nodes = self._nodes(rng, count, training=training)
        if self.lists:
            pods = self.lists[rng.integers(len(self.lists))]
        else:
            pods = gpu_pods(rng, nodes, whole=training and rng.random() < 0.25)
        if self.options.whole_gpus:
            pods = pods.with_whole_gpus()
        return fill_episode(nodes, draw_pods(rng, pods, nodes), mix=None if training else pods)

    def _spare_episode(self, rng: np.random.Generator) -> Episode:
        """There is room to spare, so what counts is how many nodes they keep in use."""
        nodes = self._nodes(rng, round(log_uniform(rng, 4, 60)), training=True)
        pods = gpu_pods(rng, nodes, whole=True)
        shapes = pods.take(rng.choice(np.flatnonzero(pods.gpu), rng.choice([1, 1, 2, 3])))
        return fill_episode(nodes, draw_pods(rng, shapes, nodes, rng.uniform(0.4, 0.8)))

    def _nodes(self, rng: np.random.Generator, count: int | None, *, training: bool) -> NodeList:
        if self.nodes is None:
            # This reward knows no prices. Beside nodes with no GPU, it would teach that holding an idle GPU
            # node is free, which is so only here, where every one is filled in the end.
            return gpu_nodes(rng, count or GENERATED_NODES, least_gpus=1 if training else 0)
        while not (nodes := self.nodes.sample(count or len(self.nodes), rng)).gpus.any():
            pass
        return nodes

    def outcome(self, episode: Episode, world: World) -> Outcome:
        gpu, placed = episode.pods["gpu"], world.chosen[:, 0] != NOWHERE
        percent = 100 / (episode.nodes["gpus"].sum() * CARD)
        arrived, allocated = (
            np.append(0, np.cumsum(amounts)) * percent for amounts in (gpu, np.where(placed, gpu, 0))
        )
        curve = allocated[np.minimum(np.searchsorted(arrived, np.arange(131) - 1e-9), len(gpu))]
        metrics = {
            "allocated_pct_at_130": curve[130],
            "allocated_pct_at_100": curve[100],
            "allocated_pct_at_first_refusal": allocated[np.argmin(np.append(placed, False))],
        }
        return Outcome(metrics, curve.tolist())

    def reward(self, episode: Episode, world: World, objective: Objective) -> float:
        if episode.pods["gpu"].sum() < episode.nodes["gpus"].sum() * CARD:
            return 100 - IDLE_PRICE * _idle_pct(episode, world)
        # Rewarding the final total alone teaches a policy to starve large pods.
        at_130, at_100, at_first_refusal = self.outcome(episode, world).metrics.values()
        return 0.85 * at_130 + 0.1 * at_100 + 0.05 * at_first_refusal

    def node_rewards(self, episode: Episode, objective: Objective) -> NodeRewards:
        """A node earns only its payments, which tell what it adds to the GPUs allocated."""
        cards = episode.pods["gpu"] / CARD
        early = np.cumsum(cards) < episode.nodes["gpus"].sum()
        return NodeRewards(
            pricing=Pricing(np.where(early, cards * (1 + EARLY_REFUSAL_COST), cards), capped=True)
        )
