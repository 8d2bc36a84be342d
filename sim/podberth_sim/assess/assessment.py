"""All that is found of one cluster, and what to do about it, in order of money."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from podberth_model.cluster.price_file import MONTH
from podberth_sim.assess import kinds
from podberth_sim.assess.bills import (
    FREE,
    REPACKED,
    TODAY,
    WORTHWHILE,
    Bill,
    best,
    is_worthwhile,
    rival,
    saving,
)
from podberth_sim.assess.causes import Cause, causes_of
from podberth_sim.assess.forecast import Forecast, bills_of, forecast, planned
from podberth_sim.assess.kinds import Further
from podberth_sim.assess.obstacles import Obstacle, obstacles_of
from podberth_sim.assess.present import Present
from podberth_sim.assess.sizing import Suggestion, suggestions
from podberth_sim.assess.verdict import AUTOSCALERS, verdict
from podberth_sim.assess.week import Week, has_days, play_week
from podberth_sim.progress import counting
from podberth_sim.report.figures import whole

MOST_PLANS, PODS_IN_PLANS = 6, 30_000  # beyond the first: for causes, and for further kinds of node


class Action(NamedTuple):
    saving: float  # for an hour
    what: str

    @property
    def text(self) -> str:
        return f"{whole(MONTH * self.saving)} a month: {self.what}"


@dataclass(frozen=True, kw_only=True)
class Assessment:
    forecast: Forecast
    bills: dict[str, Bill]  # of today's cluster
    week: Week | None
    suggestions: list[Suggestion]
    sized: Week | None
    obstacles: list[Obstacle]
    causes: list[Cause]
    further: Further | None

    @property
    def present(self) -> Present:
        return self.forecast.present

    @property
    def judged(self) -> dict[str, Bill]:
        """The bills that the verdict rests on."""
        return self.week.bills if self.week else self.bills

    @property
    def option(self) -> str:
        return best(self.judged, self.present.autoscaler)

    @property
    def saving(self) -> float:
        return max(saving(self.judged, self.option), 0.0)

    @property
    def worthwhile(self) -> bool:
        return is_worthwhile(self.judged, self.option)

    @property
    def verdict(self) -> str:
        return verdict(self.judged, self.present.autoscaler, self.week.days if self.week else 0.0)

    @property
    def sizing_worth(self) -> float | None:
        """What the suggested requests save, with Podberth or without. It is negative if requests are too low.

        The lesser counts, since without Podberth their roll-outs also mend what packing alone would.
        """
        if self.sized is None:
            return None
        bills, sized = self.judged, self.sized.bills
        without = bills[rival(bills)].cost - sized[FREE].cost
        return round(min(without, bills[REPACKED].cost - sized[REPACKED].cost), 2)

    def beyond_the_plan(self, cost: float) -> float:
        """Return what a plan of this cost saves, beyond the best that can be had without its change."""
        return round(min(each.cost for each in self.bills.values()) - cost, 2)

    def actions(self) -> list[Action]:
        """Each stands alone, so their savings overlap."""
        bills, found = self.judged, []
        free = "Have kube-scheduler score by MostAllocated, which needs no Podberth."
        if name := AUTOSCALERS.get(self.present.autoscaler):
            free = f"Let {name} remove nodes at its default settings, and score by MostAllocated."
        found.append(Action(round(bills[TODAY].cost - bills[FREE].cost, 2), free))
        if self.worthwhile:
            install = f"Install Podberth{' with its repacker' if self.option == REPACKED else ''}"
            found.append(
                Action(self.saving, f"{install}{', on top of MostAllocated' * (rival(bills) == FREE)}.")
            )
        sizing = (
            f"Set the suggested requests of {len(self.suggestions):,} workloads, which needs no Podberth."
        )
        found.append(Action(self.sizing_worth or 0.0, sizing))
        for cause in self.causes:
            if cause.cost_after is not None:
                what = f"With Podberth, free {len(cause.owners):,} workloads. {cause.what}: {cause.remedy}."
                found.append(Action(self.beyond_the_plan(cause.cost_after), what))
        if self.further:
            what = f"With Podberth, add nodes to the pools such as {next(iter(self.further.nodes))}."
            found.append(Action(self.beyond_the_plan(self.further.cost), what))
        worthwhile = (
            each for each in found if each.saving > 0 and each.saving >= WORTHWHILE * bills[TODAY].cost
        )
        return sorted(worthwhile, key=lambda each: -each.saving)


def _with_bills_after(present: Present, model: str, causes: list[Cause], plans: int) -> list[Cause]:
    names = [cause.name for cause in causes if cause.is_rule and cause.cost > 0][:plans]
    after = {
        name: round(planned(present, model, replace(present.scope, remedied={name})).cost_after, 2)
        for name in counting(names, "Planning without each obstacle", len(names))
    }
    return [cause._replace(cost_after=after.get(cause.name)) for cause in causes]


def assessment_of(present: Present, model: str) -> Assessment:
    found, plans = forecast(present, model), min(PODS_IN_PLANS // len(present.pods), MOST_PLANS)
    week = play_week(present, model) if has_days(present.history) else None
    suggested, obstacles = suggestions(present.history), obstacles_of(found)
    sized = (
        play_week(present, model, {each.owner: each for each in suggested}) if week and suggested else None
    )
    further = None
    if plans > 1 and (templates := kinds.templates(present)):
        further = kinds.further(present, planned(present, model, present.scope, templates))
        if not further.nodes or further.cost > found.plan.cost_after - WORTHWHILE * found.plan.cost_before:
            further = None
    return Assessment(
        forecast=found,
        bills=bills_of(found),
        week=week,
        suggestions=suggested,
        sized=sized,
        obstacles=obstacles,
        causes=_with_bills_after(present, model, causes_of(obstacles), max(plans - 1, plans > 0)),
        further=further,
    )
