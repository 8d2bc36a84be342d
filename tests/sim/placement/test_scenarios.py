from dataclasses import replace

import numpy as np
import pytest

from podberth_model.errors import InputError
from podberth_sim.catalogue import open_scenarios
from podberth_sim.placement.episode import fill_episode
from podberth_sim.placement.policies import parse_policy
from podberth_sim.placement.scenarios.base import PlacementOptions
from podberth_sim.placement.scenarios.gpu_fill import GpuFill, draw_pods
from podberth_sim.scenario import Part
from podberth_sim.seeds import Purpose, generator
from podberth_sim.traces import bitbrains
from podberth_sim.workloads.lists import GIB
from tests.sim.builders import nodes, pods
from tests.sim.scenarios import mean, scenario


def test_gpu_fill_uses_each_pod_once_before_it_draws_again():
    drawn = draw_pods(
        np.random.default_rng(0), pods(*((cores, 1, 1) for cores in range(1, 11))), nodes((9, 9, 20))
    )
    assert (sorted(drawn.cpu[:10] / 1000), len(drawn)) == (list(range(1, 11)), 26)


def test_gpu_fill_reads_allocation_at_each_mark():
    episode = fill_episode(nodes((99, 99, 10)), pods(*((1, 1, gpus) for gpus in (4, 7, 2))))
    outcome = GpuFill(PlacementOptions()).outcome(episode, parse_policy("first-fit").play(episode))
    assert list(outcome.metrics.values()) == pytest.approx([60, 40, 40])


@pytest.mark.parametrize("shuffled", [True, False])
def test_the_halves_of_a_trace_share_nothing(shuffled):
    first, second = (part.of(101, shuffled=shuffled).tolist() for part in Part)
    assert sorted(first + second) == list(range(101))
    assert (first == list(range(51))) is not shuffled


def test_no_two_purposes_or_numbers_share_a_random_stream():
    streams = [generator(purpose, *numbers) for purpose in Purpose for numbers in ((), (0,), (0, 0), (1,))]
    assert len({stream.random() for stream in streams}) == len(streams)


@pytest.mark.parametrize("name", ["gpu-fill", "usage", "churn", "vm-fill"])
def test_generated_episodes_repeat_for_a_seed_and_differ_between_seeds(name):
    opened = scenario(name, machines=10)
    first, again, other = (opened.run(opened.policy("kube-default"), seed) for seed in (0, 0, 1))
    assert first == again != other


def test_usage_copies_vms_at_a_quarter_of_their_size_to_fill_60_percent(tmp_path):
    for name, (cores, samples) in {"kept": (4, 8000), "large": (16, 8000), "short": (2, 7999)}.items():
        rows = f"{cores};50;{8 * 2**20};1024\n" * samples
        (tmp_path / f"{name}.csv").write_text(f"{';'.join(bitbrains.COLUMNS)}\n{rows}")
    opened = scenario("usage", trace=tmp_path)
    episode = opened.episode(np.random.default_rng(0))
    assert (set(episode.pods["cpu"]), set(episode.pods["memory"])) == ({1000}, {2 * GIB})
    assert episode.usage.series[0, 0].tolist() == [2000, 2**20]
    arrival, end = (episode.lifecycles[name] / 300 for name in ("arrival", "end"))
    running = [((arrival <= at) & (at < end)).sum() for at in range(312, 600)]
    assert np.mean(running) / (60 * 16) == pytest.approx(0.6, abs=0.04)


def test_usage_replays_a_users_own_list(tmp_path):
    rows = "9,1,1000,600,15\n9,1,1000,,1\n99,1,1900,,1\n"
    (tmp_path / "own.csv").write_text(
        f"cpu_cores,memory_gib,arrival_seconds,duration_seconds,used_cpu_cores\n{rows}"
    )
    opened = scenario("usage", trace=tmp_path / "own.csv")
    metrics = opened.run(opened.policy("best-fit"), 0).metrics
    assert [metrics[name] for name in ("nodes_in_use", "hot_pod_time_pct", "refused")] == pytest.approx(
        [1.5, 100 / 3, 1]
    )


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["nonsense"], {}, "unknown scenario"),
        (["usage"], {"whole_gpus": True}, "--whole-gpus does not apply to usage"),
        (["gpu-fill"], {"part": Part.FIRST}, "--part needs --trace"),
        (["vm-fill"], {"expand_to": 3}, "below the 20 machines"),
    ],
)
def test_options_that_make_no_sense_are_refused(names, options, message):
    with pytest.raises(InputError, match=message):
        open_scenarios(names, **options)


def test_the_shipped_model_strands_fewer_gpus_than_the_best_baselines():
    opened = scenario("gpu-fill")
    ours, *others = (
        mean(opened, name, "allocated_pct_at_130", 20) for name in ("podberth", "fgd", "best-fit")
    )
    assert ours > max(others)


def test_the_shipped_model_needs_fewer_nodes_than_stock_and_runs_cooler_than_packing():
    opened = scenario("usage", machines=30)
    assert mean(opened, "podberth", "nodes_in_use") < 0.8 * mean(opened, "kube-default", "nodes_in_use")
    assert mean(opened, "podberth", "hot_pod_time_pct") < 0.5 * mean(
        opened, "most-allocated", "hot_pod_time_pct"
    )


def test_the_shipped_model_packs_cpu_nodes_that_report_no_usage():
    opened = scenario("usage", machines=30)
    episodes = [replace(opened.episode(np.random.default_rng(seed)), usage=None) for seed in range(8)]
    ours, tightest = (
        sum(opened.outcome(each, parse_policy(name).play(each)).metrics["nodes_in_use"] for each in episodes)
        for name in ("pack", "best-fit")
    )
    assert ours < 1.25 * tightest
