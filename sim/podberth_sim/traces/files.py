"""Opens a trace as it is published: a plain file, gzip, tar, or a folder of them."""

import codecs
import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from podberth_model.errors import InputError

MAX_FILE_BYTES = 256 * 2**20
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
    for file in _files(path):
        try:
            for text in _unpack(file):
                count += 1
                if count > MAX_FILES:
                    raise InputError(f"{path}: holds more than the limit of {MAX_FILES:,} files")
                yield text
        except (EOFError, gzip.BadGzipFile, tarfile.TarError, zlib.error) as error:
            raise InputError(f"{file}: the archive is damaged or cut off ({error})") from error
        except OSError as error:
            raise InputError(f"{file}: {error.strerror or error}") from error
    if not count:
        raise InputError(f"{path}: holds no CSV file")


def _is_table(name: PurePath) -> bool:
    return name.suffix.lower() in _TABLES and not name.name.startswith(".")


def _files(path: Path) -> list[Path]:
    return (
        sorted(file for file in path.rglob("*") if _is_table(file) and file.is_file())
        if path.is_dir()
        else [path]
    )


def _unpack(path: Path) -> Iterator[Text]:
    with path.open("rb") as raw:
        stream = io.BufferedReader(gzip.GzipFile(fileobj=raw)) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        if stream.peek(512)[257:262] != b"ustar":
            yield _decode(str(path), stream)
            return
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                if (
                    member.isfile()
                    and _is_table(PurePath(member.name))
                    and (file := archive.extractfile(member))
                ):
                    yield _decode(f"{path}:{member.name}", file)


def _decode(name: str, stream: IO[bytes]) -> Text:
    content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{name}: larger than the limit of {MAX_FILE_BYTES // 2**20} MiB, unpacked")
    if kind := _OTHER_FORMATS.get(content[:4]):
        raise InputError(f"{name}: this is {kind}; unpack it or save it as CSV")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif content[:200].count(0) > len(content[:200]) // 3:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8-sig"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{name}: not a text file")
    return Text(name, text.rstrip("\x1a"))
