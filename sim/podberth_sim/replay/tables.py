"""From the collected nodes and pods to a `History`."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from podberth_model.cluster.constraints import APART, EVEN, SHUN, SPREAD, Lists, Profiles
from podberth_model.cluster.node import ANY_CARD, CARD, CARD_MODELS, EXTENDED, NOWHERE, Node, PodRow
from podberth_model.cluster.price_list import SPOT, PriceList
from podberth_model.cluster.prices import hourly_prices
from podberth_model.cluster.state import new_nodes, new_pods
from podberth_model.compiled import Ints, Table, new_table
from podberth_model.errors import InputError
from podberth_model.recording import records
from podberth_model.recording.blockers import Blocker
from podberth_model.recording.records import HOST, Demand
from podberth_sim.placement.episode import Lifecycle, NodeChange
from podberth_sim.replay.collector import CollectedPod, Collector
from podberth_sim.replay.history import History, controller_of
from podberth_sim.replay.pinning import why_blocked, why_pinned, why_unchecked

SNAPSHOT_SECONDS = 3600.0
MAX_SECONDS = 366 * 86_400
MAX_CELLS = 2**28  # in the table of which pool has which node
_DEMANDS = {Demand.APART: APART, Demand.EVEN: EVEN, Demand.SPREAD: SPREAD, Demand.SHUN: SHUN}
_Key = TypeVar("_Key", bound=Hashable)


def _numbered(keys: Iterable[_Key]) -> dict[_Key, int]:
    return {key: number for number, key in enumerate(dict.fromkeys(keys))}


def history_of(seen: Collector, prices: PriceList, schedulers: Collection[str]) -> History:
    """`schedulers` are those that Podberth would replace, besides the usual ones."""
    header = seen.first
    if header is None or not seen.changes or not seen.pods:
        cause = f" ({seen.warnings[0]})" if seen.warnings else ""
        raise InputError(f"{seen.name}: the recording holds no {'pods' if seen.changes else 'nodes'}{cause}")
    if seen.now > MAX_SECONDS:
        raise InputError(f"{seen.name}: spans more than the limit of a year")
    pods = seen.pods
    _drop_strays(seen)
    kinds = _numbered(name for pod in pods for name in pod.requests.extended)
    pools = _numbered(["", *(pod.record.pool for pod in pods)])
    keys = _numbered([HOST, *(rule.key for pod in pods for rule in pod.record.rules)])
    if (len(pools) + 4 * len(keys)) * len(seen.node_rows) > MAX_CELLS:
        raise InputError(f"{seen.name}: pools times nodes is over the limit of {MAX_CELLS:,}")
    changes = _changes(seen, kinds)
    members = [[0, *{pools.get(pool, 0) for pool in c.pools}] if c.record else [] for c in seen.changes]
    lifecycles = _lifecycles(pods, pools)
    pinned, blocked = why_pinned(seen, schedulers), why_blocked(seen)
    unchecked = [why_unchecked(_unmodelled(pod, kinds)) for pod in pods]
    fixed = [next(filter(None, reasons), "") for reasons in zip(pinned, blocked, unchecked, strict=True)]
    lifecycles["movable"] = [not (first or second) for first, second in zip(pinned, blocked, strict=True)]
    # In a history pods are placed as they arrive, but a snapshot's would have to be moved.
    lifecycles["pinned"] = [bool(reason) for reason in (fixed if header.snapshot else pinned)]
    lifecycles["profile"], profiles = _profiles(pods, keys)
    table = _pod_table(pods, kinds)
    table["owner"] = _owner_rows(lifecycles)
    table["card_models"] = _card_models(changes, members, len(pools))[lifecycles["pool"]]
    table["card_models"][table["gpu"] == 0] = ANY_CARD
    last = {change.node: change.record for change in seen.changes if change.record}
    described = [
        last.get(row, records.Node(0, name, records.Room(), 0)) for name, row in seen.node_rows.items()
    ]
    nodes, protected = _priced(described, prices), np.array([each.protected for each in described])
    node_prices = hourly_prices(nodes)
    for column in ("cpu", "memory", "gpus", "pod_slots"):
        nodes[column] = 0
    guards = (pod for pod in pods if pod.record.daemon and pod.blocker is Blocker.DO_NOT_DISRUPT)
    protected[[pod.node for pod in guards if pod.node != NOWHERE]] = True
    left_out = [(pod, why) for pod in pods if (why := _unmodelled(pod, kinds))]
    limits = sum(max(pod.record.cpu_limit, pod.requests.cpu) for pod in pods)
    return History(
        name=seen.name,
        started=header.time,
        seconds=SNAPSHOT_SECONDS if header.snapshot else max(seen.now, 1e-3),
        snapshot=header.snapshot,
        imported=header.imported,
        gaps=np.array(seen.gaps).reshape(-1, 2),
        warnings=seen.warnings,
        node_names=list(seen.node_rows),
        node_records=described,
        nodes=nodes,
        node_prices=node_prices,
        protected=protected,
        changes=changes,
        pools=Lists.of(members),
        domains=_domains(seen, keys),
        pods=table,
        lifecycles=lifecycles,
        pod_records=[pod.record for pod in pods],
        fixed=fixed,
        budgets=sum(bool(each.group) for each in seen.budgets.values()),
        owners=[pods[row].record.owner for row in np.unique(lifecycles["workload"], return_index=True)[1]],
        profiles=profiles,
        limit_ratio=max(limits / max(table["cpu"].sum(), 1), 1.0),
        polls=seen.polls,
        unmodelled_pods=len(left_out),
        unmodelled_kinds=Counter(kind for _, why in left_out for kind in why),
        unmodelled_owners=Counter(pod.record.owner or pod.record.name for pod, _ in left_out),
    )


def _priced(described: list[records.Node], prices: PriceList) -> Table[Node]:
    nodes = new_nodes(len(described))
    listed = [
        prices.find(each.instance_type, each.capacity_type, each.region) if each.price is None else each.price
        for each in described
    ]
    nodes["listed"], nodes["price"] = [each is not None for each in listed], [each or 0.0 for each in listed]
    nodes["spot"] = [each.capacity_type == SPOT for each in described]
    for column in ("cpu", "memory", "gpus"):
        nodes[column] = [getattr(each.room, column) for each in described]
    for column in ("pod_slots", "virtual", "slices"):
        nodes[column] = [getattr(each, column) for each in described]
    return nodes


def _drop_strays(seen: Collector) -> None:
    """A pod on a node that is never described would burden every policy but `recorded`."""
    described = {change.node for change in seen.changes if change.record}
    strays = [pod for pod in seen.pods if pod.node != NOWHERE and pod.node not in described]
    for pod in strays:
        pod.end = pod.arrival
    if strays:
        seen.warnings.append(f"{len(strays):,} pods are left out, for their nodes are not in the recording")


def _unmodelled(pod: CollectedPod, kinds: dict[str, int]) -> tuple[str, ...]:
    beyond = any(kinds[name] >= EXTENDED for name in pod.requests.extended)
    why = pod.record.unmodelled + ((f"extended resources past the first {EXTENDED}",) if beyond else ())
    return () if pod.record.pinned else why


def _extended(held: dict[str, int], kinds: dict[str, int]) -> list[int]:
    amounts = [0] * EXTENDED
    for name, amount in held.items():
        if kinds.get(name, EXTENDED) < EXTENDED:
            amounts[kinds[name]] = amount
    return amounts


def _changes(seen: Collector, kinds: dict[str, int]) -> Table[NodeChange]:
    models = _numbered(["", *(change.record.card_model for change in seen.changes if change.record)])
    changes = new_table(NodeChange, len(seen.changes))
    for number, change in enumerate(seen.changes):
        capacity: tuple[object, ...] = (0, 0, 0, 0, 0, 0)
        if node := change.record:
            room, model = node.room, min(models[node.card_model], CARD_MODELS - 1)
            capacity = (
                room.cpu,
                room.memory,
                room.gpus,
                node.pod_slots,
                model,
                _extended(room.extended, kinds),
            )
        changes[number] = (change.time, change.node, number, *capacity)
    return changes


def _domains(seen: Collector, keys: dict[str, int]) -> Ints:
    domains = np.zeros((len(keys), len(seen.node_rows)), np.int32)
    labels: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for change in seen.changes:
        labels[change.node] |= change.record.domains if change.record else {}
    for key, row in keys.items():
        values = [labels[node].get(key) for node in range(domains.shape[1])]
        numbers = _numbered([None, *values])
        domains[row] = [numbers[value] for value in values]
    return domains[1:]  # The first key is the host's.


def _card_models(changes: Table[NodeChange], members: list[list[int]], pools: int) -> NDArray[np.int64]:
    """Return, for each pool, the card models in it. The pool decides what fits; these are for features."""
    masks = np.zeros(pools, np.int64)
    with_gpus = changes[changes["gpus"] > 0]
    for number, model in zip(with_gpus["pools"].tolist(), with_gpus["card_model"].tolist(), strict=True):
        masks[members[number]] |= 1 << model
    return np.where(masks == masks[0], ANY_CARD, masks)


def _pod_table(pods: list[CollectedPod], kinds: dict[str, int]) -> Table[PodRow]:
    table = new_pods(len(pods))
    table["cpu"] = [pod.requests.cpu for pod in pods]
    table["memory"] = [pod.requests.memory for pod in pods]
    table["gpu"] = [pod.requests.gpus * CARD for pod in pods]
    table["daemon"] = [pod.record.daemon for pod in pods]
    table["stateful"] = [controller_of(pod.record) == "StatefulSet" for pod in pods]
    revisions = _numbered(["", *(pod.record.revision for pod in pods)])
    table["revision"] = [revisions[pod.record.revision] for pod in pods]
    if kinds:
        table["extended"] = [_extended(pod.requests.extended, kinds) for pod in pods]
        table["wants_extended"] = table["extended"].any(axis=1)
    return table


def _lifecycles(pods: list[CollectedPod], pools: dict[str, int]) -> Table[Lifecycle]:
    lifecycles = new_table(Lifecycle, len(pods))
    for name in ("arrival", "bound", "end", "node"):
        lifecycles[name] = [getattr(pod, name) for pod in pods]
    lifecycles["pool"] = [pools[pod.record.pool] for pod in pods]
    workloads: dict[str | int, int] = {}
    lifecycles["workload"] = [
        workloads.setdefault(pod.record.owner or row, len(workloads)) for row, pod in enumerate(pods)
    ]
    return lifecycles


def _owner_rows(lifecycles: Table[Lifecycle]) -> Ints:
    """Owners that never run at the same time share a row, because every poll visits every row."""
    workload = lifecycles["workload"]
    _, first = np.unique(workload, return_index=True)
    last = np.zeros(len(first))
    np.maximum.at(last, workload, lifecycles["end"])
    rows, taken = np.zeros(len(first), np.int32), [(-math.inf, 0)]
    for owner, (start, end) in enumerate(
        zip(lifecycles["arrival"][first].tolist(), last.tolist(), strict=True)
    ):
        row = heapq.heappop(taken)[1] if taken[0][0] < start else len(taken)
        heapq.heappush(taken, (end, row))
        rows[owner] = row
    return rows.take(workload)


def _profiles(pods: list[CollectedPod], keys: dict[str, int]) -> tuple[list[int], Profiles]:
    """Return each pod's profile, and each profile's rules and groups."""
    kinds = [(pod.record.rules, tuple(sorted(pod.groups))) for pod in pods]
    profiles = _numbered(kinds)
    numbers: dict[object, int] = {**_numbered(rule.group for rules, _ in profiles for rule in rules)}
    # Anti-affinity works both ways: a group's pods must also keep away from the pods that shun them.
    shunning: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for rule in (rule for rules, _ in profiles for rule in rules if rule.demand is Demand.APART):
        shunning[rule.group][rule.key] = numbers.setdefault((rule.group, rule.key), len(numbers))
    all_rules, all_groups = [], []
    for rules, groups in profiles:
        own = [(_DEMANDS[rule.demand], numbers[rule.group], keys[rule.key], rule.skew) for rule in rules]
        own += [(APART, by, keys[key], 1) for group in groups for key, by in shunning[group].items()]
        all_rules.append([min(number, 2**20 * 1000) for rule in own for number in rule])
        shuns = {shunning[rule.group][rule.key] for rule in rules if rule.demand is Demand.APART}
        all_groups.append([*(numbers[group] for group in groups if group in numbers), *sorted(shuns)])
    return [profiles[kind] for kind in kinds], Profiles(Lists.of(all_rules), Lists.of(all_groups))
