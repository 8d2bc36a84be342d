"""The benchmarks' results as tables."""

from collections.abc import Iterable, Iterator

from rich.table import Table

from podberth_sim.lab.bench.latency import Size
from podberth_sim.lab.bench.soak import Soak
from podberth_sim.lab.bench.throughput import Comparison, Throughput, median


def _table(title: str, headings: str, rows: Iterable[Iterable[str]]) -> Table:
    table = Table(*headings.split("|"), title=title, title_justify="left", box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    return table


def of_throughput(found: Throughput) -> Iterator[Table]:
    def row(each: Comparison) -> Iterator[str]:
        yield from (
            f"{each.nodes:,}",
            f"{each.percentage_of_nodes}%" if each.percentage_of_nodes else "default",
        )
        yield each.kind
        stock, ours = (median(runs, "pods_a_second") for runs in (each.stock, each.podberth))
        yield from (f"{stock:.0f}", f"{ours:.0f}", f"{ours / stock:.2f}")
        yield from (f"{median(runs, 'cycle_seconds') * 1000:.2f}" for runs in (each.stock, each.podberth))
        yield f"{sum(run.by_network for run in each.podberth) / (each.pods * len(each.podberth)):.1%}"

    rates = "Stock\npods/s|Podberth\npods/s|Ratio"
    headings = f"Nodes|Sample|Pods|{rates}|Stock\nms/pod|Podberth\nms/pod|By the\nnetwork"
    yield _table(
        "Bindings a second, and the time to choose a node (medians)", headings, map(row, found.comparisons)
    )
    yield _table(
        "With the extender frozen",
        "Pods bound a second, each after two timeouts",
        [[f"{found.frozen_pods_a_second:.2f}"]],
    )


def of_latency(sizes: list[Size]) -> Iterator[Table]:
    yield _table(
        "A call's round trip, in microseconds",
        "Nodes|Call|Do-nothing\nmedian|Podberth\nmedian|Ratio|Do-nothing\np99|Podberth\np99",
        (
            [
                f"{size.nodes:,}",
                name,
                *(f"{times.median * 1e6:.0f}" for times in (size.do_nothing[name], ours)),
                f"{ours.median / size.do_nothing[name].median:.2f}",
                *(f"{times.p99 * 1e6:.0f}" for times in (size.do_nothing[name], ours)),
            ]
            for size in sizes
            for name, ours in size.calls.items()
        ),
    )
    yield _table(
        "A deciding call while the extender is busy, in milliseconds",
        "Nodes|During|Calls|Median|p99|Longest",
        (
            [f"{size.nodes:,}", name, f"{times.calls:,}"]
            + [f"{seconds * 1000:.1f}" for seconds in (times.median, times.p99, times.longest)]
            for size in sizes
            for name, times in size.during.items()
        ),
    )
    yield _table(
        "The process",
        "Nodes|Pods|Ready\nin s|Peak\nMB|Book-keeping after\na reply, µs|Neutral answers\nwhile busy",
        (
            [
                *(f"{size.nodes:,}", f"{size.pods:,}", f"{size.seconds_to_ready:.1f}"),
                *(
                    f"{size.peak_megabytes:.0f}",
                    f"{size.bookkeeping_seconds * 1e6:.0f}",
                    f"{size.neutral_during}",
                ),
            ]
            for size in sizes
        ),
    )


def of_soak(soak: Soak) -> Iterator[Table]:
    readings = ([f"{count:,}", f"{size:.1f}"] for count, size in soak.megabytes.items())
    yield _table("Resident memory", "Pod lifetimes|Resident MB", readings)
    counts = (soak.owners, soak.node_names, soak.by_network, soak.ledger_entries_left, soak.pods_left)
    headings = "Owners|Node names|By the network|Ledger entries left|Pods left"
    yield _table("At the end", headings, [[f"{count:,}" for count in counts]])
