from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from podberth_sim.lab.demo import report
from podberth_sim.lab.demo.generated import generate
from podberth_sim.lab.demo.live import Decisions
from podberth_sim.lab.demo.outcome import Outcome, Scheduler
from podberth_sim.lab.demo.picture import picture
from podberth_sim.lab.demo.workload import Node, Pod, Workload

NODES = [Node("a", cpu=10, memory=100), Node("b", cpu=10, memory=100, gpus=4), Node("c", cpu=10, memory=100)]
HOT = Pod("hot", cpu=2, memory=10, used_cpu=9)
TRAINER = Pod("trainer", cpu=5, memory=10, gpus=1, used_cpu=2)
LARGE = Pod("large", cpu=1, memory=10, gpus=4)


def outcome_of(*placements):
    outcome = Outcome(Workload(NODES, [[pod for pod, _ in placements]], measured=True))
    for pod, node in placements:
        outcome.record(pod, node)
    return outcome


def lines(renderable):
    console = Console(file=StringIO(), width=80)
    console.print(renderable)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_idle_gpus_are_stranded_only_while_a_gpu_pod_is_refused():
    assert outcome_of((TRAINER, "b"), (HOT, None)).stranded_gpus == 0
    assert outcome_of((TRAINER, "b"), (LARGE, None)).stranded_pct == 75


@pytest.mark.parametrize(("cpu", "memory", "hot"), [(8, 90, 0), (8.1, 0, 1), (0, 91, 1)])
def test_a_node_is_hot_by_use_and_not_by_requests(cpu, memory, hot):
    pod = Pod("full", cpu=10, memory=100, used_cpu=cpu, used_memory=memory)
    assert outcome_of((pod, "a")).hot_nodes == hot


def test_the_table_and_both_pictures_show_the_same_state():
    outcomes = {Scheduler.STOCK: outcome_of((HOT, "a"), (TRAINER, "b"), (LARGE, None))}
    assert lines(report.figures(outcomes))[2:] == [
        "Nodes in use, of 3 2",
        "Hot nodes 1",
        "Stranded GPUs, of 4 3",
        "Pods left Pending, of 3 1",
    ]
    assert lines(picture(outcomes))[1:4] == ["a █████████·!", "b ██░░░····· ■xxx", "c ··········"]
    assert lines(picture(outcomes, rows=2))[1] == "!3·"


def test_the_stranding_table_sets_the_simulator_beside_the_live_mean():
    some = dict.fromkeys(Scheduler, outcome_of((TRAINER, "b"), (LARGE, None)))
    none = dict.fromkeys(Scheduler, outcome_of((LARGE, "b")))
    assert lines(report.stranding([some, none], [some, some]))[-1] == "Mean" + " 37.50% (75.00%)" * 3


@pytest.mark.parametrize(
    ("decisions", "counts"),
    [
        (Decisions(network=200, only_node=50, fallback=1), True),
        (Decisions(only_node=50, fallback=1), False),
        (Decisions(network=200, ignored=20), False),
    ],
)
def test_a_run_counts_only_if_the_network_decided(decisions, counts):
    assert decisions.by_network is counts


@given(st.integers(0, 2**32))
def test_a_generated_workload_repeats_and_asks_for_exactly_the_gpus_there_are(seed):
    workload = generate(seed)
    assert workload == generate(seed)
    assert sum(pod.gpus for pod in workload.pods) == workload.gpus
    assert len({pod.name for pod in workload.pods}) == len(workload.pods)
