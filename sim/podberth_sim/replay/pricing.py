"""What a verdict's prices rest on, and the signs that they are wrong."""

from collections.abc import Iterator

import numpy as np

from podberth_model.cluster.price_file import MONTH
from podberth_model.cluster.price_list import SPOT, PriceList
from podberth_model.cluster.prices import estimate_price
from podberth_model.commands import printable
from podberth_model.compiled import Flags
from podberth_sim.replay.history import History

# Times the estimate in dollars. Rupees and yen stay under it, and a month's price in dollars is far over.
_TOO_DEAR = 250.0
_MOST_NAMED = 3


def priced_by(history: History) -> str:
    paid = history.node_prices > 0
    estimated = np.count_nonzero(paid & ~history.nodes["listed"])
    if not estimated:
        return "Every node has a price of yours."
    if estimated == np.count_nonzero(paid):
        return "No node has a price of yours, so all are estimated from cores, memory and GPUs; see --prices."
    return f"The prices of {estimated:,} nodes are estimated, on the scale of yours."


def _named(history: History, nodes: Flags) -> str:
    records = (history.node_records[row] for row in np.flatnonzero(nodes).tolist())
    names = sorted(
        {f"{(n.instance_type or n.name)[:63]}{' spot' if n.capacity_type == SPOT else ''}" for n in records}
    )
    return ", ".join(names[:_MOST_NAMED]) + (" and others" if len(names) > _MOST_NAMED else "")


def _price_doubts(history: History, prices: PriceList) -> Iterator[str]:
    nodes, listed = history.node_records, history.nodes["listed"]
    real = np.array([node.pod_slots > 0 and not node.virtual for node in nodes])
    matched = any(prices.find(n.instance_type, n.capacity_type, n.region) is not None for n in nodes)
    if prices.rows and not matched:
        yield f"no row of the prices matches any node, whose types are {_named(history, real)}"
    elif prices.rows and (unlisted := real & ~listed).any():
        yield f"the prices have no row for {_named(history, unlisted)}, so those nodes' prices are estimated"
    if (free := real & listed & (history.node_prices == 0)).any():
        yield f"the price of {_named(history, free)} is 0, so moving pods there looks like a saving"
    cards = (n.room.gpus / max(n.slices, 1) + n.accelerators for n in nodes)
    estimates = [
        estimate_price(n.room.cpu, n.room.memory, gpus, n.capacity_type == SPOT)
        for n, gpus in zip(nodes, cards, strict=True)
    ]
    if (dear := real & listed & (history.node_prices > _TOO_DEAR * np.array(estimates))).any():
        yield (
            f"the price of {_named(history, dear)} looks like that of a month and not of an hour; "
            f"unless your currency's unit is that small, figures are {MONTH} times too high"
        )
    yield from (f"ignoring {problem}" for problem in prices.problems[:_MOST_NAMED])
    if len(prices.problems) > _MOST_NAMED:
        yield f"{len(prices.problems) - _MOST_NAMED:,} more rows of the prices are ignored"


def warnings_on(history: History, prices: PriceList) -> list[str]:
    """Return what a reader must know before any figure."""
    return [f"Warning: {printable(each)}." for each in (*_price_doubts(history, prices), *history.warnings)]
