"""What the network sees of a node. Every feature lies between 0 and 1, whatever the node or cluster size."""

import math
from typing import NamedTuple

from podberth_model.compiled import Ints, Singles, inlined, kernel
from podberth_model.network.schema import Feature, Schema
from podberth_model.placement.demand import Demand, block_room
from podberth_model.placement.measures import (
    Fit,
    Heat,
    SharedCards,
    chance_over,
    extended_requested,
    fit_of,
    gpu_scale,
    heat_of,
    share,
    shared_cards_of,
    starved,
    starved_extended,
    tightness,
)
from podberth_model.placement.node import CARD, HOT_CPU, Node


class View(NamedTuple):
    """A node, with what several formulas need worked out once."""

    node: Node
    demand: Demand
    cpu_share: float  # requested
    memory_share: float
    cpu_free: float
    memory_free: float
    gpu: float
    gpu_free: float
    scale: float  # by `gpu_scale`
    blocks: float  # by `block_room`
    fit: Fit
    shared: SharedCards
    heat: Heat


@inlined
def _starved(v: View, per_cpu: float, per_memory: float) -> float:
    return v.scale * starved(v.gpu_free, v.cpu_free, v.memory_free, per_cpu, per_memory)


@inlined
def _cards(v: View, cards: float) -> float:
    return max(cards * CARD * v.scale, 0.0)


@inlined
def _at_risk(v: View, level: float, swing: float) -> float:
    return v.heat.pods * chance_over(level, swing, HOT_CPU) if v.demand.metered else 0.0


