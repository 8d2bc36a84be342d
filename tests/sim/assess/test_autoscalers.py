"""The verdict beside the autoscaler that is there, from a moment and from a history."""

import json
import re
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podberth_model.cluster.facts import Autoscaler
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.rules import Scope
from podberth_sim.assess import forecast
from podberth_sim.assess.assessment import assessment_of
from podberth_sim.assess.bills import FREE, PLACED, REPACKED, TODAY, Bill
from podberth_sim.assess.present import Present
from podberth_sim.assess.sections import figures_of
from podberth_sim.assess.verdict import verdict
from podberth_sim.replay.opening import history_from
from tests.random_clusters import running_cluster, surroundings
from tests.scheduler.recorder.tape import Tape, autoscaler_status
from tests.sim.assess.snapshots import assess, four_nodes, priced, replica, saved, snapshot_history, two_apps
from tests.sim.assess.weeks import CASES, DAY, company_week
from tests.sim.replay.months import After, months

KARPENTERS = {"karpenter.sh/nodepool": "main", "node.kubernetes.io/instance-type": "m"}


def karpenters_nodes():
    return [priced(f"n{number}", 1, labels=KARPENTERS) for number in range(4)]


def figures(history, autoscaler=None):
    return figures_of(assessment_of(Present(history, PriceList(), Scope(), autoscaler=autoscaler), "pack"))


def test_what_karpenter_would_save_by_itself_is_not_podberths():
    found = figures(snapshot_history(*karpenters_nodes(), *two_apps()))
    assert (found["autoscaler"], found["worth_installing"], found["saving"]) == ("karpenter", False, 0)
    assert found["bills"][FREE]["cost"] <= found["bills"][REPACKED]["cost"] < 4
    assert "with Karpenter and MostAllocated" in found["verdict"]
    assert found["actions"][0]["what"].startswith("Let Karpenter")
    assert "One moment cannot show" in " ".join(found["notes"])


def test_what_cluster_autoscaler_will_not_drain_is_podberths_saving():
    # Each node is over half requested, and nothing rolls.
    pods = [replica(f"db{number % 5}", number, f"n{number % 4}", "StatefulSet") for number in range(20)]
    found = figures(snapshot_history(*four_nodes(), autoscaler_status({"all": (4, 0)}), *pods))
    assert (found["autoscaler"], found["worth_installing"]) == ("cluster-autoscaler", True)
    assert (found["bills"][FREE]["cost"], found["saving"]) == (4, 1)


@pytest.mark.parametrize(
    ("nodes", "flag", "named"),
    [
        (four_nodes, "Karpenter", "karpenter"),
        (four_nodes, "karpenter-1-13", "karpenter"),
        (karpenters_nodes, "cluster-autoscaler", "cluster-autoscaler"),
        (karpenters_nodes, "none", None),
    ],
)
def test_the_operator_may_correct_the_autoscaler(tmp_path, nodes, flag, named):
    trace = Tape(*nodes(), *two_apps()).save(tmp_path)
    assert json.loads(assess(f"--trace={trace}", f"--autoscaler={flag}", "--json"))["autoscaler"] == named


def test_a_history_is_played_with_its_own_pods_and_gives_the_moves_a_day():
    history = history_from("days", months(After(), days=1)[0])
    bills = figures(history, Autoscaler.CLUSTER_AUTOSCALER)["history"]["bills"]
    assert all(
        bill["moves_a_day"] == pytest.approx(bill["evictions"] / 2, abs=0.1) for bill in bills.values()
    )
    assert min(bills[TODAY]["evictions"], bills[REPACKED]["evictions"]) > 0
    # It keeps its nodes 60% full, and no packing can do with under 60% of them.
    assert 0.5 * bills[TODAY]["cost"] < bills[REPACKED]["cost"] <= bills[FREE]["cost"] < bills[TODAY]["cost"]


def test_pods_that_would_wait_for_ever_are_no_saving():
    tape = Tape(*karpenters_nodes(), *two_apps()).wait(600)
    found = figures(
        history_from("tape", tape.put(replica("huge", 0, "", cpu=9)).bind("huge-0", "n0").wait(DAY).lines)
    )
    assert found["history"] is None
    assert "could not be played" in " ".join(found["notes"])


