"""Faults that a real API server cannot be made to show on cue, played from a script."""

import json

import pytest

from podberth_scheduler.kube import informer as informer_module
from podberth_scheduler.kube.api import ApiError
from podberth_scheduler.kube.informer import Informer
from podberth_scheduler.kube.resources import PODS
from tests.scheduler.rig import Rig, node, pod


class Script:
    """Answers each request with the next entry: a page, a watch's events, or an error."""

    def __init__(self, *entries):
        self.entries = list(entries)
        self.queries = []
        self.pauses = []

    def _next(self, query):
        self.queries.append(query)
        if isinstance(entry := self.entries.pop(0), Exception):
            raise entry
        return entry

    def get(self, path, query):
        return json.dumps(self._next(query)).encode()

    def lines(self, path, query, *, silence, gather):
        return (line if isinstance(line, bytes) else json.dumps(line).encode() for line in self._next(query))

    def is_set(self):
        return not self.entries

    def wait(self, seconds):
        self.pauses.append(seconds)


def page(*items, more=""):
    return {"metadata": {"resourceVersion": "1", "continue": more}, "items": items}


def event(kind, item, version="2"):
    return {
        "type": kind,
        "object": item | {"metadata": item.get("metadata", {}) | {"resourceVersion": version}},
    }


GONE = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old resource version"}}


def play(*entries):
    rig, script = Rig(node("a")), Script(*entries)
    informer = Informer(script, PODS, rig.cache.pod_store, rig.runtime.counters)
    informer.run(script)
    return rig, script, informer


def busy(name, cpu=1, **fields):
    return pod(name, on="a", cpu=cpu, **fields)


def test_a_list_is_read_page_by_page_and_then_watched_from_its_version():
    rig, script, informer = play(page(busy("x"), more="next"), page(busy("y")), [event("ADDED", busy("z"))])
    assert rig.view("a").requested.cpu == 3000
    assert (script.queries[1]["continue"], script.queries[2]["resourceVersion"]) == ("next", "1")
    assert informer.synced


def test_half_a_list_is_not_synced():
    _, _, informer = play(page(busy("x"), more="next"), ApiError("expired", status=410))
    assert not informer.synced


def test_a_broken_watch_resumes_from_the_last_bookmark_with_no_new_list():
    rig, script, _ = play(page(busy("x")), [event("BOOKMARK", {}, "7")], ApiError("timed out"), [])
    assert [query["resourceVersion"] for query in script.queries[1:]] == ["1", "7", "7"]
    assert rig.metric("api_errors_total", resource="pods") == 1


@pytest.mark.parametrize("fault", [[GONE], ApiError("gone", status=410), [b'{"type": "DELE']])
def test_the_room_of_a_pod_whose_delete_was_lost_is_free_after_the_relist(fault):
    rig, _, _ = play(page(busy("x"), busy("y", cpu=2)), fault, page(busy("y", cpu=2)), [])
    assert rig.view("a").requested.cpu == 2000


def test_a_name_reused_while_the_watch_was_down_counts_once():
    rig, _, _ = play(page(busy("x", uid="old")), [GONE], page(busy("x", cpu=2, uid="new")), [])
    assert (rig.view("a").requested.cpu, list(rig.cache.bound)) == (2000, ["new"])


def test_a_deleted_pod_frees_its_room():
    rig, _, _ = play(page(busy("x")), [event("DELETED", busy("x"))])
    assert rig.view("a").pods == 0


@pytest.mark.parametrize("garbled", [busy("bad", cpu="lots"), busy("bad", containers="main")])
def test_a_garbled_object_affects_only_itself(garbled):
    rig, _, _ = play(
        page(busy("x"), garbled, busy("y")), [event("MODIFIED", garbled), event("ADDED", busy("z"))]
    )
    assert rig.view("a").requested.cpu == 3000
    assert rig.metric("unreadable_objects_total", resource="pods") == 2


def test_failures_back_off_and_retry_after_is_obeyed():
    _, script, _ = play(ApiError("slow down", status=429, retry_after=9), *[ApiError("refused")] * 9)
    assert script.pauses[0] == 9
    assert script.pauses[1] < 1 < script.pauses[-1] <= 15


def test_an_informer_that_has_long_heard_nothing_is_not_synced(monkeypatch):
    _, _, informer = play(page(), [])
    assert informer.synced
    monkeypatch.setattr(informer_module, "STALE_SECONDS", 0)
    assert not informer.synced


def test_a_watch_that_is_ended_for_falling_behind_resumes_at_once_and_an_empty_one_does_not():
    short = ([event("ADDED", busy(f"p{number}"), str(number))] for number in range(2, 10))
    _, script, _ = play(page(), *short, *[[]] * 5)
    assert max(script.pauses[:8]) <= 0.2 < 1 < script.pauses[-1]
