"""What fits now, what will fit when, and keeping room for a job that does not fit yet."""

import math

import numpy as np

from podberth_model.compiled import Longs, inlined, kernel
from podberth_model.queue.state import CPU, GPU, MEMORY, NOBODY, Queue, count_present, enqueue, pods_in

# Kinds of room: all that is free, what is not kept for the holder, and what is free on nodes in use.
FREE, UNKEPT, IN_USE = range(3)


@inlined
def _tally(queue: Queue, shape: int, node: int, sign: int) -> None:
    free = pods_in(queue.free, queue.kept, False, node, queue.demand, shape)
    if free and queue.eligible[shape, node]:
        held = queue.status[0].holder != NOBODY
        unkept = pods_in(queue.free, queue.kept, True, node, queue.demand, shape) if held else free
        in_use = queue.free[node, GPU] < queue.capacity[node, GPU]
        for card in (queue.card[node], len(queue.appeal) - 1):
            queue.slots[shape, FREE, card] += sign * free
            queue.slots[shape, UNKEPT, card] += sign * unkept
            if in_use:
                queue.slots[shape, IN_USE, card] += sign * free


@kernel
def count_slots(queue: Queue, shape: int) -> None:
    """Bring `slots` up to date for a shape."""
    queue.counted[shape] = queue.status[0].version
    for kind in range(3):
        for card in range(len(queue.appeal)):
            queue.slots[shape, kind, card] = 0
    for node in range(len(queue.card)):
        _tally(queue, shape, node, 1)


@kernel
def _free_pods(queue: Queue, job: int, node: int, pods: int) -> None:
    """Counting this node alone again keeps a start quick when thousands of shapes wait."""
    version = queue.status[0].version
    for shape in range(len(queue.pods)):
        if not queue.queued[shape]:
            queue.counted[shape] = 0
        elif queue.counted[shape] == version:
            _tally(queue, shape, node, -1)
    for resource in range(queue.free.shape[1]):
        queue.free[node, resource] += pods * queue.demand[queue.jobs[job].shape, resource]
    for shape in range(len(queue.pods)):
        if queue.counted[shape] == version:
            _tally(queue, shape, node, 1)


@kernel
def _occupy(queue: Queue, job: int, node: int, pods: int) -> None:
    status = queue.status[0]
    share = queue.shares[status.shares]
    share.job, share.node, share.pods = job, node, pods
    status.shares += 1
    _free_pods(queue, job, node, -pods)


@kernel
def finish(queue: Queue, job: int) -> None:
    status, staying = queue.status[0], 0
    for place in range(status.shares):
        share = queue.shares[place]
        if share.job == job:
            _free_pods(queue, job, share.node, share.pods)
        else:
            if staying < place:
                queue.shares[staying] = share
            staying += 1
    status.shares = staying
    count_present(queue, job, -1)


@kernel
def populate(queue: Queue, waiting: Longs, running: Longs, shares: Longs) -> None:
    """Enter the jobs of a live cluster. A row of `shares` is a job, a node, and its pods there."""
    for place in range(len(shares)):
        queue.jobs[shares[place, 0]].card = queue.card[shares[place, 1]]
        _occupy(queue, shares[place, 0], shares[place, 1], shares[place, 2])
    for job in running:
        count_present(queue, job, 1)
    for job in waiting:
        enqueue(queue, job)


@inlined
def _pod_cost(queue: Queue, shape: int, node: int, pods: int) -> float:
    """The rise in the node's price times the root of its load, for each pod: placement's simple rule."""
    rise, kinds = 0.0, 0
    for resource in (GPU, CPU, MEMORY):
        size = queue.size[node, resource]
        if size > 0:
            taken = max(size - queue.free[node, resource], 0.0)
            rise += math.sqrt((taken + pods * queue.demand[shape, resource]) / size) - math.sqrt(taken / size)
            kinds += 1
    return float(queue.price[node] * rise / (max(kinds, 1) * pods))


@kernel
def any_room(queue: Queue) -> bool:
    """Return whether the free room takes any waiting job. This is far quicker than asking of each."""
    for shape in range(len(queue.pods)):
        if queue.queued[shape]:
            if queue.counted[shape] != queue.status[0].version:
                count_slots(queue, shape)
            for card in range(len(queue.appeal)):
                if queue.usable[shape, card] and queue.slots[shape, FREE, card] >= queue.pods[shape]:
                    return True
    return False


@kernel
def ends_in_time(queue: Queue, job: int, card: int) -> bool:
    """Return whether the job may use kept room, since it should be gone before the holder needs it."""
    status = queue.status[0]
    return status.holder in (NOBODY, job) or bool(queue.runtime[job, card] <= status.opens_in)


@kernel
def fastest_fit(queue: Queue, job: int) -> int:
    """Return the fastest card on which the job can start now, or NOBODY."""
    best = NOBODY
    for card in range(len(queue.appeal)):
        if fits(queue, job, card) and (best == NOBODY or queue.runtime[job, card] < queue.runtime[job, best]):
            best = card
    return best


