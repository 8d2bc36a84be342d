"""The Prometheus metrics that are counted as things happen. No label holds a pod's or a node's name."""

from collections.abc import Iterable
from enum import StrEnum

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector


class Outcome(StrEnum):
    NETWORK = "network"
    HEURISTIC = "heuristic"
    NEUTRAL = "neutral"
    ONLY_NODE = "only_node"
    OPTED_OUT = "opted_out"
    OFF = "off"


class Agreement(StrEnum):
    """How the node bound compares with Podberth's first choice."""

    AGREED = "agreed"
    EQUIVALENT = "equivalent"
    DISAGREED = "disagreed"


class Fallback(StrEnum):
    NOT_SYNCED = "not_synced"
    BUSY = "busy"
    RESOURCE_CLAIMS = "resource_claims"
    UNREADABLE_POD = "unreadable_pod"
    UNKNOWN_NODES = "unknown_nodes"
    NO_FIT = "no_fit"
    MODEL = "model"
    ERROR = "error"


_RESOURCES = ("nodes", "pods", "services", "namespaces", "nodes.metrics", "pods.metrics")
VERBS = ("filter", "prioritize")
STAGES = ("decode", "prepare", "rank", "record")
_SECONDS = (0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)


class Telemetry:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.decisions = self._counter("decisions", "Scheduling attempts, by what chose.", "outcome", Outcome)
        self.fallbacks = self._counter(
            "fallbacks", "Webhook calls that the network could not answer.", "reason", Fallback
        )
        self.assumptions = self._counter(
            "assumptions",
            "Ledger entries, by how they ended.",
            "result",
            ("confirmed", "corrected", "withdrawn", "expired"),
        )
        self.bad_requests = self._counter("bad_requests", "Webhook bodies refused.", "verb", VERBS)
        self.api_errors = self._counter(
            "api_errors", "Failed lists, watches and polls.", "resource", _RESOURCES
        )
        self.unreadable = self._counter(
            "unreadable_objects", "Objects and samples left out as garbled.", "resource", _RESOURCES
        )
        self.latency = Histogram(
            "podberth_request_duration_seconds",
            "Time from a webhook's body to its reply.",
            ["verb"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.stages = Histogram(
            "podberth_stage_duration_seconds",
            "Time in each stage of a call that ranks nodes.",
            ["stage"],
            buckets=(0.00001, 0.000025, *_SECONDS),
            registry=registry,
        )
        self.choices = Counter(
            "podberth_choices_total",
            "First choices, by how the node bound compares.",
            ["mode", "result"],
            registry=registry,
        )
        for mode in ("active", "shadow"):
            for result in Agreement:
                self.choices.labels(mode, result)
        self.mode = Info("podberth_mode", "The mode, and whether a canary limits it.", registry=registry)
        self.model = Info("podberth_model", "The model that is serving.", registry=registry)
        self.model_reloads = self._counter(
            "model_reloads", "Changes of the model folder.", "result", ("loaded", "refused")
        )
        self.model_refused = Gauge(
            "podberth_model_refused",
            "1 while the model folder is bad and an older model serves.",
            registry=registry,
        )
        self.usage_available = Gauge(
            "podberth_usage_available", "1 when the last poll of node usage succeeded.", registry=registry
        )
        self.usage_age = Gauge(
            "podberth_usage_age_seconds",
            "Age of the oldest node sample in use, when polled.",
            registry=registry,
        )

    def _counter(self, name: str, meaning: str, label: str, values: Iterable[str]) -> Counter:
        counter = Counter(f"podberth_{name}_total", meaning, [label], registry=self.registry)
        for value in values:  # A series that starts at zero shows its first increase.
            counter.labels(value)
        return counter
