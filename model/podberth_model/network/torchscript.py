"""The value network in torch. TorchScript is deprecated upstream, so `torch.jit` stays in this module."""

import contextlib
import io
import warnings
import zipfile
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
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


def _traced(network: Callable[..., torch.Tensor], *example: torch.Tensor) -> Any:
    # torch's check of a trace imports SymPy, which takes 60 MB and half a second.
    return torch.jit.trace(network, example, check_trace=False)  # type: ignore[no-untyped-call]


def script(weights: Weights) -> bytes:
    """Return the network as a TorchScript archive."""
    archive = io.BytesIO()
    with _without_deprecation_warnings():
        torch.jit.save(_traced(ValueNetwork(weights).eval(), torch.zeros(2, weights.inputs)), archive)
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
    """Runs the network as TorchScript, on NumPy rows. Call it from one thread at a time.

    Between two pods torch's code leaves the processor's caches, so an operator takes far longer to call than
    to run. This is `ValueNetwork` with two kinds of operator, and no new tensor. One table holds all signals:
    the features and then each hidden layer, with a row of ones after each to carry the next bias.
    """

    def __init__(self, weights: Weights) -> None:
        # The batches are tiny; more threads only add wake-up time.
        torch.set_num_threads(1)
        linear, hidden, output, bias = weights.layers()
        self._heights = [size + 1 for size in (weights.inputs, *weights.hidden)]
        matrices = [torch.tensor(np.column_stack(layer)) for layer in hidden]
        last = np.zeros((1, sum(self._heights)), np.float32)
        last[0, -len(output) - 1 :] = np.append(output, bias)
        last[0, : len(linear)] += linear
        readout = torch.tensor(last)

        def forward(table: torch.Tensor, values: torch.Tensor, *layers: torch.Tensor) -> torch.Tensor:
            for matrix, before, after in zip(matrices, layers[::2], layers[1::2], strict=True):
                nn.functional.hardswish(torch.mm(matrix, before, out=after), inplace=True)
            return torch.mm(readout, table, out=values)

        self._make_room(2)
        with _without_deprecation_warnings():
            self._forward = _traced(forward, *self._tensors)

    def __call__(self, features: Singles) -> Singles:
        if len(features) > len(self._values):
            self._make_room(len(features))
        self._features[: len(features)] = features
        self._forward(*self._tensors)
        return self._values[: len(features)].copy()

    def _make_room(self, rows: int) -> None:
        table, values = torch.ones(sum(self._heights), rows), torch.zeros(1, rows)
        blocks = torch.split(table, self._heights)
        layers = [each for before, after in pairwise(blocks) for each in (before, after[:-1])]
        self._tensors = table, values, *layers
        self._features: Singles = blocks[0][:-1].numpy().T
        self._values: Singles = values.numpy()[0]
