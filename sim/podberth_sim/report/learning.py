"""How each model in a comparison learned."""

from collections.abc import Iterator

from podberth_sim.evaluation import Comparison
from podberth_sim.report.charts import Series, chart
from podberth_sim.report.page import Section
from podberth_sim.training.run import read_curve


def learning_curves(comparison: Comparison) -> Iterator[Section]:
    for policy, folder in comparison.models.items():
        if points := read_curve(folder):
            steps, start = [point["step"] for point in points], points[0]["rewards"]
            series = [
                Series(name, steps, [point["rewards"][name] - start[name] for point in points])
                for name in start
            ]
            yield Section(
                f"How {policy} learned",
                "Reward on validation episodes, which are never trained on, above the starting network's.",
                chart=chart(series, x_label="Training step", y_label="Gain in reward (points)"),
            )
