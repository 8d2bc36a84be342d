"""Nodes, waiting jobs and running jobs, as arrays that the simulator and the controller both fill.

A job is a number of equal pods that start together on one type of card. The last column of every
table by card stands for "any node", which is for jobs that need no GPU or fit no single type.
"""

from typing import NamedTuple

import numpy as np

from podberth_model.compiled import Flags, Floats, Longs, Table, jitable, kernel, new_table

GPU, CPU, MEMORY = range(3)  # the first resources; a caller may add more
NOBODY = -1
DAY = 86_400.0
DEFAULT_AGEING = 30 * DAY
CHEAPER = 0.9  # Smaller differences in price are left to the network.


class Job:
    submitted: float
    shape: int
    priority: int
    size: float  # its largest share of any resource of the cluster
    shortest: float  # the estimated run time on its best card
    started: float
    card: int


class Share:
    """The pods that one running job has on one node."""

    job: int
    node: int
    pods: int
    left: float  # expected seconds


class Status:
    now: float
    ageing: float  # a job that has waited this long goes first, whatever the network says
    worst_wait: float  # the longest of any job that has started
    waiting: int
    shares: int
    present: int  # jobs waiting or running
    version: int  # rises whenever what fits may have changed
    holder: int  # the job that room is kept for
    opens_in: float  # seconds until the holder should fit; a job that ends sooner may use its room
    sealed: int  # the overdue job that `claim` belongs to
    priced: bool
    may_wait: bool  # by the model's generation


class Queue(NamedTuple):
    status: Table[Status]
    # By node and resource.
    capacity: Floats
    size: Floats  # with what pods outside the queue hold
    free: Floats
    kept: Floats  # for the holder
    claim: Floats
    scratch: Floats
    card: Longs  # by node
    price: Floats  # by node; 0 where it does not matter
    totals: Floats  # by card and resource
    appeal: Floats  # by card: the sum of the present jobs' speeds on it, as shares of their best
    # By shape.
    demand: Floats  # of one pod
    pods: Longs
    eligible: Flags  # by node
    usable: Flags  # by card
    slots: Longs  # by kind of room and card: how many pods fit
    counted: Longs  # the version that `slots` holds for
    queued: Longs  # how many jobs of it wait
    # By job.
    jobs: Table[Job]
    runtime: Floats  # estimated, by card
    waiting: Longs  # oldest first
    shares: Table[Share]


class Nodes(NamedTuple):
    capacity: Floats
    card: Longs
    cards: int
    size: Floats | None = None
    price: Floats | None = None


class Shapes(NamedTuple):
    demand: Floats
    pods: Longs
    eligible: Flags


def pods_that_fit(room: Floats, demand: Floats) -> Floats:
    """Return how many such pods each node's room takes."""
    needed = demand > 0
    counts: Floats = np.floor(room[:, needed] / demand[needed] + 1e-9).min(axis=1, initial=1e6)
    return np.maximum(counts, 0)


@jitable
def pods_in(room: Floats, kept: Floats, heed_kept: bool, node: int, demand: Floats, shape: int) -> int:
    """`pods_that_fit`, for one node."""
    count = 1e6
    for resource in range(room.shape[1]):
        needed = demand[shape, resource]
        if needed > 0:
            left = room[node, resource] - (kept[node, resource] if heed_kept else 0.0)
            if left < needed - 1e-9:
                return 0
            count = min(count, left / needed)
    return int(count + 1e-9)


@kernel
def _count_by_card(room: Floats, most: Floats, card: Longs, shapes: Shapes, slots: Longs) -> None:
    for shape in range(len(slots)):
        if not pods_in(most, most, False, 0, shapes.demand, shape):
            continue
        for node in range(len(room)):
            if shapes.eligible[shape, node]:
                slots[shape, card[node]] += pods_in(room, room, False, node, shapes.demand, shape)


