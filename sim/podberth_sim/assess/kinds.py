"""Which further kinds of node would lower the bill, if the pools had them."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from podberth_model.cluster.facts import Autoscaler, Node
from podberth_model.cluster.offers import offers_of
from podberth_model.cluster.price_list import SPOT, Size
from podberth_model.cluster.prices import estimate_price
from podberth_model.plan.plan import Plan
from podberth_sim.assess.present import CPU, MEMORY, Present, pool_name
from podberth_sim.workloads.lists import GIB

MOST_SIZES = 6  # for each pool
ALLOCATABLE = 0.95, 0.87  # of a machine's CPU and memory
# AWS's, Google Cloud's and Azure's names.
_ARM = re.compile(r"[a-z]+\d+g[a-z]*\..*|a1\..*|(t2a|c4a|n4a)-.*|standard_[a-z]+\d+[a-z]*p[a-z]*_v\d+", re.I)
_BURSTS = re.compile(r"t\d.*\..*|e2-(micro|small|medium)|(f1|g1)-.*|standard_b.*|.*-flex\..*", re.I)


class Further(NamedTuple):
    """The bill of a plan that may also start kinds which the cluster lacks."""

    cost: float
    nodes: dict[str, int]  # those that it starts, by pool and kind
    estimated: bool  # the kinds are shapes, and not a cloud's own


def _shapes(like: Node) -> Iterator[Size]:
    cores = 2 ** round(np.log2(max(like.room.cpu / 1000, 2)))
    for times, gib_a_core in product((0.5, 1, 2), (2, 4, 8)):
        size = times * cores, times * cores * gib_a_core
        if times != 1 or abs(np.log2(size[1] * GIB / max(like.room.memory, 1))) > 0.5:
            yield Size(f"{size[0]:g} cores, {size[1]:g} GiB", *size)


def _like(present: Present, like: Node, price: float) -> Iterator[Node]:
    """Yield the kinds that could join this one's pool."""
    prices, had = present.price_list, {node.instance_type.lower() for node in present.nodes}
    spot, room = like.capacity_type == SPOT, like.room
    # The estimates take the scale of this kind's own price.
    scale = price / max(estimate_price(room.cpu, room.memory, 0, spot), 1e-9)
    for size in prices.sizes or _shapes(like):
        cpu, memory = round(ALLOCATABLE[0] * size.cores * 1000), round(ALLOCATABLE[1] * size.gib * GIB)
        hourly: float | None = scale * estimate_price(cpu, memory, 0, spot)
        if prices.sizes:
            suits = bool(_ARM.fullmatch(size.name)) == (like.architecture == "arm64")
            hourly = (
                prices.of_kind(size.name, like.capacity_type, like.region, None).hourly if suits else None
            )
        if hourly and size.name.lower() not in had and not _BURSTS.fullmatch(size.name):
            sized = replace(room, cpu=cpu, memory=memory)
            # A plan starts only what some autoscaler manages, and this one is a mere thought.
            managed = like.autoscaler or Autoscaler.CLUSTER_AUTOSCALER
            yield replace(like, instance_type=size.name, room=sized, price=hourly, autoscaler=managed)


def templates(present: Present) -> list[Node]:
    """Return the sizes in which the work would cost the least, for each pool of plain nodes and each zone."""
    plain = (n for n in present.moment.nodes if not (n.kept or n.virtual or n.room.gpus or n.accelerators))
    cpu, memory = present.requests[present.work][:, [CPU, MEMORY]].sum(axis=0)
    found: dict[tuple[str, ...], list[Node]] = {}
    for like, names in sorted(offers_of(plain), key=lambda offer: -len(offer.nodes)):
        if (key := (like.node_pool, like.capacity_type, like.zone)) not in found:
            overhead = present.summed(present.today, present.requests * ~present.work[:, None])
            row = present.moment.rows[names[0]]

            def cost(node: Node, taken: tuple[float, ...] = tuple(overhead[row])) -> float:
                room = max(node.room.cpu - taken[CPU], 1), max(node.room.memory - taken[MEMORY], 1)
                return float((node.price or 0) * (max(cpu / room[0], memory / room[1]) + 1))

            found[key] = sorted(_like(present, like, present.prices[row]), key=cost)[:MOST_SIZES]
    return [node for nodes in found.values() for node in nodes]


def further(present: Present, plan: Plan) -> Further:
    had = set(present.pools)
    started = Counter(name for each in plan.started_nodes if (name := pool_name(each.node)) not in had)
    return Further(plan.cost_after, dict(started.most_common()), not present.price_list.sizes)
