"""Turns the output of `kubectl get nodes,pods -A` into a recording of one moment."""

import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from podberth_model.errors import InputError
from podberth_model.recording.reader import segments
from podberth_model.recording.records import FORMAT, VERSION, Header
from podberth_model.recording.writer import Writer
from podberth_scheduler.kube.objects import Node, Object, Pod, Service
from podberth_scheduler.kube.quantities import QuantityError
from podberth_scheduler.recorder.documents import read_documents
from podberth_scheduler.recorder.journal import Journal
from podberth_scheduler.recorder.names import Names

_HOW = "make one with `kubectl get nodes,pods -A -o json`"
_SUFFIXES = (".json", ".yaml", ".yml", ".gz")
# The API server would refuse any other word. In an edited file, one would quietly change the result.
_KEYWORDS = {
    "phase": {"Pending", "Running", "Succeeded", "Failed", "Unknown"},
    "effect": {"NoSchedule", "PreferNoSchedule", "NoExecute"},
    "operator": {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Equal"},
    "when_unsatisfiable": {"DoNotSchedule", "ScheduleAnyway"},
    "restart_policy": {"Always", "OnFailure", "Never"},
}


def convert_snapshot(snapshot: Path, out: Path, *, anonymize: bool) -> None:
    journal = read_snapshot(snapshot, Names(secrets.token_hex() if anonymize else "", anonymize=anonymize))
    if segments(out):
        raise InputError(f"{out}: already holds a recording; choose another --out")
    with Writer(out) as writer:
        now = journal.now()
        try:
            header = Header(FORMAT, VERSION, now, pulse=0, anonymized=anonymize, snapshot=True)
            writer.begin_segment(header, journal.opening(now))
        except OSError as error:
            raise InputError(f"{out}: cannot record here: {error.strerror}") from error


def read_snapshot(snapshot: Path, names: Names) -> Journal:
    """Read a file, or a folder of them. An object that cannot be read is an error, never left out."""
    files = [snapshot]
    if snapshot.is_dir():
        files = sorted(file for file in snapshot.glob("[!.]*") if file.suffix.lower() in _SUFFIXES)
        if not files:
            raise InputError(f"{snapshot}: holds neither a recording nor a snapshot")
    items = [(file, *item) for file in files for item in _items(file, read_documents(file), "")]
    journal = Journal(names)
    # In this order, because each pod is read against all the others.
    readers: dict[str, tuple[type[Object], Callable[[Any], None]]] = {
        "namespace": (Object, journal.namespaces.put),
        "service": (Service, journal.services.put),
        "node": (Node, journal.put_node),
        "pod": (Pod, journal.put_pod),
    }
    for wanted, (struct, put) in readers.items():
        for number, (file, kind, item) in enumerate(items, 1):
            try:
                if kind == wanted:
                    put(_convert(item, struct))
            except (msgspec.ValidationError, QuantityError) as error:
                metadata = item.get("metadata")
                name = metadata.get("name") if isinstance(metadata, dict) else None
                raise InputError(f"{file}: item {number}, {kind} {name!r:.80}: {error}") from error
    for what, found in (("nodes", journal.nodes), ("unfinished pods", journal.pods)):
        if not found:
            raise InputError(f"{snapshot}: a snapshot with no {what}; {_HOW}")
    return journal


def _items(
    file: Path, documents: list[Any], kind: str, depth: int = 0
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each object with its kind. The items of a NodeList or a PodList do not state their own."""
    for document in documents:
        if isinstance(document, list) and depth < 2:
            yield from _items(file, document, kind, depth + 1)
        elif isinstance(document, dict):
            own = str(document.get("kind") or kind).strip().lower()
            if isinstance(document.get("items"), list) and depth < 2:
                yield from _items(file, document["items"], own.removesuffix("list"), depth + 1)
            elif own not in ("pod", "node") and _is_pod_or_node(document):
                raise InputError(f"{file}: a pod or a node has the kind {document.get('kind')!r:.80}")
            elif own:
                yield own, document
            else:
                raise InputError(f"{file}: not a snapshot, for an object has no kind; {_HOW}")
        elif document is not None:
            raise InputError(f"{file}: neither a recording nor a snapshot; {_HOW}")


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
    _check_keywords(made)
    if not metadata.name:
        raise msgspec.ValidationError("it has no metadata.name")
    if isinstance(made, Pod) and not made.spec.containers:
        raise msgspec.ValidationError("it has no spec.containers")
    if isinstance(made, Node) and "allocatable" not in (item.get("status") or ()):
        raise msgspec.ValidationError("it has no status.allocatable")
    # At one moment names are unique, and an edited file may lack UIDs or repeat them.
    namespace = metadata.namespace or "default"
    return replace(made, metadata=replace(metadata, namespace=namespace, uid=f"{namespace}/{metadata.name}"))
