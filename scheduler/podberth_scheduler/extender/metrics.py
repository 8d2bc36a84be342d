"""The Prometheus metrics that are counted as things happen."""

import threading
from collections import deque
from collections.abc import Callable
from enum import StrEnum

from podberth_scheduler.runtime.metrics import Metrics


class Outcome(StrEnum):
    NETWORK = "network"  # The value network chose.
    HEURISTIC = "heuristic"  # The network failed, so the node with the least fragmentation won.
    NEUTRAL = "neutral"  # kube-scheduler chose by itself.
    ONLY_NODE = "only_node"  # Only one node was offered.
    PLANNED = "planned"  # The pod is a move's replacement, and got the planned node.
    OPTED_OUT = "opted_out"  # The pod has the annotation podberth.io/opt-out.
    OFF = "off"  # The mode is off.


class Agreement(StrEnum):
    """How the node bound compares with Podberth's first choice."""

    AGREED = "agreed"  # It is that node.
    EQUIVALENT = "equivalent"  # It is another, in the same state.
    DISAGREED = "disagreed"  # It is another, in another state.


class Fallback(StrEnum):
    NOT_SYNCED = "not_synced"  # The first list is unfinished, or a watch has been dead for 150 seconds.
    BUSY = "busy"  # The cache stayed locked for 100 ms.
    RESOURCE_CLAIMS = "resource_claims"  # The pod claims devices other than whole GPUs.
    UNREADABLE_POD = "unreadable_pod"  # One of the pod's quantities is garbled.
    UNKNOWN_NODES = "unknown_nodes"  # The cache is behind, and knows none of the offered nodes.
    NO_FIT = "no_fit"  # The cache is behind, and sees room on none.
    MODEL = "model"  # The network failed. Here a heuristic answers, and not kube-scheduler.
    ERROR = "error"  # Anything else went wrong. The log has the traceback.


VERBS = ("filter", "prioritize")
STAGES = ("decode", "prepare", "rank", "record")
_SECONDS = (0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)
_BATCH = 128


class _Backlog:
    """Observations that are made many at a time, or when Prometheus scrapes."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[float], None], float]] = deque()
        self._lock = threading.Lock()  # A scrape must not overtake a batch that is under way.

    def add(self, observe: Callable[[float], None], value: float) -> None:
        self._waiting.append((observe, value))
        if len(self._waiting) >= _BATCH:
            self.collect()

    def collect(self) -> tuple[()]:
        with self._lock:
            while self._waiting:
                observe, value = self._waiting.popleft()
                observe(value)
        return ()


class ExtenderMetrics(Metrics):
    def __init__(self) -> None:
        super().__init__("podberth")
        self.registry.register(
            backlog := _Backlog()
        )  # Before the metrics, so that a scrape empties it first.
        # For code that runs once a pod. That has left the processor's caches, and is quicker in a batch.
        self.later = backlog.add
        counter, histogram = self.counter, self.histogram
        self.decisions = counter("decisions", "Scheduling attempts, by what chose.", outcome=Outcome)
        self.fallbacks = counter("fallbacks", "Calls that the network could not answer.", reason=Fallback)
        self.choices = counter(
            "choices",
            "First choices, by how the node bound compares.",
            mode=("active", "shadow"),
            result=Agreement,
        )
        endings = ("confirmed", "corrected", "withdrawn", "expired")
        self.assumptions = counter("assumptions", "Ledger entries, by how they ended.", result=endings)
        self.bad_requests = counter("bad_requests", "Webhook bodies refused.", verb=VERBS)
        self.latency = histogram(
            "request_duration_seconds", "Time from a webhook's body to its reply.", _SECONDS, verb=VERBS
        )
        finer = (0.00001, 0.000025, *_SECONDS)
        self.stages = histogram(
            "stage_duration_seconds", "Time in each stage of a ranking.", finer, stage=STAGES
        )
        self.mode = self.info("mode", "The mode, and whether a canary limits it.")
        self.model = self.info("model", "The model that is serving.")
        self.model_reloads = counter("model_reloads", "Changes of the model.", result=("loaded", "refused"))
        self.model_refused = self.gauge(
            "model_refused", "1 while a bad model folder leaves the old one serving."
        )