def test_the_first_screen_gives_the_saving_the_worth_of_sizing_and_three_causes(tmp_path):
    flags = f"--trace={company_week(tmp_path, days=2)}", f"--prices={CASES / 'company-prices.csv'}"
    found = json.loads(assess(*flags, "--json", f"--report={tmp_path / 'page.html'}"))
    first, _, rest = (tmp_path / "page.html").read_text().partition("</section>")
    sizing, causes = found["sizing"], found["causes"]
    assert sizing["saving"] > found["saving"] > 2
    assert sizing["bills"][REPACKED]["hot_nodes"] <= sizing["bills"][FREE]["hot_nodes"]
    for amount in (found["saving"], sizing["saving"], *(cause["cost"] for cause in causes[:3])):
        assert f"{round(730 * amount):,}" in first
    assert causes[0]["name"] == "requests"
    assert sum(cause["cost"] for cause in causes) == pytest.approx(
        sum(each["cost"] for each in found["obstacles"])
    )
    savings = [each["saving"] for each in found["actions"]]
    assert savings == sorted(savings, reverse=True)
    axis = re.findall(r">([\d.]+)</text>", rest.partition('id="ytick_1"')[2])
    assert float(axis[0]) == 0


def test_a_cause_gives_the_bill_after_its_change():
    found = figures(snapshot_history(*four_nodes(), *two_apps(kind="Job")))
    (cause,) = found["causes"]
    assert (cause["name"], cause["cost_after"], len(cause["owners"])) == ("job", 1, 2)
    assert [(each["saving"], "--move-jobs" in each["what"]) for each in found["actions"]] == [(3, True)]


def test_a_kind_of_node_that_would_be_worth_adding_is_named(tmp_path):
    (tmp_path / "prices.csv").write_text(
        "instance_type,hourly_price,cpu,memory_gib\nc6i.xlarge,0.3,4,8\nc6g.xlarge,0.1,4,8\nt3.xlarge,0.1,4,16\n"
    )
    trace = saved(tmp_path, *karpenters_nodes(), *two_apps())
    found = json.loads(assess(f"--trace={trace}", f"--prices={tmp_path / 'prices.csv'}", "--json"))
    assert found["kinds_to_add"] == {
        "cost": pytest.approx(0.6),
        "nodes": {"main: c6i.xlarge": 2},
        "estimated": False,
    }


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([Autoscaler.KARPENTER, Autoscaler.CLUSTER_AUTOSCALER]))
def test_no_verdict_promises_more_than_the_plan_delivers(seed, autoscaler):
    items = [each for each in surroundings() if each["kind"] in ("Namespace", "PersistentVolume")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forecast, "MOST_SEEDS", 1)
        found = figures(snapshot_history(*items, *running_cluster(Random(seed))), autoscaler)
    plan, bills = found["plan"], found["bills"]
    assert found["saving"] <= max(plan["hourly_cost_before"] - plan["hourly_cost_after"], 0) + 0.011
    assert found["saving"] <= max(bills[FREE]["cost"] - plan["hourly_cost_after"], 0) + 0.011
    assert found["bound"] <= min(bill["lowest"] for bill in bills.values()) + 0.011


@given(st.lists(st.integers(0, 300), min_size=4, max_size=4), st.sampled_from(Autoscaler), st.booleans())
def test_the_words_agree_with_the_figures_beside_an_autoscaler_and_over_a_history(cents, autoscaler, history):
    history |= not autoscaler
    same = {"lowest": 0, "highest": 0, "nodes_in_use": 1, "evictions": 7, "measured": False, "hot_nodes": 0}
    costs = dict(zip((TODAY, FREE, REPACKED, PLACED), cents[: 4 - history], strict=False))
    text = verdict(
        {name: Bill(cost=cost / 100, **same) for name, cost in costs.items()}, autoscaler, 7 * history
    )
    saving = min(cents[:2]) - cents[2]
    if 50 * saving != cents[0]:  # At the threshold, rounding decides.
        assert text.startswith("Podberth is worth" if 50 * saving > cents[0] else "Podberth is not worth")
    assert re.findall(r"\d+\.\d\d", text) == [
        f"{each / 100:.2f}" for each in [*cents[:3], *[saving] * (saving > 0)]
    ]
    assert ("Karpenter" in text) == (autoscaler is Autoscaler.KARPENTER)
    assert ("moves a day" in text) == history
