"""What today's cluster would cost under MostAllocated, under Podberth and after repacking, and the least."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.node import NOWHERE
from podberth_model.compiled import Flags, Floats
from podberth_model.network.folder import load_model
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer
from podberth_model.plan.plan import Plan, Started
from podberth_model.plan.planning import Planning
from podberth_sim.assess.present import Placement, Present
from podberth_sim.assess.roll_outs import CHECKS, roll_out_episode
from podberth_sim.placement.bound import cheapest
from podberth_sim.placement.policies import Policy, parse_policy
from podberth_sim.placement.world import WAITING, Total
from podberth_sim.progress import counting
from podberth_sim.replay.play import MOST_ROUNDS
from podberth_sim.seeds import Purpose, generator

TODAY, FREE, PLACED, REPACKED = "today", "most-allocated", "podberth", "podberth+repack"
MOST_SEEDS, PODS_IN_ALL = 10, 6000  # A large cluster evens out its own luck, and needs fewer runs.


class Run(NamedTuple):
    placement: Placement
    paid: Flags  # by node
    evictions: int = 0
    costs: Floats | None = None  # for an hour, between the checks
    started: tuple[Started, ...] = ()  # Their pods are not in the placement.


@dataclass(frozen=True)
class Forecast:
    present: Present
    runs: dict[str, list[Run]]  # by option, one for each seed
    unplaced: Flags  # by pod: left alone in some run
    bound: float
    plan: Plan  # the one that `podberth repack plan` would show

    def costs(self, option: str) -> Floats:
        return np.array(
            [
                self.present.prices @ run.paid + sum(each.hourly_cost for each in run.started)
                for run in self.runs[option]
            ]
        )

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
        if not len(lost := origin[world.pods["phase"] == WAITING]):
            break
        rounds += 1
        unplaced |= present.rolls & (
            np.isin(present.workloads, present.workloads[lost]) | (rounds == MOST_ROUNDS)
        )
    where = world.constraints.where.astype(np.int64)
    placement = Placement(origin[where != NOWHERE], where[where != NOWHERE])
    costs = np.diff(world.timeline[:, Total.PAID_PRICE]) / np.diff(CHECKS)
    return Run(placement, present.paid(placement), costs=costs), unplaced


def _repacked(present: Present, plan: Plan) -> Run:
    rows, targets = present.moment.rows, {move.pod.uid: move.target for move in plan.moves}
    nodes = np.array([rows.get(targets.get(pod.uid, pod.node), NOWHERE) for pod in present.pods])
    paid = np.isin(list(rows), [each.node for each in plan.staying_nodes])
    placement = Placement(present.today.pods[nodes != NOWHERE], nodes[nodes != NOWHERE])
    return Run(placement, paid, len(plan.moves), started=plan.started_nodes)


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
    room = np.maximum(present.room - present.summed(staying, present.requests), moving)
    room[virtual] = 0
    counts = np.stack([present.paid(staying), np.ones(len(room))], axis=1)
    # A node that may be started is like one that holds only its DaemonSets' pods.
    like = [present.moment.rows[offer.nodes[0]] for offer in present.offers]
    daemons = Placement(today.pods[~present.work], today.nodes[~present.work])
    new = np.maximum(present.room - present.summed(daemons, present.requests), 0)[like]
    room, counts = np.concatenate([room, new]), np.concatenate([counts, np.tile([0, 1], (len(like), 1))])
    return cheapest(np.append(present.prices, present.prices[like]), room.T, moving.sum(axis=0), counts)


def forecast(present: Present, model: str) -> Forecast:
    plan = Planning(present.planned_moment(), present.scope).plan(Placer(load_model(model, PLACEMENT)))
    policies, today = {FREE: parse_policy(FREE), PLACED: parse_policy(model)}, present.today
    runs = {
        TODAY: [Run(today, present.paid(today))],
        FREE: [],
        PLACED: [],
        REPACKED: [_repacked(present, plan)],
    }
    unplaced, seeds = np.zeros(len(present.pods), np.bool_), PODS_IN_ALL // len(present.pods)
    steps = [(seed, name) for seed in range(min(max(seeds, 1), MOST_SEEDS)) for name in policies]
    for seed, name in counting(steps, "Simulating", len(steps)):
        run, left_alone = _roll_out(present, policies[name], seed)
        unplaced |= left_alone
        runs[name].append(run)
    return Forecast(present, runs, unplaced, lowest_cost(present), plan)
