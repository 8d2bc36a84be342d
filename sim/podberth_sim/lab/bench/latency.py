"""A call's time beside a do-nothing endpoint's, in a full cluster and in one a tenth of its size."""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import product

import msgspec

from podberth_sim.lab.bench import fleet
from podberth_sim.lab.bench.fleet import Member
from podberth_sim.lab.bench.replay import NODE_USAGE, NODES, POD_USAGE, PODS, Replay
from podberth_sim.lab.bench.servers import Caller, do_nothing_server, megabytes, replayed_extender
from podberth_sim.lab.controlplane import ControlPlaneError, wait_for
from podberth_sim.progress import counting

_GAP_SECONDS = 0.001  # kube-scheduler works for about this long between two calls.
# The kind of a new pod's owner, the calls made for it, and the pause before each. With no pause, a call also
# waits for the last one's book-keeping. A pod that gets to `prioritize` states a preference, and is no
# replica of a large ReplicaSet. Without the first call, none of its scoring can be done ahead.
CALLS = (
    ("Job", {"filter, deciding": "filter"}, _GAP_SECONDS),
    ("Job", {"the same, with no pause": "filter"}, 0.0),
    ("ReplicaSet", {"filter, deciding for a replica": "filter"}, _GAP_SECONDS),
    ("Job", {"filter, passing on": "filter", "prioritize, after that": "prioritize"}, _GAP_SECONDS),
    ("Job", {"prioritize, with no filter": "prioritize"}, _GAP_SECONDS),
)
_ROUND = 50
_LOG_SIZE = 5000  # The extender's default.


