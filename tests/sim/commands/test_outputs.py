"""No report replaces an input."""

import shutil
from pathlib import Path

import pytest

from podberth_model.errors import InputError
from podberth_model.network.folder import locate
from podberth_sim.report.page import check_destination
from tests.sim.builders import invoke

CASE = Path(__file__).parents[2] / "cases" / "two-architectures.json"


@pytest.mark.parametrize(
    "words",
    [
        "assess --trace keep.json --report keep.json",
        "assess --trace link.json --report ./folder/../keep.json",
        "assess --trace folder --report folder/pods.json",
        "assess --trace folder --prices keep.json --report keep.json",
        "assess --trace keep.json --model model --report model/manifest.json",
        "assess --kubeconfig keep.json --report keep.json",
        "assess --report config",
        "evaluate replay --trace keep.json --report keep.json",
        "evaluate gpu-fill --trace folder --nodes keep.json --report keep.json",
        "evaluate bill --policy model+repack:5+karpenter --report model/weights.safetensors",
    ],
)
def test_a_report_that_would_replace_an_input_is_refused(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", "config")
    shutil.copytree(locate("pack"), "model")
    Path("folder").mkdir()
    for name in ("keep.json", "folder/pods.json", "config"):
        shutil.copy(CASE, name)
    Path("link.json").symlink_to("keep.json")
    with pytest.raises(InputError, match="would replace an input"):
        invoke(*words.split())


def test_an_earlier_report_is_replaced_even_inside_an_input_folder(tmp_path):
    (page := tmp_path / "report.html").write_text("old")
    assert check_destination(page, tmp_path, "x" * 5000, None) is None
