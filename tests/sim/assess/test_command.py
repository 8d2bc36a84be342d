"""`podberth-sim assess`, on snapshots and recordings."""

import json
from pathlib import Path

import pytest

from podberth_model.errors import InputError
from podberth_sim.controlplane import node
from tests.scheduler.recorder.tape import Tape, budget
from tests.sim.assess.snapshots import assess, four_nodes, priced, replica, saved, two_apps
from tests.sim.replay.test_report import results

TAINTS = [{"key": "gpu", "effect": "NoSchedule"}]
TESTS = Path(__file__).parents[2]
TYPE, SPOT = "node.kubernetes.io/instance-type", {"karpenter.sh/capacity-type": "spot"}


def test_the_bill_of_a_snapshot_with_prices(tmp_path):
    (tmp_path / "prices.csv").write_text(
        "instance_type,capacity_type,hourly_price\nm,on-demand,0.4\nm,spot,0.13\n"
    )
    nodes = [node(f"n{number}", labels={TYPE: "m"} | (SPOT if number > 5 else {})) for number in range(11)]
    pods = [replica(f"app{number // 2}", number, f"n{number % 10}") for number in range(24)]
    trace, prices = (
        saved(tmp_path, *nodes, *pods, budget("all", {}, 1)),
        f"--prices={tmp_path / 'prices.csv'}",
    )
    found = json.loads(assess(f"--trace={trace}", prices, "--json"))
    costs = {name: bill["cost"] for name, bill in found["bills"].items()}
    assert costs["today"] == pytest.approx(6 * 0.4 + 4 * 0.13)
    assert found["bound"] <= min(costs["podberth+repack"], costs["podberth"])
    assert max(costs["podberth+repack"], costs["podberth"]) < costs["most-allocated"]
    assert found["worth_installing"]
    assert [(pool["pool"], pool["nodes"]) for pool in found["pools"]] == [("m", 6), ("m spot", 5)]
    assert [(each["kind"], each["cost"]) for each in found["obstacles"]] == [("empty_nodes", 0.13)]
    assert "budget" not in " ".join(found["notes"])
    assert results(trace, prices)[0]["recorded"]["cost"] == pytest.approx(costs["today"])


def test_it_says_when_podberth_is_not_worth_installing(tmp_path):
    printed = assess(f"--trace={saved(tmp_path, *four_nodes(), *two_apps(cpu=7))}")
    assert "Podberth is not worth installing here. The nodes cost 4.00 an hour." in printed
    assert all(words in printed for words in ("Today (measured)", "Podberth (modelled)", "There is no usage"))


def test_pods_of_a_scheduler_that_is_named_may_move(tmp_path):
    trace = Tape(*four_nodes(), *two_apps(scheduler="packer")).save(tmp_path)
    found = [
        json.loads(assess(f"--trace={trace}", "--json", *flags))
        for flags in ([], ["--scheduler-name=packer"])
    ]
    assert [each["bills"]["podberth+repack"]["cost"] for each in found] == [4, 2]


def test_each_obstacle_has_its_cost_and_its_owner(tmp_path):
    nodes = [
        priced("cheap", 0.2),
        priced("dear", 0.6, labels={"pool": "dear"}),
        priced("gpu", 8, gpus=4, taints=TAINTS),
    ]
    pods = [
        *(replica("greedy", number, "cheap", cpu=2, memory="100Mi") for number in range(2)),
        *(
            replica("choosy", number, "dear", cpu=2, memory="8Gi", nodeSelector={"pool": "dear"})
            for number in range(2)
        ),
        replica("train", 0, "gpu", "Job", gpus=1, tolerations=TAINTS),
    ]
    use = {"greedy-0": 0.2, "greedy-1": 0.5}
    trace = Tape(*nodes, *pods).wait(120, {}, use).save(tmp_path)
    found = {
        (each["kind"], each["owner"]): each["cost"]
        for each in json.loads(assess(f"--trace={trace}", "--json"))["obstacles"]
    }
    cpu_share = 8 * 0.0335 / (8 * 0.0335 + 32 * 0.0038)
    assert found == pytest.approx(
        {
            ("idle_gpus", "default/Job/train"): 6,
            ("pinned", "default/Job/train"): 6,
            ("selector", "default/ReplicaSet/choosy"): (0.6 - 0.2) / 2,
            ("requests", "default/ReplicaSet/greedy"): 0.2 * cpu_share * 2 * 1.5 / 8,
        }
    )


