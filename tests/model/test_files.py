import io
import json

import pytest

from podberth_model import files
from podberth_model.errors import InputError

TEXT = "name,cpu\r\ncafé,2\r\nweb,0.5\r\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


def read(content):
    return files.read_text("pods.csv", io.BytesIO(content))


def streamed(content):
    return "".join(files.stream_text("pods.csv", io.BufferedReader(io.BytesIO(content))))


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("text", [TEXT, "name,cpu\n" + "web,1\n" * 9000 + "café,2\n"], ids=["short", "long"])
def test_unicode_reads_alike_however_it_was_saved(text, encoding):
    assert read(text.encode(encoding)) == text
    assert streamed(text.encode(encoding)) == text.replace("\r", "")


def test_cp1252_in_streamed_json_stays_json():
    assert json.loads(streamed('{"note": "café"}'.encode("cp1252"))) == {"note": "caf\ufffd"}


def test_cp1252_reads_with_its_other_letters_as_escapes_so_that_names_stay_apart():
    assert read("name,cpu\ncafé,2\ncafè,3\n".encode("cp1252")) == "name,cpu\ncaf\\xe9,2\ncaf\\xe8,3\n"


def test_a_program_is_not_text():
    with pytest.raises(InputError, match=r"pods\.csv: not a text file"):
        read(b"\x7fELF\x02\x01\x01" + bytes(9) + bytes(range(256)))


def test_text_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read(b"a" * (2**20 + 1))


def test_two_writers_of_one_file_leave_the_whole_of_one_and_nothing_else(tmp_path, monkeypatch):
    path, sync = tmp_path / "model", files.os.fsync

    def interrupt(descriptor):
        monkeypatch.setattr(files.os, "fsync", sync)
        files.write_atomically(path, b"second")

    monkeypatch.setattr(files.os, "fsync", interrupt)
    files.write_atomically(path, b"the first")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"the first", [path])
