"""From a snapshot of the cluster to a plan, and from a plan to the moves that can be made now."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.prices import hourly_prices
from podberth_model.placement.placer import Placer
from podberth_model.plan.draft import Purpose, copy_cluster, new_draft
from podberth_model.plan.moves import Limits, choose_moves, wait
from podberth_model.plan.planner import plan
from podberth_model.recording.blockers import Blocker
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.repack.blockers import Blockers, Scope, leaving
from podberth_scheduler.repack.constraints import constraints_of
from podberth_scheduler.repack.marks import is_tainted
from podberth_scheduler.repack.view import Snapshot
from podberth_scheduler.state.eviction import blocker_of, protected
from podberth_scheduler.state.room import Needs, Room


class Move(NamedTuple):
    pod: Pod
    workload: str
    target: str
    purpose: Purpose
    cause: str  # the node for whose sake it moves

    @property
    def name(self) -> str:
        return f"{self.pod.metadata.namespace}/{self.pod.metadata.name}"

    @property
    def source(self) -> str:
        return self.pod.spec.node_name

    @property
    def why(self) -> str:
        return {
            Purpose.EMPTY: f"to empty {self.cause}",
            Purpose.MAKE_ROOM: f"to make room on {self.cause} for a Pending GPU pod",
            Purpose.COOL: f"to cool {self.cause}",
        }[self.purpose]


class Planning:
    """A draft of one snapshot, with what may move in it."""

    def __init__(self, snapshot: Snapshot, scope: Scope) -> None:
        self.snapshot, self._blockers = snapshot, Blockers(snapshot, scope)
        self.names = {row: node.name for row, node in snapshot.nodes.items()}
        self._node_rows = {name: row for row, name in self.names.items()}
        self.blocked: dict[int, str] = {}  # By pod row: why it may not move.
        self.kept: dict[int, str] = {}  # By node row: why none of its pods may.
        self.cost_after = 0.0
        movable, pending = self._sort_pods()
        self._pending = np.array(pending, np.int32)
        constraints, eligible = constraints_of(snapshot, {*movable, *pending})
        # The extender has long since seen these nodes offered, which is what the features compare with.
        snapshot.state.nodes["offered"] = eligible.any(axis=0)
        self.draft = draft = new_draft(snapshot.state, constraints, eligible)
        draft.pods["target"], draft.pods["movable"][movable] = NOWHERE, True
        draft.nodes["price"] = hourly_prices(snapshot.state.nodes)
        for row, node in snapshot.nodes.items():
            whole = snapshot.node_objects[node.name]
            closed = "it is virtual" if snapshot.state.nodes["virtual"][row] else leaving(node, whole)
            if reason := closed or protected(whole.annotations):
                self.kept[row] = reason
            draft.nodes["may_receive"][row], draft.nodes["may_empty"][row] = not closed, row not in self.kept
            draft.nodes["purpose"][row] = Purpose.EMPTY * is_tainted(whole)

    def _sort_pods(self) -> tuple[list[int], list[int]]:
        movable, pending, homes = [], [], self.snapshot.state.pods["node"].tolist()
        for row, pod in self.snapshot.rows.items():
            if (bound := self.snapshot.bound.get(pod.metadata.uid)) is None:
                pending += [row] * (self._blockers.out_of_scope(pod) is None)
            elif bound.facts.terminating:
                continue
            elif bound.shape.daemon:
                if blocker_of(pod) is Blocker.DO_NOT_DISRUPT:
                    self.kept[homes[row]] = f"{bound.name} has karpenter.sh/do-not-disrupt"
            elif reason := self._blockers.of(pod, bound.shape.owner):
                self.blocked[row] = reason
            else:
                movable.append(row)
        return movable, pending

    def plan(self, placer: Placer, *, stayed_hot: Collection[str]) -> list[Move]:
        draft = self.draft
        hot = [self._node_rows[name] for name in stayed_hot]
        draft.nodes["stayed_hot"][hot] = draft.nodes["may_empty"][hot]
        work = placer.workspace(len(draft.nodes))
        self.cost_after = plan(draft, self.snapshot.state, self._pending, work, placer)
        return self._moves(draft.moves[: draft.progress["moves"][0]].tolist())

    @property
    def cost_before(self) -> float:
        return float(self.draft.progress["cost_before"][0])

    def purposes(self) -> dict[str, Purpose]:
        """Return the nodes that pods should leave."""
        found = self.draft.nodes["purpose"]
        return {name: Purpose(found[row]) for row, name in self.names.items() if found[row]}

    def wait(self, wasted: Mapping[str, float], seconds: float, patience: float) -> dict[str, float]:
        """Add these seconds to what each node has wasted, and return the new totals."""
        nodes = self.draft.nodes
        nodes["wasted"][list(self.names)] = [wasted.get(name, 0.0) for name in self.names.values()]
        wait(self.draft, seconds, patience)
        return {name: float(nodes["wasted"][row]) for row, name in self.names.items()}

    def due(self) -> set[str]:
        return {name for row, name in self.names.items() if self.draft.nodes["due"][row]}

    def choose(self, limits: Limits) -> list[Move]:
        """Return the due moves that can be made at once."""
        draft = self.draft
        for row in draft.moves[: draft.progress["moves"][0]].tolist():
            draft.pods["ready"][row] = not self._blockers.must_wait(self.snapshot.rows[row])
        return self._moves(draft.chosen[: choose_moves(draft, limits)].tolist())

    def validate(self, moves: Sequence[Move], limits: Limits) -> list[Move]:
        """Return those of an earlier snapshot's moves that still hold in this one."""
        draft, count = self.draft, 0
        copy_cluster(draft, self.snapshot.state, self._pending)
        rows = {pod.metadata.uid: row for row, pod in self.snapshot.rows.items()}
        for move in moves:
            row = rows.get(move.pod.metadata.uid, NOWHERE)
            target, cause = (self._node_rows.get(name, NOWHERE) for name in (move.target, move.cause))
            if NOWHERE in (row, target, cause) or not draft.pods["movable"][row]:
                continue
            if draft.nodes["may_receive"][target] and draft.nodes["may_empty"][draft.pods["home"][row]]:
                draft.pods["target"][row] = draft.pods["first_target"][row] = target
                draft.pods["cause"][row], draft.moves[count], count = cause, row, count + 1
                draft.nodes["due"][cause], draft.nodes["purpose"][cause] = True, move.purpose
        draft.progress["moves"] = count
        return self._within_budgets(self._with_room(self.choose(limits)))

    def _with_room(self, moves: list[Move]) -> list[Move]:
        """The fit rule counts every resource, and the planner only those that the network sees."""
        bound, targets = self.snapshot.bound, {move.target for move in moves}
        needs = [Needs.of(move.pod, dict(bound[move.pod.metadata.uid].requests)) for move in moves]
        room = Room(
            (node for node in self.snapshot.nodes.values() if node.name in targets),
            self.snapshot.holders,
            needs,
        )
        free, kept = room.free(), []
        for move, need in zip(moves, needs, strict=True):
            if room.slots(free, need)[room.rows[move.target]] >= 1:
                free[room.rows[move.target]] -= room.demand(need.requests)
                kept.append(move)
        return kept

    def _within_budgets(self, moves: list[Move]) -> list[Move]:
        """Several workloads may share a budget."""
        spent, kept = Counter[str](), []
        for move in moves:
            budgets = self._blockers.budgets(move.pod)
            if all(spent[each.metadata.uid] < each.status.disruptions_allowed for each in budgets):
                spent.update(each.metadata.uid for each in budgets)
                kept.append(move)
        return kept

    def _moves(self, rows: list[int]) -> list[Move]:
        moves, purposes = [], self.draft.nodes["purpose"]
        targets, causes = (self.draft.pods[column][rows].tolist() for column in ("target", "cause"))
        for row, target, cause in zip(rows, targets, causes, strict=True):
            pod = self.snapshot.rows[row]
            workload = self.snapshot.bound[pod.metadata.uid].shape.owner
            moves.append(Move(pod, workload, self.names[target], Purpose(purposes[cause]), self.names[cause]))
        return moves
