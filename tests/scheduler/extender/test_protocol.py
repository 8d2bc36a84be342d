import json

import pytest

from podberth_scheduler.extender import protocol
from podberth_scheduler.extender.settings import Mode
from podberth_sim.controlplane import owned_by
from tests.scheduler.rig import Rig, node, pod, prefers_nodes

VERBS = ["filter", "prioritize"]


@pytest.fixture
def rig():
    return Rig(node("a"), node("b"))


def with_nodes(rig, verb, item, nodes):
    body = {"Pod": item, "Nodes": {"metadata": {}, "items": nodes}, "NodeNames": None}
    return rig.http.post(f"/{verb}", json=body).json()


def test_a_filter_reply_has_the_keys_that_kube_scheduler_reads(rig):
    reply = rig.call("filter", pod("p"), "xb")
    assert reply == {"Nodes": None, "NodeNames": ["b"], "FailedNodes": {}, "Error": ""}


def test_node_objects_are_answered_with_the_same_node_objects(rig):
    nodes = [node("x"), node("b")]
    reply = with_nodes(rig, "filter", pod("p"), nodes)
    assert (reply["Nodes"]["items"], reply["NodeNames"]) == (nodes[1:], None)
    replica = pod("q", owner=owned_by("ReplicaSet", "web"), affinity=prefers_nodes("tier", "fast"))
    assert with_nodes(rig, "filter", replica, nodes)["Nodes"]["items"] == nodes
    assert with_nodes(rig, "prioritize", replica, nodes) == [{"Host": "b", "Score": 10}]


def test_full_objects_for_5000_nodes_pass(rig):
    images = [{"names": [f"registry.example/{'x' * 300}:{tag}"], "sizeBytes": 10**9} for tag in range(50)]
    nodes = [node(f"n{number}") | {"status": {"images": images}} for number in range(4999)] + [node("b")]
    assert with_nodes(rig, "filter", pod("p"), nodes)["Nodes"]["items"] == [node("b")]


def test_an_empty_offer_gets_an_empty_reply(rig):
    assert (rig.filter(pod("p"), []), rig.prioritize(pod("p"), [])) == ([], {})


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "truncated"),
        (b'{"Pod": {', "truncated"),
        (b"Pod=web", "malformed"),
        (b"[]", "Expected `object`"),
        (b'{"NodeNames": ["a"]}', "`Pod`"),
        (b'{"Pod": null, "NodeNames": ["a"]}', "$.Pod"),
        (b'{"Pod": {}}', "neither `NodeNames` nor `Nodes`"),
        (b'{"Pod": {}, "NodeNames": ["a", 7]}', "$.NodeNames[1]"),
        (b'{"Pod": {}, "NodeNames": ["\xff"]}', "the body is not an extender call"),
        (b'{"Pod": {}, "Nodes": {"items": [{"metadata": {}}]}}', "`Nodes.items[0]` is not a node"),
        (b'{"Pod": {"spec": {"containers": 1}}, "NodeNames": []}', "$.Pod.spec.containers"),
        pytest.param(b'{"Other": ' + b"[" * 1_000_000, "nested too deeply", id="deep"),
    ],
)
def test_a_malformed_body_is_refused_with_its_cause_and_the_server_goes_on(rig, verb, body, cause):
    reply = rig.http.post(f"/{verb}", content=body)
    assert reply.status_code == 400
    assert cause in reply.json()["Error"]
    assert rig.metric("bad_requests_total", verb=verb) == 1
    assert len(rig.filter(pod("p"))) == 1


@pytest.mark.parametrize("declared", [True, False])
def test_an_oversized_body_is_refused_whether_or_not_it_declares_its_length(rig, monkeypatch, declared):
    monkeypatch.setattr(protocol, "MAX_BODY_BYTES", 2**20)
    body = b" " * (2**20 + 1)

    async def chunks():
        yield body

    reply = rig.http.post("/filter", content=body if declared else chunks())
    assert (reply.status_code, reply.json()) == (413, {"Error": "the body is over the limit of 1 MiB"})


def test_too_many_nodes_are_refused(rig):
    reply = rig.http.post("/filter", content=json.dumps({"Pod": {}, "NodeNames": ["a"] * 100_001}))
    assert reply.status_code == 413
    assert "the limit is 100,000" in reply.text


def test_shadow_mode_warns_once_that_node_objects_spoil_the_stock_scores(caplog):
    shadow = Rig(node("a"), node("b"), mode=Mode.SHADOW)
    shadow.call("filter", pod("p"), "ab")
    assert "nodeCacheCapable" not in caplog.text
    for name in "qr":
        with_nodes(shadow, "filter", pod(name), [node("a"), node("b")])
    assert caplog.text.count("nodeCacheCapable: true") == 1
