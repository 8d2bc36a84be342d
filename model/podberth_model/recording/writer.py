"""Appends to a recording, so that a kill or a full disk costs only the write under way.

A segment is one gzip stream, flushed to disk at each write, and is never opened again. Each starts with
the whole cluster, so the oldest can be deleted and a damaged one spoils no other.
"""

import contextlib
import logging
import os
import sys
import zlib
from collections.abc import Iterable
from io import FileIO
from pathlib import Path
from typing import Self

import msgspec

from podberth_model.cluster.facts import MIB
from podberth_model.errors import InputError
from podberth_model.recording.reader import read_segment, segments
from podberth_model.recording.records import AnyRecord, Header

log = logging.getLogger(__name__)

# The size limit is shared by about this many segments, so keeping to it drops a small part at a time.
SEGMENTS = 16
_GZIP = 31
_ENCODER = msgspec.json.Encoder()


class Writer:
    def __init__(self, folder: Path, *, max_bytes: int = sys.maxsize) -> None:
        self.folder, self.max_bytes = folder, max_bytes
        self._file: FileIO | None = None
        self._packer = zlib.compressobj(wbits=_GZIP)
        self._opening_bytes = 0
        self._older: dict[Path, int] = {}  # sizes
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = (folder / ".lock").open("wb")
        except OSError as error:
            raise InputError(f"{folder}: cannot record here: {error.strerror}") from error
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                self._lock.close()
                raise InputError(f"{folder}: another recorder is writing here") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end_segment()
        self._lock.close()

    def last_header(self) -> Header | None:
        for path in reversed(segments(self.folder).values()):
            if isinstance(header := next(read_segment(path, lambda _: None), None), Header):
                return header
        return None

    def refuse_to_mix(self, header: Header) -> None:
        last, folder = self.last_header(), self.folder
        if last and last.cluster != header.cluster:
            raise InputError(f"{folder}: holds a recording of another cluster; choose another --out")
        if last and last.anonymized != header.anonymized:
            way = "with" if last.anonymized else "without"
            raise InputError(f"{folder}: was recorded {way} --anonymize; go on so, or choose another --out")

    def keep_own_limit(self) -> None:
        """Go on with the limit that the folder was recorded with, if it holds a recording."""
        header = self.last_header()
        if header and header.max_bytes:
            self.max_bytes = header.max_bytes
        elif sizes := [path.stat().st_size for path in segments(self.folder).values()]:
            # The first release stated no limit, but filled each segment to its share of it.
            self.max_bytes = max(self.max_bytes, SEGMENTS * max(sizes), sum(sizes))

    @property
    def is_open(self) -> bool:
        return self._file is not None

    @property
    def is_full(self) -> bool:
        share = self.max_bytes // SEGMENTS
        return self._file is not None and self._file.tell() > max(share, 2 * self._opening_bytes)

    def begin_segment(self, header: Header, opening: Iterable[AnyRecord]) -> None:
        """Start a segment with the cluster as it is. After an OSError, none is open."""
        self.end_segment()
        older = segments(self.folder)
        self._older = {path: path.stat().st_size for path in older.values()}
        path = self.folder / f"segment-{max(older, default=0) + 1:06}.jsonl.gz"
        self._file, self._packer = FileIO(path, "xb"), zlib.compressobj(wbits=_GZIP)
        try:
            self._opening_bytes = self._write([header, *opening], zlib.Z_SYNC_FLUSH)
        except OSError:
            path.unlink()  # Or each retry on a full disk would leave a stub.
            raise

    def append(self, records: list[AnyRecord]) -> None:
        """Put the records on disk. After an OSError, no segment is open."""
        self._write(records, zlib.Z_SYNC_FLUSH)

    def end_segment(self) -> None:
        if file := self._file:
            with contextlib.suppress(OSError):  # Without its trailer it reads as cut off, and is all there.
                self._write([], zlib.Z_FINISH)
            file.close()
            self._file = None

    def _write(self, lines: Iterable[Header | AnyRecord], flush: int) -> int:
        file = self._file
        assert file is not None
        packed = self._packer.compress(_ENCODER.encode_lines(lines)) + self._packer.flush(flush)
        try:
            self._make_room(file.tell() + len(packed))
            rest = memoryview(packed)
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        except OSError:
            file.close()
            self._file = None
            raise
        return len(packed)

    def _make_room(self, needed: int) -> None:
        while self._older and sum(self._older.values()) + needed > self.max_bytes:
            oldest = next(iter(self._older))
            oldest.unlink(missing_ok=True)
            del self._older[oldest]
            log.warning("deleted %s, to keep within --max-size of %.1f MiB", oldest, self.max_bytes / MIB)
