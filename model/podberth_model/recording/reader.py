"""Reads a recording's segments in order, as far as each is whole."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from podberth_model.cluster.facts import MIB
from podberth_model.errors import InputError
from podberth_model.recording.records import FORMAT, VERSION, AnyRecord, Header, OldRecord, Version, upgraded

MAX_LINE_BYTES = 64 * MIB
_SEGMENT = re.compile(r"segment-([0-9]{1,12})\.jsonl(\.gz)?")
_RECORD: msgspec.json.Decoder[AnyRecord] = msgspec.json.Decoder(AnyRecord)
_OLD_RECORD: msgspec.json.Decoder[AnyRecord] = msgspec.json.Decoder(OldRecord)
_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, ValueError, RecursionError)


def segments(path: Path) -> dict[int, Path]:
    """Return the segments in a folder, or the one that is named, by number and in order."""
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    found = {int(match[1]): file for file in files if (match := _SEGMENT.fullmatch(file.name))}
    return dict(sorted(found.items()))


def read_segment(path: Path, warn: Callable[[str], None]) -> Iterator[Header | AnyRecord]:
    """Yield the header, then the records. Damage ends the segment with a warning."""
    whole, decoder = 0, _RECORD
    try:
        with path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(1).startswith(b"\x1f") else raw
            while line := stream.readline(MAX_LINE_BYTES):
                if len(line) == MAX_LINE_BYTES:
                    raise InputError(f"{path}: line {whole + 1} is over the limit of 64 MiB")
                if not line.strip():
                    continue
                if whole:
                    yield upgraded(decoder.decode(line))
                else:
                    yield (header := _header(path, line))
                    decoder = _RECORD if header.version == VERSION else _OLD_RECORD
                whole += 1
        if not whole:
            raise EOFError
    except _DAMAGE as error:
        state = "cut off, or still being written" if isinstance(error, EOFError) else f"damaged ({error})"
        warn(f"{path.name} is {state}; its first {whole:,} lines are used")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _header(path: Path, line: bytes) -> Header:
    # The version comes first: a newer header may have other fields.
    found = msgspec.json.decode(line, type=Version)
    if found.format != FORMAT:
        raise InputError(f"{path}: not a Podberth recording")
    if not 1 <= found.version <= VERSION:
        raise InputError(
            f"{path}: has format version {found.version}, and this Podberth reads versions 1 to {VERSION}"
            + ("; upgrade Podberth" if found.version > VERSION else "")
        )
    return msgspec.json.decode(line, type=Header)
