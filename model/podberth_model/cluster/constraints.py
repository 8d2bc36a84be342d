"""What limits a pod's nodes, as kube-scheduler has it. `tables` compiles the facts into these arrays.

Pool 0 is every node. Pods with the same rules, groups and other resources share a *profile*.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from podberth_model.cluster import spreading
from podberth_model.cluster.node import NOWHERE
from podberth_model.compiled import (
    Flags,
    Floats,
    Ints,
    Longs,
    Table,
    allocating_kernel,
    kernel,
    new_table,
    slicer,
)

# The first three bar nodes, and the next four score them, as in `facts.Demand`. The last two limit only
# moves, for another pod's sake: its affinity is drawn to an ANCHOR, and it prefers not to meet the SHUNNED.
APART, TOGETHER, EVEN, SPREAD, SHUN, LIKE, TOLERATE, ANCHOR, SHUNNED = range(9)
HOST_KEY = 0
OWN_POOL = -1
TAINT_WEIGHT, SPREAD_WEIGHT, AFFINITY_WEIGHT = 3, 2, 2  # as in the stock scheduler
_NO_DOMAIN = 0


class Lists(NamedTuple):
    """A list of numbers for each row."""

    start: Ints
    values: Ints

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> "Lists":
        start = np.cumsum([0, *map(len, lists)], dtype=np.int32)
        return cls(start, np.fromiter((value for row in lists for value in row), np.int32, start[-1]))

    def with_empty_row(self) -> "Lists":
        return self._replace(start=np.append(self.start, self.start[-1]))

    def row(self, number: int) -> Ints:
        return self.values[self.start[number] : self.start[number + 1]]


class RuleRow:
    kind: int
    group: int
    key: int
    skew: int
    pool: int
    min_domains: int
    weight: int
    default: bool


class Profiles(NamedTuple):
    first_rule: Ints
    rules: Table[RuleRow]
    groups: Lists  # those that the pod is in
    needs: Floats  # profile, resource: of those that a node's row does not count

    @classmethod
    def of(cls, rules: Sequence[Sequence[tuple[int, ...]]], groups: Sequence[Sequence[int]]) -> "Profiles":
        first = np.cumsum([0, *map(len, rules)], dtype=np.int32)
        table = new_table(RuleRow, int(first[-1]))
        table[:] = [rule for own in rules for rule in own]
        return cls(first, table, Lists.of(groups), np.zeros((len(groups), 0)))

    @classmethod
    def none(cls) -> "Profiles":
        return cls.of([[]], [[]])

    @classmethod
    def spread_over_hosts(cls, owners: int) -> "Profiles":
        """Return a profile for each owner, with kube-scheduler's default spreading."""
        rules = [
            [(SPREAD, owner, HOST_KEY, spreading.HOST_SKEW, OWN_POOL, 1, 0, True)] for owner in range(owners)
        ]
        return cls.of(rules, [[owner] for owner in range(owners)])


class Constraints(NamedTuple):
    allowed: Flags  # pool, node
    domains: Ints  # topology key, node; 0 where the node lacks the key
    free: Floats  # node, resource: as in `needs`
    rules: Profiles
    members: Lists  # by group; the first `placed` of each are on a node
    placed: Ints
    pool: Ints  # by pod
    profile: Ints
    where: Ints
    counts: Ints  # scratch, by domain
    permitted: Flags  # by node, written by `permit`


def new_constraints(
    profiles: Profiles, allowed: Flags, domains: Ints, room: Floats, pool: Longs, profile: Longs
) -> Constraints:
    """Return the constraints of pods that are not placed yet."""
    groups = profiles.groups
    count = max(profiles.rules["group"].max(initial=0), groups.values.max(initial=0)) + 1
    pods = np.bincount(profile, minlength=len(groups.start) - 1)
    sizes = np.bincount(groups.values, np.repeat(pods, np.diff(groups.start)), count)
    start = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    return Constraints(
        allowed=allowed,
        domains=np.ascontiguousarray(domains, np.int32),
        free=np.array(room, np.float64, order="C"),
        rules=profiles,
        members=Lists(start, np.zeros(start[-1], np.int32)),
        placed=np.zeros(count, np.int32),
        pool=pool.astype(np.int32),
        profile=profile.astype(np.int32),
        where=np.full(len(pool), NOWHERE, np.int32),
        counts=np.zeros(domains.max(initial=0) + 1, np.int32),
        permitted=np.zeros(allowed.shape[1], np.bool_),
    )


