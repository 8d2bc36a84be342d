"""The value network in torch. TorchScript is deprecated upstream, so `torch.jit` stays in this module."""

import contextlib
import io
import warnings
import zipfile
from collections.abc import Iterator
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


def _traced(weights: Weights) -> Any:
    return torch.jit.trace(ValueNetwork(weights).eval(), torch.zeros(2, weights.inputs))  # type: ignore[no-untyped-call]


def script(weights: Weights) -> bytes:
    """Return the network as a TorchScript archive."""
    archive = io.BytesIO()
    with _without_deprecation_warnings():
        torch.jit.save(_traced(weights), archive)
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
    """Runs the network as a TorchScript module, on NumPy rows."""

    def __init__(self, weights: Weights) -> None:
        # The batches are tiny; more threads only add wake-up time.
        torch.set_num_threads(1)
        with _without_deprecation_warnings():
            self._forward = torch.jit.freeze(_traced(weights)).forward

    def __call__(self, features: Singles) -> Singles:
        values: Singles = self._forward(torch.from_numpy(features)).numpy()
        return values