def slots_by_card(nodes: Nodes, shapes: Shapes) -> Longs:
    """Return how many pods of each shape the nodes of each card take."""
    slots = np.zeros((len(shapes.pods), nodes.cards), np.int64)
    most = nodes.capacity.max(axis=0, initial=0, keepdims=True)  # It rules out many shapes at once.
    _count_by_card(nodes.capacity, most, nodes.card, shapes, slots)
    return slots


def usable_cards(nodes: Nodes, shapes: Shapes) -> Flags:
    """Return the cards that could run each shape if no job ran. A row with none can never start."""
    slots = slots_by_card(nodes, shapes)
    single = (slots >= shapes.pods[:, None]) & (shapes.demand[:, GPU, None] > 0)
    return np.column_stack([single, (slots.sum(axis=1) >= shapes.pods) & ~single.any(axis=1)])


def new_queue(
    nodes: Nodes, shapes: Shapes, usable: Flags, *, shape: Longs, submitted: Floats, ageing: float
) -> Queue:
    """Return an idle cluster and jobs that are not yet queued. The caller fills `runtime`."""
    totals = np.zeros((nodes.cards + 1, nodes.capacity.shape[1]))
    np.add.at(totals, nodes.card, nodes.capacity)
    totals[-1] = nodes.capacity.sum(axis=0)
    sizes = (shapes.demand / np.maximum(totals[-1], 1e-9)).max(axis=1) * shapes.pods
    jobs, status = new_table(Job, len(shape)), new_table(Status, 1)
    jobs["submitted"], jobs["shape"], jobs["size"] = submitted, shape, sizes[shape].clip(1e-6, 1)
    status["ageing"], status["holder"], status["sealed"], status["version"] = ageing, NOBODY, NOBODY, 1
    status["priced"] = nodes.price is not None
    return Queue(
        status=status,
        capacity=nodes.capacity,
        size=nodes.capacity if nodes.size is None else nodes.size,
        free=nodes.capacity.copy(),
        kept=np.zeros_like(nodes.capacity),
        claim=np.zeros_like(nodes.capacity),
        scratch=np.zeros_like(nodes.capacity),
        card=nodes.card,
        price=np.zeros(len(nodes.card)) if nodes.price is None else nodes.price,
        totals=totals,
        appeal=np.zeros(nodes.cards + 1),
        demand=shapes.demand,
        pods=shapes.pods,
        eligible=shapes.eligible,
        usable=usable,
        slots=np.zeros((len(usable), 3, nodes.cards + 1), np.int64),
        counted=np.zeros(len(usable), np.int64),
        queued=np.zeros(len(usable), np.int64),
        jobs=jobs,
        runtime=np.ones((len(shape), nodes.cards + 1)),
        waiting=np.zeros(len(shape), np.int64),
        shares=new_table(Share, int(np.minimum(shapes.pods[shape], len(nodes.card)).sum())),
    )


@kernel
def count_present(queue: Queue, job: int, change: int) -> None:
    """Count a job among those waiting or running (1), or no longer (-1)."""
    row, shortest = queue.jobs[job], np.inf
    for card in range(len(queue.appeal)):
        if queue.usable[row.shape, card]:
            shortest = min(shortest, queue.runtime[job, card])
    row.shortest = shortest
    for card in range(len(queue.appeal)):
        if queue.usable[row.shape, card]:
            queue.appeal[card] += change * shortest / queue.runtime[job, card]
    queue.status[0].present += change


@kernel
def enqueue(queue: Queue, job: int) -> None:
    """Add a job that has a usable card. Jobs must come oldest first."""
    status = queue.status[0]
    count_present(queue, job, 1)
    queue.waiting[status.waiting] = job
    queue.queued[queue.jobs[job].shape] += 1
    status.waiting += 1


@kernel
def begin_round(queue: Queue, now: float) -> None:
    """Set the clock. Room that was kept in the last round is decided anew."""
    status = queue.status[0]
    status.now = now
    if status.holder != NOBODY:
        status.holder = NOBODY
        status.version += 1
