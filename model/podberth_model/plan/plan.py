"""A plan is a plain value, which can be logged, shown and checked again."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from podberth_model.cluster.facts import Node, Pod
from podberth_model.cluster.price_list import ON_DEMAND
from podberth_model.plan.draft import Purpose

_WHY = {
    Purpose.EMPTY: "to empty {}",
    Purpose.MAKE_ROOM: "to make room on {} for a Pending GPU pod",
    Purpose.COOL: "to cool {}",
}


class Move(NamedTuple):
    pod: Pod
    target: str
    purpose: Purpose
    cause: str  # the node for whose sake it moves
    new_first: bool = False  # its replacement starts while it still runs

    @property
    def why(self) -> str:
        return _WHY[self.purpose].format(self.cause)


class Staying(NamedTuple):
    """A node that is paid for after the moves."""

    node: str
    hourly_cost: float
    pods: int
    kept_by: str


class Held(NamedTuple):
    """A pod that may not move."""

    pod: str
    workload: str
    node: str
    hourly_cost: float  # its share of the node's price, among the pods that keep the node
    rule: str
    reason: str
    remedy: str


class Started(NamedTuple):
    """A node that an autoscaler would have to start."""

    node: Node  # with the name that the moves give it
    hourly_cost: float
    pods: int
    like: str  # a node or a template of its kind

    def as_json(self) -> dict[str, Any]:
        node = self.node
        return {
            "node": node.name,
            "instance_type": node.instance_type,
            "capacity_type": "on-demand" if node.capacity_type == ON_DEMAND else node.capacity_type,
            "zone": node.zone,
            "hourly_cost": self.hourly_cost,
            "pods": self.pods,
        }


class Commitment(NamedTuple):
    """A part of a plan that opens nodes. Later plans carry it through, or drop it whole."""

    sources: frozenset[str]
    targets: Mapping[str, str]  # by pod UID
    opened: frozenset[str] = frozenset()  # the targets that have no pod yet
    started: tuple[Started, ...] = ()  # those of them that are not there yet


class Plan(NamedTuple):
    cost_before: float
    cost_after: float
    moves: tuple[Move, ...]
    emptied_nodes: tuple[str, ...]
    staying_nodes: tuple[Staying, ...]
    staying_pods: tuple[Held, ...]
    assumptions: tuple[str, ...]
    started_nodes: tuple[Started, ...]

    def as_json(self) -> dict[str, Any]:
        return {
            "hourly_cost_before": round(self.cost_before, 6),
            "hourly_cost_after": round(self.cost_after, 6),
            "started_nodes": [each.as_json() for each in self.started_nodes],
            "moves": [
                {
                    "pod": move.pod.name,
                    "from": move.pod.node,
                    "to": move.target,
                    "purpose": move.purpose.name.lower(),
                    "reason": move.why,
                    "new_pod_first": move.new_first,
                }
                for move in self.moves
            ],
            "emptied_nodes": list(self.emptied_nodes),
            "staying_nodes": [each._asdict() for each in self.staying_nodes],
            "staying_pods": [each._asdict() for each in self.staying_pods],
            "assumptions": list(self.assumptions),
        }
