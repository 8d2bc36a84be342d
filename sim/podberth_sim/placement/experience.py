"""Plays an episode one decision at a time, for Q-learning and for the Gymnasium environment."""

from dataclasses import dataclass

import numpy as np

from podberth_model.compiled import Ints, Singles, allocating_kernel, kernel
from podberth_model.placement import features
from podberth_model.placement.node import NOWHERE
from podberth_model.placement.state import State
from podberth_sim.placement.engine import World, commit, new_world, next_arrival
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.learned import Learned, list_candidates
from podberth_sim.placement.policies import Network


@allocating_kernel
def _next_choice(world: World, policy: Learned) -> int:
    while next_arrival(world):
        count, _ = list_candidates(world, world.clock[0].pod, policy)
        if count:
            return count
        commit(world, NOWHERE, NOWHERE)
    return 0


@kernel
def _describe_all(state: State, out: Singles) -> None:
    for row in range(len(state.nodes)):
        features.describe(state.nodes[row], state.demand[0], out[row])


@dataclass(frozen=True)
class Choice:
    nodes: Ints
    features: Singles  # candidate; before or after; feature


class Stepper:
    def __init__(self, episode: Episode, network: Network) -> None:
        self.world = new_world(episode)
        self.policy = network.compiled(episode)

    def next_choice(self) -> Choice | None:
        """Run to the next pod that fits somewhere, and return its shortlist; None at the end."""
        count, work = _next_choice(self.world, self.policy), self.policy.work
        paired = work.features[: 2 * count].reshape(count, 2, features.COUNT)
        return Choice(work.nodes[:count].copy(), paired.copy()) if count else None

    def choose(self, place: int) -> None:
        commit(self.world, int(self.policy.work.nodes[place]), int(self.policy.work.slots[place]))

    def describe_nodes(self) -> Singles:
        described = np.empty((len(self.world.state.nodes), features.COUNT), np.float32)
        _describe_all(self.world.state, described)
        return described
