"""Imports a chunk of history at a time. Each becomes a segment, so a later run goes on after the last."""

import logging
import statistics
import sys
import time
from bisect import bisect_right
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from podberth_model.cluster.price_list import INSTANCE_TYPE
from podberth_model.errors import InputError, RunError
from podberth_model.recording.reader import read_segment, segments
from podberth_model.recording.records import FORMAT, VERSION, AnyRecord, Header, Pulse
from podberth_model.recording.writer import Writer
from podberth_scheduler.kube import resources
from podberth_scheduler.kube.api import Api
from podberth_scheduler.kube.objects import Node, Sample
from podberth_scheduler.recorder.journal import Journal
from podberth_scheduler.recorder.prometheus import objects
from podberth_scheduler.recorder.prometheus.chunk import (
    CPU,
    LOOKBACK,
    MEMORY,
    NODES,
    STEP,
    WHOLE_NODE,
    Chunk,
    on_step,
    scrape_times,
)
from podberth_scheduler.recorder.prometheus.client import Prometheus, TooLargeError
from podberth_scheduler.recorder.prometheus.clusters import doubts_of_one_cluster
from podberth_scheduler.recorder.prometheus.live_objects import LiveObjects
from podberth_scheduler.recorder.prometheus.objects import Change
from podberth_scheduler.state.autoscalers import ANY_GROUP
from podberth_scheduler.state.describer import Reading
from podberth_scheduler.state.samples import Samples

log = logging.getLogger(__name__)

CHUNK_SECONDS = 6 * 3600.0
USAGE_SECONDS = 300
_SHORTEST_CHUNK = 600.0
_MISSED = 3  # scrapes make a gap
_WITHOUT = {
    objects.PHASES: "finished pods count as running",
    objects.REPLICA_SETS: "each ReplicaSet counts as a workload of its own",
    CPU: "there is no usage",
    MEMORY: "there is no usage",
}
_NO_CLUSTER = (
    "selectors, affinity, spreading, budgets and local storage are unknown, so a saving may be overstated; "
    "give --kubeconfig to read them"
)
_NO_NODE_USAGE = (
    f"Prometheus has no usage of whole nodes ({WHOLE_NODE}), which kube-prometheus-stack drops by default, "
    "so a node is taken to use only what its pods do"
)
_AUTOSCALERS_OWN = "cluster_autoscaler_nodes_count"


