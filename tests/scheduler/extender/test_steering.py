"""The extender sends a replacement to the node that the repacker has planned."""

import time

import pytest

from podberth_scheduler.extender.settings import Mode
from podberth_sim.controlplane import owned_by
from tests.scheduler.rig import Rig, node, opted_out, pod, prefers_nodes

OWNER = owned_by("ReplicaSet", "web")
NAMES = ["busy", "other", "target"]


def replica(name, owner=OWNER):
    """With its preference, only steering makes `filter` drop a node."""
    return pod(name, owner=owner, affinity=prefers_nodes("tier", "fast"))


def expecting(name="target", *, seconds=60, text=None):
    item = node(name)
    move = f"{OWNER['uid']}:evicted:{int(time.time()) + seconds}"
    item["metadata"]["annotations"] = {"podberth.io/expects": text or move}
    return item


def rig_with(target, **settings):
    return Rig(node("busy"), node("other"), target, pod("there", on="busy", cpu=2), **settings)


@pytest.mark.parametrize("settings", [{}, {"decide_in_filter": False}])
def test_one_replacement_gets_the_planned_node_on_every_attempt(settings):
    rig, first = rig_with(expecting(), **settings), replica("first")
    assert rig.filter(first) == rig.filter(first) == ["target"]
    assert (rig.explain("first")["outcome"], rig.view("target").pods) == ("planned", 1)
    assert rig.filter(replica("second")) == NAMES
    assert rig.filter(replica("stranger", owned_by("ReplicaSet", "api"))) == NAMES


def test_a_target_that_is_not_offered_keeps_no_pod_waiting():
    assert rig_with(expecting()).filter(replica("p"), ["busy", "other"]) == ["busy", "other"]


@pytest.mark.parametrize("target", [expecting(seconds=-1), expecting(text="::,x"), node("target")])
def test_a_move_that_is_over_or_garbled_steers_nothing(target):
    rig = rig_with(expecting())
    rig.put(target)
    assert rig.filter(replica("p")) == NAMES


def test_nothing_is_steered_in_shadow_or_for_a_pod_that_has_opted_out():
    assert rig_with(expecting(), mode=Mode.SHADOW).filter(replica("p")) == NAMES
    assert rig_with(expecting()).filter(opted_out(replica("p"))) == NAMES
