"""The repacker's flags, its back-off, and how it follows a move."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime

import pytest

from podberth_model.cluster.facts import Pod, Room
from podberth_model.errors import InputError
from podberth_model.plan.draft import Purpose
from podberth_model.plan.plan import Move
from podberth_scheduler.repack.backoff import STOP_SECONDS, Backoff
from podberth_scheduler.repack.evictions import Eviction, Result, UnderWay
from podberth_scheduler.repack.extender import ExtenderClient, Unavailable
from podberth_scheduler.repack.heat import Heat
from podberth_scheduler.repack.settings import Settings
from podberth_scheduler.repack.window import read_windows
from podberth_sim.lab.controlplane.objects import timestamp
from tests.scheduler.repack.clusters import Cluster, node, replica
from tests.scheduler.rig import decoded


@pytest.mark.parametrize(
    ("window", "day", "hour", "holds"),
    [
        ("", 3, 12, True),
        ("22:00-06:00", 3, 23, True),
        ("22:00-06:00", 3, 6, False),
        ("Mon-Fri 22:00-06:00", 6, 5, True),  # Friday's night ends on Saturday.
        ("Mon-Fri 22:00-06:00", 6, 23, False),
        ("Mon-Fri 22:00-06:00", 1, 5, False),
        ("SAT - mon 0:00 - 24:00", 1, 23, True),
        ("Tue 09:00-10:00, Sun 23:00-01:00", 1, 0, True),
    ],
)
def test_a_window_holds_at_its_times(window, day, hour, holds):
    now = datetime(2024, 1, day, hour, tzinfo=UTC).timestamp()  # The first was a Monday.
    assert any(each.holds(now) for each in read_windows(window)) == holds


@pytest.mark.parametrize(
    "flags",
    [
        {"window": "nights"},
        {"window": "22:00-24:30"},
        {"patience": "soon"},
        {"patience": "-5m"},
        {"patience": ""},
        {"move_timeout": "0s"},
        {"extender_url": "localhost:8888"},
    ],
)
def test_a_bad_flag_is_refused_by_name(flags):
    with pytest.raises(InputError, match=next(iter(flags)).replace("_", "-")):
        Settings(**flags)


def test_patience_may_be_nothing():
    assert [Settings(patience=text).patience_seconds for text in ("0s", "0", "1h30m", "90")] == [
        0,
        0,
        5400,
        90,
    ]


def test_a_workload_is_held_for_longer_after_each_failure_and_a_success_ends_that():
    backoff = Backoff()
    backoff.note("web", Result.ELSEWHERE, 0)
    assert ["web" in backoff.held(now) for now in (1799, 1800)] == [True, False]
    backoff.note("web", Result.ELSEWHERE, 2000)
    assert ["web" in backoff.held(now) for now in (5599, 5600)] == [True, False]
    backoff.note("web", Result.AS_PLANNED, 3000)
    assert (backoff.held(3000), backoff.stopped_until) == ({}, 0)


def test_replacements_that_fail_together_stop_the_repacker_once_and_the_next_for_twice_as_long():
    backoff = Backoff()
    for workload in "abc":
        backoff.note(workload, Result.NOT_READY, 0)
    assert backoff.stopped_until == STOP_SECONDS
    backoff.note("d", Result.NOT_READY, 1000)
    assert backoff.stopped_until == 1000 + 2 * STOP_SECONDS


def results(*pods, now=0):
    """`web-0` was evicted to go to `a`, and `web-1` to `b`."""
    evictions = [
        Eviction(
            Move(Pod(0, n, f"uid-web-{n}", Room()), to, Purpose.EMPTY, "old"),
            decoded(replica(f"web-{n}", "old")),
            100,
        )
        for n, to in enumerate("ab")
    ]
    under_way = UnderWay(evictions, ["uid-web-0", "uid-web-1", "uid-web-2"])
    found = {item["metadata"]["uid"]: decoded(item) for item in (replica("web-2", "a"), *pods)}
    return {each.move.target: result for each, result, _ in under_way.ended(found, now)}


def test_a_move_ends_when_a_new_pod_is_ready_and_the_old_one_has_gone():
    assert results() == results(replica("other-0", "a")) == {}
    assert results(replica("web-8", "a", status={"phase": "Running"})) == {}
    assert results(replica("web-8", "a"), replica("web-0", "old")) == {}
    assert results(replica("web-8", "b")) == {"b": Result.AS_PLANNED}
    assert results(replica("web-8", "b"), replica("web-9", "c")) == {
        "b": Result.AS_PLANNED,
        "a": Result.ELSEWHERE,
    }
    assert results(replica("web-8", "b"), now=100) == {"b": Result.AS_PLANNED, "a": Result.NOT_READY}


def test_a_node_must_stay_hot_and_a_sample_from_before_a_move_does_not_count():
    cluster, heat = Cluster(node("a", 1), replica("web-0", "a")), Heat()
    cluster.measure({"web-0": 7})
    seen = cluster.planning().hot_nodes(), {"a": 100}, 100
    assert (heat.stayed_hot(*seen, 60), heat.stayed_hot(*seen, 0)) == ([], ["a"])
    heat.relieve("a", 100)
    assert heat.stayed_hot(*seen, 0) == []


class Objects:
    """Stands in for the API server's answers."""

    def __init__(self, **by_kind):
        self._by_kind = by_kind

    def read(self, path):
        found = self._by_kind.get(path.split("/")[-2])
        return next(found) if isinstance(found, Iterator) else found


def lease(step):
    """A Lease whose time moves on by this much each time that it is read."""
    return (
        {"spec": {"holderIdentity": "podberth-abc_1234", "renewTime": timestamp(read * step)}}
        for read in itertools.count()
    )


def test_the_extender_is_that_of_the_schedulers_leader():
    def url(objects, **flags):
        return ExtenderClient(objects, Settings(**flags)).url()

    assert url(Objects()) == url(Objects(leases=lease(1))) == "http://127.0.0.1:8888"
    assert url(Objects(leases=lease(1), pods={"status": {"podIP": "127.0.0.2"}})) == "http://127.0.0.2:9090"
    assert url(Objects(leases=lease(1), pods={"status": {"podIP": "::1"}})) == "http://[::1]:9090"
    assert url(Objects(leases=lease(1)), extender_url="http://127.0.0.1:1") == "http://127.0.0.1:1"
    with pytest.raises(Unavailable, match="no scheduler holds"):
        url(Objects(leases=lease(0)), extender_url="http://127.0.0.1:1")
