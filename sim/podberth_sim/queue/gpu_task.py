"""Training on `gpu-queue`: its episodes, its reward, and the rule that it first imitates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from podberth_model.compiled import Singles
from podberth_model.queue.choices import MOST_CHOICES
from podberth_model.queue.features import SCHEMA
from podberth_sim.policies import LEARNED
from podberth_sim.queue.agent import Agent
from podberth_sim.queue.engine import Workload, replay
from podberth_sim.queue.metrics import metrics
from podberth_sim.queue.task import Episode, Played, QueueTask

# What 1% of the longest wait, and one point of GPU utilisation, are worth in percent of the mean wait.
LONGEST_WAIT_PRICE, UTILIZATION_PRICE = 0.55, 0.5
# The baseline `untrained`. Nothing is trained from it.
HAND_SET = {
    "extra_work": -10.0,
    "log_age": 2.0,
    "age_over_worst": 1.0,
    "slowness": -3.0,
    "hold": -2.0,
    "hold_ready": 2.0,
    "hold_queue_length": -4.0,
    "hold_time": -5.0,
    "hold_age": 4.0,
    "hold_age_over_worst": 1.5,
    "hold_age_over_backlog": 2.0,
    "wait": -4.0,
}


@dataclass(frozen=True)
class GpuQueueTask(QueueTask):
    families: dict[str, tuple[float, Callable[[np.random.Generator], Workload]]]  # a share, and a source
    noise: float
    ageing: float
    schema = SCHEMA
    most_choices, log_length, stride = MOST_CHOICES, 400, 13

    @property
    def shares(self) -> dict[str, float]:
        return {name: share for name, (share, _) in self.families.items()}

    def rule(self) -> Singles:
        """The least work first, on its fastest card, with credit for its wait. A hold costs a little."""
        return SCHEMA.vector({"extra_work": -10.0, "slowness": -3.0, "age": 12.0, "hold": -1.0})

    def episode(self, family: int, rng: np.random.Generator) -> Episode:
        workload = list(self.families.values())[family][1](rng)
        guess = workload.guesses(self.noise, rng)

        # Users set the limit, so the network must not count on one value.
        short_jobs = workload.nodes.cards > 1 or not workload.gpus.any()
        ageing = self.ageing * (10 ** rng.uniform(-1.5, 0) if short_jobs else 1)

        def play(agent: Agent) -> Played:
            schedule = replay(
                workload, guess, kind=LEARNED, parameter=0.0, agent=agent, ageing=ageing, may_wait=False
            )
            found = metrics(workload, schedule)
            # Logarithms, so that a calm episode counts as much as a crowded one.
            waiting = math.log(found["mean_wait"] + 0.02) + LONGEST_WAIT_PRICE * math.log(
                found["max_wait"] + 1
            )
            reward = UTILIZATION_PRICE * found["gpu_utilization_pct"] - 100 * waiting
            return Played(reward, schedule.cost, float(schedule.ended.max()))

        return play
