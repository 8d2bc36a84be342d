"""A saving since adoption, in words, as JSON and as the parts of a page."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from podberth_model.cluster.price_file import MONTH
from podberth_sim.replay.savings import LEAST_SAVING, MOMENTS, Change, Savings
from podberth_sim.report.charts import Series, chart
from podberth_sim.report.figures import money, whole
from podberth_sim.report.page import Section, Tile
from podberth_sim.workloads.timelines import DAY

_EFFECTS = {
    "moves_a_day": "Moves a day",
    "hot_pod_time_pct": "Pod time on hot nodes (%)",
    "mean_wait_seconds": "A new pod's mean wait (seconds)",
}
_METHOD = (
    "The cost is the price of every node that was there, with the same prices before and after. Work is what "
    "running pods requested, so smaller requests count as less work and not as a saving. It is measured in "
    "two ways: as the cheapest room for its totals on the earlier kinds of node, and as each workload at its "
    "own earlier rate. The expected cost follows the work as it did before adoption, with GPU nodes apart, "
    "and the lesser of the two savings counts. The 95% intervals come from the differences between days. "
    "Anything else that changed at the same time, such as the autoscaler's settings, is counted too. "
    "A move is a replica that was replaced by its like on another node."
)


def finding(found: Savings) -> str:
    between = f"between {found.lowest:.0%} and {found.highest:.0%}"
    compared = (
        f"The nodes have cost {money(found.cost)} an hour since adoption, and the same work would have cost "
        f"{money(found.expected)} at the earlier rate."
    )
    if found.saved:
        saved = found.expected - found.cost
        return (
            f"Podberth has saved {found.share:.0%}, which is {whole(MONTH * saved)} a month. {compared} "
            f"The saving is {between}."
        )
    if found.highest <= -LEAST_SAVING:
        return f"Nothing was saved: the work has cost {-found.share:.0%} more. {compared}"
    if found.share >= LEAST_SAVING:
        return f"No saving can be shown. {compared} But the saving is only known to lie {between}."
    return f"Nothing was saved. {compared}"


def _effects(found: Savings) -> dict[str, Change]:
    return {name: change for name in _EFFECTS if (change := getattr(found, name))}


def figures_of(found: Savings) -> dict[str, Any]:
    saved = found.expected - found.cost if found.saved else 0.0
    return {
        "verdict": finding(found),
        "saved": found.saved,
        "saving_pct": round(100 * found.share, 2),
        "saving_pct_interval": [round(100 * found.lowest, 2), round(100 * found.highest, 2)],
        "saved_a_month": round(MONTH * saved, 2),
        "saved_in_all": round(24 * found.days[1] * saved, 2),
        "hourly_cost": {
            "before": round(found.earlier, 4),
            "after": round(found.cost, 4),
            "expected": round(found.expected, 4),
        },
        "days": {"before": round(found.days[0], 2), "after": round(found.days[1], 2)},
        "work_change_pct": round(100 * found.work_change, 2),
        "earlier_rate": round(found.rate, 4),
        **{
            name: {side: asdict(each) for side, each in change._asdict().items()}
            for name, change in _effects(found).items()
        },
    }


def sections_of(found: Savings, warnings: list[str], *, drawn: bool) -> Iterator[Section]:
    saved = found.expected - found.cost if found.saved else 0.0
    tiles = [
        Tile(whole(MONTH * saved), "saved a month"),
        Tile(whole(24 * found.days[1] * saved), f"saved in {found.days[1]:,.3g} days"),
        Tile(f"{found.work_change:+.0%}", "change in the work"),
    ]
    yield Section("The saving", finding(found), warnings=warnings, tiles=tiles)
    rows = [
        [name, money(cost), whole(MONTH * cost)]
        for name, cost in (
            (f"In the {found.days[0]:,.3g} days before", found.earlier),
            ("Since, at the earlier rate", found.expected),
            ("Since, as it was", found.cost),
        )
    ]
    yield Section("The money", "", ["", "An hour", "A month"], rows)
    if drawn:
        days = ((found.times - (found.times[MOMENTS - 1] + found.times[MOMENTS]) / 2) / DAY).tolist()
        lines = [
            Series("At the earlier rate", days[MOMENTS:], found.expectations[MOMENTS:].tolist()),
            Series("Paid", days, found.costs.tolist(), stressed=True),
        ]
        drawing = chart(lines, x_label="Days since adoption", y_label="Cost of an hour", from_zero=True)
        yield Section("Cost over time", chart=drawing)
    rows = [[_EFFECTS[name], *(each.text() for each in change)] for name, change in _effects(found).items()]
    unmeasured = (
        "" if found.hot_pod_time_pct else "There is no usage from both sides, so heat is not compared."
    )
    yield Section("What else changed", unmeasured, ["", "Before", "Since"], rows)
    yield Section(
        "Method", f"{_METHOD} For the dashboard's running figure, the earlier rate is {found.rate:.4g}."
    )
