"""The learning loop of `dqn`."""

import math
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from podberth_model.compiled import Singles
from podberth_model.network.torchscript import ValueNetwork
from podberth_model.network.weights import Weights
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.learner import Learner, numbered_groups
from podberth_sim.training.task import Arrays, QTask, Trajectory, deal_families, falling

if TYPE_CHECKING:
    from podberth_sim.training.dqn import DqnSettings


class Returns(NamedTuple):
    """An episode in the replay buffer."""

    states: Singles  # snapshot; node; feature, with the pod on the chosen node
    returns: Singles  # what each of those nodes was worth


def with_returns(trajectory: Trajectory, online: ValueNetwork, target: ValueNetwork, trace: float) -> Returns:
    """Work out each node's return. `trace` is Q(lambda)'s weight on the errors of later snapshots."""
    rows = np.arange(len(trajectory.action))
    before = trajectory.nodes[rows[:, None], trajectory.candidates]
    # Double DQN: the online network picks the next action, and the target network values it.
    picks = (online.values(trajectory.after) - online.values(before)).argmax(axis=1)
    idle, after = target.values(trajectory.nodes), target.values(trajectory.after)
    picked, taken, states = idle.copy(), idle.copy(), trajectory.nodes.copy()
    picked[rows, trajectory.candidates[rows, picks]] = after[rows, picks] + trajectory.price
    chosen = trajectory.candidates[rows, trajectory.action]
    taken[rows, chosen] = after[rows, trajectory.action]
    states[rows, chosen] = trajectory.after[rows, trajectory.action]

    returns, later = taken.copy(), np.zeros_like(taken[0])
    known = np.isfinite(trajectory.discount)
    for row in rows[::-1]:
        if known[row]:
            returns[row] = trajectory.reward[row] + trajectory.discount[row] * later
        later = picked[row] + trace * (returns[row] - taken[row])
    return Returns(states[known], returns[known])


class DoubleDqn:
    def __init__(
        self, task: QTask, start: Weights, settings: "DqnSettings", *, seed: int, executor: Executor
    ) -> None:
        self._task, self._settings, self._seed, self._executor = task, settings, seed, executor
        self._online, self._target = Learner(start), Learner(start).requires_grad_(False)
        self._replay: list[Returns] = []

    def step(self, number: int, done: float) -> int:
        settings, rng = self._settings, generator(Purpose.SEARCH, self._seed, number)
        explore = settings.first_explore + done * (settings.last_explore - settings.first_explore)
        # The target network plays, so that prices and values come from the same weights.
        play = partial(self._task.trajectory, self.weights(), explore, settings.snapshots)
        streams = [generator(Purpose.TRAINING, self._seed, number, each) for each in range(settings.episodes)]
        played = self._executor.map(play, deal_families(self._task, settings.episodes, rng), streams)
        episodes = [with_returns(each, self._online, self._target, settings.trace) for each in played if each]
        self._replay = [*self._replay, *episodes][-settings.kept_episodes :]
        if self._replay:
            self._learn(rng, falling(settings.first_rate, settings.last_rate, done))
        return settings.episodes

    def _learn(self, rng: np.random.Generator, rate: float) -> None:
        settings = self._settings
        for states, returns in zip(*self._draw_nodes(rng), strict=True):
            own = ((self._online(states) - returns) ** 2).mean()
            self._online.descend(own + settings.summed_weight * self._summed_error(rng), rate)
        for target, online in zip(self._target.parameters(), self._online.parameters(), strict=True):
            target.lerp_(online.detach(), settings.target_follows)

    def _draw_nodes(self, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Return a batch of states and returns for each update. Every episode gives the same number."""
        shape = self._settings.updates, self._settings.batch_nodes
        each = math.ceil(math.prod(shape) / len(self._replay))
        states, returns = [], []
        for episode in self._replay:
            drawn = tuple(rng.integers(size, size=each) for size in episode.returns.shape)
            states.append(episode.states[drawn])
            returns.append(episode.returns[drawn])
        order = rng.permutation(each * len(self._replay))[: math.prod(shape)].reshape(shape)
        inputs, targets = (torch.from_numpy(np.concatenate(parts)[order]) for parts in (states, returns))
        return inputs, targets

    def _summed_error(self, rng: np.random.Generator) -> torch.Tensor:
        """Return the squared error of Q itself, for each node, in one snapshot."""
        episode = self._replay[rng.integers(len(self._replay))]
        row = rng.integers(len(episode.states))
        states, returns = (torch.from_numpy(part[row]) for part in episode)
        error: torch.Tensor = (self._online(states) - returns).sum() ** 2 / len(states)
        return error

    def weights(self) -> Weights:
        """The target network is a moving average of the online one, and so the steadier policy."""
        return self._target.weights()

    def state(self) -> Arrays:
        state = self._online.save("online", "adam/") | {"target": self.weights().vector}
        for place, episode in enumerate(self._replay):
            state |= {f"replay/{place}/{name}": array for name, array in episode._asdict().items()}
        return state

    def restore(self, state: Arrays) -> None:
        self._online.restore(state, "online", "adam/")
        self._target.restore(state, "target", "none/")
        self._replay = [Returns(**arrays) for arrays in numbered_groups(state, "replay/").values()]
