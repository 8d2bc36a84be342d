"""Reads the objects out of JSON or YAML, as kubectl prints them and as shells and editors save them."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import yaml

from podberth_model.errors import InputError
from podberth_model.recording.records import MIB

MAX_BYTES = 256 * MIB
MAX_DEPTH = 100
MAX_VALUES = 20_000_000
_SPACE = re.compile(r"\s*")
_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _TextLoader(_Base):  # type: ignore[misc]
    """Leaves scalars as text: to YAML, the label `no` is false and the quantity `010` is eight."""

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def read_documents(path: Path) -> list[Any]:
    """Return the file's documents. There are several if the output of several commands was appended."""
    text = _read_text(path).strip().rstrip("\x1a")
    try:
        return list(_json(text) if text.startswith(("{", "[")) else _yaml(path, text))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: line {error.lineno}: not valid JSON, or cut off: {error.msg}") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error
    except (yaml.YAMLError, ValueError) as error:
        # The error's own text quotes the line, which may hold a secret.
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", "an unreadable value")
        raise InputError(
            f"{path}: {f'line {mark.line + 1}: ' if mark else ''}not valid YAML: {cause}"
        ) from error


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            content = stream.read(MAX_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: the archive is damaged or cut off") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // MIB} MiB; use `podberth record`")
    try:
        text = content.decode(json.detect_encoding(content))  # PowerShell's `>` writes UTF-16.
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{path}: not a text file")
    return text.replace("\ufeff", "")


def _json(text: str) -> Iterator[Any]:
    decoder, place = json.JSONDecoder(), 0
    while place < len(text):
        document, end = decoder.raw_decode(text, place)
        yield document
        place = space.end() if (space := _SPACE.match(text, end)) else end


def _yaml(path: Path, text: str) -> Iterator[Any]:
    _check_yaml(path, text)
    # Two `kubectl get -o yaml` appended to one file have no `---` between them, and the second would win.
    for part in re.split(r"(?m)^(?=apiVersion: v1\r?\nitems:)", text):
        yield from yaml.load_all(part, _TextLoader)


def _check_yaml(path: Path, text: str) -> None:
    """libyaml's loader crashes on deep nesting, and aliases can make a small file vast."""
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    values = 0
    for event in yaml.parse(text, _TextLoader):
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        if len(opened) > MAX_DEPTH:
            raise InputError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels")
        if values > MAX_VALUES:
            raise InputError(f"{path}: holds more than the limit of {MAX_VALUES:,} values")
