"""An assessment as the parts of a page: the verdict, the nodes, cost over time, and then the method."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from podberth_model.commands import printable
from podberth_sim.assess.forecast import FREE, PLACED, REPACKED, TODAY, Forecast
from podberth_sim.assess.obstacles import Kind, Obstacle
from podberth_sim.assess.present import MOMENT
from podberth_sim.assess.roll_outs import CHECKS
from podberth_sim.assess.verdict import MONTH, Bill, bill_by_pool, count, money, saving, verdict
from podberth_sim.placement.episode import Kind as Event
from podberth_sim.placement.policies import Policy
from podberth_sim.placement.world import Total
from podberth_sim.replay.history import History
from podberth_sim.replay.play import play
from podberth_sim.replay.summary import priced_by
from podberth_sim.replay.window import Window, episode_of
from podberth_sim.report.charts import Series, chart
from podberth_sim.report.page import NodeBox, Section
from podberth_sim.workloads.timelines import HOUR

NAMES = {TODAY: "Today", FREE: "MostAllocated", PLACED: "Podberth", REPACKED: "Podberth, repacked"}
MOST_POOLS, MOST_OF_A_KIND = 20, 5


def _bills(forecast: Forecast, bills: dict[str, Bill]) -> Section:
    rows = [
        [
            f"{NAMES[option]} ({'measured' if bill.measured else 'modelled'})",
            money(bill.cost),
            money(saving(bills, option)) if option in (PLACED, REPACKED) else "",
            f"{MONTH * saving(bills, option):,.0f}" if option in (PLACED, REPACKED) else "",
            count(bill.nodes_in_use),
            "unknown" if bill.hot_nodes is None else count(bill.hot_nodes),
            f"{bill.evictions:,}",
        ]
        for option, bill in bills.items()
    ]
    rows.append(["The least possible (modelled)", money(forecast.bound), *[""] * 5])
    header = ["", "An hour", "Saved an hour", "Saved a month", "Nodes in use", "Hot nodes", "Evictions"]
    return Section("Verdict", verdict(bills), header, rows)


def _pools(forecast: Forecast) -> Section:
    pools = bill_by_pool(forecast)
    groups = [(each["pool"], [each]) for each in pools[:MOST_POOLS]]
    if len(pools) > MOST_POOLS:
        groups.append(("Other pools", pools[MOST_POOLS:]))
    if 0 < len(plain := [each for each in pools if not each["gpus"]]) < len(pools):
        groups.append(("All without GPUs", plain))
    rows = [
        [
            printable(name),
            f"{sum(each['nodes'] for each in members):,}",
            *(money(sum(each["cost"][option] for each in members)) for option in NAMES),
        ]
        for name, members in groups
    ]
    text = "This is what each pool's nodes cost an hour."
    return Section(
        "The bill by node pool", text, ["Pool", "Nodes", *NAMES.values()], rows, "All without GPUs"
    )


def _obstacles(obstacles: list[Obstacle]) -> Section:
    shown, rest, rows = Counter[Kind](), 0, []
    for each in obstacles:
        shown[each.kind] += 1
        if shown[each.kind] <= MOST_OF_A_KIND:
            rows.append(
                [
                    printable(each.owner),
                    printable(f"{each.what}. To free it, {each.remedy}" if each.remedy else each.what),
                    money(each.cost),
                ]
            )
        else:
            rest += 1
    text = "These cost money under any scheduler. Their costs overlap, so do not add them up."
    text += f" With --json, {rest:,} cheaper ones are listed too." if rest else ""
    return Section(
        "What stands in the way",
        text if rows else "Nothing was found.",
        ["Owner", "What", "An hour"],
        rows,
        words=2,
    )


def notes_on(forecast: Forecast) -> list[str]:
    """Return what the figures rest on in this cluster."""
    present, history = forecast.present, forecast.present.history
    work, ended = present.work, datetime.fromtimestamp(history.started + history.seconds, UTC)
    when = "of the snapshot" if history.snapshot else f"of {ended:%Y-%m-%d %H:%M} UTC"
    staying = np.count_nonzero(work & ~present.rolls & np.array([hold is not None for hold in present.holds]))
    notes = [
        f"Today's bill is that {when}, with {len(present.nodes):,} nodes and {work.sum():,} pods "
        f"besides those of DaemonSets. Of those pods, {present.rolls.sum():,} take part in roll-outs, "
        f"and {staying:,} stay where they are under every option.",
        priced_by(history),
    ]
    if present.use:
        moment = "the busiest moment of the history" if history.seconds > MOMENT else "one moment alone"
        notes.append(f"Heat and requests are judged by the use at {moment}.")
    notes += forecast.plan.assumptions
    if present.pending:
        notes.append(f"Only repacking counts the Pending pods, and there are {present.pending:,}.")
    if unplaced := np.count_nonzero(forecast.unplaced):
        notes.append(
            f"In some runs {unplaced:,} pods were left alone, since their roll-out could not finish."
        )
    return notes + [f"Warning: {printable(warning)}." for warning in history.warnings]


def _method(forecast: Forecast, bills: dict[str, Bill]) -> Section:
    ranges = [
        [NAMES[option], money(bill.lowest), money(bill.highest)]
        for option, bill in bills.items()
        if option in (FREE, PLACED)
    ]
    seeds = len(forecast.runs[PLACED])
    text = [
        *notes_on(forecast),
        "A bill is the price of the nodes that are in use or that nothing removes.",
        "The simulator starts from where the pods are. Every Deployment rolls out, scales out by half and in "
        "again, and rolls out once more. No other pod restarts.",
        "The repacked bill is that of the plan that `podberth repack plan` would show today.",
        f"Savings are beside today or MostAllocated, whichever is cheaper, and a month has {MONTH} hours.",
        "The least possible bill ignores selectors and heat, and may buy parts of nodes.",
    ]
    if seeds == 1:
        return Section("Method", " ".join(text))
    text.append(f"The scheduler breaks ties at random, so the roll-outs' figures are means of {seeds} runs.")
    return Section("Method", " ".join(text), ["", "Cheapest run", "Dearest run"], ranges)


def _picture(forecast: Forecast) -> Section:
    present, boxes = forecast.present, {}
    order = np.argsort(-present.prices, kind="stable").tolist()
    for option, name in NAMES.items():
        placement, paid, *_ = forecast.typical(option)
        fill, hot = present.fill(placement), present.hot(placement)
        boxes[f"{name}: {paid.sum():,} nodes for {money(present.prices[paid].sum())} an hour"] = [
            NodeBox(
                f"{printable(present.nodes[row].name)}: {money(present.prices[row])} an hour",
                fill[row],
                paid[row],
                hot[row],
            )
            for row in order
        ]
    text = (
        "Each box is a node, from the dearest to the cheapest, filled as far as its room is requested. "
        "A dotted one is empty, and a red one is hot. A modelled row shows the median run."
    )
    return Section("The nodes before and after", text, boxes=boxes)


def _recorded_cost(history: History) -> Section:
    episode = episode_of(history, Window(end=history.seconds))
    checks = episode.events["time"][episode.events["kind"] == Event.CHECK]
    timeline = play(episode, Policy(), checked=False).timeline
    seconds, paid = np.diff(timeline[:, [Total.SECONDS, Total.PAID_PRICE]], axis=0).T
    costs = np.where(seconds > 1e-6, paid / np.maximum(seconds, 1e-6), np.nan)
    line = Series(NAMES[TODAY], (checks[1:] / HOUR).tolist(), costs.tolist(), stressed=True)
    text = f"The nodes that were paid for cost {money(paid.sum() / seconds.sum())} an hour on average."
    drawing = chart([line], x_label="Hours since the history began", y_label="Cost of an hour")
    return Section("Cost over time, measured", text, chart=drawing)


def _modelled_cost(forecast: Forecast, bills: dict[str, Bill]) -> Section:
    hours, lines = (CHECKS[1:] / HOUR).tolist(), []
    for option in (FREE, PLACED):
        costs = np.mean([run.costs for run in forecast.runs[option] if run.costs is not None], axis=0)
        lines.append(Series(NAMES[option], hours, costs.tolist(), stressed=option == PLACED))
    lines.append(Series(NAMES[REPACKED], hours, [bills[REPACKED].cost] * len(hours)))
    text = "Deployments roll out at 0.5, scale out at 1.5 and in at 2.5, and roll at 3.5. Repacking is at 0."
    return Section(
        "Cost over time, modelled", text, chart=chart(lines, x_label="Step", y_label="Cost of an hour")
    )


def sections_of(
    forecast: Forecast, bills: dict[str, Bill], obstacles: list[Obstacle], *, drawn: bool
) -> Iterator[Section]:
    history = forecast.present.history
    yield _bills(forecast, bills)
    if drawn:
        yield _picture(forecast)
        if not history.snapshot and history.seconds > MOMENT:
            yield _recorded_cost(history)
        yield _modelled_cost(forecast, bills)
    yield from (_pools(forecast), _obstacles(obstacles), _method(forecast, bills))
