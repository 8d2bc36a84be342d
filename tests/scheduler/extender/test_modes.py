"""Shadow mode, the canary, opting out, and off."""

import pytest

from podberth_model.errors import InputError
from podberth_scheduler.extender.settings import Mode
from podberth_scheduler.kube.selectors import matches, parse_selector
from tests.scheduler.rig import Rig, namespace, node, node_sample, opted_out, pod

NODES = ["hot", "calm", "twin"]


def cluster(*items, **settings):
    rig = Rig(*map(node, NODES), *items, **settings)
    rig.poll(nodes=[node_sample(name, cpu="7600m" if name == "hot" else "0") for name in NODES])
    return rig


def is_neutral(rig, item):
    return (rig.filter(item), rig.prioritize(item)) == (NODES, {})


@pytest.mark.parametrize(
    ("bound", "result"), [("calm", "agreed"), ("twin", "equivalent"), ("hot", "disagreed")]
)
@pytest.mark.parametrize("log_size", [0, 10])
def test_shadow_mode_is_neutral_takes_no_room_and_counts_how_the_node_bound_compares(bound, result, log_size):
    rig = cluster(mode=Mode.SHADOW, decision_log_size=log_size)
    assert is_neutral(rig, pod("p"))
    assert rig.view("calm").pods == 0
    rig.put(pod("p", on=bound))
    rig.put(pod("p", on=bound, labels={"changed": "later"}))
    assert rig.metric("choices_total", mode="shadow", result=result) == 1


def test_a_pod_with_one_node_to_go_to_is_no_agreement():
    rig = cluster(mode=Mode.SHADOW)
    assert rig.filter(pod("p"), ["calm"]) == ["calm"]
    rig.put(pod("p", on="calm"))
    assert rig.metric("choices_total", mode="shadow", result="agreed") == 0


def test_a_canary_acts_in_its_namespaces_shadows_the_rest_and_follows_their_labels():
    rig = cluster(namespace("in", {"canary": "true"}), namespace("out", {}), namespace_selector="canary=true")
    assert rig.filter(pod("p", namespace="in")) == ["calm"]
    assert is_neutral(rig, pod("q", namespace="out"))
    rig.put(pod("p", namespace="in", on="calm"), pod("q", namespace="out", on="hot"))
    assert rig.metric("choices_total", mode="active", result="agreed") == 1
    assert rig.metric("choices_total", mode="shadow", result="disagreed") == 1
    rig.put(namespace("in", {}))
    assert is_neutral(rig, pod("r", namespace="in"))


def test_a_namespace_that_is_not_known_yet_is_outside_any_canary():
    assert is_neutral(cluster(namespace_selector="!frozen"), pod("p", namespace="new"))


@pytest.mark.parametrize("value", ["true", "True", " yes", "1"])
def test_an_opted_out_pod_gets_neutral_answers_and_counts_once_bound(value):
    rig = cluster()
    assert is_neutral(rig, opted_out(pod("p"), value))
    assert (rig.metric("decisions_total", outcome="opted_out"), len(rig.cache.ledger)) == (1, 0)
    rig.put(opted_out(pod("p", on="hot"), value))
    assert rig.view("hot").pods == 1


def test_opting_out_can_be_false():
    assert cluster().filter(opted_out(pod("p"), "false")) == ["calm"]


def test_when_off_nothing_is_chosen():
    rig = cluster(mode=Mode.OFF)
    assert is_neutral(rig, pod("p"))
    assert (rig.metric("decisions_total", outcome="off"), len(rig.cache.ledger)) == (1, 0)
    assert rig.metric("mode_info", mode="off", canary="false") == 1


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("", True),
        ("team=a", True),
        (" team == a , example.com/tier ", True),
        ("team!=a", False),
        ("other!=a", True),
        ("team in (b, a),!frozen", True),
        ("team notin(a,b)", False),
        ("!team", False),
        ("blank=", True),
        ("team=A", False),
    ],
)
def test_a_selector_reads_as_kubectl_reads_it(text, holds):
    assert matches(parse_selector(text), {"team": "a", "example.com/tier": "1", "blank": ""}) == holds


@pytest.mark.parametrize("text", ["=a", "team: a", "team in a", "team in (a", "team=a,", ",", "a b", "!a=b"])
def test_a_mistyped_selector_is_refused_and_does_not_match_everything(text):
    with pytest.raises(InputError, match="is not a selector"):
        parse_selector(text)
