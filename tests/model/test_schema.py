"""A model reads features by name, so other features, and their order, are nothing to it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from podberth_model.cluster.price_list import NodePrice
from podberth_model.network.folder import Manifest, load_model, save_model
from podberth_model.network.schema import Feature, Schema
from podberth_model.network.weights import Weights
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer
from podberth_sim.placement.episode import fill_episode
from podberth_sim.placement.policies import parse_policy
from tests.model.builders import add_node, cluster_of, load_placement, pod, ranked
from tests.sim.builders import compiled_values, homes, nodes, pods

RELEASED = Path(__file__).parents[1] / "released" / "models" / "pack"


def test_a_released_model_gives_the_same_values_beside_a_new_feature():
    wider = Schema("placement", PLACEMENT.version_1, [*PLACEMENT.added, Feature("new", "", lambda v: 1.0)])
    model, names = load_model(RELEASED, wider), wider.names[::-1]
    rows = np.random.default_rng(0).random((5, len(names)), np.float32)
    expected = model.network()(rows[:, ::-1][:, :59].copy())
    assert model.network(names)(rows) == pytest.approx(expected)
    assert compiled_values(model.weights_for(names), rows) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("features", "winner"), [(("gpu_free", "cpu_requested"), 1), (("cpu_requested", "size"), 0)]
)
def test_the_server_and_the_simulator_give_a_model_the_features_that_it_lists(tmp_path, features, winner):
    weights = replace(Weights.zeros(2, ()), vector=np.float32([-1, 1, 0, 0, 0]))
    save_model(
        tmp_path,
        weights,
        Manifest(
            kind="placement",
            features=features,
            objective="",
            hidden=(),
            shortlist_size=4,
            shortlist_version=1,
        ),
    )
    cluster = cluster_of("0", cores=64)
    add_node(cluster, "1", cores=4)
    assert ranked(cluster, pod(), ["0", "1"], Placer(load_placement(tmp_path)))[0] == str(winner)
    assert homes(str(tmp_path), fill_episode(nodes((64, 64, 0), (4, 64, 0)), pods((1, 1, 0)))) == [winner]


@pytest.mark.parametrize("features", [("size",), ("cost_root",)])
@pytest.mark.parametrize(("version", "listed"), [(1, False), (2, True)])
def test_the_manifest_and_not_the_features_says_whether_a_cheap_node_is_shortlisted(
    tmp_path, features, version, listed
):
    fields = {"objective": "", "hidden": (), "shortlist_size": 2, "shortlist_version": version}
    save_model(tmp_path, Weights.zeros(1, ()), Manifest(kind="placement", features=features, **fields))
    cluster, sizes = cluster_of(), {"small": (2, 9.0), "medium": (4, 9.0), "cheap": (16, 0.1)}
    for name, (cores, price) in sizes.items():
        add_node(cluster, name, cores=cores, price=NodePrice(price))
    assert ("cheap" in ranked(cluster, pod(), list(sizes), Placer(load_placement(tmp_path)))) == listed
    assert parse_policy(str(tmp_path)).shortlist_version == version
