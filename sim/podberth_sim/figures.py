"""The tables of docs/benchmarks.md that span several evaluations. `make bench` runs this module."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import typer

from podberth_model.cluster.node import NOWHERE
from podberth_model.commands import launch
from podberth_model.compiled import Floats
from podberth_model.errors import InputError
from podberth_model.tables.table import read_table
from podberth_sim.catalogue import open_scenarios
from podberth_sim.evaluation import Comparison, Estimate, compare
from podberth_sim.executors import Workers, open_executor
from podberth_sim.papers.vm_fill.scenario import POOLED, VmFill, VmFillOptions
from podberth_sim.placement.episode import KARPENTERS, REPACKERS, Episode, timed_episode
from podberth_sim.placement.policies import Policy, ServingPath, parse_policy
from podberth_sim.placement.priced import as_seen
from podberth_sim.placement.scenarios.base import DEFAULT_HOT_PRICE, RULE, PlacementOptions
from podberth_sim.placement.scenarios.bill import BY_PLACEMENT, BY_SCALER, Bill, RollOut
from podberth_sim.placement.scenarios.gpu_fill import TRAINING_NODES, GpuFill
from podberth_sim.placement.scenarios.usage import NODES, Churn, UsageScenario
from podberth_sim.policies import UNTRAINED
from podberth_sim.progress import counting
from podberth_sim.seeds import Purpose, generator
from podberth_sim.workloads.draws import arrivals_and_lifetimes
from podberth_sim.workloads.lists import GIB, NodeList, PodList

FINAL, FIRST_REFUSAL = ENDS = "allocated_pct_at_130", "allocated_pct_at_first_refusal"
TRIMARAN, FREE, COST = "trimaran:40", "most-allocated", "hourly_cost"
app = typer.Typer(add_completion=False)


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def _on_every_list(
    traces: Path, policies: list[str], seeds: int, executor: Executor, **options: Any
) -> dict[str, Comparison]:
    paths = sorted((traces / "alibaba-gpu-2023").glob("openb_pod_list_*.csv"))
    if not paths:
        raise InputError(f"{traces}: holds no alibaba-gpu-2023/openb_pod_list_*.csv")
    lists = {}
    for path in paths:
        (filling,) = open_scenarios(["gpu-fill"], trace=path, **options)
        found = compare(filling, policies, seeds=seeds, executor=executor)
        lists[path.stem.removeprefix("openb_pod_list_")] = replace(found, reference="fgd")
    return lists


def _over_lists(lists: dict[str, Comparison], policy: str, metric: str) -> Floats:
    """Return, for each seed, the mean over the lists."""
    means: Floats = np.mean([each.samples(policy, metric) for each in lists.values()], axis=0)
    return means


def _lead(lists: dict[str, Comparison], policy: str, metric: str) -> str:
    return Estimate.of(_over_lists(lists, policy, metric) - _over_lists(lists, "fgd", metric)).text(
        signed=True
    )


@app.command()
def lists(traces: Path, models: list[str], seeds: int = 10, workers: Workers = None) -> None:
    """`gpu-fill` on each Alibaba list, beside the published results for the whole lists."""
    table = read_table(traces / "alibaba-gpu-2023" / "published_results.csv", ("pod_list", "policy", FINAL))
    keys = zip(table.texts("pod_list"), table.texts("policy"), strict=True)
    published = dict(zip(keys, table.numbers(FINAL), strict=True))
    with open_executor(workers=workers) as executor:
        found = _on_every_list(traces, ["best-fit", "fgd", *models], seeds, executor)
    rows = [
        [
            name,
            f"{each.estimate('best-fit', FINAL).mean:.2f} ({published[name, 'bestfit']:.2f})",
            f"{each.estimate('fgd', FINAL).mean:.2f} ({published[name, 'fgd']:.2f})",
            *(
                " / ".join(each.difference(model, metric).text(signed=True) for metric in ENDS)
                for model in models
            ),
        ]
        for name, each in found.items()
    ]
    baselines = (
        " / ".join(f"{_over_lists(found, policy, metric).mean():.2f}" for metric in ENDS)
        for policy in ("best-fit", "fgd")
    )
    leads = (" / ".join(_lead(found, model, metric) for metric in ENDS) for model in models)
    header = ["List", "best-fit (published)", "fgd (published)", *(f"{each} minus fgd" for each in models)]
    _print_table(header, [*rows, ["**mean**", *baselines, *leads]])
    print("A pair of figures is for the end, and for the first refused pod.")


def _usage_cost(used: Comparison, policy: str) -> Floats:
    """Return the percent of nodes in use, plus hot time at the default price."""
    nodes, hot = (used.samples(policy, metric) for metric in ("nodes_in_use", "hot_pod_time_pct"))
    return 100 * nodes / NODES + DEFAULT_HOT_PRICE * hot


@app.command()
def models(
    traces: Path,
    names: list[str],
    seeds: int = 4,
    serving_path: ServingPath | None = None,
    workers: Workers = None,
) -> None:
    """One row for each model, on all Alibaba lists and on Bitbrains."""
    (usage,) = open_scenarios(["usage"], trace=traces / "bitbrains", serving_path=serving_path)
    with open_executor(workers=workers) as executor:
        filled = _on_every_list(traces, ["fgd", *names], seeds, executor, serving_path=serving_path)
        used = compare(usage, [TRIMARAN, *names], seeds=usage.seeds, executor=executor)
    rows = (
        [
            Path(name).name,
            *(_lead(filled, name, metric) for metric in ENDS),
            *(f"{used.estimate(name, metric).mean:.2f}" for metric in ("nodes_in_use", "hot_pod_time_pct")),
            Estimate.of(_usage_cost(used, TRIMARAN) - _usage_cost(used, name)).text(signed=True),
        ]
        for name in names
    )
    on_gpus = ["At 130%, minus fgd", "At first refusal, minus fgd"]
    _print_table(["Model", *on_gpus, "Nodes in use", "Hot pod time (%)", f"Saved against {TRIMARAN}"], rows)
    print(f"fgd allocated {_over_lists(filled, 'fgd', FINAL).mean():.2f}%")


@app.command()
def without_metrics(seeds: int = 20) -> None:
    """Nodes in use and pods refused on generated clusters that report no usage."""
    names, rows = ("kube-default", "most-allocated", "best-fit", "pack"), []
    for scenario in (UsageScenario(PlacementOptions()), Churn(PlacementOptions())):
        episodes = [
            replace(scenario.episode(generator(Purpose.EVALUATION, seed)), usage=None)
            for seed in range(seeds)
        ]
        rows.append([f"`{scenario.name}`"])
        for policy in map(parse_policy, names):
            found = [scenario.outcome(each, policy.play(each)).metrics for each in episodes]
            means = (np.mean([each[metric] for each in found]) for metric in ("nodes_in_use", "refused"))
            rows[-1].append(" / ".join(f"{mean:.1f}" for mean in means))
    _print_table(["Nodes in use / pods refused", *names], rows)


def _ratio(ours: Floats, theirs: Floats) -> str:
    """Return the geometric mean, so that dear clusters do not outweigh the others."""
    logs = Estimate.of(np.log(ours / theirs))
    return f"{np.exp(logs.mean):.3f} ± {np.exp(logs.mean) * logs.ci95:.3f}"


@app.command()
def bill(trace: Path | None = None, seeds: int = 30, workers: Workers = None) -> None:
    """`bill`, with each cost as a share of MostAllocated's under the same scaler."""
    references = {each: f"{FREE}+{each.partition('+')[2]}" for each in BY_PLACEMENT}
    _print_bills(references, PlacementOptions(trace=trace), seeds, workers)


