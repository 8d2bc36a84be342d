"""Plays the last days of a history again beside its autoscaler, with and without Podberth."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as changed

from podberth_model.cluster.facts import Node, Pod
from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.offers import kind_name, kind_of
from podberth_model.compiled import Floats, Longs
from podberth_sim.assess.bills import FREE, REPACKED, TODAY, Bill
from podberth_sim.assess.present import CPU, MEMORY, SLOTS, Present
from podberth_sim.assess.sizing import Suggestion
from podberth_sim.assess.staging import Cast, Stage, StagedEpisode, repacked, stage_of, staged
from podberth_sim.placement.episode import set_scored
from podberth_sim.placement.policies import parse_policy
from podberth_sim.placement.scenarios.bill import CHECK_SECONDS
from podberth_sim.placement.world import Total, World, percent
from podberth_sim.progress import counting
from podberth_sim.replay.cluster import mean_use
from podberth_sim.replay.history import History, thinned
from podberth_sim.replay.ledger import cost_at, heat_of, moments, moved_pods, stays_of
from podberth_sim.workloads.lists import TICK_SECONDS, Usage
from podberth_sim.workloads.timelines import DAY
from podberth_sim.workloads.traced import WEEK

SHORTEST = DAY - TICK_SECONDS  # An import of one day is up to a scrape short.
POD_DAYS = 25_000  # A larger cluster is played for fewer days, since each plan takes longer.
UNSCORED = 0.2  # of the time, up to a day, in which both settle
MOST_WAITING = 1.0  # percent of pod time. With more, the model lacks something that the real cluster had.
_MOST_SAMPLES = 10_000_000


class Week(NamedTuple):
    days: float
    bills: dict[str, Bill]
    days_in: Floats
    costs: dict[str, Floats]  # for an hour, at those times


def has_days(history: History) -> bool:
    return not history.snapshot and history.recorded_seconds(np.array([history.seconds]))[0] >= SHORTEST


def _busiest_nodes(history: History, start: float) -> tuple[list[int], set[int]]:
    """Return as many nodes of each kind as there ever were at once, and those that are there at the start."""
    stays, kinds = stays_of(history), defaultdict[object, list[int]](list)
    first = set(stays.node[(stays.start <= start) & (start < stays.end)].tolist())
    for at in np.flatnonzero(stays.end > start).tolist():
        kinds[kind_of(history.node_records[stays.node[at]])].append(at)
    rows = []
    for own in kinds.values():
        order = np.argsort(np.concatenate([stays.end[own], stays.start[own]]), kind="stable")
        most = np.repeat([-1, 1], len(own))[order].cumsum().max()
        nodes = sorted(set(stays.node[own].tolist()), key=lambda row: (row not in first, row))
        rows += nodes[: max(most, len(first.intersection(nodes)))]
    return rows, first


def _overhead(history: History) -> Floats:
    """By node: what its DaemonSet and static pods request."""
    largest: dict[tuple[int, str], tuple[int, int]] = {}
    for pod, node in zip(history.pod_records, history.lifecycles["node"].tolist(), strict=True):
        if pod.daemon and node != NOWHERE:
            largest[node, pod.owner or pod.name] = pod.requests.cpu, pod.requests.memory
    overhead = np.zeros((len(history.node_names), SLOTS + 1))
    for (node, _), (cpu, memory) in largest.items():
        overhead[node, [CPU, MEMORY, SLOTS]] += cpu, memory, 1
    return overhead


def _stage(present: Present, start: float) -> tuple[Stage, Longs]:
    """Return it, and each recorded node's row on it if it is there at the start."""
    history, today = present.history, stage_of(present)
    (rows, first), known = _busiest_nodes(history, start), present.moment.rows
    pools = {kind_name(offer.template): offer.template.pools for offer in present.offers}

    def as_known(row: int) -> Node:
        """A node that has gone never learned of later pools, which its kind is in."""
        node = history.node_records[row]
        if node.name in known:
            return changed(present.nodes[known[node.name]], pools=node.pools, leaving="")
        later = tuple(dict.fromkeys((*node.pools, *pools.get(kind_name(node), ()))))
        return changed(node, pools=later, leaving="", kept=node.kept if history.nodes["fixed"][row] else "")

    nodes, new = [as_known(row) for row in rows], np.flatnonzero(~present.there).tolist()
    there = np.array([row in first for row in rows] + [False] * len(new))
    fixed = [bool(today.fixed[known[n.name]]) if n.name in known else bool(n.kept) for n in nodes]
    stage = Stage(
        nodes=[*nodes, *(today.nodes[row] for row in new)],
        likes=[*nodes, *(today.likes[row] for row in new)],
        there=there,
        fixed=np.array(fixed + [False] * len(new)) & there,
        prices=np.append(history.node_prices[rows], today.prices[new]),
        overhead=np.concatenate([_overhead(history)[rows], today.overhead[new]]),
    )
    places = np.full(len(history.node_names) + 1, NOWHERE)
    places[rows] = np.where(there[: len(rows)], np.arange(len(rows)), NOWHERE)
    return stage, places


