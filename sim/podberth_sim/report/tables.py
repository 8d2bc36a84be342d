"""A comparison as tables, for the terminal and for the page."""

from collections.abc import Iterable

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table

from podberth_sim.evaluation import Comparison
from podberth_sim.report.page import Section


def table_sections(comparison: Comparison) -> list[Section]:
    metrics, reference = comparison.metrics, comparison.reference
    means = [
        [name, *(comparison.estimate(name, each).text() for each in metrics)] for name in comparison.outcomes
    ]
    differences = [
        [name, *(comparison.difference(name, each).text(signed=True) for each in metrics)]
        for name in comparison.outcomes
        if name != reference
    ]
    header = ["policy", *metrics]
    seeds = (
        f"The mean over {comparison.seeds} seeds, with its 95% interval."
        if comparison.seeds > 1
        else "One seed."
    )
    sections = [Section(comparison.scenario, seeds, header, means, highlight=reference)]
    if differences:
        paired = "Taken seed by seed. Where an interval excludes zero, the difference is unlikely to be luck."
        sections.append(Section(f"Each policy minus {reference}", paired, header, differences))
    return sections


def print_sections(sections: Iterable[Section]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for section in sections:
        console.print(section.title, style="bold")
        console.print(section.text)
        if section.rows:
            first, *others = section.header
            columns = (Column(name, justify="right", overflow="fold") for name in others)
            table = Table(Column(first, overflow="fold"), *columns, box=SIMPLE_HEAD)
            for row in section.rows:
                table.add_row(*row, style="bold" if row[0] == section.highlight else None)
            console.print(table)
