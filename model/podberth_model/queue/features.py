"""What the network sees of a choice. Times are relative to the ageing limit, and sizes to the cluster."""

import math
from typing import NamedTuple

from podberth_model.compiled import Longs, Singles, inlined, kernel
from podberth_model.network.schema import Feature, Schema
from podberth_model.queue.room import IN_USE, UNKEPT, foresee
from podberth_model.queue.state import CPU, GPU, MEMORY, NOBODY, Job, Queue, Status

HOLD, WAIT = -1, -2  # in place of a card


class Ages(NamedTuple):
    """A job's wait, against various yardsticks."""

    to_limit: float
    among_waiting: float
    logarithm: float
    to_worst: float
    to_backlog: float


class Start(NamedTuple):
    slowness: float
    card_appeal: float
    card_free: float
    cpu_bound: float
    opens_a_node: bool
    borrows_kept_room: bool


class Choice(NamedTuple):
    """To start a job, to hold room for one, or to wait. Ages and the start are 0 where they do not apply."""

    status: Status
    job: Job  # for a wait, the smallest that fits
    holds: bool
    waits: bool
    gpus_free: float
    length: float  # of the queue, by `_log`
    backlog: float
    longest_wait: float
    least_work: float  # of the jobs that fit
    least_slowness: float
    fits_in: float  # seconds
    ages: Ages
    start: Start


@kernel
def _log(ratio: float) -> float:
    """Return a tenth of the logarithm, kept between -1 and 1."""
    return min(max(0.1 * math.log(ratio + 1e-30), -1.0), 1.0)


@kernel
def _free_share(queue: Queue, card: int) -> float:
    """Return the free share of the GPUs, or of the CPU if there are none: an idle cluster would look full."""
    free, every = 0.0, len(queue.appeal) - 1
    resource = GPU if queue.totals[every, GPU] else CPU
    for node in range(len(queue.card)):
        if card in (queue.card[node], every):
            free += max(queue.free[node, resource], 0.0)
    return float(free / max(queue.totals[card, resource], 1.0))


_VERSION_1: tuple[Feature[Choice], ...] = (
    # The cluster, the same for every choice.
    Feature("gpus_free", "the share of GPUs that is free", lambda c: c.gpus_free),
    Feature("queue_length", "how many jobs wait", lambda c: c.length),
    Feature("backlog", "how much work waits", lambda c: _log(10 * c.backlog / c.status.ageing)),
    Feature("oldest_age", "the longest wait now", lambda c: min(c.longest_wait / c.status.ageing, 1.0)),
    Feature("room_is_kept", "room is kept for a job", lambda c: c.status.holder != NOBODY),
    # The job, whether it starts or is held for.
    Feature(
        "extra_work",
        "its work over the least that fits",
        lambda c: _log(c.job.size * c.job.shortest / c.least_work),
    ),
    Feature(
        "runtime", "its run time", lambda c: 0.0 if c.waits else _log(100 * c.job.shortest / c.status.ageing)
    ),
    Feature("size", "its size", lambda c: 0.0 if c.waits else _log(20 * c.job.size)),
    Feature("large", "its share of the cluster", lambda c: 0.0 if c.waits else c.job.size),
    Feature("age", "its wait, against the ageing limit", lambda c: c.ages.to_limit),
    Feature("age_among_waiting", "its wait, against the longest now", lambda c: c.ages.among_waiting),
    Feature("log_age", "the logarithm of its wait", lambda c: c.ages.logarithm),
    Feature("age_over_worst", "its wait, against the longest so far", lambda c: c.ages.to_worst),
    Feature("age_over_backlog", "its wait, against the work that waits", lambda c: c.ages.to_backlog),
    # A start.
    Feature("slowness", "this card, against the job's best", lambda c: c.start.slowness),
    Feature("card_appeal", "how little other jobs want this card", lambda c: c.start.card_appeal),
    Feature("card_free", "the share of such cards that is free", lambda c: c.start.card_free),
    Feature("cpu_bound", "its share of CPU or memory exceeds that of GPUs", lambda c: c.start.cpu_bound),
    Feature("opens_a_node", "it needs an idle node", lambda c: c.start.opens_a_node),
    Feature("borrows_kept_room", "it needs room that is kept", lambda c: c.start.borrows_kept_room),
    # A hold.
    Feature("hold", "room is held", lambda c: c.holds),
    Feature(
        "hold_time",
        "the time until it fits",
        lambda c: _log(0.1 + 100 * c.fits_in / c.status.ageing) if c.holds else 0.0,
    ),
    Feature(
        "hold_ready",
        "how much of its room is free",
        lambda c: min(c.gpus_free / c.job.size, 1.0) if c.holds else 0.0,
    ),
    Feature("hold_age", "`age`, for a hold", lambda c: c.ages.to_limit if c.holds else 0.0),
    Feature(
        "hold_age_among_waiting",
        "`age_among_waiting`, for a hold",
        lambda c: c.ages.among_waiting if c.holds else 0.0,
    ),
    Feature("hold_queue_length", "`queue_length`, for a hold", lambda c: c.length if c.holds else 0.0),
    Feature("hold_size", "`large`, for a hold", lambda c: c.job.size if c.holds else 0.0),
    Feature(
        "hold_running",
        "how many jobs run",
        lambda c: _log(1.0 * c.status.present - c.status.waiting) if c.holds else 0.0,
    ),
    Feature("hold_log_age", "`log_age`, for a hold", lambda c: c.ages.logarithm if c.holds else 0.0),
    Feature(
        "hold_age_over_worst", "`age_over_worst`, for a hold", lambda c: c.ages.to_worst if c.holds else 0.0
    ),
    Feature(
        "hold_age_over_backlog",
        "`age_over_backlog`, for a hold",
        lambda c: c.ages.to_backlog if c.holds else 0.0,
    ),
    # Waiting.
    Feature("wait", "nothing starts", lambda c: c.waits),
    Feature("wait_gpus_free", "GPUs stay free", lambda c: math.sqrt(c.gpus_free) if c.waits else 0.0),
    Feature(
        "wait_work",
        "the least work that fits",
        lambda c: _log(1000 * c.least_work / c.status.ageing) if c.waits else 0.0,
    ),
    Feature(
        "wait_slowness", "the least `slowness` of any start", lambda c: c.least_slowness if c.waits else 0.0
    ),
    Feature("wait_queue_length", "`queue_length`, for a wait", lambda c: c.length if c.waits else 0.0),
)
SCHEMA = Schema("queue", _VERSION_1)
COUNT = len(SCHEMA.names)
_write, _COLUMNS = SCHEMA.write, SCHEMA.columns(SCHEMA.names)
_NO_AGES, _NO_START = Ages(0.0, 0.0, 0.0, 0.0, 0.0), Start(0.0, 0.0, 0.0, 0.0, False, False)


