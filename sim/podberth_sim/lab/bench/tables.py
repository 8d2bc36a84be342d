"""The benchmarks' results as tables."""

import statistics
from collections.abc import Iterable, Iterator

from rich.table import Table

from podberth_model.commands import figure_table
from podberth_sim.lab.bench.assess import Assessed
from podberth_sim.lab.bench.latency import Size
from podberth_sim.lab.bench.memory import Peaks
from podberth_sim.lab.bench.queue import Steps
from podberth_sim.lab.bench.repack import Plans
from podberth_sim.lab.bench.soak import Soak
from podberth_sim.lab.bench.throughput import Comparison, Run, Throughput, median


def _table(title: str, headings: str, rows: Iterable[Iterable[str]]) -> Table:
    return figure_table(headings.split("|"), rows, title=title)


def _ratio(runs: list[Run], others: list[Run]) -> str:
    """The median of the rounds, with their range."""
    ratios = [ours.pods_a_second / theirs.pods_a_second for ours, theirs in zip(runs, others, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def of_throughput(found: Throughput) -> Iterator[Table]:
    def row(each: Comparison) -> Iterator[str]:
        yield f"{each.nodes:,}"
        yield f"{each.percentage_of_nodes}%" if each.percentage_of_nodes else "default"
        yield each.kind
        yield from (f"{median(runs, 'pods_a_second'):.0f}" for runs in (each.stock, each.podberth))
        yield from (_ratio(each.podberth, runs) for runs in (each.stock, each.do_nothing))
        yield from (f"{median(runs, 'cycle_seconds') * 1000:.2f}" for runs in (each.stock, each.podberth))
        yield f"{sum(run.by_network for run in each.podberth) / (each.pods * len(each.podberth)):.1%}"

    rates = "Stock\npods/s|Podberth\npods/s|Share of\nstock|Share of\ndo-nothing"
    headings = f"Nodes|Sample|Pods|{rates}|Stock\nms/pod|Podberth\nms/pod|By the\nnetwork"
    yield _table(
        "Bindings a second, and the time to choose a node (medians)", headings, map(row, found.comparisons)
    )
    frozen = [[f"{found.frozen_pods_a_second:.2f}"]]
    yield _table("With the extender frozen", "Pods bound a second, each after two timeouts", frozen)


def of_latency(sizes: list[Size]) -> Iterator[Table]:
    calls, busy, process = [], [], []
    for size in sizes:
        nodes = f"{size.nodes:,}"
        for name, ours in size.calls.items():
            bare = size.do_nothing[name]
            medians, tails = _scaled(1e6, bare.median, ours.median), _scaled(1e6, bare.p99, ours.p99)
            calls.append([nodes, name, *medians, f"{ours.median / bare.median:.2f}", *tails])
        for name, times in size.during.items():
            spread = _scaled(1e3, times.median, times.p99, times.longest, digits=1)
            busy.append([nodes, name, f"{times.calls:,}", *spread])
        figures = _scaled(1, size.peak_megabytes, size.bookkeeping_seconds * 1e6, size.neutral_during)
        process.append([nodes, f"{size.pods:,}", f"{size.seconds_to_ready:.1f}", *figures])
    headings = "Nodes|Call|Do-nothing\nmedian|Podberth\nmedian|Ratio|Do-nothing\np99|Podberth\np99"
    yield _table("A call's round trip, in microseconds", headings, calls)
    headings = "Nodes|During|Calls|Median|p99|Longest"
    yield _table("A deciding call while the extender is busy, in milliseconds", headings, busy)
    headings = "Nodes|Pods|Ready\nin s|Peak\nMB|Book-keeping after\na reply, µs|Neutral answers\nwhile busy"
    yield _table("The process", headings, process)


def _scaled(factor: float, *values: float, digits: int = 0) -> list[str]:
    return [f"{factor * value:.{digits}f}" for value in values]


def of_soak(soak: Soak) -> Iterator[Table]:
    readings = ([f"{count:,}", f"{size:.1f}"] for count, size in soak.megabytes.items())
    yield _table("Resident memory", "Pod lifetimes|Resident MB", readings)
    counts = (soak.owners, soak.node_names, soak.by_network, soak.ledger_entries_left, soak.pods_left)
    headings = "Owners|Node names|By the network|Ledger entries left|Pods left"
    yield _table("At the end", headings, [[f"{count:,}" for count in counts]])


def of_plans(plans: Plans) -> Iterator[Table]:
    speeds = (
        [
            *(f"{count:,.0f}" for count in (s.nodes, s.pods, s.moves, s.started, s.mebibytes)),
            f"{s.seconds:.2f}",
        ]
        for s in plans.speeds
    )
    yield _table("The time of a plan", "Nodes|Pods|Moves|Started|MiB|Seconds", speeds)
    gaps = (
        [str(seed), *_scaled(1, gap.before, gap.planned, gap.optimum, gap.planned / gap.optimum, digits=3)]
        for seed, gap in enumerate(plans.gaps)
    )
    yield _table("The hourly cost of small clusters", "Seed|Before|Planned|Optimum|Ratio", gaps)


def of_assessments(found: list[Assessed]) -> Iterator[Table]:
    rows = (
        [f"{each.nodes:,}", f"{each.pods:,}", each.autoscaler, *_scaled(1, each.seconds, each.mebibytes)]
        for each in found
    )
    yield _table("An assessment of a snapshot", "Nodes|Pods|Autoscaler|Seconds|MiB", rows)


def of_queue(found: list[Steps]) -> Iterator[Table]:
    rows = (
        [
            *(f"{count:,}" for count in (each.nodes, each.jobs, each.released)),
            *_scaled(1, each.seconds_to_release, each.step_seconds, each.newcomer_seconds, digits=2),
        ]
        for each in found
    )
    yield _table(
        "The queue, in seconds",
        "Nodes|Jobs|Released|Releasing\nthem|A step\nafterwards|A new Job\nwaits",
        rows,
    )


def of_memory(found: list[Peaks]) -> Iterator[Table]:
    rows = ([f"{each.nodes:,}", f"{each.pods:,}", *_scaled(1, *each.mebibytes.values())] for each in found)
    yield _table("Peak memory, in MiB", "|".join(["Nodes", "Pods", *found[0].mebibytes]), rows)
