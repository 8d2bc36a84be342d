"""An assessment's pictures: the nodes before and after, and the cost over time."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from podberth_model.commands import printable
from podberth_sim.assess.assessment import Assessment
from podberth_sim.assess.bills import FREE, PLACED, REPACKED, TODAY, best
from podberth_sim.assess.forecast import Forecast
from podberth_sim.assess.present import MOMENT
from podberth_sim.replay.history import History
from podberth_sim.replay.ledger import cost_at, moments
from podberth_sim.report.charts import Series, chart
from podberth_sim.report.figures import money
from podberth_sim.report.page import Bar, NodeBox, Section
from podberth_sim.workloads.timelines import HOUR

NAMES = {TODAY: "Today", FREE: "MostAllocated", PLACED: "Podberth", REPACKED: "Podberth, repacked"}
MOST_POOLS = 12


def nodes_picture(found: Assessment) -> Section:
    present, option = found.present, best(found.bills, found.present.autoscaler)
    runs = {"Before": found.forecast.typical(TODAY), "After": found.forecast.typical(option)}
    members: defaultdict[str, list[int]] = defaultdict(list)
    for row in np.flatnonzero(np.any([run.paid for run in runs.values()], axis=0)).tolist():
        members[present.pools[row]].append(row)

    def dearest(rows: list[int]) -> float:
        return max(float(present.prices[rows] @ run.paid[rows]) for run in runs.values())

    pools = sorted(members.items(), key=lambda pool: -dearest(pool[1]))
    if len(pools) > MOST_POOLS:
        pools[MOST_POOLS - 1 :] = [
            ("Other pools", [row for _, rows in pools[MOST_POOLS - 1 :] for row in rows])
        ]
    longest, bars = max([1e-9, *(dearest(rows) for _, rows in pools)]), defaultdict[str, list[Bar]](list)
    for label, (placement, paid, *_) in runs.items():
        fill, hot, prices = present.fill(placement), present.hot(placement), present.prices
        for pool, rows in pools:
            kept = sorted((row for row in rows if paid[row]), key=lambda row: -fill[row])
            boxes = [
                NodeBox(
                    f"{printable(present.nodes[row].name)}: {money(prices[row])} an hour",
                    prices[row] / longest,
                    fill[row],
                    hot[row],
                )
                for row in kept
            ]
            bars[printable(pool)].append(
                Bar(label, boxes, f"{len(kept):,} for {money(prices[kept].sum())} an hour")
            )
    after = (
        "the plan that Podberth would carry out today"
        if option == REPACKED
        else "the next roll-outs under Podberth"
    )
    text = (
        f"These are today's nodes, and those after {after}. Each box is a node, as wide as its price and "
        "filled as far as its room is requested. A red one is hot."
    )
    return Section("The nodes before and after", text, bars=bars)


def _recorded_cost(history: History) -> Section:
    times = moments(history, 0, history.seconds, 600)
    costs = cost_at(history, times)
    line = Series(NAMES[TODAY], (times / HOUR).tolist(), costs.tolist(), stressed=True)
    drawing = chart(
        [line], x_label="Hours since the history began", y_label="Cost of an hour", from_zero=True
    )
    text = f"The nodes that were there cost {money(costs.mean())} an hour on average."
    return Section("Cost over time, measured", text, chart=drawing)


def _modelled_cost(forecast: Forecast) -> Section:
    lines = []
    for option in (each for each in (FREE, PLACED) if each in forecast.runs):
        hours, costs = np.mean([run.costs for run in forecast.runs[option] if run.costs is not None], axis=0)
        lines.append(Series(NAMES[option], hours.tolist(), costs.tolist()))
    lines.append(
        Series(NAMES[REPACKED], lines[0].x, [forecast.plan.cost_after] * len(lines[0].x), stressed=True)
    )
    text = "Deployments roll out at 0.5, scale out at 1.5 and in at 2.5, and roll at 3.5. Repacking is at 0."
    drawing = chart(lines, x_label="Hours", y_label="Cost of an hour", from_zero=True)
    return Section("Cost over time, modelled", text, chart=drawing)


def cost_charts(found: Assessment) -> Iterator[Section]:
    history = found.present.history
    if week := found.week:
        names = NAMES | {TODAY: "As recorded", REPACKED: "Podberth"}
        lines = [
            Series(names[option], week.days_in.tolist(), costs.tolist(), stressed=option == REPACKED)
            for option, costs in week.costs.items()
        ]
        yield Section(
            "Cost over time", chart=chart(lines, x_label="Days", y_label="Cost of an hour", from_zero=True)
        )
        return
    if not history.snapshot and history.seconds > MOMENT:
        yield _recorded_cost(history)
    yield _modelled_cost(found.forecast)
