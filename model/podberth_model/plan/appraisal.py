"""What the network expects of a draft's latest changes, in money."""

import math

from podberth_model.cluster.node import NOWHERE, add_load, add_requests
from podberth_model.cluster.what_if import WhatIf
from podberth_model.compiled import Ints, kernel
from podberth_model.placement.decide import Network
from podberth_model.placement.features import describe
from podberth_model.placement.shortlist import Workspace


@kernel
def _describe_change(what_if: WhatIf, changes: Ints, index: int, work: Workspace, place: int) -> None:
    """Describe the node as it was before the changes, and as it is."""
    state, before = what_if.state, work.ahead[0]
    work.ahead[0] = state.nodes[index]
    for row, left, target in changes[::-1]:
        if row != NOWHERE and index in (left, target):
            sign = 1 if index == left else -1
            add_requests(before, state.pods[row], 0, sign)
            add_load(before, state.pods[row], 0, sign)
    describe(before, state.demand[0], work.columns, work.features[2 * place])
    describe(state.nodes[index], state.demand[0], work.columns, work.features[2 * place + 1])


@kernel
def _describe_changes(what_if: WhatIf, kept: int, end: int, work: Workspace) -> tuple[int, int]:
    """Each change has two ends. From this end on, describe as many nodes as the workspace holds.

    Return how many, and the end to go on from.
    """
    changes, count = what_if.log[kept : what_if.tally[0].logged], 0
    while end < 2 * len(changes) and count < len(work.gains):
        index, first = changes[end // 2, 1 + end % 2], 0
        while changes[first // 2, 1 + first % 2] != index:
            first += 1
        if index != NOWHERE and first == end:
            _describe_change(what_if, changes, index, work, count)
            count += 1
        end += 1
    return count, end


@kernel
def _in_money(what_if: WhatIf, work: Workspace, count: int) -> float:
    gain = 0.0
    for place in range(count):
        gain += work.values[2 * place + 1] - work.values[2 * place]
    return gain * what_if.state.demand[0].typical_price if abs(gain) < math.inf else 0.0


def _appraise(what_if: WhatIf, kept: int, work: Workspace, network: Network) -> float:
    gain = 0.0
    count, end = _describe_changes(what_if, kept, 0, work)
    while count:
        network.evaluate(what_if.state, NOWHERE, work, count)
        gain += _in_money(what_if, work, count)
        count, end = _describe_changes(what_if, kept, end, work)
    return gain


_compiled_appraise = kernel(_appraise)


def appraise(what_if: WhatIf, kept: int, work: Workspace, network: Network) -> float:
    """Return the hourly gain in value from the changes after the first `kept`. A failing network gives 0."""
    return (_compiled_appraise if isinstance(network, tuple) else _appraise)(what_if, kept, work, network)
