from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from podberth_model.placement.cluster import Cluster
from podberth_model.placement.placer import Placer
from tests.model.builders import (
    GIB,
    RELEASED_PACK,
    Use,
    add_node,
    cluster_of,
    load_placement,
    node_view,
    pod,
    ranked,
    record_usage,
    shipped,
)

SIZES = st.sampled_from([0, 0.001, 1, 7, 64, 1e4, 1e12])


@given(st.lists(st.tuples(SIZES, SIZES, SIZES), min_size=4, max_size=4), SIZES, st.booleans())
def test_features_stay_between_zero_and_one(sizes, use, measured):
    capacity, placed, recent, asking = sizes
    cluster = Cluster()
    add_node(cluster, "a", *capacity, extended={"fpga": capacity[2]})
    cluster.add_pod("placed", pod(*placed, extended={"fpga": placed[2]}), "a")
    cluster.note_demand(pod(*recent, extended={"fpga": recent[2]}))
    if measured:
        record_usage(cluster, nodes={"a": Use(use * 1000, use * GIB)}, pods={})
    for candidate, fits in ((pod(*asking), None), (pod(0, 0), True)):
        features = shipped().rank(cluster, candidate, cluster.rows(["a"])).features
        assert len(features) or not fits
        assert ((features >= 0) & (features <= 1 + 1e-6)).all()


def test_look_ahead_shows_the_node_with_the_pod_on_it_and_changes_nothing():
    cluster = cluster_of("a", gpus=8)
    cluster.add_pod("placed", pod(4), "a")
    before, after = shipped().rank(cluster, pod(4, gpus=2), cluster.rows(["a"])).features[0]
    columns = [load_placement().manifest.features.index(name) for name in ("cpu_requested", "idle_cards")]
    assert (before[columns].tolist(), after[columns].tolist()) == ([0.25, 1], [0.5, 0.75])
    assert node_view(cluster, "a").requested.cpu == 4000


def test_the_best_gain_wins_and_not_the_best_value():
    cluster = Cluster()
    add_node(cluster, "small", cores=4)
    add_node(cluster, "full", cores=64)
    cluster.add_pod("placed", pod(60), "full")
    placer = Placer(load_placement())
    placer.network = lambda rows: rows[:, placer.model.manifest.features.index("cpu_requested")]
    assert ranked(cluster, pod(1), ["full", "small"], placer) == ["small", "full"]


def test_nodes_in_the_same_state_take_one_place_on_the_shortlist():
    names = [f"n{number}" for number in range(50)]
    cluster = cluster_of(*names)
    cluster.add_pod("placed", pod(), "n7")
    assert sorted(ranked(cluster, pod(), [*names, "unknown"])) == ["n0", "n7"]


def test_identical_nodes_count_once_however_many_kinds_there_are():
    model = load_placement()
    placer = Placer(replace(model, manifest=model.manifest.model_copy(update={"shortlist_size": 5000})))
    cluster, names = Cluster(), [f"n{number}" for number in range(4000)]
    for number, name in enumerate(names):
        add_node(cluster, name, gib=64 + number % 2000)
    assert sorted(ranked(cluster, pod(), names, placer)) == sorted(names[:2000])


def test_the_shortlist_is_bounded_and_its_winner_leads_by_far():
    names = [f"n{number}" for number in range(50)]
    cluster = cluster_of(*names, cores=64)
    for number, name in enumerate(names):
        cluster.add_pod(name, pod(number), name)
    ranking = shipped().rank(cluster, pod(), cluster.rows(names))
    assert ranking.scores.tolist() == [10, 3, 2, *[1] * 13]
    assert (np.diff(ranking.gains[1:]) <= 0).all()


def test_hot_nodes_are_the_last_resort_and_broken_ones_after_them():
    cluster = cluster_of("calm", "hot", "broken")
    uses = {"calm": Use(12_000, GIB), "hot": Use(15_000, GIB), "broken": Use(0, 150 * GIB)}
    record_usage(cluster, nodes=uses, pods={})
    offers = (["broken", "hot", "calm"], ["broken", "hot"], ["broken"])
    assert [ranked(cluster, pod(), offer) for offer in offers] == [["calm"], ["hot"], ["broken"]]


