"""`podberth-sim bench` at a small size. It checks what was counted, and nothing about speed."""

import json

import msgspec
import pytest
from typer.testing import CliRunner

from podberth_model.errors import InputError
from podberth_sim.cli import app
from podberth_sim.lab.bench import assess, latency, memory, queue, repack, soak, tables, throughput
from tests.released.surface import keys


def test_both_schedulers_bind_every_pod_and_only_one_of_them_asks_the_network(monkeypatch, lost):
    monkeypatch.setattr(throughput, "FROZEN_PODS", 2)
    found = throughput.measure(sizes=[10], pods=10, rounds=1, percentages=[0])
    assert [(each.stock[0].by_network, each.podberth[0].by_network) for each in found.comparisons] == [
        (0, 10)
    ] * 2
    assert [table.row_count for table in tables.of_throughput(found)] == [2, 1]
    assert lost("bench-throughput", keys(msgspec.to_builtins(found), "")) == []


def test_a_ratio_is_the_median_of_the_rounds_with_their_range():
    stock, ours, nothing = (
        [throughput.Run(rate, 0.0, 0) for rate in rates] for rates in ((10, 20, 10), (9, 10, 8), (10, 10, 20))
    )
    compared = throughput.Comparison(10, "plain", 10, 0, stock, ours, nothing)
    table, _ = tables.of_throughput(throughput.Throughput([compared], 2.0))
    assert [cell.plain for column in table.columns[5:7] for cell in column.cells] == [
        "0.80 (0.50 to 0.90)",
        "0.90 (0.40 to 1.00)",
    ]


def test_each_call_is_timed_on_both_servers_and_during_a_relist(monkeypatch, lost):
    monkeypatch.setattr(latency, "_LOG_SIZE", 100)
    monkeypatch.setattr(latency, "_ROUND", 5)
    [size] = latency.measure(nodes=20, offered=20, calls=4)
    assert [times.calls for times in (*size.calls.values(), *size.do_nothing.values())] == [4] * 12
    assert [table.row_count for table in tables.of_latency([size])] == [6, 2, 1]
    assert lost("bench-latency", keys(msgspec.to_builtins(size), "")) == []


def test_a_short_soak_leaves_no_pod_and_no_ledger_entry(lost):
    result = CliRunner().invoke(app, ["bench", "soak", "--lifetimes", "2000", "--json"])
    found = json.loads(result.stdout)["soak"]
    assert (found["ledger_entries_left"], found["pods_left"]) == (0, 0)
    assert found["by_network"] > 1000
    assert lost("bench-soak", found) == []
    assert [
        table.row_count for table in tables.of_soak(msgspec.convert(found, soak.Soak, str_keys=True))
    ] == [10, 1]


def test_an_assessment_is_measured(monkeypatch):
    monkeypatch.setattr(assess, "AUTOSCALERS", ("karpenter",))
    [found] = json.loads(CliRunner().invoke(app, ["bench", "assess", "--nodes=10", "--json"]).stdout)[
        "assess"
    ]
    assert (found["pods"], found["autoscaler"]) == (300, "karpenter")
    assert 100 < found["mebibytes"] < 8000


def test_more_pods_than_the_nodes_can_hold_are_refused():
    with pytest.raises(InputError, match="may not fit 10 nodes"):
        CliRunner().invoke(app, ["bench", "--nodes", "10"], catch_exceptions=False)


def test_a_plan_is_timed_and_its_cost_lies_between_the_start_and_the_solvers():
    plans = repack.measure(sizes=[10], clusters=1)
    ([speed], [gap]) = plans.speeds, plans.gaps
    assert 0 < speed.moves < speed.pods == 300
    assert gap.optimum - 1e-6 <= gap.planned < gap.before
    assert [table.row_count for table in tables.of_plans(plans)] == [1, 1]


def test_the_queue_releases_every_job_that_fits_and_no_other():
    found = queue.measure(nodes=10, jobs=10)
    assert found.released == 6
    assert [table.row_count for table in tables.of_queue([found])] == [1]


def test_each_command_is_weighed_after_it_has_read_the_cluster(monkeypatch):
    monkeypatch.setattr(
        memory, "_COMMANDS", {name: memory._COMMANDS[name] for name in ("record", "dispatch")}
    )
    found = memory.measure(10)
    assert [20 < size < 2000 for size in found.mebibytes.values()] == [True, True]
    assert [table.row_count for table in tables.of_memory([found])] == [1]
