"""The one compiler: from facts to the arrays that placement, the planner and the simulator work on."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from podberth_model.cluster import constraints, facts
from podberth_model.cluster.constraints import ANCHOR, APART, OWN_POOL, SHUNNED, Lists, Profiles
from podberth_model.cluster.facts import HOST, NODE, REPLICATING, Demand
from podberth_model.cluster.node import ANY_CARD, ARCHITECTURES, CARD, CARD_MODELS, EXTENDED, Node, PodRow
from podberth_model.cluster.price_list import SPOT, PriceList
from podberth_model.cluster.state import new_nodes, new_pods, open_nodes
from podberth_model.compiled import Flags, Floats, Ints, Longs, Table
from podberth_model.errors import InputError

MAX_CELLS = 2**28  # in the tables that have a column for each node
_KINDS = {demand: getattr(constraints, demand.name) for demand in Demand if demand is not Demand.NEAR}
_FELT_BY_GROUP = {Demand.APART: APART, Demand.TOGETHER: ANCHOR, Demand.NEAR: ANCHOR, Demand.SHUN: SHUNNED}
_Key = TypeVar("_Key", bound=Hashable)


class Tables(NamedTuple):
    """Rows are in the order of the facts. No pod is placed yet."""

    nodes: Table[Node]
    pools: Lists  # by node: those that it is in
    domains: Ints  # topology key, node
    room: Floats  # node, resource: as in the profiles' `needs`
    pods: Table[PodRow]
    pool: Longs  # by pod
    profile: Longs
    profiles: Profiles


def numbered(keys: Iterable[_Key]) -> dict[_Key, int]:
    return {key: number for number, key in enumerate(dict.fromkeys(keys))}


def allowed_by(pools: Lists, rows: Sequence[int] | Ints, profiles: Profiles, pool: Longs) -> Flags:
    """Return which pool has which node. Each node has a row of `pools`, or -1 if it is in none."""
    count = max(pools.values.max(initial=0), profiles.rules["pool"].max(initial=0), pool.max(initial=0)) + 1
    allowed = np.zeros((count, len(rows)), np.bool_)
    for node, row in enumerate(rows):
        if row >= 0:
            allowed[pools.row(row), node] = True
    return allowed


def compile_facts(nodes: Sequence[facts.Node], pods: Sequence[facts.Pod], prices: PriceList) -> Tables:
    devices = list(numbered(name for pod in pods for name in pod.requests.extended))
    others = [*devices[EXTENDED:], *numbered(name for pod in pods for name in pod.requests.other)]
    kinds = [(pod.rules, pod.groups, _amounts(pod.requests, others)) for pod in pods]
    profiles = numbered(kinds)
    rules = [rule for own, _, _ in profiles for rule in own]
    pools = numbered(["", *(pod.pool for pod in pods), *(rule.pool or "" for rule in rules)])
    keys = numbered([HOST, *(rule.key for rule in rules)])
    if (len(pools) + 4 * len(keys) + 8 * len(others)) * len({node.name for node in nodes}) > MAX_CELLS:
        raise InputError(f"the cluster's pools times its nodes are over the limit of {MAX_CELLS:,}")
    members = Lists.of([sorted({0, *(pools.get(pool, 0) for pool in node.pools)}) for node in nodes])
    everywhere = (np.bincount(members.values, minlength=len(pools)) == len(nodes)).tolist()
    node_rows, pod_rows = _node_rows(nodes, devices[:EXTENDED], prices), _pod_rows(pods, devices[:EXTENDED])
    pool = np.array([pools[pod.pool] for pod in pods], np.int64)
    with_gpus = pod_rows["gpu"] > 0
    pod_rows["card_models"][with_gpus] = _card_models(node_rows, members, len(pools))[pool[with_gpus]]
    on_spot = _spot_pools(nodes)
    pod_rows["prefers_spot"] = (
        [
            pod.pool in on_spot
            or any(rule.demand is Demand.LIKE and rule.pool in on_spot for rule in pod.rules)
            for pod in pods
        ]
        if on_spot
        else False
    )
    needs = np.array([amounts for _, _, amounts in profiles], float).reshape(len(profiles), len(others))
    return Tables(
        nodes=node_rows,
        pools=members,
        domains=np.array([_domains(nodes, key) for key in keys], np.int32),
        room=np.array([_amounts(node.room, others) for node in nodes], float).reshape(
            len(nodes), len(others)
        ),
        pods=pod_rows,
        pool=pool,
        profile=np.array([profiles[kind] for kind in kinds], np.int64),
        profiles=_profiles([kind[:2] for kind in profiles], keys, pools, everywhere)._replace(needs=needs),
    )


def _amounts(room: facts.Room, names: list[str]) -> tuple[int, ...]:
    return tuple(room.other.get(name) or room.extended.get(name, 0) for name in names) if names else ()


def _spot_pools(nodes: Sequence[facts.Node]) -> set[str]:
    """Return the pools that have only spot nodes, by whatever label they were selected."""
    spot = {pool for node in nodes if node.capacity_type == SPOT for pool in node.pools}
    return spot.difference(*(node.pools for node in nodes if node.capacity_type != SPOT))


def _node_rows(nodes: Sequence[facts.Node], devices: list[str], prices: PriceList) -> Table[Node]:
    table, models = new_nodes(len(nodes)), numbered(["", *(node.card_model for node in nodes)])
    for column in ("cpu", "memory", "gpus"):
        table[column] = [getattr(node.room, column) for node in nodes]
    for column in ("pod_slots", "virtual", "slices", "accelerators", "marked"):
        table[column] = [getattr(node, column) for node in nodes]
    table["idle_cards"], table["fixed"] = table["gpus"], [bool(node.kept) for node in nodes]
    table["card_model"] = [min(models[node.card_model], CARD_MODELS - 1) for node in nodes]
    for kind, name in enumerate(devices):
        table["extended"][:, kind] = [node.room.extended.get(name, 0) for node in nodes]
    known = [
        prices.of_kind(node.instance_type, node.capacity_type, node.region, node.price) for node in nodes
    ]
    table["listed"], table["price"] = [e.hourly is not None for e in known], [e.hourly or 0 for e in known]
    table["spot"] = [each.spot for each in known]
    table["on_demand"] = [node.capacity_type != SPOT for node in nodes]
    zones = numbered(["", *(node.zone for node in nodes)])
    table["zone"] = [zones[node.zone] for node in nodes]
    architectures = numbered(node.architecture for node in nodes if node.architecture)
    if len(architectures) > 1:
        bits = {name: 1 << min(number, ARCHITECTURES - 1) for name, number in architectures.items()}
        table["architecture"] = [bits.get(node.architecture, 0) for node in nodes]
    open_nodes(table)
    return table


def _pod_rows(pods: Sequence[facts.Pod], devices: list[str]) -> Table[PodRow]:
    table, revisions = new_pods(len(pods)), numbered(["", *(pod.revision for pod in pods)])
    table["cpu"], table["memory"] = [pod.requests.cpu for pod in pods], [pod.requests.memory for pod in pods]
    table["gpu"] = [pod.requests.gpus * CARD for pod in pods]
    table["daemon"] = [pod.daemon for pod in pods]
    table["stateful"] = [pod.controller == "StatefulSet" for pod in pods]
    # A custom controller's pod moves only if it is marked as safe to evict.
    table["replicated"] = [
        pod.controller in REPLICATING or (bool(pod.safe_to_evict) and pod.controller != "Job") for pod in pods
    ]
    table["tenure"] = [
        facts.tenure_of(
            pod.controller,
            safe_to_evict=pod.safe_to_evict,
            protected=pod.protected_until > 0,
            local=bool(pod.scratch_volumes or pod.host_volumes),
        )
        for pod in pods
    ]
    table["selects_architecture"] = [pod.selects_architecture for pod in pods]
    table["revision"] = [revisions[pod.revision] for pod in pods]
    owners: dict[str | int, int] = {}
    table["owner"] = [owners.setdefault(pod.owner or row, len(owners)) for row, pod in enumerate(pods)]
    for kind, name in enumerate(devices):
        table["extended"][:, kind] = [pod.requests.extended.get(name, 0) for pod in pods]
    table["wants_extended"] = table["extended"].any(axis=1)
    return table


def _card_models(nodes: Table[Node], members: Lists, pools: int) -> Longs:
    """Return, for each pool, the card models in it. The pool decides what fits; these are for features."""
    masks = np.zeros(pools, np.int64)
    for row in np.flatnonzero(nodes["gpus"]).tolist():
        masks[members.row(row)] |= 1 << int(nodes["card_model"][row])
    return np.where(masks == masks[0], ANY_CARD, masks)


def _domains(nodes: Sequence[facts.Node], key: str) -> list[int]:
    if key in (HOST, NODE):
        values = [node.domains.get(key, node.name) or None for node in nodes]
    else:
        values = [node.domains.get(key) for node in nodes]
    numbers = numbered([None, *values])
    return [numbers[value] for value in values]


def _profiles(
    kinds: list[tuple[tuple[facts.Rule, ...], tuple[str, ...]]],
    keys: dict[str, int],
    pools: dict[str, int],
    everywhere: list[bool],
) -> Profiles:
    numbers: dict[object, int] = {}

    def number(group: object) -> int:
        return numbers.setdefault(group, len(numbers))

    # Affinity works both ways: a group's pods must keep away from those that shun them, and near the others.
    felt: defaultdict[str, dict[tuple[int, ...], None]] = defaultdict(dict)
    for rule in (rule for rules, _ in kinds for rule in rules if rule.demand in _FELT_BY_GROUP):
        holders = number((rule.group, rule.key, rule.demand))
        felt[rule.group][_FELT_BY_GROUP[rule.demand], holders, keys[rule.key], 1, OWN_POOL, 1, 0, False] = (
            None
        )
    all_rules, all_groups = [], []
    for rules, groups in kinds:
        own: list[tuple[int, ...]] = []
        for rule in rules:
            pool = OWN_POOL if rule.pool is None else pools[rule.pool]
            if rule.demand in _KINDS and not (rule.demand is Demand.TOLERATE and everywhere[pool]):
                kind, key = _KINDS[rule.demand], keys[rule.key]
                terms = rule.skew, pool, rule.min_domains, rule.weight, rule.default
                own.append((kind, number(rule.group), key, *terms))
        all_rules.append([*own, *(rule for group in groups for rule in felt.get(group, ()))])
        shuns = [
            (rule.group, rule.key, rule.demand)
            for rule in rules
            if rule.demand in (Demand.APART, Demand.SHUN)
        ]
        all_groups.append([number(group) for group in dict.fromkeys((*groups, *shuns))])
    return Profiles.of(all_rules, all_groups)
