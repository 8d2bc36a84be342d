"""The demo's tables."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from rich.table import Table
from rich.text import Text

from podberth_model.commands import figure_table
from podberth_sim.lab.demo.live import Decisions
from podberth_sim.lab.demo.outcome import Outcomes, Scheduler
from podberth_sim.lab.demo.repacking import Repacked


def figures(outcomes: Outcomes) -> Table:
    """The schedulers side by side, with the best of each row marked."""
    workload = next(iter(outcomes.values())).workload
    rows = {f"Nodes in use, of {len(workload.nodes)}": [each.nodes_in_use for each in outcomes.values()]}
    if workload.measured:
        rows["Hot nodes"] = [each.hot_nodes for each in outcomes.values()]
    rows[f"Stranded GPUs, of {workload.gpus}"] = [each.stranded_gpus for each in outcomes.values()]
    rows[f"Pods left Pending, of {len(workload.pods)}"] = [len(each.pending) for each in outcomes.values()]
    cells = [[name, *marked(values)] for name, values in rows.items()]
    return figure_table(["Fewer is better", *outcomes], cells)


def bill(outcomes: Outcomes, repacked: Repacked | None) -> Table:
    workload, free = outcomes[Scheduler.PODBERTH].workload, outcomes[Scheduler.MOST_ALLOCATED].hourly_cost
    columns = {str(name): each for name, each in outcomes.items()}
    columns |= {"Repacked": repacked.outcome} if repacked else {}
    ends = columns.values()
    rows: dict[str, tuple[str, list[float]]] = {
        "Hourly cost, CPU nodes": (".2f", [each.hourly_cost for each in ends]),
        "Share of MostAllocated's": (".2f", [each.hourly_cost / (free or 1) for each in ends]),
        f"Nodes in use, of {len(workload.nodes)}": ("d", [each.nodes_in_use for each in ends]),
        "Hot nodes": ("d", [each.hot_nodes for each in ends]),
        "Pods left Pending": ("d", [len(each.pending) for each in ends]),
    }
    if repacked:
        rows["Evictions"] = "d", [*(0 for _ in outcomes), repacked.evictions]
    cells = [[name, *marked(values, form)] for name, (form, values) in rows.items()]
    return figure_table(["Less is better", *columns], cells)


def marked(values: Sequence[float], form: str = "d") -> list[str | Text]:
    return [Text(format(value, form), "bold green" if value == min(values) else "") for value in values]


def predicted(live: Sequence[Outcomes], simulated: Sequence[Mapping[Scheduler, float]]) -> Table:
    rows = (
        [str(run), *(f"{real[name].hourly_cost:.2f} ({modelled[name]:.2f})" for name in Scheduler)]
        for run, (real, modelled) in enumerate(zip(live, simulated, strict=True))
    )
    return figure_table(["Run", *Scheduler], rows, title="Hourly cost: live (simulated)")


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

    def cell(name: Scheduler, seeds: slice) -> str:
        real, modelled = (fmean(run[name].stranded_pct for run in runs[seeds]) for runs in (live, simulated))
        return f"{real:.2f}% ({modelled:.2f}%)"

    seeds = {str(seed): slice(seed, seed + 1) for seed in range(len(live))} | {"Mean": slice(None)}
    rows = ([label, *(cell(name, span) for name in Scheduler)] for label, span in seeds.items())
    return figure_table(["Seed", *Scheduler], rows, title="Stranded GPUs: live (simulated)")
