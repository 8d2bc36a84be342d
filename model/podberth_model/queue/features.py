"""What the network sees of a choice. Times are relative to the ageing limit, and sizes to the cluster."""

import math

from podberth_model.compiled import Longs, Singles, kernel
from podberth_model.network.folder import Schema
from podberth_model.queue.room import IN_USE, UNKEPT, foresee
from podberth_model.queue.state import CPU, GPU, MEMORY, NOBODY, Queue

HOLD, WAIT = -1, -2  # in place of a card

FEATURES = (
    # The cluster, the same for every choice.
    "gpus_free",
    "queue_length",
    "backlog",
    "oldest_age",
    "room_is_kept",
    # The job, whether it starts or is held for.
    "extra_work",  # over that of the smallest job that fits
    "runtime",
    "size",
    "large",
    "age",
    "age_among_waiting",
    "log_age",
    "age_over_worst",  # against the longest wait so far
    "age_over_backlog",
    # A start.
    "slowness",  # of this card, against the job's best
    "card_appeal",  # to the other jobs
    "card_free",
    "cpu_bound",  # how far its share of CPU or memory exceeds its share of GPUs
    "opens_a_node",
    "borrows_kept_room",
    # A hold.
    "hold",
    "hold_time",
    "hold_ready",
    "hold_age",
    "hold_age_among_waiting",
    "hold_queue_length",
    "hold_size",
    "hold_running",
    "hold_log_age",
    "hold_age_over_worst",
    "hold_age_over_backlog",
    # Waiting.
    "wait",
    "wait_gpus_free",
    "wait_work",
    "wait_slowness",
    "wait_queue_length",
)
COUNT = len(FEATURES)
SCHEMA = Schema("queue", 1, COUNT)
_JOB, _START, _HOLD, _WAIT = map(FEATURES.index, ("extra_work", "slowness", "hold", "wait"))


@kernel
def _log(ratio: float) -> float:
    """Return a tenth of the logarithm, kept between -1 and 1."""
    return min(max(0.1 * math.log(ratio + 1e-30), -1.0), 1.0)


@kernel
def _free_share(queue: Queue, card: int) -> float:
    free = 0.0
    for node in range(len(queue.card)):
        if card in (queue.card[node], len(queue.appeal) - 1):
            free += max(queue.free[node, GPU], 0.0)
    return float(free / max(queue.totals[card, GPU], 1.0))


@kernel
def _describe_start(queue: Queue, job: int, card: int, out: Singles) -> None:
    row, totals = queue.jobs[job], queue.totals[card]
    demand, pods = queue.demand[row.shape], queue.pods[row.shape]
    other = max(demand[CPU] / max(totals[CPU], 1e-9), demand[MEMORY] / max(totals[MEMORY], 1e-9))
    out[0] = 1 - row.shortest / queue.runtime[job, card]
    out[1] = 1 - queue.appeal[card] / queue.status[0].present
    out[2] = _free_share(queue, card) if len(queue.appeal) > 2 else 0.0
    out[3] = max(1 - demand[GPU] / max(totals[GPU], 1.0) / max(other, 1e-12), 0.0)
    out[4] = queue.slots[row.shape, IN_USE, card] < pods
    out[5] = queue.slots[row.shape, UNKEPT, card] < pods


@kernel
def describe(queue: Queue, jobs: Longs, cards: Longs, count: int, backlog: float, out: Singles) -> None:
    """Write one row for each choice. Starts come first, and the first is of the smallest job."""
    status, first = queue.status[0], queue.jobs[jobs[0]]
    free, length = _free_share(queue, len(queue.appeal) - 1), _log(float(status.waiting))
    longest = max(status.now - queue.jobs[queue.waiting[0]].submitted, 0.0)
    least, slowness = first.size * first.shortest, 1.0
    for choice in range(count):
        job, card, values = jobs[choice], cards[choice], out[choice]
        values[:] = 0.0
        values[0], values[1], values[2] = free, length, _log(10 * backlog / status.ageing)
        values[3], values[4] = min(longest / status.ageing, 1.0), status.holder != NOBODY
        if card == WAIT:
            values[_WAIT], values[_WAIT + 1] = 1.0, math.sqrt(free)
            values[_WAIT + 2], values[_WAIT + 3] = _log(1000 * least / status.ageing), slowness
            values[_WAIT + 4] = length
            continue
        row = queue.jobs[job]
        waited = max(status.now - row.submitted, 0.0)
        # Waits of under a hundredth of the limit are all alike.
        age, among = min(waited / status.ageing, 1.0), waited / (longest + 0.01 * status.ageing)
        values[_JOB] = _log(row.size * row.shortest / least)
        values[_JOB + 1], values[_JOB + 2] = _log(100 * row.shortest / status.ageing), _log(20 * row.size)
        values[_JOB + 3], values[_JOB + 4], values[_JOB + 5] = row.size, age, among
        values[_JOB + 6] = _log(1 + 300 * waited / status.ageing)
        values[_JOB + 7] = min(waited / (status.worst_wait + 0.02 * status.ageing), 1.0) ** 2
        values[_JOB + 8] = waited / (waited + 2 * backlog + 0.02 * status.ageing)
        if card == HOLD:
            values[_HOLD + 7] = _log(float(status.present - status.waiting))
            for place in range(3):
                values[_HOLD + 8 + place] = values[_JOB + 6 + place]
            values[_HOLD], values[_HOLD + 1] = 1.0, _log(0.1 + 100 * foresee(queue, job)[0] / status.ageing)
            values[_HOLD + 2], values[_HOLD + 3], values[_HOLD + 4] = min(free / row.size, 1.0), age, among
            values[_HOLD + 5], values[_HOLD + 6] = length, row.size
        else:
            _describe_start(queue, job, card, values[_START:])
            slowness = min(slowness, float(values[_START]))
