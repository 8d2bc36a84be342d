"""What limits a pod's nodes: its pool, anti-affinity and spreading, as kube-scheduler has them.

A *pool* is the set of nodes that a pod's selectors and tolerations allow; pool 0 is every node. A *group* is
the set of pods that a rule counts. Pods with the same rules and groups share a *profile*.
"""

from typing import NamedTuple

import numpy as np

from podberth_model.cluster import spreading
from podberth_model.cluster.node import NOWHERE
from podberth_model.compiled import Flags, Ints, Longs, allocating_kernel, kernel

# The first three are as in `recording.records.Demand`. SHUN is preferred anti-affinity.
APART, EVEN, SPREAD, SHUN = range(4)
HOST_KEY = 0
SPREAD_WEIGHT, AFFINITY_WEIGHT = 2, 2  # as in the stock scheduler
_NO_DOMAIN = 0


class Lists(NamedTuple):
    """A list of numbers for each row."""

    start: Ints
    values: Ints

    @classmethod
    def of(cls, lists: list[list[int]]) -> "Lists":
        start = np.cumsum([0, *map(len, lists)], dtype=np.int32)
        return cls(start, np.fromiter((value for row in lists for value in row), np.int32, start[-1]))

    def row(self, number: int) -> Ints:
        return self.values[self.start[number] : self.start[number + 1]]


class Profiles(NamedTuple):
    rules: Lists  # four numbers a rule: kind, group, topology key and skew
    groups: Lists  # those that the pod is in

    @classmethod
    def none(cls) -> "Profiles":
        return cls(Lists.of([[]]), Lists.of([[]]))

    @classmethod
    def spread_over_hosts(cls, owners: int) -> "Profiles":
        """Return a profile for each owner, with kube-scheduler's default spreading."""
        rules = [[SPREAD, owner, HOST_KEY, spreading.HOST_SKEW] for owner in range(owners)]
        return cls(Lists.of(rules), Lists.of([[owner] for owner in range(owners)]))


class Constraints(NamedTuple):
    allowed: Flags  # pool, node
    domains: Ints  # topology key, node; 0 where the node lacks the key
    rules: Lists
    groups: Lists
    members: Lists  # by group; the first `placed` of each are on a node
    placed: Ints
    pool: Ints  # by pod
    profile: Ints
    where: Ints
    counts: Ints  # scratch, by domain
    permitted: Flags  # by node, written by `permit`


def new_constraints(
    profiles: Profiles, allowed: Flags, domains: Ints, pool: Longs, profile: Longs
) -> Constraints:
    """Return the constraints of pods that are not placed yet. `domains` leaves out the hosts' key."""
    (rules, groups), nodes = profiles, allowed.shape[1]
    count = max(rules.values[1::4].max(initial=0), groups.values.max(initial=0)) + 1
    pods = np.bincount(profile, minlength=len(groups.start) - 1)
    sizes = np.bincount(groups.values, np.repeat(pods, np.diff(groups.start)), count)
    start = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    domains = np.ascontiguousarray(np.vstack([np.arange(1, nodes + 1), domains]), np.int32)
    return Constraints(
        allowed=allowed,
        domains=domains,
        rules=rules,
        groups=groups,
        members=Lists(start, np.zeros(start[-1], np.int32)),
        placed=np.zeros(count, np.int32),
        pool=pool.astype(np.int32),
        profile=profile.astype(np.int32),
        where=np.full(len(pool), NOWHERE, np.int32),
        counts=np.zeros(domains.max() + 1, np.int32),
        permitted=np.zeros(nodes, np.bool_),
    )


@kernel
def enter(constraints: Constraints, row: int, node: int) -> None:
    groups, members, profile = constraints.groups, constraints.members, constraints.profile[row]
    constraints.where[row] = node
    for group in groups.values[groups.start[profile] : groups.start[profile + 1]]:
        members.values[members.start[group] + constraints.placed[group]] = row
        constraints.placed[group] += 1


@kernel
def enter_all(constraints: Constraints, nodes: Ints) -> None:
    for row, node in enumerate(nodes):
        if node != NOWHERE:
            enter(constraints, row, node)


@kernel
def leave(constraints: Constraints, row: int) -> None:
    groups, members, profile = constraints.groups, constraints.members, constraints.profile[row]
    constraints.where[row] = NOWHERE
    for group in groups.values[groups.start[profile] : groups.start[profile + 1]]:
        member = members.start[group]
        constraints.placed[group] -= 1
        last = members.values[member + constraints.placed[group]]
        while members.values[member] != row:
            member += 1
        members.values[member] = last


@kernel
def count_rules(rules: Lists, profile: int) -> tuple[int, int]:
    """Return how many of a profile's rules can bar a node, and how many only score nodes."""
    hard = soft = 0
    for at in range(rules.start[profile], rules.start[profile + 1], 4):
        hard, soft = hard + (rules.values[at] < SPREAD), soft + (rules.values[at] >= SPREAD)
    return hard, soft


