"""The learning loop of `ppo`."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from podberth_model.network.torchscript import ValueNetwork
from podberth_model.network.weights import Weights
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.ppo import PolicyTask, PpoSettings
from podberth_sim.training.task import Arrays, deal_families


class Ppo:
    def __init__(
        self, task: PolicyTask, start: Weights, settings: PpoSettings, *, seed: int, executor: Executor
    ) -> None:
        torch.set_num_threads(1)
        self._task, self._start, self._settings = task, start, settings
        self._seed, self._executor = seed, executor
        self._network = ValueNetwork(start)
        self._optimiser = torch.optim.Adam(self._network.parameters(), foreach=True)

    def step(self, number: int, done: float) -> int:
        settings, rng = self._settings, generator(Purpose.SEARCH, self._seed, number)
        play = partial(self._task.experience, self.weights(), settings.temperature, settings.rollouts)
        streams = [generator(Purpose.TRAINING, self._seed, number, each) for each in range(settings.episodes)]
        played = self._executor.map(play, deal_families(self._task, settings.episodes, rng), streams)
        rows, counts, actions, advantages = (
            torch.from_numpy(np.concatenate(column)) for column in zip(*played, strict=True)
        )
        if len(actions) > settings.batches:
            rate = settings.first_rate * (settings.last_rate / settings.first_rate) ** done
            self._optimiser.param_groups[0]["lr"] = rate
            self._learn(rows, counts, actions[:, None], advantages / (advantages.std() + 1e-9), rng)
        return settings.episodes * settings.rollouts

    def _learn(
        self,
        rows: torch.Tensor,
        counts: torch.Tensor,
        actions: torch.Tensor,
        advantages: torch.Tensor,
        rng: np.random.Generator,
    ) -> None:
        settings = self._settings
        with torch.no_grad():
            before = self._log_chances(rows, counts).gather(1, actions)[:, 0]
        for _ in range(settings.epochs):
            for batch in torch.from_numpy(rng.permutation(len(actions))).chunk(settings.batches):
                log_chances = self._log_chances(rows[batch], counts[batch])
                ratio = (log_chances.gather(1, actions[batch])[:, 0] - before[batch]).exp()
                clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                gain = torch.minimum(ratio * advantages[batch], clipped * advantages[batch]).mean()
                entropy = -(log_chances.exp() * log_chances).sum(dim=1).mean()
                self._optimiser.zero_grad()
                (-gain - settings.entropy_weight * entropy).backward()  # type: ignore[no-untyped-call]
                torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
                self._optimiser.step()

    def _log_chances(self, rows: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        real = torch.arange(rows.shape[1]) < counts[:, None]
        scores = self._network(rows[real]) / self._settings.temperature
        return torch.full(real.shape, -1e4).masked_scatter(real, scores).log_softmax(dim=1)

    def weights(self) -> Weights:
        tensors = {name: tensor.numpy() for name, tensor in self._network.state_dict().items()}
        return Weights.from_tensors(self._start.inputs, self._start.hidden, tensors)

    def state(self) -> Arrays:
        moments = self._optimiser.state_dict()["state"]
        saved = {
            f"{place}/{name}": value.numpy() for place in moments for name, value in moments[place].items()
        }
        return saved | {"weights": self.weights().vector}

    def restore(self, state: Arrays) -> None:
        self._network.load_state_dict(
            ValueNetwork(replace(self._start, vector=state.pop("weights"))).state_dict()
        )
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, array in state.items():
            place, name = key.split("/")
            moments.setdefault(int(place), {})[name] = torch.tensor(array)
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
