"""The demo's tables."""

from collections.abc import Sequence
from statistics import fmean

from rich import box
from rich.table import Table
from rich.text import Text

from podberth_sim.lab.demo.live import Decisions
from podberth_sim.lab.demo.outcome import Outcomes, Scheduler


def _table(*headings: str, title: str | None = None) -> Table:
    table = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", show_edge=False, pad_edge=False)
    for place, heading in enumerate(headings):
        table.add_column(heading, justify="right" if place else "left")
    return table


def figures(outcomes: Outcomes) -> Table:
    """The schedulers side by side, with the best of each row marked."""
    workload = next(iter(outcomes.values())).workload
    rows = {f"Nodes in use, of {len(workload.nodes)}": [each.nodes_in_use for each in outcomes.values()]}
    if workload.measured:
        rows["Hot nodes"] = [each.hot_nodes for each in outcomes.values()]
    rows[f"Stranded GPUs, of {workload.gpus}"] = [each.stranded_gpus for each in outcomes.values()]
    rows[f"Pods left Pending, of {len(workload.pods)}"] = [len(each.pending) for each in outcomes.values()]
    table = _table("Fewer is better", *outcomes)
    for name, values in rows.items():
        table.add_row(
            name, *(Text(str(value), "bold green" if value == min(values) else "") for value in values)
        )
    return table


def who_decided(decisions: Decisions) -> Text:
    line = Text(
        f"Podberth's decisions: {decisions.network} by the network, {decisions.fallback} by fallback, "
        f"{decisions.only_node} with no choice"
    )
    if decisions.ignored:
        line.append(f"\nkube-scheduler gave up on {decisions.ignored} calls: is the machine busy?", "yellow")
    return line


def stranding(live: Sequence[Outcomes], simulated: Sequence[Outcomes]) -> Table:
    """Stranded GPUs for each seed and on average, with the simulator's figure beside the live one."""
    table = _table("Seed", *Scheduler, title="Stranded GPUs: live (simulated)")

    def cell(name: Scheduler, seeds: slice) -> str:
        real, modelled = (fmean(run[name].stranded_pct for run in runs[seeds]) for runs in (live, simulated))
        return f"{real:.2f}% ({modelled:.2f}%)"

    for seed in range(len(live)):
        table.add_row(str(seed), *(cell(name, slice(seed, seed + 1)) for name in Scheduler))
    table.add_row("Mean", *(cell(name, slice(None)) for name in Scheduler), style="bold")
    return table
