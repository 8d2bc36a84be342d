"""The operator's answer: what a model would have changed against today, and how far to trust it."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import numpy as np

from podberth_model.cluster.rules import PODBERTH
from podberth_model.commands import printable
from podberth_model.compiled import Floats
from podberth_sim.evaluation import Outcome
from podberth_sim.placement.scenarios.base import DEFAULT_HOT_PRICE
from podberth_sim.placement.world import Total, percent
from podberth_sim.replay.history import History
from podberth_sim.replay.ledger import moments, stays_of
from podberth_sim.replay.play import Played, loss
from podberth_sim.report.charts import Series, chart
from podberth_sim.report.figures import money
from podberth_sim.report.page import Section

# Less than this percentage is no saving worth a second scheduler.
WORTHWHILE = 1.0
_ADOPTED_SHARE = (
    0.25  # of the pods since Podberth's first. With fewer it is a canary, and more could be saved.
)
_LABELS = {
    "cost": "Cost of nodes in use",
    "cost_scaled_down": "Cost under the scale-down rule",
    "node_hours": "Node-hours in use",
    "node_hours_scaled_down": "Node-hours under the scale-down rule",
    "hot_pod_time_pct": "Pod time on hot nodes (%)",
    "stranded_gpus": "Stranded GPUs (mean)",
    "pending_pod_hours": "Pod-hours pending",
}
_NO_HELP = "Podberth would not have helped here:"
_RULE = (
    "The scale-down rule pays for a node until it has been unneeded for ten minutes: empty but for DaemonSet "
    "pods, or under half requested with pods that fit on other nodes in use."
)


def _played(outcome: Outcome) -> Played:
    played: Played = outcome.details["played"]
    return played


def _totals(outcomes: list[Outcome]) -> Floats:
    totals: Floats = np.mean([_played(outcome).total for outcome in outcomes], axis=0)
    return totals


def _saving(today: Floats, other: Floats, entry: int) -> float:
    return float(100 * (1 - other[entry] / today[entry])) if today[entry] > 1e-6 else 0.0


def verdict(today: Floats, model: Floats) -> str:
    in_use, kept = (_saving(today, model, entry) for entry in (Total.PAID_SIZE, Total.KEPT_SIZE))
    hot, hot_today = (float(percent(totals, Total.HOT_PODS, Total.JUDGED_PODS)) for totals in (model, today))
    # As a share of all pod time, since real pods always wait a moment and replayed ones do not.
    waiting = 100 * (model[Total.WAITING_PODS] - today[Total.WAITING_PODS]) / max(today[Total.PODS], 1e-9)
    changes = {"hot time": hot - hot_today, "pending time": waiting}
    worse = " and ".join(name for name, change in changes.items() if change >= 0.1)
    better = " and ".join(name for name, change in changes.items() if change <= -0.1)
    gain = float(loss(today, DEFAULT_HOT_PRICE) - loss(model, DEFAULT_HOT_PRICE))
    if in_use < WORTHWHILE:
        cost = "saves nothing" if in_use > -WORTHWHILE else f"costs {-in_use:.0f}% more"
        if better and not worse and gain >= WORTHWHILE:
            return f"Podberth {cost} here, but would have cut {better}."
        return f"{_NO_HELP} it {cost}{f', and adds {worse}' if worse else ''}."
    # Pods that wait take no node, and that is no saving.
    if worse and (gain < WORTHWHILE or "pending" in worse):
        return f"{_NO_HELP} its nodes in use cost {in_use:.0f}% less, but it adds too much {worse}."
    text = f"With Podberth, the nodes in use would have cost {in_use:.0f}% less"
    text += f"{f', with less {better}' if better else ''}{f', but with more {worse}' if worse else ''}. "
    if kept < WORTHWHILE:
        return text + "An autoscaler that drains underused nodes would save as much without it."
    return text + f"With an autoscaler that drains underused nodes, the saving is {kept:.0f}%."


def already_adopted(history: History) -> str:
    """Return the verdict on a cluster in which Podberth placed pods, which a replay could only repeat."""
    own = np.array([pod.scheduler == PODBERTH for pod in history.pod_records]) & ~history.lifecycles["pinned"]
    if history.snapshot or not own.any():
        return ""
    adopted = float(history.lifecycles["arrival"][own].min())
    since = ~history.lifecycles["pinned"] & (history.lifecycles["arrival"] >= adopted)
    if own.sum() < _ADOPTED_SHARE * since.sum():
        return ""
    text = f"Podberth placed {own.sum():,} of these pods, so `recorded` shows its own work."
    if not history.recorded_seconds(np.array([adopted]))[0] or adopted >= history.seconds:
        return (
            f"{text} The recording has no time without it; to see what it saved, use `podberth-sim savings`."
        )
    before, after = (
        _paid(history, moments(history, start, end, 200)).mean()
        for start, end in ((0, adopted), (adopted, history.seconds))
    )
    final = _paid(history, np.array([history.seconds]))[0]
    return (
        f"{text} The nodes in use cost {money(before)} an hour before its first pod, {money(after)} on "
        f"average since, and {money(final)} at the end ({final / max(before, 1e-9) - 1:+.0%}). "
        "`podberth-sim savings` allows for changes in the work too."
    )


def _paid(history: History, times: Floats) -> Floats:
    """Return the bill at these times."""
    lives, there = history.lifecycles[~history.pods["daemon"]], stays_of(history)
    bills = []
    for time in times:
        homes = lives["node"][(lives["bound"] <= time) & (time < lives["end"])]
        nodes = there.node[(there.start <= time) & (time < there.end)]
        bills.append(history.node_prices[nodes] @ (np.isin(nodes, homes) | history.nodes["fixed"][nodes]))
    return np.array(bills)


def answer(
    history: History,
    today: list[Outcome],
    outcomes: dict[str, list[Outcome]],
    model: str,
    warnings: list[str],
) -> Section:
    text = already_adopted(history) or verdict(_totals(today), _totals(outcomes[model]))
    means = {
        name: {metric: np.mean([run.metrics[metric] for run in runs]) for metric in runs[0].metrics}
        for name, runs in outcomes.items()
    }
    ours, harms = means[model], means[model].keys() & {"hot_pod_time_pct", "pending_pod_hours"}
    rivals = {name: each["cost"] for name, each in means.items() if all(each[h] <= ours[h] for h in harms)}
    best = min(rivals, key=rivals.__getitem__)
    if best != "recorded" and rivals[best] < (1 - WORTHWHILE / 100) * ours["cost"]:
        text += f" {best} cost less than {model}, with no more hot time or waiting."
    if history.snapshot:
        text += " This is a snapshot: pods that can move are placed afresh, and the figures are for an hour."
    rows = []
    for metric, label in _LABELS.items():
        if metric in today[0].metrics:
            old, new = (np.mean([each.metrics[metric] for each in runs]) for runs in (today, outcomes[model]))
            digits = 0 if max(old, new) >= 1000 else 2
            share = f" ({new / old - 1:+.0%})" if old >= 0.005 else ""
            rows.append(
                [label, f"{old:,.{digits}f}", f"{new:,.{digits}f}", f"{new - old:+,.{digits}f}{share}"]
            )
    return Section("Against today", text, ["", "recorded", model, "change"], rows, warnings=warnings)


def facts(history: History, today: Played) -> dict[str, Any]:
    total = today.total
    return {
        "hours": float(total[Total.SECONDS] / 3600),
        "node_hours_present": float(total[Total.PRESENT] / 3600),
        "pods": history.placeable,
        "unmodelled_pods_pct": 100 * history.unmodelled_pods / max(history.placeable, 1),
        "pinned": dict(history.pinned.most_common()),
        "unmodelled": dict(history.unmodelled_kinds.most_common()),
        "usage_coverage_pct": float(percent(total, Total.METERED, Total.SECONDS)),
        "usage_gaps": history.usage_gaps(),
        "recording_gaps": history.gaps.tolist(),
        "warnings": history.warnings,
    }


def caveats(history: History, today: Played, outcomes: dict[str, list[Outcome]], prices: str) -> Section:
    found, total = facts(history, today), today.total
    source = "A snapshot" if history.snapshot else f"{found['hours']:,.3g} hours of a recording"
    mean_nodes = total[Total.PRESENT] / max(total[Total.SECONDS], 1e-9)
    text = [
        f"{source} from {_when(history, 0)} UTC,",
        f"with {mean_nodes:,.0f} nodes and {found['pods']:,} pods to place.",
    ]
    text.append(f"The nodes were there for {found['node_hours_present']:,.1f} node-hours. {_RULE}")
    text.append(f"{found['unmodelled_pods_pct']:.1f}% of the pods have constraints that are not modelled")
    if history.unmodelled_pods:
        text[-1] += f" ({_most(history.unmodelled_kinds)}), most of all in {_most(history.unmodelled_owners)}"
    text[-1] += f". {prices}"
    if pinned := history.pinned:
        text.append(
            f"{pinned.total():,} pods stay where they really ran under every policy ({_most(pinned)})."
        )
    if total[Total.JUDGED_PODS] > 0:
        sampled = percent(total, Total.SAMPLED_PODS, Total.JUDGED_PODS)
        text.append(
            f"Usage covers {found['usage_coverage_pct']:.0f}% of the time. In that time {sampled:.0f}% of "
            "the pods had a sample of their own, and any others are estimated."
        )
        if found["usage_gaps"]:
            text.append(f"Hot time leaves out the gaps in usage: {_spans(history, found['usage_gaps'])}.")
    else:
        text.append("There is no usage, so nothing shows whether tighter packing would make nodes hot.")
    if found["recording_gaps"]:
        text.append(
            f"No figure counts the time that the recorder missed: {_spans(history, found['recording_gaps'])}."
        )
    if displaced := max(_played(runs[0]).displaced for runs in outcomes.values()):
        text.append(f"Up to {displaced:,} pods were on nodes that were taken away, and were placed again.")
    text += [f"Warning: {warning}." for warning in history.warnings[:3]]
    return Section("What this rests on", printable(" ".join(text)))


def timelines(
    history: History, checks: Floats, outcomes: dict[str, list[Outcome]], model: str
) -> list[Section]:
    """Chart the nodes in use and the hot time. A gap in the data is a gap in the line."""
    marks = np.unique(np.linspace(0, len(checks) - 1, 121).astype(int))
    hours = (checks[marks[1:]] / 3600).tolist()
    sections = []
    for title, part, whole, scale in (
        ("Nodes in use", Total.IN_USE, Total.SECONDS, 0.01),
        ("Pod time on hot nodes (%)", Total.HOT_PODS, Total.JUDGED_PODS, 1.0),
    ):
        series = []
        for name, runs in outcomes.items():
            totals = np.diff(np.mean([_played(run).timeline[marks] for run in runs], axis=0), axis=0)
            values = np.where(totals[:, whole] > 1e-6, scale * percent(totals, part, whole), np.nan)
            series.append(Series(name, hours, values.tolist(), name == model))
        if not history.snapshot and np.isfinite(series[0].y).any():
            drawing = chart(series, x_label="Hours since the recording began", y_label=title, from_zero=True)
            sections.append(Section(title, "A break in the lines is a gap in the data.", chart=drawing))
    return sections


def hottest_nodes(history: History, today: Played) -> list[Section]:
    hot = today.hot_seconds / max(today.total[Total.SECONDS], 1e-9)
    rows = [
        [printable(history.node_names[row]), f"{hot[row]:.1%}"] for row in np.argsort(-hot)[:5] if hot[row]
    ]
    return [Section("The hottest nodes today", "", ["node", "share of the time hot"], rows)] if rows else []


def _when(history: History, seconds: float) -> str:
    return f"{datetime.fromtimestamp(history.started + seconds, UTC):%Y-%m-%d %H:%M}"


def _spans(history: History, spans: list[list[float]]) -> str:
    longest = sorted(sorted(spans, key=lambda span: span[0] - span[1])[:3])
    listed = ", ".join(
        f"{(end - start) / 60:,.1f} minutes from {_when(history, start)}" for start, end in longest
    )
    return listed + (f" and {len(spans) - 3:,} shorter" if len(spans) > 3 else "")


def _most(counts: Counter[str]) -> str:
    return ", ".join(f"{name[:100]}: {count:,}" for name, count in counts.most_common(4))
