import io
import re

import msgspec
import numpy as np
import pytest
from rich.console import Console

from podberth_scheduler.extender.explain.schema import Explanation
from podberth_scheduler.extender.explain.table import render
from podberth_scheduler.extender.settings import Mode
from tests.scheduler.rig import GIB, Rig, node, node_sample, opted_out, pod


def cluster(**settings):
    """Its network likes nothing but tightly packed CPU."""
    rig = Rig(*map(node, ("full", "empty", "hot")), pod("old", on="full", cpu=4, memory="1Gi"), **settings)
    rig.placer.network = lambda rows: rows[:, rig.placer.model.manifest.features.index("cpu_packed")]
    rig.poll(nodes=[node_sample("full", cpu="5", memory="3Gi", age=40), node_sample("hot", cpu="7600m")])
    return rig


def shown(rig, name):
    console = Console(file=io.StringIO(), width=200)
    for part in render(msgspec.convert(rig.explain(name), Explanation)):
        console.print(part)
    return console.file.getvalue()


def test_it_gives_each_node_as_it_was_before_the_pod_and_would_be_after():
    rig = cluster()
    rig.filter(pod("p", cpu=2, memory="1Gi"))
    rig.put(pod("p", cpu=2, memory="1Gi", on="full"), pod("later", cpu=1, on="full"))
    found = rig.explain("p")
    full, empty = found["candidates"]
    assert (found["choice"], found["bound"], found["agreement"]) == ("full", "full", "agreed")
    assert (full["requested_before"]["cpu"], full["requested_after"]["cpu"]) == (4, 6)
    assert (full["used_before"], full["used_after"]["cpu"]) == ({"cpu": 9, "memory": 4 * GIB}, 11)
    assert full["gain"] == pytest.approx(0.75**2 - 0.5**2)
    assert 40 <= full["usage_age_seconds"] < 180
    assert (empty["usage_age_seconds"], empty["used_after"]["cpu"]) == (None, 2)
    assert found["model"]["digest"] == rig.placer.model.digest


def test_the_reasons_are_the_features_that_the_network_acted_on():
    rig = cluster()
    rig.filter(pod("p", cpu=2))
    [reason] = rig.explain("p")["reasons"]
    assert (reason["feature"], reason["lead"]) == ("cpu_packed", pytest.approx(0.25))
    assert (
        "Why full and not empty:\n- room: full would have 75% of its CPU and 4% of its memory requested; "
        "empty would have 25% of its CPU and 0% of its memory requested"
    ) in shown(rig, "p")


@pytest.mark.parametrize(
    ("feature", "text"),
    [
        ("in_use", r"money: full costs about [\d.]+ an hour and is in use already; empty .* is not in use"),
        ("risk", r"heat: empty would use 25% of its CPU .*; full would use 138% of its CPU"),
    ],
)
def test_a_reason_is_in_money_or_in_the_tables_own_percentages(feature, text):
    rig = cluster()
    rig.placer.network = lambda rows: -rows[:, rig.placer.features.index(feature)]
    rig.filter(pod("p", cpu=2))
    [reason] = rig.explain("p")["reasons"]
    assert re.match(text, reason["text"])


@pytest.mark.parametrize("feature", ["risk", "cost_in_use"])
def test_no_reason_says_what_the_table_denies(feature):
    """A network that likes heat, or likes to open a node."""
    rig = cluster()
    rig.placer.network = lambda rows: rows[:, rig.placer.features.index(feature)]
    rig.filter(pod("p", cpu=2))
    found = rig.explain("p")
    assert (found["choice"], found["reasons"]) == ("full" if feature == "risk" else "empty", [])
    assert "for what the table does not show" in shown(rig, "p")


def test_a_gain_is_in_money_if_the_models_values_are():
    rig = cluster()
    rig.placer.network = lambda rows: -16 * rows[:, rig.placer.features.index("cost_in_use")]
    rig.placer.in_money = True
    rig.filter(pod("p", cpu=2))
    full, empty = rig.explain("p")["candidates"]
    assert (full["hourly_gain"], empty["hourly_gain"]) == (0, pytest.approx(-empty["hourly_price"], rel=1e-3))
    assert "an hour" in shown(rig, "p").partition("Why")[0]
    rig.placer.in_money = False
    assert rig.explain("p")["candidates"][1]["hourly_gain"] is None