@app.command()
def scalers(
    trace: Path | None = None, seeds: int = 30, only: list[str] | None = None, workers: Workers = None
) -> None:
    """`bill`, with each cost as a share of MostAllocated's under Karpenter."""
    policies = (
        *BY_SCALER,
        *(f"podberth+repack-replicas{beside}" for beside in ("", "+karpenter")),
    )
    references = dict.fromkeys((*(only or policies), BY_SCALER[1]), BY_SCALER[1])
    _print_bills(references, PlacementOptions(trace=trace), seeds, workers)


@app.command()
def rules(models: list[str], seeds: int = 30, workers: Workers = None) -> None:
    """`bill` under Cluster Autoscaler, against `square-root` and the rules that read usage."""
    warm = [f"{rule}:{limit}" for rule in ("ceiling", "trimaran") for limit in (30, 50, 70)] + ["load-aware"]
    policies = [f"{each}+cluster-autoscaler" for each in ("square-root", *warm, *models)]
    _print_bills(dict.fromkeys(policies, policies[0]), PlacementOptions(), seeds, workers)


@app.command()
def planners(
    models: list[str], tight_requests: bool = False, seeds: int = 30, workers: Workers = None
) -> None:
    """`bill` with the repacker, driven by each model and by the rule that training starts from."""
    policies = [f"{each}+repack-replicas" for each in (*([] if tight_requests else [RULE]), *models)]
    if tight_requests:
        policies = [f"{FREE}+karpenter", f"{FREE}+cluster-autoscaler", *policies]
    references = dict.fromkeys(policies, policies[0])
    _print_bills(references, PlacementOptions(tight_requests=tight_requests), seeds, workers)


