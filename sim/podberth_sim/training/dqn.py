"""CVD-RL's method (arXiv 2503.00537): Double DQN, where Q is the sum of the nodes' values after a placement.

One placement moves the sum far less than its noise, so four things are added: training starts from a
hand-written policy's values; a transition spans many decisions; the reward is stranded capacity, which each
node earns for itself; and each node's own error is in the loss beside the error of the sum.
"""

from concurrent.futures import Executor
from dataclasses import dataclass

from podberth_model.weights import Weights
from podberth_sim.training.task import QTask, Trainer


@dataclass(frozen=True)
class DqnSettings:
    hidden: tuple[int, ...] = (32, 32, 32, 32, 32)  # six layers with the output
    episodes: int = 8  # played each step
    snapshots: int = 40  # taken in each
    kept_episodes: int = 96  # the replay buffer
    updates: int = 24  # each step
    batch_episodes: int = 4
    batch_snapshots: int = 3  # from each
    first_explore: float = 0.5
    last_explore: float = 0.1
    first_rate: float = 1e-3
    last_rate: float = 1e-4
    target_follows: float = 0.02  # each update
    summed_weight: float = 0.2  # of the sum's error in the loss; the nodes' own errors have the rest

    def trainer(self, task: QTask, start: Weights, *, seed: int, executor: Executor) -> Trainer:
        # Importing torch takes seconds, and only this process needs it, not the workers.
        from podberth_sim.training.dqn_loop import DoubleDqn

        return DoubleDqn(task, start, self, seed=seed, executor=executor)