def test_heat_is_judged_at_the_busiest_moment_and_the_cluster_is_that_at_the_end(tmp_path):
    quiet, busy = ({item["metadata"]["name"]: cores for item in two_apps()} for cores in (0.1, 5))
    tape = Tape(*four_nodes(), priced("gone", 9), *two_apps(), replica("job", 0, "gone", "Job"))
    tape.wait(600, {}, quiet).wait(600, {}, busy).drop("job-0", "gone").wait(600, {}, quiet).save(
        tmp_path / "week"
    )
    bills = json.loads(
        assess(f"--trace={tmp_path / 'week'}", "--json", f"--report={tmp_path / 'page.html'}")
    )["bills"]
    assert [(bills[name]["cost"], bills[name]["hot_nodes"]) for name in ("today", "podberth+repack")] == [
        (4, 0)
    ] * 2
    assert bills["most-allocated"]["hot_nodes"] > 0
    assert "cost 10.00 an hour on average" in (tmp_path / "page.html").read_text()


def test_the_page_is_in_order_and_names_stay_text(tmp_path):
    name = '"><script>\x1b[2J'
    items = [node(name, labels={TYPE: name}, gpus=2), replica(name, 0, name, "Job", gpus=1)]
    printed = assess(f"--trace={Tape(*items).save(tmp_path / 'in')}", f"--report={tmp_path / 'page.html'}")
    page = (tmp_path / "page.html").read_text()
    assert "<script>?[2J" in printed
    assert "<script" not in page
    places = [
        page.index(f"<h2>{title}") for title in ("Verdict", "The nodes before", "Cost over time", "Method")
    ]
    assert places == sorted(places)


@pytest.mark.parametrize("folder", ["released/recording", "sim/replay/recording-v1"])
def test_a_recording_of_version_1_is_assessed(folder):
    found = json.loads(assess(f"--trace={TESTS / folder}", "--json"))
    assert 0 < found["bound"] <= found["bills"]["today"]["cost"]
    assert "all are estimated" in " ".join(found["notes"])


def test_a_recording_of_version_2_reads_as_it_always_has():
    found = json.loads(assess(f"--trace={TESTS / 'sim/replay/recording-v2'}", "--json"))
    assert found["bills"]["today"]["cost"] == 1.25
    assert [pool["pool"] for pool in found["pools"]] == ["general: m", "m spot"]
    assert {each["what"] for each in found["obstacles"]} >= {
        "A pod has local storage in the volume that the recording does not name",
        "A pod belongs to the scheduler volcano",
        "A pod is under the budget default/strict, which allows no disruption",
    }


def test_a_recording_of_version_3_reads_as_it_always_has():
    found = json.loads(assess(f"--trace={TESTS / 'sim/replay/recording-v3'}", "--json"))
    assert (found["bills"]["today"]["cost"], found["plan"]["hourly_cost_after"]) == (2, 1.5)
    targets = {move["pod"]: move["to"] for move in found["plan"]["moves"]}
    assert (targets.keys(), len(set(targets.values()))) == ({"default/edge-0", "default/edge-1"}, 2)  # Ports.
    assert {each["what"] for each in found["obstacles"]} >= {
        "A node has spare room, and stays because no autoscaler manages it",
        "A pod belongs to a workload that is paused",
        "A pod has preferred pod affinity, which the planner cannot check",
    }


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--trace=x", "--kubeconfig=y"], "--kubeconfig does not apply to --trace"),
        (["--trace=x", "--since=1d"], "--since needs --prometheus"),
        (["--prometheus=ftp://me:secret@127.0.0.1"], "^ftp://127.0.0.1: not a URL"),
        (["--trace=x", "--prices=missing.csv"], "missing.csv"),
        (["--trace=x", "--report=."], "name a file"),
        (["--trace=x", "--fixed-nodes=a=b=c"], "--fixed-nodes: .* is not a selector"),
        ([f"--trace={TESTS / 'released/recording'}", "--fixed-nodes=a"], "holds no labels"),
    ],
)
def test_bad_options_are_refused(flags, cause):
    with pytest.raises(InputError, match=cause):
        assess(*flags)
