import gzip
import json

import pytest
import yaml
from msgspec.structs import replace

from podberth_model.recording import records
from podberth_model.recording.reader import read_segment
from podberth_scheduler.runtime.durations import parse_duration
from podberth_sim.controlplane import node, pod
from tests.scheduler.command import refusal, run

__all__ = ["refusal", "run"]

NODES = [node("a", labels={"spot": "no"}), node("b", cpu="1e1", labels={"spot": "yes"}, unschedulable=False)]
PODS = [pod("p", cpu=1, nodeName="a", nodeSelector={"spot": "no"}), pod("q", memory="0.5Gi")]


def listed(items, kind="List"):
    return {"apiVersion": "v1", "items": items, "kind": kind}


def bare(items):
    return [{key: value for key, value in item.items() if key != "kind"} for item in items]


JSON, YAML = json.dumps(listed(NODES + PODS), indent=4), yaml.safe_dump(listed(NODES + PODS))


@pytest.fixture
def convert(run, tmp_path_factory):
    def convert(content):
        folder = tmp_path_factory.mktemp("snapshot")
        (folder / "in.json").write_bytes(content.encode() if isinstance(content, str) else content)
        assert run("record", "--snapshot", folder, "--out", folder / "out") == (0, "", "")
        (segment,) = (folder / "out").glob("segment-*")
        return [replace(line, time=0) for line in read_segment(segment, pytest.fail)]

    return convert


def test_a_snapshot_becomes_a_recording_of_one_moment(convert):
    header, a, b, p, bound, q, _ = convert(JSON)
    assert header.snapshot
    assert (a.room.cpu, b.room.cpu, p.requests.cpu, q.requests.memory) == (8000, 10_000, 1000, 2**29)
    assert (p.pool in a.pools, p.pool in b.pools) == (True, False)
    assert bound == records.Bound(0, p.number, "a")


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(YAML, id="yaml"),
        pytest.param(YAML.replace("'", ""), id="yaml without quotes"),
        pytest.param(yaml.safe_dump_all(NODES + PODS), id="yaml documents"),
        pytest.param(yaml.safe_dump(listed(NODES)) + yaml.safe_dump(listed(PODS)), id="yaml appended"),
        pytest.param(json.dumps(listed(PODS)) + json.dumps(listed(NODES)), id="json appended"),
        pytest.param(
            json.dumps([listed(bare(NODES), "NodeList"), listed(bare(PODS), "PodList")]), id="raw API"
        ),
        pytest.param(JSON.replace("\n", "\r\n").encode("utf-16"), id="PowerShell"),
        pytest.param(YAML.encode("utf-8-sig"), id="BOM"),
        pytest.param(gzip.compress(JSON.encode()), id="gzip"),
    ],
)
def test_other_ways_to_save_it_read_the_same(convert, content):
    assert convert(content) == convert(JSON)


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 10))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (JSON[:-40], "cut off"),
        ("kind: Pod\nenv: [hunter2\n", "line 3: not valid YAML"),
        ("NAME STATUS\na Ready\n", "neither a recording nor a snapshot"),
        ("", "no nodes"),
        (json.dumps(listed(NODES)), "no unfinished pods"),
        (JSON.replace("0.5Gi", "half"), "pod 'q': 'half' is not a quantity"),
        (JSON.replace('"allocatable"', '"room"'), "node 'a': it has no status.allocatable"),
        (JSON.replace('"Pod"', '"Pod."', 1), "has the kind 'Pod.'"),
        (json.dumps(node("a", taints=[{"key": "k", "effect": "noschedule"}])), "'noschedule' is not one of"),
        ("[" * 100_000, "nested too deeply"),
        ("a: " + "[" * 120, "limit of 100 levels"),
        (LAUGHS, "limit of 20,000,000 values"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_snapshot_gets_one_line(refusal, tmp_path, content, cause):
    (tmp_path / "in").write_text(content)
    line = refusal("record", "--snapshot", tmp_path / "in", "--out", tmp_path / "out")
    assert cause in line
    assert "hunter2" not in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "seconds"), [("24h", 86_400), ("1H 30m", 5400), ("0.5s", 0.5), ("1w", 604_800)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "flag", ["--for=24", "--for=-1h", "--for=0s", "--max-size=10k", "--usage-interval=nan"]
)
def test_a_bad_flag_gets_one_line(refusal, tmp_path, flag):
    assert flag.partition("=")[0] in refusal("record", "--out", tmp_path, flag)
