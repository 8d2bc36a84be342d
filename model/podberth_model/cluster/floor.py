"""The floor: what a workload keeps even where its owner has stated nothing.

It stays on two nodes and in two zones, keeps its on-demand replicas up to a minimum, and stays on its
architectures. A move must keep the floor. A new pod keeps it wherever an offered node allows.
"""

from typing import NamedTuple

from podberth_model.cluster.node import NOWHERE, UNKNOWN, Node
from podberth_model.cluster.state import State
from podberth_model.compiled import kernel

ARCHITECTURE, ON_DEMAND, SECOND_NODE, SECOND_ZONE = range(4)  # Its parts, the gravest first.
PARTS = 4
ANY_ARCHITECTURE = -1


class Floor(NamedTuple):
    """What it asks of one pod's node."""

    architectures: int  # a bit for each that will do
    on_demand: bool
    shared_node: int  # the one that all its siblings are on, which it must avoid; or NOWHERE
    shared_zone: int  # likewise; or UNKNOWN
    siblings: int  # those that stay


@kernel
def floor_of(state: State, row: int) -> Floor:
    """Return the floor for a new pod, or for a placed one that is to move."""
    pod, owner = state.pods[row], state.owners[state.pods[row].owner]
    architectures = siblings = on_demand = going_on_demand = 0
    shared_node, shared_zone, two_nodes, two_zones = NOWHERE, UNKNOWN, False, False
    other = owner.first_pod
    while other != NOWHERE:
        sibling = state.pods[other]
        node = state.nodes[sibling.node]
        architectures |= node.architecture
        # A roll-out ends the pods of other revisions, so the new ones must keep the floor by themselves.
        if pod.replicated and other != row and not sibling.leaving and sibling.revision == pod.revision:
            two_nodes |= shared_node not in (NOWHERE, sibling.node)
            shared_node, siblings = sibling.node, siblings + 1
            if node.zone != UNKNOWN:
                two_zones |= shared_zone not in (UNKNOWN, node.zone)
                shared_zone = node.zone
            if node.on_demand:
                on_demand += 1
        elif node.on_demand:
            going_on_demand += 1
        other = sibling.next_sibling
    if pod.node == NOWHERE:
        had_on_demand = max(going_on_demand, owner.had_on_demand)
    else:  # A move need only keep what the pod gives today.
        home = state.nodes[pod.node]
        had_on_demand = on_demand + 1 if home.on_demand else 0
        if pod.node == shared_node or owner.one_node:
            shared_node = NOWHERE
        if home.zone in (UNKNOWN, shared_zone) or owner.one_zone:
            shared_zone = UNKNOWN
    return Floor(
        ANY_ARCHITECTURE if pod.selects_architecture or not architectures else architectures,
        pod.replicated and not pod.prefers_spot and on_demand < min(had_on_demand, pod.min_on_demand),
        NOWHERE if two_nodes else shared_node,
        UNKNOWN if two_zones else shared_zone,
        siblings,
    )


@kernel
def note_spread(state: State, owner: int) -> None:
    """Note whether the owner's pods share one node, and one zone, as they are now."""
    noted, row = state.owners[owner], state.owners[owner].first_pod
    noted.one_node = noted.one_zone = True
    while row != NOWHERE:
        first, node = state.pods[noted.first_pod].node, state.pods[row].node
        noted.one_node &= node == first
        noted.one_zone &= state.nodes[node].zone == state.nodes[first].zone
        row = state.pods[row].next_sibling


@kernel
def asks(floor: Floor, part: int) -> bool:
    if part == ARCHITECTURE:
        return floor.architectures != ANY_ARCHITECTURE
    if part == ON_DEMAND:
        return floor.on_demand
    if part == SECOND_NODE:
        return floor.shared_node != NOWHERE
    return floor.shared_zone != UNKNOWN


@kernel
def keeps(floor: Floor, part: int, node: Node, index: int) -> bool:
    """Whether the node gives what this part asks."""
    if part == ARCHITECTURE:
        return node.architecture & ~floor.architectures == 0
    if part == ON_DEMAND:
        return node.on_demand
    if part == SECOND_NODE:
        return index != floor.shared_node
    return node.zone not in (UNKNOWN, floor.shared_zone)


@kernel
def is_spare(state: State, row: int) -> bool:
    """Whether the placed pod's workload would keep its floor without it."""
    floor = floor_of(state, row)
    return floor.siblings > 0 and not (
        asks(floor, ON_DEMAND) or asks(floor, SECOND_NODE) or asks(floor, SECOND_ZONE)
    )