@dataclass(frozen=True)
class Times:
    """Seconds."""

    calls: int
    median: float
    p99: float
    longest: float

    @classmethod
    def of(cls, seconds: list[float]) -> "Times":
        ordered = sorted(seconds)
        return cls(len(ordered), statistics.median(ordered), ordered[len(ordered) * 99 // 100], ordered[-1])


@dataclass(frozen=True)
class Size:
    nodes: int
    pods: int
    seconds_to_ready: float
    calls: dict[str, Times]
    do_nothing: dict[str, Times]
    bookkeeping_seconds: float  # The mean, after each reply.
    during: dict[str, Times]
    neutral_during: int
    peak_megabytes: float


class _Subject:
    def __init__(self, stack: ExitStack, nodes: int, offered: int) -> None:
        self.nodes, self._offered, self._rng = nodes, offered, random.Random(0)
        self.replay = replay = stack.enter_context(closing(Replay()))
        self._members = members = list(fleet.members(nodes, self._rng))
        self._names = [fleet.node_name(number) for number in range(nodes)] * 2
        replay.set_list(NODES, map(fleet.node_json, range(nodes)))
        replay.set_list(PODS, map(fleet.pod_json, counting(members, "Rendering pods", len(members))))
        replay.set_list(NODE_USAGE, (fleet.node_usage(number, self._rng) for number in range(nodes)))
        replay.set_list(POD_USAGE, (fleet.pod_usage(member, self._rng) for member in members))
        started = time.monotonic()
        flags = ("--usage-interval=0.5", "--usage-max-age=86400")
        self.extender = stack.enter_context(replayed_extender(replay, *flags))
        self.seconds_to_ready = time.monotonic() - started
        self.caller = stack.enter_context(closing(Caller(self.extender.url)))
        self._asked: list[Member] = []
        self._position = 0
        self.times: defaultdict[str, list[float]] = defaultdict(list)
        self.yardstick: defaultdict[str, list[float]] = defaultdict(list)
        self.hold_usage()

    def body(self, kind: str, *, prefers: bool = False) -> bytes:
        """A new pod of a running workload, and the next stretch of nodes, as kube-scheduler rotates."""
        member = Member(
            kind, self._rng.choice(self._members).owner, fleet.new_uid(self._rng), prefers=prefers
        )
        self._asked.append(member)
        self._position = (self._position + self._offered) % self.nodes
        offered = self._names[self._position : self._position + self._offered]
        self._rng.shuffle(offered)  # kube-scheduler's workers finish in any order.
        return fleet.call_json(member, offered)

    def hold_usage(self) -> None:
        """Returns when a poll has ended and the next is kept waiting."""
        self.replay.usage_open.clear()
        wait_for(lambda: self.replay.usage_waiting, "a usage poll to end")

    def withdraw(self) -> None:
        """Deletes the pods asked about, so that the cluster stays as it was."""
        self.replay.send(PODS, "DELETED", map(fleet.pod_json, self._asked))
        self._asked.clear()

    def call_until(self, done: Callable[[], bool]) -> Times:
        seconds: list[float] = []
        while not seconds or not done():
            seconds.append(self.caller.call("filter", self.body("Job"))[0])
            time.sleep(5 * _GAP_SECONDS)
        return Times.of(seconds)

    def report(self) -> Size:
        metric, replay = self.extender.metric, self.replay
        if metric("podberth_fallbacks_total") or metric("podberth_pods") != len(self._members):
            raise ControlPlaneError("some answers were fallbacks, so their times would say nothing")
        for _ in range(_LOG_SIZE // _ROUND):  # Peak memory is to include a full decision log.
            for _ in range(_ROUND):
                self.caller.call("filter", self.body("Job"))
            self.withdraw()
        stage = "podberth_stage_duration_seconds"
        bookkeeping = metric(f"{stage}_sum", stage="record") / metric(f"{stage}_count", stage="record")
        during, polls = {}, replay.lists[NODE_USAGE]
        replay.usage_open.set()
        during["usage polls"] = self.call_until(lambda: replay.lists[NODE_USAGE] > polls + 2)
        watches = replay.watches.copy()
        for path in (NODES, PODS):
            replay.expire_watch(path)
        during["a relist and polls"] = self.call_until(
            lambda: all(replay.watches[path] > watches[path] for path in (NODES, PODS))
        )
        return Size(
            nodes=self.nodes,
            pods=len(self._members),
            seconds_to_ready=self.seconds_to_ready,
            calls={name: Times.of(seconds) for name, seconds in self.times.items()},
            do_nothing={name: Times.of(seconds) for name, seconds in self.yardstick.items()},
            bookkeeping_seconds=bookkeeping,
            during=during,
            neutral_during=int(metric("podberth_fallbacks_total")),
            peak_megabytes=megabytes(self.extender.process, peak=True),
        )


def _check_filter(call: str, reply: bytes, *, decides: bool) -> None:
    kept = len(msgspec.json.decode(reply)["NodeNames"])
    if (kept == 1) != decides:
        raise ControlPlaneError(f"`{call}` kept {kept} nodes, so its time would be another call's")


def measure(*, nodes: int, offered: int, calls: int) -> list[Size]:
    with ExitStack() as stack:
        sizes = sorted({max(nodes // 10, offered), nodes})
        subjects = [_Subject(stack, size, offered) for size in sizes]
        nothing = stack.enter_context(closing(Caller(stack.enter_context(do_nothing_server()).url)))
        for number in counting(range(-1, -(-calls // _ROUND)), "Calling", -(-calls // _ROUND) + 1):
            for subject, (kind, verbs, gap) in product(subjects, CALLS):
                count = min(_ROUND, calls - max(number, 0) * _ROUND)
                bodies = [subject.body(kind, prefers="prioritize" in verbs.values()) for _ in range(count)]
                for caller, times in ((nothing, subject.yardstick), (subject.caller, subject.times)):
                    for body, (name, verb) in product(bodies, verbs.items()):
                        if gap:
                            time.sleep(gap)
                        seconds, reply = caller.call(verb, body)
                        if verb == "filter" and caller is subject.caller:
                            _check_filter(name, reply, decides=len(verbs) == 1)
                        if number >= 0:  # The first round warms every server.
                            times[name].append(seconds)
                    time.sleep(_GAP_SECONDS)
                subject.withdraw()
                time.sleep(10 * _GAP_SECONDS)
        return [subject.report() for subject in subjects]
