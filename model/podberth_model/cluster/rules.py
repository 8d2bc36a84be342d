"""What may move: one ordered list of named rules. The first that applies keeps a pod, and says why.

The autoscalers' rules are those of their source at its default settings: Cluster Autoscaler 1.36 and
Karpenter 1.13.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import cache
from typing import NamedTuple

from podberth_model.cluster.facts import (
    CRITICAL,
    MIN_ON_DEMAND,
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


class Spread(NamedTuple):
    pods: int
    one_node: bool
    one_zone: bool


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What the operator and the controller allow."""

    schedulers: Collection[str] = ADOPTED
    single_replicas: bool | None = None  # None: only those whose new pod can start first
    jobs: bool = False
    min_on_demand: int = MIN_ON_DEMAND
    held: Mapping[str, str] = field(default_factory=dict)  # By workload or pod UID: why a move went wrong.
    resting: Collection[str] = ()  # Workloads and pods that a plan counts on, but does not move just now.
    began_as: Mapping[str, Spread] = field(default_factory=dict)  # By workload, while its moves go on.
    just_moved: Collection[str] = ()  # Workloads whose budgets may not show their replacements yet.
    remedied: Collection[str] = ()  # Rules to pass over, to learn what their remedies would be worth.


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
    claims: Mapping[str, int]  # how many pods have each claim that only one node can mount
    scope: Scope
    now: float

    @property
    def new_first(self) -> bool:
        """Whether its replacement can start while it runs, as in its Deployment's own roll-out."""
        surges = self.workload is None or self.workload.surge > 0
        return self.pod.deployed and surges and not self.pod.sole_claims

    @property
    def at_once(self) -> float:
        """How many pods its workload's own roll-out would replace at once."""
        if self.workload is None:
            return math.inf
        return max(self.workload.surge if self.new_first else self.workload.unavailable, 1)

    @property
    def single(self) -> bool:
        count = self.workload.replicas if self.workload else self.siblings.count
        return self.pod.controller != "Job" and (count or 0) < 2

    @property
    def shared_claim(self) -> str:
        return next((claim for claim in self.pod.sole_claims if self.claims[claim] > 1), "")

    @property
    def lacking(self) -> str:
        return _lacking(self.pod.requests, self.node.room) if self.node else ""

    @property
    def spent(self) -> bool:
        return any(budget.allowed < 1 for budget in self.budgets)

    @property
    def spent_for_a_move(self) -> bool:
        """The new pod of a move is a spare one, and the budget counts it."""
        return any(each.allowed < 1 and not (self.new_first and each.with_spare) for each in self.budgets)

    @property
    def recovering(self) -> bool:
        return self.siblings.starting or self.pod.owner in self.scope.just_moved

    @property
    def held(self) -> str:
        return self.scope.held.get(self.pod.uid) or self.scope.held.get(self.pod.owner, "")

    @property
    def ready(self) -> bool:
        """Whether a pod that may move can do so now."""
        resting = self.pod.uid in self.scope.resting or self.pod.owner in self.scope.resting
        return not (self.spent_for_a_move or self.siblings.starting or resting)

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
    remedy: str = ""  # What would free the pod, if anything would.


class Hold(NamedTuple):
    rule: str
    reason: str
    remedy: str = ""


def _lacking(asked: Room, held: Room) -> str:
    amounts = [("CPU", asked.cpu, held.cpu), ("memory", asked.memory, held.memory)]
    amounts += [("GPUs", asked.gpus, held.gpus)]
    amounts += [(name, amount, held.extended.get(name, 0)) for name, amount in asked.extended.items()]
    return next((name for name, wanted, there in amounts if wanted > there), "")


def _beside_nominee(c: Case) -> bool:
    counted = (rule.group for rule in c.pod.rules if rule.demand in _HARD)
    return bool(c.unsettled) and any(group in c.unsettled for group in counted)


_MARK_SAFE = 'annotate it with cluster-autoscaler.kubernetes.io/safe-to-evict: "true"'
_MARK_VOLUME = "list the volume in cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
_NAME_PODBERTH = "name Podberth as the scheduler in its template"
_ROLL = "roll the workload out"
_PASSING = ("nominated", "rolling", "under-count")  # These rules cease to apply by themselves.

