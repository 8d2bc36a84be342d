"""Turns the output of `kubectl get nodes,pods -A` into a recording of one moment."""

import logging
import math
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from podberth_model.errors import InputError
from podberth_model.recording.reader import segments
from podberth_model.recording.records import FORMAT, VERSION, Header
from podberth_model.recording.writer import Writer
from podberth_scheduler.kube.objects import Budget, CsiNode, Node, Object, Pod, Sample
from podberth_scheduler.kube.quantities import QuantityError
from podberth_scheduler.kube.resources import STATUS_NAME
from podberth_scheduler.kube.usage import Metrics
from podberth_scheduler.recorder.documents import HOW
from podberth_scheduler.recorder.dumps import snapshot_objects
from podberth_scheduler.recorder.journal import Journal
from podberth_scheduler.state.autoscalers import CONTROL_PLANE_LABELS
from podberth_scheduler.state.describer import Reading
from podberth_scheduler.state.samples import Samples

_GROUPS = (
    "policy",
    "apps",
    "resource.k8s.io",
    "storage.k8s.io",
    "autoscaling",
    "metrics.k8s.io",
)  # Others have a Node and a Service of their own.
_PROGRESS_SECONDS = 10.0
_MOST_EMPTY = 0.3  # of the workers, before pods of only a few namespaces look like a part of the cluster
# The API server would refuse any other word. In an edited file, one would quietly change the result.
_KEYWORDS = {
    "phase": {"Pending", "Running", "Succeeded", "Failed", "Unknown"},
    "effect": {"NoSchedule", "PreferNoSchedule", "NoExecute"},
    "operator": {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Equal"},
    "when_unsatisfiable": {"DoNotSchedule", "ScheduleAnyway"},
    "restart_policy": {"Always", "OnFailure", "Never"},
}


def convert_snapshot(snapshot: Path, out: Path, reading: Reading) -> None:
    journal, anonymize = read_snapshot(snapshot, reading), reading.names.anonymize
    if segments(out):
        raise InputError(f"{out}: already holds a recording; choose another --out")
    notes = tuple(_doubts(journal, anonymize))
    for note in notes:
        logging.warning(note)
    with Writer(out) as writer:
        now = journal.now()
        try:
            header = Header(FORMAT, VERSION, now, pulse=0, anonymized=anonymize, snapshot=True, notes=notes)
            lines = journal.opening(now)
            if any(samples.keys for samples in journal.usage):
                journal.record_usage(*journal.usage, 0)
            writer.begin_segment(header, [*lines, *journal.take()])
        except OSError as error:
            raise InputError(f"{out}: cannot record here: {error.strerror}") from error


def read_snapshot(snapshot: Path, reading: Reading) -> Journal:
    """An object that cannot be read is an error, never left out."""
    journal = Journal(reading)
    by_kind = {resource.singular: (resource.kind, store) for resource, store in journal.stores.items()}
    samples: dict[str, list[Sample]] = {"nodemetrics": [], "podmetrics": []}
    for place, kind, item in _items(snapshot, {*by_kind, *samples}):
        with _blaming(place):
            if kind in by_kind:
                struct, store = by_kind[kind]
                store.put(_convert(item, struct))
            # A snapshot is of one moment, whenever its parts were taken.
            elif sample := msgspec.convert(item, Metrics, strict=False).sample(math.inf):
                samples[kind].append(sample._replace(namespace=sample.namespace or "default"))
    journal.usage = Samples.of(samples["nodemetrics"]), Samples.of(samples["podmetrics"], journal.uid_of)
    for what, held in (("nodes", journal.nodes.items), ("unfinished pods", journal.pods)):
        if not held:
            raise InputError(f"{snapshot}: a snapshot with no {what}; {HOW}")
    return journal


def _doubts(journal: Journal, anonymize: bool) -> Iterator[str]:
    """`kubectl cluster-info dump` lists two namespaces unless it is told otherwise, and `kubectl get` one."""
    pods = [(each.node, each.template.pod) for each in journal.pods.values()]
    namespaces = sorted({pod.metadata.namespace for _, pod in pods})
    in_use = {
        node for node, pod in pods if not (pod.controller and pod.controller.kind in ("DaemonSet", "Node"))
    }
    workers = [
        node.metadata.name
        for node in journal.nodes.items.values()
        if not any(key in (node.metadata.labels or {}) for key in CONTROL_PLANE_LABELS)
    ]
    empty = len(set(workers) - in_use)
    if len(set(namespaces) - {"kube-system"}) <= 1 and empty > max(_MOST_EMPTY * len(workers), 1):
        named = "one or two namespaces" if anonymize else " and ".join(each[:63] for each in namespaces)
        yield (
            f"{empty:,} of {len(workers):,} workers look empty, and the snapshot has pods of only {named}; "
            "if the cluster has other namespaces, take it again with --all-namespaces"
        )


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except (msgspec.ValidationError, QuantityError) as error:
        raise InputError(f"{place}: {error}") from error


def _items(snapshot: Path, kinds: Collection[str]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield the objects that matter, each with its place for a message and its kind."""
    shown = time.monotonic()
    for number, (file, kind, item) in enumerate(snapshot_objects(snapshot), 1):
        if time.monotonic() - shown > _PROGRESS_SECONDS:
            print(f"Reading the snapshot: {number:,} objects", file=sys.stderr)
            shown = time.monotonic()
        if kind not in ("pod", "node") and _is_pod_or_node(item):
            raise InputError(f"{file}: a pod or a node has the kind {item.get('kind')!r:.80}")
        if not kind:
            raise InputError(f"{file}: not a snapshot, for an object has no kind; {HOW}")
        group, metadata = str(item.get("apiVersion", "v1")).partition("/")[0], item.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else None
        foreign = "/" in str(item.get("apiVersion")) and group not in _GROUPS
        if kind in kinds and not foreign and (kind != "configmap" or name == STATUS_NAME):
            yield f"{file}: item {number}, {kind} {name!r:.80}", kind, item


def _is_pod_or_node(item: dict[str, Any]) -> bool:
    parts = ((item.get("spec"), "containers"), (item.get("status"), "allocatable"))
    return item.get("apiVersion", "v1") == "v1" and any(
        isinstance(part, dict) and key in part for part, key in parts
    )


def _check_keywords(value: object, field: str = "") -> None:
    if isinstance(value, msgspec.Struct):
        for name in value.__struct_fields__:
            _check_keywords(getattr(value, name), name)
    elif isinstance(value, tuple):
        for each in value:
            _check_keywords(each)
    elif value and field in _KEYWORDS and value not in _KEYWORDS[field]:
        raise msgspec.ValidationError(f"{value!r:.80} is not one of {', '.join(sorted(_KEYWORDS[field]))}")


def _convert(item: dict[str, Any], struct: type[Object]) -> Object:
    made = msgspec.convert(item, struct, strict=False)
    metadata = made.metadata
    if isinstance(made, Pod | Node | Budget):  # Other kinds have other words.
        _check_keywords(made)
    if not metadata.name:
        raise msgspec.ValidationError("it has no metadata.name")
    if isinstance(made, Pod) and not made.spec.containers:
        raise msgspec.ValidationError("it has no spec.containers")
    if isinstance(made, Node) and "allocatable" not in (item.get("status") or ()):
        raise msgspec.ValidationError("it has no status.allocatable")
    # At one moment names are unique, and an edited file may lack UIDs or repeat them.
    namespace = "" if isinstance(made, Node | CsiNode) else metadata.namespace or "default"
    return replace(made, metadata=replace(metadata, namespace=namespace, uid=f"{namespace}/{metadata.name}"))
