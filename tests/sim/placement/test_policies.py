from dataclasses import replace

import numpy as np
import pytest

from podberth_model.errors import InputError
from podberth_model.network.torchscript import ScriptedNetwork
from podberth_model.network.weights import Weights
from podberth_model.placement.features import NEED_USAGE, PLACEMENT
from podberth_sim.placement.episode import fill_episode, timed_episode
from podberth_sim.placement.policies import Rollout, ServingPath, parse_policy
from podberth_sim.placement.scenarios.base import PlacementOptions
from podberth_sim.placement.scenarios.gpu_fill import GpuFill
from podberth_sim.placement.world import new_world
from podberth_sim.workloads.lists import Usage
from tests.sim.builders import compiled_values, homes, nodes, pods


def after(policy, cluster, placed, last, **fields):
    """Where the policy puts the last pod, when pod i of the others is on node i."""
    episode = fill_episode(cluster, pods(*placed, last), **fields)
    preplaced = np.array([[node, 0] for node in range(len(placed))], np.int32)
    return homes(policy, episode.starting_with(preplaced))[-1]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("kube-default", 1), ("most-allocated", 2), ("best-fit", 2), ("worst-fit", 1), ("first-fit", 0)],
)
def test_request_baselines_choose_as_their_names_say(policy, expected):
    assert (
        after(policy, nodes(*[(16, 16, 0)] * 3), [(6, 6, 0), (2, 2, 0), (10, 10, 0)], (1, 1, 0)) == expected
    )


def test_most_allocated_counts_gpus_only_for_a_pod_that_wants_one():
    cluster, placed = nodes(*[(16, 16, 8)] * 2), [(2, 2, 7), (4, 4, 0)]
    assert [after("most-allocated", cluster, placed, (1, 1, gpus)) for gpus in (0, 1)] == [1, 0]


def test_fgd_keeps_cpu_for_the_gpus_where_best_fit_does_not():
    cluster, placed, mix = nodes((16, 64, 1), (64, 64, 1)), [(1, 1, 0)] * 2, pods(*[(8, 1, 1)] * 9)
    assert [after(policy, cluster, placed, (10, 1, 0), mix=mix) for policy in ("best-fit", "fgd")] == [0, 1]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("trimaran:40", 1),
        ("trimaran:70", 2),
        ("load-aware", 0),
        ("ceiling:60", 2),
        ("ceiling:45", 1),
        ("ceiling:5", 0),
    ],
)
def test_usage_baselines_follow_measured_use(policy, expected):
    timed = pods(
        (2, 1, 0), (4, 1, 0), (6, 1, 0), (1, 1, 0), arrival=[0, 0, 0, 1], duration=[9] * 4, owner=range(4)
    )
    series = np.array([[[cpu, 0]] for cpu in (1000, 4000, 9000, 0)], np.float32)
    usage = Usage(series=series, of_pod=np.arange(4, dtype=np.int32))
    episode = timed_episode(nodes(*[(20, 64, 0)] * 3), timed, ticks=2, usage=usage)
    preplaced = np.array([[0, 0], [1, 0], [2, 0]], np.int32)
    assert homes(policy, episode.starting_with(preplaced))[-1] == expected


@pytest.mark.parametrize("path", [None, ServingPath.PRIORITIZE])
@pytest.mark.parametrize("policy", ["most-allocated", "podberth"])
def test_spreading_puts_replicas_on_different_nodes(policy, path):
    episode = fill_episode(nodes(*[(16, 64, 0)] * 5), pods(*[(1, 4, 0)] * 3))
    used = [len(set(homes(policy, each, path=path))) for each in (episode, episode.with_spreading())]
    assert used == [1, 3]


def test_the_serving_path_offers_a_rotating_sample():
    episode = fill_episode(nodes(*[(16, 64, 0)] * 1000), pods(*[(1, 1, 0)] * 2))
    assert homes("first-fit", episode) == [0, 0]
    assert homes("first-fit", episode, path=ServingPath.FILTER, percentage=0) == [0, 420]


@pytest.mark.parametrize("hidden", [(12,), (9, 7, 5, 6, 4)])
def test_the_compiled_network_computes_what_torchscript_does(hidden):
    rng, weights = np.random.default_rng(0), Weights.zeros(11, hidden)
    weights.vector[:] = rng.normal(0, 0.7, len(weights.vector))
    rows = rng.random((20, 11), np.float32)
    expected = ScriptedNetwork(weights)(rows)
    assert compiled_values(weights, rows) == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nonsense", "nor one of random"),
        ("fgd:3", "takes no parameter"),
        ("trimaran:x", "percentage"),
        ("ceiling:100", "percentage"),
    ],
)
def test_a_bad_policy_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_policy(text)


def test_the_inputs_that_are_left_out_with_no_usage_are_zero_there():
    network, rng = parse_policy("podberth"), np.random.default_rng(0)
    episode = GpuFill(PlacementOptions(machines=30)).episode(rng)
    everything = replace(
        network,
        weights=network.weights.rearranged(network.features, PLACEMENT.names),
        features=PLACEMENT.names,
    )
    inputs = everything.close_calls(episode).reshape(-1, len(PLACEMENT.names))
    assert len(inputs) > 100
    assert not inputs[:, [PLACEMENT.names.index(name) for name in NEED_USAGE]].any()
    (whole := Rollout(network, new_world(episode))).finish(episode)
    assert np.array_equal(network.play(episode).chosen, whole.world.chosen)
