"""What stands in the way of a lower bill under any scheduler, with its hourly cost and its owner."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.node import CARD
from podberth_model.cluster.prices import CORE_PRICE, GIB_PRICE, GPU_PRICE
from podberth_model.cluster.rules import Hold
from podberth_model.compiled import Floats
from podberth_sim.assess.bills import REPACKED
from podberth_sim.assess.forecast import Forecast
from podberth_sim.assess.present import CPU, GPU, MEMORY, SLOTS, Present
from podberth_sim.workloads.lists import GIB

OVERSTATED = 2.0  # times the highest use
DEAR = 1.2  # times the price of the cheapest room
_ESTIMATES = np.array([CORE_PRICE / 1000, GIB_PRICE / GIB, GPU_PRICE / CARD])


class Kind(StrEnum):
    PINNED = "pinned"
    BUDGET = "budget"
    REQUESTS = "requests"
    SELECTOR = "selector"
    IDLE_GPUS = "idle_gpus"
    EMPTY_NODES = "empty_nodes"
    FIXED_NODES = "fixed_nodes"


class Obstacle(NamedTuple):
    kind: Kind
    owner: str
    what: str
    cost: float
    remedy: str = ""  # what would free a pod that is held
    rule: str = ""  # the one that holds it


def _merged(parts: Iterable[Obstacle]) -> list[Obstacle]:
    sums: defaultdict[Obstacle, float] = defaultdict(float)
    for part in parts:
        sums[part._replace(cost=0)] += part.cost
    return [each._replace(cost=cost) for each, cost in sums.items()]


def _unit_prices(present: Present) -> Floats:
    """By node and resource. A node's price is shared out as the estimate of a price would be."""
    worth = _ESTIMATES / np.array([[1, 1, max(node.slices, 1)] for node in present.nodes])
    estimates = (worth * present.room[:, :SLOTS]).sum(axis=1) + [
        GPU_PRICE * n.accelerators for n in present.nodes
    ]
    prices: Floats = worth * (present.prices / np.maximum(estimates, 1e-12))[:, None]
    return prices


def _pinned(forecast: Forecast) -> Iterator[Obstacle]:
    """The owners that hold a node share the price of the room that is left there after repacking."""
    present, placement = forecast.present, forecast.typical(REPACKED).placement
    spare, holders = present.prices * (1 - present.fill(placement)), defaultdict(set)
    for pod, node in zip(placement.pods.tolist(), placement.nodes.tolist(), strict=True):
        hold = present.holds[pod] or (
            Hold("no-room", "would not find a node again") if forecast.unplaced[pod] else None
        )
        if hold and present.work[pod] and present.nodes[node].name not in present.moment.fixed:
            holders[node].add((present.owners[pod], hold))
    for node, held in holders.items():
        for owner, hold in held:
            kind = Kind.BUDGET if hold.rule == "budget" else Kind.PINNED
            yield Obstacle(
                kind, owner, f"A pod {hold.reason}", spare[node] / len(held), hold.remedy, hold.rule
            )
    pools = present.pools
    for name, reason in present.moment.fixed.items():
        row = present.moment.rows[name]
        yield Obstacle(
            Kind.FIXED_NODES, pools[row], f"A node has spare room, and stays because {reason}", spare[row]
        )


def _requests(present: Present) -> Iterator[Obstacle]:
    if present.use is None:
        return
    units = _unit_prices(present)[present.today.nodes]
    for resource, name, unit in ((CPU, "cores", 1000), (MEMORY, "GiB", GIB)):
        asked, peak = present.requests[:, resource], present.use.peak[:, resource]
        for pod in np.flatnonzero(asked > OVERSTATED * peak).tolist():
            what = f"A pod requests {asked[pod] / unit:.3g} {name}, and none used over {peak[pod] / unit:.3g}"
            yield Obstacle(
                Kind.REQUESTS, present.owners[pod], what, (asked[pod] - peak[pod]) * units[pod, resource]
            )


def _selectors(present: Present) -> Iterator[Obstacle]:
    """Compare the cheapest room that a pod may use with the cheapest that the least choosy pods may."""
    units, nodes = _unit_prices(present)[:, :GPU], defaultdict(list)
    rows = np.flatnonzero(present.work & (present.requests[:, GPU] == 0)).tolist()
    for node in np.flatnonzero(present.there & (present.prices > 0)).tolist():
        for pool in present.nodes[node].pools:
            nodes[pool].append(node)
    pools = [present.pods[row].pool for row in rows]
    least = {pool: units[nodes[pool]].min(axis=0) for pool in dict.fromkeys(pools) if nodes[pool]}
    if not least:
        return
    cheapest = np.maximum(least[max(least, key=lambda pool: len(nodes[pool]))], 1e-30)
    for pod, pool in zip(rows, pools, strict=True):
        if pool in least and (times := least[pool][CPU] / cheapest[CPU]) >= DEAR:
            what = f"A pod's selectors allow only room that is {times:.1f} times as dear"
            yield Obstacle(
                Kind.SELECTOR,
                present.owners[pod],
                what,
                present.requests[pod, :GPU] @ (least[pool] - cheapest),
            )


def _idle(present: Present) -> Iterator[Obstacle]:
    today, paid, pools = present.today, present.paid(present.today), present.pools
    idle = present.room[:, GPU] - present.summed(today, present.requests)[:, GPU]
    holders: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for pod in np.flatnonzero((idle[today.nodes] > 0) & present.work).tolist():
        holders[today.nodes[pod]][present.owners[pod]] += 1 + present.requests[pod, GPU]
    for row, owners in holders.items():
        node = present.nodes[row]
        what = f"{idle[row] / CARD:.0f} of {node.room.gpus} GPUs are idle on {node.name}"
        yield Obstacle(
            Kind.IDLE_GPUS,
            owners.most_common(1)[0][0],
            what,
            present.prices[row] * idle[row] / present.room[row, GPU],
        )
    empty = np.flatnonzero(present.there & ~paid & (present.prices > 0)).tolist()
    counts = Counter(pools[row] for row in empty)
    yield from _merged(
        Obstacle(Kind.EMPTY_NODES, pools[row], f"Empty nodes: {counts[pools[row]]:,}", present.prices[row])
        for row in empty
    )


def obstacles_of(forecast: Forecast) -> list[Obstacle]:
    """The dearest come first. Their costs overlap, and so do not add up."""
    present = forecast.present
    found = [*_merged([*_pinned(forecast), *_requests(present), *_selectors(present)]), *_idle(present)]
    return sorted(
        (each._replace(cost=float(each.cost)) for each in found), key=lambda each: (-each.cost, each)
    )
