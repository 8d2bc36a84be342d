"""The episode in which today's Deployments roll out, scale out by half and in again, and roll out again."""

import dataclasses
from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from podberth_model.cluster.facts import Pod
from podberth_model.cluster.node import NOWHERE
from podberth_model.compiled import Flags, Floats, Longs
from podberth_sim.assess.present import Present
from podberth_sim.assess.staging import Cast, StagedEpisode, stage_of, staged
from podberth_sim.placement.episode import RecordedUsage, Samples
from podberth_sim.placement.scenarios.bill import CHECK_SECONDS
from podberth_sim.workloads.clusters import Service
from podberth_sim.workloads.timelines import HOUR, roll_outs

SECONDS = 4 * HOUR
_POLLS = np.arange(1, SECONDS, 600)


def _services(present: Present, rows: Longs) -> list[list[int]]:
    """Return the rows, with like pods of one workload together."""
    alike: defaultdict[object, list[int]] = defaultdict(list)
    for row in rows.tolist():
        pod = present.pods[row]
        alike[pod.owner, pod.pool, pod.rules, pod.groups, repr(pod.requests)].append(row)
    return list(alike.values())


def _of_revision(pod: Pod, revision: str) -> Pod:
    """Its ReplicaSet's group comes first, and is what default spreading counts."""
    rules = tuple(replace(rule, group=revision) if rule.default else rule for rule in pod.rules)
    return replace(pod, groups=(revision, *pod.groups), rules=rules)


def _at_every_poll(use: Floats) -> Samples:
    start, rows = len(use) * np.arange(len(_POLLS) + 1), np.tile(np.arange(len(use)), len(_POLLS))
    return Samples(
        start.astype(np.int32), rows.astype(np.int32), np.tile(use.astype(np.float32), (len(_POLLS), 1))
    )


def _checks(present: Present) -> Floats:
    """An autoscaler acts every minute, and gets the time to settle: it may drain only one node at once."""
    if not present.autoscaler:
        return np.linspace(0, SECONDS, 49)
    return np.arange(0, SECONDS + HOUR + 3 * CHECK_SECONDS * present.there.sum(), CHECK_SECONDS)


def _without_requests(pod: Pod) -> Pod:
    """A DaemonSet's requests count in its node's overhead, which is there when the node starts again."""
    return replace(pod, requests=replace(pod.requests, cpu=0, memory=0)) if pod.daemon else pod


def roll_out_episode(
    present: Present, rolling: Flags, rng: np.random.Generator
) -> tuple[StagedEpisode, Longs]:
    """Return the episode, and for each of its pods the one of today's that it is like."""
    others, alike = np.flatnonzero(~rolling), _services(present, np.flatnonzero(rolling))
    members, counts = (
        np.array([row for rows in alike for row in rows], np.int64),
        np.array([*map(len, alike)], np.int64),
    )
    timeline = roll_outs(
        rng, [Service(replicas=len(rows), cpu=0, memory=0, pools=()) for rows in alike], together=True
    )
    service, revision = np.array([timeline.service, timeline.revision], np.int64)
    # The timeline begins with today's pods, in the order of `members`.
    starts = (np.cumsum(counts) - counts)[service]
    rolled = members[starts + (np.arange(len(service)) - starts) % counts[service]]
    origin, later = np.concatenate([others, rolled]), slice(len(others), None)

    examples = rolled[np.unique(revision, return_index=True)[1]].tolist()
    kinds = [_without_requests(present.pods[row]) for row in others]
    kinds += [_of_revision(present.pods[row], f"/{number}") for number, row in enumerate(examples)]
    arrival = np.concatenate([np.zeros(len(others)), timeline.arrival])
    cast = Cast(
        kinds=kinds,
        judged_as=[present.pods[row] for row in (*others, *examples)],
        kind=np.concatenate([np.arange(len(others)), len(others) + revision]),
        arrival=arrival,
        end=np.concatenate([np.full(len(others), np.inf), timeline.end]),
        node=np.where(arrival == 0, present.today.nodes[origin], NOWHERE),
    )
    daemons = present.summed(present.today, present.requests * ~present.work[:, None] * [1, 1, 0, 0])
    stage = stage_of(present)._replace(overhead=present.overhead + daemons)
    episode = staged(present, stage, cast, polls=_POLLS, checks=_checks(present))
    # The pods of one workload roll together, though they may be several services.
    episode.pods["revision"][later] = np.where(revision < len(alike), 1, 2 + (revision - len(alike)) % 2)
    episode.lifecycles["replica"][later] = True
    usage = None
    if use := present.use:
        samples = _at_every_poll(use.nodes[episode.rows]), _at_every_poll(use.pods[origin])
        usage = RecordedUsage(*samples, use.pods[origin].astype(np.float32), present.history.limit_ratio)
    scaler = present.scaler if present.autoscaler else None
    return dataclasses.replace(episode, usage=usage, scaler=scaler), origin
