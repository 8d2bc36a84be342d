"""Each scenario still gives its released figures, from the released model folders and recording."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from podberth_sim.cli import app
from tests.released.surface import keys

HERE = Path(__file__).parent
FIGURES = HERE / "pins" / "figures.json"
REQUESTS = "random kube-default most-allocated best-fit fgd first-fit worst-fit"
USAGE = "kube-default most-allocated trimaran:40 load-aware ceiling:60"
# The arguments, the baselines and the model.
RUNS = {
    "gpu-fill --machines=40": (REQUESTS, "pack"),
    "gpu-fill --machines=130 --whole-gpus --serving-path=prioritize": ("most-allocated", "pack"),
    "usage --machines=12": (USAGE, "pack"),
    "usage --machines=12 --spread --serving-path=filter": (USAGE, "pack"),
    "churn --machines=16": ("kube-default most-allocated best-fit fgd ceiling:60", "pack"),
    "vm-fill --machines=6": ("worst-fit first-fit best-fit pooled", "pack"),
    "vm-fill --machines=4 --expand-to=8 --warm-start=0.5": ("worst-fit best-fit", "pack"),
    "replay --trace=HERE/recording --node-price=2": (f"recorded {USAGE} fgd", "pack"),
    "replay --trace=HERE/recording --node-price=1 --part=second-half": ("recorded most-allocated", "pack"),
    "batch": ("fifo sjf packer tetris", "batch"),
    "gpu-queue --machines=4": ("fifo backfill sjf sjf-oracle sjf-ageing", "queue"),
    "gpu-queue --machines=6 --mixed-cards": ("reserve-and-pack", "queue"),
    "federation --clusters=3": ("random round-robin first-fit least-load greedy greedy-defer", "federation"),
}


@pytest.mark.parametrize("run", RUNS)
def test_baselines_are_exact_and_models_are_within_their_intervals(run, lost, request):
    baselines, model = RUNS[run]
    arguments = [word.replace("HERE", str(HERE)) for word in run.split()]
    arguments += [f"--policy={policy}" for policy in (*baselines.split(), HERE / "models" / model)]
    done = CliRunner().invoke(
        app, ["evaluate", *arguments, "--seeds=4", "--workers=1", "--json"], catch_exceptions=False
    )
    printed, pinned = json.loads(done.stdout), json.loads(FIGURES.read_text())
    found = {Path(result["policy"]).name: result["metrics"] for result in printed["results"]}
    if request.config.getoption("--pin") and run not in pinned:
        pinned[run] = {
            policy: {name: f"{each['mean']:.9g} ± {each['ci95']:.3g}" for name, each in metrics.items()}
            for policy, metrics in found.items()
        }
        FIGURES.write_text(json.dumps(pinned, indent=1, ensure_ascii=False) + "\n")
    assert lost(f"evaluate-{arguments[0]}", keys(printed, "")) == []
    for policy, metrics in pinned[run].items():
        for name, text in metrics.items():
            mean, interval = map(float, text.split("±"))
            # A network's sums are rounded differently on other processors, which can turn a close call.
            slack = interval if policy == model else 0
            assert found[policy][name]["mean"] == pytest.approx(mean, rel=1e-7, abs=slack + 1e-9), (
                policy,
                name,
            )
