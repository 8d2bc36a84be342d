"""What may move: one ordered list of named rules. The first that applies keeps a pod, and says why.

The autoscalers' rules are those of their source at its default settings: Cluster Autoscaler 1.36 and
Karpenter 1.13.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import cache
from typing import NamedTuple

from podberth_model.cluster.facts import (
    REPLACING,
    Autoscaler,
    Budget,
    Demand,
    Facts,
    Node,
    Pod,
    Room,
    Workload,
)

PODBERTH, DEFAULT_SCHEDULER = "podberth", "default-scheduler"
ADOPTED = ("", DEFAULT_SCHEDULER, PODBERTH)  # The webhook hands the default scheduler's pods to Podberth.
# These filter nodes as kube-scheduler does. They tell nothing of a cluster, so they are never hashed.
GENERAL_SCHEDULERS = (*ADOPTED, "most-allocated", "gke.io/optimize-utilization-scheduler")
SETTLING_SECONDS = 600.0  # A pod that is not Ready by this age is taken to be broken, and not starting.
SYSTEM_POD_SECONDS = 3600.0  # From this age, Cluster Autoscaler drains a pod of kube-system with no budget.
EXPENDABLE = -10  # It ends pods of a lower priority without a thought.
_HARD = (Demand.APART, Demand.TOGETHER, Demand.EVEN)


class Mover(Flag):
    PLACEMENT = auto()  # Podberth chooses the pod's node when it arrives.
    ROLL_OUT = auto()  # Its workload's next roll-out can be forecast.
    REPACKER = auto()
    CLUSTER_AUTOSCALER = auto()
    KARPENTER = auto()


_PLANS = Mover.ROLL_OUT | Mover.REPACKER
_PODBERTH = Mover.PLACEMENT | _PLANS
_AUTOSCALERS = Mover.CLUSTER_AUTOSCALER | Mover.KARPENTER
_SIMULATED = Mover.PLACEMENT | Mover.ROLL_OUT | _AUTOSCALERS
_EVICTING = Mover.REPACKER | _AUTOSCALERS
DRAINED_BY = {
    Autoscaler.CLUSTER_AUTOSCALER: Mover.CLUSTER_AUTOSCALER,
    Autoscaler.KARPENTER: Mover.KARPENTER,
    Autoscaler.UNKNOWN: _AUTOSCALERS,
}


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What the operator and the controller allow."""

    schedulers: Collection[str] = ADOPTED
    single_replicas: bool = False
    jobs: bool = False
    held: Mapping[str, str] = field(default_factory=dict)  # By workload: why its last move went wrong.
    just_moved: Collection[str] = ()  # Workloads whose budgets may not show their replacements yet.


@dataclass(slots=True)
class Siblings:
    """A workload's pods that are not terminating."""

    count: int = 0
    starting: bool = False  # Some are not Ready yet.
    broken: bool = False
    revisions: set[str] = field(default_factory=set)


class Case(NamedTuple):
    """All that a rule may look at."""

    pod: Pod
    node: Node | None
    workload: Workload | None
    siblings: Siblings
    budgets: list[Budget]
    unsettled: Collection[str]  # the groups that a nominated pod is in, or has a hard rule about
    scope: Scope
    now: float

    @property
    def lacking(self) -> str:
        return _lacking(self.pod.requests, self.node.room) if self.node else ""

    @property
    def spent(self) -> bool:
        return any(budget.allowed < 1 for budget in self.budgets)

    @property
    def recovering(self) -> bool:
        return self.siblings.starting or self.pod.owner in self.scope.just_moved

    @property
    def held(self) -> str:
        return self.scope.held.get(self.pod.owner, "")

    @property
    def in_unguarded_system(self) -> bool:
        return self.pod.system and not self.budgets and not self.pod.safe_to_evict

    @property
    def drained_anyway(self) -> bool:
        return bool(self.pod.safe_to_evict) or self.pod.priority < EXPENDABLE


class Rule(NamedTuple):
    name: str
    heeded_by: Mover
    reason: str  # The rest of a sentence about the pod. `c` is the case.
    applies: Callable[[Case], object]


class Hold(NamedTuple):
    rule: str
    reason: str


