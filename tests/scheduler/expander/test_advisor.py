"""Which node group the expander chooses, and that it never answers with nothing."""

from unittest.mock import Mock

import msgspec
import pytest

from podberth_model.cluster.price_list import PriceList
from podberth_model.placement.placer import Placer
from podberth_model.plan.growing import Grower
from podberth_scheduler.expander import templates
from podberth_scheduler.expander.advisor import Advisor
from podberth_scheduler.expander.metrics import ExpanderMetrics
from podberth_scheduler.expander.protocol import Option, Question, read_question, write_answer
from podberth_scheduler.kube.api import ApiError
from podberth_scheduler.kube.objects import Node
from podberth_scheduler.state.kinds import Kind
from podberth_sim.controlplane import owned_by
from tests.scheduler import rig
from tests.scheduler.expander.wire import field, request
from tests.scheduler.repack.clusters import Cluster, deployed, node

SPOT = {"karpenter.sh/capacity-type": "spot"}
GROUPS = {
    "dear": node("dear", 0.4, cpu=4, memory="16Gi"),
    "spot": node("spot", 0.15, cpu=8, labels=SPOT),
    "twin": node("twin", 0.15, cpu=8, labels=SPOT),
    "huge": node("huge", 1.0, cpu=64, memory="256Gi", labels=SPOT),
}


def answer(*pods, grower=None, ready=True):
    cluster, metrics = (
        Cluster(node("full", 0.4, cpu=4), deployed("old-0", "full", cpu=3), *pods),
        ExpanderMetrics(bool),
    )
    advisor = Advisor(cluster.view, grower or Grower(Placer(rig.shipped_model()), PriceList(), 1), metrics)
    uids = frozenset(each["metadata"]["uid"] for each in pods)
    nodes = {name: msgspec.convert(item, Node) for name, item in GROUPS.items()}
    chosen = advisor.answer(Question([Option(name, 1, uids) for name in GROUPS], nodes), ready=ready)
    counted = [each.labels["answer"] for each in metrics.answers.collect()[0].samples if each.value == 1]
    return [each.group for each in chosen], *counted


def test_it_takes_the_cheap_groups_where_least_waste_would_take_the_snug_one():
    assert answer(deployed("new-0", None, cpu=3)) == (["spot", "twin"], "chosen")


def test_a_roll_outs_first_pod_gets_an_on_demand_node_if_the_floor_needs_one():
    item = deployed(
        "old-1",
        None,
        cpu=3,
        labels={"app": "old", "pod-template-hash": "new"},
        owner=owned_by("ReplicaSet", "old-new"),
    )
    assert answer(item) == (["dear"], "chosen")


def test_a_stated_preference_is_not_traded_for_money():
    term = {
        "weight": 1,
        "preference": {
            "matchExpressions": [{"key": "karpenter.sh/capacity-type", "operator": "DoesNotExist"}]
        },
    }
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}
    assert answer(deployed("new-0", None, cpu=3, affinity=affinity)) == (["dear"], "chosen")


def test_with_no_known_pod_no_cache_or_an_error_every_option_is_returned():
    class Broken:
        def choose(self, *_):
            raise RuntimeError

    waiting = deployed("new-0", None, cpu=3)
    assert answer() == ([*GROUPS], "no_choice")
    assert answer(waiting, ready=False) == answer(waiting, grower=Broken()) == ([*GROUPS], "fallback")


@pytest.mark.parametrize("as_bytes", [False, True])
def test_both_forms_of_the_request_are_read(as_bytes):
    item = node("a", 0.5, cpu=4, labels=SPOT, taints=[{"key": "k", "value": "v", "effect": "NoSchedule"}])
    question = read_question(request({"group": (item, 3, ["uid-1", "uid-2"])}, as_bytes=as_bytes))
    assert question.options == [Option("group", 3, frozenset({"uid-1", "uid-2"}))]
    found, sent = question.templates["group"], msgspec.convert(item, Node)
    assert (found.spec, found.status, found.metadata.labels, found.annotations) == (
        sent.spec,
        sent.status,
        sent.metadata.labels,
        sent.annotations,
    )
    assert write_answer(question.options) == field(1, field(1, "group"), b"\x10\x03")


def test_templates_that_could_not_be_saved_are_saved_later_and_only_once(monkeypatch):
    monkeypatch.setattr(templates, "RETRY_SECONDS", 0)
    writer = Mock(**{"merge.side_effect": [ApiError("down"), None]})
    publisher = templates.Publisher(writer, "podberth")
    kinds = {"dear": Kind.of(msgspec.convert(GROUPS["dear"], Node), "group dear", "dear")}
    for _ in range(3):
        publisher.publish(kinds)
    assert writer.merge.call_count == 2
