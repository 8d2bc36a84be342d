"""Joins a recording's segments into one account of each node and pod."""

import math
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from podberth_model.cluster.node import NOWHERE
from podberth_model.compiled import Ints, Singles
from podberth_model.errors import InputError
from podberth_model.recording import records
from podberth_model.recording.blockers import Blocker
from podberth_model.recording.records import MIB, AnyRecord, Header, Room
from podberth_sim.replay.history import Poll, thinned

MAX_PODS = 2_000_000
MAX_NODES = 50_000
# Past this many usage samples, every second poll is dropped. It bounds memory, however long the recording.
MAX_SAMPLES = 25_000_000
# A silence is a gap when it lasts this many pulses or polls, and this long.
MISSED, SHORTEST_GAP = 3, 30.0


@dataclass(slots=True)
class CollectedPod:
    record: records.Pod
    requests: Room
    arrival: float
    bound: float = math.inf
    end: float = math.inf
    node: int = NOWHERE
    groups: tuple[str, ...] = ()
    blocker: Blocker = Blocker.NONE  # the latest


@dataclass(slots=True)
class CollectedChange:
    time: float
    node: int
    record: records.Node | None  # None when it is gone
    pools: list[str] = field(default_factory=list)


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
        self.budgets: dict[str, records.Budget] = {}  # By name, each when it allowed the most.
        self._listed_budgets: set[str] = set()
        self._header = Header("", 0, 0, 0)
        self._present: dict[int, CollectedChange] = {}
        self._running: dict[str, int] = {}  # by UID
        self._numbers: dict[int, int] = {}  # in this segment
        self._listed_nodes: set[int] = set()
        self._polled = self._usage_until = 0.0
        self._samples = self._skipped = 0
        self._stride = 1

    def add(self, line: Header | AnyRecord) -> None:
        if isinstance(line, Header):
            self._begin_segment(line)
        self._advance(line.time)
        match line:
            case records.Pod():
                self._put_pod(line)
            case records.Bound() if (row := self._numbers.get(line.number)) is not None:
                if self.pods[row].node == NOWHERE:
                    self.pods[row].bound, self.pods[row].node = self.now, self._node_row(line.node)
            case records.Ended() if (row := self._numbers.pop(line.number, None)) is not None:
                self._end_pod(row)
            case records.Usage():
                self._put_usage(line)
            case records.Node():
                self._change(self._node_row(line.name), line)
            case records.Gone():
                self._change(self._node_row(line.name), None)
            case records.Pool():
                for name in line.nodes:
                    if change := self._present.get(self._node_row(name)):
                        change.pools.append(line.id)
            case records.Group():
                for row in map(self._numbers.get, line.pods):
                    if row is not None:
                        self._join(self.pods[row], (line.id,))
            case records.Budget():
                self._put_budget(line)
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
        self.warnings += [note for note in header.notes if note not in self.warnings]

    def _put_budget(self, budget: records.Budget) -> None:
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

    def _change(self, row: int, record: records.Node | None) -> None:
        self.changes.append(CollectedChange(self.now, row, record, list(record.pools) if record else []))
        self._present.pop(row, None)
        if record:
            self._present[row] = self.changes[-1]
            self._listed_nodes.add(row)

    def _put_pod(self, record: records.Pod) -> None:
        row = self._running.setdefault(record.uid, len(self.pods))
        if row == MAX_PODS:
            raise InputError(f"{self.name}: holds more than the limit of {MAX_PODS:,} pods")
        if row == len(self.pods):
            self.pods.append(CollectedPod(record, record.requests, self.now))
        pod, self._numbers[record.number] = self.pods[row], row
        self._join(pod, record.groups)
        pod.blocker = record.blocker
        if pod.requests != record.requests:
            pod.requests = _larger(pod.requests, record.requests)

    def _join(self, pod: CollectedPod, groups: tuple[str, ...]) -> None:
        pod.groups = tuple(dict.fromkeys(pod.groups + groups))

    def _end_pod(self, row: int) -> None:
        pod = self.pods[row]
        if pod.end == math.inf:
            pod.end = self.now
            del self._running[pod.record.uid]

    def _put_usage(self, usage: records.Usage) -> None:
        self._polled = self.now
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


def _larger(old: Room, new: Room) -> Room:
    return Room(max(old.cpu, new.cpu), max(old.memory, new.memory), old.gpus, old.extended)
