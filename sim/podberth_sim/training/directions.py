"""The directions in weight space that are worth searching.

Most of the network's weights change no decision, and a few change nearly all. Plain noise wastes its
episodes on the first kind and overshoots on the second. So the search measures how each weight moves
the close calls of recent episodes, and perturbs in the directions that move them, each by the same amount.
This is the natural gradient's idea, with the margin between winner and runner-up in place of a likelihood.
"""

import numpy as np

from podberth_model.compiled import Floats, Singles
from podberth_model.network.weights import Weights
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.task import Task, rescaled

MARGIN = np.array([-1, 1, 1, -1], np.float32)  # of a close call's values: the winner's gain less the rival's


def draw_close_calls(
    task: Task,
    weights: Weights,
    episodes: int,
    most: int,
    stream: tuple[Purpose, *tuple[int, ...]],
    family: int,
) -> Singles:
    """Play so many episodes, and return at most so many calls of each."""
    calls = []
    for episode in range(episodes):
        rng = generator(*stream, family, episode)
        calls.append(rng.permutation(task.close_calls(family, rng, weights))[:most])
    return np.concatenate(calls)


def typical_size(margins: Singles) -> float:
    return float(np.median(np.abs(margins[margins != 0]))) if margins.any() else 1.0


def values_and_slopes(weights: Weights, inputs: Singles) -> tuple[Singles, Singles]:
    """Return each row's value, and its derivative by each weight."""
    linear, *layers = weights.tensors().values()
    signals, bends = [inputs], []
    for matrix, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        sums = signals[-1] @ matrix.T + bias
        gate = np.clip(sums / 6 + 0.5, 0, 1)
        signals.append((sums * gate).astype(np.float32))
        bends.append(gate + np.where(np.abs(sums) < 3, sums / 6, 0))
    values = inputs @ linear[0] + signals[-1] @ layers[-2][0] + layers[-1]
    slopes: list[Singles] = []
    back = np.ones((len(inputs), 1), np.float32)
    for layer in reversed(range(len(signals))):
        slopes = [(back[:, :, None] * signals[layer][:, None, :]).reshape(len(inputs), -1), back, *slopes]
        if layer:
            back = (back @ layers[2 * layer]) * bends[layer - 1]
    return values, np.concatenate([inputs, *slopes], axis=1, dtype=np.float32)


def sensitivity(weights: Weights, close_calls: Singles) -> Floats:
    """Return S such that a change d of the weights moves margins by sqrt(d' S d) of themselves."""
    if not len(close_calls):
        return np.zeros((len(weights.vector),) * 2)
    values, slopes = values_and_slopes(weights, close_calls.reshape(-1, weights.inputs))
    margins = np.abs(values.reshape(-1, 4) @ MARGIN)
    moves = (MARGIN @ slopes.reshape(len(margins), 4, -1)) / (margins + typical_size(margins))[:, None]
    return np.array(moves.T @ moves / len(moves), np.float64)


def without_rescaling(perturbations: Singles, sensitivity: Floats, weights: Weights) -> Singles:
    """Return the rows, each less the part that only makes all margins larger or smaller.

    Larger margins suffer less from the rest of the noise, so that part would always seem to win. The weights
    that are searched would then grow without end, and swamp those that matter only in rare states.
    """
    larger = rescaled(weights, 2.0).vector - weights.vector
    along = sensitivity @ larger
    return (perturbations - np.outer(perturbations @ along / (larger @ along + 1e-30), larger)).astype(
        np.float32
    )


def _damping(eigenvalues: Floats, directions: float, faintest: float) -> float:
    """Return the eigenvalue below which directions fade out, so that about this many remain."""
    candidates = np.geomspace(faintest, 1, 200) * eigenvalues.max(initial=1e-30)
    remaining = (eigenvalues / (eigenvalues + candidates[:, None])).sum(axis=1)
    return float(candidates[np.argmin(np.abs(remaining - directions))])


def search_bases(
    sensitivities: list[Floats], shares: list[float], directions: int, faintest: float
) -> tuple[Singles, Singles]:
    """Return, for each family, the rows to perturb along and the rows to step along for each of them.

    Unit noise on the first moves the family's margins by about their own size. The second make the same
    move in that family while changing the others' decisions as little as they can.
    """
    whole = np.tensordot(shares, sensitivities, 1) / sum(shares)
    perturb, step = [], []
    for own in sensitivities:
        eigenvalues, vectors = np.linalg.eigh(own)
        eigenvalues, vectors = np.maximum(eigenvalues[-3 * directions :], 0), vectors[:, -3 * directions :]
        damping = _damping(eigenvalues, directions, faintest)
        reach = eigenvalues / (eigenvalues + damping)
        basis = vectors * (np.sqrt(eigenvalues) / (eigenvalues + damping) / (np.linalg.norm(reach) + 1e-30))
        perturb.append(basis.T)
        step.append(np.linalg.solve(whole + 0.1 * damping * np.eye(len(own)), own @ basis).T)
    return np.array(perturb, np.float32), np.array(step, np.float32)
