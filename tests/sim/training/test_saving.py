import errno
import os
import shutil

import pytest

from podberth_model.errors import RunError
from podberth_model.network.folder import locate
from podberth_sim.training.run import Record
from podberth_sim.training.saving import save_run
from tests.model.builders import load_placement

RECORD = Record(steps=0, episodes=0, seconds=0, curve=[])


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def save(out, name):
    model = load_placement(name)
    return save_run(out, model.weights, model.manifest, RECORD)


def test_each_replaced_model_is_kept_beside_the_folder(tmp_path):
    out = tmp_path / "model"
    kept = [save(out, name) for name in ("pack", "balance", "pack")]
    assert kept == [None, tmp_path / "model-old-1", tmp_path / "model-old-2"]
    assert [load_placement(each).manifest.objective for each in (*kept[1:], out)] == [
        "pack",
        "balance",
        "pack",
    ]


@pytest.mark.parametrize(("module", "function"), [(os, "fsync"), (shutil, "copy2")])
@pytest.mark.parametrize("working", range(4))
def test_a_disk_that_fills_at_any_file_changes_nothing(tmp_path, monkeypatch, module, function, working):
    shutil.copytree(locate("pack"), tmp_path / "model")
    before, calls, real = files(tmp_path), iter(range(working)), getattr(module, function)

    def filling(*arguments):
        if next(calls, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(module, function, filling)
    with pytest.raises(RunError, match=r"^[^\n]*No space left on device$"):
        save(tmp_path / "model", "balance")
    assert files(tmp_path) == before
