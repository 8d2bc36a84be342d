import json

import msgspec
import numpy as np
import pytest
from typer.testing import CliRunner

from podberth_model.errors import InputError
from podberth_model.queue.chooser import Chooser
from podberth_scheduler.cli import app
from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.objects import QUEUE_RECORD
from podberth_scheduler.queue.durations import read_hint
from podberth_scheduler.queue.entries import entries_of
from podberth_scheduler.queue.marks import GROUP, QUEUE
from podberth_scheduler.queue.view import Snapshot

# As version 1 writes it.
RELEASED = '{"version":1,"uid":"%s","released":1800000000.0,"reason":"fits","card":"%s","settled":true}'


def job(uid, *, record="", minutes=None, labels=None):
    times = {"startTime": "2030-01-01T00:00:00Z", "completionTime": f"2030-01-01T00:{minutes or 0:02}:00Z"}
    status = times | {"conditions": [{"type": "Complete", "status": "True"}]} if minutes else {}
    metadata = {
        "uid": uid,
        "name": uid,
        "labels": {QUEUE: "true", **(labels or {})},
        "annotations": {QUEUE_RECORD: record},
    }
    return msgspec.convert({"metadata": metadata, "spec": {"suspend": True}, "status": status}, Job)


def entries(*jobs):
    return entries_of(Snapshot(jobs=jobs))


@pytest.mark.parametrize(
    ("text", "estimate"),
    [
        ("90", {"": 90}),
        (" 1H 30m ", {"": 5400}),
        ("1.5d", {"": 129_600}),
        ("T4=2h, A100=40m", {"": 7200, "T4": 7200, "A100": 2400}),
        ("1h,A100=40m", {"": 3600, "A100": 2400}),
    ],
)
def test_a_hint_is_read_as_people_write_it(text, estimate):
    assert read_hint(text) == estimate


@pytest.mark.parametrize(
    "text", ["soon", "0", "-1h", "nan", "1e9", "1,5h", "1h30", "5ms", "9999d", "T4=", "1" * 2000]
)
def test_a_garbled_hint_is_refused(text):
    with pytest.raises(ValueError, match=r"duration|longer"):
        read_hint(text)


def test_without_a_hint_the_groups_finished_jobs_give_the_estimate_by_card():
    group = {GROUP: "nightly"}
    done = [
        job(card, record=RELEASED % (card, card), minutes=m, labels=group)
        for card, m in (("T4", 40), ("A100", 10))
    ]
    new, stranger = entries(*done, job("new", labels=group), job("stranger"))
    assert new.estimate == pytest.approx({"": 1200, "T4": 2400, "A100": 600})
    assert stranger.estimate == {"": 3600}


@pytest.mark.parametrize(
    ("record", "waits"),
    [
        (RELEASED % ("a", ""), False),
        (RELEASED % ("the original", ""), True),
        ("{", True),
        (json.dumps([1]), True),
    ],
)
def test_only_a_jobs_own_record_says_that_it_was_released(record, waits):
    assert entries(job("a", record=record))[0].waiting is waits


@pytest.mark.parametrize(
    "network", [lambda rows: np.array([0, np.nan]), lambda rows: 1 / 0, lambda rows: np.ones(5)]
)
def test_a_failing_network_falls_back_to_the_first_choice(network):
    chooser = Chooser(network, may_wait=True)
    assert (chooser.best(np.zeros((2, 3), np.float32)), chooser.failures) == (0, 1)


def test_a_bad_limit_is_refused_by_its_flag():
    with pytest.raises(InputError, match="--ageing: 'never' is not a duration"):
        CliRunner().invoke(app, "queue --ageing=never", catch_exceptions=False)
