"""The tables and charts of a `gpu-queue` report, from what each outcome's `details` holds by cluster."""

import numpy as np

from podberth_model.compiled import Floats
from podberth_sim.evaluation import Comparison
from podberth_sim.queue.metrics import SIZES
from podberth_sim.report.charts import Series, chart
from podberth_sim.report.page import Section

MOST_CHARTED = 8  # clusters


def _clusters(comparison: Comparison) -> list[str]:
    return list(comparison.outcomes[comparison.reference][0].details)


def _pair(waits: list[tuple[float, float]]) -> str:
    means: Floats = np.mean(waits, axis=0) if waits else np.zeros(0)
    return " / ".join(f"{value:,.2f}" for value in means) or "-"


def wait_tables(comparison: Comparison) -> list[Section]:
    clusters, by_size, by_cluster = _clusters(comparison), [], []
    for policy, outcomes in comparison.outcomes.items():
        sizes = [found["sizes"] for outcome in outcomes for found in outcome.details.values()]
        by_size.append([policy, *(_pair([each[size] for each in sizes if size in each]) for size in SIZES)])
        by_cluster.append(
            [policy, *(_pair([each.details[name]["waits"] for each in outcomes]) for name in clusters)]
        )
    text, stressed = "The mean and the longest wait, in hours, averaged over the runs.", comparison.reference
    sections = [Section("Waits by job size", text, ["policy", *SIZES], by_size, stressed)]
    if len(clusters) > 1:
        text += " The main table has geometric means over the clusters."
        sections.append(Section("Waits by cluster", text, ["policy", *clusters], by_cluster, stressed))
    return sections


def timelines(comparison: Comparison) -> list[Section]:
    sections = []
    for cluster in _clusters(comparison)[:MOST_CHARTED]:
        lines = {policy: runs[0].details[cluster]["timeline"] for policy, runs in comparison.outcomes.items()}
        for key, title, label in (
            ("wait", "Waits", "Mean wait of the jobs submitted then (hours)"),
            ("used", "Utilisation", "GPUs in use (%)"),
        ):
            series = [
                Series(name, line["day"], line[key], name == comparison.reference)
                for name, line in lines.items()
            ]
            drawn = chart(series, x_label="Day", y_label=label)
            sections.append(Section(f"{title} over time: {cluster}", "The first seed.", chart=drawn))
    return sections
