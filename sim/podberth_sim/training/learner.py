"""A network that learns by gradient descent, for `dqn` and `ppo`."""

import torch

from podberth_model.network.torchscript import ValueNetwork
from podberth_model.network.weights import Weights
from podberth_sim.training.task import Arrays


class Learner(ValueNetwork):
    def __init__(self, start: Weights) -> None:
        super().__init__(start)
        torch.set_num_threads(1)
        self._shape = start.inputs, start.hidden
        self._optimiser = torch.optim.Adam(self.parameters(), foreach=True)

    def descend(self, loss: torch.Tensor, rate: float) -> None:
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self.parameters(), 1.0)
        self._optimiser.step()

    def weights(self) -> Weights:
        return Weights.from_tensors(
            *self._shape, {name: each.numpy() for name, each in self.state_dict().items()}
        )

    def save(self, name: str, prefix: str) -> Arrays:
        """Return the weights under `name`, and the optimiser's state under keys that begin with `prefix`."""
        saved: Arrays = {name: self.weights().vector}
        for place, moments in self._optimiser.state_dict()["state"].items():
            saved |= {f"{prefix}{place}/{kind}": moment.numpy() for kind, moment in moments.items()}
        return saved

    def restore(self, state: Arrays, name: str, prefix: str) -> None:
        self.load_state_dict(ValueNetwork(Weights(*self._shape, state[name])).state_dict())
        moments = {
            place: {kind: torch.tensor(array) for kind, array in arrays.items()}
            for place, arrays in numbered_groups(state, prefix).items()
        }
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})


def numbered_groups(state: Arrays, prefix: str) -> dict[int, Arrays]:
    """Return, by number and name, the arrays whose keys are `prefix`, a number, a slash and a name."""
    groups: dict[int, Arrays] = {}
    for key, array in state.items():
        if key.startswith(prefix) and "/" in key:
            place, name = key.removeprefix(prefix).split("/")
            groups.setdefault(int(place), {})[name] = array
    return groups