@slicer
def rules_of(profiles: Profiles, profile: int) -> Table[RuleRow]:
    return profiles.rules[profiles.first_rule[profile] : profiles.first_rule[profile + 1]]


@slicer
def groups_of(profiles: Profiles, profile: int) -> Ints:
    return profiles.groups.values[profiles.groups.start[profile] : profiles.groups.start[profile + 1]]


@slicer
def members_of(constraints: Constraints, group: int) -> Ints:
    first = constraints.members.start[group]
    return constraints.members.values[first : first + constraints.placed[group]]


@kernel
def take_room(constraints: Constraints, row: int, node: int, sign: int) -> None:
    """Take (sign 1) or give back (-1) what the pod needs of the node's other resources."""
    for resource in range(constraints.free.shape[1]):
        constraints.free[node, resource] -= sign * constraints.rules.needs[constraints.profile[row], resource]


@kernel
def shift(constraints: Constraints, row: int, node: int) -> None:
    """Count a pod that has entered on another node. On NOWHERE no rule counts it."""
    if constraints.where[row] != NOWHERE:
        take_room(constraints, row, constraints.where[row], -1)
    if node != NOWHERE:
        take_room(constraints, row, node, 1)
    constraints.where[row] = node


@kernel
def enter(constraints: Constraints, row: int, node: int) -> None:
    shift(constraints, row, node)
    for group in groups_of(constraints.rules, constraints.profile[row]):
        constraints.members.values[constraints.members.start[group] + constraints.placed[group]] = row
        constraints.placed[group] += 1


@kernel
def leave(constraints: Constraints, row: int) -> None:
    shift(constraints, row, NOWHERE)
    for group in groups_of(constraints.rules, constraints.profile[row]):
        members, place = members_of(constraints, group), 0
        while members[place] != row:
            place += 1
        members[place] = members[-1]
        constraints.placed[group] -= 1


@kernel
def count_rules(profiles: Profiles, profile: int) -> tuple[int, int]:
    """Return how many of a profile's rules and resources can bar a node, and how many rules only score."""
    hard = soft = 0
    for rule in rules_of(profiles, profile):
        if rule.kind < SPREAD:
            hard += 1
        elif rule.kind < ANCHOR:
            soft += 1
    for amount in profiles.needs[profile]:
        if amount > 0:
            hard += 1
    return hard, soft


@kernel
def _count(constraints: Constraints, group: int, key: int, pool: int) -> int:
    """Count the group's pods on the pool's nodes, by domain. Return how many are in any domain."""
    constraints.counts[:], total = 0, 0
    for member in members_of(constraints, group):
        node = constraints.where[member]
        if (
            node != NOWHERE
            and constraints.allowed[pool, node]
            and constraints.domains[key, node] != _NO_DOMAIN
        ):
            constraints.counts[constraints.domains[key, node]] += 1
            total += 1
    return total


@kernel
def _is_member(constraints: Constraints, row: int, group: int) -> bool:
    for own in groups_of(constraints.rules, constraints.profile[row]):  # noqa: SIM110
        if own == group:
            return True
    return False


@kernel
def _counted_pool(constraints: Constraints, row: int, rule: RuleRow) -> int:
    return constraints.pool[row] if rule.pool == OWN_POOL else rule.pool