def _lacking(asked: Room, held: Room) -> str:
    amounts = [("CPU", asked.cpu, held.cpu), ("memory", asked.memory, held.memory)]
    amounts += [("GPUs", asked.gpus, held.gpus)]
    amounts += [(name, amount, held.extended.get(name, 0)) for name, amount in asked.extended.items()]
    return next((name for name, wanted, there in amounts if wanted > there), "")


def _beside_nominee(c: Case) -> bool:
    counted = (rule.group for rule in c.pod.rules if rule.demand in _HARD)
    return bool(c.unsettled) and any(group in c.unsettled for group in counted)


# fmt: off
RULES = (
    Rule("no-controller", _PLANS, "has no controller to replace it",
         lambda c: not c.pod.owner),
    Rule("no-controller", Mover.CLUSTER_AUTOSCALER, "has no controller to replace it",
         lambda c: not c.pod.owner and not c.drained_anyway),
    Rule("pinned", _PODBERTH | _AUTOSCALERS, "named its own node",
         lambda c: c.pod.pinned or c.pod.daemon),
    Rule("other-scheduler", _PODBERTH,
         "belongs to the scheduler {c.pod.scheduler} unless its template names Podberth",
         lambda c: c.pod.scheduler not in c.scope.schedulers),
    Rule("unknown-scheduler", _AUTOSCALERS, "belongs to the scheduler {c.pod.scheduler}",
         lambda c: c.pod.scheduler not in GENERAL_SCHEDULERS and c.pod.scheduler not in c.scope.schedulers),
    Rule("never-adopted", _PODBERTH,
         "is in a system namespace, which the webhook never adopts, so its template must name Podberth",
         lambda c: (c.pod.system or c.pod.beside_podberth) and c.pod.scheduler in ("", DEFAULT_SCHEDULER)),
    Rule("excluded", _PODBERTH, "{c.pod.excluded}",
         lambda c: c.pod.excluded),
    # Whatever put the pod there is beyond the simulator.
    Rule("virtual-node", _SIMULATED | Mover.REPACKER, "runs on a virtual node",
         lambda c: c.node and c.node.virtual),
    Rule("overfills", _SIMULATED, "asks for more {c.lacking} than its node has",
         lambda c: c.lacking),
    Rule("ruled-out", _SIMULATED, "runs on a node that its selectors or tolerations now rule out",
         lambda c: c.node and c.pod.pool and c.pod.pool not in c.node.pools),
    Rule("cannot-tell", _PLANS, "has {c.pod.unmodelled[0]}, which the planner cannot check",
         lambda c: c.pod.unmodelled),
    Rule("cannot-tell", _PLANS, "has a rule about a nominated pod, which the planner cannot check",
         _beside_nominee),
    Rule("nominated", _PLANS, "is about to start",
         lambda c: c.pod.nominated),
    # What the pod says of its own eviction.
    Rule("do-not-disrupt", Mover.REPACKER | Mover.KARPENTER, "has karpenter.sh/do-not-disrupt",
         lambda c: c.pod.protected_until > c.now),
    Rule("not-safe-to-evict", Mover.REPACKER | Mover.CLUSTER_AUTOSCALER, "is marked as not safe to evict",
         lambda c: c.pod.safe_to_evict is False),
    Rule("custom-controller", Mover.REPACKER, "belongs to a {c.pod.controller}, which may not replace it",
         lambda c: c.pod.controller not in ("", *REPLACING) and not c.pod.safe_to_evict),
    Rule("custom-controller", Mover.CLUSTER_AUTOSCALER, "belongs to a {c.pod.controller}",
         lambda c: c.pod.controller not in ("", *REPLACING) and not c.drained_anyway),
    Rule("unknown-controller", _PLANS, "has a controller of an unknown kind",
         lambda c: not c.pod.controller),
    Rule("local-storage", Mover.REPACKER, "has local storage",
         lambda c: c.pod.local_storage and not c.pod.safe_to_evict),
    Rule("local-storage", Mover.CLUSTER_AUTOSCALER, "has local storage",
         lambda c: c.pod.local_storage and not c.drained_anyway),
    Rule("system", Mover.REPACKER, "is in kube-system and has no budget",
         lambda c: c.in_unguarded_system),
    Rule("system", Mover.CLUSTER_AUTOSCALER, "is in kube-system, is new and has no budget",
         lambda c: c.in_unguarded_system and not 0 < c.pod.created < c.now - SYSTEM_POD_SECONDS),
    Rule("volumes", Mover.REPACKER, "has persistent volumes",
         lambda c: c.pod.volume_zones is not None),
    # Its workload.
    Rule("no-roll-outs", Mover.ROLL_OUT, "is not of a Deployment",
         lambda c: c.pod.controller != "ReplicaSet"),
    Rule("job", Mover.REPACKER, "belongs to a running Job (see --move-jobs)",
         lambda c: c.pod.controller == "Job" and not c.scope.jobs),
    Rule("not-ready", _PLANS, "belongs to a workload with a pod that is not Ready",
         lambda c: c.siblings.broken),
    Rule("paused", _PLANS, "belongs to a workload that is paused",
         lambda c: c.workload and c.workload.paused),
    Rule("rolling", Mover.REPACKER, "belongs to a workload that is rolling out",
         lambda c: len(c.siblings.revisions) > 1),
    Rule("under-count", Mover.REPACKER, "belongs to a workload that has fewer pods than it should",
         lambda c: c.workload and c.siblings.count < (c.workload.replicas or 0)),
    Rule("outdated", _PLANS, "would come back as another revision",
         lambda c: c.pod.outdated),
    Rule("resized", _PLANS, "would come back larger than it is",
         lambda c: c.pod.replacement),
    Rule("budget", _EVICTING, "is under several budgets, so the API server refuses to evict it",
         lambda c: len(c.budgets) > 1),
    Rule("budget", _EVICTING, "is under the budget {c.budgets[0].name}, which allows no disruption",
         lambda c: c.spent and (c.budgets[0].strict or not c.recovering)),
    Rule("single-replica", Mover.REPACKER, "is a single replica (see --move-single-replicas)",
         lambda c: c.pod.controller != "Job" and c.siblings.count < 2 and not c.scope.single_replicas),
    Rule("held", Mover.REPACKER, "{c.held}",
         lambda c: c.held),
)
# fmt: on


