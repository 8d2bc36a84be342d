"""The repacker's flags, its back-off, and how it follows a move."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime

import pytest

from podberth_model.cluster.facts import Pod, Room
from podberth_model.errors import InputError
from podberth_model.plan.draft import Purpose
from podberth_model.plan.plan import Move
from podberth_scheduler.kube.planned import RELEASED
from podberth_scheduler.kube.workloads import Workload
from podberth_scheduler.repack.backoff import STOP_SECONDS, Backoff
from podberth_scheduler.repack.extender import ExtenderClient, Unavailable
from podberth_scheduler.repack.heat import Heat
from podberth_scheduler.repack.settings import Settings
from podberth_scheduler.repack.under_way import Begun, Owners, Result, UnderWay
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


def of(workload, number=0):
    return Pod(0, number, f"uid-{workload}-{number}", Room(), owner=workload)


def test_a_workload_rests_for_longer_after_each_failure_until_it_is_held_and_a_success_ends_that():
    backoff = Backoff()
    for now, seconds, held in ((0, 15, False), (100, 60, False), (200, 240, True)):
        backoff.note(of("web"), Result.ELSEWHERE, now, evicted=False)
        assert [backoff.resting(now + late) for late in (seconds - 1, seconds)] == [{"web"}, set()]
        assert ("web" in backoff.held(now)) == held
    backoff.note(of("web"), Result.AS_PLANNED, 300, evicted=True)
    assert (backoff.resting(300), backoff.held(300), backoff.stopped_until) == (set(), {}, 0)


def test_a_refused_eviction_pauses_that_pod_alone():
    backoff = Backoff()
    backoff.note(of("web"), Result.REFUSED, 0, evicted=False)
    assert (backoff.resting(1), backoff.held(1), backoff.stopped_until) == ({"uid-web-0"}, {}, 0)


def test_replacements_that_fail_together_stop_the_repacker_once_and_the_next_for_twice_as_long():
    backoff = Backoff()
    for workload in "abc":
        backoff.note(of(workload), Result.NOT_READY, 0, evicted=True)
    assert backoff.stopped_until == STOP_SECONDS
    backoff.note(of("d"), Result.NOT_READY, 1000, evicted=True)
    assert backoff.stopped_until == 1000 + 2 * STOP_SECONDS


def test_a_pod_that_was_put_back_stops_the_repacker_only_as_the_second_in_a_row():
    backoff = Backoff()
    for workload, result in zip("abc", (Result.NOT_READY, Result.AS_PLANNED, Result.NOT_READY), strict=True):
        backoff.note(of(workload), result, 0, evicted=False)
    assert (set(backoff.held(1)), backoff.stopped_until) == ({"a", "c"}, 0)
    backoff.note(of("d"), Result.NOT_READY, 0, evicted=False)
    assert backoff.stopped_until == STOP_SECONDS


def results(*pods, now=0, evicted=True):
    """`web-0` moves to `a`, and `web-1` to `b`. Unless they were evicted, both are released."""
    moves = [
        Begun(
            Move(of("web", n), to, Purpose.EMPTY, "old"),
            decoded(replica(f"web-{n}", "old")),
            Owners(),
            0,
            100,
            evicted,
        )
        for n, to in enumerate("ab")
    ]
    for each in moves:
        each.seen_released = not evicted
    under_way = UnderWay(moves, ["uid-web-0", "uid-web-1", "uid-web-2"])
    released = (
        [] if evicted else [replica(f"web-{n}", "old", labels={RELEASED: "1"}, owner=None) for n in (0, 1)]
    )
    found = {item["metadata"]["uid"]: decoded(item) for item in (replica("web-2", "a"), *released, *pods)}
    under_way.match(found, now)
    endings = {each.move.target: each.ending(found.get(each.move.pod.uid), Owners(), now) for each in moves}
    return {target: ending.result for target, ending in endings.items() if ending}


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


def test_a_released_pods_move_ends_as_soon_as_its_replacement_cannot_serve_as_planned():
    def ended(*pods, now=0):
        return results(replica("web-8", "b", status={}), *pods, now=now, evicted=False)

    untried = replica("web-9", None, status={})
    assert ended() == ended(untried) == ended(replica("web-9", "a", status={}), now=99) == {}
    assert ended(now=30) == {"a": Result.NOT_ADMITTED}
    assert ended(untried, now=30) == ended(replica("web-9", None)) == {"a": Result.ELSEWHERE}
    assert ended(replica("web-9", "c", status={})) == {"a": Result.ELSEWHERE}
    assert ended(replica("web-0", "old")) == {"a": Result.CALLED_OFF}
    assert ended(replica("web-9", "a", status={}), now=100) == dict.fromkeys("ab", Result.NOT_READY)


def test_a_watch_that_does_not_show_the_release_yet_calls_nothing_off():
    old = decoded(replica("web-0", "old"))
    assert (
        Begun(Move(of("web"), "a", Purpose.EMPTY, "old"), old, Owners(), 0, 100).ending(old, Owners(), 1)
        is None
    )


def test_nothing_is_waited_for_once_an_evicted_pods_workload_is_gone():
    owners, old = Owners(Workload()), decoded(replica("web-0", "old"))
    begun = Begun(Move(of("web"), "a", Purpose.EMPTY, "old"), old, owners, 0, 100, evicted=True)
    assert (begun.ending(None, owners, 1), begun.ending(None, Owners(), 1).result) == (
        None,
        Result.CALLED_OFF,
    )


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
