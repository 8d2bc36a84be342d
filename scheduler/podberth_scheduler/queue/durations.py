"""How long a job should run: by its hint, else by the finished Jobs of its group."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import geometric_mean

from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.queue.marks import GROUP, record_of
from podberth_scheduler.runtime.durations import seconds_of

Estimate = dict[str, float]  # seconds by card; "" stands for every other card
MAX_HINT_LENGTH = 1000


def read_hint(text: str) -> Estimate:
    """Read `2h`, or times by card such as `Tesla-T4=2h,NVIDIA-A100=40m`, or raise ValueError."""
    if len(text) > MAX_HINT_LENGTH:
        raise ValueError(f"it is longer than {MAX_HINT_LENGTH} characters")
    parts = [part.rpartition("=") for part in text.split(",")]
    hint = {card.strip(): seconds_of(duration) for card, _, duration in parts}
    if len(hint) < len(parts):  # such as 1,5h
        raise ValueError(f"{text[:40]!r} gives two durations for one card")
    return {"": max(hint.values())} | hint


def group_of(item: Job | Pod) -> tuple[str, str] | None:
    owners = item.metadata.owner_references or ()
    name = (item.metadata.labels or {}).get(GROUP) or next((f"{o.kind}/{o.name}" for o in owners), None)
    return (item.metadata.namespace, name) if name else None


def history_of(jobs: Iterable[Job]) -> dict[tuple[str, str] | None, Estimate]:
    runs: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for job in jobs:
        began, ended = job.status.start_time, job.status.completion_time
        if began and ended and (group := group_of(job)):
            for card in {"", record_of(job).card}:
                runs[group][card].append(max((ended - began).total_seconds(), 1.0))
    return {
        group: {card: geometric_mean(each) for card, each in cards.items()} for group, cards in runs.items()
    }