def _cast(
    present: Present, start: float, places: Longs, sized: Mapping[str, Suggestion]
) -> tuple[Cast, Longs]:
    """Return the pods, and their rows in the history. An evicted pod and its replacement are one."""
    history, lives = present.history, present.history.lifecycles
    end, ran = lives["end"].copy(), (lives["node"] != NOWHERE) & ~history.pods["daemon"]
    for old, new in reversed(moved_pods(history)):
        if lives["end"][old] > start and lives["arrival"][new] > start:
            end[old], ran[new] = end[new], False
    virtual = np.array([node.virtual for node in history.node_records])[lives["node"]]
    rows = np.flatnonzero(ran & ~virtual & (end > np.maximum(lives["arrival"], start)))
    by_uid, by_owner = ({getattr(pod, key): pod for pod in present.pods} for key in ("uid", "owner"))
    by_owner.pop("", None)
    pods, kinds = [history.pod_records[row] for row in rows.tolist()], list[Pod]()
    for pod in pods:
        asked = sized[pod.owner].applied_to(pod.requests) if pod.owner in sized else pod.requests
        kinds.append(changed(pod, requests=asked, terminating=False))
    # New requests take a roll-out, so those pods are placed afresh.
    same = np.array([old.requests == new.requests for old, new in zip(pods, kinds, strict=True)], np.bool_)
    stays = (lives["bound"][rows] <= start) & (same | lives["pinned"][rows])
    judged = (by_uid.get(pod.uid) or by_owner.get(pod.owner) or pod for pod in pods)
    cast = Cast(
        kinds=kinds,
        judged_as=[changed(pod, terminating=False) if pod.terminating else pod for pod in judged],
        kind=np.arange(len(rows)),
        arrival=np.maximum(lives["arrival"][rows] - start, 0),
        end=end[rows] - start,
        node=np.where(stays, places[lives["node"][rows]], NOWHERE),
    )
    return cast, rows