_VERSION_1: tuple[Feature[View], ...] = (
    # Requests.
    Feature("in_use", "the node is in use", lambda v: v.node.work_pods > 0),
    Feature(
        "size_in_use",
        "the size of the node, if it is in use",
        lambda v: (
            (v.node.work_pods > 0)
            * max(share(v.node.cpu, v.demand.node_cpu), share(v.gpu, v.demand.node_gpu))
        ),
    ),
    Feature("cpu_requested", "CPU requested", lambda v: v.cpu_share),
    Feature("memory_requested", "memory requested", lambda v: v.memory_share),
    Feature("cpu_packed", "how tightly CPU is packed", lambda v: v.cpu_share**2),
    Feature("memory_packed", "how tightly memory is packed", lambda v: v.memory_share**2),
    Feature(
        "gpu_packed",
        "how tightly GPUs are packed",
        lambda v: share(v.gpu - v.gpu_free, v.gpu) ** 2 * v.gpu * v.scale,
    ),
    Feature("slots_taken", "pod slots taken", lambda v: share(v.node.pods, v.node.pod_slots)),
    Feature(
        "extended_requested", "extended resources requested", lambda v: extended_requested(v.node, v.demand)
    ),
    Feature(
        "lopsided", "the gap between CPU and memory requested", lambda v: (v.cpu_share - v.memory_share) ** 2
    ),
    Feature(
        "cells_lopsided",
        "the gap between the NUMA cells",
        lambda v: (
            (v.node.cells > 1) * share(2 * abs(v.node.cpu_requested - 2 * v.node.second_cpu), v.node.cpu)
        ),
    ),
    Feature("cpu_free", "free CPU, beside the largest node", lambda v: share(v.cpu_free, v.demand.node_cpu)),
    Feature("gpu_free", "free GPUs", lambda v: v.gpu_free * v.scale),
    Feature("idle_cards", "idle GPUs", lambda v: max(v.node.idle_cards, 0) * CARD * v.scale),
    Feature(
        "largest_empty",
        "one of the largest nodes is empty",
        lambda v: v.blocks >= 1 and v.node.work_pods == 0,
    ),
    Feature("block_free", "room for a pod nearly as large as any node", lambda v: v.blocks >= 1),
    Feature(
        "last_block_free",
        "the last room for a pod nearly as large as any node",
        lambda v: (v.blocks >= 1) * 3 / (3 + v.demand.free_blocks),
    ),
    Feature(
        "half_blocks_free",
        "room for pods of nearly half the largest node",
        lambda v: math.floor(2 * v.blocks) / 2,
    ),
    Feature(
        "quarter_blocks_free",
        "room for pods of a fifth of the largest node",
        lambda v: math.floor(4 * v.blocks) / 5,
    ),
    Feature("room_together", "free room that is in one piece", lambda v: (v.blocks / 1.25) ** 2),
    # Fit to recent demand.
    Feature("pods_fit", "the share of recent pods that still fit", lambda v: min(v.fit.by_count, 1.0)),
    Feature("volume_fits", "the share of recent demand that still fits", lambda v: min(v.fit.by_size, 1.0)),
    Feature("large_fits", "room for a rare large pod", lambda v: min(v.fit.by_bulk, 1.0)),
    Feature(
        "short_fits", "room for a pod that few nodes can still take", lambda v: min(v.fit.by_shortage, 1.0)
    ),
    Feature(
        "short_room", "room for shapes that the cluster is short of", lambda v: min(v.fit.short_copies, 1.0)
    ),
    Feature(
        "cpu_stranded",
        "CPU that recent pods would leave over",
        lambda v: share(v.cpu_free - v.fit.cpu_taken, v.demand.node_cpu),
    ),
    Feature(
        "memory_stranded",
        "memory that recent pods would leave over",
        lambda v: share(v.memory_free - v.fit.memory_taken, v.demand.node_memory),
    ),
    Feature(
        "gpu_unfit",
        "free GPUs that recent GPU pods cannot get",
        lambda v: share(v.fit.gpu_unfit * v.gpu_free * v.scale, 1.0),
    ),
    Feature(
        "gpu_stranded",
        "GPUs that recent pods would leave over",
        lambda v: share(v.fit.gpu_left * v.scale, 1.0),
    ),
    # Devices.
    Feature(
        "gpu_starved",
        "devices short of CPU or memory for a typical pod",
        lambda v: min(
            _starved(v, v.demand.gpu_per_cpu, v.demand.gpu_per_memory)
            + starved_extended(v.node, v.demand, v.cpu_free, v.memory_free),
            1.0,
        ),
    ),
    Feature(
        "gpu_starved_lean",
        "GPUs short of CPU or memory even for a lean pod",
        lambda v: _starved(v, v.demand.lean_gpu_per_cpu, v.demand.lean_gpu_per_memory),
    ),
    Feature(
        "gpu_tight",
        "how little CPU is left for each free GPU",
        lambda v: v.scale * tightness(v.demand, v.gpu_free, v.cpu_free),
    ),
    Feature(
        "gpu_scarce",
        "free GPUs of a model that pods insist on",
        lambda v: v.scale * v.gpu_free * v.demand.scarcity[v.node.card_model],
    ),
    Feature("shared_cards", "partly used GPUs", lambda v: _cards(v, v.shared.cards)),
    Feature("card_room", "large free parts of shared GPUs", lambda v: _cards(v, v.shared.room_squared)),
    Feature("card_unfit", "parts of GPUs too small for recent pods", lambda v: _cards(v, v.shared.unfit)),
    Feature(
        "card_waste_soon",
        "parts of GPUs that will not be filled soon",
        lambda v: _cards(v, v.shared.waste_soon),
    ),
    Feature(
        "card_waste_ever", "parts of GPUs that will never be filled", lambda v: _cards(v, v.shared.waste_ever)
    ),
    # Usage, all 0 in a cluster that reports none. Use is halved, so that over 100% still counts as worse.
    Feature("metered_in_use", "the node is in use", lambda v: v.demand.metered and v.node.work_pods > 0),
    Feature(
        "metered_packed",
        "how tightly requests are packed",
        lambda v: v.demand.metered * max(v.cpu_share, v.memory_share) ** 2,
    ),
    Feature("cpu_now", "CPU use", lambda v: min(v.heat.cpu_now / 2, 1.0)),
    Feature("cpu_now_squared", "high CPU use", lambda v: min(v.heat.cpu_now / 2, 1.0) ** 2),
    Feature("cpu_mean", "usual CPU use", lambda v: min(v.heat.cpu_mean / 2, 1.0)),
    Feature("cpu_swing", "how much CPU use swings", lambda v: min(v.heat.cpu_swing, 1.0)),
    Feature("memory_now", "memory use", lambda v: min(v.heat.memory_now / 2, 1.0)),
    Feature("memory_now_squared", "high memory use", lambda v: min(v.heat.memory_now / 2, 1.0) ** 2),
    Feature("memory_swing", "how much memory use swings", lambda v: min(v.heat.memory_swing, 1.0)),
    Feature("risk_soon", "pods at risk of a hot node soon", lambda v: v.heat.pods * v.heat.hot_soon),
    Feature("risk_later", "pods at risk of a hot node later", lambda v: v.heat.pods * v.heat.hot_later),
    Feature(
        "risk_memory",
        "pods at risk of a node short of memory",
        lambda v: v.heat.pods * v.heat.short_of_memory,
    ),
    Feature(
        "risk_together",
        "pods at risk if their neighbours all rise together",
        lambda v: _at_risk(v, v.heat.cpu_mean, v.node.cpu_deviation / max(v.node.cpu, 1.0) + 0.03),
    ),
    Feature(
        "risk_peak",
        "pods at risk if their neighbours all peak together",
        lambda v: _at_risk(v, v.node.cpu_peak / max(v.node.cpu, 1.0), 0.15),
    ),
    Feature(
        "risk_surprise",
        "pods at risk if one large, quiet neighbour wakes up",
        lambda v: _at_risk(v, v.heat.cpu_mean, 1.5 * math.sqrt(v.node.lumps) / max(v.node.cpu, 1.0) + 0.03),
    ),
    Feature(
        "cpu_peak",
        "CPU use if all pods peak together",
        lambda v: v.demand.metered * share(v.node.cpu_peak, 4 * max(v.node.cpu, 1.0)),
    ),
    Feature(
        "risk",
        "the chance that the node runs hot",
        lambda v: 1 - (1 - (v.heat.hot_soon + v.heat.hot_later) / 2) * (1 - v.heat.short_of_memory),
    ),
    # The node's place in the cluster.
    Feature("size", "the size of the node", lambda v: share(v.node.cpu, v.demand.node_cpu)),
    Feature("cluster_fill", "how full the cluster is", lambda v: v.demand.fill),
    Feature("cpu_pressure", "how short the cluster is of CPU for its GPUs", lambda v: v.demand.cpu_pressure),
    Feature("metered", "usage is measured", lambda v: v.demand.metered),
)
# New features go here.
_ADDED: tuple[Feature[View], ...] = ()

PLACEMENT = Schema("placement", _VERSION_1, _ADDED)
_write = PLACEMENT.write


@kernel
def describe(node: Node, demand: Demand, columns: Ints, row: Singles) -> None:
    """Write the node's features into a row of network input. `columns` are from `PLACEMENT.columns`."""
    view = View(
        node=node,
        demand=demand,
        cpu_share=share(node.cpu_requested, node.cpu),
        memory_share=share(node.memory_requested, node.memory),
        cpu_free=max(node.cpu - node.cpu_requested, 0.0),
        memory_free=max(node.memory - node.memory_requested, 0.0),
        gpu=float(node.gpus * CARD),
        gpu_free=float(node.gpu_free),
        scale=gpu_scale(node),
        blocks=block_room(demand, node, 0.0, 0.0, 0, 0.0),
        fit=fit_of(node, demand),
        shared=shared_cards_of(node, demand),
        heat=heat_of(node, demand),
    )
    _write(view, columns, row)
