"""The charts of a comparison of placement policies."""

import numpy as np

from podberth_sim.evaluation import Comparison
from podberth_sim.placement.baselines import BASELINES
from podberth_sim.report.charts import Series, chart
from podberth_sim.report.frontier import frontier
from podberth_sim.report.page import Section

NODES, HOT = "nodes_in_use", "hot_pod_time_pct"
COST, EVICTIONS = "hourly_cost", "evictions_per_100_pod_days"
# Before this much demand every policy places nearly every pod.
_CURVES_FROM = 70


def placement_charts(comparison: Comparison) -> list[Section]:
    sections = []
    if comparison.outcomes[comparison.reference][0].curve:
        sections.append(_allocation(comparison))
    if {NODES, HOT} <= set(comparison.metrics):
        axes = {NODES: "Nodes in use", HOT: "Pod time on hot nodes (%)"}
        sections.append(frontier("Nodes against hot time", comparison, BASELINES, axes, log_y=True))
    if {COST, EVICTIONS} <= set(comparison.metrics):
        sections.append(_cost_against_evictions(comparison))
    return sections


def _allocation(comparison: Comparison) -> Section:
    series = []
    for policy, outcomes in comparison.outcomes.items():
        curve = np.mean([outcome.curve for outcome in outcomes], axis=0)[_CURVES_FROM:]
        demand = range(_CURVES_FROM, _CURVES_FROM + len(curve))
        series.append(Series(policy, demand, curve.tolist(), policy == comparison.reference))
    return Section(
        "Allocation",
        "A curve flattens where the policy starts to refuse pods. The gap left under 100% is stranded.",
        chart=chart(
            series, x_label="GPU demand that has arrived (% of capacity)", y_label="GPUs allocated (%)"
        ),
    )


def _cost_against_evictions(comparison: Comparison) -> Section:
    by_scaler: dict[str, list[tuple[float, float, str]]] = {}
    for policy in comparison.outcomes:
        placement, plus, scaler = policy.rpartition("+")
        name, _, patience = (scaler if plus else "empty").partition(":")
        label = f"{patience} min" if patience else placement or policy
        means = (comparison.estimate(policy, metric).mean for metric in (EVICTIONS, COST))
        by_scaler.setdefault(name, []).append((next(means), next(means), label))
    series = []
    for name, points in by_scaler.items():
        evictions, costs, labels = zip(*sorted(points), strict=True)
        series.append(Series(name, evictions, costs, name == "repack", labels))
    return Section(
        "Cost against evictions",
        "Down and to the left is better. A line joins the placements, or the patiences, of one scaler.",
        chart=chart(series, x_label="Evictions in 100 pod-days", y_label="Hourly cost"),
    )
