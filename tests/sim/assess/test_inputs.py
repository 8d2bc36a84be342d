"""What `assess` makes of partial dumps, doubtful prices, and usage."""

import json

import pytest

from tests.sim.assess.snapshots import assess
from tests.sim.assess.weeks import CASES

NODES = f"--trace={CASES / 'prices/nodes.json'}"


def figures(*flags):
    return json.loads(assess(*flags, "--json"))


def test_memory_is_judged_at_its_own_peak():
    bills = figures(f"--trace={CASES / 'late-memory-peak'}")["bills"]
    assert (bills["podberth+repack"]["cost"], bills["podberth+repack"]["hot_nodes"]) == (
        bills["today"]["cost"],
        0,
    )


def test_a_dump_of_two_namespaces_is_named_at_the_top():
    lines = assess(f"--trace={CASES / 'two-namespaces.json'}").splitlines()
    assert lines[1].startswith("Warning: ")
    assert "only default and kube-system" in lines[1]
    assert "--all-namespaces" in lines[1]


def test_the_usage_in_a_snapshot_is_used():
    found = figures(f"--trace={CASES / 'with-metrics.json'}")
    assert found["bills"]["today"]["hot_nodes"] == 0
    assert found["causes"][0]["name"] == "requests"
    assert found["sizing"] == {"saving": None, "bills": None, "requests": []}


def test_kops_spot_nodes_have_spot_prices_and_are_kept():
    found = figures(f"--trace={CASES / 'kops-spot.json'}", f"--prices={CASES / 'kops-spot.csv'}")
    assert {pool["pool"]: pool["cost"]["today"] / pool["nodes"] for pool in found["pools"]} == pytest.approx(
        {"m6a.2xlarge": 0.346, "m5.2xlarge spot": 0.12}
    )
    assert found["pools"][1]["cost"]["podberth+repack"] > 0


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("monthly-in-hourly", "looks like that of a month"),
        ("zero", "the price of c6i.2xlarge is 0"),
        ("azure", "no row of the prices matches any node"),
        ("one-na", "one-na.csv, line 4, column hourly_price: 'N/A' is not a number"),
    ],
)
def test_a_doubtful_price_is_a_warning_at_the_top(tmp_path, name, warning):
    printed = assess(NODES, f"--prices={CASES / 'prices' / name}.csv", f"--report={tmp_path / 'page.html'}")
    assert warning in printed.partition("Podberth is")[0]
    assert 'class="warning"' in (tmp_path / "page.html").read_text().partition("Podberth is")[0]


def test_good_prices_bring_no_warning():
    assert figures(NODES, f"--prices={CASES / 'prices/clean.csv'}")["warnings"] == []
