"""The one set-up of the planner: from a cluster's facts to a plan, and to the moves that can be made now."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from podberth_model.cluster.bill import bill, paid_nodes
from podberth_model.cluster.facts import assumptions
from podberth_model.cluster.floor import is_spare
from podberth_model.cluster.moment import Moment
from podberth_model.cluster.node import HOT, NOWHERE
from podberth_model.cluster.offers import kind_of
from podberth_model.cluster.rules import Hold, Judge, Mover, Scope, Spread
from podberth_model.cluster.tables import numbered
from podberth_model.compiled import Flags
from podberth_model.placement.placer import Placer
from podberth_model.plan.draft import Purpose, begin, new_draft
from podberth_model.plan.moves import Limits, choose_moves, commit, wait
from podberth_model.plan.plan import Commitment, Held, Move, Plan, Started, Staying
from podberth_model.plan.planner import plan

MOST_PENDING = 100  # that a plan makes room for, the oldest first


class Planning:
    """A draft of one moment, with what may move in it. A pod counts as Pending from `pending_for` seconds."""

    def __init__(self, moment: Moment, scope: Scope, *, pending_for: float = -math.inf) -> None:
        self.moment, self.judge = moment, Judge(moment.facts, scope)
        self.holds: dict[int, Hold] = {}  # By pod row.
        movable, pending = [], []
        for row, pod in enumerate(moment.pods):
            if pod.daemon:
                continue
            if not pod.node:
                stuck = pod.unschedulable and moment.facts.time - pod.created >= pending_for
                if stuck and not pod.unmodelled and not self.judge.hold(pod, Mover.PLACEMENT):
                    pending.append(row)
            elif hold := self.judge.hold(pod, Mover.REPACKER):
                self.holds[row] = hold
            else:
                movable.append(row)
        pending.sort(key=lambda row: -moment.pods[row].priority)
        self._pending = np.array(pending[:MOST_PENDING], np.int32)
        self.draft = draft = new_draft(moment.state, moment.constraints, moment.prices, moment.supply)
        present, kinds = len(moment.nodes), [*map(kind_of, moment.nodes)]
        kinds += [kinds[moment.rows[nodes[0]]] if nodes else kind_of(node) for node, nodes in moment.offers]
        numbers = numbered(kinds)
        draft.nodes["kind"], draft.nodes["startable"][present:] = [numbers[kind] for kind in kinds], True
        draining = [row for row, node in enumerate(moment.nodes) if node.draining]
        draft.pods["displaced"] = np.isin(moment.homes, draining) & ~moment.state.pods["daemon"]
        draft.pods["movable"][movable] = True
        draft.pods["passing"][list(self.holds)] = [
            self.judge.is_passing(moment.pods[row], hold) for row, hold in self.holds.items()
        ]
        cases = [self.judge.case(moment.pods[row]) for row in movable]
        for column in ("new_first", "ready", "at_once"):
            draft.pods[column][movable] = [getattr(case, column) for case in cases]
        moment.state.pods["min_on_demand"] = scope.min_on_demand
        self._owners = dict(
            zip((pod.owner for pod in moment.pods), moment.state.pods["owner"].tolist(), strict=True)
        )
        for name, spread in scope.began_as.items():
            if name in self._owners and spread.pods == self.judge.count(name):
                moment.state.owners["one_node"][self._owners[name]] = spread.one_node
                moment.state.owners["one_zone"][self._owners[name]] = spread.one_zone
        self._closed = closed = [self._why_closed(row) for row in range(len(moment.all_nodes))]
        draft.nodes["may_receive"] = [not reason for reason in closed]
        draft.nodes["may_give"] = draft.nodes["may_receive"] & [
            not node.protected for node in moment.all_nodes
        ]
        draft.nodes["purpose"] = [Purpose.EMPTY if node.marked else Purpose.NONE for node in moment.all_nodes]
        # The extender has long since seen these nodes offered, which is what the features compare with.
        pools = np.unique(moment.constraints.pool[movable + pending])
        moment.state.nodes["offered"] = moment.constraints.allowed[pools].any(axis=0)

    def _why_closed(self, row: int) -> str:
        """Return why no pod may move from the node or to it, if none may."""
        node, state = self.moment.all_nodes[row], self.moment.state.nodes[row : row + 1]
        if node.virtual:
            return "it is virtual"
        # In a cluster that has usage, requests say too little of what the pods there need.
        unmeasured = self.moment.facts.usage and state["work_pods"][0] and state["cpu_sample"][0] < 0
        return node.leaving or ("its usage cannot be read" if unmeasured else "")

    def spread_of(self, workload: str) -> Spread:
        """Return how it was spread before its moves began, which sets its floor."""
        owners, row = self.moment.state.owners, self._owners[workload]
        return Spread(
            self.judge.count(workload), bool(owners["one_node"][row]), bool(owners["one_zone"][row])
        )

    def hot_nodes(self) -> list[str]:
        strain = self.moment.state.nodes["strain"]
        return [name for name, row in self.moment.rows.items() if strain[row] >= HOT]

    def plan(self, placer: Placer, stayed_hot: Collection[str] | None = None) -> Plan:
        """One look cannot tell how long a node has been hot, so by default all hot nodes count."""
        draft, moment = self.draft, self.moment
        hot = [moment.rows[name] for name in (self.hot_nodes() if stayed_hot is None else stayed_hot)]
        draft.nodes["stayed_hot"][hot] = draft.nodes["may_give"][hot]
        draft.terms["appraises"] = placer.in_money
        cost = plan(draft, moment.state, self._pending, placer.workspace(len(draft.nodes)), placer)
        after: defaultdict[int, list[int]] = defaultdict(list)
        for row, target in enumerate(draft.pods["target"].tolist()):
            if target != NOWHERE and not moment.pods[row].daemon:
                after[target].append(row)
        paid = paid_nodes(moment.state.nodes)
        paid_then = moment.paid_with([len(after.get(row, ())) for row in range(len(paid))])
        staying = (
            Staying(
                node.name, round(float(moment.prices[row]), 6), len(after[row]), self._keeper(row, after[row])
            )
            for row, node in enumerate(moment.nodes)
            if paid_then[row]
        )
        return Plan(
            cost_before=bill(moment.state.nodes, moment.prices),
            cost_after=float(cost),
            moves=tuple(self._moves(draft.moves[: draft.progress["moves"][0]].tolist())),
            emptied_nodes=tuple(moment.nodes[row].name for row in np.flatnonzero(paid & ~paid_then)),
            staying_nodes=tuple(sorted(staying, key=lambda each: -each.hourly_cost)),
            staying_pods=tuple(self._held()),
            assumptions=tuple(assumptions(moment.facts)),
            started_nodes=self._started(paid_then),
        )

    def expect(self, *, patience: float, most_started: int, started_share: float, peak: float) -> None:
        """Before `plan`, set the terms of a controller. Without them a plan shows all that could be saved."""
        terms = self.draft.terms
        terms["patience"], terms["peak"] = patience, peak
        terms["most_started"], terms["started_share"] = most_started, started_share

    @property
    def peak(self) -> float:
        return float(self.draft.terms["peak"][0])

    def carry(self, commitment: Commitment) -> None:
        """Before `plan`, have it go on with this."""
        rows, targets = self.moment.rows, commitment.targets
        self.draft.nodes["committed"][[rows[name] for name in commitment.sources & rows.keys()]] = True
        self.draft.pods["promised"] = [
            rows.get(targets.get(pod.uid, ""), NOWHERE) for pod in self.moment.pods
        ]

    @property
    def carrying(self) -> bool:
        """After `plan`, whether it goes on with some of that."""
        return bool(self.draft.nodes["committed"].any())

    def commit(self) -> Commitment | None:
        """After `wait`, return the due part of the plan that opens nodes."""
        commit(self.draft)
        names, pods = np.array([node.name for node in self.moment.all_nodes]), self.moment.pods
        promised, sources = (
            self.draft.pods["promised"],
            frozenset(names[self.draft.nodes["committed"]].tolist()),
        )
        targets = {pods[row].uid: str(names[promised[row]]) for row in np.flatnonzero(promised != NOWHERE)}
        opened = self.draft.nodes["opened"] & np.isin(range(len(names)), promised)
        return (
            Commitment(sources, targets, frozenset(names[opened].tolist()), self._started(opened))
            if sources
            else None
        )

    def _started(self, chosen: Flags) -> tuple[Started, ...]:
        moment, targets = self.moment, self.draft.pods["target"]
        return tuple(
            Started(
                moment.all_nodes[row],
                round(float(moment.prices[row]), 6),
                int(np.count_nonzero(targets == row)),
                offer.nodes[0] if offer.nodes else offer.template.name,
            )
            for row, offer in enumerate(moment.offers, len(moment.nodes))
            if chosen[row]
        )

    def purposes(self) -> dict[str, Purpose]:
        """Return the nodes that pods should leave."""
        found = self.draft.nodes["purpose"]
        return {name: Purpose(found[row]) for name, row in self.moment.rows.items() if found[row]}

    def marks(self) -> set[str]:
        """Return the nodes that new pods should avoid."""
        awaited = np.flatnonzero(self.draft.nodes["awaited"][: len(self.moment.nodes)])
        return {*self.purposes(), *(self.moment.nodes[row].name for row in awaited)}

    def first_to_go(self, nodes: Collection[str]) -> set[str]:
        """Return the UIDs of the pods there that a scale-in may take first, and still keep the floor."""
        state, chosen = self.moment.state, set()
        for row in self.draft.moves[: self.draft.progress["moves"][0]].tolist():
            pod = self.moment.pods[row]
            # No other controller reads a deletion cost.
            if pod.node in nodes and pod.controller == "ReplicaSet" and is_spare(state, row):
                state.pods["leaving"][row] = True
                chosen.add(pod.uid)
        state.pods["leaving"] = False
        return chosen

    def wait(self, wasted: Mapping[str, float], seconds: float, patience: float) -> dict[str, float]:
        """Add these seconds to what each node has wasted, and return the new totals."""
        self.draft.nodes["wasted"][: len(self.moment.rows)] = [
            wasted.get(name, 0.0) for name in self.moment.rows
        ]
        wait(self.draft, seconds, patience)
        return dict(zip(self.moment.rows, self.draft.nodes["wasted"].tolist(), strict=False))

    def due(self) -> set[str]:
        return {name for name in self.purposes() if self.draft.nodes["due"][self.moment.rows[name]]}

    def choose(self, limits: Limits) -> list[Move]:
        """Return the due moves that can be made at once. A workload or budget that is recovering waits."""
        draft, spent, kept = self.draft, Counter[str](), []
        for move in self._moves(draft.chosen[: choose_moves(draft, limits)].tolist()):
            # Several workloads may share a budget. A new pod that starts first makes up for the old one.
            budgets = [] if move.new_first else self.judge.case(move.pod).budgets
            if all(spent[each.name] < each.allowed for each in budgets):
                spent.update(each.name for each in budgets)
                kept.append(move)
        return kept

    def validate(self, moves: Sequence[Move], limits: Limits) -> list[Move]:
        """Return those of an earlier moment's moves that still hold in this one."""
        draft, moment, count = self.draft, self.moment, 0
        begin(draft, moment.state)
        rows = {pod.uid: row for row, pod in enumerate(moment.pods)}
        for move in moves:
            row = rows.get(move.pod.uid, NOWHERE)
            target, cause = (moment.rows.get(name, NOWHERE) for name in (move.target, move.cause))
            if NOWHERE in (row, target, cause) or not draft.pods["movable"][row]:
                continue
            if draft.nodes["may_receive"][target] and draft.nodes["may_give"][moment.homes[row]]:
                draft.pods["target"][row] = draft.pods["first_target"][row] = target
                draft.pods["cause"][row], draft.moves[count], count = cause, row, count + 1
                draft.nodes["due"][cause], draft.nodes["purpose"][cause] = True, move.purpose
        draft.progress["moves"] = count
        return self.choose(limits)

    def _moves(self, rows: list[int]) -> list[Move]:
        nodes, purposes = self.moment.all_nodes, self.draft.nodes["purpose"]
        columns = (self.draft.pods[column][rows].tolist() for column in ("target", "cause", "new_first"))
        return [
            Move(
                self.moment.pods[row], nodes[target].name, Purpose(purposes[cause]), nodes[cause].name, first
            )
            for row, target, cause, first in zip(rows, *columns, strict=True)
        ]

    def _held(self) -> Iterator[Held]:
        moment, holders = self.moment, Counter(self.moment.homes[list(self.holds)].tolist())
        for row, hold in self.holds.items():
            pod, home = moment.pods[row], moment.homes[row]
            share = 0.0 if pod.node in moment.fixed else float(moment.prices[home]) / holders[home]
            yield Held(pod.name, pod.owner, pod.node, round(share, 6), *hold)

    def _keeper(self, row: int, pods: list[int]) -> str:
        """Return what keeps a node, given the pods that are on it after the moves."""
        node, described = self.moment.nodes[row], self.moment.pods
        if reason := self._closed[row] or self.moment.fixed.get(node.name):
            return reason
        if held := [pod for pod in pods if pod in self.holds]:
            others = f"; {len(held) - 1} more may not move" if len(held) > 1 else ""
            return f"{described[held[0]].name} {self.holds[held[0]].reason}{others}"
        if (homeless := int(self.draft.nodes["kept_by"][row])) in pods:
            return f"no cheaper room was found for {described[homeless].name}"
        return "no cheaper room was found for its pods"
