import errno
import gzip
import os
import random

import pytest
from msgspec.structs import replace

from podberth_model.errors import InputError
from podberth_model.recording.reader import read_segment, segments
from podberth_model.recording.records import FORMAT, VERSION, Gone, Header, Pulse
from podberth_model.recording.writer import Writer

HEADER = Header(FORMAT, VERSION, 0, pulse=5)


def read(folder):
    warnings = []
    return [
        line for path in segments(folder).values() for line in read_segment(path, warnings.append)
    ], warnings


def test_cut_at_any_byte_a_segment_gives_every_finished_write_and_a_warning(tmp_path):
    written, sizes = [HEADER], []
    with Writer(tmp_path) as writer:
        writer.begin_segment(HEADER, [])
        (path,) = segments(tmp_path).values()
        for time in range(8):
            sizes.append(path.stat().st_size)
            written.append(Gone(time, f"node-{time}"))
            writer.append(written[-1:])
    assert read(tmp_path) == (written, [])
    content = path.read_bytes()
    for size in range(len(content)):
        path.write_bytes(content[:size])
        lines, warnings = read(tmp_path)
        assert lines == written[: len(lines)]
        assert len(lines) >= sum(whole <= size for whole in sizes)
        assert len(warnings) == 1


def test_a_damaged_segment_spoils_no_other(tmp_path):
    (tmp_path / "segment-000001.jsonl.gz").write_bytes(b"\x1f\x8b" + bytes(50))
    with Writer(tmp_path) as writer:
        writer.begin_segment(HEADER, [Pulse(1)])
    lines, (warning,) = read(tmp_path)
    assert lines == [HEADER, Pulse(1)]
    assert "segment-000001.jsonl.gz is damaged" in warning


def test_a_newer_version_is_refused_whatever_its_fields(tmp_path):
    (tmp_path / "segment-000001.jsonl.gz").write_bytes(
        gzip.compress(b'{"format":"podberth-recording","version":4}\n')
    )
    with pytest.raises(InputError, match=r"format version 4.*upgrade"):
        read(tmp_path)


def test_the_oldest_segments_go_to_keep_within_the_limit(tmp_path, caplog):
    rng = random.Random(0)
    with Writer(tmp_path, max_bytes=20_000) as writer:
        for time in range(200):
            if writer.is_full or not writer.is_open:
                writer.begin_segment(HEADER, [])
            writer.append([Gone(time, rng.randbytes(300).hex())])
            assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 20_000
    times = [line.time for line in read(tmp_path)[0] if isinstance(line, Gone)]
    assert times == list(range(200 - len(times), 200))
    assert len(times) > 30
    assert len(caplog.messages) == min(segments(tmp_path)) - 1
    assert caplog.messages[0].startswith(f"deleted {tmp_path}/segment-000001.jsonl.gz")


@pytest.mark.parametrize("stated", [True, False], ids=["stated", "first release"])
def test_a_folder_that_is_over_the_default_limit_keeps_its_own(tmp_path, stated):
    rng, header = random.Random(0), replace(HEADER, max_bytes=80_000 * stated)
    with Writer(tmp_path, max_bytes=80_000) as writer:
        for time in range(180):
            if writer.is_full or not writer.is_open:
                writer.begin_segment(header, [])
            writer.append([Gone(time, rng.randbytes(300).hex())])
    before = read(tmp_path)[0]
    with Writer(tmp_path, max_bytes=20_000) as writer:
        writer.keep_own_limit()
        writer.begin_segment(HEADER, [])
    assert read(tmp_path)[0] == [*before, HEADER]
    assert writer.max_bytes == pytest.approx(80_000, rel=0.1)


def test_a_full_disk_loses_nothing_earlier_and_leaves_no_stubs(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with Writer(tmp_path) as writer:
        writer.begin_segment(HEADER, [Pulse(1)])
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            for attempt in (lambda: writer.append([]), lambda: writer.begin_segment(HEADER, [Pulse(2)])):
                with pytest.raises(OSError, match="No space"):
                    attempt()
                assert not writer.is_open
        writer.begin_segment(HEADER, [Pulse(3)])
    assert read(tmp_path)[0] == [HEADER, Pulse(1), HEADER, Pulse(3)]


def test_two_recorders_cannot_share_a_folder(tmp_path):
    with Writer(tmp_path), pytest.raises(InputError, match="another recorder"):
        Writer(tmp_path)
