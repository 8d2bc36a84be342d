"""Joins a recording's segments into one account of each node and pod."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from msgspec.structs import replace

from podberth_model.cluster import facts
from podberth_model.cluster.facts import MIB, Facts, Room
from podberth_model.cluster.node import NOWHERE
from podberth_model.compiled import Ints, Singles
from podberth_model.errors import InputError
from podberth_model.recording import records
from podberth_model.recording.records import AnyRecord, Header
from podberth_sim.replay.history import Poll, thinned

MAX_PODS = 2_000_000
MAX_NODES = 50_000
# Past this many usage samples, every second poll is dropped. It bounds memory, however long the recording.
MAX_SAMPLES = 25_000_000
# A silence is a gap when it lasts this many pulses or polls, and this long.
MISSED, SHORTEST_GAP = 3, 30.0


@dataclass(slots=True)
class CollectedPod:
    first: facts.Pod
    latest: facts.Pod
    requests: Room  # the largest
    arrival: float
    bound: float = math.inf
    end: float = math.inf
    node: int = NOWHERE
    groups: tuple[str, ...] = ()  # all that it was ever in

    def over_its_life(self, node_names: list[str]) -> facts.Pod:
        """Return it with the constraints that it arrived with."""
        first = self.first
        return replace(
            self.latest,
            requests=self.requests,
            groups=self.groups,
            pool=first.pool,
            rules=first.rules,
            pinned=first.pinned,
            node="" if self.node == NOWHERE else node_names[self.node],
            nominated="",
        )


@dataclass(slots=True)
class CollectedChange:
    time: float
    node: int
    record: facts.Node | None  # None when it is gone


class Collector:
    def __init__(self, name: str) -> None:
        self.name = name
        self.first: Header | None = None
        self.now = 0.0
        self.gaps: list[tuple[float, float]] = []
        self.warnings: list[str] = []
        self.node_rows: dict[str, int] = {}
        self.changes: list[CollectedChange] = []
        self.pods: list[CollectedPod] = []
        self.polls: list[Poll] = []
        self.budgets: dict[str, facts.Budget] = {}  # By name, each when it allowed the most.
        self._listed_budgets: set[str] = set()
        self._header = Header("", 0, 0, 0)
        self._present: dict[int, CollectedChange] = {}
        self._running: dict[str, int] = {}  # by UID
        self._numbers: dict[int, int] = {}  # in this segment
        self._listed_nodes: set[int] = set()
        self._polled = self._usage_until = 0.0
        self._samples = self._skipped = 0
        self._stride = 1
        self._workloads: dict[str, facts.Workload] = {}  # in this segment, as the next
        self._usage: facts.Usage | None = None
        self.scaled: dict[str, records.Scaled] = {}  # by name, each as it last was

    def present(self) -> Facts:
        """Return the cluster at the end."""
        assert self.first
        names, running = [*self.node_rows, ""], (self.pods[row] for row in self._running.values())
        return Facts(
            time=self.first.time + self.now,
            nodes=[change.record for change in self._present.values() if change.record],
            pods=[replace(pod.latest, node=names[pod.node]) for pod in running],
            workloads=[each for each in self._workloads.values() if each.replicas is not None],
            budgets=[each for each in self.budgets.values() if each.group],
            usage=self._usage if self.now <= self._usage_until else None,
        )

    def add(self, line: Header | AnyRecord) -> None:
        if isinstance(line, Header):
            self._begin_segment(line)
        self._advance(line.time)
        match line:
            case facts.Pod():
                self._put_pod(line)
            case records.Bound() if (row := self._numbers.get(line.number)) is not None:
                self._bind(self.pods[row], line.node)
            case records.Ended() if (row := self._numbers.pop(line.number, None)) is not None:
                self._end_pod(row)
            case facts.Usage():
                self._put_usage(line)
            case facts.Node():
                self._change(self._node_row(line.name), line)
            case records.Gone():
                self._change(self._node_row(line.name), None)
            case records.Pool():
                for name in line.nodes:
                    if (change := self._present.get(self._node_row(name))) and change.record:
                        change.record = replace(change.record, pools=(*change.record.pools, line.id))
            case records.Group():
                for row in map(self._numbers.get, line.pods):
                    if row is not None:
                        pod = self.pods[row]
                        self._update(pod, replace(pod.latest, groups=(*pod.latest.groups, line.id)))
            case facts.Budget():
                self._put_budget(line)
            case facts.Workload():
                self._workloads[line.name] = line
            case records.Scaled() if line.workload:
                self.scaled[line.name] = line
            case records.Synced():
                self.budgets = {
                    name: each for name, each in self.budgets.items() if name in self._listed_budgets
                }
                for row in sorted(set(self._running.values()) - set(self._numbers.values())):
                    self._end_pod(row)
                for row in sorted(self._present.keys() - self._listed_nodes):
                    self._change(row, None)

    def _begin_segment(self, header: Header) -> None:
        if self.first and (header.cluster, header.anonymized) != (self.first.cluster, self.first.anonymized):
            raise InputError(f"{self.name}: holds segments of different recordings")
        self.first, self._header = self.first or header, header
        self._numbers, self._listed_nodes, self._listed_budgets = {}, set(), set()
        self._workloads, self._usage = {}, None
        self.warnings += [note for note in header.notes if note not in self.warnings]

    def _put_budget(self, budget: facts.Budget) -> None:
        """During a roll-out any budget allows nothing, and that is no lasting obstacle."""
        old = self.budgets.get(budget.name)
        if old is None or old.group != budget.group or old.allowed < budget.allowed:
            self.budgets[budget.name] = budget
        self._listed_budgets.add(budget.name)

    def _advance(self, time: float) -> None:
        assert self.first
        now = max(time - self.first.time, self.now)  # A clock that is set back must not reorder events.
        if now - self.now > max(MISSED * self._header.pulse, SHORTEST_GAP):
            self.gaps.append((self.now, now))
        if now > self._usage_until and self.polls and self.polls[-1].samples:
            nothing, no_use = np.zeros(0, np.int32), np.zeros((0, 2), np.float32)
            stale = self._polled + self._header.usage_interval
            self.polls.append(Poll(stale, nothing, no_use, nothing, no_use))
        self.now = now

    def _node_row(self, name: str) -> int:
        if name not in self.node_rows and len(self.node_rows) == MAX_NODES:
            raise InputError(f"{self.name}: names more than the limit of {MAX_NODES:,} nodes")
        return self.node_rows.setdefault(name, len(self.node_rows))

    def _change(self, row: int, record: facts.Node | None) -> None:
        self.changes.append(CollectedChange(self.now, row, record))
        self._present.pop(row, None)
        if record:
            self._present[row] = self.changes[-1]
            self._listed_nodes.add(row)

    def _put_pod(self, record: facts.Pod) -> None:
        row = self._running.setdefault(record.uid, len(self.pods))
        if row == MAX_PODS:
            raise InputError(f"{self.name}: holds more than the limit of {MAX_PODS:,} pods")
        if row == len(self.pods):
            self.pods.append(CollectedPod(record, record, record.requests, self.now))
        pod, self._numbers[record.number] = self.pods[row], row
        self._update(pod, record)
        if record.node:
            self._bind(pod, record.node)
        if pod.requests != record.requests:
            pod.requests = larger(pod.requests, record.requests)

    def _update(self, pod: CollectedPod, record: facts.Pod) -> None:
        pod.latest, pod.groups = record, tuple(dict.fromkeys(pod.groups + record.groups))

    def _bind(self, pod: CollectedPod, node: str) -> None:
        if pod.node == NOWHERE:
            pod.bound, pod.node = self.now, self._node_row(node)

    def _end_pod(self, row: int) -> None:
        pod = self.pods[row]
        if pod.end == math.inf:
            pod.end = self.now
            del self._running[pod.first.uid]

    def _put_usage(self, usage: facts.Usage) -> None:
        self._polled, self._usage = self.now, usage
        self._usage_until = self.now + max(MISSED * self._header.usage_interval, SHORTEST_GAP)
        self._skipped += 1
        if self._skipped < self._stride and self.polls[-1].samples:
            return
        nodes = np.fromiter(map(self.node_rows.get, usage.nodes, repeat(NOWHERE)), np.int32)
        pods = np.fromiter(map(self._numbers.get, usage.pods, repeat(NOWHERE)), np.int32)
        of_nodes = _known(nodes, usage.node_cpu, usage.node_memory)
        self.polls.append(Poll(self.now, *of_nodes, *_known(pods, usage.pod_cpu, usage.pod_memory)))
        self._skipped, self._samples = 0, self._samples + self.polls[-1].samples
        if self._samples > MAX_SAMPLES:
            self.polls, self._stride = thinned(self.polls, 2), 2 * self._stride
            self._samples = sum(poll.samples for poll in self.polls)


def _known(rows: Ints, cpu: list[int], memory: list[int]) -> tuple[Ints, Singles]:
    use = np.array([cpu, memory], np.float32).T * np.array([1, MIB], np.float32)
    return rows[rows >= 0], use[rows >= 0]


def larger(old: Room, new: Room) -> Room:
    named = (dict(Counter(a) | Counter(b)) for a, b in ((old.extended, new.extended), (old.other, new.other)))
    return Room(max(old.cpu, new.cpu), max(old.memory, new.memory), max(old.gpus, new.gpus), *named)
