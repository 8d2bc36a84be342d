"""A real pod list as a workload: an episode of the simulator's `gpu-fill`, so both can be compared."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from podberth_model.cluster.node import ANY_CARD, CARD, CARD_MODELS, NOWHERE
from podberth_model.compiled import Table
from podberth_model.errors import InputError
from podberth_sim.lab.demo.outcome import Outcome, Scheduler
from podberth_sim.lab.demo.workload import Node, Pod, Workload
from podberth_sim.placement.policies import parse_policy
from podberth_sim.placement.scenarios.base import PlacementOptions
from podberth_sim.placement.scenarios.gpu_fill import GpuFill
from podberth_sim.seeds import Purpose, generator

DEMAND = 1.1
MAX_PODS = 50_000
BASELINES = {Scheduler.STOCK: "kube-default", Scheduler.MOST_ALLOCATED: "most-allocated"}


class Sample:
    """Random nodes of a list, and whole-GPU pods until they ask for 110% of those nodes' GPUs."""

    def __init__(self, scenario: GpuFill, seed: int) -> None:
        self._seed = seed
        self._episode = episode = scenario.episode(generator(Purpose.EVALUATION, seed))
        wanted = DEMAND * episode.nodes["gpus"].sum() * CARD
        count = int(np.searchsorted(np.cumsum(episode.pods["gpu"]), wanted - 0.5)) + 1
        if count > MAX_PODS:
            raise InputError(
                f"filling the nodes takes {count:,} pods, past the limit of {MAX_PODS:,}: lower --sample"
            )
        nodes, pods = list(_nodes(episode.nodes)), list(_pods(episode.pods[:count]))
        self.workload = Workload(nodes, [pods], measured=False)

    def simulate(self, scheduler: Scheduler, *, model: str) -> Outcome:
        """What the simulator does with the same pods and nodes."""
        world = parse_policy(BASELINES.get(scheduler, model)).play(self._episode, seed=self._seed)
        outcome = Outcome(self.workload)
        # The episode goes on past our last pod, which changes no earlier choice.
        for pod, row in zip(self.workload.pods, world.chosen[:, 0].tolist(), strict=False):
            outcome.record(pod, None if row == NOWHERE else self.workload.nodes[row].name)
        return outcome


def draw_samples(trace: Path, nodes: Path | None, *, size: int, seeds: range) -> list[Sample]:
    scenario = GpuFill(PlacementOptions(trace=trace, nodes=nodes, machines=size, whole_gpus=True))
    return [Sample(scenario, seed) for seed in seeds]


def _rows(table: Table[Any], *columns: str) -> Iterator[tuple[Any, ...]]:
    return zip(*(table[column].tolist() for column in columns), strict=True)


def _nodes(table: Table[Any]) -> Iterator[Node]:
    for number, (cpu, memory, gpus, model) in enumerate(_rows(table, "cpu", "memory", "gpus", "card_model")):
        # Padded, so that the API lists the nodes in the simulator's order and ties fall the same way.
        yield Node(f"node-{number:04}", cpu / 1000, memory, gpus, model)


def _pods(table: Table[Any]) -> Iterator[Pod]:
    for number, (cpu, memory, gpu, mask) in enumerate(_rows(table, "cpu", "memory", "gpu", "card_models")):
        accepted = tuple(model for model in range(CARD_MODELS) if mask >> model & 1)
        choosy = gpu and mask != ANY_CARD
        yield Pod(f"pod-{number}", cpu / 1000, memory, gpu // CARD, accepted if choosy else None)
