"""`podberth-sim evaluate`."""

import json
from typing import Annotated

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table
from typer import Argument, Option

from podberth_sim.commands import options
from podberth_sim.evaluation import Comparison, compare
from podberth_sim.executors import open_executor
from podberth_sim.placement.policies import ServingPath
from podberth_sim.scenarios.base import Options
from podberth_sim.scenarios.catalogue import SCENARIOS, open_scenarios


def evaluate(
    scenario: Annotated[str, Argument(help=f"One of {', '.join(SCENARIOS)}.")],
    trace: options.Trace = None,
    nodes: options.Nodes = None,
    policy: Annotated[
        list[str] | None,
        Option(help="A baseline (trimaran:40), podberth, a shipped model or a model folder. Repeat it."),
    ] = None,
    seeds: Annotated[
        int | None, Option(min=1, max=100_000, help="The default is the scenario's own.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    part: options.TracePart = None,
    machines: options.Machines = None,
    whole_gpus: options.WholeGpus = False,
    spread: options.Spread = False,
    no_deletions: options.NoDeletions = False,
    warm_start: options.WarmStart = None,
    expand_to: options.ExpandTo = None,
    serving_path: Annotated[
        ServingPath | None, Option(help="Model kube-scheduler's node sample, and the webhook that decides.")
    ] = None,
    workers: options.Workers = None,
    dask: options.Dask = None,
) -> None:
    """Compare placement policies on the same episodes."""
    chosen = Options(
        trace=trace,
        nodes=nodes,
        part=part,
        machines=machines,
        serving_path=serving_path,
        whole_gpus=whole_gpus,
        spread=spread,
        no_deletions=no_deletions,
        warm_start=warm_start,
        expand_to=expand_to,
    )
    (opened,) = open_scenarios([scenario], chosen)
    with open_executor(workers=workers, dask=dask) as executor:
        comparison = compare(
            opened, policy or list(opened.policies), seeds=seeds or opened.seeds, executor=executor
        )
    if as_json:
        print(json.dumps(comparison.as_json(), indent=2))
    else:
        _print_tables(comparison)


def _print_tables(comparison: Comparison) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    tables = []
    for _ in range(2):
        columns = (Column(metric, justify="right", overflow="fold") for metric in comparison.metrics)
        tables.append(Table(Column("policy", overflow="fold"), *columns, box=SIMPLE_HEAD))
    means, differences = tables
    for name in comparison.outcomes:
        means.add_row(name, *(comparison.estimate(name, metric).text() for metric in comparison.metrics))
        if name != comparison.reference:
            differences.add_row(
                name,
                *(comparison.difference(name, metric).text(signed=True) for metric in comparison.metrics),
            )
    console.print(f"{comparison.scenario}: mean and 95% interval over {comparison.seeds} seeds", means)
    if differences.rows:
        console.print(f"Each policy minus {comparison.reference}, seed by seed", differences)
