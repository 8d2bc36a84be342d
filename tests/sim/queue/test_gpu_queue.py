import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from podberth_model.errors import InputError
from podberth_model.network.folder import load_model
from podberth_model.network.weights import Weights
from podberth_model.queue.features import COUNT, SCHEMA
from podberth_model.queue.models import QUEUE_MODEL
from podberth_model.queue.state import Nodes
from podberth_sim.catalogue import open_scenarios
from podberth_sim.policies import LEARNED, Policy
from podberth_sim.queue import metrics, workloads
from podberth_sim.queue.agent import new_agent
from podberth_sim.queue.baselines import BASELINES
from podberth_sim.queue.engine import Workload, replay
from podberth_sim.queue.workloads import distinct_shapes
from podberth_sim.training.run import read_curve
from tests.sim.queue.builders import invoke, linear, means, schedule, workload

# Half the node is busy until 100. Then come a whole-node job, a long and a short small one.
CROWD = workload([0], (0, 100, 4, 1), (1, 50, 8, 1), (2, 500, 4, 1), (2, 20, 4, 1))


@pytest.mark.parametrize(
    ("policy", "starts"),
    [
        ("fifo", [0, 100, 150, 150]),
        ("backfill", [0, 100, 150, 2]),
        ("sjf", [0, 522, 22, 2]),
        (f"sjf-ageing:{10 / 86_400}", [0, 100, 150, 2]),
        (linear(extra_work=-1, hold=-9, wait=-9), [0, 522, 22, 2]),
        (linear(hold=9, wait=-9), [0, 100, 150, 2]),
        (linear(wait=9, extra_work=-1), [0, 120, 170, 100]),
    ],
)
def test_each_policy_starts_jobs_when_its_rule_says(policy, starts):
    assert schedule(policy, CROWD).started.tolist() == starts


def test_only_the_oracle_sees_through_a_wrong_estimate():
    jobs = workload([0], (0, 10, 8, 1), (0, 30, 8, 1))
    assert schedule("sjf", jobs, guess=[50, 5]).started.tolist() == [30, 0]
    assert schedule("sjf-oracle", jobs, guess=[50, 5]).started.tolist() == [0, 10]


def test_a_finished_job_of_the_same_group_replaces_the_guess():
    jobs = workload([0], (0, 10, 8, 1), (20, 10, 8, 1), (20, 30, 8, 1), group=[0, 0, -1])
    assert schedule("sjf", jobs, guess=[99, 99, 30]).started.tolist() == [0, 20, 30]


def test_reserve_and_pack_keeps_the_fast_card_for_the_job_that_gains():
    jobs = workload([0, 1], (0, 110, 8, 1), (0, 900, 8, 1), speeds=[[1, 1.1], [1, 3]])
    assert schedule("sjf", jobs).ended.tolist() == pytest.approx([100, 900])
    assert schedule("reserve-and-pack", jobs).ended.tolist() == [110, 300]


def test_a_job_that_fits_no_node_blocks_nobody():
    jobs = workload([0], (0, 10, 9, 1), (1, 10, 8, 1))
    assert (jobs.runnable.tolist(), schedule("fifo", jobs).started.tolist()) == ([False, True], [1])


@pytest.mark.parametrize("network", [linear(hold=-9, size=-9, wait=-9), linear(hold=9, size=-9), "podberth"])
def test_a_wide_job_behind_an_endless_stream_of_small_ones_waits_a_bounded_time(network):
    stream = [(time, 70, 1, 1) for time in range(0, 5000, 10)]
    jobs = workload([0], *stream[:10], (95, 100, 8, 1), *stream[10:])
    lies = np.where(jobs.gpus == 1, 0.001, 100)  # so that each small job seems to fit any gap
    assert schedule("sjf", jobs, guess=lies).started[10] > 5000
    assert schedule(network, jobs, guess=lies, ageing=300).started[10] <= 95 + 300 + 70


@given(st.integers(0, 10**6), st.sampled_from([*BASELINES, None, None, None]))
def test_no_policy_overfills_a_card_or_loses_a_job(seed, policy):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 8], 40), rng.choice([1, 1, 2], 40)
    rows = np.column_stack([np.sort(rng.integers(0, 300, 40)), rng.integers(1, 90, 40), *sizes])
    jobs = workload([0, 0, 1], *rows, speeds=rng.uniform(0.5, 2, (40, 2)))
    weights = Weights.zeros(COUNT, (3,))
    weights.vector[:] = rng.normal(size=len(weights.vector))
    played = schedule(policy or Policy(LEARNED, 0.0, weights), jobs, guess=jobs.guesses(1, rng), ageing=60.0)
    assert (played.started >= jobs.submitted).all()
    assert played.ended == pytest.approx(
        played.started + jobs.duration / jobs.speed[np.arange(40), played.card]
    )
    during = (played.started <= played.started[:, None]) & (played.ended > played.started[:, None])
    for card, gpus in enumerate((16, 8)):
        assert (during @ (played.gpus * (played.card == card))).max() <= gpus


