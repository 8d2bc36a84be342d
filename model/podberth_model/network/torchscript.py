"""The value network in torch. TorchScript is deprecated upstream, so `torch.jit` stays in this module."""

import contextlib
import io
import warnings
import zipfile
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import nn

from podberth_model.compiled import Singles
from podberth_model.network.weights import Weights


class ValueNetwork(nn.Module):
    """Maps rows of features to one value each."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after in pairwise((weights.inputs, *weights.hidden, 1)):
            layers += [nn.Linear(before, after), nn.Hardswish()]
        self.linear = nn.Linear(weights.inputs, 1, bias=False)
        self.mlp = nn.Sequential(*layers[:-1])
        self.load_state_dict({name: torch.tensor(tensor) for name, tensor in weights.tensors().items()})

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        values: torch.Tensor = self.linear(features) + self.mlp(features)
        return values.squeeze(-1)

    def values(self, features: Singles) -> Singles:
        with torch.no_grad():
            values: Singles = self(torch.from_numpy(features)).numpy()
        return values


@contextlib.contextmanager
def _without_deprecation_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*torch.jit.*")
        yield


def _traced(network: Callable[[torch.Tensor], torch.Tensor], weights: Weights) -> Any:
    # torch's check of a trace imports SymPy, which takes 60 MB and half a second.
    return torch.jit.trace(network, torch.zeros(2, weights.inputs), check_trace=False)  # type: ignore[no-untyped-call]


def script(weights: Weights) -> bytes:
    """Return the network as a TorchScript archive."""
    archive = io.BytesIO()
    with _without_deprecation_warnings():
        torch.jit.save(_traced(ValueNetwork(weights).eval(), weights), archive)
    return _without_debug_records(archive)


def _without_debug_records(archive: io.BytesIO) -> bytes:
    """Debug records hold the file paths of the machine that built the archive."""
    stripped = io.BytesIO()
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(stripped, "w") as target:
        for entry in source.infolist():
            if not entry.filename.endswith(".debug_pkl"):
                target.writestr(zipfile.ZipInfo(entry.filename), source.read(entry))
    return stripped.getvalue()


class ScriptedNetwork:
    """Runs the network as TorchScript, on NumPy rows."""

    def __init__(self, weights: Weights) -> None:
        # The batches are tiny; more threads only add wake-up time.
        torch.set_num_threads(1)
        first, layers, *last = weights.layers()
        linear, output, bias = map(torch.tensor, (first, *last))
        hidden = [(torch.tensor(matrix).T.contiguous(), torch.tensor(shift)) for matrix, shift in layers]

        def forward(features: torch.Tensor) -> torch.Tensor:
            """`ValueNetwork` in half as many operators. Each takes longer to call than to run."""
            signal = features
            for matrix, shift in hidden:
                signal = nn.functional.hardswish(torch.addmm(shift, signal, matrix), inplace=True)
            return torch.addmv(bias, signal, output).addmv_(features, linear)

        with _without_deprecation_warnings():
            self._forward = _traced(forward, weights)

    def __call__(self, features: Singles) -> Singles:
        values: Singles = self._forward(torch.from_numpy(features)).numpy()
        return values
