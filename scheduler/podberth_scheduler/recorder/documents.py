"""Streams the objects out of JSON or YAML, as kubectl prints them and as shells and editors save them."""

import io
import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import Any

import ijson
import yaml

from podberth_model.errors import InputError
from podberth_model.files import stream_text
from podberth_scheduler.kube.objects import Json

MAX_DEPTH = 100
MAX_FILE, MAX_OBJECT = 8 * 2**30, 64 * 2**20  # characters
MAX_VALUES = 20_000_000  # that YAML's aliases may stand for
_PIECES_GROW_BY = 2**18  # characters of one object
HOW = "make one with `kubectl get nodes,pods -A -o json`"
# `kubectl cluster-info dump` prints the containers' logs between its lists.
_LOGS = re.compile(r"==== (START|END) logs for container [^\n]* ====")
_YAML_NULLS = ("", "~", "null", "Null", "NULL")
_YAML_EVENTS = {
    yaml.MappingStartEvent: "start_map",
    yaml.MappingEndEvent: "end_map",
    yaml.SequenceStartEvent: "start_array",
    yaml.SequenceEndEvent: "end_array",
    yaml.AliasEvent: "alias",
}
_Event = tuple[str, Any]  # As ijson's. In YAML, the value of a start or an alias is its anchor.


class _Text:
    """A file's text without logs. It counts what has been read."""

    def __init__(self, name: str, stream: io.BufferedReader) -> None:
        self._name, self.line, self.size, self.object_start = name, 1, 0, 0
        pieces = dropwhile(lambda piece: not piece.strip(), self._pieces(stream))
        first = next(pieces, "")
        self.is_json, self._rest = first.lstrip().startswith(("{", "[")), chain([first], pieces)

    def read(self, size: int = -1) -> bytes:
        """The parsers go over an unfinished string again for each piece, so a long one gets larger pieces."""
        count = 1 + (self.size - self.object_start) // _PIECES_GROW_BY
        return "".join(islice(self._rest, count if size else 0)).encode()

    def _pieces(self, stream: io.BufferedReader) -> Iterator[str]:
        in_logs = False
        for piece in stream_text(self._name, stream):
            self.line, self.size = self.line + piece.count("\n"), self.size + len(piece)
            if self.size > MAX_FILE:
                raise InputError(f"{self._name}: larger than the limit of {MAX_FILE >> 30} GiB, unpacked")
            if self.size - self.object_start > MAX_OBJECT:
                raise InputError(f"{self._name}: an object is over the limit of {MAX_OBJECT >> 20} MiB")
            parts = _LOGS.split(piece)
            for text, mark in zip(parts[::2], [*parts[1::2], None], strict=True):
                self.object_start = self.size if in_logs else self.object_start
                if kept := "\n" * text.count("\n") if in_logs else text:  # So that lines keep their numbers.
                    yield kept
                in_logs = mark == "START" if mark else in_logs


def read_objects(
    name: str, stream: io.BufferedReader, pages: dict[str, list[bool]] | None = None
) -> Iterator[tuple[str, Json]]:
    """Yield each object with its kind in lower case, which is empty if neither it nor its list has one.

    `pages` is told, by the kind of each list, whether the API server had more to send.
    """
    text = _Text(name, stream)
    try:
        events = ijson.basic_parse(text, multiple_values=True) if text.is_json else _yaml_events(name, text)
        reader = _Reader(name, events, {} if pages is None else pages)
        for event, value in events:
            for own, item in reader.objects(event, value, 0):
                text.object_start = text.size
                yield own, item
    except ijson.JSONError as error:
        # The error's own text quotes the file, which may hold a secret.
        raise InputError(
            f"{name}: at or shortly before line {text.line}: not valid JSON, or cut off"
        ) from error
    except yaml.YAMLError as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", "an unreadable value")
        place = f"line {mark.line + 1}: " if mark else ""
        raise InputError(f"{name}: {place}not valid YAML: {cause}") from error


