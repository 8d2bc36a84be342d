"""Makes a recording with no cluster: a `usage` workload, as the stock scheduler would place it.

python -m podberth_sim.replay.example --trace rnd-2013-7.tar.gz --out recording
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from podberth_model.cluster.facts import HOST, MIB, Demand, Node, Pod, Room, Rule, Usage
from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.spreading import HOST_SKEW
from podberth_model.commands import launch
from podberth_model.errors import InputError
from podberth_model.recording import records
from podberth_model.recording.reader import segments
from podberth_model.recording.records import FORMAT, VERSION, AnyRecord, Header
from podberth_model.recording.writer import Writer
from podberth_sim.placement.episode import timed_episode
from podberth_sim.placement.policies import parse_policy
from podberth_sim.placement.scenarios.base import PlacementOptions
from podberth_sim.placement.scenarios.usage import NODE_CPU, NODE_MEMORY, NODES, UsageScenario
from podberth_sim.progress import counting
from podberth_sim.seeds import Purpose, generator
from podberth_sim.workloads.draws import TICKS_A_DAY
from podberth_sim.workloads.lists import TICK_SECONDS, NodeList, TimedWorkload

START = 1_767_225_600.0  # 1 January 2026
MAX_DAYS = 27


def recording_of(
    workload: TimedWorkload, *, spread: bool = False, polls_a_tick: int = 1
) -> Iterator[Header | AnyRecord]:
    """Yield what the recorder would have written, from the workload's first scored tick on."""
    episode, usage, first = timed_episode(*workload), workload.usage, workload.unscored_ticks
    assert usage is not None
    chosen = parse_policy("kube-default").play(episode.with_spreading() if spread else episode).chosen[:, 0]
    pods = episode.pods
    (arrival, departure) = (episode.lifecycles[name] / TICK_SECONDS for name in ("arrival", "end"))
    names = [f"node-{row:03}" for row in range(len(episode.nodes))]
    interval = TICK_SECONDS / polls_a_tick

    def at(tick: float) -> float:
        return round(START + max(float(tick) - first, 0) * TICK_SECONDS, 3)

    def arrive(row: int) -> Iterator[AnyRecord]:
        time, owner = at(arrival[row]), f"default/ReplicaSet/app-{pods['owner'][row]}"
        requests = Room(int(pods["cpu"][row]), int(pods["memory"][row]))
        yield Pod(
            time,
            number=row,
            uid=str(row),
            requests=requests,
            owner=owner,
            controller="ReplicaSet",
            cpu_limit=int(requests.cpu * usage.limit_ratio),
            groups=(owner,) if spread else (),
            rules=(Rule(Demand.SPREAD, owner, HOST, HOST_SKEW, default=True),) if spread else (),
        )
        yield records.Bound(time, row, names[chosen[row]])

    yield Header(FORMAT, VERSION, START, pulse=interval, usage_interval=interval, cluster="example")
    for row, name in enumerate(names):
        cpu, memory, slots = (int(episode.nodes[column][row]) for column in ("cpu", "memory", "pod_slots"))
        yield Node(START, name, Room(cpu, memory), slots)
    yield records.Synced(START)
    running, before = np.zeros(0, np.int64), -np.inf
    for poll in range(first * polls_a_tick, workload.ticks * polls_a_tick):
        now = poll / polls_a_tick
        new = np.arange(*np.searchsorted(arrival, [before, now], side="right"))
        new = new[(chosen[new] != NOWHERE) & (departure[new] > first)]
        running, before = np.concatenate([running, new]), now
        over = departure[running] <= now
        lines = [line for row in new.tolist() for line in arrive(row)]
        lines += [records.Ended(at(departure[row]), row) for row in running[over].tolist()]
        yield from sorted(lines, key=lambda line: line.time)
        running, tick = running[~over], poll // polls_a_tick % usage.series.shape[1]
        of_pods = np.rint(usage.series[usage.of_pod[running], tick] / [1, MIB]).astype(np.int64).T
        of_nodes = (np.bincount(chosen[running], use, len(names)).astype(np.int64) for use in of_pods)
        node_cpu, node_memory = (use.tolist() for use in of_nodes)
        # A moment later, so that the poll follows the pods of its own instant.
        yield Usage(at(now) + 0.001, names, node_cpu, node_memory, running.tolist(), *of_pods.tolist())
    yield records.Pulse(at(workload.ticks))


def main(
    trace: Annotated[Path, typer.Option(help="Bitbrains' GWA-T-12, as an archive or a folder.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    machines: Annotated[int, typer.Option(min=1, max=5000)] = NODES,
    days: Annotated[int, typer.Option(min=1, max=MAX_DAYS)] = 7,
    polls_a_tick: Annotated[int, typer.Option(min=1, max=20, help="Repeats each five-minute sample.")] = 1,
    spread: Annotated[
        bool, typer.Option("--spread", help="kube-scheduler spreads each owner's pods.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write a recording of pods that use what Bitbrains' VMs did. Their arrivals and ends are modelled."""
    if segments(out):
        raise InputError(f"{out}: already holds a recording; choose another --out")
    scenario = UsageScenario(PlacementOptions(trace=trace))
    if not scenario.machines:
        raise InputError(f"{trace}: not the Bitbrains trace")
    nodes = NodeList.identical(machines, cpu=NODE_CPU, memory=NODE_MEMORY)
    workload = scenario.copy_machines(generator(Purpose.EVALUATION, seed), nodes, days * TICKS_A_DAY + 100)
    lines = counting(recording_of(workload, spread=spread, polls_a_tick=polls_a_tick), "Writing records")
    header = next(lines)
    assert isinstance(header, Header)
    with Writer(out) as writer:
        writer.begin_segment(header, [])
        while batch := [line for line in islice(lines, 5000) if not isinstance(line, Header)]:
            writer.append(batch)


if __name__ == "__main__":
    launch("podberth-sim", lambda: typer.run(main))