@kernel
def _keep_even(constraints: Constraints, row: int, rule: RuleRow) -> None:
    counts, domains, pool = (
        constraints.counts,
        constraints.domains[rule.key],
        _counted_pool(constraints, row, rule),
    )
    fewest = 2**30
    if rule.min_domains > 1:
        counts[:] = 0
        for node, domain in enumerate(domains):
            if constraints.allowed[pool, node] and domain != _NO_DOMAIN:
                counts[domain] = 1
        if counts.sum() < rule.min_domains:
            fewest = 0
    _count(constraints, rule.group, rule.key, pool)
    for node, domain in enumerate(domains):
        if constraints.allowed[pool, node] and domain != _NO_DOMAIN:
            fewest = min(fewest, counts[domain])
    itself = 1 if _is_member(constraints, row, rule.group) else 0
    for node, domain in enumerate(domains):
        constraints.permitted[node] &= domain != _NO_DOMAIN and counts[domain] + itself - fewest <= rule.skew


@kernel
def _is_first_of_its_kind(constraints: Constraints, row: int) -> bool:
    """A pod whose required affinity is to its own kind may start where none of them runs yet."""
    for rule in rules_of(constraints.rules, constraints.profile[row]):
        if rule.kind == TOGETHER and (
            _count(constraints, rule.group, rule.key, 0) > 0 or not _is_member(constraints, row, rule.group)
        ):
            return False
    return True


@kernel
def permit_by_rules(constraints: Constraints, row: int) -> None:
    """Write to `permitted` which nodes the pod's pool and rules allow, whatever room they have."""
    for node in range(len(constraints.permitted)):
        constraints.permitted[node] = constraints.allowed[constraints.pool[row], node]
    bar_by_rules(constraints, row)


@kernel
def bar_by_rules(constraints: Constraints, row: int) -> None:
    counts, permitted = constraints.counts, constraints.permitted
    for rule in rules_of(constraints.rules, constraints.profile[row]):
        if rule.kind == APART:
            _count(constraints, rule.group, rule.key, 0)
            for node, domain in enumerate(constraints.domains[rule.key]):
                permitted[node] &= counts[domain] == 0
        elif rule.kind == TOGETHER:
            first = _is_first_of_its_kind(constraints, row)
            _count(constraints, rule.group, rule.key, 0)
            for node, domain in enumerate(constraints.domains[rule.key]):
                permitted[node] &= domain != _NO_DOMAIN and (first or counts[domain] > 0)
        elif rule.kind == EVEN:
            _keep_even(constraints, row, rule)


@kernel
def bar_without_room(constraints: Constraints, row: int) -> None:
    for resource, amount in enumerate(constraints.rules.needs[constraints.profile[row]]):
        if amount > 0:
            for node in range(len(constraints.permitted)):
                constraints.permitted[node] &= amount <= constraints.free[node, resource]


@kernel
def permit(constraints: Constraints, row: int) -> None:
    """Write to `permitted` which nodes kube-scheduler would offer, if `first_slot` finds room there too."""
    permit_by_rules(constraints, row)
    bar_without_room(constraints, row)


@kernel
def liking(constraints: Constraints, row: int, node: int) -> int:
    """Return the summed weights of the pod's preferred node affinities that the node meets."""
    total = 0
    for rule in rules_of(constraints.rules, constraints.profile[row]):
        if rule.kind == LIKE and constraints.allowed[rule.pool, node]:
            total += rule.weight
    return total


@kernel
def bar_less_liked(constraints: Constraints, row: int, home: int) -> None:
    """Take out of `permitted` the nodes to which a move from home would cost a stated preference."""
    counts, permitted, at_home = constraints.counts, constraints.permitted, liking(constraints, row, home)
    if at_home > 0:
        for node in range(len(permitted)):
            permitted[node] &= liking(constraints, row, node) >= at_home
    for rule in rules_of(constraints.rules, constraints.profile[row]):
        if rule.kind == TOLERATE:
            for node in range(len(permitted)):
                permitted[node] &= constraints.allowed[rule.pool, node]
        elif rule.kind == ANCHOR and constraints.domains[rule.key, home] != _NO_DOMAIN:
            for node, domain in enumerate(constraints.domains[rule.key]):
                permitted[node] &= domain == constraints.domains[rule.key, home]
        elif rule.kind in (SHUN, SHUNNED):
            _count(constraints, rule.group, rule.key, 0)
            for node, domain in enumerate(constraints.domains[rule.key]):
                permitted[node] &= counts[domain] <= counts[constraints.domains[rule.key, home]]
        elif rule.kind == SPREAD and not rule.default and constraints.domains[rule.key, home] != _NO_DOMAIN:
            _count(constraints, rule.group, rule.key, _counted_pool(constraints, row, rule))
            crowd = counts[constraints.domains[rule.key, home]]
            for node, domain in enumerate(constraints.domains[rule.key]):
                permitted[node] &= domain != _NO_DOMAIN and counts[domain] <= crowd