# fmt: off
RULES = (
    Rule("no-controller", _PLANS, "has no controller to replace it",
         lambda c: not c.pod.owner, "run it from a Deployment"),
    Rule("no-controller", Mover.CLUSTER_AUTOSCALER, "has no controller to replace it",
         lambda c: not c.pod.owner and not c.drained_anyway),
    Rule("pinned", _PODBERTH | _AUTOSCALERS, "named its own node",
         lambda c: c.pod.pinned or c.pod.daemon, "take nodeName out of its template"),
    Rule("other-scheduler", _PODBERTH, "belongs to the scheduler {c.pod.scheduler}",
         lambda c: c.pod.scheduler not in c.scope.schedulers, _NAME_PODBERTH),
    Rule("unknown-scheduler", _AUTOSCALERS, "belongs to the scheduler {c.pod.scheduler}",
         lambda c: c.pod.scheduler not in GENERAL_SCHEDULERS and c.pod.scheduler not in c.scope.schedulers),
    Rule("never-adopted", _PODBERTH, "is in a system namespace, which the webhook never adopts",
         lambda c: (c.pod.system or c.pod.beside_podberth) and c.pod.scheduler in ("", DEFAULT_SCHEDULER),
         _NAME_PODBERTH),
    Rule("excluded", _PODBERTH, "{c.pod.excluded}",
         lambda c: c.pod.excluded, "take podberth.io/opt-out off it, or widen --namespace-selector"),
    # Whatever put the pod there is beyond the simulator.
    Rule("virtual-node", _SIMULATED | Mover.REPACKER, "runs on a virtual node",
         lambda c: c.node and c.node.virtual, "keep it off virtual nodes with a node affinity"),
    Rule("overfills", _SIMULATED, "asks for more {c.lacking} than its node has",
         lambda c: c.lacking, _ROLL),
    Rule("ruled-out", _SIMULATED, "runs on a node that its selectors or tolerations now rule out",
         lambda c: c.node and c.pod.pool and c.pod.pool not in c.node.pools, _ROLL),
    Rule("cannot-tell", _PLANS, "has {c.pod.unmodelled[0]}, which the planner cannot check",
         lambda c: c.pod.unmodelled, "do without that, or drain its node yourself"),
    Rule("cannot-tell", _PLANS, "has a rule about a nominated pod, which the planner cannot check",
         _beside_nominee, "wait for that pod to start"),
    Rule("nominated", _PLANS, "is about to start",
         lambda c: c.pod.nominated, "wait for it to start"),
    # What the pod says of its own eviction.
    Rule("do-not-disrupt", Mover.REPACKER | Mover.KARPENTER, "has karpenter.sh/do-not-disrupt",
         lambda c: c.pod.protected_until > c.now, "take that annotation off"),
    Rule("not-safe-to-evict", Mover.REPACKER | Mover.CLUSTER_AUTOSCALER, "is marked as not safe to evict",
         lambda c: c.pod.safe_to_evict is False,
         "take cluster-autoscaler.kubernetes.io/safe-to-evict off it"),
    Rule("custom-controller", Mover.REPACKER, "belongs to a {c.pod.controller}, which may not replace it",
         lambda c: c.pod.controller not in ("", *REPLACING) and not c.pod.safe_to_evict, _MARK_SAFE),
    Rule("custom-controller", Mover.CLUSTER_AUTOSCALER, "belongs to a {c.pod.controller}",
         lambda c: c.pod.controller not in ("", *REPLACING) and not c.drained_anyway),
    Rule("unknown-controller", _PLANS, "has a controller of an unknown kind",
         lambda c: not c.pod.controller, "record the cluster again"),
    Rule("system", Mover.REPACKER, "is in kube-system and has no budget",
         lambda c: c.in_unguarded_system, "give it a PodDisruptionBudget"),
    Rule("system", Mover.CLUSTER_AUTOSCALER, "is in kube-system, is new and has no budget",
         lambda c: c.in_unguarded_system and not 0 < c.pod.created < c.now - SYSTEM_POD_SECONDS),
    Rule("critical", Mover.REPACKER, "has a system-critical priority",
         lambda c: c.pod.priority >= CRITICAL and not c.pod.safe_to_evict, _MARK_SAFE),
    Rule("job", Mover.REPACKER, "belongs to a running Job",
         lambda c: c.pod.controller == "Job" and not (c.scope.jobs or c.pod.safe_to_evict),
         f"give --move-jobs, or {_MARK_SAFE}"),
    # Its volumes.
    Rule("local-storage", Mover.CLUSTER_AUTOSCALER, "has local storage",
         lambda c: (c.pod.scratch_volumes or c.pod.host_volumes) and not c.drained_anyway),
    Rule("host-volume", Mover.REPACKER, "has local storage in the volume {c.pod.host_volumes[0]}",
         lambda c: c.pod.host_volumes and not c.pod.safe_to_evict, _MARK_VOLUME),
    Rule("scratch-volume", Mover.REPACKER,
         "has local storage in the emptyDir {c.pod.scratch_volumes[0]}, "
         "and is not one of several replicas of a ReplicaSet",
         lambda c: c.pod.scratch_volumes and (c.pod.controller != "ReplicaSet" or c.single)
         and not c.pod.safe_to_evict, _MARK_VOLUME),
    Rule("shared-claim", Mover.REPACKER, "shares the claim {c.shared_claim}, which only one node can mount",
         lambda c: c.shared_claim, "give each pod a claim of its own, or make it ReadWriteMany"),
    # Its workload.
    Rule("no-roll-outs", Mover.ROLL_OUT, "is not of a Deployment",
         lambda c: c.pod.controller != "ReplicaSet"),
    Rule("not-ready", _PLANS, "belongs to a workload with a pod that is not Ready",
         lambda c: c.siblings.broken, "mend that pod"),
    Rule("paused", _PLANS, "belongs to a workload that is paused",
         lambda c: c.workload and c.workload.paused, "resume its roll-out"),
    Rule("rolling", Mover.REPACKER, "belongs to a workload that is rolling out",
         lambda c: len(c.siblings.revisions) > 1 or (c.workload and c.workload.rolling),
         "let the roll-out finish"),
    Rule("under-count", Mover.REPACKER, "belongs to a workload that has fewer pods than it should",
         lambda c: c.workload and c.siblings.count < (c.workload.replicas or 0), "let it reach its count"),
    Rule("outdated", _PLANS, "would come back as another revision",
         lambda c: c.pod.outdated, _ROLL),
    Rule("resized", _PLANS, "would come back larger than it is",
         lambda c: c.pod.replacement, "give its template the requests that it has now"),
    Rule("served-by-revision", Mover.REPACKER, "would leave its Service before its replacement is Ready",
         lambda c: c.new_first and c.pod.served_by_revision,
         "take pod-template-hash out of the Service's selector"),
    Rule("budget", _EVICTING, "is under several budgets, so the API server refuses to evict it",
         lambda c: len(c.budgets) > 1, "let only one budget select it"),
    Rule("budget", _AUTOSCALERS, "is under the budget {c.budgets[0].name}, which allows no disruption",
         lambda c: c.spent and (c.budgets[0].strict or not c.recovering)),
    Rule("budget", Mover.REPACKER, "is under the budget {c.budgets[0].name}, which allows no disruption",
         lambda c: (c.budgets and c.budgets[0].never)
         or (c.spent_for_a_move and (c.budgets[0].strict or not c.recovering)),
         "let that budget allow one, as with maxUnavailable: 1"),
    Rule("single-replica", Mover.REPACKER, "is a single replica",
         lambda c: c.single and c.scope.single_replicas is False, "leave out --no-move-single-replicas"),
    # An evicted pod is still stopping when its ReplicaSet starts the next.
    Rule("recreate", Mover.REPACKER, "is a single replica that must never run twice",
         lambda c: c.single and c.workload and c.workload.recreates and not c.pod.safe_to_evict, _MARK_SAFE),
    Rule("single-replica", Mover.REPACKER, "is a single replica whose replacement cannot start first",
         lambda c: c.single and not (c.new_first or c.scope.single_replicas or c.pod.safe_to_evict),
         "add a replica, or give --move-single-replicas, which stops it for a while"),
    Rule("held", Mover.REPACKER, "{c.held}",
         lambda c: c.held, "see its RepackFailed Event, and wait for the next try"),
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
        self._claims = Counter(claim for pod in facts.pods for claim in pod.sole_claims)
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

    def count(self, workload: str) -> int:
        return self._siblings[workload].count

    def case(self, pod: Pod, now: float | None = None) -> Case:
        budgets = [budget for group in pod.groups for budget in self._budgets.get(group, ())]
        place = self._nodes.get(pod.node), self._workloads.get(pod.owner), self._siblings[pod.owner]
        when = self._now if now is None else now
        return Case(pod, *place, budgets, self._unsettled, self._claims, self._scope, when)

    def is_passing(self, pod: Pod, hold: Hold) -> bool:
        """Whether a pod that stays will end or be freed by itself, and Podberth places the next ones."""
        placed = not (pod.unmodelled or self.hold(pod, Mover.PLACEMENT))
        return placed and (pod.controller == "Job" or hold.rule in _PASSING)

    def hold(self, pod: Pod, mover: Mover, now: float | None = None) -> Hold | None:
        """Return what keeps the pod from any of these movers, if anything does."""
        case = self.case(pod, now)
        for rule in _rules_for(mover):
            if rule.applies(case) and rule.name not in self._scope.remedied:
                return Hold(rule.name, rule.reason.format(c=case), rule.remedy.format(c=case))
        return None