def _print_bills(references: dict[str, str], options: PlacementOptions, seeds: int, workers: Workers) -> None:
    with open_executor(workers=workers) as executor:
        found = compare(Bill(options), list(references), seeds=seeds, executor=executor)
    others = [
        "evictions_per_100_pod_days",
        "under_count_minutes_per_100_pod_days",
        "hot_pod_time_pct",
        "pending_pod_hours",
    ]
    rows = (
        [
            f"`{policy}`",
            _ratio(found.samples(policy, COST), found.samples(reference, COST)),
            *(f"{found.estimate(policy, metric).mean:.2f}" for metric in (COST, *others)),
        ]
        for policy, reference in references.items()
    )
    _print_table(
        [
            "Policy",
            "Share",
            "An hour",
            "Evictions",
            "Minutes under count",
            "Hot pod time (%)",
            "Pending pod hours",
        ],
        rows,
    )


_TOLD = {
    "Prices and usage": (True, np.inf),
    "Prices alone": (True, -1),
    "Usage alone": (False, np.inf),
    "Neither": (False, -1),
}


def _roll_out_cluster(rows: Sequence[tuple[str, str]], repeats: int, seed: int) -> Floats:
    """Return each row's mean cost and hot nodes, over several stock placements of one cluster."""
    scenario, rng = RollOut(PlacementOptions()), generator(Purpose.EVALUATION, seed)
    cluster, sums = scenario.cluster(rng, training=False), np.zeros((len(rows), 2))
    policies = {name: scenario.policy(name) for name, _ in rows}
    for _ in range(repeats):
        episode = scenario.episode_of(rng, cluster)
        for row, (name, told) in enumerate(rows):
            policy, (prices, until) = policies[name], _TOLD[told]
            assert policy is not None
            found = scenario.played(policy, as_seen(episode, prices=prices, usage_until=until), seed).metrics
            sums[row] += found[COST], found["hot_nodes"]
    return sums / repeats


@app.command()
def roll_outs(clusters: int = 300, repeats: int = 3, workers: Workers = None) -> None:
    """The distribution of `roll-out`'s cost over MostAllocated's, with and without prices and usage."""
    both, *_, neither = _TOLD
    rows = [(FREE, neither), ("kube-default", neither)]
    rows += [(name, told) for name in ("square-root", RULE) for told in (both, neither)]
    rows += [("podberth", told) for told in _TOLD]
    with open_executor(workers=workers) as executor:
        played = executor.map(partial(_roll_out_cluster, rows, repeats), range(clusters))
        cost, hot = np.array(list(counting(played, "Rolling out", clusters))).T
    cool, table = hot[0] == 0, []
    for row, (name, told) in enumerate(rows):
        ratio = cost[row] / cost[0]
        spread = (f"{share:.2f}" for share in (*np.percentile(ratio, [5, 50, 95]), ratio[cool].max()))
        counts = np.count_nonzero(ratio[cool] > 1.1), np.count_nonzero(hot[row])
        table.append([f"`{name}`", told, _ratio(cost[row], cost[0]), *spread, *map(str, counts)])
        if name == "podberth":
            print(f"{told}: the dearest seeds are {np.argsort(np.where(cool, -ratio, 0))[:5].tolist()}")
    _print_table(["Policy", "Told", "Mean", "5%", "Median", "95%", "Worst", "Over 1.10", "Hot"], table)
    print(f"Worst and Over 1.10 count the {cool.sum()} clusters where MostAllocated left no node hot.")


