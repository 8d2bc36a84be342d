"""Charts as inline SVG."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# The Okabe-Ito colours, which colour-blind readers can tell apart. The first is kept for the reference.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555", "#999933")
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    stressed: bool = False
    labels: Sequence[str] = ()  # one a point; points with labels get markers


def chart(
    series: Sequence[Series], *, x_label: str, y_label: str, log_y: bool = False, from_zero: bool = False
) -> str:
    # Importing matplotlib takes a second, which each worker would pay for nothing.
    import matplotlib as mpl
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(9, 4.2), layout="constrained")
        axes = figure.subplots()
        others = cycle(_COLOURS[1:])
        lines = [_draw(axes, each, _COLOURS[0] if each.stressed else next(others)) for each in series]
        axes.set(xlabel=x_label, ylabel=y_label)
        if from_zero:
            axes.set_ylim(0, 1.08 * max(axes.get_ylim()[1], 1e-9))
        if log_y:
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25)
        # On a phone the chart scrolls, and only its left part is seen at first.
        place = (
            {"loc": "outside upper left", "ncols": 3} if len(series) <= 3 else {"loc": "outside right upper"}
        )
        figure.legend(lines, [_shortened(each.name) for each in series], frameon=False, **place)
        drawing = io.StringIO()
        figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return drawing.getvalue()[drawing.getvalue().index("<svg") :]


def _draw(axes: "Axes", series: Series, colour: str) -> "Line2D":
    marker = "o" if series.labels else ""
    (line,) = axes.plot(
        series.x, series.y, color=colour, marker=marker, linewidth=2.4 if series.stressed else 1.3
    )
    line.set_markersize(10 if series.stressed else 5)
    for label, x, y in zip(series.labels, series.x, series.y, strict=False):
        axes.annotate(label, (x, y), xytext=(4, 4), textcoords="offset points", color=colour, fontsize=8)
    return line


def _shortened(name: str) -> str:
    return name if len(name) <= 28 else f"…{name[-27:]}"