@inlined
def _ages(status: Status, job: Job, longest: float, backlog: float) -> Ages:
    waited, limit = max(status.now - job.submitted, 0.0), status.ageing
    return Ages(
        to_limit=min(waited / limit, 1.0),
        among_waiting=waited / (longest + 0.01 * limit),  # Waits of under a hundredth of the limit are alike.
        logarithm=_log(1 + 300 * waited / limit),
        to_worst=min(waited / (status.worst_wait + 0.02 * limit), 1.0) ** 2,
        to_backlog=waited / (waited + 2 * backlog + 0.02 * limit),
    )


@inlined
def _start(queue: Queue, job: int, card: int) -> Start:
    row, totals = queue.jobs[job], queue.totals[card]
    demand, pods = queue.demand[row.shape], queue.pods[row.shape]
    other = max(demand[CPU] / max(totals[CPU], 1e-9), demand[MEMORY] / max(totals[MEMORY], 1e-9))
    return Start(
        slowness=1 - row.shortest / queue.runtime[job, card],
        card_appeal=1 - queue.appeal[card] / queue.status[0].present,
        card_free=_free_share(queue, card) if len(queue.appeal) > 2 else 0.0,
        cpu_bound=max(1 - demand[GPU] / max(totals[GPU], 1.0) / max(other, 1e-12), 0.0),
        opens_a_node=queue.slots[row.shape, IN_USE, card] < pods,
        borrows_kept_room=queue.slots[row.shape, UNKEPT, card] < pods,
    )


@kernel
def describe(queue: Queue, jobs: Longs, cards: Longs, count: int, backlog: float, out: Singles) -> None:
    """Write one row for each choice. Starts come first, and the first is of the smallest job."""
    status, first = queue.status[0], queue.jobs[jobs[0]]
    free, length = _free_share(queue, len(queue.appeal) - 1), _log(float(status.waiting))
    longest = max(status.now - queue.jobs[queue.waiting[0]].submitted, 0.0)
    least, slowness = first.size * first.shortest, 1.0
    for place in range(count):
        job, holds, waits = jobs[place], cards[place] == HOLD, cards[place] == WAIT
        row, start = first if waits else queue.jobs[job], _NO_START
        ages = _NO_AGES if waits else _ages(status, row, longest, backlog)
        fits_in = foresee(queue, job)[0] if holds else 0.0
        if not (holds or waits):
            start = _start(queue, job, cards[place])
            slowness = min(slowness, start.slowness)
        choice = Choice(
            status, row, holds, waits, free, length, backlog, longest, least, slowness, fits_in, ages, start
        )
        _write(choice, _COLUMNS, out[place])
