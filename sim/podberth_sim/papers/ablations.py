"""The learned policy with one of its ideas taken out, to measure what that idea is worth."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple

import numpy as np

from podberth_model.cluster.node import CARD, Node, PodRow, is_fraction
from podberth_model.cluster.state import State
from podberth_model.compiled import Ints, Longs, Singles, kernel
from podberth_model.network.forward import Layers, forward
from podberth_model.network.schema import Feature, Schema
from podberth_model.placement.decide import Network
from podberth_model.placement.features import PLACEMENT, describe
from podberth_model.placement.measures import gpu_scale, share
from podberth_model.placement.shortlist import Workspace
from podberth_sim.placement.ablation import Ablation
from podberth_sim.placement.learned import CompiledNetwork
from podberth_sim.placement.world import World


class AblationName(StrEnum):
    NO_DECOMPOSITION = "no-decomposition"
    NO_LOOK_AHEAD = "no-look-ahead"
    NO_USAGE = "no-usage"


class _Place(NamedTuple):
    pod: PodRow
    node: Node
    slot: int


_POD_FEATURES: tuple[Feature[_Place], ...] = (
    Feature("pod_cpu", "its CPU request", lambda p: share(p.pod.cpu, p.node.cpu)),
    Feature("pod_memory", "its memory request", lambda p: share(p.pod.memory, p.node.memory)),
    Feature("pod_gpus", "its GPUs", lambda p: p.pod.gpu * gpu_scale(p.node)),
    Feature("pod_card", "its part of one card", lambda p: min(p.pod.gpu / CARD, 1.0)),
    Feature(
        "pod_slot",
        "its card or cell",
        lambda p: p.node.shared[p.slot] / CARD if is_fraction(p.pod) else p.slot,
    ),
    Feature("pod_cpu_now", "its CPU use", lambda p: share(p.pod.cpu_now, p.node.cpu)),
    Feature("pod_memory_now", "its memory use", lambda p: share(p.pod.memory_now, p.node.memory)),
    Feature("pod_cpu_swing", "how that swings", lambda p: share(p.pod.cpu_variance**0.5, p.node.cpu)),
)
POD = Schema("pod", _POD_FEATURES)
_describe_pod = POD.write


class _PooledNetwork(NamedTuple):
    layers: Layers
    described: Singles  # each node's features, and then their sum
    stamps: Longs  # the state of each node when it was described

    def evaluate(self, state: State, row: int, work: Workspace, count: int) -> None:
        _pool_features(state, work, count, self.described, self.stamps)
        forward(self.layers, work.features[: 2 * count], work.values)
        for place in range(2 * count):
            work.values[place] *= len(state.nodes)


class _ShortSightedNetwork(NamedTuple):
    layers: Layers
    pod_columns: Ints

    def evaluate(self, state: State, row: int, work: Workspace, count: int) -> None:
        _replace_look_ahead(state, row, work, count, self.pod_columns)
        forward(self.layers, work.features[: 2 * count], work.values)


def _schema(name: str, *more: Feature[Any]) -> Schema[Any]:
    return Schema(f"{PLACEMENT.kind}/{name}", (*PLACEMENT.version_1, *more), PLACEMENT.added)


class NoDecomposition(Ablation):
    """One value for the mean of all nodes' features."""

    name = AblationName.NO_DECOMPOSITION
    schema = _schema(name)

    def network(self, world: World, layers: Layers, features: Sequence[str]) -> Network:
        nodes = len(world.order)
        described = np.zeros((nodes + 1, len(features)), np.float32)
        return _PooledNetwork(layers, described, np.zeros(nodes, np.int64))


class NoLookAhead(Ablation):
    """A score from the node as it is, and the pod beside it."""

    name = AblationName.NO_LOOK_AHEAD
    schema = _schema(name, *_POD_FEATURES)
    # The node as it is gives no gain to weigh, so it imitates best-fit.
    rule: ClassVar = {"cpu_requested": 1.0, "gpu_free": -1.0}

    def network(self, world: World, layers: Layers, features: Sequence[str]) -> Network:
        return _ShortSightedNetwork(layers, POD.columns(features))


class NoUsage(Ablation):
    """No samples from nodes or pods."""

    name = AblationName.NO_USAGE
    schema = _schema(name)

    def network(self, world: World, layers: Layers, features: Sequence[str]) -> Network:
        world.clock["sees_usage"] = False
        return CompiledNetwork(layers)


ABLATIONS: dict[str, Ablation] = {each.name: each for each in (NoDecomposition(), NoLookAhead(), NoUsage())}


@kernel
def _replace_look_ahead(state: State, row: int, work: Workspace, count: int, pod_columns: Ints) -> None:
    """Each candidate gets zeros for "before", and for "after" the node as it is with the pod's features."""
    for place in range(count):
        before, after = work.features[2 * place], work.features[2 * place + 1]
        for at in range(len(before)):
            before[at], after[at] = 0.0, before[at]
        _describe_pod(
            _Place(state.pods[row], state.nodes[work.nodes[place]], work.slots[place]), pod_columns, after
        )


@kernel
def _pool_features(state: State, work: Workspace, count: int, described: Singles, stamps: Longs) -> None:
    """Replace each candidate's features by the mean of all nodes."""
    nodes, total = len(state.nodes), described[-1]
    total[:] = 0.0
    for index in range(nodes):
        stamp = state.nodes[index].signature + state.demand[0].summarised_at
        if stamps[index] != stamp:
            stamps[index] = stamp
            describe(state.nodes[index], state.demand[0], work.columns, described[index])
        for at in range(len(total)):
            total[at] += described[index, at]
    for place in range(count):
        before, after = work.features[2 * place], work.features[2 * place + 1]
        for at in range(len(total)):
            before[at], after[at] = total[at] / nodes, (total[at] + after[at] - before[at]) / nodes
