import re
import subprocess
import sys

import pytest

from podberth_sim.lab.demo.live import run_live
from podberth_sim.lab.demo.outcome import Outcome, Scheduler
from podberth_sim.lab.demo.traced import draw_samples
from podberth_sim.lab.demo.workload import Node, Pod, Workload
from podberth_sim.workloads.lists import GIB

NODES = "cpu_cores,memory_gib,gpus,gpu_model,count\n32,128,4,T4,5\n96,384,8,A100,4\n"
PODS = "cpu_cores,memory_gib,gpus\n4,16,0.5\n8,32,1\n30,32,2\n16,32,0\n"


def demo(*arguments):
    command = [sys.executable, "-c", "from podberth_sim.launcher import main; main()", "demo"]
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)


def test_a_pod_list_goes_through_all_three_and_podberth_does_live_what_it_does_simulated(tmp_path):
    (tmp_path / "nodes.csv").write_text(NODES)
    (tmp_path / "pods.csv").write_text(PODS)
    done = demo("--trace", tmp_path / "pods.csv", "--nodes", tmp_path / "nodes.csv", "--sample", 8)
    assert done.returncode == 0, done.stderr
    assert "8 nodes" in done.stdout
    assert re.search(r"[1-9]\d* by the network", done.stdout)
    pending = re.search(r"Pods left Pending, of \d+ +(\d+) +(\d+) +(\d+)", done.stdout).groups()
    assert "0" not in pending  # Demand is 110%.
    *_, (live, simulated) = re.findall(r"([\d.]+)% \(([\d.]+)%\)", done.stdout)
    assert live == simulated


def test_the_real_scheduler_keeps_to_the_gpu_models_that_a_list_names(tmp_path):
    (tmp_path / "nodes.csv").write_text(NODES)
    (tmp_path / "pods.csv").write_text("cpu_cores,memory_gib,gpus,gpu_models\n1,1,4,T4\n1,1,4,H100\n")
    (sample,) = draw_samples(tmp_path / "pods.csv", tmp_path / "nodes.csv", size=9, seeds=range(1))
    outcome = Outcome(sample.workload)
    run_live(Scheduler.STOCK, outcome, model="pack", on_pod=lambda: None)
    assert {load.node.gpus for load in outcome.loads.values() if load.pods} == {4}
    assert len(outcome.pending) == len(sample.simulate(Scheduler.STOCK, model="pack").pending)


def test_usage_from_one_wave_steers_podberth_in_the_next():
    greedy = Pod("greedy", cpu=1, memory=GIB, owner=("Job", "greedy"), used_cpu=7.5, used_memory=GIB)
    later = [Pod(f"later-{n}", cpu=1, memory=GIB, owner=("Job", "later")) for n in range(3)]
    outcome = Outcome(Workload([Node(name, 8, 32 * GIB) for name in "ab"], [[greedy], later], measured=True))
    run_live(Scheduler.PODBERTH, outcome, model="pack", on_pod=lambda: None)
    assert sorted((load.hot, load.pods) for load in outcome.loads.values()) == [(False, 3), (True, 1)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--nodes", "nodes.csv"], "--nodes needs --trace"),
        (["--trace", "absent.csv"], "absent.csv"),
        (["--model", "absent"], "not a model folder"),
    ],
)
def test_bad_input_is_refused_in_one_line(arguments, cause):
    done = demo(*arguments)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert cause in line
