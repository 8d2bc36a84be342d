"""The bill is the hourly price of the nodes that are paid for.

An autoscaler removes a node that holds only DaemonSet and static pods, unless the node is *fixed*. So a
saving is a node that something will really remove, and a fixed node is room that is already paid for.
"""

from collections import Counter

import numpy as np

from podberth_model.cluster.facts import Autoscaler, Facts
from podberth_model.cluster.node import Node
from podberth_model.compiled import Flags, Floats, Table, allocating_kernel, kernel


@kernel
def is_paid(node: Node) -> bool:
    return node.work_pods > 0 or node.fixed


@allocating_kernel
def paid_nodes(nodes: Table[Node]) -> Flags:
    return np.array([is_paid(nodes[row]) for row in range(len(nodes))])


@kernel
def bill(nodes: Table[Node], prices: Floats) -> float:
    total = 0.0
    for row in range(len(nodes)):
        if is_paid(nodes[row]):
            total += prices[row]
    return total


def why_fixed(facts: Facts) -> dict[str, str]:
    """Return why nothing would remove each fixed node, by name."""
    nodes = {node.name: node for node in facts.nodes}
    reasons = {node.name: node.kept for node in facts.nodes if node.kept}
    guardable = {name for name, node in nodes.items() if node.autoscaler is not Autoscaler.CLUSTER_AUTOSCALER}
    requested = Counter[str]()
    for pod in facts.pods:
        if not pod.daemon:
            requested[pod.node] += pod.requests.cpu + 1
        elif pod.protected_until > facts.time and pod.node in guardable:
            reasons.setdefault(pod.node, f"{pod.name} has karpenter.sh/do-not-disrupt")
    # Of a group that may shrink only so far, the fullest nodes are the ones that stay.
    staying = Counter(nodes[name].node_group for name in reasons)
    for node in sorted(facts.nodes, key=lambda node: (-requested[node.name], node.name)):
        if node.name not in reasons and not node.leaving and staying[node.node_group] < node.group_minimum:
            staying[node.node_group] += 1
            reasons[node.name] = f"its node group keeps at least {node.group_minimum} nodes"
    return reasons
