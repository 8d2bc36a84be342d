"""The figures of an assessment, and the verdict that follows from them alone."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from podberth_sim.assess.forecast import FREE, PLACED, REPACKED, TODAY, Forecast
from podberth_sim.assess.obstacles import node_pools

WORTHWHILE = 0.02  # of today's bill. Less is no reason for a second scheduler.
MONTH = 730  # hours


@dataclass(frozen=True, kw_only=True)
class Bill:
    """Means over the seeds. Costs are for an hour, and rounded as they are shown."""

    cost: float
    lowest: float
    highest: float
    nodes_in_use: float
    hot_nodes: float | None  # None without usage
    evictions: float
    measured: bool


def money(amount: float) -> str:
    return f"{amount:,.2f}"


def count(number: float) -> str:
    return f"{number:,.1f}".removesuffix(".0")


def bills_of(forecast: Forecast) -> dict[str, Bill]:
    present, bills = forecast.present, {}
    for option, runs in forecast.runs.items():
        costs = forecast.costs(option)
        counts = [
            (run.paid.sum() + len(run.started), present.hot(run.placement).sum(), run.evictions)
            for run in runs
        ]
        nodes, hot, evictions = np.mean(counts, axis=0).round(1).tolist()
        bills[option] = Bill(
            cost=round(float(costs.mean()), 2),
            lowest=round(float(costs.min()), 2),
            highest=round(float(costs.max()), 2),
            nodes_in_use=nodes,
            hot_nodes=hot if present.use else None,
            evictions=round(evictions),
            measured=option == TODAY,
        )
    return bills


def saving(bills: dict[str, Bill], option: str) -> float:
    """Return what the option saves in an hour, beside the cheaper of the two that need no Podberth."""
    return round(min(bills[TODAY].cost, bills[FREE].cost) - bills[option].cost, 2)


def is_worthwhile(bills: dict[str, Bill], *options: str) -> bool:
    best = max(saving(bills, option) for option in options or (PLACED, REPACKED))
    return best > 0 and best >= WORTHWHILE * bills[TODAY].cost


def verdict(bills: dict[str, Bill]) -> str:
    today, free, placed, repacked = (bills[option] for option in (TODAY, FREE, PLACED, REPACKED))
    best = REPACKED if repacked.cost < placed.cost else PLACED
    rival, beside = (free, "MostAllocated") if free.cost < today.cost else (today, "today")
    text = [
        "Podberth is worth a trial." if is_worthwhile(bills) else "Podberth is not worth installing here.",
        f"The nodes cost {money(today.cost)} an hour.",
        f"After the next roll-outs they would cost {money(free.cost)} with MostAllocated, which is free,",
        f"and {money(placed.cost)} with Podberth.",
    ]
    if best == REPACKED:
        text.append(
            f"Repacking would bring it to {money(repacked.cost)}, for {repacked.evictions:,} evictions."
        )
    if (saved := saving(bills, best)) > 0:
        text.append(
            f"So Podberth saves {money(saved)} an hour, or {MONTH * saved:,.0f} a month, beside {beside}."
        )
    if is_worthwhile(bills) and not is_worthwhile(bills, PLACED):
        text.append("Without repacking, it is not worth it.")
    if rival.hot_nodes is None or (hot := bills[best].hot_nodes) is None:
        text.append("There is no usage, so nothing shows whether tighter packing would make nodes hot.")
    elif hot != rival.hot_nodes:
        text.append(f"It would leave {count(hot)} nodes hot, against {count(rival.hot_nodes)} for {beside}.")
    return " ".join(text)


def bill_by_pool(forecast: Forecast) -> list[dict[str, Any]]:
    """The dearest pool comes first."""
    present = forecast.present
    names, pool_of, counts = np.unique(node_pools(present), return_inverse=True, return_counts=True)
    costs = {
        option: np.bincount(pool_of, present.prices * np.mean([run.paid for run in runs], axis=0))
        for option, runs in forecast.runs.items()
    }
    for each in forecast.plan.started_nodes:
        costs[REPACKED][pool_of[present.moment.rows[each.like]]] += each.hourly_cost
    return [
        {
            "pool": str(names[pool]),
            "nodes": int(counts[pool]),
            "gpus": int(present.moment.state.nodes["gpus"][pool_of == pool].sum()),
            "cost": {option: round(float(cost[pool]), 4) for option, cost in costs.items()},
        }
        for pool in np.argsort(-costs[TODAY], kind="stable")
    ]


def figures_of(forecast: Forecast, bills: dict[str, Bill]) -> dict[str, Any]:
    return {
        "verdict": verdict(bills),
        "worth_installing": is_worthwhile(bills),
        "bills": {option: asdict(bill) for option, bill in bills.items()},
        "bound": round(forecast.bound, 2),
        "pools": bill_by_pool(forecast),
        "plan": forecast.plan.as_json(),
    }
