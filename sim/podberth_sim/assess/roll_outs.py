"""The episode in which today's Deployments roll out, scale out by half and in again, and roll out again."""

import numpy as np

from podberth_model.cluster.constraints import HOST_KEY, SPREAD, Lists, Profiles
from podberth_model.cluster.spreading import HOST_SKEW, ZONE_SKEW
from podberth_model.compiled import Flags, Floats, Longs
from podberth_sim.assess.present import Present
from podberth_sim.placement.episode import (
    WAIT,
    Episode,
    Kind,
    RecordedUsage,
    Samples,
    list_events,
    set_scored,
)
from podberth_sim.workloads.clusters import Service
from podberth_sim.workloads.timelines import HOUR, roll_outs

SECONDS = 4 * HOUR
CHECKS = np.linspace(0, SECONDS, 49)
_POLLS = np.arange(1, SECONDS, 600)


def _like_pods(present: Present, rows: Longs) -> tuple[Longs, Longs]:
    """Return the rows with like pods of one workload together, and how many each such service has."""
    lives = present.lifecycles[rows]
    columns = [lives["workload"], lives["pool"], lives["profile"]]
    keys = np.column_stack([*columns, present.requests[rows], present.pods["extended"][rows]])
    _, service, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    return rows[np.argsort(service, kind="stable")], counts


def _with_revisions(profiles: Profiles, templates: list[int]) -> Profiles:
    """Add a profile for each ReplicaSet. Its own group comes first, and is what default spreading counts."""
    rules, groups = ([each.row(row).tolist() for row in range(len(each.start) - 1)] for each in profiles)
    first = int(max(profiles.rules.values[1::4].max(initial=0), profiles.groups.values.max(initial=0))) + 1
    for own, template in enumerate(templates, first):
        changed = list(rules[template])
        for at in range(0, len(changed), 4):
            kind, _, key, skew = changed[at : at + 4]
            if kind == SPREAD and skew == (HOST_SKEW if key == HOST_KEY else ZONE_SKEW):
                changed[at + 1] = own
        rules.append(changed)
        groups.append([own, *groups[template]])
    return Profiles(Lists.of(rules), Lists.of(groups))


def _at_every_poll(use: Floats) -> Samples:
    start, rows = len(use) * np.arange(len(_POLLS) + 1), np.tile(np.arange(len(use)), len(_POLLS))
    return Samples(
        start.astype(np.int32), rows.astype(np.int32), np.tile(use.astype(np.float32), (len(_POLLS), 1))
    )


def roll_out_episode(present: Present, rolling: Flags, rng: np.random.Generator) -> tuple[Episode, Longs]:
    """Return the episode, and for each of its pods the one of today's that it is like."""
    history, others = present.history, np.flatnonzero(~rolling)
    members, counts = _like_pods(present, np.flatnonzero(rolling))
    services = [Service(replicas=count, cpu=0, memory=0, pools=()) for count in counts.tolist()]
    timeline = roll_outs(rng, services, together=True)
    service, revision = np.array([timeline.service, timeline.revision], np.int64)
    # The timeline begins with today's pods, in the order of `members`.
    starts = (np.cumsum(counts) - counts)[service]
    rolled = members[starts + (np.arange(len(service)) - starts) % counts[service]]
    origin, later = np.concatenate([others, rolled]), slice(len(others), None)

    pods, lives = present.pods[origin], present.lifecycles[origin]
    pods["owner"] = np.unique(pods["owner"], return_inverse=True)[1]
    # The pods of one workload roll together, though they may be several services.
    pods["revision"][later] = np.where(revision < len(services), 1, 2 + (revision - len(services)) % 2)
    lives["arrival"], lives["bound"], lives["node"] = 0, np.inf, present.today.nodes[origin]
    lives["arrival"][later], lives["end"][later], lives["replica"][later] = (
        timeline.arrival,
        timeline.end,
        True,
    )
    templates = lives["profile"][later][np.unique(revision, return_index=True)[1]]
    lives["profile"][later] = len(history.profiles.rules.start) - 1 + revision

    first, changes = lives["arrival"] == 0, present.changes.copy()
    events = list_events(
        {
            Kind.END: lives["end"],
            Kind.NODE: np.zeros(len(changes)),
            Kind.PIN: np.where(first, 0, np.inf),
            Kind.POLL: _POLLS,
            Kind.ARRIVE: np.where(first, np.inf, lives["arrival"]),
            Kind.CHECK: CHECKS,
        }
    )
    events = events[
        np.lexsort((events["kind"], events["time"]))[: np.count_nonzero(events["time"] <= SECONDS)]
    ]
    set_scored(events, events["time"])
    usage, nodes = None, history.nodes[present.node_rows]
    if use := present.use:
        samples = _at_every_poll(use.nodes), _at_every_poll(use.pods[origin])
        usage = RecordedUsage(*samples, use.pods[origin].astype(np.float32), history.limit_ratio)
    # A virtual node has no price here, so a pod that went there would look free. It is in no pool.
    changes["pools"][nodes["virtual"]] = len(history.pools.start) - 1
    episode = Episode(
        nodes=nodes,
        pods=pods,
        lifecycles=lives,
        events=events,
        refusal=WAIT,
        end=SECONDS,
        usage=usage,
        node_prices=present.prices,
        changes=changes,
        pools=Lists(np.append(history.pools.start, history.pools.start[-1]), history.pools.values),
        domains=history.domains[:, present.node_rows],
        profiles=_with_revisions(history.profiles, templates.tolist()),
        shuffled=True,
    )
    return episode, origin
