"""`podberth-sim bench`."""

import sys
from enum import StrEnum
from typing import Annotated

import msgspec
import typer
from rich.table import Table

from podberth_model.commands import plain_console
from podberth_model.errors import InputError
from podberth_sim.lab.bench import assess, latency, memory, queue, repack, soak, tables, throughput
from podberth_sim.lab.bench.fleet import PODS_A_NODE

SIZES = [100, 1000, 5000]


class Part(StrEnum):
    THROUGHPUT = "throughput"
    LATENCY = "latency"
    SOAK = "soak"
    REPACK = "repack"
    ASSESS = "assess"
    QUEUE = "queue"
    MEMORY = "memory"


def bench(
    parts: Annotated[
        list[Part] | None, typer.Argument(help="Default: throughput and latency.", case_sensitive=False)
    ] = None,
    nodes: Annotated[
        list[int] | None,
        typer.Option(
            help="Repeatable; latency takes the largest. Default: 100, 1000 and, for the extender, 5000.",
            min=10,
            max=20_000,
        ),
    ] = None,
    pods: Annotated[int, typer.Option(help="throughput: pods in each run.", min=10, max=100_000)] = 1000,
    rounds: Annotated[int, typer.Option(help="throughput: runs of each scheduler.", min=1, max=100)] = 3,
    percentage_of_nodes: Annotated[
        list[int] | None,
        typer.Option(
            help="throughput: both sides' node sample. Repeatable. Default: 0, stock.", min=0, max=100
        ),
    ] = None,
    offered: Annotated[int, typer.Option(help="latency: nodes in each call.", min=2)] = 500,
    calls: Annotated[int, typer.Option(help="latency: calls of each kind.", min=1, max=100_000)] = 1000,
    lifetimes: Annotated[int, typer.Option(help="soak: pods that come and go.", min=100)] = 200_000,
    clusters: Annotated[int, typer.Option(help="repack: small clusters to solve.", min=0, max=1000)] = 12,
    jobs: Annotated[
        list[int] | None,
        typer.Option(help="queue: Jobs, on 1000 nodes. Default: 500 and 5000.", min=1, max=50_000),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
) -> None:
    """Measure the extender's speed and memory beside the stock scheduler's, or another part's."""
    chosen, sizes = parts or [Part.THROUGHPUT, Part.LATENCY], nodes or SIZES
    if sys.platform != "linux":
        raise InputError("bench reads memory from /proc, so it needs Linux")
    if Part.THROUGHPUT in chosen and pods > min(sizes) * PODS_A_NODE:
        raise InputError(
            f"--pods: {pods:,} may not fit {min(sizes):,} nodes; the limit is {PODS_A_NODE} a node"
        )
    results: dict[str, object] = {}
    shown: list[Table] = []
    if Part.THROUGHPUT in chosen:
        rates = throughput.measure(
            sizes=sizes, pods=pods, rounds=rounds, percentages=percentage_of_nodes or [0]
        )
        results["throughput"] = rates
        shown += tables.of_throughput(rates)
    if Part.LATENCY in chosen:
        times = latency.measure(nodes=max(sizes), offered=min(offered, max(sizes)), calls=calls)
        results["latency"] = times
        shown += tables.of_latency(times)
    if Part.SOAK in chosen:
        results["soak"] = soaked = soak.measure(lifetimes=lifetimes)
        shown += tables.of_soak(soaked)
    if Part.REPACK in chosen:
        results["repack"] = plans = repack.measure(sizes=nodes or SIZES[:2], clusters=clusters)
        shown += tables.of_plans(plans)
    if Part.ASSESS in chosen:
        results["assess"] = assessed = [each for size in nodes or SIZES[:2] for each in assess.measure(size)]
        shown += tables.of_assessments(assessed)
    if Part.QUEUE in chosen:
        count = max(nodes or [1000])
        results["queue"] = steps = [queue.measure(nodes=count, jobs=each) for each in jobs or [500, 5000]]
        shown += tables.of_queue(steps)
    if Part.MEMORY in chosen:
        results["memory"] = peaks = list(map(memory.measure, sizes))
        shown += tables.of_memory(peaks)
    if as_json:
        typer.echo(msgspec.json.encode(results).decode())
    else:
        for table in shown:
            plain_console().print(table, "")
