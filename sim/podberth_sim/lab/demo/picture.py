"""Draws the nodes. Every state has its own symbol, so the picture also reads without colour."""

import math

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from podberth_sim.lab.demo.outcome import Load, Outcome, Outcomes

BAR = 10
GRID_WIDTH = 20
MOST_ROWS = 40


def picture(outcomes: Outcomes, *, rows: int = MOST_ROWS) -> RenderableType:
    """A line for each node if that takes at most `rows` lines, else a character for each."""
    workload = next(iter(outcomes.values())).workload
    table = Table(box=None, padding=(0, 2, 0, 0), pad_edge=False)
    if workload.measured and len(workload.nodes) <= rows:
        table.add_column("Node", style="dim", no_wrap=True)
        for name in outcomes:
            table.add_column(name, no_wrap=True)
        for node in workload.nodes:
            table.add_row(
                node.name, *(_line(outcome.loads[node.name], outcome) for outcome in outcomes.values())
            )
        legend = (
            "CPU: [green]█[/] used  [green]░[/] only requested  [red]![/] hot    "
            "GPU: [cyan]■[/] taken  □ idle  [yellow]x[/] stranded"
        )
    else:
        for name in outcomes:
            table.add_column(name, no_wrap=True)
        table.add_row(*map(_grid, outcomes.values()))
        legend = "A node: · empty  [green]▁▄█[/] CPU requested  [yellow]1-9[/] stranded GPUs"
        legend += "  [red]![/] hot" if workload.measured else ""
    return Group(table, "", Text.from_markup(legend))


def _line(load: Load, outcome: Outcome) -> Text:
    used = min(math.ceil(BAR * load.used_cpu / load.node.cpu), BAR)
    taken = min(max(used, math.ceil(BAR * load.cpu / load.node.cpu)), BAR)
    idle = ("x" * load.idle_gpus, "bold yellow") if outcome.gpus_refused else ("□" * load.idle_gpus, "dim")
    return Text.assemble(
        ("█" * used + "░" * (taken - used), "red" if load.hot else "green"),
        ("·" * (BAR - taken), "dim"),
        ("! " if load.hot else "  ", "bold red"),
        ("■" * load.gpus, "cyan"),
        idle,
    )


def _grid(outcome: Outcome) -> Text:
    cells = [_cell(load, outcome) for load in outcome.loads.values()]
    starts = range(0, len(cells), GRID_WIDTH)
    return Text("\n").join(Text.assemble(*cells[start : start + GRID_WIDTH]) for start in starts)


def _cell(load: Load, outcome: Outcome) -> tuple[str, str]:
    if load.hot:
        return "!", "bold red"
    if load.idle_gpus and outcome.gpus_refused:
        return str(min(load.idle_gpus, 9)), "bold yellow"
    if not load.pods:
        return "·", "dim"
    return "▁▂▃▄▅▆▇█"[min(int(8 * load.cpu / (load.node.cpu or 1)), 7)], "green"
