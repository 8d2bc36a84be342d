"""From the collected nodes and pods to a `History`."""

import heapq
import math
from collections import Counter
from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from podberth_model.cluster.bill import why_fixed
from podberth_model.cluster.constraints import Lists
from podberth_model.cluster.facts import Autoscaler, Facts, Node, Pod, Room
from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.prices import hourly_prices
from podberth_model.cluster.rules import ADOPTED, DRAINED_BY, Hold, Judge, Mover, Scope
from podberth_model.cluster.state import absent
from podberth_model.cluster.tables import compile_facts
from podberth_model.compiled import Ints, Table
from podberth_model.errors import InputError
from podberth_sim.placement.episode import Lifecycle, changes_to, new_lifecycles
from podberth_sim.replay.collector import CollectedChange, Collector, larger
from podberth_sim.replay.history import History

SNAPSHOT_SECONDS = 3600.0
MAX_SECONDS = 366 * 86_400


def history_of(seen: Collector, prices: PriceList, schedulers: Collection[str]) -> History:
    """`schedulers` are those that Podberth would replace, besides the default one."""
    header = seen.first
    if header is None or not seen.changes or not seen.pods:
        cause = f" ({seen.warnings[0]})" if seen.warnings else ""
        raise InputError(f"{seen.name}: the recording holds no {'pods' if seen.changes else 'nodes'}{cause}")
    if seen.now > MAX_SECONDS:
        raise InputError(f"{seen.name}: spans more than the limit of a year")
    _drop_strays(seen)
    names, present = list(seen.node_rows), seen.present()
    pods = [each.over_its_life(names) for each in seen.pods]
    nodes = _over_their_lives(names, seen.changes)
    # Each change to a node has a row, and then each node has one for all that is known of it.
    tables = compile_facts(
        [*(each.record or nodes[each.node] for each in seen.changes), *nodes], pods, prices
    )
    count, gone = len(seen.changes), np.array([each.record is None for each in seen.changes])
    tables.nodes[:count][gone] = absent(tables.nodes[:count][gone])
    changes, known, fixed = changes_to(tables.nodes[:count]), tables.nodes[count:], why_fixed(present)
    changes["time"], changes["node"] = zip(*((each.time, each.node) for each in seen.changes), strict=True)
    # An import knows no labels of the nodes that have gone, so they would all look unmanaged.
    known["fixed"] = np.isin(names, list(fixed)) | (known["fixed"] & (not header.imported))
    known["marked"] = False  # A replay runs no repacker.
    lifecycles = new_lifecycles(tables, np.arange(len(pods)))
    for column in ("arrival", "bound", "end", "node"):
        lifecycles[column] = [getattr(pod, column) for pod in seen.pods]
    tables.pods["owner"] = _owner_rows(lifecycles)
    judge = Judge(
        Facts(present.time, nodes, pods, budgets=present.budgets), Scope(schedulers={*ADOPTED, *schedulers})
    )
    ends = np.minimum(header.time + lifecycles["end"], present.time).tolist()
    judged = [_judged(judge, pod, end, header.snapshot) for pod, end in zip(pods, ends, strict=True)]
    lifecycles["pinned"] = [pinned is not None for pinned, _ in judged]
    lifecycles["movable"] = [drained is None for _, drained in judged]
    left_out = [pod for pod in pods if pod.unmodelled and not pod.pinned]
    limits = sum(max(pod.cpu_limit, pod.requests.cpu) for pod in pods)
    return History(
        name=seen.name,
        started=header.time,
        seconds=SNAPSHOT_SECONDS if header.snapshot else max(seen.now, 1e-3),
        snapshot=header.snapshot,
        imported=header.imported,
        gaps=np.array(seen.gaps).reshape(-1, 2),
        warnings=seen.warnings,
        present=present,
        node_names=names,
        node_records=nodes,
        nodes=absent(known),
        node_prices=hourly_prices(known),
        changes=changes,
        pools=Lists.of([[] if gone[row] else tables.pools.row(row).tolist() for row in range(count)]),
        domains=tables.domains[:, count:],
        room=tables.room[count:],
        pods=tables.pods,
        lifecycles=lifecycles,
        pod_records=pods,
        pinned=Counter(
            hold.reason for pod, (hold, _) in zip(pods, judged, strict=True) if hold and not pod.daemon
        ),
        profiles=tables.profiles,
        limit_ratio=max(limits / max(tables.pods["cpu"].sum(), 1), 1.0),
        polls=seen.polls,
        scaled_on={(each.workload, name) for each in seen.scaled.values() for name in each.resources},
        unmodelled_pods=len(left_out),
        unmodelled_kinds=Counter(kind for pod in left_out for kind in pod.unmodelled),
        unmodelled_owners=Counter(pod.owner or pod.name for pod in left_out),
    )


def _judged(judge: Judge, pod: Pod, end: float, snapshot: bool) -> tuple[Hold | None, Hold | None]:
    """Return why no policy places the pod, and why its node's autoscaler would not drain it by its end."""
    node = judge.case(pod).node
    pinned = judge.hold(pod, Mover.PLACEMENT)
    drained = judge.hold(pod, DRAINED_BY[node.autoscaler if node else Autoscaler.UNKNOWN], end)
    # In a history pods are placed as they arrive, but a snapshot's would have to roll out or be drained.
    if snapshot and not pinned and (rolled := judge.hold(pod, Mover.ROLL_OUT)):
        pinned = drained if rolled.rule == "no-roll-outs" else rolled
    return pinned, drained


def _over_their_lives(names: list[str], changes: list[CollectedChange]) -> list[Node]:
    """Return each node as it last was, with all the room, pools and domains that it ever had."""
    nodes = [Node(0, name, Room(), 0) for name in names]
    for change in changes:
        if new := change.record:
            old = nodes[change.node]
            pools = tuple(dict.fromkeys(old.pools + new.pools))
            nodes[change.node] = replace(
                new, room=larger(old.room, new.room), pools=pools, domains=old.domains | new.domains
            )
    return nodes


def _drop_strays(seen: Collector) -> None:
    """A pod on a node that is never described would burden every policy but `recorded`."""
    described = {change.node for change in seen.changes if change.record}
    strays = [pod for pod in seen.pods if pod.node != NOWHERE and pod.node not in described]
    for pod in strays:
        pod.end = pod.arrival
    if strays:
        seen.warnings.append(f"{len(strays):,} pods are left out, for their nodes are not in the recording")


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
