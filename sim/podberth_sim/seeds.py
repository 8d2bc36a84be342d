"""Random streams by purpose, so that no training or validation episode is ever an evaluation episode."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    EVALUATION = 1
    TRAINING = 2
    VALIDATION = 3
    SEARCH = 4
    SPLIT = 5
    IMITATION = 6
    CALIBRATION = 7


def generator(purpose: Purpose, *numbers: int) -> np.random.Generator:
    return np.random.default_rng([int(purpose), len(numbers), *numbers])