@app.command()
def vm_fill(trace: Path, model: str = "vm", seeds: int = 60, workers: Workers = None) -> None:
    """`vm-fill` at four sizes, since one peak of the trace decides most runs at any single one."""
    policies, sizes = ["best-fit", "first-fit", UNTRAINED, "podberth", model, POOLED], (16, 20, 24, 28)
    with open_executor(workers=workers) as executor:
        found = [
            compare(
                VmFill(VmFillOptions(trace=trace, machines=size)), policies, seeds=seeds, executor=executor
            )
            for size in sizes
        ]
    lengths = np.array(
        [[each.estimate(policy, "scheduled_length").mean for each in found] for policy in policies]
    )
    means = np.exp(np.log(lengths).mean(axis=1))
    closed = (means - means[0]) / (means[-1] - means[0])
    rows = (
        [f"`{policy}`", *(f"{length:,.0f}" for length in (*row, mean)), f"{share:.0%}"]
        for policy, row, mean, share in zip(policies, lengths, means, closed, strict=True)
    )
    _print_table(["Policy", *map(str, sizes), "Geometric mean", "Gap closed"], rows)


def _cpu_seconds(work: Callable[[], object]) -> float:
    """Return the median of five runs, after one that compiles."""
    times = []
    for _ in range(6):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return float(np.median(times[1:]))


def _steady_episode(ticks: int) -> Episode:
    rng = generator(Purpose.EVALUATION)
    arrival, duration = arrivals_and_lifetimes(rng, running=1500, ticks=ticks, median=4, sigma=1, swing=0)
    cpu = rng.choice([250.0, 500, 1000, 2000], len(arrival))
    pods = PodList(
        cpu=cpu, memory=cpu * 3e6, gpu=np.zeros(len(cpu), np.int64), arrival=arrival, duration=duration
    )
    return timed_episode(NodeList.identical(TRAINING_NODES, cpu=16_000, memory=64 * GIB), pods, ticks=ticks)


def _bill_rate(policy: Policy) -> float:
    """Return the pods placed in a second, with the time of Cluster Autoscaler and the usage polls counted."""
    scenario = Bill(PlacementOptions())
    drawn = [scenario.episode(generator(Purpose.TRAINING, number), training=True) for number in range(50)]
    drawn, play = [each for each in drawn if each.scaler not in (*REPACKERS, *KARPENTERS)], policy.serve
    placed = sum(
        np.count_nonzero((play(each).chosen[:, 0] != NOWHERE) & ~each.lifecycles["pinned"]) for each in drawn
    )
    return float(placed / _cpu_seconds(lambda: list(map(play, drawn))))


@app.command()
def speed(traces: Path) -> None:
    """The simulator's speed with the shipped model, in CPU time on one core."""
    policy, generated = parse_policy("podberth"), GpuFill(PlacementOptions(machines=TRAINING_NODES))
    drawn = [generated.episode(generator(Purpose.TRAINING, number), training=True) for number in range(50)]
    rate = sum(len(each.pods) for each in drawn) / _cpu_seconds(lambda: [policy.play(each) for each in drawn])
    real = GpuFill(PlacementOptions(trace=traces / "alibaba-gpu-2023" / "openb_pod_list_default.csv"))
    short, long = _steady_episode(100), _steady_episode(1000)
    ratio = _cpu_seconds(lambda: policy.play(long)) / _cpu_seconds(lambda: policy.play(short))
    rows = [
        [f"Decisions a second, on training episodes of {TRAINING_NODES} nodes", f"{rate:,.0f}"],
        ["Decisions a second, on training episodes of `bill`", f"{_bill_rate(policy):,.0f}"],
        ["One seed of `gpu-fill` on 1,213 nodes", f"{_cpu_seconds(lambda: real.run(policy, 0)):.2f} s"],
        [
            f"{len(long.pods):,} pods against {len(short.pods):,}, on the same nodes",
            f"{ratio:.1f} times the time",
        ],
    ]
    _print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    launch("podberth-sim", app)
