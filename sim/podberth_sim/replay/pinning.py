"""Which recorded pods no policy may place, and which may not be evicted.

Each reason is the rest of a sentence about the pod.
"""

from collections import defaultdict
from collections.abc import Collection

from podberth_model.recording import records
from podberth_model.recording.blockers import NO_CONTROLLER, spent_budget, why_not_evicted
from podberth_model.recording.records import GENERAL_SCHEDULERS
from podberth_sim.replay.collector import CollectedPod, Collector

# Leaving these out seldom puts a pod where it cannot run.
_SOFT = ("preferred affinity", "PreferNoSchedule taints", "ephemeral storage")


def why_pinned(seen: Collector, schedulers: Collection[str]) -> list[str]:
    """Return, for each pod, why it stays where it really ran under every policy, or "" if it need not."""
    nodes: defaultdict[int, list[records.Node]] = defaultdict(list)
    pools: defaultdict[int, set[str]] = defaultdict(lambda: {""})
    for change in seen.changes:
        if change.record:
            nodes[change.node].append(change.record)
            pools[change.node].update(change.pools)

    def reason(pod: CollectedPod) -> str:
        record, states = pod.record, nodes.get(pod.node)
        if record.pinned or record.daemon:
            return "named its own node"
        if record.scheduler not in GENERAL_SCHEDULERS and record.scheduler not in schedulers:
            return f"belongs to the scheduler {record.scheduler}"
        if not states:
            return ""
        if states[-1].virtual:
            return "runs on a virtual node"
        if all(_lacking(pod.requests, each.room) for each in states):
            return f"asks for more {_lacking(pod.requests, states[-1].room)} than its node has"
        return (
            ""
            if record.pool in pools[pod.node]
            else "runs on a node that its selectors or tolerations now rule out"
        )

    return [reason(pod) for pod in seen.pods]


def _lacking(asked: records.Room, held: records.Room) -> str:
    amounts = {
        "CPU": (asked.cpu, held.cpu),
        "memory": (asked.memory, held.memory),
        "GPUs": (asked.gpus, held.gpus),
    }
    amounts |= {name: (amount, held.extended.get(name, 0)) for name, amount in asked.extended.items()}
    return next((name for name, (wanted, there) in amounts.items() if wanted > there), "")


def why_blocked(seen: Collector) -> list[str]:
    """Return, for each pod, why Cluster Autoscaler or Karpenter would not evict it, or ""."""
    covering: defaultdict[str, list[records.Budget]] = defaultdict(list)
    for budget in seen.budgets.values():
        covering[budget.group].append(budget)

    def reason(pod: CollectedPod) -> str:
        budgets = [budget for group in pod.groups for budget in covering.get(group, ())]
        if not pod.record.owner:
            return NO_CONTROLLER
        spent = spent_budget(budgets[0].name) if budgets and not budgets[0].allowed else ""
        return why_not_evicted(pod.blocker, len(budgets)) or spent

    return [reason(pod) for pod in seen.pods]


def why_unchecked(kinds: tuple[str, ...]) -> str:
    """Return why a running pod with these constraints, which are not modelled, is not moved, or ""."""
    return next((f"has {kind}, which the simulator cannot check" for kind in kinds if kind not in _SOFT), "")