@kernel
def _count(constraints: Constraints, group: int, key: int, pool: int) -> None:
    """Count the group's pods on the pool's nodes, by domain."""
    constraints.counts[:] = 0
    first = constraints.members.start[group]
    for member in constraints.members.values[first : first + constraints.placed[group]]:
        node = constraints.where[member]
        if node != NOWHERE and constraints.allowed[pool, node]:
            constraints.counts[constraints.domains[key, node]] += 1


@kernel
def permit(constraints: Constraints, row: int) -> None:
    """Write to `permitted` which nodes the pod's constraints allow."""
    rules = constraints.rules
    groups = constraints.groups
    counts = constraints.counts
    permitted = constraints.permitted
    pool, profile = constraints.pool[row], constraints.profile[row]
    for node in range(len(permitted)):
        permitted[node] = constraints.allowed[pool, node]
    for at in range(rules.start[profile], rules.start[profile + 1], 4):
        kind, group, key, skew = rules.values[at : at + 4]
        domains = constraints.domains[key]
        if kind == APART:
            _count(constraints, group, key, 0)
            for node, domain in enumerate(domains):
                permitted[node] &= domain == _NO_DOMAIN or counts[domain] == 0
        elif kind == EVEN:
            _count(constraints, group, key, pool)
            fewest, itself = 2**30, 0
            for node, domain in enumerate(domains):
                if constraints.allowed[pool, node] and domain != _NO_DOMAIN:
                    fewest = min(fewest, counts[domain])
            for own in groups.values[groups.start[profile] : groups.start[profile + 1]]:
                itself |= own == group
            for node, domain in enumerate(domains):
                permitted[node] &= domain != _NO_DOMAIN and counts[domain] + itself - fewest <= skew


@kernel
def host_allowance(constraints: Constraints, row: int) -> int:
    """Return how many siblings the pod may join on a node, if its spreading is kube-scheduler's default."""
    rules, profile = constraints.rules, constraints.profile[row]
    for at in range(rules.start[profile], rules.start[profile + 1], 4):
        kind, group, key, skew = rules.values[at : at + 4]
        if kind == SPREAD and key == HOST_KEY and skew == spreading.HOST_SKEW:
            return int(constraints.placed[group]) // spreading.ENOUGH_HOSTS
    return 0


@kernel
def states_preferences(rules: Lists, profile: int) -> bool:
    """Return whether a profile has a soft rule other than kube-scheduler's default spreading."""
    for at in range(rules.start[profile], rules.start[profile + 1], 4):
        kind, _, key, skew = rules.values[at : at + 4]
        usual = spreading.HOST_SKEW if key == HOST_KEY else spreading.ZONE_SKEW
        if kind == SHUN or (kind == SPREAD and skew != usual):
            return True
    return False


@allocating_kernel
def spread_scores(constraints: Constraints, row: int, offered: Ints, allowance: int) -> Longs:
    """Return the PodTopologySpread plugin's score, from 0 to 100, for each offered node."""
    rules, members, profile = constraints.rules, constraints.members, constraints.profile[row]
    crowding = np.zeros(len(offered))
    for at in range(rules.start[profile], rules.start[profile + 1], 4):
        kind, group, key, skew = rules.values[at : at + 4]
        if kind == SPREAD:
            siblings, count = np.empty(constraints.placed[group], np.int32), 0
            for member in members.values[members.start[group] : members.start[group] + len(siblings)]:
                siblings[count] = constraints.where[member]
                count += constraints.allowed[constraints.pool[row], siblings[count]]
            domains, by_host = constraints.domains[key], key == HOST_KEY
            spreading.add_crowding(crowding, offered, siblings[:count], domains, by_host, skew, allowance)
    return spreading.spread_scores(crowding)


@kernel
def add_affinity_scores(
    constraints: Constraints, row: int, offered: Ints, weight: int, totals: Longs
) -> None:
    """Add the InterPodAffinity plugin's score, from 0 to 100, for a pod with one preferred anti-affinity."""
    rules, counts, profile = constraints.rules, constraints.counts, constraints.profile[row]
    for at in range(rules.start[profile], rules.start[profile + 1], 4):
        kind, group, key, _ = rules.values[at : at + 4]
        if kind == SHUN:
            _count(constraints, group, key, 0)
            domains, least, most = constraints.domains[key], 2**30, 0
            for node in offered:
                least, most = min(least, counts[domains[node]]), max(most, counts[domains[node]])
            for place, node in enumerate(offered):
                totals[place] += weight * (100 * (most - counts[domains[node]]) // max(most - least, 1))


@allocating_kernel
def add_preferences(constraints: Constraints, row: int, offered: Ints, allowance: int, totals: Longs) -> bool:
    """Add the weighted scores of the pod's soft rules to each offered node's total. Return if it has any."""
    if not len(offered) or not count_rules(constraints.rules, constraints.profile[row])[1]:
        return False
    for place, score in enumerate(spread_scores(constraints, row, offered, allowance)):
        totals[place] += SPREAD_WEIGHT * score
    add_affinity_scores(constraints, row, offered, AFFINITY_WEIGHT, totals)
    return True
