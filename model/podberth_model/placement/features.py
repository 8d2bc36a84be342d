"""What the network sees of a node. Every feature lies between 0 and 1, whatever the node or cluster size."""

import math
from typing import NamedTuple

from podberth_model.cluster.demand import Demand, block_room
from podberth_model.cluster.node import CARD, HOT_CPU, HOT_MEMORY, Node, is_accelerated
from podberth_model.cluster.prices import MOST_PREMIUM, MOST_RELATIVE
from podberth_model.compiled import Ints, Singles, inlined, kernel
from podberth_model.network.schema import Feature, Schema
from podberth_model.placement.measures import (
    Fit,
    Heat,
    SharedCards,
    Work,
    chance_over,
    excess,
    extended_requested,
    fit_of,
    gpu_scale,
    heat_of,
    share,
    shared_cards_of,
    starved,
    starved_extended,
    staying_work,
    tightness,
    work_of,
)

MOST_OVERLOAD = 7.5  # times the node's size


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
    work: Work
    staying: float  # by `staying_work`
    price: float  # relative, if the node has no GPU
    gpu_price: float  # relative, if it has
    size: float  # relative
    surplus: float  # 1 when cheaper nodes could well hold all the work


@inlined
def _starved(v: View, per_cpu: float, per_memory: float) -> float:
    return v.scale * starved(v.gpu_free, v.cpu_free, v.memory_free, per_cpu, per_memory)


@inlined
def _cards(v: View, cards: float) -> float:
    return max(cards * CARD * v.scale, 0.0)


@inlined
def _at_risk(v: View, level: float, swing: float) -> float:
    return v.heat.pods * chance_over(level, swing, HOT_CPU) if v.demand.metered else 0.0


@inlined
def _used(v: View) -> float:
    return 1.0 if v.node.work_pods > 0 else 0.0


@inlined
def _stays(v: View) -> float:
    return v.price if v.node.work_pods > v.node.outgoing_pods else 0.0


@inlined
def _kept(v: View) -> float:
    return v.price if v.node.stateful_pods > 0 else 0.0


@inlined
def _stuck(v: View) -> float:
    return v.price if v.node.stuck_pods > 0 else 0.0


@inlined
def _lasting(v: View) -> float:
    """The mean share of the pods that will neither end by themselves nor be replaced by a roll-out."""
    return staying_work(v.node, -v.node.passing_cpu, -v.node.passing_memory)


@inlined
def _all_idle(v: View) -> bool:
    """Whether no pod uses the node's GPUs or other accelerators."""
    return v.gpu_free == v.gpu and not (v.node.accelerators > 0 and v.node.extended_requested.any())


@inlined
def _held(v: View) -> float:
    return v.node.gpu_premium / MOST_PREMIUM if _all_idle(v) else 0.0


@inlined
def _unmeasured(v: View) -> float:
    return v.size if v.node.cpu_sample < 0 else 0.0


@inlined
def _assumed_load(v: View) -> float:
    return max(v.node.work_cpu / max(v.node.cpu, 1.0), v.node.work_memory / max(v.node.memory, 1.0))


@inlined
def _overload(v: View) -> float:
    """It is steep, since the harm of one more small pod must come to outweigh the price of another node."""
    load = _assumed_load(v) if v.node.cpu_sample < 0 else max(v.heat.cpu_now, v.heat.memory_now)
    return v.size * share(load - 1.2, MOST_OVERLOAD) ** 2


@inlined
def _exposed(v: View, use: float) -> float:
    return v.size * max(v.heat.pods, min(use, 1.0) / 2) if v.node.work_pods > 0 else 0.0


