"""What limits a pod's nodes: its pool, anti-affinity and spreading, as kube-scheduler has them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from podberth_model.compiled import Floats, Ints, kernel
from podberth_model.placement.node import NOWHERE
from podberth_sim.replay.history import APART, EVEN, SPREAD, Lists, Story
from podberth_sim.replay.script import Script

Flags = NDArray[np.bool_]
_NO_DOMAIN = 0


class Rules(NamedTuple):
    allowed: Flags  # pool, node
    domains: Ints  # key, node
    rules: Lists  # by profile
    groups: Lists  # by profile
    members: Lists  # by group; the first `placed` of each are on a node
    placed: Ints
    where: Ints  # by pod
    counts: Ints  # scratch, by domain
    free: Flags  # scratch, by node


def new_rules(script: Script) -> Rules:
    history, nodes = script.history, len(script.node_rows)
    pods = np.bincount(script.stories["profile"], minlength=len(history.groups.start) - 1)
    groups = max(history.rules.values[1::4].max(initial=0), history.groups.values.max(initial=0)) + 1
    room = np.bincount(history.groups.values, np.repeat(pods, np.diff(history.groups.start)), groups)
    start = np.concatenate([[0], np.cumsum(room)]).astype(np.int32)
    domains = np.ascontiguousarray(history.domains[:, script.node_rows])
    domains[0] = np.arange(1, nodes + 1)  # Hosts, numbered without holes.
    return Rules(
        allowed=np.zeros((history.pool_count, nodes), np.bool_),
        domains=domains,
        rules=history.rules,
        groups=history.groups,
        members=Lists(start, np.zeros(start[-1], np.int32)),
        placed=np.zeros(groups, np.int32),
        where=np.full(len(script.pods), NOWHERE, np.int32),
        counts=np.zeros(domains.max() + 1, np.int32),
        free=np.zeros(nodes, np.bool_),
    )


@kernel
def enter(rules: Rules, row: int, story: Story, node: int) -> None:
    rules.where[row] = node
    for place in range(rules.groups.start[story.profile], rules.groups.start[story.profile + 1]):
        group = rules.groups.values[place]
        rules.members.values[rules.members.start[group] + rules.placed[group]] = row
        rules.placed[group] += 1


@kernel
def leave(rules: Rules, row: int, story: Story) -> None:
    rules.where[row] = NOWHERE
    for place in range(rules.groups.start[story.profile], rules.groups.start[story.profile + 1]):
        group = rules.groups.values[place]
        member = rules.members.start[group]
        rules.placed[group] -= 1
        last = rules.members.values[member + rules.placed[group]]
        while rules.members.values[member] != row:
            member += 1
        rules.members.values[member] = last


@kernel
def _count(rules: Rules, group: int, key: int, pool: int) -> None:
    """Count the group's pods on the pool's nodes, by domain."""
    rules.counts[:] = 0
    first = rules.members.start[group]
    for member in range(first, first + rules.placed[group]):
        node = rules.where[rules.members.values[member]]
        if node != NOWHERE and rules.allowed[pool, node]:
            rules.counts[rules.domains[key, node]] += 1


@kernel
def is_choosy(rules: Rules, story: Story) -> bool:
    """Whether other pods' places can bar this one from a node."""
    choosy = False
    for at in range(rules.rules.start[story.profile], rules.rules.start[story.profile + 1], 4):
        choosy |= rules.rules.values[at] != SPREAD
    return choosy


@kernel
def permit(rules: Rules, story: Story) -> None:
    """Write to `rules.free` which nodes the pod's constraints allow."""
    free, values = rules.free, rules.rules.values
    for node in range(len(free)):
        free[node] = rules.allowed[story.pool, node]
    for at in range(rules.rules.start[story.profile], rules.rules.start[story.profile + 1], 4):
        demand, group, key, skew = values[at], values[at + 1], values[at + 2], values[at + 3]
        if demand == APART:
            _count(rules, group, key, 0)
            for node in range(len(free)):
                domain = rules.domains[key, node]
                free[node] &= domain == _NO_DOMAIN or rules.counts[domain] == 0
        elif demand == EVEN:
            _count(rules, group, key, story.pool)
            fewest, itself = 2**30, 0
            for node in range(len(free)):
                if rules.allowed[story.pool, node] and rules.domains[key, node] != _NO_DOMAIN:
                    fewest = min(fewest, rules.counts[rules.domains[key, node]])
            for place in range(rules.groups.start[story.profile], rules.groups.start[story.profile + 1]):
                itself |= rules.groups.values[place] == group
            for node in range(len(free)):
                domain = rules.domains[key, node]
                free[node] &= domain != _NO_DOMAIN and rules.counts[domain] + itself - fewest <= skew


@kernel
def score_spreading(rules: Rules, story: Story, offered: Ints, scores: Floats) -> None:
    """Write the PodTopologySpread plugin's score, from 0 to 100, for each offered node."""
    values, spreads = rules.rules.values, False
    scores[: len(offered)] = 0.0
    for at in range(rules.rules.start[story.profile], rules.rules.start[story.profile + 1], 4):
        if values[at] == SPREAD:
            group, key, skew, spreads = values[at + 1], values[at + 2], values[at + 3], True
            rules.counts[:] = 0
            size = 0
            for node in offered:
                size += rules.counts[rules.domains[key, node]] == 0
                rules.counts[rules.domains[key, node]] = 1
            weight = math.log(size + 2)
            _count(rules, group, key, story.pool)
            for place, node in enumerate(offered):
                if rules.domains[key, node] != _NO_DOMAIN:
                    scores[place] += rules.counts[rules.domains[key, node]] * weight + skew - 1
    most, least = 0.0, math.inf
    for place in range(len(offered) if spreads else 0):
        scores[place] = math.floor(scores[place] + 0.5)
        most, least = max(most, scores[place]), min(least, scores[place])
    for place in range(len(offered) if most > 0 else 0):
        scores[place] = math.floor(100 * (most + least - scores[place]) / most)