@kernel
def fits(queue: Queue, job: int, card: int) -> bool:
    shape = queue.jobs[job].shape
    if not queue.usable[shape, card]:
        return False
    if queue.counted[shape] != queue.status[0].version:
        count_slots(queue, shape)
    kind = FREE if ends_in_time(queue, job, card) else UNKEPT
    return bool(queue.slots[shape, kind, card] >= queue.pods[shape])


@kernel
def _on_card(queue: Queue, shape: int, node: int, card: int) -> bool:
    return bool(queue.eligible[shape, node]) and card in (queue.card[node], len(queue.appeal) - 1)


@kernel
def next_node(queue: Queue, job: int, card: int, missing: int) -> tuple[int, int, float]:
    """Return the node for so many more of the job's pods, how many it takes, and the cost of each.

    That is the cheapest, then the one with the fewest free GPUs, and then with the least free CPU.
    """
    shape, free, heed_kept = queue.jobs[job].shape, queue.free, not ends_in_time(queue, job, card)
    best, pods, cheapest, least = 0, 0, np.inf, np.inf
    for node in range(len(free)):
        if _on_card(queue, shape, node, card):
            count = min(pods_in(free, queue.kept, heed_kept, node, queue.demand, shape), missing)
            if count:
                cost = _pod_cost(queue, shape, node, count) if queue.price[node] else 0.0
                spare = 1e9 * free[node, GPU] + free[node, CPU]
                if cost < cheapest or (cost == cheapest and spare < least):
                    best, pods, cheapest, least = node, count, cost, spare
    return best, pods, cheapest


@kernel
def start(queue: Queue, job: int, card: int) -> None:
    """Start a job that fits."""
    status, row = queue.status[0], queue.jobs[job]
    row.started, row.card = status.now, card
    status.worst_wait = max(status.worst_wait, status.now - row.submitted)
    missing = queue.pods[row.shape]
    while missing:
        node, pods, _ = next_node(queue, job, card, missing)
        assert pods, "the job does not fit"
        _occupy(queue, job, node, pods)
        missing -= pods
    found = False
    for place in range(status.waiting - 1):
        found = found or queue.waiting[place] == job
        if found:
            queue.waiting[place] = queue.waiting[place + 1]
    queue.queued[row.shape] -= 1
    status.waiting -= 1


@kernel
def _sort_by_end(queue: Queue) -> None:
    """A job that outlives its estimate is expected to go on for a part of its age."""
    status, shares = queue.status[0], queue.shares
    for place in range(status.shares):
        job, node, pods = shares[place].job, shares[place].node, shares[place].pods
        age = status.now - queue.jobs[job].started
        left = math.sqrt(queue.runtime[job, queue.jobs[job].card] ** 2 + 2.25 * age**2) - age
        hole = place
        while hole and shares[hole - 1].left > left:
            shares[hole] = shares[hole - 1]
            hole -= 1
        shares[hole].job, shares[hole].node, shares[hole].pods, shares[hole].left = job, node, pods, left


@kernel
def foresee(queue: Queue, job: int) -> tuple[float, int]:
    """Return in how many seconds the job should fit, and on which card. `scratch` is the room then."""
    shape, room, anywhere = queue.jobs[job].shape, queue.scratch, len(queue.appeal) - 1
    _sort_by_end(queue)
    count_slots(queue, shape)
    queue.counted[shape] = 0  # from here on its slots describe the future
    for node in range(len(room)):
        for resource in range(room.shape[1]):
            room[node, resource] = queue.free[node, resource]
    for place in range(queue.status[0].shares):
        share = queue.shares[place]
        if queue.eligible[shape, share.node]:
            before = pods_in(room, room, False, share.node, queue.demand, shape)
            for resource in range(room.shape[1]):
                room[share.node, resource] += share.pods * queue.demand[queue.jobs[share.job].shape, resource]
            gained = pods_in(room, room, False, share.node, queue.demand, shape) - before
            for card in (queue.card[share.node], anywhere):
                queue.slots[shape, FREE, card] += gained
                if queue.usable[shape, card] and queue.slots[shape, FREE, card] >= queue.pods[shape]:
                    return share.left, card
    return 0.0, NOBODY


@kernel
def hold(queue: Queue, job: int, seal: bool) -> None:
    """Keep room for a job that does not fit, on the nodes that should be free first.

    A sealed hold trusts no estimate: its nodes never change, and no job may borrow their room.
    """
    status, shape = queue.status[0], queue.jobs[job].shape
    if not (seal and status.sealed == job):
        status.opens_in, card = foresee(queue, job)
        status.sealed = job if seal else NOBODY
        missing = queue.pods[shape] if card != NOBODY else 0
        for node in range(len(queue.card)):
            pods = 0
            if _on_card(queue, shape, node, card):
                pods = min(missing, pods_in(queue.scratch, queue.kept, False, node, queue.demand, shape))
            missing -= pods
            for resource in range(queue.free.shape[1]):
                queue.claim[node, resource] = pods * queue.demand[shape, resource]
    for node in range(len(queue.card)):
        for resource in range(queue.free.shape[1]):
            coming = 0.0 if seal else queue.scratch[node, resource] - queue.free[node, resource]
            queue.kept[node, resource] = max(queue.claim[node, resource] - coming, 0.0)
    if seal:
        status.opens_in = 0.0
    status.holder = job
    status.version += 1
