"""`podberth-sim demo`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from podberth_model.errors import InputError, RunError
from podberth_model.network.folder import DEFAULT_MODEL, load_model
from podberth_model.placement.features import PLACEMENT
from podberth_sim.lab.demo import report
from podberth_sim.lab.demo.generated import generate
from podberth_sim.lab.demo.outcome import Scheduler
from podberth_sim.lab.demo.picture import picture
from podberth_sim.lab.demo.runs import Results, run_schedulers
from podberth_sim.lab.demo.traced import draw_samples
from podberth_sim.lab.demo.workload import Workload

ALL_SEEN = 100  # In a larger cluster kube-scheduler looks at only some of the nodes for each pod.


def demo(
    trace: Annotated[
        Path | None, typer.Option(help="A real pod list, in place of the built-in workload.")
    ] = None,
    nodes: Annotated[Path | None, typer.Option(help="The node list for --trace.")] = None,
    sample: Annotated[
        int | None,
        typer.Option(help=f"How many of those nodes to use. Default: {ALL_SEEN}.", min=1, max=5000),
    ] = None,
    seeds: Annotated[int, typer.Option(help="How many workloads to draw and run.", min=1, max=100)] = 1,
    model: Annotated[str, typer.Option(help="A shipped model's name, or a model folder.")] = DEFAULT_MODEL,
) -> None:
    """Send one workload through kube-scheduler, MostAllocated and Podberth, on a local control plane."""
    if trace is None and (nodes or sample):
        raise InputError(f"{'--nodes' if nodes else '--sample'} needs --trace")
    load_model(model, PLACEMENT)  # Refuse a bad one now, and not after the baselines have run.
    out = Console(highlight=False)
    if trace is None:
        runs = [_show(generate(seed), seed, model=model, out=out) for seed in range(seeds)]
    else:
        samples = draw_samples(trace, nodes, size=sample or ALL_SEEN, seeds=range(seeds))
        runs = [_show(each.workload, seed, model=model, out=out) for seed, each in enumerate(samples)]
        with Console(stderr=True).status("Simulating the same pods and nodes"):
            simulated = [{name: each.simulate(name, model=model) for name in Scheduler} for each in samples]
        out.print(report.stranding([results.outcomes for results in runs], simulated))
        if len(samples[0].workload.nodes) > ALL_SEEN:
            out.print(f"Above {ALL_SEEN} nodes kube-scheduler offers only some; the simulator saw all.")
    if not all(results.decisions.by_network for results in runs):
        raise RunError("too many decisions were not the network's, so these figures do not show the model")


def _show(workload: Workload, seed: int, *, model: str, out: Console) -> Results:
    out.print(
        f"[bold]{len(workload.pods)} pods, {len(workload.nodes)} nodes, {workload.gpus} GPUs[/] "
        f"(seed {seed}), on a real local Kubernetes control plane\n"
    )
    results = run_schedulers(workload, model=model, console=Console(stderr=True, highlight=False))
    for part in (
        picture(results.outcomes),
        report.figures(results.outcomes),
        report.who_decided(results.decisions),
    ):
        out.print(part)
        out.print()
    return results
