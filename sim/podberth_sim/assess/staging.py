"""Turns a real cluster's nodes and pods into an episode, in which its autoscaler can add and remove nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as changed

from podberth_model.cluster.facts import Node, Pod
from podberth_model.cluster.offers import kind_of
from podberth_model.cluster.rules import Judge, Mover, Scope
from podberth_model.cluster.tables import compile_facts, numbered
from podberth_model.compiled import Flags, Floats, Longs
from podberth_sim.assess.present import CPU, MEMORY, SLOTS, Present
from podberth_sim.placement.episode import (
    WAIT,
    Episode,
    Kind,
    Scaler,
    events_until,
    new_lifecycles,
    set_scored,
)
from podberth_sim.placement.priced import startable_nodes


class Stage(NamedTuple):
    """Every node that can be there."""

    nodes: Sequence[Node]
    likes: Sequence[Node]  # for each, a node that was seen and is of its kind
    there: Flags  # at the start
    fixed: Flags
    prices: Floats
    overhead: Floats  # what DaemonSet pods request, as in `Present`


class Cast(NamedTuple):
    """Every pod. Many are of one kind."""

    kinds: Sequence[Pod]
    judged_as: Sequence[Pod]  # for each kind, the pod of today whose rules it follows
    kind: Longs
    arrival: Floats
    end: Floats
    node: Longs  # of one that is there from the start, or else NOWHERE


@dataclass(frozen=True, kw_only=True)
class StagedEpisode(Episode):
    """What may move is judged from the cluster's own facts and the operator's flags."""

    judge: Judge
    cast: Cast
    rows: Longs  # by node: its row on the stage

    def evictable(self, mover: Mover, scope: Scope, *, replicas: int = 2) -> Flags:
        return self._by_pod([not self.judge.hold(pod, mover) for pod in self.cast.judged_as])

    def starts_first(self) -> Flags:
        return self._by_pod([self.judge.case(pod).new_first for pod in self.cast.judged_as])

    def passing(self, scope: Scope) -> Flags:
        holds = ((pod, self.judge.hold(pod, Mover.REPACKER)) for pod in self.cast.judged_as)
        return self._by_pod([hold is not None and self.judge.is_passing(pod, hold) for pod, hold in holds])

    def _by_pod(self, by_kind: list[bool]) -> Flags:
        return np.array(by_kind, np.bool_).take(self.cast.kind)


def stage_of(present: Present) -> Stage:
    moment = present.moment
    likes = [*moment.nodes, *(moment.nodes[moment.rows[offer.nodes[0]]] for offer in present.offers)]
    fixed = moment.state.nodes["fixed"]
    return Stage(present.nodes, likes, present.there, fixed, present.prices, present.overhead)


def staged(present: Present, stage: Stage, cast: Cast, *, polls: Floats, checks: Floats) -> StagedEpisode:
    """The last check ends it. It has no usage and no scaler yet."""
    numbers = numbered(map(kind_of, stage.likes))
    kinds = np.array([numbers[kind_of(node)] for node in stage.likes], np.int32)
    rows = np.argsort(kinds, kind="stable")  # A scaler needs like nodes side by side.
    # A virtual node has no price here, so a pod that went there would look free. It is in no pod's pool.
    nodes = [changed(node, pools=()) if node.virtual else node for node in map(stage.nodes.__getitem__, rows)]
    tables = compile_facts(nodes, cast.kinds, present.price_list)
    tables.nodes["fixed"], tables.nodes["marked"] = stage.fixed[rows], False
    tables.pods["min_on_demand"] = present.scope.min_on_demand
    overhead = stage.overhead[rows][:, [SLOTS, CPU, MEMORY]].T
    first, changes = startable_nodes(tables.nodes, stage.there[rows], *overhead)
    lives = new_lifecycles(tables, cast.kind)
    pinned = cast.node >= 0
    lives["arrival"], lives["end"] = cast.arrival, cast.end
    lives["node"][pinned] = np.argsort(rows)[cast.node[pinned]]
    allowed = ([each.allowed for each in present.judge.case(pod).budgets] for pod in cast.judged_as)
    lives["budget"] = np.array([max(min(each), 1) if each else 0 for each in allowed])[cast.kind]
    times = {
        Kind.END: cast.end,
        Kind.PIN: np.where(pinned, 0, np.inf),
        Kind.POLL: polls,
        Kind.ARRIVE: np.where(pinned, np.inf, cast.arrival),
        Kind.CHECK: checks,
    }
    events = events_until(times, checks[-1])
    set_scored(events, events["time"])
    return StagedEpisode(
        nodes=first,
        pods=tables.pods[cast.kind],
        lifecycles=lives,
        events=events,
        refusal=WAIT,
        end=float(checks[-1]),
        node_prices=stage.prices[rows],
        node_pools=kinds[rows],
        changes=changes,
        pools=tables.pools.with_empty_row(),
        domains=tables.domains,
        room=tables.room,
        profiles=tables.profiles,
        shuffled=True,
        starts_nodes=present.starts_nodes,
        judge=present.judge,
        cast=cast,
        rows=rows,
    )


def repacked(episode: StagedEpisode, scaler: Scaler) -> StagedEpisode:
    """Return it with the repacker beside this autoscaler, and Cluster Autoscaler with the expander."""
    beside = Scaler.EXPANDER if scaler is Scaler.CLUSTER_AUTOSCALER else scaler
    return replace(episode, scaler=Scaler.REPACK_REPLICAS, beside=beside)
