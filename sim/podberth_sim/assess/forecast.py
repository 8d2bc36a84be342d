"""What today's cluster would cost under MostAllocated, under Podberth and after repacking, and the least."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.node import NOWHERE
from podberth_model.compiled import Flags, Floats, Longs
from podberth_model.network.folder import load_model
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer
from podberth_model.plan.draft import new_draft
from podberth_model.plan.planner import plan
from podberth_sim.assess.present import Placement, Present
from podberth_sim.assess.roll_outs import CHECKS, roll_out_episode
from podberth_sim.placement.bound import cheapest
from podberth_sim.placement.policies import Policy, ServingPath, parse_policy
from podberth_sim.placement.world import ADAPTIVE, WAITING, Total, World
from podberth_sim.progress import counting
from podberth_sim.replay.play import MOST_ROUNDS
from podberth_sim.seeds import Purpose, generator

TODAY, FREE, PLACED, REPACKED = "today", "most-allocated", "podberth", "podberth+repack"
MOST_SEEDS, PODS_IN_ALL = 10, 6000  # A large cluster evens out its own luck, and needs fewer runs.


class Run(NamedTuple):
    placement: Placement
    evictions: int = 0
    costs: Floats | None = None  # for an hour, between the checks


class _RolledOut(NamedTuple):
    world: World
    origin: Longs
    unplaced: Flags  # by today's pod: its workload's roll-out could not finish, so it was left alone

    def placement(self, where: Longs) -> Placement:
        return Placement(self.origin[where != NOWHERE], where[where != NOWHERE])

    def run(self) -> Run:
        costs = np.diff(self.world.timeline[:, Total.IN_USE_PRICE]) / np.diff(CHECKS)
        return Run(self.placement(self.world.constraints.where.astype(np.int64)), costs=costs)


@dataclass(frozen=True)
class Forecast:
    present: Present
    runs: dict[str, list[Run]]  # by option, one for each seed
    unplaced: Flags  # by pod: left alone in some run
    bound: float

    def costs(self, option: str) -> Floats:
        return np.array([self.present.cost(run.placement) for run in self.runs[option]])

    def typical(self, option: str) -> Run:
        """Return the run of the median cost."""
        return self.runs[option][int(np.argsort(self.costs(option))[len(self.runs[option]) // 2])]


def _roll_out(present: Present, policy: Policy, seed: int) -> _RolledOut:
    """A pod that ends with no node is no saving. Its workload stays where it is, and all is tried again."""
    workload, rounds = present.lifecycles["workload"], 0
    unplaced = np.zeros(len(workload), np.bool_)
    while True:
        episode, origin = roll_out_episode(
            present, present.rolls & ~unplaced, generator(Purpose.EVALUATION, seed)
        )
        world = policy.play(episode, seed=seed, path=ServingPath.FILTER, percentage=ADAPTIVE)
        if not len(lost := origin[world.pods["phase"] == WAITING]):
            return _RolledOut(world, origin, unplaced)
        rounds += 1
        unplaced |= present.rolls & (np.isin(workload, workload[lost]) | (rounds == MOST_ROUNDS))


def _repack(present: Present, rolled: _RolledOut, placer: Placer) -> Run:
    """Make the plan that `podberth repack plan` would show."""
    state, constraints = rolled.world.state, rolled.world.constraints
    where = constraints.where.astype(np.int64)
    state.nodes["offered"] = real = ~state.nodes["virtual"]
    draft = new_draft(state, constraints, constraints.allowed)
    draft.pods["target"], draft.pods["movable"] = NOWHERE, (present.movable & ~rolled.unplaced)[rolled.origin]
    draft.nodes["price"], draft.nodes["may_receive"] = present.prices, real
    draft.nodes["may_empty"] = may_empty = real & ~present.history.protected[present.node_rows]
    draft.nodes["stayed_hot"] = may_empty & present.hot(rolled.placement(where))
    plan(draft, state, np.zeros(0, np.int32), placer.workspace(len(real)), placer)
    moved = draft.moves[: draft.progress["moves"][0]]
    where[moved] = draft.pods["target"][moved]
    return Run(rolled.placement(where), evictions=len(moved))


def lowest_cost(present: Present) -> float:
    """Return the price of the nodes that pods cannot leave, plus the cheapest room for the other pods."""
    moves, today = present.rolls | present.movable, present.today
    staying = Placement(today.pods[~moves], today.nodes[~moves])
    moving = present.summed(today, present.requests * moves[:, None])
    # An overfilled node holds what it holds today.
    room = np.maximum(present.room - present.summed(staying, present.requests), moving)
    real = ~present.history.nodes["virtual"][present.node_rows]
    counts = np.stack([present.paid(staying), np.ones(len(room))], axis=1)
    return cheapest(present.prices, room.T * real, moving.sum(axis=0), counts)


def forecast(present: Present, model: str) -> Forecast:
    placer, policies = (
        Placer(load_model(model, PLACEMENT)),
        {FREE: parse_policy(FREE), PLACED: parse_policy(model)},
    )
    runs: dict[str, list[Run]] = {TODAY: [Run(present.today)], FREE: [], PLACED: [], REPACKED: []}
    unplaced, seeds = np.zeros(len(present.pod_rows), np.bool_), PODS_IN_ALL // len(present.pod_rows)
    steps = [(seed, name) for seed in range(min(max(seeds, 1), MOST_SEEDS)) for name in policies]
    for seed, name in counting(steps, "Simulating", len(steps)):
        rolled = _roll_out(present, policies[name], seed)
        unplaced |= rolled.unplaced
        runs[name].append(rolled.run())
        if name == PLACED:
            runs[REPACKED].append(_repack(present, rolled, placer))
    return Forecast(present, runs, unplaced, lowest_cost(present))
