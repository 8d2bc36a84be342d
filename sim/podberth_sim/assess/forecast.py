"""What today's cluster would cost under MostAllocated, under Podberth and after repacking, and the least."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from podberth_model.cluster.facts import Node
from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.rules import Scope
from podberth_model.compiled import Flags, Floats
from podberth_model.network.folder import load_model
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer
from podberth_model.plan.plan import Plan
from podberth_model.plan.planning import Planning
from podberth_sim.assess.bills import FREE, PLACED, REPACKED, TODAY, Bill
from podberth_sim.assess.present import Placement, Present
from podberth_sim.assess.roll_outs import roll_out_episode
from podberth_sim.placement.bound import cheapest
from podberth_sim.placement.episode import Kind
from podberth_sim.placement.policies import Policy, parse_policy
from podberth_sim.placement.world import WAITING, Total
from podberth_sim.progress import counting
from podberth_sim.replay.play import MOST_ROUNDS
from podberth_sim.seeds import Purpose, generator
from podberth_sim.workloads.timelines import HOUR

MOST_SEEDS, PODS_IN_ALL = 10, 6000  # A large cluster evens out its own luck, and needs fewer runs.


class Run(NamedTuple):
    placement: Placement
    paid: Flags  # by node
    evictions: int = 0
    costs: Floats | None = None  # hours, and the cost of an hour then


@dataclass(frozen=True)
class Forecast:
    present: Present
    runs: dict[str, list[Run]]  # by option, one for each seed
    unplaced: Flags  # by pod: left alone in some run
    bound: float
    plan: Plan  # the one that `podberth repack plan` would show

    def costs(self, option: str) -> Floats:
        return np.array([self.present.prices @ run.paid for run in self.runs[option]])

    def typical(self, option: str) -> Run:
        """Return the run of the median cost."""
        return self.runs[option][int(np.argsort(self.costs(option))[len(self.runs[option]) // 2])]


def _roll_out(present: Present, policy: Policy, seed: int) -> tuple[Run, Flags]:
    """A pod that ends with no node is no saving. Its workload is left alone, and all is tried again."""
    unplaced, rounds = np.zeros(len(present.pods), np.bool_), 0
    while True:
        episode, origin = roll_out_episode(
            present, present.rolls & ~unplaced, generator(Purpose.EVALUATION, seed)
        )
        world = policy.serve(episode, seed)
        if not len(lost := origin[world.pods["phase"] == WAITING]) or rounds == MOST_ROUNDS:
            break
        rounds += 1
        unplaced |= present.rolls & (
            np.isin(present.workloads, present.workloads[lost]) | (rounds == MOST_ROUNDS)
        )
    where = world.constraints.where
    placement = present.today if len(lost) else Placement(origin[where >= 0], episode.rows[where[where >= 0]])
    checks = episode.events["time"][episode.events["kind"] == Kind.CHECK]
    costs = np.diff(world.timeline[:, Total.PRICE if episode.scaler else Total.PAID_PRICE]) / np.diff(checks)
    evictions = int(world.clock["displaced"][0])
    return Run(placement, present.paid(placement), evictions, np.array([checks[1:] / HOUR, costs])), unplaced


def _repacked(present: Present, plan: Plan) -> Run:
    rows = {node.name: row for row, node in enumerate(present.nodes)}
    targets = {move.pod.uid: move.target for move in plan.moves}
    nodes = np.array([rows.get(targets.get(pod.uid, pod.node), NOWHERE) for pod in present.pods])
    paid = [each.node for each in plan.staying_nodes] + [each.node.name for each in plan.started_nodes]
    placement = Placement(present.today.pods[nodes != NOWHERE], nodes[nodes != NOWHERE])
    return Run(placement, np.isin(list(rows), paid), len(plan.moves))


def lowest_cost(present: Present) -> float:
    """Return the price of the nodes that nothing frees, plus the cheapest room for the other pods.

    Any pod that a controller makes may be placed anew some day, whether or not it may be evicted.
    """
    today, virtual = present.today, present.moment.state.nodes["virtual"]
    moves = (
        np.array([bool(pod.owner) and not pod.pinned for pod in present.pods])
        & present.work
        & ~virtual[today.nodes]
    )
    stays = ~moves & np.array([not pod.terminating for pod in present.pods])
    staying = Placement(today.pods[stays], today.nodes[stays])
    moving = present.summed(Placement(today.pods[moves], today.nodes[moves]), present.requests)
    # An overfilled node holds what it holds today.
    room = np.maximum(present.room - present.overhead - present.summed(staying, present.requests), moving)
    room[virtual] = 0
    counts = np.stack([present.paid(staying), np.ones(len(room))], axis=1)
    return cheapest(present.prices, room.T, moving.sum(axis=0), counts)


def planned(present: Present, model: str, scope: Scope, templates: Sequence[Node] = ()) -> Plan:
    return Planning(present.planned_moment(templates), scope).plan(Placer(load_model(model, PLACEMENT)))


def forecast(present: Present, model: str) -> Forecast:
    plan = planned(present, model, present.scope)
    policies, today = {FREE: parse_policy(FREE), PLACED: parse_policy(model)}, present.today
    runs = {
        TODAY: [Run(today, present.paid(today))],
        FREE: [],
        PLACED: [],
        REPACKED: [_repacked(present, plan)],
    }
    # Beside an autoscaler it counts for nothing, and in a large cluster it would take a third of the time.
    if present.autoscaler and len(present.pods) > PODS_IN_ALL:
        del policies[PLACED], runs[PLACED]
    unplaced, seeds = np.zeros(len(present.pods), np.bool_), PODS_IN_ALL // len(present.pods)
    steps = [(seed, name) for seed in range(min(max(seeds, 1), MOST_SEEDS)) for name in policies]
    for seed, name in counting(steps, "Simulating", len(steps)):
        run, left_alone = _roll_out(present, policies[name], seed)
        unplaced |= left_alone
        runs[name].append(run)
    return Forecast(present, runs, unplaced, lowest_cost(present), plan)


def bills_of(forecast: Forecast) -> dict[str, Bill]:
    present, bills = forecast.present, {}
    for option, runs in forecast.runs.items():
        counts = [(run.paid.sum(), present.hot(run.placement).sum(), run.evictions) for run in runs]
        nodes, hot, evictions = np.mean(counts, axis=0).tolist()
        bills[option] = Bill.of(
            forecast.costs(option),
            nodes=nodes,
            hot=hot if present.use else None,
            evictions=evictions,
            measured=option == TODAY,
        )
    return bills


def bill_by_pool(forecast: Forecast) -> list[dict[str, Any]]:
    """The dearest pool comes first."""
    present = forecast.present
    names, pool_of = np.unique(present.pools, return_inverse=True)
    costs = {
        option: np.bincount(pool_of, present.prices * np.mean([run.paid for run in runs], axis=0))
        for option, runs in forecast.runs.items()
    }
    return [
        {
            "pool": str(names[pool]),
            "nodes": int(present.there[pool_of == pool].sum()),
            "gpus": int(present.moment.state.nodes["gpus"][pool_of == pool].sum()),
            "cost": {option: round(float(cost[pool]), 4) for option, cost in costs.items()},
        }
        for pool in np.argsort(-costs[TODAY], kind="stable")
    ]
