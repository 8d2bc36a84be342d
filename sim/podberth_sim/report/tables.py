"""A comparison as tables, for the terminal and for the page."""

from collections.abc import Iterable

from podberth_model.commands import figure_table, plain_console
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
        paired = paired if comparison.seeds > 1 else "One seed cannot tell a difference from luck."
        sections.append(Section(f"Each policy minus {reference}", paired, header, differences))
    return sections


def print_sections(sections: Iterable[Section]) -> None:
    console = plain_console()
    for section in sections:
        console.print(section.title, style="bold")
        for text in filter(None, (*section.warnings, section.text)):
            console.print(text)
        for caption, lines in section.lists.items():
            console.print(f"\n{caption}:")
            for number, line in enumerate(lines, 1):
                console.print(f"{number}. {line}")
        if section.rows:
            stress = ["bold" if row[0] == section.highlight else "" for row in section.rows]
            table = figure_table(section.header, section.rows, row_styles=stress)
            for column in table.columns[: section.words]:
                column.justify = "left"
            console.print(table)
        console.print()
