"""Opens tables as they are published: a plain file, gzip, tar, or a folder of them."""

import tarfile
from collections.abc import Iterator
from io import BufferedReader
from itertools import chain
from pathlib import Path, PurePath
from typing import NamedTuple, cast

from podberth_model.errors import InputError
from podberth_model.files import opened, read_text

MAX_FILES = 20_000
_TABLES = (".csv", ".tsv", ".txt", ".gz", ".tgz", ".tar")
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"PAR1": "Parquet",
}


class Text(NamedTuple):
    name: str
    content: str


def read_texts(path: Path) -> Iterator[Text]:
    """Yield each table at the path, unpacked and decoded. Archives inside archives are not opened."""
    count = 0
    for count, text in enumerate(chain.from_iterable(map(_unpack, _files(path))), 1):
        if count > MAX_FILES:
            raise InputError(f"{path}: holds more than the limit of {MAX_FILES:,} files")
        yield text
    if not count:
        raise InputError(f"{path}: holds no CSV file")


def _is_table(name: PurePath) -> bool:
    return name.suffix.lower() in _TABLES and not name.name.startswith(".")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("*") if _is_table(file) and file.is_file())


def _unpack(path: Path) -> Iterator[Text]:
    with opened(path) as stream:
        if stream.peek(512)[257:262] != b"ustar":
            yield _text(str(path), stream)
            return
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                if member.isfile() and _is_table(PurePath(member.name)):
                    yield _text(f"{path}:{member.name}", cast(BufferedReader, archive.extractfile(member)))


def _text(name: str, stream: BufferedReader) -> Text:
    if kind := _OTHER_FORMATS.get(stream.peek(4)[:4]):
        raise InputError(f"{name}: this is {kind}; unpack it or save it as CSV")
    return Text(name, read_text(name, stream))
