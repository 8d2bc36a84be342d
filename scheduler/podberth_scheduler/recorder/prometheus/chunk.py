"""The queries for a few hours of history.

A range query for every pod's state would bring millions of equal points. So Prometheus is asked only when it
first and last saw each series. Grouping by a few labels merges what two scrapers both stored.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from podberth_scheduler.kube.objects import Labels, Sample
from podberth_scheduler.recorder.prometheus.client import Prometheus, Series

STEP = 60  # seconds. A pod that lives for less may be missed.
LOOKBACK = 300  # Prometheus shows a sample for this long, even when no other follows.
NODES, CPU, MEMORY = (
    "kube_node_status_allocatable",
    "container_cpu_usage_seconds_total",
    "container_memory_working_set_bytes",
)
NODE_COST, NODE_IS_SPOT = "node_total_hourly_cost", "kubecost_node_is_spot"  # OpenCost's
WHOLE_NODE = 'id="/"'
ONE_A_NODE = 'resource="cpu"'
_MOST_POINTS = 10_000  # in one series of a range query
# A scraper that does not honour a target's labels puts this before those that clash with its own.
_EXPORTED = "exported_"
_NODE_LABELS = ("node", "kubernetes_io_hostname", "instance")  # Scrapers differ in which names the node.


class Span(NamedTuple):
    labels: Labels
    start: float
    end: float  # infinite if it outlasts the chunk


def on_step(time: float) -> int:
    return math.ceil(time / STEP) * STEP


def scrape_times(prometheus: Prometheus, start: float, end: float) -> list[float]:
    """Return when the nodes were scraped, at most once a step."""
    query, times = f"max(timestamp({prometheus.select(NODES, ONE_A_NODE)}))", set()
    for first in range(on_step(start), on_step(end) + 1, STEP * _MOST_POINTS):
        last = min(first + STEP * (_MOST_POINTS - 1), on_step(end))
        times |= {time for each in prometheus.range(query, first, last, STEP) for _, time in each.values}
    return sorted(time for time in times if time >= start)


def grouped_by(labels: Sequence[str]) -> str:
    return f"by ({','.join(prefix + name for name in labels for prefix in ('', _EXPORTED))})"


def own_labels(series: Series) -> Labels:
    labels = series.metric
    return labels | {
        name.removeprefix(_EXPORTED): labels[name] for name in labels if name.startswith(_EXPORTED)
    }


class Chunk:
    """The time from one scrape to a later one, with no gap between them."""

    def __init__(self, prometheus: Prometheus, scrapes: Sequence[float], spacing: float) -> None:
        self._prometheus, self.scrapes, self._spacing = prometheus, scrapes, spacing
        self.start, self.end = scrapes[0], scrapes[-1]
        self._seconds = on_step(self.end) - on_step(self.start) + STEP

    def facts(
        self, metric: str, labels: Sequence[str] = (), *matchers: str
    ) -> Iterator[tuple[Labels, float]]:
        """Yield the largest value for each set of these labels, or with none for each series."""
        query = f"max_over_time({self._prometheus.select(metric, *matchers)}[{self._seconds + LOOKBACK}s])"
        found = self._prometheus.instant(
            f"max {grouped_by(labels)} ({query})" if labels else query, on_step(self.end)
        )
        return ((own_labels(each), each.value[1]) for each in found)

    def has(self, metric: str, *matchers: str) -> bool:
        return any(self.facts(metric, ["job"], *matchers))

    def _seen(
        self, edge: str, series: str, labels: Sequence[str], test: str = ""
    ) -> dict[tuple[str, ...], float]:
        """Return the first or last scrape with each series. Asking for samples' own times is far slower."""
        # Prometheus 2 counts a sample at a window's very start, which belongs to the step before.
        window = 1000 * STEP - any(scrape % STEP == 0 for scrape in self.scrapes)
        steps = f"timestamp(max_over_time({series}[{window}ms]){test})[{self._seconds}s:{STEP}s]"
        query, scrapes = f"{edge} {grouped_by(labels)} ({edge}_over_time({steps}))", self.scrapes
        found: dict[tuple[str, ...], float] = {}
        for each in self._prometheus.instant(query, on_step(self.end)):
            own, passed = own_labels(each), bisect_right(scrapes, each.value[1])
            time = scrapes[passed - 1] if passed else self.start - self._spacing
            key = tuple(own.get(name, "") for name in labels)
            found[key] = (min if edge == "min" else max)(found.get(key, time), time)
        return found

    def first_true(self, metric: str, labels: Sequence[str], *matchers: str) -> dict[tuple[str, ...], float]:
        return self._seen("min", self._prometheus.select(metric, *matchers), labels, " == 1")

    def spans(self, metric: str, labels: Sequence[str], *matchers: str) -> Iterator[Span]:
        """Each lasts from the first scrape that has it to the first that lacks it."""
        series = self._prometheus.select(metric, *matchers)
        firsts, lasts = (self._seen(edge, series, labels) for edge in ("min", "max"))
        for key in firsts.keys() & lasts.keys():
            # Shards of kube-state-metrics are not scraped at the same moment.
            missing = bisect_left(self.scrapes, lasts[key] + 0.9 * self._spacing)
            if missing > 0:
                start = min(max(firsts[key], self.start), self.end)
                end = self.scrapes[missing] if missing < len(self.scrapes) else math.inf
                yield Span(dict(zip(labels, key, strict=True)), start, end)

    def usage(self, step: int) -> Iterator[tuple[float, list[Sample], list[Sample]]]:
        """Yield a poll's time, its nodes and its pods."""
        # cAdvisor repeats a pod's use in rows that name no container, or its sandbox.
        pods = self._use(step, ("namespace", "pod"), 'container!=""', 'container!="POD"')
        nodes = self._use(step, _NODE_LABELS, WHOLE_NODE)
        for time in sorted(pods.keys() | nodes.keys()):
            yield min(time, self.end), nodes[time], pods[time]

    def _use(self, step: int, labels: Sequence[str], *matchers: str) -> dict[float, list[Sample]]:
        select, last = self._prometheus.select, on_step(self.end)
        first = min((on_step(self.start) // step + 1) * step, last)
        # As metrics-server does, irate takes the last two samples. It allows for a counter's reset.
        rates = f"1000 * irate({select(CPU, *matchers)}[{max(LOOKBACK, math.ceil(3 * self._spacing))}s])"
        found = []
        for series in (rates, select(MEMORY, *matchers)):
            query = (
                f"sum {grouped_by(labels)} (max {grouped_by([*labels, 'container'])} (0 <= {series} < Inf))"
            )
            named = (
                (own_labels(each), each.values) for each in self._prometheus.range(query, first, last, step)
            )
            found.append({_subject(own): values for own, values in named})
        polls: dict[float, list[Sample]] = defaultdict(list)
        for subject, rate in found[0].items():
            memory = dict(found[1].get(subject, ()))
            for time, cpu in rate:
                if time in memory:
                    polls[time].append(Sample(*subject, time, cpu, memory[time]))
        return polls


def _subject(labels: Labels) -> tuple[str, str]:
    """Return the namespace and name of a pod or a node."""
    return labels.get("namespace", ""), next(filter(None, map(labels.get, ("pod", *_NODE_LABELS))), "")
