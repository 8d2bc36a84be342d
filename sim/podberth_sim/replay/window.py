"""Turns a window of a recording's history into an episode."""

import math
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from podberth_model.cluster.node import NOWHERE, UNSET_CPU, UNSET_MEMORY, PodRow
from podberth_model.compiled import Floats, Ints, Singles, Table
from podberth_sim.placement.episode import (
    WAIT,
    Episode,
    Event,
    Kind,
    Lifecycle,
    RecordedUsage,
    Samples,
    cluster_shares,
    events_until,
    set_scored,
)
from podberth_sim.replay.history import History, Poll, thinned

CHECK_SECONDS = 300.0
FEWEST_CHECKS, MOST_CHECKS = 60, 2100


@dataclass(frozen=True, kw_only=True)
class Window:
    start: float = 0.0
    scored_from: float = 0.0
    end: float
    afresh: bool = False  # the policy also places the pods that were running at the start
    checked: bool = True  # by the scale-down rule, and for stranded GPUs
    most_polls: int = 2**31
    nodes: NDArray[np.bool_] | None = None  # only these nodes, and the pods that were really on them


def episode_of(history: History, window: Window) -> Episode:
    start, end = window.start, window.end
    on = np.ones(len(history.node_names), np.bool_) if window.nodes is None else window.nodes
    node_of = _renumbered(on)
    changes = history.changes[on[history.changes["node"]] & (history.changes["time"] <= end)]
    changes["node"] = node_of[changes["node"]]
    # Of the changes before the start, only each node's last matters.
    early = np.flatnonzero(changes["time"] <= start)[::-1]
    latest = np.sort(early[np.unique(changes["node"][early], return_index=True)[1]])
    changes = changes[np.append(latest, np.arange(len(early), len(changes)))]

    lifecycles = history.lifecycles
    # A pod that was never bound goes with an arbitrary node, so that a sample of nodes gets its share.
    home = np.where(lifecycles["node"] == NOWHERE, np.arange(len(lifecycles)) % len(on), lifecycles["node"])
    lives = lifecycles["end"] > np.maximum(
        np.where(lifecycles["pinned"], lifecycles["bound"], lifecycles["arrival"]), start
    )
    taken = on[home] & lives & (lifecycles["arrival"] <= end)
    pods, lifecycles = history.pods[taken], lifecycles[taken]
    lifecycles["node"] = np.where(lifecycles["node"] == NOWHERE, NOWHERE, node_of[lifecycles["node"]])
    pods["owner"] = np.unique(pods["owner"], return_inverse=True)[1]

    first = max(bisect_right(history.polls, start, key=_time) - 1, 0)
    polls = history.polls[first : bisect_right(history.polls, end, key=_time)]
    polls = thinned(polls, max(math.ceil(len(polls) / window.most_polls), 1))
    pod_samples = _samples([(poll.pods, poll.pod_use) for poll in polls], _renumbered(taken))
    node_samples = _samples([(poll.nodes, poll.node_use) for poll in polls], node_of)
    largest = np.zeros((np.count_nonzero(on), 2))
    np.maximum.at(largest, changes["node"], np.stack([changes["cpu"], changes["gpus"]], axis=1))
    lifecycles["size"] = cluster_shares(pods, cpu=largest[:, 0].sum(), gpus=largest[:, 1].sum())
    return Episode(
        nodes=history.nodes[on],
        pods=pods,
        lifecycles=lifecycles,
        events=_events(history, window, changes["time"], lifecycles, np.array([poll.time for poll in polls])),
        refusal=WAIT,
        scored_from=window.scored_from,
        end=end,
        usage=RecordedUsage(node_samples, pod_samples, _first_use(pods, pod_samples), history.limit_ratio),
        node_sizes=history.node_sizes[on],
        node_prices=history.node_prices[on],
        room=history.room[on],
        changes=changes,
        pools=history.pools,
        domains=history.domains[:, on],
        profiles=history.profiles,
        shuffled=True,
    )


def _time(poll: Poll) -> float:
    return poll.time


def _renumbered(kept: NDArray[np.bool_]) -> Ints:
    return np.where(kept, np.cumsum(kept) - 1, NOWHERE).astype(np.int32)


def _samples(polls: list[tuple[Ints, Singles]], row_of: Ints) -> Samples:
    # Filled in place: on a long recording these are the largest arrays.
    most = sum(len(rows) for rows, _ in polls)
    start = np.zeros(len(polls) + 1, np.int32)
    rows = np.empty(most, np.int32)
    use = np.empty((most, 2), np.float32)
    count = 0
    for place, (old_rows, old_use) in enumerate(polls, 1):
        new_rows = row_of.take(old_rows)
        kept = np.flatnonzero(new_rows >= 0)
        rows[count : count + len(kept)] = new_rows[kept]
        use[count : count + len(kept)] = old_use.take(kept, 0)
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
    history: History, window: Window, changes: Floats, lifecycles: Table[Lifecycle], polls: Floats
) -> Table[Event]:
    never, start = np.inf, np.array([window.start])
    placed = lifecycles["pinned"] | (lifecycles["bound"] <= window.start)
    bound = np.where(lifecycles["bound"] < lifecycles["end"], lifecycles["bound"], never)
    times = {
        Kind.END: lifecycles["end"],
        Kind.NODE: changes,
        Kind.PIN: np.where(placed, bound, never),
        Kind.POLL: polls,
        Kind.ARRIVE: np.where(placed, never, lifecycles["arrival"]),
        Kind.BIND: np.where(placed, never, bound),
        Kind.CHECK: _check_times(history, window),
    }
    if window.afresh:
        # The first poll shows the policy what the running pods use before it places them.
        times |= {Kind.FIRST_POLL: polls[:1][polls[:1] <= start], Kind.EVICT: start, Kind.RETRY: start}
    events = events_until({kind: np.maximum(at, window.start) for kind, at in times.items()}, window.end)
    scored = history.recorded_seconds(np.maximum(events["time"], window.scored_from))
    set_scored(events, scored - scored[0])
    return events
