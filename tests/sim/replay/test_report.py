"""`podberth-sim evaluate replay`, on the stored recording of format version 1 and on snapshots."""

import gzip
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from podberth_model.errors import InputError
from podberth_sim.cli import app
from podberth_sim.controlplane import node, owned_by, pod
from podberth_sim.placement.world import Total
from podberth_sim.replay.summary import verdict
from tests.scheduler.recorder.tape import Tape

RECORDING = Path(__file__).parent / "recording-v1"
FIRST, SECOND = "segment-000001.jsonl.gz", "segment-000002.jsonl.gz"


def evaluate(trace, *flags):
    arguments = ["evaluate", "replay", f"--trace={trace}", "--workers=1", "--seeds=1", *flags]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def results(trace, *flags):
    printed = json.loads(evaluate(trace, "--json", *flags).stdout)
    means = {
        result["policy"]: {name: metric["mean"] for name, metric in result["metrics"].items()}
        for result in printed["results"]
    }
    return means, printed["recording"]


def test_a_recording_of_version_1_reads_as_it_always_has():
    means, facts = results(RECORDING)
    # The polls cover 59 pod-minutes, of which 10 are on a hot node.
    expected = {"node_hours": 1.9, "hot_pod_time_pct": 100 * 10 / 59, "pending_pod_hours": 0.1}
    assert {name: means["recorded"][name] for name in expected} == pytest.approx(expected)
    assert {"kube-default", "most-allocated", "trimaran:40", "load-aware", "podberth"} <= means.keys()
    assert (facts["pods"], facts["unmodelled"]) == (3, {"persistent volumes": 1})
    assert facts["usage_gaps"] == [[600, 1200], [1800, 3600]]
    assert facts["usage_coverage_pct"] == pytest.approx(100 / 3)


def test_the_halves_add_up_to_the_whole():
    halves = [results(RECORDING, f"--part={part}-half")[0]["recorded"] for part in ("first", "second")]
    assert [half["node_hours"] for half in halves] == pytest.approx([0.9, 1.0])


def test_the_answer_comes_first_and_shows_the_gaps_and_what_is_not_modelled():
    text = " ".join(evaluate(RECORDING, "--policy=podberth", "--node-price=2").stdout.split())
    assert text.startswith("Against today Podberth")
    for part in ("Cost of nodes in use 2.20", "33.3% of the pods have", "30.0 minutes from 2026-01-01 00:30"):
        assert part in text


def test_a_cut_off_recording_opens_with_a_warning(tmp_path):
    shutil.copy(RECORDING / FIRST, tmp_path)
    (tmp_path / SECOND).write_bytes((RECORDING / SECOND).read_bytes()[:200])
    done = evaluate(tmp_path, "--json")
    assert f"Warning: {SECOND} is cut off" in done.stderr
    assert json.loads(done.stdout)["recording"]["hours"] == pytest.approx(1 / 3)


def test_a_newer_recording_is_refused(tmp_path):
    text = gzip.decompress((RECORDING / FIRST).read_bytes()).replace(b'"version":1', b'"version":4')
    (tmp_path / FIRST).write_bytes(gzip.compress(text))
    with pytest.raises(InputError, match="format version 4"):
        evaluate(tmp_path)


def test_a_snapshots_pods_are_placed_afresh(tmp_path):
    items = [node(f"n{number}") for number in range(4)]
    items += [
        pod(f"p{n}", cpu=2, memory="8Gi", nodeName=f"n{n}", owner=owned_by("Job", "j")) for n in range(4)
    ]
    items += [pod("agent", nodeName="n0", cpu=0, memory=0, owner=owned_by("DaemonSet", "agent"))]
    items += [
        pod("done", nodeName="n0", cpu=8) | {"status": {"phase": "Succeeded"}},
        pod("stray", nodeName="x"),
    ]
    (tmp_path / "snapshot.json").write_text(json.dumps({"kind": "List", "items": items}))
    means, facts = results(tmp_path / "snapshot.json")
    assert [means[name]["nodes_in_use"] for name in ("recorded", "kube-default", "most-allocated")] == [
        4,
        4,
        1,
    ]
    assert facts["warnings"] == ["1 pods are left out, for their nodes are not in the recording"]


def test_the_converters_refusal_reaches_the_user(tmp_path):
    with pytest.raises(InputError, match=r"^\S*missing.json: No such file"):
        evaluate(tmp_path / "missing.json")


def test_names_stay_text(tmp_path):
    name = "<script>[b]\x1b[2J"
    odd = pod("p", nodeName=name, owner=owned_by("Job", name), resourceClaims=[{}])
    Tape(node(name), odd).wait(600, {name: 8}, {"p": 8}).save(tmp_path / "<script>")
    printed = evaluate(tmp_path / "<script>", f"--report={tmp_path / 'page.html'}").stdout
    page = (tmp_path / "page.html").read_text()
    assert "<script>[b]?[2J" in printed
    assert "<script" not in page
    assert re.sub(r' title="[^"]*"', "", page).count("&lt;script&gt;[b]?[2J") == 2
    assert page.count("<svg") >= 2


def sums(*, in_use=80, kept=70, hot=1, waiting=0):
    row = np.zeros(len(Total))
    row[[Total.PRESENT_SIZE, Total.PODS, Total.JUDGED_PODS, Total.SECONDS]] = 100
    row[[Total.PAID_SIZE, Total.KEPT_SIZE, Total.HOT_PODS]] = in_use, kept, hot
    row[[Total.WAITING_PODS, Total.WAITING_SIZE]] = waiting
    return row


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({}, "would not have helped here: it saves nothing."),
        ({"in_use": 88}, "would not have helped here: it costs 10% more"),
        ({"in_use": 72, "hot": 9}, "would not have helped here: its nodes in use cost 10% less, but it adds"),
        ({"in_use": 72, "waiting": 9}, "too much pending time"),
        ({"in_use": 1, "waiting": 1}, "would not have helped"),
        ({"hot": 0}, "saves nothing here, but would have cut hot time"),
        ({"in_use": 72}, "would save as much without it"),
        ({"in_use": 60, "kept": 56, "hot": 1.2}, "cost 25% less, but with more hot time"),
        ({"in_use": 60, "kept": 56}, "the saving is 20%"),
    ],
)
def test_the_verdict_is_plain(model, words):
    assert words in verdict(sums(), sums(**model))


def test_one_seed_shows_no_interval(tmp_path):
    printed = evaluate(RECORDING, f"--report={tmp_path / 'page.html'}").stdout
    assert "One seed" in printed
    assert "±" not in printed + (tmp_path / "page.html").read_text()
