import gzip
import json
import shutil
import tracemalloc

import pytest
import yaml
from msgspec.structs import replace

from podberth_model.recording.reader import read_segment
from podberth_scheduler.recorder import documents
from podberth_scheduler.recorder.snapshot import read_snapshot
from podberth_scheduler.runtime.durations import parse_duration
from podberth_scheduler.state.describer import Reading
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
NODE_LIST, POD_LIST = listed(bare(NODES), "NodeList"), listed(bare(PODS), "PodList")
LOGS = "{}".join(f"==== {mark} logs for container c of pod default/p ====\n" for mark in ("START", "END"))
MERGED = YAML.replace("- apiVersion: v1\n  kind: Pod", "- <<: *pod").replace(
    "items:", "shared: &pod {apiVersion: &v v1, kind: Pod, other: *v}\nitems:"
)


@pytest.fixture
def convert(run, tmp_path_factory):
    def convert(content, packed=False):
        folder = tmp_path_factory.mktemp("snapshot")
        for name, text in (content if isinstance(content, dict) else {"in.json": content}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
        source = shutil.make_archive(folder, "gztar", folder) if packed else folder
        assert run("record", "--snapshot", source, "--out", folder / "out") == (0, "", "")
        (segment,) = (folder / "out").glob("segment-*")
        return [replace(line, time=0) for line in read_segment(segment, pytest.fail)]

    return convert


def test_the_first_page_of_a_list_is_refused_and_all_pages_are_read(convert, refusal, tmp_path):
    first = listed(bare(PODS[:1]), "PodList") | {"metadata": {"continue": "token"}}
    pages = [json.dumps(each) for each in (NODE_LIST, first, listed(bare(PODS[1:]), "PodList"))]
    assert convert("\n".join(pages)) == convert(JSON)
    (tmp_path / "in.json").write_text("\n".join(pages[:2]))
    assert "metadata.continue" in refusal(
        "record", "--snapshot", tmp_path / "in.json", "--out", tmp_path / "out"
    )


def test_a_huge_string_is_refused_after_few_pieces(refusal, tmp_path, monkeypatch):
    """The parser goes over an unfinished string again for each piece."""
    pieces, read = [], documents._Text.read
    monkeypatch.setattr(
        documents._Text, "read", lambda text, size=-1: pieces.append(size) or read(text, size)
    )
    (tmp_path / "in.json").write_text(json.dumps({"kind": "List", "note": "a" * 70 * 2**20}))
    assert "limit of 64 MiB" in refusal(
        "record", "--snapshot", tmp_path / "in.json", "--out", tmp_path / "out"
    )
    assert len(pieces) < 100


def test_a_snapshot_becomes_a_recording_of_one_moment(convert):
    header, a, b, p, q, _ = convert(JSON)
    assert header.snapshot
    assert (a.room.cpu, b.room.cpu, p.requests.cpu, q.requests.memory) == (8000, 10_000, 1000, 2**29)
    assert (p.pool in a.pools, p.pool in b.pools) == (True, False)
    assert (p.node, q.node) == ("a", "")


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
        pytest.param(yaml.safe_dump(NODE_LIST) + yaml.safe_dump(POD_LIST), id="raw API, yaml appended"),
        pytest.param(MERGED, id="yaml anchors"),
        pytest.param(
            json.dumps(NODE_LIST) + LOGS.format('{"cut off\n' * 9000 + "no line end") + json.dumps(POD_LIST),
            id="cluster-info dump",
        ),
        pytest.param(JSON.replace("\n", "\r\n").encode("utf-16"), id="PowerShell"),
        pytest.param(YAML.encode("utf-8-sig"), id="BOM"),
        pytest.param(gzip.compress(JSON.encode()), id="gzip"),
    ],
)
def test_other_ways_to_save_it_read_the_same(convert, content):
    assert convert(content) == convert(JSON)


OTHER_NODE = {"apiVersion": "config.openshift.io/v1", "kind": "Node", "metadata": {"name": "cluster"}}
DUMPS = {
    "cluster-info dump": {
        "nodes.json": json.dumps(NODE_LIST),
        "default/pods.json": json.dumps(POD_LIST),
        "default/services.json": '{"kind": "ServiceList", "items": null}',
        "default/p/logs.txt": "{",
    },
    "support bundle": {
        "analysis.json": '[{"name": "check"}]',
        "cluster-resources/nodes.json": json.dumps(bare(NODES)),
        "cluster-resources/pods/default.json": json.dumps(POD_LIST),
        "cluster-resources/pods/default-errors.json": '["forbidden"]',
        "cluster-resources/pods/logs/default/p/c.log": "{",
    },
    "must-gather": {
        **{f"image/cluster-scoped-resources/core/nodes/{n}.yaml": yaml.dump(i) for n, i in enumerate(NODES)},
        "image/cluster-scoped-resources/config.openshift.io/nodes.yaml": yaml.dump(listed([OTHER_NODE])),
        "image/namespaces/default/core/pods.yaml": yaml.dump(POD_LIST),
        "image/namespaces/default/pods/p/p.yaml": yaml.dump(PODS[0]),
        "image/host_service_logs/nodes/a_logs_kubelet.gz": gzip.compress(b"{"),
    },
}


@pytest.mark.parametrize("packed", [False, True], ids=["folder", "archive"])
@pytest.mark.parametrize("dump", DUMPS)
def test_a_dump_reads_like_kubectl_get(convert, dump, packed):
    assert convert(DUMPS[dump], packed) == convert(JSON)


@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
def test_a_large_snapshot_is_never_held_whole(tmp_path, monkeypatch, write):
    pods = [pod(f"p{number}", nodeName="a") | {"padding": "x" * 50_000} for number in range(200)]
    (tmp_path / "in").write_text(write(listed(NODES + pods)))
    monkeypatch.setattr(documents, "MAX_OBJECT", 2**20)
    tracemalloc.start()
    try:
        assert len(read_snapshot(tmp_path / "in", Reading()).pods) == 200
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / "in").stat().st_size / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_FILE", "larger than"), ("MAX_OBJECT", "an object is over")]
)
def test_a_snapshot_past_a_limit_is_refused(refusal, tmp_path, monkeypatch, limit, cause):
    (tmp_path / "in").write_text(JSON)
    monkeypatch.setattr(documents, limit, 100)
    assert cause in refusal("record", "--snapshot", tmp_path / "in", "--out", tmp_path / "out")


@pytest.mark.parametrize("text", [JSON, YAML], ids=["json", "yaml"])
def test_a_cut_off_archive_gets_one_line(refusal, tmp_path, text):
    (tmp_path / "in").write_bytes(gzip.compress((text + "\n" * 100_000).encode())[:-10])
    assert "damaged or cut off" in refusal("record", "--snapshot", tmp_path / "in", "--out", tmp_path / "out")


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 10))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (JSON[:-40], "cut off"),
        ('{"env": hunter2}', "line 1: not valid JSON"),
        ("kind: *nothing", "has no anchor"),
        ("? [a, b]\n: c", "not valid YAML"),
        ("kind: Pod\nspec:\n  ? {a: b}\n  : c", "not valid YAML"),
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
