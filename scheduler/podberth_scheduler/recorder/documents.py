"""Reads the objects out of JSON or YAML, as kubectl prints them and as shells and editors save them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import yaml

from podberth_model.errors import InputError
from podberth_model.files import opened, read_text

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
    with opened(path) as stream:
        text = read_text(path, stream).strip().rstrip("\x1a")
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
