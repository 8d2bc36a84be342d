"""`podberth-sim savings`, on generated months."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podberth_model.errors import InputError
from podberth_model.recording.writer import Writer
from podberth_sim.replay.opening import history_from
from podberth_sim.replay.proof import figures_of
from podberth_sim.replay.savings import savings_since
from tests.scheduler.recorder.tape import Tape
from tests.sim.assess.snapshots import four_nodes, replica, saved, two_apps
from tests.sim.builders import invoke
from tests.sim.replay.months import DAY, USUAL, After, months

TIGHTER = 0.8  # The nodes' fill that saves about a fifth.
MIXES = {
    "memory": USUAL | {"web": 10, "cache": 40},
    "balanced": USUAL | {"web": 20, "api": 60, "cache": 15},
    "gpus": USUAL | {"web": 10, "api": 10, "train": 20},
    "no gpus": USUAL | {"train": 0},
}


def found_in(after, days=30, **cluster):
    return savings_since(history_from("months", months(after, days=days, **cluster)[0]), days * DAY)


def savings(*flags):
    return invoke("savings", *flags)


def written(folder, lines):
    with Writer(folder) as writer:
        writer.begin_segment(lines[0], lines[1:])
    return folder


@pytest.mark.parametrize("load", [1, 0.6, 1.5])
def test_a_true_saving_is_found_within_three_points_whatever_the_load_did(load):
    true = 1 - months(After(TIGHTER, load))[1] / months(After(load=load))[1]
    found = found_in(After(TIGHTER, load))
    assert 0.17 < true < 0.23
    assert found.saved
    assert found.share == pytest.approx(true, abs=0.03)
    assert found.lowest < found.share < found.highest


def test_where_a_lagging_autoscaler_hides_the_rate_the_saving_is_understated_and_the_interval_holds_it():
    true = 1 - months(After(TIGHTER, 1.5), lag=4)[1] / months(After(load=1.5), lag=4)[1]
    found = found_in(After(TIGHTER, 1.5), lag=4)
    assert 0 < found.lowest <= found.share < true < found.highest


@pytest.mark.parametrize("cluster", [{}, {"lag": 8}, {"swing": 0}, {"fixed": 20}], ids=str)
@pytest.mark.parametrize(
    "after",
    [After(), After(load=0.5), After(load=2), *(After(replicas=mix) for mix in MIXES.values())],
    ids=["same", "halved", "doubled", *MIXES],
)
def test_a_change_of_the_work_alone_is_no_saving(after, cluster):
    figures = figures_of(found_in(after, days=14, **cluster))
    assert (figures["saved"], figures["saved_a_month"]) == (False, 0)
    assert figures["verdict"].startswith(("Nothing was saved", "No saving can be shown"))


@settings(max_examples=10)
@given(st.floats(0.45, 0.95), st.floats(0.5, 2), st.integers(0, 99))
def test_its_words_agree_with_its_figures(fill, load, seed):
    figures = figures_of(found_in(After(fill, load), days=8, seed=seed))
    (low, high), cost = figures["saving_pct_interval"], figures["hourly_cost"]
    assert low <= figures["saving_pct"] <= high
    assert figures["saving_pct"] == pytest.approx(100 * (1 - cost["after"] / cost["expected"]), abs=0.02)
    assert figures["verdict"].startswith("Podberth has saved") == figures["saved"] == (low >= 1)
    assert (figures["saved_a_month"] > 0) == figures["saved"]


def test_moves_heat_and_waiting_are_given_before_and_after():
    tape = Tape(*four_nodes(), *two_apps()).wait(3600, dict.fromkeys(("n0", "n1"), 7.5), {})
    tape.put(replica("app0", 4, "")).wait(30).bind("app0-4", "n1").drop("app0-0").wait(3570, {"n0": 1}, {})
    figures = figures_of(savings_since(history_from("tape", tape.lines), 3600))
    means = {
        name: [figures[name][side]["mean"] for side in ("before", "after")]
        for name in ("moves_a_day", "hot_pod_time_pct", "mean_wait_seconds")
    }
    assert means == {
        "moves_a_day": [0, pytest.approx(24)],
        "hot_pod_time_pct": [50, 0],
        "mean_wait_seconds": [0, 30],
    }
    assert figures["moves_a_day"]["after"]["ci95"] > 0


@pytest.mark.parametrize(
    "adopted", ["2026-01-09", "2026-01-09t01:00:00+01:00", "2026-01-09 00:00 UTC", "1767916800"]
)
def test_the_command_reads_a_recording_and_writes_a_page(tmp_path, adopted):
    trace = written(tmp_path / "in", months(After(TIGHTER), days=8)[0])
    flags = f"--trace={trace}", f"--adopted={adopted}"
    found = json.loads(savings(*flags, "--json", f"--report={tmp_path / 'page.html'}"))
    assert (found["days"], found["warnings"]) == ({"before": 8, "after": 8}, [])
    assert found["verdict"] in (tmp_path / "page.html").read_text()


def test_bad_input_is_refused_with_its_cause(tmp_path):
    trace = f"--trace={Tape(*four_nodes(), *two_apps()).wait(7200).save(tmp_path / 'in')}"
    for flags, cause in (
        ([trace, "--adopted=last week"], "not a time"),
        ([trace, "--adopted=2026-02-01"], "runs from 2026-01-01 00:00 to 2026-01-01 02:00"),
        ([trace, "--adopted=2026-01-01"], "on each side"),
        (
            [f"--trace={saved(tmp_path, *four_nodes(), *two_apps())}", "--adopted=2026-01-01"],
            "a snapshot has no",
        ),
        (["--adopted=2026-01-01"], "give --prometheus or --trace"),
        (["--prometheus=http://127.0.0.1:1", "--adopted=2999-01-01"], "within the last year"),
    ):
        with pytest.raises(InputError, match=cause):
            savings(*flags)


def test_a_replay_of_podberths_own_work_compares_with_the_time_before(tmp_path):
    tape = Tape(*four_nodes(), *two_apps(scheduler="default-scheduler")).wait(1200)
    for number in range(4):
        tape.run(replica(f"app{number % 2}", 4 + number, "", scheduler="podberth"), f"n{number // 2}")
        tape.drop(f"app{number % 2}-{number}")
    flags = [
        "evaluate",
        "replay",
        f"--trace={tape.wait(1200).save(tmp_path)}",
        "--policy=podberth",
        "--workers=1",
    ]
    printed = " ".join(invoke(*flags).split())
    assert "Podberth placed 4 of these pods" in printed
    assert (
        "cost 4.00 an hour before its first pod, 2.00 on average since, and 2.00 at the end (-50%)" in printed
    )
    assert "would not have helped" not in printed
