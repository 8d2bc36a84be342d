import json

import pytest

from podberth_model.errors import InputError
from podberth_sim.lab.controlplane import programs


def program(folder, name):
    folder.mkdir(parents=True)
    (folder / name).touch(mode=0o755)
    return folder / name


def test_programs_come_from_the_variable_then_the_checkout_then_the_path(tmp_path, monkeypatch):
    monkeypatch.delenv("PODBERTH_TOOLS", raising=False)
    monkeypatch.setattr(programs, "CHECKOUT_TOOLS", tmp_path / "checkout")
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    assert program(tmp_path / "path", "etcd") == programs.find_program("etcd")
    assert program(tmp_path / "checkout" / "bin", "etcd") == programs.find_program("etcd")
    monkeypatch.setenv("PODBERTH_TOOLS", str(tmp_path / "chosen"))
    assert program(tmp_path / "chosen" / "bin", "etcd") == programs.find_program("etcd")


def test_a_missing_program_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PODBERTH_TOOLS", str(tmp_path))
    with pytest.raises(InputError, match=r"etcd is not in PODBERTH_TOOLS.*make setup"):
        programs.find_program("etcd")


def test_a_platform_without_the_programs_is_pointed_to_kind_and_the_simulator(tmp_path):
    (tmp_path / "noarch").mkdir()
    (tmp_path / "noarch" / "repodata.json").write_text(json.dumps({"packages": {}}))
    with pytest.raises(InputError, match=r"kind cluster.*podberth-sim evaluate"):
        programs.fetch_programs(tmp_path / "tools", channel=tmp_path.as_uri())


def test_a_channel_that_cannot_be_read_is_one_line(tmp_path):
    with pytest.raises(InputError, match=r"^cannot install the Kubernetes programs from file:[^\n]*\Z"):
        programs.fetch_programs(tmp_path / "tools", channel=(tmp_path / "absent").as_uri())
