"""CVD-RL's method (arXiv 2503.00537): Double DQN, where Q is the sum of the nodes' values after a placement.

One placement moves the sum far less than its noise, so training starts from a simple rule's values,
a transition spans many decisions, and each node's own error is in the loss beside the error of the sum.
`placement.trajectory` says what a node earns.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class DqnSettings:
    hidden: tuple[int, ...] = (32, 32, 32, 32, 32)  # six layers with the output
    episodes: int = 12  # played each step
    snapshots: int = 75  # taken in each
    kept_episodes: int = 48  # the replay buffer; returns are worked out on entry, so it is short
    trace: float = 0.7  # lambda
    updates: int = 60  # each step
    batch_nodes: int = 1024
    first_explore: float = 0.5
    last_explore: float = 0.1
    first_rate: float = 1e-3
    last_rate: float = 1e-4
    target_follows: float = 0.5  # each step
    summed_weight: float = 0.003  # of the sum's error, beside the nodes' own