def _when(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC"


def _recorded_from(writer: Writer) -> float:
    lines = (line for path in segments(writer.folder).values() for line in read_segment(path, lambda _: None))
    return next((line.time for line in lines), 0.0)


def _recorded_until(writer: Writer) -> float:
    for path in reversed(segments(writer.folder).values()):
        if times := [line.time for line in read_segment(path, lambda _: None)]:
            return max(times)
    return 0.0


class Importer:
    def __init__(self, prometheus: Prometheus, writer: Writer, *, api: Api | None, reading: Reading) -> None:
        self._prometheus, self._writer, self._now = prometheus, writer, 0.0
        self._header = Header(
            FORMAT,
            VERSION,
            time=0,
            pulse=STEP,
            cluster=reading.names.digest("cluster"),
            anonymized=reading.names.anonymize,
            max_bytes=writer.max_bytes,
            imported=True,
        )
        writer.refuse_to_mix(self._header)
        self._journal = Journal(reading, clock=lambda: self._now)
        self._live = LiveObjects(api, self._journal) if api else None

    def run(self, seconds: float) -> None:
        now, done = time.time(), _recorded_until(self._writer)
        began = _recorded_from(self._writer) - LOOKBACK
        if now - seconds < began and scrape_times(self._prometheus, now - seconds, began - LOOKBACK):
            log.warning(
                "%s begins at %s, and an import only adds to its end; for the time before, name a new --out",
                self._writer.folder,
                _when(began + LOOKBACK),
            )
        scrapes = scrape_times(self._prometheus, max(now - seconds, done - 0.001), now)
        if done and not (scrapes and scrapes[-1] > done + 0.001):
            log.info("%s is up to date", self._writer.folder)
            return
        if not scrapes:
            raise InputError(
                f"{self._prometheus.url}: has no {NODES} since {_when(now - seconds)}; "
                "check kube-state-metrics, --since and --prometheus-selector"
            )
        spacing = max(statistics.median([b - a for a, b in pairwise(scrapes)] or [0]), STEP)
        notes = self._check(Chunk(self._prometheus, scrapes[-60:], spacing))
        if not done and scrapes[0] > now - seconds + _MISSED * spacing:
            notes.append(f"Prometheus has nothing from before {_when(scrapes[0])}")
        for note in notes:
            log.warning(note)
        usage_interval = on_step(max(USAGE_SECONDS, spacing - 1))
        self._header = replace(self._header, pulse=spacing, usage_interval=usage_interval, notes=tuple(notes))
        breaks = [at for at in range(1, len(scrapes)) if scrapes[at] - scrapes[at - 1] > _MISSED * spacing]
        for first, last in pairwise([0, *breaks, len(scrapes)]):
            self._import_unbroken(scrapes[first:last], scrapes[0], scrapes[-1])

    def _check(self, latest: Chunk) -> list[str]:
        """Refuse what cannot be imported, and return what the recording will lack."""
        url = self._prometheus.url
        if missing := [metric for metric in (objects.PODS, objects.REQUESTS) if not latest.has(metric)]:
            raise InputError(f"{url}: has no {' and no '.join(missing)}, which kube-state-metrics exports")
        nodes = [labels for labels, _ in latest.facts(NODES, ["node"])]
        if self._live and self._live.nodes.keys().isdisjoint(each.get("node") for each in nodes):
            raise InputError(f"{url}: knows none of the nodes of --kubeconfig, so they are not one cluster")
        notes = [
            f"Prometheus has no {name}, so {loss}" for name, loss in _WITHOUT.items() if not latest.has(name)
        ]
        if latest.has(CPU) and latest.has(MEMORY) and not latest.has(CPU, WHOLE_NODE):
            notes.append(_NO_NODE_USAGE)
        notes += doubts_of_one_cluster(latest, url)
        if self._live is None:
            notes.append(_NO_CLUSTER)
            if not any(INSTANCE_TYPE in labels for labels in objects.node_labels(latest).values()):
                notes.append(f"{objects.NODE_LABELS} gives no instance types, so prices are estimated")
        return notes

    def _import_unbroken(self, scrapes: Sequence[float], start: float, end: float) -> None:
        first, seconds = 0, CHUNK_SECONDS
        while True:
            last = max(bisect_right(scrapes, scrapes[first] + seconds) - 1, min(first + 1, len(scrapes) - 1))
            try:
                self._import(Chunk(self._prometheus, scrapes[first : last + 1], self._header.pulse))
            except TooLargeError:
                if (seconds := seconds / 2) < _SHORTEST_CHUNK:
                    raise
                continue
            share = (scrapes[last] - start) / (end - start) if end > start else 1
            print(f"Reading Prometheus: {share:.0%}, up to {_when(scrapes[last])}", file=sys.stderr)
            if (first := last) == len(scrapes) - 1:
                return

    def _import(self, chunk: Chunk) -> None:
        journal = self._journal
        doubts = doubts_of_one_cluster(chunk, self._prometheus.url)
        self._header = replace(self._header, notes=tuple(dict.fromkeys((*self._header.notes, *doubts))))
        if self._live is None:
            for hpa in objects.hpas(chunk):
                journal.hpas.store.put(hpa)
        if not journal.node_groups and chunk.has(_AUTOSCALERS_OWN):
            journal.node_groups[_AUTOSCALERS_OWN] = (ANY_GROUP,)
        with ThreadPoolExecutor(1) as beside:  # Usage takes Prometheus longer than all the rest.
            polls = beside.submit(lambda: list(chunk.usage(int(self._header.usage_interval))))
            changes = [*objects.node_changes(chunk), *objects.pod_changes(chunk)]
        # At one instant, pods end, nodes change, pods come, and then usage is read.
        steps: list[tuple[float, int, Callable[[], None] | None]] = [
            (
                each.time,
                1 if isinstance(each.item, Node) else 0 if each.gone else 2,
                partial(self._apply, each),
            )
            for each in changes
        ]
        for moment, nodes, pods in polls.result():
            steps.append((moment, 3, partial(self._put_usage, nodes, pods)))
        steps += [(moment, 4, None) for moment in chunk.scrapes]
        self._now, present = chunk.start, {each.item.metadata.uid for each in changes}
        journal.stores[resources.PODS].keep_only(present)
        journal.nodes.store.keep_only(present)
        lines: list[AnyRecord] = []
        for moment, order, act in sorted(steps, key=lambda step: step[:2]):
            if not lines and (moment, order) >= (chunk.start, 3):
                lines = journal.opening(journal.now())
            self._now = max(moment, chunk.start)
            if act:
                act()
            else:
                lines += [*journal.take(), Pulse(journal.now())]
        try:
            self._writer.begin_segment(replace(self._header, time=round(chunk.start, 3)), lines)
        except OSError as error:
            raise RunError(f"cannot write to {self._writer.folder}: {error.strerror}") from error
        self._writer.end_segment()

    def _put_usage(self, nodes: list[Sample], pods: list[Sample]) -> None:
        of_pods = Samples.of(pods, self._journal.uid_of)
        self._journal.record_usage(Samples.of(nodes) if nodes else self._summed(of_pods), of_pods, 0)

    def _summed(self, pods: Samples) -> Samples:
        names, rows = np.unique([self._journal.pods[uid].node for uid in pods.keys], return_inverse=True)
        values = np.zeros((len(names), 3))
        np.add.at(values, rows, pods.values)
        values[:, 0] = self._now
        return Samples(names.tolist(), values)

    def _apply(self, change: Change) -> None:
        item, journal, live = change.item, self._journal, self._live
        if change.gone:
            (journal.nodes.store.drop if isinstance(item, Node) else journal.drop_pod)(item.metadata.uid)
        elif isinstance(item, Node):
            journal.nodes.store.put(live.node(item) if live else item)
        else:
            journal.put_pod(live.pod(item) if live else item)
