"""Compiles the planner's kernels, by planning for a small cluster that needs every kind of move."""

from msgspec.structs import replace

from podberth_model.cluster.facts import Facts, Node, Pod, Room, Usage
from podberth_model.cluster.moment import Moment
from podberth_model.cluster.offers import Offer
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.rules import Scope
from podberth_model.placement.placer import Placer
from podberth_model.plan.growing import Grower
from podberth_model.plan.moves import Limits
from podberth_model.plan.plan import Commitment, Plan
from podberth_model.plan.planning import Planning

_GPUS = {"split-1": 2, "split-2": 2, "hot": 0, "cool": 0, "light": 0, "empty": 0}  # By node.
_SMALL = Node(0, "", Room(2000, 2**32), pod_slots=9)


def _facts() -> Facts:
    nodes = [Node(0, name, Room(4000, 2**34, gpus), pod_slots=9) for name, gpus in _GPUS.items()]
    pods = [
        Pod(
            0,
            n,
            str(n),
            Room(1000, 0, _GPUS.get(on, 4) // 2),
            str(n),
            str(n),
            "ReplicaSet",
            node=on,
            unschedulable=not on,
        )
        for n, on in enumerate(("hot", "hot", "cool", "light", "split-1", "split-2", ""))
    ]
    by_node = [3600 if name == "hot" else 100 for name in _GPUS]
    usage = Usage(0, [*_GPUS], by_node, [0] * 6, [0, 1, 2, 3], [1800, 1800, 100, 100], [0] * 4)
    return Facts(0, nodes, pods, usage=usage)


def warm_up(placer: Placer) -> Plan:
    facts = _facts()
    planning = Planning(Moment(facts, PriceList()), Scope(single_replicas=True))
    plan = planning.plan(placer)
    planning.wait({}, 0.0, 0.0)
    planning.first_to_go(_GPUS)
    planning.choose(Limits())
    # Room that lies in pieces, so that a search must give up whatever the network prefers.
    large = [
        replace(pod, requests=Room(cpu, 0), node=node.name)
        for pod, node, cpu in zip(facts.pods[:3], facts.nodes[2:5], (3000, 2100, 2100), strict=True)
    ]
    crowded = Facts(0, facts.nodes[2:5], large)
    Planning(Moment(crowded, PriceList()), Scope(single_replicas=True)).plan(placer)
    # One node, which a purchase replaces.
    alone = facts._replace(nodes=facts.nodes[4:5], pods=facts.pods[3:4], usage=None)
    for commitment in (Commitment(frozenset(), {}), Commitment(frozenset({"light"}), {})):
        planning = Planning(
            Moment(alone, PriceList(), offers=[Offer(_SMALL, [])]), Scope(single_replicas=True)
        )
        planning.carry(commitment)
        planning.plan(placer)
        planning.commit()
    return plan


def warm_up_grower(placer: Placer) -> None:
    facts = _facts()
    Grower(placer, PriceList(), 1).choose(
        facts, [(replace(facts.nodes[0], name=""), 1)], {facts.pods[-1].uid}
    )