def _yaml_events(name: str, text: _Text) -> Iterator[_Event]:
    """Scalars stay text: to YAML, the label `no` is false and the quantity `010` is eight."""
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    values = aliased = 0
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        values += 1
        if isinstance(event, yaml.ScalarEvent):
            value = None if event.implicit[0] and event.value in _YAML_NULLS else event.value
            yield ("anchored", (event.anchor, value)) if event.anchor else ("string", value)
        elif kind := _YAML_EVENTS.get(type(event)):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, values))
            elif isinstance(event, yaml.AliasEvent):
                values, aliased = (each + sizes.get(event.anchor, 1) for each in (values, aliased))
                if aliased > MAX_VALUES:
                    raise InputError(f"{name}: its aliases pass the limit of {MAX_VALUES:,} values")
            else:
                anchor, before = opened.pop()
                sizes[anchor] = values - before
            yield kind, getattr(event, "anchor", None)


class _Reader:
    """It holds one object at a time, and never a whole list."""

    def __init__(self, name: str, events: Iterator[_Event], pages: dict[str, list[bool]]) -> None:
        self._name, self._events, self._pages = name, events, pages
        self._anchors: dict[str, Any] = {}

    def objects(self, event: str, value: Any, depth: int) -> Iterator[tuple[str, Json]]:
        if event == "start_map":
            yield from self._object_or_list(value, depth)
        elif event == "start_array" and depth < 2:
            while (following := next(self._events))[0] != "end_array":
                yield from self.objects(*following, depth + 1)
        elif isinstance(found := self._value(event, value, depth), dict):
            yield _kind(found), found
        elif found is not None:
            raise InputError(f"{self._name}: neither a recording nor a snapshot; {HOW}")

    def _object_or_list(self, anchor: str | None, depth: int) -> Iterator[tuple[str, Json]]:
        """The items of a PodList state no kind, and the list's own may come after them.

        Two YAML lists that were appended to one file read as one mapping that repeats its keys.
        """
        fields: Json = {}
        unnamed: list[Json] = []
        is_list = False
        while (key := next(self._events))[0] != "end_map":
            event, value = next(self._events)
            if key[1] == "items" and event == "start_array" and depth < 2:
                stated, is_list = "" if is_list else _kind(fields).removesuffix("list"), True
                for own, item in self.objects(event, value, depth):
                    if own or stated:
                        yield own or stated, item
                    else:
                        unnamed.append(item)
                continue
            fields[self._key(*key)] = self._value(event, value, depth + 1)
            if key[1] == "kind":
                yield from ((_kind(fields).removesuffix("list"), item) for item in unnamed)
                unnamed = []
        yield from (("", item) for item in unnamed)
        if is_list:
            metadata = fields.get("metadata")
            continued = isinstance(metadata, dict) and bool(metadata.get("continue"))
            self._pages.setdefault(str(fields.get("kind") or "List"), []).append(continued)
        else:
            whole = self._finished(anchor, fields)
            yield _kind(whole), whole

    def _value(self, event: str, value: Any, depth: int) -> Any:
        events = self._events
        if depth > MAX_DEPTH:
            raise InputError(f"{self._name}: nested too deeply, past the limit of {MAX_DEPTH} levels")
        if event == "start_map":
            fields = {}
            for event, key in events:
                if event == "end_map":
                    break
                key = key if event == "map_key" else self._key(event, key)
                event, inner = next(events)
                fields[key] = inner if event == "string" else self._value(event, inner, depth + 1)
            return self._finished(value, fields)
        if event == "start_array":
            members = []
            for event, inner in events:
                if event == "end_array":
                    break
                members.append(self._value(event, inner, depth + 1))
            if value:
                self._anchors[value] = members
            return members
        if event == "anchored":
            self._anchors[value[0]] = value[1]
            return value[1]
        if event == "alias":
            if value not in self._anchors:
                raise InputError(f"{self._name}: not valid YAML: the alias {value!r:.40} has no anchor")
            return self._anchors[value]
        return value if event != "number" or isinstance(value, int) else float(value)

    def _key(self, event: str, key: Any) -> str:
        if event not in ("map_key", "string"):
            raise InputError(f"{self._name}: not valid YAML for Kubernetes: a key is not plain text")
        return str(key)

    def _finished(self, anchor: str | None, fields: Json) -> Json:
        if "<<" in fields:
            merged = fields.pop("<<")
            for other in merged if isinstance(merged, list) else [merged]:
                fields = (other if isinstance(other, dict) else {}) | fields
        if anchor:
            self._anchors[anchor] = fields
        return fields


def _kind(item: Json) -> str:
    return str(item.get("kind") or "").strip().lower()
