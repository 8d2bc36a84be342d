"""The learning loop of `dqn`."""

import copy
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch

from podberth_model.network import ValueNetwork
from podberth_model.weights import Weights
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.task import Arrays, QTask, Trajectory, deal_families

if TYPE_CHECKING:
    from podberth_sim.training.dqn import DqnSettings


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
        self._replay: list[Trajectory] = []

    def step(self, number: int, done: float) -> int:
        settings, rng = self._settings, generator(Purpose.SEARCH, self._seed, number)
        explore = settings.first_explore + done * (settings.last_explore - settings.first_explore)
        play = partial(self._task.trajectory, self._weights_of(self._online), explore, settings.snapshots)
        streams = [generator(Purpose.TRAINING, self._seed, number, each) for each in range(settings.episodes)]
        played = self._executor.map(play, deal_families(self._task, settings.episodes, rng), streams)
        self._replay = [*self._replay, *filter(None, played)][-settings.kept_episodes :]

        self._optimiser.param_groups[0]["lr"] = (
            settings.first_rate * (settings.last_rate / settings.first_rate) ** done
        )
        for _ in range(settings.updates if self._replay else 0):
            drawn = rng.integers(len(self._replay), size=settings.batch_episodes)
            self._optimiser.zero_grad()
            self._loss([self._replay[each] for each in drawn], rng).backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(self._online.parameters(), 1.0)
            self._optimiser.step()
            for target, online in zip(self._target.parameters(), self._online.parameters(), strict=True):
                target.lerp_(online.detach(), settings.target_follows)
        return settings.episodes

    def _loss(self, trajectories: list[Trajectory], rng: np.random.Generator) -> torch.Tensor:
        drawn = [
            (each, row)
            for each in trajectories
            for row in rng.choice(np.flatnonzero(np.isfinite(each.discount)), self._settings.batch_snapshots)
        ]
        following = [(each, min(row + 1, len(each.action) - 1)) for each, row in drawn]
        with torch.no_grad():
            # Double DQN: the online network picks the next action, and the target network values it.
            after = np.stack([each.after[row] for each, row in following])
            before = np.stack([each.nodes[row, each.candidates[row]] for each, row in following])
            picks = (self._online(torch.from_numpy(after)) - self._online(torch.from_numpy(before))).argmax(
                dim=1
            )
            later = self._target(_after_states(following, picks.tolist()))
        now = self._online(_after_states(drawn, [int(each.action[row]) for each, row in drawn]))

        sizes = torch.tensor([each.nodes.shape[1] for each, _ in drawn])
        rewards = torch.from_numpy(np.concatenate([each.reward[row] for each, row in drawn]))
        discounts = torch.tensor([each.discount[row] for each, row in drawn]).repeat_interleave(sizes)
        errors = rewards + discounts * later - now
        summed = torch.zeros(len(drawn)).index_add(
            0, torch.arange(len(drawn)).repeat_interleave(sizes), errors
        )
        weight = self._settings.summed_weight
        loss: torch.Tensor = weight * (summed**2 / sizes).mean() + (1 - weight) * (errors**2).mean()
        return loss

    def weights(self) -> Weights:
        """The target network is a moving average of the online one, and so the steadier policy."""
        return self._weights_of(self._target)

    def state(self) -> Arrays:
        state = {"online": self._weights_of(self._online).vector, "target": self.weights().vector}
        for parameter, moments in self._optimiser.state_dict()["state"].items():
            state |= {f"adam/{parameter}/{name}": moment.numpy() for name, moment in moments.items()}
        for place, trajectory in enumerate(self._replay):
            state |= {f"replay/{place}/{name}": array for name, array in trajectory._asdict().items()}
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
        self._replay = [Trajectory(**arrays) for arrays in groups["replay"].values()]

    def _weights_of(self, network: ValueNetwork) -> Weights:
        tensors = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
        return Weights.from_tensors(self._start.inputs, self._start.hidden, tensors)


def _after_states(snapshots: list[tuple[Trajectory, int]], actions: list[int]) -> torch.Tensor:
    """Return every node of each snapshot, with the pod on the action's node: the look-ahead."""
    states = []
    for (trajectory, row), action in zip(snapshots, actions, strict=True):
        states.append(trajectory.nodes[row].copy())
        states[-1][trajectory.candidates[row, action]] = trajectory.after[row, action]
    return torch.from_numpy(np.concatenate(states))