def _usage(history: History, start: float, rows: Longs) -> tuple[Floats, Usage | None]:
    """Return the times of the polls. At each, a pod uses the mean of its workload's pods."""
    workload = history.lifecycles["workload"]
    owners, first, of_pod = np.unique(workload[rows], return_index=True, return_inverse=True)
    polls = [poll for poll in history.polls if poll.time >= start and len(poll.pods)]
    most = min((history.seconds - start) // TICK_SECONDS + 1, _MOST_SAMPLES // max(len(owners), 1))
    polls = thinned(polls, max(int(np.ceil(len(polls) / max(most, 1) - 0.01)), 1))
    if not polls:
        return np.zeros(0), None
    series = np.repeat(mean_use(history)[rows[first], None].astype(np.float32), len(polls), axis=1)
    for tick, poll in enumerate(polls):
        counts, *sums = (
            np.bincount(workload[poll.pods], amounts, workload.max() + 1)[owners]
            for amounts in (None, *poll.pod_use.T)
        )
        # A poll reads the tick that has just ended.
        series[counts > 0, tick - 1] = np.transpose(sums)[counts > 0] / counts[counts > 0, None]
    return np.array([poll.time - start for poll in polls]), Usage(
        series=series, of_pod=of_pod.astype(np.int32)
    )


def _episode(present: Present, start: float, sized: Mapping[str, Suggestion]) -> StagedEpisode:
    history, (stage, places) = present.history, _stage(present, start)
    cast, rows = _cast(present, start, places, sized)
    (polls, usage), seconds = _usage(history, start, rows), history.seconds - start
    episode = staged(
        present, stage, cast, polls=polls, checks=np.arange(CHECK_SECONDS, seconds, CHECK_SECONDS)
    )
    scored_from = min(UNSCORED * seconds, DAY)
    scored = history.recorded_seconds(start + np.maximum(episode.events["time"], scored_from))
    # Evictions count once any time has, and the first day's are the most.
    set_scored(episode.events, scored - scored[0] + 1e-6)
    return replace(episode, usage=usage, scored_from=scored_from, scaler=present.scaler)


def _bill(world: World, days: float) -> Bill:
    total = world.total
    seconds, metered = max(total[Total.SECONDS], 1e-9), total[Total.JUDGED_PODS] > 0
    return Bill.of(
        np.array([total[Total.PRICE] / seconds]),
        nodes=total[Total.PRESENT] / seconds,
        hot=world.nodes["hot"].sum() / seconds if metered else None,
        evictions=world.clock["displaced"][0],
        days=days,
        hot_pct=float(percent(total, Total.HOT_PODS, Total.JUDGED_PODS)) if metered else None,
    )


def _recorded(history: History, start: float, scored_from: float, days: float) -> Bill:
    times, heat = moments(history, scored_from, history.seconds, 1000), heat_of(history)
    since = heat.times >= scored_from
    return Bill.of(
        np.array([cost_at(history, times).mean()]),
        nodes=cost_at(history, times, np.ones(len(history.node_names))).mean(),
        hot=heat.nodes[since].mean() if since.any() else None,
        evictions=sum(history.lifecycles["end"][old] >= start for old, _ in moved_pods(history)),
        days=days,
        hot_pct=heat.pods_pct[since].mean() if since.any() else None,
        measured=True,
    )


def play_week(present: Present, model: str, sized: Mapping[str, Suggestion] | None = None) -> Week | None:
    """Return None if pods wait for room that the model cannot give them, since that would look cheap."""
    history = present.history
    if all(present.nodes[node].virtual for node in present.today.nodes[present.work]):
        return None
    length = float(np.clip(POD_DAYS / len(present.pods) * DAY, DAY, WEEK))
    stays = stays_of(history)
    start = max(history.seconds - length, float(stays.start.min()))
    episode = _episode(present, start, sized or {})
    runs = {FREE: (FREE, episode), REPACKED: (model, repacked(episode, present.scaler))}
    title = f"Playing the history{' with the suggested requests' if sized else ''}"
    worlds = {
        option: parse_policy(policy).serve(own)
        for option, (policy, own) in counting(runs.items(), title, len(runs))
    }
    waiting = (percent(world.total, Total.WAITING_PODS, Total.WORK_PODS) for world in worlds.values())
    if max(map(float, waiting)) > MOST_WAITING or worlds[FREE].total[Total.SECONDS] < CHECK_SECONDS:
        return None
    marks = np.linspace(episode.scored_from, episode.end, 121)
    rows, middles = (marks // CHECK_SECONDS - 1).astype(int), start + (marks[1:] + marks[:-1]) / 2
    costs = {TODAY: cost_at(history, middles)}
    for option, world in worlds.items():
        seconds, paid = np.diff(world.timeline[rows][:, [Total.SECONDS, Total.PRICE]], axis=0).T
        costs[option] = np.where(seconds > 1e-6, paid / np.maximum(seconds, 1e-6), np.nan)
    days = float(np.diff(history.recorded_seconds(np.array([start, history.seconds])))[0] / DAY)
    bills = {TODAY: _recorded(history, start, start + episode.scored_from, days)}
    bills |= {option: _bill(world, days) for option, world in worlds.items()}
    return Week(days, bills, (middles - start) / DAY, costs)
