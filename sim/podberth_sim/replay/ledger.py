"""What a history shows at chosen moments: the nodes that were there, their heat, and the pods that moved."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.facts import REPLICATING
from podberth_model.cluster.node import HOT_CPU, HOT_MEMORY, NOWHERE
from podberth_model.compiled import Floats, Longs
from podberth_sim.replay.history import History

_REPLACED_WITHIN = 300.0  # seconds


class Stays(NamedTuple):
    """The times for which nodes were there. A node has several if it changed."""

    node: Longs
    start: Floats
    end: Floats


def stays_of(history: History) -> Stays:
    changes = history.changes[np.argsort(history.changes["node"], kind="stable")]
    node, start, there = changes["node"], changes["time"], changes["pod_slots"] > 0
    end = np.where(np.append(node[1:] == node[:-1], False), np.roll(start, -1), np.inf)
    return Stays(node[there], start[there], end[there])


def moments(history: History, start: float, end: float, count: int) -> Floats:
    """Return so many moments, evenly over the recorded part of this time."""
    edges = np.array([0, *history.gaps.ravel(), history.seconds])
    first, last = history.recorded_seconds(np.array([start, end]))
    wanted = first + (np.arange(count) + 0.5) / count * (last - first)
    times: Floats = np.interp(wanted, history.recorded_seconds(edges), edges)
    return times


def summed_at(times: Floats, start: Floats, end: Floats, amounts: Floats) -> Floats:
    """Return, for each of these rising times, the sum of the amounts that have started and not ended."""
    come, gone = (
        np.bincount(np.searchsorted(times, edges), amounts, len(times) + 1)
        for edges in (np.minimum(start, end), end)
    )
    sums: Floats = np.maximum(np.cumsum(come - gone)[:-1], 0.0)
    return sums


def cost_at(history: History, times: Floats, prices: Floats | None = None) -> Floats:
    """Return the hourly price of the nodes that were there, whether or not they were in use."""
    stays = stays_of(history)
    return summed_at(
        times, stays.start, stays.end, (history.node_prices if prices is None else prices)[stays.node]
    )


def moved_pods(history: History) -> list[tuple[int, int]]:
    """Return each replica that was replaced by its like on another node, and that one, in order of time.

    Neither a roll-out nor scaling does that, so it is taken for an eviction.
    """
    lives, alike = history.lifecycles, defaultdict(list)
    for row, pod in enumerate(history.pod_records):
        if pod.controller in REPLICATING and pod.node:
            alike[pod.owner, pod.revision, pod.pool, repr(pod.requests)].append(row)
    arrival, end, node = (lives[column].tolist() for column in ("arrival", "end", "node"))
    pairs = []
    for rows in alike.values():
        new = sorted((row for row in rows if arrival[row] > 0), key=arrival.__getitem__, reverse=True)
        for old in sorted(rows, key=end.__getitem__):
            while new and (
                arrival[new[-1]] < end[old] - _REPLACED_WITHIN or arrival[new[-1]] <= arrival[old]
            ):
                new.pop()
            if new and arrival[new[-1]] <= end[old] + _REPLACED_WITHIN and end[old] < end[new[-1]]:
                row = new.pop()
                if node[row] != node[old]:
                    pairs.append((old, row))
    return sorted(pairs, key=lambda pair: end[pair[0]])


class Heat(NamedTuple):
    """By poll."""

    times: Floats
    nodes: Floats  # that were hot
    pods_pct: Floats  # on those


def heat_of(history: History) -> Heat:
    lives, found = history.lifecycles, []
    limits = np.array([(HOT_CPU * n.room.cpu, HOT_MEMORY * n.room.memory) for n in history.node_records])
    for poll in (poll for poll in history.polls if len(poll.nodes)):
        hot = poll.nodes[np.any(poll.node_use > limits[poll.nodes], axis=1)]
        share = 0.0
        if len(hot):
            homes = lives["node"][(lives["bound"] <= poll.time) & (poll.time < lives["end"])]
            share = np.isin(homes[homes != NOWHERE], hot).sum() / max(len(homes), 1)
        found.append((poll.time, len(hot), 100 * share))
    return Heat(*np.array(found, np.float64).reshape(-1, 3).T)
