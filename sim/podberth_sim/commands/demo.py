"""`podberth-sim demo`."""

import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from podberth_model.cluster.price_file import read_prices
from podberth_model.errors import InputError, RunError
from podberth_model.network.folder import DEFAULT_MODEL, load_model
from podberth_model.placement.features import PLACEMENT
from podberth_sim.lab.autoscaled import contest
from podberth_sim.lab.demo import report
from podberth_sim.lab.demo.generated import generate
from podberth_sim.lab.demo.live import Decisions
from podberth_sim.lab.demo.manifests import manifests_of, price_file, read_manifests
from podberth_sim.lab.demo.outcome import Scheduler
from podberth_sim.lab.demo.picture import picture
from podberth_sim.lab.demo.roll_out import Ordinary
from podberth_sim.lab.demo.runs import Results, run_roll_outs, run_schedulers
from podberth_sim.lab.demo.traced import BASELINES, draw_samples
from podberth_sim.lab.demo.workload import Workload
from podberth_sim.placement.scenarios.base import PlacementOptions
from podberth_sim.replay.cluster import predicted_cost, running_cluster
from podberth_sim.replay.opening import open_history
from podberth_sim.seeds import Purpose, generator
from podberth_sim.workloads.production import market_cluster, ordinary_cluster

ALL_SEEN = 100  # In a larger cluster kube-scheduler looks at only some of the nodes for each pod.


class Contest(StrEnum):
    BILL = "bill"
    GPUS = "gpus"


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
    only: Annotated[Contest | None, typer.Option(help="Run one of the two contests.")] = None,
    manifests: Annotated[
        Path | None, typer.Option(help="Nodes and workloads for the bill, in place of a generated cluster.")
    ] = None,
    prices: Annotated[Path | None, typer.Option(help="The price CSV for --manifests.")] = None,
    no_prices: Annotated[bool, typer.Option("--no-prices", help="Podberth must estimate prices.")] = False,
    no_usage: Annotated[bool, typer.Option("--no-usage", help="The cluster has no metrics-server.")] = False,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Keep the nodes fixed, and show the simulator's bill too.")
    ] = False,
) -> None:
    """Compare kube-scheduler, MostAllocated and Podberth on a local control plane: the bill, then GPUs."""
    if trace is None and (nodes or sample):
        raise InputError(f"{'--nodes' if nodes else '--sample'} needs --trace")
    if prices and not manifests:
        raise InputError("--prices needs --manifests")
    of_bill = manifests or no_prices or no_usage or simulate or only is Contest.BILL
    if of_bill and (trace or only is Contest.GPUS):
        raise InputError("these options belong to different contests; run them one at a time")
    load_model(model, PLACEMENT)  # Refuse a bad one now, and not after the baselines have run.
    out, runs = Console(highlight=False), []
    decisions = []
    if trace is None and only is not Contest.GPUS and not (manifests or no_prices or no_usage or simulate):
        decisions += [_autoscaled(seed, model=model, out=out) for seed in range(seeds)]
    elif trace is None and only is not Contest.GPUS:
        shown = PlacementOptions(no_prices=no_prices, no_usage=no_usage)
        runs += _bills(manifests, prices, shown, seeds=seeds, simulate=simulate, model=model, out=out)
    if trace is None and not of_bill:
        runs += [_show(generate(seed), seed, model=model, out=out) for seed in range(seeds)]
    if trace:
        samples = draw_samples(trace, nodes, size=sample or ALL_SEEN, seeds=range(seeds))
        runs = [_show(each.workload, seed, model=model, out=out) for seed, each in enumerate(samples)]
        with Console(stderr=True).status("Simulating the same pods and nodes"):
            simulated = [{name: each.simulate(name, model=model) for name in Scheduler} for each in samples]
        out.print(report.stranding([results.outcomes for results in runs], simulated))
        if len(samples[0].workload.nodes) > ALL_SEEN:
            out.print(f"Above {ALL_SEEN} nodes kube-scheduler offers only some; the simulator saw all.")
    if not all(each.by_network for each in (*decisions, *(results.decisions for results in runs))):
        raise RunError("too many decisions were not the network's, so these figures do not show the model")


def _autoscaled(seed: int, *, model: str, out: Console) -> Decisions:
    cluster = market_cluster(generator(Purpose.EVALUATION, seed), small_spot=seed % 2 == 1)
    out.print(
        f"[bold]The bill of {len(cluster.services)} Deployments[/] on a real local control plane,\n"
        "where a stand-in autoscaler starts nodes and removes empty ones\n"
    )
    results = contest.run_contest(cluster, model=model, console=Console(stderr=True, highlight=False))
    for part in (contest.table(results), report.who_decided(results[Scheduler.PODBERTH].decisions)):
        out.print(part)
        out.print()
    return results[Scheduler.PODBERTH].decisions


def _bills(
    manifests: Path | None,
    prices: Path | None,
    shown: PlacementOptions,
    *,
    seeds: int,
    simulate: bool,
    model: str,
    out: Console,
) -> list[Results]:
    runs, errors = [], Console(stderr=True, highlight=False)
    simulated: list[dict[Scheduler, float]] = []
    read_prices(prices)
    with tempfile.TemporaryDirectory(prefix="podberth-") as folder:
        for seed in range(seeds):
            if manifests:
                items = read_manifests(manifests)
            else:
                generated, prices = (
                    ordinary_cluster(generator(Purpose.EVALUATION, seed)),
                    Path(folder, "prices.csv"),
                )
                items = manifests_of(generated)
                prices.write_text(price_file(generated))
            cluster = Ordinary(
                manifests=items,
                prices=prices,
                shows_prices=not shown.no_prices,
                shows_usage=not shown.no_usage,
            )
            nodes, deployments = (len(cluster.of_kind(kind)) for kind in ("Node", "Deployment"))
            out.print(
                f"[bold]The bill of {nodes} nodes and {deployments} Deployments[/], after they roll, scale "
                "and roll again,\non a real local Kubernetes control plane\n"
            )
            recording = Path(folder, f"recording-{seed}")
            results = run_roll_outs(
                cluster, model=model, console=errors, recording=recording if simulate else None
            )
            _print(out, results, report.bill(results.outcomes, results.repacked))
            runs.append(results)
            if simulate:
                with errors.status("Simulating the same cluster"):
                    simulated.append({})
                    for name in Scheduler:
                        found = running_cluster(open_history(recording / name, read_prices(prices)))
                        simulated[-1][name] = predicted_cost(found, BASELINES.get(name, model), shown)
    if simulate:
        out.print(report.predicted([results.outcomes for results in runs], simulated))
    return runs


def _print(out: Console, results: Results, figures: Table) -> None:
    for part in (picture(results.outcomes), figures, report.who_decided(results.decisions)):
        out.print(part)
        out.print()


def _show(workload: Workload, seed: int, *, model: str, out: Console) -> Results:
    out.print(
        f"[bold]{len(workload.pods)} pods, {len(workload.nodes)} nodes, {workload.gpus} GPUs[/] "
        f"(seed {seed}), on a real local Kubernetes control plane\n"
    )
    results = run_schedulers(workload, model=model, console=Console(stderr=True, highlight=False))
    _print(out, results, report.figures(results.outcomes))
    return results
