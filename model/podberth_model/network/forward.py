"""The value network's forward pass, compiled, so that a rollout never leaves machine code."""

from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Longs, Singles, allocating_kernel
from podberth_model.network.weights import Weights


class Layers(NamedTuple):
    """Weights in the form that kernels take."""

    vector: Singles
    sizes: Longs

    @classmethod
    def of(cls, weights: Weights) -> "Layers":
        return cls(weights.vector, np.array([weights.inputs, *weights.hidden, 1], np.int64))


@allocating_kernel
def forward(layers: Layers, features: Singles, values: Singles) -> None:
    """Write one value for each row of features. Compiling it needs SciPy, which only the simulator has."""
    vector, sizes = layers
    single = np.float32
    start, signal = sizes[0], features
    for layer in range(len(sizes) - 1):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        matrix = vector[start : start + outputs * inputs].reshape(outputs, inputs)
        bias = vector[start + outputs * inputs : start + outputs * (inputs + 1)]
        start += outputs * (inputs + 1)
        signal = np.dot(signal, matrix.T)
        for row in range(len(signal)):
            for unit in range(outputs):
                signal[row, unit] += bias[unit]
        if layer < len(sizes) - 2:
            flat = signal.reshape(-1)
            for unit in range(len(flat)):
                flat[unit] *= min(max(flat[unit] * single(1 / 6) + single(0.5), single(0)), single(1))
    linear = np.dot(features, vector[: sizes[0]])
    for row in range(len(linear)):
        values[row] = linear[row] + signal[row, 0]
