"""Experience for Q-learning, in which each node is paid for the pods that it takes.

Judged by its own costs alone, a node that takes the awkward pods looks bad, though it spares the others.
So it is paid what the pod would have cost in the next best place, as in a second-price auction. A node's
value is then what it adds to the whole cluster, and that is what V(after) - V(before) has to measure.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Floats, Singles, allocating_kernel, kernel
from podberth_model.placement.node import NOWHERE, first_slot
from podberth_model.placement.shortlist import Workspace, winner
from podberth_sim.placement.engine import World, commit, next_arrival
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.experience import Stepper
from podberth_sim.placement.learned import Learned, list_candidates, value_gains
from podberth_sim.placement.policies import Network
from podberth_sim.training.task import Trajectory

MOST_CANDIDATES = 16  # kept in a snapshot


class Terms(NamedTuple):
    """How pods are priced."""

    refusal_costs: Floats  # for each pod: its price where only one node can take it
    surplus: float = 1.0  # the share of its lead over the next best place that the winner keeps
    capped: bool = False  # at the refusal cost; where nodes earn nothing else, prices would drift


@dataclass(frozen=True, kw_only=True)
class Stakes:
    """What a scenario rewards, in the units of a node's value."""

    terms: Terms
    discount: float = 1.0  # for each tick; where there are none, for each snapshot
    # Beside the payments, for each node:
    earned: Callable[[World], Floats | float] = lambda _: 0.0  # in all, so far
    cost_now: Callable[[World], Floats | float] = lambda _: 0.0  # charged at each snapshot


@kernel
def _cost_elsewhere(world: World, work: Workspace, gains: Singles, best: int, refusal_cost: float) -> float:
    nodes, pod = world.state.nodes, world.state.pods[world.clock[0].pod]
    chosen, fits = work.nodes[best], False
    for row in range(len(nodes)):
        if row != chosen:
            # The shortlist leaves out twins, and a twin is just as good.
            if nodes[row].signature == nodes[chosen].signature:
                return -np.float64(gains[best])
            fits = fits or first_slot(nodes[row], pod) != NOWHERE
    if not fits:
        return refusal_cost
    rival = NOWHERE
    for place in range(len(gains)):
        if work.nodes[place] != chosen and (rival == NOWHERE or gains[place] > gains[rival]):
            rival = place
    return -np.float64(gains[best if rival == NOWHERE else rival])


@kernel
def price(world: World, work: Workspace, gains: Singles, terms: Terms) -> float:
    """Return what the node that takes the arriving pod is paid."""
    best, refusal_cost = winner(gains, len(gains)), terms.refusal_costs[world.clock[0].pod]
    elsewhere = _cost_elsewhere(world, work, gains, best, refusal_cost)
    paid: float = terms.surplus * elsewhere - (1 - terms.surplus) * gains[best]
    return min(paid, refusal_cost) if terms.capped else paid


@allocating_kernel
def run_paying(world: World, policy: Learned, until: int, terms: Terms, paid: Floats) -> None:
    """Decide for the pods before row `until`, and add each one's price to its node's entry in `paid`."""
    work = policy.work
    while world.clock[0].pod < until and next_arrival(world):
        count, _ = list_candidates(world, world.clock[0].pod, policy)
        node, slot = NOWHERE, NOWHERE
        if count:
            gains = value_gains(policy, work.features[: 2 * count])
            best = winner(gains, count)
            node, slot = work.nodes[best], work.slots[best]
            paid[node] += price(world, work, gains, terms)
        commit(world, node, slot)


def play_trajectory(
    episode: Episode,
    network: Network,
    stakes: Stakes,
    *,
    explore: float,
    snapshots: int,
    rng: np.random.Generator,
) -> Trajectory | None:
    """Explore only at the snapshots, so that the rewards between them are the greedy policy's own."""
    stepper, paid = Stepper(episode, network), np.zeros(len(episode.nodes))
    world, policy = stepper.world, stepper.policy
    given = 0 if episode.preplaced is None else len(episode.preplaced)
    first = max(int(np.searchsorted(episode.arrival, episode.unscored_ticks)), given)
    gap = max((len(episode.pods) - first) / snapshots, 1)
    rows, earned, ticks = [], [], []
    for pod in np.arange(first + rng.random() * gap, len(episode.pods), gap):
        run_paying(world, policy, int(pod), stakes.terms, paid)
        if (choice := stepper.next_choice()) is None:
            break
        gains = value_gains(policy, choice.features.reshape(2 * len(choice.nodes), -1))
        kept = np.resize(np.argsort(-gains, kind="stable"), MOST_CANDIDATES)
        action = int(rng.integers(MOST_CANDIDATES)) if rng.random() < explore else 0
        offer = np.float32(price(world, policy.work, gains, stakes.terms))
        rows.append((stepper.describe_nodes(), choice.nodes[kept], choice.features[kept, 1], action, offer))
        paid -= stakes.cost_now(world)
        earned.append(stakes.earned(world) + paid)
        ticks.append(world.clock["tick"][0])
        stepper.choose(kept[action])
    if len(rows) < 2:
        return None
    run_paying(world, policy, len(episode.pods) + 1, stakes.terms, paid)
    earned.append(stakes.earned(world) + paid)
    if episode.ticks:
        discount = np.append(stakes.discount ** np.diff(ticks), np.nan)  # cut off, not ended
    else:
        discount = np.append(np.full(len(rows) - 1, stakes.discount), 0)
    nodes, candidates, after, actions, prices = map(np.stack, zip(*rows, strict=True))
    return Trajectory(
        nodes=nodes,
        candidates=candidates,
        after=after,
        action=actions,
        price=prices,
        reward=np.diff(earned, axis=0).astype(np.float32),
        discount=discount.astype(np.float32),
    )
