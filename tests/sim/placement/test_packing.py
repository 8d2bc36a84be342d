"""Clusters that have misled the shipped model: one larger node, no usage, and wrong requests."""

from dataclasses import replace

import numpy as np
import pytest

from podberth_sim.catalogue import open_scenarios
from podberth_sim.controlplane import node, owned_by, pod
from podberth_sim.placement.policies import parse_policy
from podberth_sim.placement.scenarios.base import PlacementOptions
from podberth_sim.placement.scenarios.bill import RollOut
from podberth_sim.replay.opening import history_from
from podberth_sim.replay.play import play
from podberth_sim.replay.window import Window, episode_of
from podberth_sim.seeds import Purpose, generator
from tests.scheduler.recorder.tape import Tape

TAINTED = {"taints": [{"key": "reserved", "effect": "NoSchedule"}]}
VIRTUAL = {"cpu": "10k", "memory": "4Ti", "pods": 5000, "labels": {"type": "virtual-kubelet"}}


@pytest.mark.parametrize(
    "larger", [{"cpu": 32, "memory": "128Gi"}, {"cpu": 32, "memory": "128Gi"} | TAINTED, VIRTUAL | TAINTED]
)
def test_one_larger_node_does_not_stop_the_packing(larger):
    tape = Tape(node("larger", **larger), *(node(f"n{n}", cpu=16, memory="64Gi") for n in range(30)))
    for n in range(200):
        size = {"cpu": f"{100 + n % 13 * 100}m", "memory": f"{256 + n % 11 * 256}Mi"}
        tape.put(pod(f"p{n}", owner=owned_by("Job", f"job-{n % 40}"), **size))
    history = history_from("tape", tape.wait(1).lines)
    episode = episode_of(history, Window(end=history.seconds))
    ours, theirs = (
        history.node_sizes[np.unique(play(episode, parse_policy(policy)).final_nodes)].sum()
        for policy in ("podberth", "most-allocated")
    )
    assert ours <= theirs


def test_when_usage_fails_the_next_roll_outs_still_pack():
    (scenario,) = open_scenarios(["roll-out"], machines=30)
    costs = []
    for seed in range(60):  # Clusters differ by a fifth, so a dozen would show only luck.
        episode = scenario.episode(generator(Purpose.EVALUATION, seed))
        failing = replace(episode, usage_until=episode.end * 3.4 / 7)
        runs = [("podberth", episode), ("podberth", failing), ("most-allocated", episode)]
        costs.append([scenario.played(parse_policy(p), e, seed).metrics["hourly_cost"] for p, e in runs])
    working, failed, most_allocated = np.exp(np.log(costs).mean(axis=0))
    assert failed < min(1.05 * working, most_allocated)


@pytest.mark.parametrize(("apart", "most"), [(60, 1), (0, 10)], ids=["steady", "burst"])
def test_pods_that_use_ten_times_their_requests_do_not_run_hot(tmp_path, apart, most):
    rng = np.random.default_rng(0)
    uses = np.stack([rng.choice([0.1, 0.25, 0.5, 1], 60), rng.choice([0.25, 0.5, 1, 2], 60)], axis=1)
    rows = ["owner,cpu_cores,memory_gib,arrival_seconds,duration_seconds,used_cpu_cores,used_memory_gib"]
    for number, owner in enumerate([*rng.integers(60, size=999), 0]):
        arrival = 60_000 if number == 999 else 60 * number if apart or number < 100 else 20_000
        cpu, memory = uses[owner]
        rows.append(f"w{owner},{cpu / 10},{memory / 10},{arrival},200000,{cpu},{memory}")
    (tmp_path / "pods.csv").write_text("\n".join(rows))
    (tmp_path / "nodes.csv").write_text("cpu_cores,memory_gib,count\n16,64,100\n")
    (scenario,) = open_scenarios(["usage"], trace=tmp_path / "pods.csv", nodes=tmp_path / "nodes.csv")
    assert scenario.run(scenario.policy("podberth"), 0).metrics["hot_pod_time_pct"] < most


def test_pods_without_gpus_hold_far_fewer_idle_gpu_nodes_than_under_most_allocated():
    scenario, held = RollOut(PlacementOptions()), {"podberth": 0, "most-allocated": 0}
    for seed in range(300):
        episode = scenario.episode(generator(Purpose.EVALUATION, seed))
        for name in held if episode.nodes["gpus"].any() else ():
            nodes = scenario.policy(name).serve(episode, seed).state.nodes
            idle = (nodes["gpus"] > 0) & (nodes["idle_cards"] == nodes["gpus"])
            held[name] += np.count_nonzero(nodes["work_pods"][idle])
    assert held["podberth"] < 0.75 * held["most-allocated"]
