import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from podberth_model.dispatch.chooser import choose
from podberth_model.dispatch.decision import COUNT, SCHEMA, look_ahead
from podberth_model.dispatch.fit import fits, spread
from podberth_model.network.weights import Weights

amounts = st.floats(0, 1e15)
pairs = st.tuples(amounts, amounts)


def linear(**named):
    weights = Weights.zeros(COUNT, (2,))
    weights.vector[:COUNT] = [named.get(name, 0) for name in SCHEMA.names]
    return weights


def chosen(weights, used, *, fitting=(True, True), patience=1.0):
    fleet = {"used": np.array(used, float), "capacity": np.full((2, 2), 10.0), "job": np.ones(2)}
    return choose(weights, **fleet, fitting=np.array(fitting), patience=patience, waiting=0).cluster


@pytest.mark.parametrize(
    ("cpu", "pods", "expected"), [(4, 1, False), (3, 2, True), (2, 3, False), (0, 99, True)]
)
def test_a_job_must_fit_on_nodes_and_not_merely_in_their_total(cpu, pods, expected):
    assert fits(np.array([[3.0, 1], [3, 1], [-5, 1]]), np.array([cpu, 0.0]), pods) is expected


def test_pods_go_to_the_emptiest_node_until_none_has_room():
    free, nodes = np.array([[2.0, 2], [3, 3]]), np.empty(6, np.int64)
    spread(free, np.full((2, 2), 3.0), np.ones(2), nodes)
    assert (nodes.tolist(), free.sum()) == ([1, 0, 1, 0, 1, -1], 0)


@given(st.lists(st.tuples(pairs, pairs), min_size=1, max_size=12), pairs, st.integers(0, 10**6))
def test_features_stay_between_0_and_1(clusters, job, waiting):
    used, capacity = (np.array(column) for column in zip(*clusters, strict=True))
    out = np.empty((len(used) + 1, 2, COUNT), np.float32)
    look_ahead(used, capacity, np.array(job), 1.0, waiting, np.empty(len(used)), out)
    assert ((out >= 0) & (out <= 1)).all()


def test_a_cluster_that_the_job_does_not_fit_is_never_chosen():
    even = linear(load=3, load_squared=-1)
    assert [chosen(even, [[8, 8], [1, 1]], fitting=(True, second)) for second in (True, False)] == [1, 0]


def test_even_a_network_that_always_defers_cannot_past_the_limit_or_in_an_idle_fleet():
    reluctant, busy = linear(held=100), [[5, 5], [5, 5]]
    assert chosen(reluctant, busy) is None
    assert chosen(reluctant, busy, patience=0) == 0
    assert chosen(reluctant, [[1, 1], [1, 1]]) == 0


def test_a_network_that_gives_nan_still_sends_the_job_where_it_fits():
    assert chosen(linear(load=np.nan), [[5, 5], [5, 5]], fitting=(False, True)) == 1
