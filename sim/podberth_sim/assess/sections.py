"""An assessment as JSON, and as a page: the answer, the money, the nodes, what to do, and the method."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from podberth_model.cluster.facts import MIB
from podberth_model.cluster.price_file import MONTH
from podberth_model.cluster.prices import estimate_price
from podberth_model.commands import printable
from podberth_sim.assess.assessment import Assessment
from podberth_sim.assess.bills import FREE, PLACED, REPACKED, TODAY, Bill, saving
from podberth_sim.assess.causes import Cause
from podberth_sim.assess.forecast import bill_by_pool
from podberth_sim.assess.method import limit_of, method, notes_on
from podberth_sim.assess.pictures import NAMES, cost_charts, nodes_picture
from podberth_sim.assess.sizing import Suggestion
from podberth_sim.assess.verdict import free_option
from podberth_sim.assess.week import Week
from podberth_sim.replay.pricing import warnings_on
from podberth_sim.report.figures import count, money, whole
from podberth_sim.report.page import Section, Tile

MOST_POOLS, MOST_OWNERS, MOST_SUGGESTIONS, MOST_ACTIONS, MAIN_CAUSES = 20, 3, 15, 4, 3


def _warnings(found: Assessment) -> list[str]:
    return warnings_on(found.present.history, found.present.price_list)


def _answer(found: Assessment) -> Section:
    worth = found.sizing_worth
    tiles = [
        Tile(whole(MONTH * found.judged[TODAY].cost), "is the bill for a month"),
        Tile(whole(MONTH * found.saving), "a month is Podberth's saving"),
        Tile("Unknown", "is what sizing requests is worth")
        if worth is None
        else Tile(whole(MONTH * worth), "a month is what sizing requests is worth"),
    ]
    causes = (each for each in found.causes[:MAIN_CAUSES] if round(each.cost, 2))
    lists = {
        "What to do, in order of money": [printable(each.text) for each in found.actions()[:MOST_ACTIONS]],
        "The largest causes of waste": [
            printable(f"{whole(MONTH * each.cost)} a month: {each.what}.") for each in causes
        ],
    }
    text = f"{found.verdict} {limit_of(found)}".strip()
    shown = {caption: lines for caption, lines in lists.items() if lines}
    return Section("Verdict", text, warnings=_warnings(found), tiles=tiles, lists=shown)


def _hot(bill: Bill) -> str:
    return "unknown" if bill.hot_nodes is None else count(bill.hot_nodes)


def _week(found: Assessment, week: Week) -> Section:
    free = free_option(found.present.autoscaler)
    bills = {"As recorded": week.bills[TODAY], free: week.bills[FREE], "Podberth": week.bills[REPACKED]}
    if sized := found.sized:
        bills |= {f"Sized, with {free}": sized.bills[FREE], "Sized, with Podberth": sized.bills[REPACKED]}
    rows = [
        [
            name,
            money(bill.cost),
            whole(MONTH * bill.cost),
            count(bill.nodes_in_use),
            _hot(bill),
            "unknown" if bill.hot_pod_time_pct is None else count(bill.hot_pod_time_pct),
            count(bill.moves_a_day or 0),
        ]
        for name, bill in bills.items()
    ]
    text = f"These are means over the last {count(week.days)} days. All but the first are modelled."
    text += " What sizing saves is not Podberth's doing, and is not in its saving." if found.sized else ""
    header = ["", "An hour", "A month", "Nodes", "Hot nodes", "Hot pod time (%)", "Moves a day"]
    return Section("The money", text, header, rows, highlight="Podberth")


def _today(found: Assessment) -> Section:
    bills, autoscaler = found.bills, found.present.autoscaler
    names, counted = (
        NAMES | {FREE: free_option(autoscaler)},
        (REPACKED,) if autoscaler else (PLACED, REPACKED),
    )
    rows = [
        [
            f"{names[option]} ({'measured' if bill.measured else 'modelled'})",
            money(bill.cost),
            money(saving(bills, option)) if option in counted else "",
            whole(MONTH * saving(bills, option)) if option in counted else "",
            count(bill.nodes_in_use),
            _hot(bill),
            f"{bill.evictions:,}",
        ]
        for option, bill in bills.items()
    ]
    rows.append(["The least possible (modelled)", money(found.forecast.bound), *[""] * 5])
    header = ["", "An hour", "Saved an hour", "Saved a month", "Nodes in use", "Hot nodes", "Evictions"]
    return Section("Today's cluster" if found.week else "The money", "", header, rows)


def _pools(found: Assessment) -> Section:
    pools = bill_by_pool(found.forecast)
    groups = [(each["pool"], [each]) for each in pools[:MOST_POOLS]]
    if len(pools) > MOST_POOLS:
        groups.append(("Other pools", pools[MOST_POOLS:]))
    if 0 < len(plain := [each for each in pools if not each["gpus"]]) < len(pools):
        groups.append(("All without GPUs", plain))
    rows = [
        [
            printable(name),
            f"{sum(each['nodes'] for each in members):,}",
            *(money(sum(each["cost"][option] for each in members)) for option in found.bills),
        ]
        for name, members in groups
    ]
    text = "This is what each pool's nodes cost an hour."
    return Section(
        "The bill by node pool",
        text,
        ["Pool", "Nodes", *map(NAMES.__getitem__, found.bills)],
        rows,
        "All without GPUs",
    )


def _cause(cause: Cause) -> list[str]:
    owners = ", ".join(owner[:100] for owner in list(cause.owners)[:MOST_OWNERS])
    if len(cause.owners) > MOST_OWNERS:
        owners += f" and {len(cause.owners) - MOST_OWNERS:,} more"
    change = f"To change that, {cause.remedy}. " if cause.remedy else ""
    after = "" if cause.cost_after is None else money(cause.cost_after)
    return [printable(cause.what), printable(f"{change}The owners are {owners}."), money(cause.cost), after]


def _causes(found: Assessment) -> Section:
    text = (
        "These cost money under any scheduler. Their costs overlap, so do not add them up. The last column "
        f"is the repacked bill after that one change, against {money(found.bills[REPACKED].cost)} now. "
        "--json lists every owner."
    )
    rows = [*map(_cause, found.causes)]
    header = ["Cause", "Change and owners", "An hour", "Bill after"]
    return Section("What stands in the way", text if rows else "Nothing was found.", header, rows, words=2)


def _freed(each: Suggestion) -> float:
    old, new = each.requests, each.applied_to(each.requests)
    return each.pods * estimate_price(old.cpu - new.cpu, old.memory - new.memory, 0, False)


def _suggestions(found: Assessment) -> Section:
    def change(old: int, new: int | None, unit: int) -> str:
        return f"{old / unit:,.0f} → {new / unit:,.0f}" if new else "an HPA scales on it"

    ranked = sorted(found.suggestions, key=lambda each: -abs(_freed(each)))
    rows = [
        [
            printable(each.owner),
            f"{each.pods:,}",
            change(each.requests.cpu, each.cpu, 1),
            change(each.requests.memory, each.memory, MIB),
        ]
        for each in ranked[:MOST_SUGGESTIONS]
    ]
    text = (
        "These follow the Vertical Pod Autoscaler's default rule, for a whole pod, and are never under a "
        f"peak of memory. The largest of {len(ranked):,} changes come first, and --json lists all. "
        "--vpa prints objects that recommend them by container."
    )
    return Section("Suggested requests", text, ["Workload", "Pods", "Millicores", "MiB"], rows)


def _further(found: Assessment) -> Iterator[Section]:
    if further := found.further:
        text = f"With these in the pools, the repacked bill would be {money(further.cost)} an hour."
        if further.estimated:
            text += " Their prices are estimates. A price file with cpu and memory_gib would name real types."
        rows = [[printable(name), f"{nodes:,}"] for name, nodes in further.nodes.items()]
        yield Section("Kinds of node to add", text, ["Kind", "Nodes"], rows)


def sections_of(found: Assessment, *, drawn: bool) -> Iterator[Section]:
    yield _answer(found)
    if found.week:
        yield _week(found, found.week)
    yield _today(found)
    if drawn:
        yield from (nodes_picture(found), *cost_charts(found))
    yield _causes(found)
    if found.suggestions:
        yield _suggestions(found)
    yield from (*_further(found), _pools(found), method(found))


def _bills(bills: dict[str, Bill]) -> dict[str, Any]:
    return {option: asdict(bill) for option, bill in bills.items()}


def figures_of(found: Assessment) -> dict[str, Any]:
    week, sized, warnings = found.week, found.sized, _warnings(found)
    return {
        "warnings": warnings,
        "verdict": found.verdict,
        "worth_installing": found.worthwhile,
        "autoscaler": found.present.autoscaler or None,
        "saving": found.saving,
        "actions": [each._asdict() for each in found.actions()],
        "history": week and {"days": round(week.days, 2), "bills": _bills(week.bills)},
        "bills": _bills(found.bills),
        "bound": round(found.forecast.bound, 2),
        "sizing": {
            "saving": found.sizing_worth,
            "bills": sized and _bills({option: sized.bills[option] for option in (FREE, REPACKED)}),
            "requests": [each.as_json() for each in found.suggestions],
        },
        "causes": [each._asdict() for each in found.causes],
        "kinds_to_add": found.further and found.further._asdict(),
        "pools": bill_by_pool(found.forecast),
        "plan": found.forecast.plan.as_json(),
        "obstacles": [each._asdict() for each in found.obstacles],
        "notes": [*notes_on(found), *filter(None, [limit_of(found)]), *warnings],
    }
