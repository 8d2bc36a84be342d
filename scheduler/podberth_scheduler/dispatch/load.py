"""A member's load and free room at one moment, counting the Jobs that are on their way there."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from podberth_model.cluster.price_list import PriceList
from podberth_model.compiled import Floats
from podberth_model.dispatch.fit import spread
from podberth_model.placement.cluster import Outlook, Pod, Resources
from podberth_model.queue.state import CPU
from podberth_scheduler.dispatch.copies import JOB_LABEL
from podberth_scheduler.dispatch.member import Member
from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.state.room import POD_SLOTS, Needs, Room, first_filled
from podberth_scheduler.state.shapes import node_price

_MOST_PODS = 100_000  # of one Job that are counted
_LOAD = slice(CPU, POD_SLOTS)  # CPU and memory


class MemberLoad:
    """The same Job may need more in one member than in another, because each admits pods in its own way."""

    def __init__(
        self, member: Member, prices: PriceList, *, sent: Sequence[Job], waiting: Sequence[Job]
    ) -> None:
        view = member.view
        with view.lock:
            nodes, pods = list(view.nodes.values()), view.holders()
            outlook = Outlook(
                *view.cluster.outlook(Pod(Resources()), view.cluster.rows(sorted(view.nodes))).T
            )
        bound = Counter(pod.facts.labels.get(JOB_LABEL) for pod in pods)
        arriving = [job for job in sent if job.pods_at_once > bound[job.metadata.uid]]
        self.admitted = member.admission.refresh([*arriving, *waiting])
        self._needs = {
            uid: Needs.of(each.pod, view.requests(each.pod)) for uid, each in self.admitted.items()
        }
        self._room = room = Room(nodes, pods, self._needs.values())
        self._free = room.free()
        self._prices = np.array([node_price(node, prices).hourly for node in room.nodes], float)  # or NaN
        self.capacity: Floats = room.allocatable[:, _LOAD].sum(axis=0)
        # A node counts as what its pods request or what it uses, whichever is more.
        measured = np.column_stack([outlook.cpu_used, outlook.memory_used])
        self.used: Floats = np.maximum((room.allocatable - self._free)[:, _LOAD], measured).sum(axis=0)
        for job in arriving:
            self.take(job, job.pods_at_once - bound[job.metadata.uid])

    def fits(self, job: Job) -> bool:
        return self._room.fits(self._free, self._needs[job.metadata.uid], job.pods_at_once)

    def could_run(self, job: Job) -> bool:
        """Whether a node could take one of its pods, once others have left."""
        return self._room.fits(self._room.allocatable, self._needs[job.metadata.uid], 1)

    def hourly_cost(self, job: Job) -> float:
        """The price of the shares of nodes that it would take, cheapest first. NaN if one has no price."""
        room, needs = self._room, self._needs[job.metadata.uid]
        slots = room.slots(self._free, needs)
        rows = np.flatnonzero(slots)
        shares = room.demand(needs.requests)[:POD_SLOTS] / np.maximum(room.allocatable[rows, :POD_SLOTS], 1)
        costs = self._prices[rows] * shares.max(axis=1)
        order = np.argsort(costs)
        return float(costs[order] @ first_filled(slots[rows][order], job.pods_at_once))

    def size(self, job: Job, pods: int) -> Floats:
        """Return the CPU and the memory of so many of its pods."""
        demand: Floats = self._room.demand(self._needs[job.metadata.uid].requests)
        return demand[_LOAD] * min(pods, _MOST_PODS)

    def take(self, job: Job, pods: int) -> None:
        room, needs = self._room, self._needs[job.metadata.uid]
        rows = room.eligible(needs)
        free, capacity = (np.ascontiguousarray(table[rows, CPU:]) for table in (self._free, room.allocatable))
        spread(free, capacity, room.demand(needs.requests)[CPU:], np.empty(min(pods, _MOST_PODS), np.int64))
        self._free[rows, CPU:] = free  # The sum of all GPUs may lag, since each kind has its own column.
        self.used += self.size(job, pods)
