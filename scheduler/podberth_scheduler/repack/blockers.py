"""What keeps a pod or a node from being moved. It includes all that stops Cluster Autoscaler or Karpenter."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from podberth_model.recording.blockers import NO_CONTROLLER, spent_budget, why_not_evicted
from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.kube.objects import Budget, Node, Pod, Volume
from podberth_scheduler.kube.selectors import Selector, SelectorIndex, matches, selector_of
from podberth_scheduler.repack.view import Snapshot
from podberth_scheduler.state.eviction import blocker_of
from podberth_scheduler.state.rules import unmodelled

SETTLING_SECONDS = 600.0  # A pod that is not Ready by this age is taken to be broken, and not starting.
_LEAVING = {
    "ToBeDeletedByClusterAutoscaler": "Cluster Autoscaler is draining it",
    "DeletionCandidateOfClusterAutoscaler": "Cluster Autoscaler is about to remove it",
    "karpenter.sh/disrupted": "Karpenter is draining it",
    "karpenter.sh/disruption": "Karpenter is draining it",
    "node.kubernetes.io/unschedulable": "it is cordoned",
    "node.kubernetes.io/not-ready": "it is not ready",
    "node.kubernetes.io/unreachable": "it is unreachable",
}


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Which pods the repacker may move."""

    schedulers: Collection[str]
    namespaces: Selector = ()
    single_replicas: bool = False
    jobs: bool = False
    held: Mapping[str, str] = field(default_factory=dict)  # By workload: why its last move went wrong.
    just_moved: Collection[str] = ()  # Workloads whose budgets may not show their replacements yet.


def leaving(node: NodeInfo, whole: Node) -> str | None:
    """Return why no pod should move from the node or to it."""
    if whole.metadata.deletion_timestamp:
        return "it is being deleted"
    return next((_LEAVING[taint.key] for taint in node.taints if taint.key in _LEAVING), None)


def _is_attached(volume: Volume) -> bool:
    disks = volume.aws_elastic_block_store, volume.azure_disk, volume.gce_persistent_disk, volume.iscsi
    return any(disk is not None for disk in (*disks, volume.rbd))


def unchecked(pod: Pod) -> str | None:
    """Name a constraint of the pod that the planner cannot check."""
    found = [kind for kind in unmodelled(pod, {}, discouraged=False) if kind != "preferred affinity"]
    affinity, spreading = pod.spec.affinity, pod.spec.topology_spread_constraints or ()
    if affinity and affinity.pod_affinity and affinity.pod_affinity.preferred:
        found.append("preferred pod affinity")
    if any(own.node_affinity_policy == "Ignore" or own.node_taints_policy == "Honor" for own in spreading):
        found.append("a spreading policy that is not the default")
    if any(map(_is_attached, pod.spec.volumes or ())):
        found.append("an attached disk")
    return found[0] if found else None


class Blockers:
    def __init__(self, snapshot: Snapshot, scope: Scope) -> None:
        self._snapshot, self._scope = snapshot, scope
        self._budgets: dict[str, SelectorIndex[int]] = {}
        for number, budget in enumerate(snapshot.budgets):
            index = self._budgets.setdefault(budget.metadata.namespace, SelectorIndex())
            index.add(number, selector_of(budget.spec.selector))
        self._replicas: Counter[str] = Counter()  # By controller, as the next two.
        self._changing: set[str] = set()
        self._broken: set[str] = set()
        for pod in snapshot.pods:
            if owner := pod.controller:
                ending = pod.metadata.deletion_timestamp is not None
                self._replicas[owner.uid] += not ending
                if not (ending or pod.ready):
                    late = snapshot.time - pod.created > SETTLING_SECONDS
                    (self._broken if late else self._changing).add(owner.uid)

    def budgets(self, pod: Pod) -> list[Budget]:
        index = self._budgets.get(pod.metadata.namespace)
        return [self._snapshot.budgets[n] for n in index.matching(pod.metadata.labels or {})] if index else []

    def must_wait(self, pod: Pod) -> bool:
        """Whether its workload or its budget is recovering, so that it may move soon but not now."""
        owner = pod.controller
        spent = any(budget.status.disruptions_allowed < 1 for budget in self.budgets(pod))
        return spent or owner is None or owner.uid in self._changing

    def out_of_scope(self, pod: Pod) -> str | None:
        if pod.spec.scheduler_name not in self._scope.schedulers:
            return f"belongs to the scheduler {pod.spec.scheduler_name}"
        if pod.opted_out:
            return "has opted out of Podberth"
        if not matches(self._scope.namespaces, self._snapshot.namespaces.labels(pod.metadata.namespace)):
            return "is outside the extender's namespace selector"
        return f"has {kind}, which the planner cannot check" if (kind := unchecked(pod)) else None

    def of(self, pod: Pod, workload: str) -> str | None:
        """Return why the pod may not move, as the rest of a sentence about it."""
        owner, scope, budgets = pod.controller, self._scope, self.budgets(pod)
        if owner is None:
            return NO_CONTROLLER
        if reason := self.out_of_scope(pod) or why_not_evicted(blocker_of(pod), len(budgets), owner.kind):
            return reason
        if owner.kind == "Job" and not scope.jobs:
            return "belongs to a running Job (see --move-jobs)"
        if owner.kind != "Job" and self._replicas[owner.uid] < 2 and not scope.single_replicas:
            return "is a single replica (see --move-single-replicas)"
        if owner.uid in self._broken:
            return "belongs to a workload with a pod that is not Ready"
        recovering = owner.uid in self._changing or workload in scope.just_moved
        if budgets and budgets[0].status.disruptions_allowed < 1 and not recovering:
            return spent_budget(budgets[0].metadata.name)
        return scope.held.get(workload)
