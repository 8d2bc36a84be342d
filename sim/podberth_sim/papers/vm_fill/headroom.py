"""How near an episode came to a refusal, for training where the first one ends it.

Whether a large VM came at the worst moment is mostly luck. How many would have fitted at each moment is not.
"""

import numpy as np

from podberth_model.cluster.node import NOWHERE, Node, PodRow, add_requests, cell_room
from podberth_model.compiled import Floats, Ints, Longs, Table, allocating_kernel, kernel
from podberth_sim.placement.episode import Episode, Event, Kind
from podberth_sim.placement.world import World

# VMs come in batches of one shape. This is the chance that a batch goes on after each.
GOES_ON = 0.7
MOST_SHAPES = 32
LOOK_EVERY = 8  # arrivals


@kernel
def _copies(node: Node, pod: PodRow) -> float:
    cpu_0, memory_0, cpu_1, memory_1 = cell_room(node)
    cpu, memory = max(pod.cpu, 1.0), max(pod.memory, 1.0)
    first, second = min(cpu_0 / cpu, memory_0 / memory), min(cpu_1 / cpu, memory_1 / memory)
    return float(np.floor(2 * min(first, second)) if pod.split else np.floor(first) + np.floor(second))


@kernel
def _expected_length(
    events: Table[Event], pods: Table[PodRow], homes: Ints, nodes: Table[Node], shapes: Longs, rates: Floats
) -> float:
    length, alive, risk = 0.0, 1.0, 0.0
    for number in range(len(events)):
        kind, row = events[number].kind, events[number].subject
        if kind == Kind.END and homes[row, 0] != NOWHERE:
            add_requests(nodes[homes[row, 0]], pods[row], homes[row, 1], -1)
        if kind not in (Kind.ARRIVE, Kind.PIN):
            continue
        if row % LOOK_EVERY == 0:
            risk = 0.0
            for shape in range(len(shapes)):
                copies = 0.0
                for index in range(len(nodes)):
                    copies += _copies(nodes[index], pods[shapes[shape]])
                risk += rates[shape] * GOES_ON**copies
        alive *= 1 - risk
        length += alive
        if homes[row, 0] != NOWHERE:
            add_requests(nodes[homes[row, 0]], pods[row], homes[row, 1], 1)
    return length


@allocating_kernel
def _unusable_cpu(nodes: Table[Node], pods: Table[PodRow], shapes: Longs, shares: Floats) -> Floats:
    unusable = np.zeros(len(nodes))
    for index in range(len(nodes)):
        node = nodes[index]
        for shape in range(len(shapes)):
            left = (
                node.cpu - node.cpu_requested - _copies(node, pods[shapes[shape]]) * pods[shapes[shape]].cpu
            )
            unusable[index] += shares[shape] * left / node.cpu
    return unusable


class Batches:
    """The shapes of an episode that are most likely to be refused, and how often a batch of each begins."""

    def __init__(self, episode: Episode) -> None:
        sizes = episode.pods["cpu"] + 1j * episode.pods["memory"]
        starts = np.flatnonzero(np.append(True, sizes[1:] != sizes[:-1]))
        _, first, counts = np.unique(sizes[starts], return_index=True, return_counts=True)
        danger = counts * (episode.pods["cpu"][starts[first]] + 1) ** 2
        kept = np.argsort(-danger, kind="stable")[:MOST_SHAPES]
        self._nodes, self._shapes = episode.nodes, starts[first[kept]]
        self._rates, self._shares = counts[kept] / len(sizes), danger[kept] / danger[kept].sum()

    def expected_length(self, world: World) -> float:
        """Return how many of the VMs could expect a place, if batches came at random times."""
        return _expected_length(
            world.events, world.state.pods, world.chosen, self._nodes.copy(), self._shapes, self._rates
        )

    def unusable_cpu(self, world: World) -> Floats:
        """Return the share of each machine that is free, but that these shapes would leave over."""
        return _unusable_cpu(world.state.nodes, world.state.pods, self._shapes, self._shares)