@kernel
def host_allowance(constraints: Constraints, row: int) -> int:
    """Return how many siblings the pod may join on a node, if its spreading is kube-scheduler's default."""
    for rule in rules_of(constraints.rules, constraints.profile[row]):
        if rule.default and rule.key == HOST_KEY:
            return int(constraints.placed[rule.group]) // spreading.ENOUGH_HOSTS
    return 0


@kernel
def states_preferences(profiles: Profiles, profile: int) -> bool:
    """Return whether a profile has a soft rule other than kube-scheduler's default spreading."""
    for rule in rules_of(profiles, profile):
        if rule.kind in (SPREAD, SHUN, LIKE, TOLERATE) and not rule.default:
            return True
    return False


@allocating_kernel
def spread_scores(constraints: Constraints, row: int, offered: Ints, allowance: int) -> Longs:
    """Return the PodTopologySpread plugin's score, from 0 to 100, for each offered node."""
    crowding = np.zeros(len(offered))
    for rule in rules_of(constraints.rules, constraints.profile[row]):
        if rule.kind == SPREAD:
            siblings, count = np.empty(constraints.placed[rule.group], np.int32), 0
            pool = _counted_pool(constraints, row, rule)
            for member in members_of(constraints, rule.group):
                node = constraints.where[member]
                if node != NOWHERE and constraints.allowed[pool, node]:
                    siblings[count], count = node, count + 1
            domains, by_host = constraints.domains[rule.key], rule.key == HOST_KEY
            spreading.add_crowding(
                crowding, offered, siblings[:count], domains, by_host, rule.skew, allowance
            )
    return spreading.spread_scores(crowding)


@kernel
def _add_affinity_scores(constraints: Constraints, row: int, offered: Ints, totals: Longs) -> None:
    """Add the weighted scores of preferred anti-affinity, soft taints and preferred node affinity."""
    counts, likes = constraints.counts, False
    for rule in rules_of(constraints.rules, constraints.profile[row]):
        likes |= rule.kind == LIKE
        if rule.kind == SHUN:
            _count(constraints, rule.group, rule.key, 0)
            domains, least, most = constraints.domains[rule.key], 2**30, 0
            for node in offered:
                least, most = min(least, counts[domains[node]]), max(most, counts[domains[node]])
            for place, node in enumerate(offered):
                totals[place] += AFFINITY_WEIGHT * (
                    100 * (most - counts[domains[node]]) // max(most - least, 1)
                )
        elif rule.kind == TOLERATE:
            for place, node in enumerate(offered):
                if not constraints.allowed[rule.pool, node]:
                    totals[place] -= TAINT_WEIGHT * 100
    if likes:
        highest = 1
        for node in offered:
            highest = max(highest, liking(constraints, row, node))
        for place, node in enumerate(offered):
            totals[place] += AFFINITY_WEIGHT * (100 * liking(constraints, row, node) // highest)


@allocating_kernel
def add_preferences(
    constraints: Constraints, row: int, offered: Ints, allowance: int, stated: Longs, default: Longs
) -> None:
    """Add each offered node's weighted scores: of the stated soft rules, and of the default spreading."""
    if not len(offered) or not count_rules(constraints.rules, constraints.profile[row])[1]:
        return
    totals = stated
    for rule in rules_of(constraints.rules, constraints.profile[row]):
        if rule.default:  # A pod that states any spreading has no default.
            totals = default
    for place, score in enumerate(spread_scores(constraints, row, offered, allowance)):
        totals[place] += SPREAD_WEIGHT * score
    _add_affinity_scores(constraints, row, offered, stated)
