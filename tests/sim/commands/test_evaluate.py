import json
import re
import shutil

import numpy as np
import pytest

from podberth_model.network.folder import locate
from podberth_sim.evaluation import Comparison, Estimate, Outcome
from tests.sim.builders import run_sim


def test_the_interval_is_students():
    assert Estimate.of(np.array([1.0, 2.0, 3.0])) == Estimate(2, pytest.approx(4.3027 / 3**0.5, abs=1e-4))
    assert Estimate.of(np.array([5.0])) == Estimate(5, 0)


def test_differences_are_paired_by_seed():
    outcomes = {
        name: [Outcome({"m": seed * 100 + lead}) for seed in range(3)]
        for name, lead in {"a": 1, "b": 0}.items()
    }
    assert Comparison("scenario", outcomes, reference="b").difference("a", "m") == Estimate(1, 0)


def test_json_has_the_documented_shape():
    printed = json.loads(
        run_sim("evaluate", "gpu-fill", "--machines=10", "--seeds=2", "--workers=1", "--json").stdout
    )
    results = {result["policy"]: result["metrics"] for result in printed["results"]}
    assert printed["scenario"] == "gpu-fill"
    assert list(results) == ["random", "kube-default", "most-allocated", "best-fit", "fgd", "podberth"]
    assert set(results["fgd"]["allocated_pct_at_130"]) == {"mean", "ci95"}


@pytest.mark.parametrize(
    ("scenario", "chart"), [("gpu-fill", "GPUs allocated"), ("usage", "Pod time on hot nodes")]
)
def test_the_report_stands_alone_and_keeps_names_as_text(tmp_path, scenario, chart):
    model = shutil.copytree(locate("pack"), tmp_path / "[b]$x^$<script>")
    policies = ("--policy", model, "--policy=ceiling:50", "--policy=ceiling:70")
    done = run_sim(
        "evaluate",
        scenario,
        *policies,
        "--machines=8",
        "--seeds=2",
        "--workers=1",
        "--report",
        tmp_path / "r.html",
    )
    page = (tmp_path / "r.html").read_text()
    assert model.name in done.stdout
    assert ("[b]$x^$&lt;script&gt;" in page, "<script" in page) == (True, False)
    assert (chart in page, "Training step" in page, page.count("<svg")) == (True, True, 2)
    assert not re.search(r'(src|href)="[^#]', page)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", "usage", "--trace=absent.csv"], "absent.csv: No such file or directory"),
        (["evaluate", "gpu-fill", "--policy=nonsense"], "policy nonsense: not a model folder"),
        (["evaluate", "gpu-fill", "--report=absent/page.html"], "name a file in a folder that exists"),
        (["train", "--minutes=0"], "--minutes must be above 0"),
        (["train", "--hidden=8", "--start-from=pack"], "pack, whose layers cannot change"),
        (["train", *["--hidden=8"] * 9], "more than the limit of 8 layers"),
        (["train", "usage", "--only=gpus"], "--only needs es, and must match a feature"),
        (["train", "usage", "--keep=usage"], "--keep needs es, and names some of the scenarios"),
    ],
)
def test_bad_input_gets_status_2_and_one_line(arguments, message):
    done = run_sim(*arguments, "--workers=1")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