@inlined
def _cards_taken(v: View) -> float:
    return share(v.gpu - v.gpu_free, v.gpu)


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
_ADDED: tuple[Feature[View], ...] = (
    # The price of a node with no GPU, times one measure or another of how far it is from being empty.
    Feature("cost_in_use", "the price of the node, if it is in use", lambda v: v.price * _used(v)),
    Feature("cost_root", "the price of a lightly loaded node", lambda v: v.price * math.sqrt(v.work.mean)),
    Feature(
        "cost_root_most", "the price of a lightly loaded node", lambda v: v.price * math.sqrt(v.work.most)
    ),
    Feature("cost_cpu", "the price of the CPU taken", lambda v: v.price * v.work.cpu),
    Feature("cost_memory", "the price of the memory taken", lambda v: v.price * v.work.memory),
    Feature("cost_most", "the price of the scarcer resource taken", lambda v: v.price * v.work.most),
    Feature("cost_packed", "how tightly paid room is packed", lambda v: v.price * v.work.mean**2),
    Feature(
        "cost_lopsided",
        "the price of room that an uneven load wastes",
        lambda v: v.price * (v.work.cpu - v.work.memory) ** 2,
    ),
    Feature(
        "cost_pods",
        "the price of a node with few pods",
        lambda v: v.price * v.node.work_pods / (v.node.work_pods + 3),
    ),
    Feature(
        "cost_surplus",
        "the use of a node that cheaper ones could replace",
        lambda v: v.price * v.surplus * _used(v),
    ),
    Feature(
        "cost_surplus_root",
        "the use of a node that cheaper ones could replace",
        lambda v: v.price * v.surplus * math.sqrt(v.work.mean),
    ),
    Feature("cost_staying", "the price of a node that stays in use after the roll-outs", lambda v: _stays(v)),
    Feature(
        "cost_staying_root",
        "the price of a node that the roll-outs will leave lightly loaded",
        lambda v: v.price * math.sqrt(v.staying),
    ),
    Feature(
        "cost_staying_packed",
        "how tightly paid room is packed after the roll-outs",
        lambda v: v.price * v.staying**2,
    ),
    Feature(
        "cost_staying_surplus",
        "the use of a node that cheaper ones could replace",
        lambda v: v.surplus * _stays(v),
    ),
    Feature("cost_kept", "the price of a node that a StatefulSet keeps", lambda v: _kept(v)),
    Feature(
        "cost_kept_root",
        "the load of a node that a StatefulSet keeps",
        lambda v: _kept(v) * math.sqrt(v.work.mean),
    ),
    Feature(
        "cost_metered",
        "the price of the node, if it is in use",
        lambda v: v.price * v.demand.metered * _used(v),
    ),
    Feature(
        "cost_metered_root",
        "the price of a lightly loaded node",
        lambda v: v.price * v.demand.metered * math.sqrt(v.work.mean),
    ),
    Feature("room_taken", "room taken, whatever its price", lambda v: v.size * v.work.mean),
    Feature(
        "cheaper_room",
        "room on nodes that ask less for it",
        lambda v: v.node.cheaper_room / (1 + v.node.cheaper_room),
    ),
    Feature("outgoing", "the load that a roll-out is replacing", lambda v: max(v.work.mean - v.staying, 0.0)),
    Feature("load", "the load of the node", lambda v: math.sqrt(v.work.mean)),
    Feature(
        "relative_price",
        "the price of the node",
        lambda v: v.node.relative_price / (1 + v.node.relative_price),
    ),
    Feature(
        "relative_size", "the size of the node", lambda v: v.node.relative_size / (1 + v.node.relative_size)
    ),
    # GPU nodes.
    Feature("has_gpus", "the node has GPUs", lambda v: is_accelerated(v.node)),
    Feature("gpus_in_use", "a GPU node is in use", lambda v: _used(v) if is_accelerated(v.node) else 0.0),
    Feature("gpus_used_up", "all of the node's GPUs are in use", lambda v: v.gpu > 0 and v.gpu_free == 0),
    Feature(
        "cost_gpus_in_use", "the price of the GPU node, if it is in use", lambda v: v.gpu_price * _used(v)
    ),
    Feature("cost_gpus", "the price of the GPUs taken", lambda v: v.gpu_price * math.sqrt(_cards_taken(v))),
    Feature(
        "gpus_held",
        "a GPU node is kept in use by pods with no GPU",
        lambda v: _used(v) if is_accelerated(v.node) and _all_idle(v) else 0.0,
    ),
    Feature("held_cost", "the price of idle GPUs that other pods keep", lambda v: _held(v) * _used(v)),
    Feature(
        "held_cost_root",
        "the price of idle GPUs that other pods keep",
        lambda v: _held(v) * math.sqrt(v.work.mean),
    ),
    Feature(
        "gpus_cpu_taken", "CPU taken on a GPU node", lambda v: v.work.cpu if is_accelerated(v.node) else 0.0
    ),
    Feature(
        "gpus_together",
        "room for a pod that needs all of the node's GPUs",
        lambda v: (v.gpu_free == v.gpu and v.work.most <= 0.25) * (v.gpu * v.scale) ** 2,
    ),
    Feature(
        "cpu_left_over",
        "CPU that recent pods would leave over",
        lambda v: share(v.cpu_free - v.fit.cpu_taken, v.node.cpu),
    ),
    Feature(
        "memory_left_over",
        "memory that recent pods would leave over",
        lambda v: share(v.memory_free - v.fit.memory_taken, v.node.memory),
    ),
    # Heat, weighted by the size of the node. These go on rising long after the node is hot.
    Feature(
        "sized_risk",
        "pods at risk of a hot node",
        lambda v: v.size * v.heat.pods * (v.heat.hot_soon + v.heat.hot_later) / 2,
    ),
    Feature(
        "sized_risk_memory",
        "pods at risk of a node short of memory",
        lambda v: v.size * v.heat.pods * v.heat.short_of_memory,
    ),
    Feature(
        "excess_cpu",
        "CPU use near or past the limit",
        lambda v: v.size * excess(max(v.heat.cpu_now, v.heat.cpu_mean), HOT_CPU - 0.1),
    ),
    Feature(
        "excess_memory",
        "memory use near or past the limit",
        lambda v: v.size * excess(v.heat.memory_now, HOT_MEMORY - 0.1),
    ),
    Feature(
        "excess_unmeasured",
        "more pods than an unmeasured node has room for",
        lambda v: _unmeasured(v) * excess(_assumed_load(v), 0.95),
    ),
    Feature(
        "unrequested",
        "pods with no requests on an unmeasured node",
        lambda v: (
            _unmeasured(v)
            * excess(
                2 * (v.node.work_cpu + v.node.daemon_cpu - v.node.cpu_requested) / max(v.node.cpu, 1.0), 0.0
            )
        ),
    ),
    Feature("overload", "a load far past the size of the node", lambda v: _overload(v)),
    # What will become of the node beside an autoscaler.
    Feature("cost_stuck", "the price of a node that cannot be drained", lambda v: _stuck(v)),
    Feature(
        "cost_stuck_root",
        "the load of a node that cannot be drained",
        lambda v: _stuck(v) * math.sqrt(v.staying),
    ),
    Feature(
        "cost_lasting",
        "the price of a node that stays in use after its Jobs",
        lambda v: v.price if v.node.work_pods > v.node.passing_pods else 0.0,
    ),
    Feature(
        "cost_lasting_root",
        "the price of a node that its Jobs will leave lightly loaded",
        lambda v: v.price * math.sqrt(_lasting(v)),
    ),
    # As `sized_risk`, but a node counts as full when its pods use it all, however little they request.
    Feature(
        "sized_heat",
        "work at risk of a hot node",
        lambda v: _exposed(v, v.heat.cpu_now) * (v.heat.hot_soon + v.heat.hot_later) / 2,
    ),
    Feature(
        "sized_heat_memory",
        "work at risk of a node short of memory",
        lambda v: _exposed(v, v.heat.memory_now) * v.heat.short_of_memory,
    ),
    Feature(
        "excess_unrequested",
        "more pods with no requests than an unmeasured node has room for",
        lambda v: _unmeasured(v) * excess(_assumed_load(v), max(v.cpu_share, v.memory_share, 0.95)),
    ),
)
# New models omit these.
RETIRED = frozenset(
    # These measure a node against the cluster's largest, which misleads on mixed pools.
    {"size", "size_in_use", "cpu_free", "cpu_stranded", "memory_stranded", "largest_empty", "room_together"}
    | {"block_free", "last_block_free", "half_blocks_free", "quarter_blocks_free"}
    # These mislead where requests are far under use, or where honest ones fill a node.
    | {"sized_risk", "sized_risk_memory", "excess_unmeasured"}
)
# These are 0 in a cluster that reports no usage.
NEED_USAGE = frozenset(
    {"metered", "metered_in_use", "metered_packed", "cost_metered", "cost_metered_root"}
    | {"cpu_now", "cpu_now_squared", "cpu_mean", "cpu_swing", "cpu_peak", "excess_cpu", "excess_memory"}
    | {"memory_now", "memory_now_squared", "memory_swing", "sized_risk", "sized_risk_memory"}
    | {"sized_heat", "sized_heat_memory"}
    | {"risk", "risk_soon", "risk_later", "risk_memory", "risk_together", "risk_peak", "risk_surprise"}
)

PLACEMENT = Schema("placement", _VERSION_1, _ADDED)
_write = PLACEMENT.write


@kernel
def describe(node: Node, demand: Demand, columns: Ints, row: Singles) -> None:
    """Write the node's features into a row of network input. `columns` are from `PLACEMENT.columns`."""
    relative = node.relative_price / MOST_RELATIVE
    price, gpu_price = (0.0, relative) if is_accelerated(node) else (relative, 0.0)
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
        work=work_of(node, 0.0, 0.0, 0),
        staying=staying_work(node, 0.0, 0.0),
        price=price,
        gpu_price=gpu_price,
        size=node.relative_size / MOST_RELATIVE,
        surplus=min(node.cheaper_room / 1.5, 1.0) ** 2,
    )
    _write(view, columns, row)
