"""Experience for Q-learning: snapshots of every node, and what each earned between them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from podberth_model.cluster.state import State
from podberth_model.compiled import Floats, Ints, Singles, kernel
from podberth_model.placement.features import describe
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.payments import Pricing, price
from podberth_sim.placement.policies import Network, Rollout
from podberth_sim.placement.world import World, new_world
from podberth_sim.training.task import Trajectory
from podberth_sim.workloads.lists import TICK_SECONDS

MOST_CANDIDATES = 16  # kept in a snapshot


@dataclass(frozen=True, kw_only=True)
class NodeRewards:
    """What a scenario rewards, in the units of a node's value."""

    pricing: Pricing
    discount: float = 1.0  # for each tick; where there are none, for each snapshot
    # Beside the payments, for each node:
    earned: Callable[[World], Floats | float] = lambda _: 0.0  # in all, so far
    cost_now: Callable[[World], Floats | float] = lambda _: 0.0  # charged at each snapshot


@kernel
def _describe_all(state: State, columns: Ints, rows: Singles) -> None:
    for row in range(len(state.nodes)):
        describe(state.nodes[row], state.demand[0], columns, rows[row])


def play_trajectory(
    episode: Episode,
    network: Network,
    rewards: NodeRewards,
    *,
    explore: float,
    snapshots: int,
    rng: np.random.Generator,
) -> Trajectory | None:
    """Explore only at the snapshots, so that the rewards between them are the greedy policy's own."""
    world, paid, lifecycles = new_world(episode), np.zeros(len(episode.nodes)), episode.lifecycles
    rollout = Rollout(network, world)
    rollout.outputs, work = rollout.outputs._replace(pricing=rewards.pricing, paid=paid), rollout.work
    first = np.count_nonzero((lifecycles["arrival"] < episode.scored_from) | lifecycles["pinned"])
    gap = max((len(episode.pods) - first) / snapshots, 1)
    rows, earned, ticks = [], [], []
    for pod in np.arange(first + rng.random() * gap, len(episode.pods), gap):
        decision = rollout.run(int(pod))
        if not len(gains := work.gains[: decision.candidates]):
            break
        kept = np.resize(np.argsort(-gains, kind="stable"), MOST_CANDIDATES)
        action = int(rng.integers(MOST_CANDIDATES)) if rng.random() < explore else 0
        offer = price(world.state, world.clock["pod"][0], work.nodes, gains, decision.winner, rewards.pricing)
        described = np.empty((len(episode.nodes), network.weights.inputs), np.float32)
        _describe_all(world.state, work.columns, described)
        rows.append(
            (described, work.nodes[kept], rollout.features(decision)[kept, 1], action, np.float32(offer))
        )
        paid -= rewards.cost_now(world)
        earned.append(rewards.earned(world) + paid)
        ticks.append(world.clock["time"][0] // TICK_SECONDS)
        rollout.choose(kept[action])
    if len(rows) < 2:
        return None
    rollout.run()
    earned.append(rewards.earned(world) + paid)
    if episode.end:
        discount = np.append(rewards.discount ** np.diff(ticks), np.nan)  # cut off, not ended
    else:
        discount = np.append(np.full(len(rows) - 1, rewards.discount), 0)
    nodes, candidates, after, actions, prices = map(np.stack, zip(*rows, strict=True))
    reward = np.diff(earned, axis=0).astype(np.float32)
    return Trajectory(nodes, candidates, after, actions, prices, reward, discount.astype(np.float32))
