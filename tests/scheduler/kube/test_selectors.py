import pytest

from podberth_scheduler.kube import selectors
from podberth_scheduler.kube.objects import Expression, LabelSelector, NodeTerm, Taint, Toleration
from podberth_scheduler.kube.selectors import matches, node_matches, selector_of, tolerated


@pytest.mark.parametrize(
    ("key", "operator", "values", "expected"),
    [
        ("size", "In", ("4", "8"), True),
        ("size", "NotIn", ("8",), False),
        ("absent", "NotIn", ("8",), True),
        ("size", "Exists", None, True),
        ("size", "DoesNotExist", None, False),
        ("size", "Gt", ("7",), True),
        ("size", "Lt", ("10",), True),
        ("size", "Lt", ("8",), False),
        ("size", "Gt", ("seven",), False),
        ("absent", "Lt", ("8",), False),
    ],
)
def test_each_operator_means_what_it_does_in_kubernetes(key, operator, values, expected):
    assert matches([Expression(key, operator, values)], {"size": "8"}) is expected


def test_an_empty_label_selector_matches_all_and_an_absent_one_nothing():
    assert matches(selector_of(LabelSelector()), {"a": "b"})
    assert not matches(selector_of(None), {"a": "b"})


def test_a_node_term_matches_by_name_and_an_empty_one_matches_nothing():
    by_name = NodeTerm(match_fields=(Expression("metadata.name", "In", ("a",)),))
    assert [node_matches(by_name, name=name, labels={}) for name in "ab"] == [True, False]
    assert not node_matches(NodeTerm(), name="a", labels={})


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        (Toleration(operator="Exists"), True),
        (Toleration(key="spot", value="yes"), True),
        (Toleration(key="spot", value="no"), False),
        (Toleration(key="other", operator="Exists"), False),
        (Toleration(key="spot", operator="Exists", effect="NoSchedule"), False),
    ],
)
def test_a_toleration_must_match_key_value_and_effect(toleration, expected):
    assert tolerated(Taint("spot", "yes", "PreferNoSchedule"), [toleration]) is expected


@pytest.mark.parametrize(
    ("taint", "operator", "value", "expected"),
    [
        ("950", "Gt", "900", True),
        ("900", "Gt", "900", False),
        ("1000", "Lt", "900", False),
        ("-1", "Lt", "0", True),
        ("0950", "Gt", "900", False),
        ("high", "Lt", "900", False),
    ],
)
def test_a_toleration_can_compare_the_taints_number_with_its_own(taint, operator, value, expected):
    toleration = Toleration(key="sla", operator=operator, value=value)
    assert tolerated(Taint("sla", taint, "NoSchedule"), [toleration]) is expected


def test_selectors_that_share_their_first_label_are_not_all_tried(monkeypatch):
    index, tried = selectors.SelectorIndex(), []
    filed = {name: selectors.equal_to({"app": "shop", "part": name}) for name in map(str, range(500))}
    for name, selector in filed.items():
        index.add(name, selector)
    monkeypatch.setattr(selectors, "matches", lambda *given: tried.append(given) or matches(*given))
    assert list(index.matching({"app": "shop", "part": "7"})) == ["7"]
    assert len(tried) <= 2
    for name, selector in filed.items():
        index.remove(name, selector)
    assert not index
