from hypothesis import given
from hypothesis import strategies as st

from podberth_scheduler.kube.objects import Expression
from podberth_scheduler.kube.selectors import matches
from podberth_scheduler.state.pod_index import PodFacts, PodIndex, Term

KEYS, VALUES = st.sampled_from("ab"), st.sampled_from("xyz")
LABELS = st.dictionaries(KEYS, VALUES)
OPERATORS = st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist"])
SELECTORS = st.lists(st.builds(Expression, KEYS, OPERATORS, st.lists(VALUES).map(tuple)), max_size=2).map(
    tuple
)


@given(st.lists(st.tuples(LABELS, SELECTORS), min_size=4, max_size=12), SELECTORS, LABELS)
def test_the_index_finds_what_a_scan_of_all_pods_finds(pods, selector, labels):
    index = PodIndex()
    for row, (own, wanted) in enumerate(pods):
        term = Term(1, "zone", wanted, ("default",), None)
        index.put(str(row), PodFacts("default", f"node-{row}", own, (term,), False), row)
    index.drop("0")
    left = list(enumerate(pods))[1:]

    found = index.rows_of(selector, ["default"], terminating=True)
    assert sorted(found) == [row for row, (own, _) in left if matches(selector, own)]
    holders = index.terms_matching(labels, namespace="default", namespace_labels={})
    found = [row for _, rows in holders for row in rows]
    assert sorted(found) == [row for row, (_, wanted) in left if matches(wanted, labels)]
