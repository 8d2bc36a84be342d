"""A chart of two metrics that pull against each other, with a line through each rule's settings."""

from collections.abc import Container

from podberth_sim.evaluation import Comparison
from podberth_sim.report.charts import Series, chart
from podberth_sim.report.page import Section


def frontier(
    title: str, comparison: Comparison, rules: Container[str], axes: dict[str, str], *, log_y: bool = False
) -> Section:
    """`axes` gives the two metrics their labels. A policy such as `ceiling:60` is a setting of a rule."""
    families: dict[str, list[tuple[float, float, str]]] = {}
    for policy in comparison.outcomes:
        name, _, setting = policy.partition(":") if policy.partition(":")[0] in rules else (policy, "", "")
        x, y = (comparison.estimate(policy, metric).mean for metric in axes)
        families.setdefault(name, []).append((x, y, setting))
    series = []
    for name, points in families.items():
        xs, ys, settings = zip(*sorted(points, key=lambda point: float(point[2] or 0)), strict=True)
        series.append(Series(name, xs, ys, name == comparison.reference, settings))
    x_label, y_label = axes.values()
    drawn = chart(
        series, x_label=x_label, y_label=y_label, log_y=log_y and all(min(each.y) > 0 for each in series)
    )
    return Section(
        title, "Down and to the left is better. A line joins the settings of one policy.", chart=drawn
    )
