"""Whether a job may be released while the pods of others have no nodes yet.

kube-scheduler may put those where the plan had this job. So it goes only if all fit wherever each lands.
"""

import numpy as np

from podberth_model.compiled import Flags, Floats
from podberth_scheduler.state.room import Needs, Room


def _displaced(demand: Floats, of: Floats, most: Floats | float) -> Floats:
    """Return the most places for pods of one size that a single pod of another can take away."""
    ratios = np.ceil(demand / np.where(of > 0, of, np.inf) - 1e-9)
    displaced: Floats = np.minimum(ratios.max(axis=-1), most)
    return displaced


class Landing:
    def __init__(self, room: Room, most_jobs: int) -> None:
        self._room, self._free, self._count = room, room.free(), 0
        self._demand = np.zeros((most_jobs, self._free.shape[1]))
        self._nodes = np.zeros((most_jobs, -(-len(room.nodes) // 8)), np.uint8)  # Bits: where it has room.
        # Its pods, the most of them on a node, and the places that it has beyond its need at the worst.
        self._pods, self._most, self._spare = np.zeros((3, most_jobs))

    def add(self, needs: Needs, pods: int, *, among: Flags | bool = True, if_safe: bool = False) -> bool:
        """Count a job's pods as on their way to these nodes, and return whether they were counted."""
        demand = self._room.demand(needs.requests)
        slots = np.where(among, self._room.slots(self._free, needs), 0)
        nodes, most = np.packbits(slots > 0), float(slots.max(initial=0))
        rivals = np.flatnonzero((self._nodes[: self._count] & nodes).any(axis=1))
        theirs = self._demand[rivals]
        spare = slots.sum() - pods - self._pods[rivals] @ _displaced(theirs, demand, most)
        left = self._spare[rivals] - pods * _displaced(demand, theirs, self._most[rivals])
        unlike = (theirs != demand).any(axis=1)  # Like pods can take each other's places.
        if if_safe and unlike.any() and (spare < 0 or (left[unlike] < 0).any()):
            return False
        row = self._count
        self._spare[rivals], self._spare[row], self._pods[row], self._most[row] = left, spare, pods, most
        self._demand[row], self._nodes[row], self._count = demand, nodes, row + 1
        return True
