"""A cluster's facts at one moment, compiled, with each pod on its node and its use counted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_type_hints

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from podberth_model.cluster.bill import paid_nodes, why_fixed
from podberth_model.cluster.constraints import Constraints, enter, new_constraints
from podberth_model.cluster.demand import Demand
from podberth_model.cluster.facts import MIB, Facts, Node, Pod, Usage
from podberth_model.cluster.floor import note_spread
from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.offers import Offer, kind_name
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.prices import hourly_prices
from podberth_model.cluster.state import (
    Owner,
    State,
    absent,
    absorb_samples,
    new_owners,
    note_arrival,
    open_nodes,
    place,
)
from podberth_model.cluster.tables import allowed_by, compile_facts
from podberth_model.cluster.what_if import Supply
from podberth_model.compiled import Flags, Ints, Table, kernel, new_table

_SAMPLE_SECONDS = 1e-3, 300.0  # the least and the most that one poll stands for

_OF_THE_MOMENT = ("first_pod", "revision", "had_on_demand", "one_node", "one_zone")  # an owner's columns


class Habits:
    """What each workload has been seen to use. A controller hands it from one moment to the next."""

    def __init__(self) -> None:
        self.rows: dict[str, int] = {}
        self.owners: Table[Owner] = new_owners(0)
        self.polled = np.inf


@kernel
def _place_all(state: State, constraints: Constraints, homes: Ints) -> None:
    for row, node in enumerate(homes):
        if not state.pods[row].daemon:
            note_arrival(state, row)
        if node != NOWHERE:
            place(state, row, node, 0)
            enter(constraints, row, node)
    for owner in range(len(state.owners)):
        note_spread(state, owner)


def _as_it_counts(pod: Pod) -> Pod:
    """A nominated pod already has its room. One that is terminating takes room, but keeps no node."""
    if pod.terminating:
        return replace(pod, daemon=True, owner="")
    return replace(pod, node=pod.nominated) if pod.nominated and not pod.node else pod


def _new_nodes(offers: Sequence[Offer]) -> Iterator[Node]:
    numbers = Counter[str]()
    for offer in offers:
        numbers[kind := kind_name(offer.template)] += 1
        yield replace(offer.template, name=f"new {kind} #{numbers[kind]}")


class Moment:
    """Rows are in an order of their own, so that no result depends on the order of the facts.

    After the rows of `nodes` comes one for each of the `offers`, whose node is not there yet.
    """

    def __init__(
        self, facts: Facts, prices: PriceList, habits: Habits | None = None, offers: Sequence[Offer] = ()
    ) -> None:
        self.nodes, self.offers = sorted(facts.nodes, key=lambda node: node.name), offers
        self.all_nodes = [*self.nodes, *_new_nodes(offers)]
        self.rows = {node.name: row for row, node in enumerate(self.nodes)}
        known = (pod for pod in map(_as_it_counts, facts.pods) if not pod.node or pod.node in self.rows)
        self.pods = sorted(known, key=lambda pod: (pod.created, pod.name, pod.uid))
        self.facts = facts._replace(nodes=self.nodes, pods=self.pods)
        self.homes = np.array([self.rows.get(pod.node, NOWHERE) for pod in self.pods], np.int32)
        self.fixed = why_fixed(self.facts)
        tables, present = compile_facts(self.all_nodes, self.pods, prices), len(self.nodes)
        nodes, self.supply = tables.nodes, Supply(tables.nodes.copy(), tables.pools)
        nodes["fixed"][:present] = [node.name in self.fixed for node in self.nodes]
        self.prices = hourly_prices(nodes)
        self.prices[:present], nodes[present:] = hourly_prices(nodes[:present]), absent(nodes[present:])
        owners = new_owners(int(tables.pods["owner"].max(initial=0)) + 1)
        self.state = State(nodes, tables.pods, owners, new_table(Demand, 1), np.zeros(len(nodes), np.int32))
        rows = [*range(present), *[NOWHERE] * len(offers)]
        allowed = allowed_by(tables.pools, rows, tables.profiles, tables.pool)
        self.constraints = new_constraints(
            tables.profiles, allowed, tables.domains, tables.room, tables.pool, tables.profile
        )
        _place_all(self.state, self.constraints, self.homes)
        if facts.usage:
            self._absorb(facts.usage, habits or Habits())
        if offers and present:
            self._equip_new_nodes()

    def _equip_new_nodes(self) -> None:
        """A new node gets its DaemonSets' pods: as many as any node of its kind has, or else of its sort."""
        nodes, pods, present = self.state.nodes[: len(self.nodes)], self.state.pods, len(self.nodes)
        placed = self.homes != NOWHERE
        daemons = placed & pods["daemon"] & np.array([bool(pod.owner) for pod in self.pods], np.bool_)
        work, taken = placed & ~pods["daemon"], {"pods": np.bincount(self.homes[daemons], minlength=present)}
        for resource in ("cpu", "memory"):
            asked = np.bincount(self.homes[daemons], pods[resource][daemons], present)
            taken |= {f"daemon_{resource}": asked, f"{resource}_requested": asked}
            if self.state.demand["metered"][0]:
                by_work = np.bincount(self.homes[work], pods[f"{resource}_now"][work], present)
                used = np.full(present, max(np.median(nodes[f"{resource}_now"] - by_work), 0))
                taken |= {f"{resource}_{column}": used for column in ("now", "mean", "sample")}
        for row, offer in enumerate(self.offers, present):
            like = [self.rows[name] for name in offer.nodes]
            if like:
                self.prices[row] = self.prices[like[0]]
            else:
                like = np.flatnonzero((nodes["gpus"] > 0) <= (offer.template.room.gpus > 0)).tolist()
            for column, amounts in taken.items():
                self.supply.nodes[column][row] = amounts[like].max(initial=0)
        open_nodes(self.supply.nodes)

    def paid_with(self, work_pods: ArrayLike) -> Flags:
        """Return which nodes would be paid for, if each had this many pods that keep it in use."""
        nodes = self.state.nodes.copy()
        nodes["work_pods"] = work_pods
        return paid_nodes(nodes)

    def _absorb(self, usage: Usage, habits: Habits) -> None:
        state, numbers = self.state, {pod.number: row for row, pod in enumerate(self.pods) if pod.node}
        for table, rows, cpu, memory in (
            (
                state.nodes,
                [self.rows.get(name, NOWHERE) for name in usage.nodes],
                usage.node_cpu,
                usage.node_memory,
            ),
            (
                state.pods,
                [numbers.get(each, NOWHERE) for each in usage.pods],
                usage.pod_cpu,
                usage.pod_memory,
            ),
        ):
            lines = np.array([rows, cpu, memory], np.int64)
            found, cores, mebibytes = lines[:, lines[0] != NOWHERE]
            table["cpu_sample"][found], table["memory_sample"][found] = cores, mebibytes * float(MIB)
        owners = dict(zip((pod.owner for pod in self.pods), state.pods["owner"].tolist(), strict=True))
        owners.pop("", None)
        known = owners.keys() & habits.rows.keys()
        now, before = [owners[name] for name in known], [habits.rows[name] for name in known]
        for column in get_type_hints(Owner).keys() - _OF_THE_MOMENT:
            state.owners[column][now] = habits.owners[column][before]
        absorb_samples(state, float(np.clip(usage.time - habits.polled, *_SAMPLE_SECONDS)))
        habits.rows, habits.owners, habits.polled = owners, state.owners, usage.time
        self._share_unexplained()

    def _share_unexplained(self) -> None:
        """Where only a node was measured, its pods take their share of that use with them."""
        nodes, pods, homes = self.state.nodes, self.state.pods, self.homes
        work = (homes != NOWHERE) & ~pods["daemon"]
        unknown = np.flatnonzero(work & (self.state.owners["watched"][pods["owner"]] == 0))
        known = np.setdiff1d(np.flatnonzero(homes != NOWHERE), unknown)
        for resource in ("cpu", "memory"):
            now, mean = pods[f"{resource}_now"], pods[f"{resource}_mean"]
            rest = nodes[f"{resource}_sample"] - np.bincount(homes[known], now[known], len(nodes))
            expected = np.bincount(homes[unknown], now[unknown], len(nodes))
            now[unknown] *= np.maximum(rest / np.maximum(expected, 1), 1)[homes[unknown]]
            mean[unknown] = now[unknown]