@cache
def _rules_for(mover: Mover) -> tuple[Rule, ...]:
    return tuple(rule for rule in RULES if rule.heeded_by & mover)


class Judge:
    """Applies the rules to the pods of one cluster."""

    def __init__(self, facts: Facts, scope: Scope) -> None:
        self._now, self._scope = facts.time, scope
        self._nodes = {node.name: node for node in facts.nodes}
        self._workloads = {workload.name: workload for workload in facts.workloads}
        self._budgets: defaultdict[str, list[Budget]] = defaultdict(list)
        for budget in sorted(facts.budgets, key=lambda budget: budget.name):
            self._budgets[budget.group].append(budget)
        self._siblings: defaultdict[str, Siblings] = defaultdict(Siblings)
        self._unsettled: set[str] = set()
        for pod in facts.pods:
            if pod.nominated:
                self._unsettled |= {*pod.groups, *(each.group for each in pod.rules if each.demand in _HARD)}
            if pod.owner and not pod.terminating:
                siblings = self._siblings[pod.owner]
                siblings.count += 1
                siblings.revisions.add(pod.revision)
                if not pod.ready and facts.time - pod.created > SETTLING_SECONDS:
                    siblings.broken = True
                elif not pod.ready:
                    siblings.starting = True

    def case(self, pod: Pod, now: float | None = None) -> Case:
        budgets = [budget for group in pod.groups for budget in self._budgets.get(group, ())]
        place = self._nodes.get(pod.node), self._workloads.get(pod.owner), self._siblings[pod.owner]
        return Case(pod, *place, budgets, self._unsettled, self._scope, self._now if now is None else now)

    def hold(self, pod: Pod, mover: Mover, now: float | None = None) -> Hold | None:
        """Return what keeps the pod from any of these movers, if anything does."""
        case = self.case(pod, now)
        for rule in _rules_for(mover):
            if rule.applies(case):
                return Hold(rule.name, rule.reason.format(c=case))
        return None