@pytest.mark.parametrize("model", ["pack", "balance"])
@pytest.mark.parametrize(  # Up to the range of `overload`. New pods count on top of a node's sample.
    ("measured", "pods"), [*((False, pods) for pods in (25, 40, 60, 85)), (True, 25), (True, 40), (True, 60)]
)
def test_of_two_overloaded_nodes_the_less_loaded_is_chosen(model, measured, pods):
    cluster, counts = cluster_of("less", "more", cores=2, gib=8), {"less": pods, "more": pods + 20}
    for name, count in counts.items():
        for number in range(count):
            cluster.add_pod(f"{name}-{number}", pod(0, 0), name)
    if measured:
        record_usage(cluster, nodes={name: Use(100 * count, GIB) for name, count in counts.items()}, pods={})
    assert ranked(cluster, pod(0, 0), ["more", "less"], shipped(model))[0] == "less"


@pytest.mark.parametrize("placer", [shipped, lambda: Placer(None)], ids=["network", "fallback"])
@pytest.mark.parametrize("device", ["gpus", "extended"])
def test_a_large_cpu_pod_is_kept_away_from_idle_devices(placer, device):
    def some(count):
        return {"gpus": count} if device == "gpus" else {"extended": {"example.com/fpga": count}}

    cluster = Cluster()
    add_node(cluster, "devices", cores=32, **some(4))
    add_node(cluster, "plain", cores=32)
    for name in ("devices", "plain"):
        cluster.add_pod(name, pod(1), name)
    for _ in range(5):
        cluster.note_demand(pod(7, **some(1)))
    assert ranked(cluster, pod(24), ["devices", "plain"], placer())[0] == "plain"


@pytest.mark.parametrize(
    ("network", "reason"),
    [
        (None, "no_model"),
        (lambda rows: 1 / 0, "model_raised"),
        (lambda rows: np.zeros(3), "model_raised"),
        (lambda rows: np.full(len(rows), np.nan), "not_finite"),
        (lambda rows: np.full(len(rows), np.inf), "not_finite"),
    ],
)
def test_a_failing_network_gives_way_to_the_heuristic(network, reason):
    cluster = cluster_of("empty", "used")
    cluster.add_pod("placed", pod(8), "used")
    placer = Placer(None)
    placer.network = network
    ranking = placer.rank(cluster, pod(), cluster.rows(["empty", "used"]))
    assert (ranking.fallback, cluster.name(ranking.rows[0]), ranking.scores[0]) == (reason, "used", 10)


@pytest.mark.parametrize(("model", "gpus"), [("pack", 8), (RELEASED_PACK, 0)], ids=["gpus", "released"])
@pytest.mark.parametrize(("small", "listed"), [(19, False), (3, True)], ids=["rare", "common"])
def test_a_rare_largest_node_is_kept_for_the_pod_that_needs_it(small, listed, model, gpus):
    names = [f"n{number}" for number in range(small)]
    cluster = cluster_of(*names)
    add_node(cluster, "large", cores=64, gpus=gpus)
    assert ("large" in ranked(cluster, pod(), ["large", *names], shipped(model))) == listed
    assert ranked(cluster, pod(40), ["large", *names], shipped(model)) == ["large"]


def test_the_reserve_of_rare_large_nodes_holds_one_that_is_empty():
    names = [f"small-{number}" for number in range(20)]
    cluster = cluster_of(*names, gpus=1)
    for name in ("empty", "busy", "also-busy"):
        add_node(cluster, name, 96, 768, 8)
        if name != "empty":
            cluster.add_pod(name, pod(4, 16, 1), name)
    order = ranked(cluster, pod(4, 16, 1), [*names, "empty", "busy", "also-busy"])
    assert "empty" not in order
    assert {"busy", "also-busy"} & set(order)
    assert ranked(cluster, pod(64, 512, 8), [*names, "empty", "busy"]) == ["empty"]


@pytest.mark.parametrize("count", [2, 3, 6, 20])
@pytest.mark.parametrize(("gpus", "each"), [(2, 1), (4, 1), (8, 1), (8, 2), (8, 4)])
def test_pods_of_one_shape_fill_a_gpu_node_before_they_open_another(count, gpus, each):
    names, cluster, placer = [f"n{number}" for number in range(count)], Cluster(), shipped()
    for name in names:
        add_node(cluster, name, 64, 256, gpus)
    homes, one = [], pod(4, 16, each)
    for number in range(2 * gpus // each):
        cluster.note_demand(one)
        homes.append(
            ranked(cluster, one, [name for name in names if homes.count(name) * each < gpus], placer)[0]
        )
        cluster.add_pod(f"p{number}", one, homes[-1])
    assert len(set(homes[: gpus // each])) == 1
    assert len(set(homes)) == 2