@pytest.mark.parametrize(("bound", "rival", "kept"), [(5, 4, 2), (4, 4, 2), (2, 2, 4), (None, 4, 2)])
def test_a_pod_whose_node_is_certain_keeps_only_the_features_that_its_reasons_need(bound, rival, kept):
    names = [f"n{cores}" for cores in range(1, 6)]
    running = [pod(f"old-{name}", on=name, cpu=int(name[1])) for name in names]
    rig = Rig(*map(node, names), *running, mode=Mode.SHADOW if bound else Mode.ACTIVE)
    rig.placer.network = lambda rows: rows[:, rig.placer.features.index("cpu_packed")]
    if bound:
        rig.prioritize(pod("p", cpu=1))
        rig.put(pod("p", cpu=1, on=f"n{bound}"))
    else:
        rig.filter(pod("p", cpu=1))
    found = rig.explain("p")
    assert [each["node"] for each in found["candidates"]] == names[::-1]
    assert found["reasons"][0]["lead"] == pytest.approx(2 * (5 - rival) / 8**2)
    features = rig.cache.decisions.find("default", "p").shortlist.features
    assert (len(features), features.base) == (kept, None)


def test_a_bound_node_that_was_not_shortlisted_is_shown_too():
    rig = cluster(mode=Mode.SHADOW)
    rig.prioritize(pod("p"))
    assert "not seen yet" in shown(rig, "p")
    rig.put(pod("p", on="hot"))
    last = rig.explain("p")["candidates"][-1]
    assert (last["node"], last["score"], last["hot"], last["pods"]) == ("hot", 0, True, 0)
    assert "hot was hot" in shown(rig, "p")


def test_a_fallback_and_an_opt_out_are_named():
    rig = cluster()
    rig.prioritize(opted_out(pod("shy")))
    rig.prioritize(pod("huge", cpu=100))
    rig.placer.network = lambda rows: np.full(len(rows), np.nan)
    rig.filter(pod("p"))
    rig.put(pod("huge", cpu=100, on="empty"))
    assert "opted out" in shown(rig, "shy")
    assert (rig.explain("huge")["fallback"], rig.explain("huge")["bound"]) == ("no_fit", "empty")
    assert "model: the network failed" in shown(rig, "p")


def test_the_log_keeps_only_the_latest_pods_and_the_last_attempt_of_each():
    rig = cluster(decision_log_size=2)
    for name, offer in (("x", ["full"]), ("y", ["full"]), ("x", ["empty"]), ("z", ["full"])):
        rig.filter(pod(name), offer)
    assert rig.explain("x")["choice"] == "empty"
    started = f"since this extender started at {rig.cache.decisions.began:%Y-%m-%d %H:%M:%S} UTC"
    assert rig.explain("y") == {
        "Error": f"no decision for default/y; the log holds 2 of at most 2 pods, {started}"
    }


def test_a_later_pod_of_the_same_name_does_not_change_an_explanation():
    rig = cluster()
    rig.filter(pod("p", uid="first"))
    rig.put(pod("p", uid="second", on="hot"))
    assert rig.explain("p")["bound"] is None


def test_names_stay_text_and_nothing_private_is_kept():
    rig, item = Rig(node("[bold]a\x1b[2J"), node("b", cpu=4)), pod("p")
    item["metadata"]["annotations"] = {"note": "hunter2"}
    item["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    rig.filter(item)
    assert "[bold]a?[2J" in shown(rig, "p")
    assert "hunter2" not in repr(rig.cache.decisions.find("default", "p"))


def test_each_stage_of_a_call_is_timed():
    rig = cluster()
    rig.filter(pod("p"))
    for stage in ("decode", "prepare", "rank", "record"):
        assert rig.metric("stage_duration_seconds_count", stage=stage) == 1
