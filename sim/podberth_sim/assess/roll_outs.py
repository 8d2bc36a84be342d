"""The episode in which today's Deployments roll out, scale out by half and in again, and roll out again."""

from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from podberth_model.cluster.facts import Pod
from podberth_model.cluster.state import absent
from podberth_model.cluster.tables import compile_facts
from podberth_model.compiled import Flags, Floats, Longs
from podberth_sim.assess.present import Present
from podberth_sim.placement.episode import (
    WAIT,
    Episode,
    Kind,
    RecordedUsage,
    Samples,
    changes_to,
    events_until,
    new_lifecycles,
    set_scored,
)
from podberth_sim.workloads.clusters import Service
from podberth_sim.workloads.timelines import HOUR, roll_outs

SECONDS = 4 * HOUR
CHECKS = np.linspace(0, SECONDS, 49)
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


def roll_out_episode(present: Present, rolling: Flags, rng: np.random.Generator) -> tuple[Episode, Longs]:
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
    kinds = [present.pods[row] for row in others]
    kinds += [_of_revision(present.pods[row], f"/{number}") for number, row in enumerate(examples)]
    # A virtual node has no price here, so a pod that went there would look free. It is in no pod's pool.
    tables = compile_facts(
        [replace(n, pools=()) if n.virtual else n for n in present.nodes], kinds, present.price_list
    )
    tables.nodes["fixed"] = present.moment.state.nodes["fixed"]
    kind_of = np.concatenate([np.arange(len(others)), len(others) + revision])
    tables.pods["min_on_demand"] = present.scope.min_on_demand
    tables.nodes["marked"] = False  # The forecast is of placement alone.
    pods, lives = tables.pods[kind_of], new_lifecycles(tables, kind_of)
    # The pods of one workload roll together, though they may be several services.
    pods["revision"][later] = np.where(revision < len(alike), 1, 2 + (revision - len(alike)) % 2)
    lives["node"], lives["replica"][later] = present.today.nodes[origin], True
    lives["arrival"][later], lives["end"][later] = timeline.arrival, timeline.end

    first, changes = lives["arrival"] == 0, changes_to(tables.nodes)
    times = {
        Kind.END: lives["end"],
        Kind.NODE: np.zeros(len(changes)),
        Kind.PIN: np.where(first, 0, np.inf),
        Kind.POLL: _POLLS,
        Kind.ARRIVE: np.where(first, np.inf, lives["arrival"]),
        Kind.CHECK: CHECKS,
    }
    events = events_until(times, SECONDS)
    set_scored(events, events["time"])
    usage = None
    if use := present.use:
        samples = _at_every_poll(use.nodes), _at_every_poll(use.pods[origin])
        usage = RecordedUsage(*samples, use.pods[origin].astype(np.float32), present.history.limit_ratio)
    episode = Episode(
        nodes=absent(tables.nodes),
        pods=pods,
        lifecycles=lives,
        events=events,
        refusal=WAIT,
        end=SECONDS,
        usage=usage,
        node_prices=present.prices,
        changes=changes,
        pools=tables.pools,
        domains=tables.domains,
        room=tables.room,
        profiles=tables.profiles,
        shuffled=True,
    )
    return episode, origin
