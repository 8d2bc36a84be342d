"""A script: the events of a part of a history, in the order that the engine plays them."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from podberth_model.compiled import Floats, Ints, Singles, Table, new_table
from podberth_model.placement.node import NOWHERE, PodRow
from podberth_model.placement.state import UNSET_CPU, UNSET_MEMORY
from podberth_sim.replay.history import History, Poll, Story, thinned

# Events at one instant go in this order. LIFT takes the running pods off, and RETRY places them anew.
END, NODE, PIN, FIRST_POLL, LIFT, POLL, RETRY, ARRIVE, BIND, CHECK = range(10)
CHECK_SECONDS = 300.0
FEWEST_CHECKS, MOST_CHECKS = 60, 2100


class Event:
    time: float
    scored: float  # the seconds that count, up to this event
    kind: int
    subject: int  # a pod, a node change, a poll or a check


class Samples(NamedTuple):
    start: Ints  # by poll
    rows: Ints
    use: Singles


@dataclass(frozen=True, kw_only=True)
class Window:
    start: float = 0.0
    scored_from: float = 0.0
    end: float
    afresh: bool = False  # the policy also places the pods that were running at the start
    checked: bool = True  # by the scale-down rule, and for stranded GPUs
    most_polls: int = 2**31
    nodes: NDArray[np.bool_] | None = None  # only these nodes, and the pods that were really on them


@dataclass(frozen=True, kw_only=True)
class Script:
    history: History
    events: Table[Event]
    checks: Floats  # their times
    node_rows: Ints  # the history's row of each node here
    changes: NDArray[np.void]
    pods: Table[PodRow]
    stories: Table[Story]
    first_use: Singles  # what each pod is taken to use until its first sample
    node_samples: Samples
    pod_samples: Samples


def script_of(history: History, window: Window) -> Script:
    start, end = window.start, window.end
    on = np.ones(len(history.node_names), np.bool_) if window.nodes is None else window.nodes
    node_of = _renumbered(on)
    changes = history.changes[on[history.changes["node"]] & (history.changes["time"] <= end)]
    changes["node"] = node_of[changes["node"]]
    # Of the changes before the start, only each node's last matters.
    early = np.flatnonzero(changes["time"] <= start)[::-1]
    latest = np.sort(early[np.unique(changes["node"][early], return_index=True)[1]])
    changes = np.concatenate([changes[latest], changes[len(early) :]])

    stories = history.stories
    # A pod that was never bound goes with an arbitrary node, so that a sample of nodes gets its share.
    home = np.where(stories["node"] == NOWHERE, np.arange(len(stories)) % len(on), stories["node"])
    lives = stories["end"] > np.maximum(
        np.where(stories["pinned"], stories["bound"], stories["arrival"]), start
    )
    taken = on[home] & lives & (stories["arrival"] <= end)
    pods, stories = history.pods[taken], stories[taken]
    stories["node"] = np.where(stories["node"] == NOWHERE, NOWHERE, node_of[stories["node"]])
    pods["owner"] = np.unique(pods["owner"], return_inverse=True)[1]

    first = max(bisect_right(history.polls, start, key=_time) - 1, 0)
    polls = history.polls[first : bisect_right(history.polls, end, key=_time)]
    polls = thinned(polls, max(math.ceil(len(polls) / window.most_polls), 1))
    pod_samples = _samples([(poll.pods, poll.pod_use) for poll in polls], _renumbered(taken))
    checks = _check_times(history, window)
    return Script(
        history=history,
        events=_events(history, window, changes["time"], stories, np.array([p.time for p in polls]), checks),
        checks=checks,
        node_rows=np.flatnonzero(on).astype(np.int32),
        changes=changes,
        pods=pods,
        stories=stories,
        first_use=_first_use(pods, pod_samples),
        node_samples=_samples([(poll.nodes, poll.node_use) for poll in polls], node_of),
        pod_samples=pod_samples,
    )


def _time(poll: Poll) -> float:
    return poll.time


def _renumbered(kept: NDArray[np.bool_]) -> Ints:
    return np.where(kept, np.cumsum(kept) - 1, NOWHERE).astype(np.int32)


def _samples(polls: list[tuple[Ints, Singles]], row_of: Ints) -> Samples:
    # Filled in place: on a long recording these are the largest arrays.
    most = sum(len(rows) for rows, _ in polls)
    start, rows, use = (
        np.zeros(len(polls) + 1, np.int32),
        np.empty(most, np.int32),
        np.empty((most, 2), np.float32),
    )
    count = 0
    for place, (old_rows, old_use) in enumerate(polls, 1):
        new_rows = row_of.take(old_rows)
        kept = np.flatnonzero(new_rows >= 0)
        rows[count : count + len(kept)], use[count : count + len(kept)] = (
            new_rows[kept],
            old_use.take(kept, 0),
        )
        start[place] = count = count + len(kept)
    return Samples(start, rows[:count], use[:count])


def _first_use(pods: Table[PodRow], samples: Samples) -> Singles:
    requests = np.stack([pods["cpu"], pods["memory"]], axis=1)
    use: Singles = np.where(requests > 0, requests, [UNSET_CPU, UNSET_MEMORY]).astype(np.float32)
    for start, end in zip(samples.start[-2::-1], samples.start[:0:-1], strict=True):
        use[samples.rows[start:end]] = samples.use[start:end]
    return use


def _check_times(history: History, window: Window) -> Floats:
    span = window.end - window.scored_from
    count = min(max(math.ceil(span / CHECK_SECONDS), FEWEST_CHECKS), MOST_CHECKS)
    return np.linspace(
        window.scored_from, window.end, count + 1 if window.checked and not history.snapshot else 2
    )


def _events(
    history: History, window: Window, changes: Floats, stories: Table[Story], polls: Floats, checks: Floats
) -> Table[Event]:
    never, start = np.inf, np.array([window.start])
    placed = stories["pinned"] | (stories["bound"] <= window.start)
    bound = np.where(stories["bound"] < stories["end"], stories["bound"], never)
    times = {
        END: stories["end"],
        NODE: changes,
        PIN: np.where(placed, bound, never),
        POLL: polls,
        ARRIVE: np.where(placed, never, stories["arrival"]),
        BIND: np.where(placed, never, bound),
        CHECK: checks,
    }
    if window.afresh:
        # The first poll shows the policy what the running pods use before it places them.
        times |= {FIRST_POLL: polls[:1][polls[:1] <= start], LIFT: start, RETRY: start}
    time = np.maximum(np.concatenate(list(times.values())), window.start)
    kind = np.repeat(list(times), [len(column) for column in times.values()])
    subject = np.concatenate([np.arange(len(column)) for column in times.values()])
    order = np.lexsort((subject, kind, time))[: np.count_nonzero(time <= window.end)]
    events = new_table(Event, len(order))
    events["time"], events["kind"], events["subject"] = time[order], kind[order], subject[order]
    events["scored"] = history.recorded_seconds(np.maximum(time[order], window.scored_from))
    events["scored"] -= events["scored"][0]
    return events
