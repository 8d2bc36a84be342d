"""The value network's parameters as one flat vector, which needs no torch.

V(x) = linear . x + an MLP of x, with hardswish between its layers. A constant would cancel in
V(after) - V(before), but Q-learning needs it, so the last layer has a bias too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from podberth_model.compiled import Singles


def tensor_shapes(inputs: int, hidden: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """Name and shape each tensor, in the order of the flat vector. Weights are (outputs, inputs)."""
    shapes: dict[str, tuple[int, ...]] = {"linear.weight": (1, inputs)}
    for layer, (before, after) in enumerate(pairwise((inputs, *hidden, 1))):
        shapes[f"mlp.{2 * layer}.weight"] = (after, before)
        shapes[f"mlp.{2 * layer}.bias"] = (after,)
    return shapes


@dataclass(frozen=True, eq=False)
class Weights:
    inputs: int
    hidden: tuple[int, ...]
    vector: Singles

    @classmethod
    def zeros(cls, inputs: int, hidden: tuple[int, ...]) -> "Weights":
        size = sum(int(np.prod(shape)) for shape in tensor_shapes(inputs, hidden).values())
        return cls(inputs, hidden, np.zeros(size, np.float32))

    @classmethod
    def from_tensors(cls, inputs: int, hidden: tuple[int, ...], tensors: dict[str, Singles]) -> "Weights":
        shapes = tensor_shapes(inputs, hidden)
        if {name: tensor.shape for name, tensor in tensors.items()} != shapes:
            raise ValueError(f"the tensors are not those of a network of {inputs} inputs and layers {hidden}")
        return cls(
            inputs, hidden, np.concatenate([tensors[name].ravel() for name in shapes], dtype=np.float32)
        )

    def rearranged(self, own: Sequence[str], wanted: Sequence[str]) -> "Weights":
        """Return the network for the inputs `wanted`. It ignores new ones, and reads lost ones as 0."""
        tensors, kept = self.tensors(), [feature for feature in own if feature in wanted]
        for name in ("linear.weight", "mlp.0.weight"):
            wide = np.zeros((len(tensors[name]), len(wanted)), np.float32)
            wide[:, [*map(wanted.index, kept)]] = tensors[name][:, [*map(own.index, kept)]]
            tensors[name] = wide
        return Weights.from_tensors(len(wanted), self.hidden, tensors)

    def network(self) -> Callable[[Singles], Singles]:
        """Return the function that gives one value for each row of features."""
        linear, hidden, output, bias = self.layers()

        def values(features: Singles) -> Singles:
            signal = features
            for matrix, shift in hidden:
                sums = signal @ matrix.T + shift
                signal = sums * np.minimum(np.maximum(sums / 6 + 0.5, 0), 1)
            found: Singles = features @ linear + (signal @ output + bias)
            return found

        return values

    def layers(self) -> tuple[Singles, list[tuple[Singles, Singles]], Singles, Singles]:
        """Return the linear weights, each hidden matrix with its bias, and the output's weights and bias."""
        linear, *hidden, output, bias = self.tensors().values()
        return linear[0], list(zip(hidden[::2], hidden[1::2], strict=True)), output[0], bias

    def tensors(self) -> dict[str, Singles]:
        """Return views of the vector."""
        views, start = {}, 0
        for name, shape in tensor_shapes(self.inputs, self.hidden).items():
            size = int(np.prod(shape))
            views[name] = self.vector[start : start + size].reshape(shape)
            start += size
        return views
