"""The learning loop of `dqn`."""

import copy
import math
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from podberth_model.compiled import Singles
from podberth_model.network.torchscript import ValueNetwork
from podberth_model.network.weights import Weights
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.task import Arrays, QTask, Trajectory, deal_families

if TYPE_CHECKING:
    from podberth_sim.training.dqn import DqnSettings


class Lesson(NamedTuple):
    """An episode in the replay buffer."""

    states: Singles  # snapshot; node; feature, with the pod on the chosen node
    returns: Singles  # what each of those nodes was worth


def lesson_of(trajectory: Trajectory, online: ValueNetwork, target: ValueNetwork, trace: float) -> Lesson:
    """Work out each node's return. `trace` is Q(lambda)'s weight on the errors of later snapshots."""
    rows = np.arange(len(trajectory.action))
    before = trajectory.nodes[rows[:, None], trajectory.candidates]
    # Double DQN: the online network picks the next action, and the target network values it.
    picks = (_values(online, trajectory.after) - _values(online, before)).argmax(axis=1)
    idle, after = _values(target, trajectory.nodes), _values(target, trajectory.after)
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
    return Lesson(states[known], returns[known])


def _values(network: ValueNetwork, states: Singles) -> Singles:
    with torch.no_grad():
        values: Singles = network(torch.from_numpy(states)).numpy()
    return values


class DoubleDqn:
    def __init__(
        self, task: QTask, start: Weights, settings: "DqnSettings", *, seed: int, executor: Executor
    ) -> None:
        torch.set_num_threads(1)
        self._task, self._start, self._settings = task, start, settings
        self._seed, self._executor = seed, executor
        self._online = ValueNetwork(start)
        self._target = copy.deepcopy(self._online).requires_grad_(False)
        self._optimiser = torch.optim.Adam(self._online.parameters(), foreach=True)
        self._replay: list[Lesson] = []

    def step(self, number: int, done: float) -> int:
        settings, rng = self._settings, generator(Purpose.SEARCH, self._seed, number)
        explore = settings.first_explore + done * (settings.last_explore - settings.first_explore)
        # The target network plays, so that prices and values come from the same weights.
        play = partial(self._task.trajectory, self.weights(), explore, settings.snapshots)
        streams = [generator(Purpose.TRAINING, self._seed, number, each) for each in range(settings.episodes)]
        played = self._executor.map(play, deal_families(self._task, settings.episodes, rng), streams)
        lessons = [lesson_of(each, self._online, self._target, settings.trace) for each in played if each]
        self._replay = [*self._replay, *lessons][-settings.kept_episodes :]
        if self._replay:
            self._optimiser.param_groups[0]["lr"] = (
                settings.first_rate * (settings.last_rate / settings.first_rate) ** done
            )
            self._learn(rng)
        return settings.episodes

    def _learn(self, rng: np.random.Generator) -> None:
        settings = self._settings
        for states, returns in zip(*self._draw_nodes(rng), strict=True):
            own = ((self._online(states) - returns) ** 2).mean()
            loss = own + settings.summed_weight * self._summed_error(rng)
            self._optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._online.parameters(), 1.0)
            self._optimiser.step()
        for target, online in zip(self._target.parameters(), self._online.parameters(), strict=True):
            target.lerp_(online.detach(), settings.target_follows)

    def _draw_nodes(self, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Return a batch of states and returns for each update. Every episode gives the same number."""
        shape = self._settings.updates, self._settings.batch_nodes
        each = math.ceil(math.prod(shape) / len(self._replay))
        states, returns = [], []
        for lesson in self._replay:
            drawn = tuple(rng.integers(size, size=each) for size in lesson.returns.shape)
            states.append(lesson.states[drawn])
            returns.append(lesson.returns[drawn])
        order = rng.permutation(each * len(self._replay))[: math.prod(shape)].reshape(shape)
        inputs, targets = (torch.from_numpy(np.concatenate(parts)[order]) for parts in (states, returns))
        return inputs, targets

    def _summed_error(self, rng: np.random.Generator) -> torch.Tensor:
        """Return the squared error of Q itself, for each node, in one snapshot."""
        lesson = self._replay[rng.integers(len(self._replay))]
        row = rng.integers(len(lesson.states))
        states, returns = (torch.from_numpy(part[row]) for part in lesson)
        error: torch.Tensor = (self._online(states) - returns).sum() ** 2 / len(states)
        return error

    def weights(self) -> Weights:
        """The target network is a moving average of the online one, and so the steadier policy."""
        return self._weights_of(self._target)

    def state(self) -> Arrays:
        state = {"online": self._weights_of(self._online).vector, "target": self.weights().vector}
        for parameter, moments in self._optimiser.state_dict()["state"].items():
            state |= {f"adam/{parameter}/{name}": moment.numpy() for name, moment in moments.items()}
        for place, lesson in enumerate(self._replay):
            state |= {f"replay/{place}/{name}": array for name, array in lesson._asdict().items()}
        return state

    def restore(self, state: Arrays) -> None:
        for network, name in ((self._online, "online"), (self._target, "target")):
            network.load_state_dict(ValueNetwork(replace(self._start, vector=state.pop(name))).state_dict())
        groups: dict[str, dict[int, Arrays]] = {"adam": {}, "replay": {}}
        for key, array in state.items():
            group, place, name = key.split("/")
            groups[group].setdefault(int(place), {})[name] = array
        moments = {
            place: {name: torch.tensor(array) for name, array in arrays.items()}
            for place, arrays in groups["adam"].items()
        }
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        self._replay = [Lesson(**arrays) for arrays in groups["replay"].values()]

    def _weights_of(self, network: ValueNetwork) -> Weights:
        tensors = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
        return Weights.from_tensors(self._start.inputs, self._start.hidden, tensors)
