"""Runs each scheduler in turn, and shows the nodes filling up."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn

from podberth_sim.lab.demo.live import Decisions, run_live
from podberth_sim.lab.demo.outcome import Outcome, Outcomes, Scheduler
from podberth_sim.lab.demo.picture import picture
from podberth_sim.lab.demo.repacking import Repacked
from podberth_sim.lab.demo.roll_out import STEPS, Ordinary, RolledOut, roll_out
from podberth_sim.lab.demo.workload import Workload

LINES_BESIDE_THE_NODES = 9


@dataclass(frozen=True)
class Results:
    outcomes: Outcomes
    decisions: Decisions
    repacked: Repacked | None = None


def run_schedulers(workload: Workload, *, model: str, console: Console) -> Results:
    """`console` shows progress: a moving picture on a terminal, else a line for each scheduler."""
    outcomes: Outcomes = {scheduler: Outcome(workload) for scheduler in Scheduler}
    progress = Progress(
        SpinnerColumn(), "{task.description}", BarColumn(), MofNCompleteColumn(), "pods", TimeElapsedColumn()
    )

    def screen() -> RenderableType:
        return Group(picture(outcomes, rows=console.height - LINES_BESIDE_THE_NODES), "", progress)

    def run(scheduler: Scheduler) -> Decisions:
        if not console.is_terminal:
            console.print(f"Sending {len(workload.pods)} pods through {scheduler}")
        task = progress.add_task(scheduler, total=len(workload.pods))
        return run_live(scheduler, outcomes[scheduler], model=model, on_pod=partial(progress.advance, task))

    with Live(get_renderable=screen, console=console, transient=True):
        decisions = {scheduler: run(scheduler) for scheduler in Scheduler}
    return Results(outcomes, decisions[Scheduler.PODBERTH])


def run_roll_outs(cluster: Ordinary, *, model: str, console: Console, recording: Path | None) -> Results:
    """`recording` gets a folder for each scheduler, with the cluster as that one found it."""
    progress = Progress(
        SpinnerColumn(), "{task.description}", BarColumn(), TimeElapsedColumn(), console=console
    )

    def run(scheduler: Scheduler) -> RolledOut:
        if not console.is_terminal:
            console.print(f"Rolling out every Deployment through {scheduler}")
        steps = len(STEPS) + 1 if scheduler is Scheduler.PODBERTH else len(STEPS)  # The last is repacking.
        task = progress.add_task(f"Roll-outs through {scheduler}", total=steps)
        folder = recording / scheduler if recording else None
        return roll_out(
            cluster,
            scheduler,
            model=model,
            on_step=partial(progress.advance, task),
            recording=folder,
            repacks=True,
        )

    with Live(progress, console=console, transient=True):
        runs = {scheduler: run(scheduler) for scheduler in Scheduler}
    _, decisions, repacked = runs[Scheduler.PODBERTH]
    return Results({name: each.outcome for name, each in runs.items()}, decisions, repacked)
