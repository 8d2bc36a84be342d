"""Reading users' files, and replacing our own."""

import gzip
import io
import os
import tarfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from json import detect_encoding
from pathlib import Path
from typing import IO

from podberth_model.errors import InputError, RunError

MAX_BYTES = 256 * 2**20
_PIECE = 2**14
# A byte that is not Unicode, such as a letter in cp1252, reads as `\xe9`. Guessing its letter would misread.
_ERRORS = "backslashreplace"


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file, unpacking it if it is gzip. Trouble with reading it becomes an InputError."""
    try:
        with path.open("rb") as raw:
            yield io.BufferedReader(gzip.GzipFile(fileobj=raw)) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
    except (EOFError, gzip.BadGzipFile, tarfile.TarError, zlib.error) as error:
        raise InputError(f"{path}: the archive is damaged or cut off ({error})") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error


def _cleaned(name: str | Path, text: str) -> str:
    if "\0" in text:
        raise InputError(f"{name}: not a text file")
    return text.replace("\ufeff", "").rstrip("\x1a")


def read_text(name: str | Path, stream: IO[bytes]) -> str:
    content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{name}: larger than the limit of {MAX_BYTES >> 20} MiB, unpacked")
    return _cleaned(name, content.decode(detect_encoding(content), _ERRORS))


def stream_text(name: str | Path, stream: io.BufferedReader) -> Iterator[str]:
    """Yield the text in pieces, which end with a line unless that is very long."""
    text = io.TextIOWrapper(stream, detect_encoding(stream.peek(4)), "replace")  # JSON has no such escape.
    while piece := text.read(_PIECE) + text.readline(_PIECE):
        yield _cleaned(name, piece)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file, so that a kill at any moment leaves the old or the new one whole."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")  # Another process may be writing the same file.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise RunError(f"{path}: cannot be written: {error.strerror}") from error
