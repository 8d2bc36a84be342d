"""Generated days of use, for a cluster that otherwise stays as it is."""

import gzip
import json
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from podberth_model.cluster import facts
from podberth_model.recording.reader import read_segment, segments
from podberth_model.recording.records import Pulse
from podberth_model.recording.writer import Writer
from podberth_scheduler.recorder.snapshot import convert_snapshot
from podberth_scheduler.state.describer import Reading

CASES, TICK, DAY = Path(__file__).parents[2] / "cases", 900, 86_400


def with_use(lines, use, days):
    """`use` gives a pod's millicores and MiB at a time."""
    header, *opening = lines
    pods, nodes = ([line for line in opening if isinstance(line, kind)] for kind in (facts.Pod, facts.Node))
    names, pods = [node.name for node in nodes], [pod for pod in pods if pod.node]
    homes, polls = [names.index(pod.node) for pod in pods], []
    for time in range(0, round(days * DAY) + 1, TICK):
        used = np.array([use(pod, time) for pod in pods], int).T
        by_node = (np.bincount(homes, each, len(names)).astype(int).tolist() for each in used)
        polls.append(
            facts.Usage(header.time + time, names, *by_node, [p.number for p in pods], *used.tolist())
        )
    header = replace(header, snapshot=False, pulse=TICK, usage_interval=TICK)
    return [header, *opening, *polls, Pulse(polls[-1].time)]


def company_week(folder, days=7):
    """Return a recording of the company's cluster, whose workloads swing around their known use."""
    convert_snapshot(CASES / "company.json.gz", folder / "moment", Reading())
    (segment,) = segments(folder / "moment").values()
    known, rng = (
        json.loads(gzip.decompress((CASES / "company-owners.json.gz").read_bytes()))["use"],
        np.random.default_rng(0),
    )

    def use(pod, time):
        namespace, _, name = pod.owner.split("/")
        cpu, memory = known[f"{namespace}/{name}"]
        return cpu * (1 + 0.3 * np.sin(2 * np.pi * time / DAY)) * rng.lognormal(0, 0.15), memory

    header, *lines = with_use(list(read_segment(segment, print)), use, days)
    with Writer(folder / "week") as writer:
        writer.begin_segment(header, lines)
    return folder / "week"