def test_waits_are_in_hours_and_utilisation_ends_at_the_last_submission():
    jobs = workload([0], (0, 7200, 4, 1), (3600, 3600, 8, 1))
    found = metrics.metrics(jobs, schedule("fifo", jobs))
    assert found == pytest.approx(
        {"mean_wait": 0.5, "p99_wait": 0.99, "max_wait": 1, "gpu_utilization_pct": 50}
    )


@pytest.mark.parametrize(("gpus", "nodes"), [(8, 3), (64, 19), (1, 1)])
def test_a_trace_gets_nodes_for_a_load_of_85_percent(gpus, nodes):
    jobs = workloads.on_equal_nodes(
        "test", np.array([0.0, 100]), np.array([100.0, 100]), np.array([gpus] * 2)
    )
    assert len(jobs.nodes.card) == nodes


def test_the_served_network_scores_real_choices_as_the_simulator_does():
    model, rng = load_model(QUEUE_MODEL, SCHEMA), np.random.default_rng(0)
    jobs, tape = (
        workloads.mixed_jobs(rng, workloads.PAI_LIKE, 8),
        new_agent(model.weights, np.zeros((200, 16), np.float32)),
    )
    replay(jobs, jobs.duration, kind=0, parameter=0.0, agent=tape, ageing=86_400.0, may_wait=False)
    assert tape.counters[1] == 200
    assert np.abs(tape.rows).max() <= 1 + 1e-6
    network = model.network()
    for rows, count, action in zip(tape.rows, tape.counts, tape.actions, strict=True):
        scores = network(rows[:count])
        assert scores[action] == pytest.approx(scores.max(), abs=1e-4)


def test_the_shipped_model_waits_less_than_the_rules_on_mixed_cards():
    found = means(
        "gpu-queue",
        "--mixed-cards",
        "--seeds=4",
        "--policy=sjf",
        "--policy=reserve-and-pack",
        "--policy=podberth",
    )
    assert found.pop("podberth")["mean_wait"] < min(each["mean_wait"] for each in found.values())


def test_several_clusters_give_geometric_means_and_a_report_over_time(tmp_path):
    for name, hours in (("<one>", 2), ("two", 8)):
        (tmp_path / f"{name}.csv").write_text(
            f"submission_time,duration,num_gpu\n0,{hours * 3600},8\n0,60,8\n"
        )
    page = tmp_path / "report.html"
    found = means(
        "gpu-queue", "--trace", tmp_path, "--machines=1", "--seeds=1", "--policy=fifo", "--report", page
    )
    assert found["fifo"]["max_wait"] == pytest.approx(4)
    assert "Waits over time: &lt;one&gt;" in page.read_text()
    assert "The mean against the longest wait" in page.read_text()
    assert "Utilisation over time: two" in page.read_text()


@pytest.mark.parametrize("algorithm", ["es", "ppo", "dqn"])
def test_every_algorithm_trains_a_model_that_can_be_evaluated(tmp_path, algorithm):
    rng, trace = np.random.default_rng(0), tmp_path / "jobs.csv"
    rows = (f"{60 * job},{rng.integers(60, 900)},{rng.choice([1, 2, 8])}\n" for job in range(200))
    trace.write_text("submission_time,duration,num_gpu\n" + "".join(rows))
    common, out = ("gpu-queue", "--trace", trace, "--machines=2"), tmp_path / "model"
    invoke("train", *common, "--algorithm", algorithm, "--steps=15", "--validation-episodes=4", "--out", out)
    assert len({point["reward"] for point in read_curve(out)}) > 1
    assert means(*common, "--seeds=1", "--policy", out)[str(out)]["mean_wait"] > 0


@pytest.mark.parametrize(
    ("scenario", "policy", "complaint"),
    [
        ("gpu-queue", "sjf:2", "takes no parameter"),
        ("gpu-queue", "sjf-ageing:nan", "must be a number"),
        ("gpu-queue", "pack", "nor one of fifo"),
        ("batch", "tetris:2", "from 0 to 1"),
        ("batch", str(QUEUE_MODEL), "kind is 'queue'"),
    ],
)
def test_a_wrong_policy_is_refused_with_its_cause(scenario, policy, complaint):
    with pytest.raises(InputError, match=complaint):
        open_scenarios([scenario])[0].policy(policy)


@pytest.mark.parametrize("gpus", [0, 8])
@pytest.mark.parametrize("machines", [1, 10, 100])
@pytest.mark.parametrize("seconds", [60.0, 3600.0, 86_400.0])
def test_in_a_calm_cluster_the_shipped_model_starts_a_small_job_at_once(gpus, machines, seconds):
    nodes = Nodes(np.tile([gpus, 16.0, 64], (machines, 1)), np.zeros(machines, np.int64), 1)
    demand, pods = np.tile([min(gpus, 1), 1.0, 1], (2, 1)), np.array([4 * machines, 1])
    shapes, shape = distinct_shapes(demand, pods, np.full(2, -1), nodes)
    times = np.array([0.0, 10.0]), np.array([28_800.0, seconds])
    jobs = Workload("calm", nodes, shapes, shape, *times, np.ones((2, 2)), np.full(2, -1))
    assert schedule("podberth", jobs, ageing=86_400.0).started.tolist() == [0, 10]
