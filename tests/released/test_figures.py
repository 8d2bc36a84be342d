"""Each scenario still gives its released figures, from the released model folders and recording."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from podberth_sim.cli import app
from podberth_sim.commands import evaluate as command
from podberth_sim.evaluation import compare
from tests.released.surface import keys

HERE = Path(__file__).parent
EPISODES = 8
REQUESTS = "random kube-default most-allocated best-fit fgd first-fit worst-fit"
USAGE = "kube-default most-allocated trimaran:40 load-aware ceiling:60"
# The arguments, the baselines and the model.
RUNS = {
    "gpu-fill --machines=40": (REQUESTS, "pack"),
    "gpu-fill --machines=130 --whole-gpus --serving-path=prioritize": ("most-allocated", "pack"),
    "usage --machines=12": (USAGE, "pack"),
    "usage --machines=12 --spread --serving-path=filter": (USAGE, "pack"),
    "churn --machines=16": ("kube-default most-allocated best-fit fgd ceiling:60", "pack"),
    "gpu-fill --machines=60": ("", "pack-schema-2"),
    "usage --machines=30": ("", "pack-schema-2"),
    "churn --machines=30 --spread --serving-path=filter": ("", "pack-schema-2"),
    "replay --trace=HERE/recording --node-price=3": ("", "pack-schema-2"),
    "vm-fill --machines=6": ("worst-fit first-fit best-fit pooled", "pack"),
    "vm-fill --machines=4 --expand-to=8 --warm-start=0.5": ("worst-fit best-fit", "pack"),
    "replay --trace=HERE/recording --node-price=2": (f"recorded {USAGE} fgd", "pack"),
    "replay --trace=HERE/recording --node-price=1 --part=second-half": ("recorded most-allocated", "pack"),
    "batch": ("fifo sjf packer tetris", "batch"),
    "gpu-queue --machines=4": ("fifo backfill sjf sjf-oracle sjf-ageing", "queue"),
    "gpu-queue --machines=6 --mixed-cards": ("reserve-and-pack", "queue"),
    "federation --clusters=3": ("random round-robin first-fit least-load greedy greedy-defer", "federation"),
}


def evaluate(run, policies, seeds):
    arguments = [word.replace("HERE", str(HERE)) for word in run.split()]
    arguments += [*(f"--policy={policy}" for policy in policies), f"--seeds={seeds}", "--workers=1", "--json"]
    return json.loads(CliRunner().invoke(app, ["evaluate", *arguments], catch_exceptions=False).stdout)


@pytest.fixture
def pinned(request):
    """Returns a run's entry in a file of pins. `--pin` adds one that is missing."""

    def pinned(name, run, found):
        path = HERE / "pins" / f"{name}.json"
        pins = json.loads(path.read_text())
        if request.config.getoption("--pin") and run not in pins:
            pins[run] = json.loads(json.dumps(found), parse_float=lambda text: float(f"{float(text):.9g}"))
            path.write_text(json.dumps(pins, indent=1) + "\n")
        return pins[run]

    return pinned


@pytest.mark.parametrize("run", [run for run, (baselines, _) in RUNS.items() if baselines])
def test_the_baselines_give_their_released_means(run, lost, pinned):
    baselines, model = RUNS[run]
    printed = evaluate(run, [*baselines.split(), HERE / "models" / model], seeds=4)
    found = {
        result["policy"]: {name: each["mean"] for name, each in result["metrics"].items()}
        for result in printed["results"][:-1]
    }
    assert lost(f"evaluate-{run.split()[0]}", keys(printed, "")) == []
    for policy, means in pinned("figures", run, found).items():
        assert {name: found[policy][name] for name in means} == pytest.approx(means, rel=1e-7), policy


@pytest.mark.parametrize("run", RUNS)
def test_a_released_model_plays_most_episodes_exactly_as_it_did(run, pinned, monkeypatch):
    """Another processor's rounding turns a close call in a rare episode. Other behaviour shows in most."""
    found = {}

    def keeping_episodes(*arguments, **options):
        played = compare(*arguments, **options)
        found.update({name: played.samples(played.reference, name).tolist() for name in played.metrics})
        return played

    monkeypatch.setattr(command, "compare", keeping_episodes)
    evaluate(run, [HERE / "models" / RUNS[run][1]], seeds=EPISODES)
    changed = {
        seed
        for name, values in pinned("episodes", run, found).items()
        for seed, value in enumerate(values)
        if found[name][seed] != pytest.approx(value, rel=1e-7)
    }
    assert len(changed) < EPISODES / 2
