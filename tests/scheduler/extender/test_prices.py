"""Prices and refusing nodes, as the server shows and uses them."""

import time

import pytest

from podberth_model.cluster.price_list import INSTANCE_TYPE, PRICE_ANNOTATION
from podberth_scheduler.extender.refusals import REFUSING_SECONDS, Refusals
from podberth_sim.lab.controlplane.objects import timestamp
from tests.scheduler.rig import Rig, decoded, node, pod


def annotated(name, price, **fields):
    item = node(name, **fields)
    item["metadata"]["annotations"] = {PRICE_ANNOTATION: price}
    return item


@pytest.mark.parametrize("prices", [("0.1", "0.5"), ("0.5", "0.1")])
def test_of_two_like_nodes_the_cheaper_is_chosen_and_a_new_price_counts_at_once(prices):
    rig = Rig(*(annotated(name, price) for name, price in zip("ab", prices, strict=True)))
    cheaper, dearer = sorted("ab", key=dict(zip("ab", prices, strict=True)).get)
    assert rig.favourite(pod("first", cpu=1)) == cheaper
    rig.cache.forget("uid-first")
    rig.put(annotated(cheaper, "3"))
    assert rig.favourite(pod("second", cpu=1)) == dearer


def test_a_bad_annotation_affects_only_its_node_and_is_counted(tmp_path):
    (prices := tmp_path / "prices.csv").write_text("instance_type,hourly_price\nm,0.4\n")
    nodes = (
        annotated("bad", "$3", labels={INSTANCE_TYPE: "m"}),
        annotated("good", "0.2", cpu=4, memory="16Gi"),
        node("unknown", cpu=16, memory="64Gi"),
    )
    rig = Rig(*nodes, *(pod(f"on-{name}", on=name) for name in ("bad", "good", "unknown")), prices=prices)
    rig.filter(pod("p"))
    shown = {
        each["node"]: (each["hourly_price"], each["price_estimated"])
        for each in rig.explain("p")["candidates"]
    }
    assert shown == {"bad": (0.4, False), "good": (0.2, False), "unknown": (pytest.approx(0.8), True)}
    assert rig.cache.badly_priced == {"bad"}
    rig.put(annotated("bad", "3"))
    assert not rig.cache.badly_priced


def test_a_refusing_node_ranks_last_only_for_a_while():
    rig, now = Rig(node("full"), node("empty"), pod("some", on="full", cpu=4, memory="16Gi")), [time.time()]
    refusals = rig.cache.refusals = Refusals(rig.cache.lock, rig.cache.cluster, lambda: now[0])

    def failed(name, reason, age=0):
        status = {"phase": "Failed", "reason": reason, "startTime": timestamp(now[0] - age)}
        refusals.store.put(decoded(pod(name, on="full", status=status)))

    failed("evicted", "Evicted")
    failed("long-ago", "OutOfcpu", age=2 * REFUSING_SECONDS)
    assert not refusals.until
    failed("refused", "OutOfcpu")
    assert rig.favourite(pod("first")) == "empty"
    rig.cache.forget("uid-first")
    now[0] += REFUSING_SECONDS
    rig.cache.expire()
    failed("refused", "OutOfcpu")  # A relist shows it again.
    assert rig.favourite(pod("second")) == "full"


@pytest.mark.parametrize(
    "row", ["b,N/A", "b,", "b,-1", "b,inf", ",3", "b,1,later", "b,1,spot,more,cells", "a,9", "Total,3"]
)
def test_a_bad_row_of_the_price_file_affects_only_its_own_nodes_and_is_counted(tmp_path, caplog, row):
    (path := tmp_path / "prices.csv").write_text(
        f"instance_type,hourly_price,capacity_type\na,1\nc,2\n{row}\n"
    )
    prices = Rig(prices=path).cache.prices
    assert ([prices.find(kind, "ondemand") for kind in "abc"], len(prices.problems)) == ([1, None, 2], 1)
    assert "prices.csv, line 4" in caplog.text


def test_a_price_file_with_no_rows_prices_nothing(tmp_path):
    (path := tmp_path / "prices.csv").write_text("instance_type,hourly_price\n")
    assert Rig(prices=path).cache.prices.rows == {}


def test_what_is_paid_for_is_counted_beside_what_is_in_use_and_the_work():
    rig = Rig(*(node(f"n{number}") for number in range(6)), pod("p", on="n0", cpu=2, memory="8Gi"))
    found = rig.cache.cluster.summary()
    assert (found.paid_cost, found.work_cost) == pytest.approx((6 * found.hourly_cost, found.hourly_cost / 4))
