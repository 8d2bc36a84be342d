"""A purchase: an autoscaler must grow, and asks which of its options is best for the pods that wait.

The pods are placed on each option's nodes, on a fork. The options that give up the least and cost about the
least are the shortlist, and the network's value for the work that each takes decides among them.
"""

import math

from podberth_model.cluster.constraints import liking, permit
from podberth_model.cluster.floor import PARTS, asks, floor_of, keeps
from podberth_model.cluster.node import NOWHERE, Node, first_slot
from podberth_model.cluster.prices import pod_size
from podberth_model.cluster.state import State
from podberth_model.cluster.what_if import add_node, move, revert
from podberth_model.compiled import Ints, Table, kernel
from podberth_model.placement.decide import Network, decide
from podberth_model.placement.shortlist import Workspace
from podberth_model.plan.draft import Draft, begin
from podberth_model.plan.packing import worth_of_room

SHORTLISTED = 1.1  # times the lowest price for the work


class Option:
    # From the caller.
    node: int  # the first absent row of its kind
    count: int
    # The pods that it takes.
    size: float
    given_up: int  # parts of their floor, and stated preferences that another option would meet
    price: float  # less the worth of its spare room
    gain: float


@kernel
def _start(draft: Draft, option: Option) -> int:
    """Start the option's nodes, and list them in `draft.sources`. Return how many."""
    count, option.size, option.given_up, option.gain = 0, 0.0, 0, 0.0
    for index in range(option.node, len(draft.nodes)):
        own = draft.nodes[index]
        if own.startable and own.kind == draft.nodes[option.node].kind and count < option.count:
            add_node(draft.what_if, draft.supply, index)
            draft.sources[count], count = index, count + 1
    return count


@kernel
def _offer(draft: Draft, row: int, nodes: Ints) -> int:
    state, count = draft.what_if.state, 0
    permit(draft.what_if.constraints, row)
    for index in nodes:
        if (
            draft.what_if.constraints.permitted[index]
            and first_slot(state.nodes[index], state.pods[row]) == 0
        ):
            draft.offered[count], count = index, count + 1
    return count


@kernel
def _note_likings(draft: Draft, pods: Ints, options: Table[Option]) -> None:
    """Write to `draft.victims`, for each pod, how much it likes its favourite option."""
    constraints = draft.what_if.constraints
    for place in range(len(options)):
        add_node(draft.what_if, draft.supply, options[place].node)
    for row in pods:
        draft.victims[row] = 0
        for place in range(len(options)):
            if constraints.allowed[constraints.pool[row], options[place].node]:
                draft.victims[row] = max(draft.victims[row], liking(constraints, row, options[place].node))
    revert(draft.what_if, 0)


@kernel
def _take(draft: Draft, options: Table[Option], place: int, row: int, index: int, gain: float) -> None:
    state, option = draft.what_if.state, options[place]
    floor = floor_of(state, row)
    for part in range(PARTS):
        if asks(floor, part) and not keeps(floor, part, state.nodes[index], index):
            option.given_up += 1
    if liking(draft.what_if.constraints, row, index) < draft.victims[row]:
        option.given_up += 1
    option.size, option.gain = option.size + pod_size(state.pods[row]), option.gain + gain
    move(draft.what_if, row, index)


@kernel
def _share_of_work(draft: Draft, nodes: Table[Node], index: int) -> float:
    node, progress = nodes[index], draft.progress[0]
    return min(
        (node.cpu - node.cpu_requested) / progress.cpu,
        (node.memory - node.memory_requested) / progress.memory,
    )


@kernel
def _price(draft: Draft, options: Table[Option], place: int, nodes: Ints) -> None:
    room_price, spare, total = math.inf, 0.0, 0.0
    for other in range(len(options)):
        share = max(_share_of_work(draft, draft.supply.nodes, options[other].node), 1e-9)
        room_price = min(room_price, draft.what_if.prices[options[other].node] / share)
    for index in nodes:
        spare += _share_of_work(draft, draft.what_if.state.nodes, index)
        total += draft.what_if.prices[index]
    options[place].price = total - worth_of_room(spare, draft.progress[0].coming, room_price)
    revert(draft.what_if, 0)


@kernel
def _best(options: Table[Option]) -> int:
    fewest, lowest, best = 2**30, math.inf, NOWHERE
    for place in range(len(options)):
        option = options[place]
        if option.size > 0 and (option.given_up, option.price / option.size) < (fewest, lowest):
            fewest, lowest, best = option.given_up, option.price / option.size, place
    for place in range(len(options)):
        option = options[place]
        listed = (
            option.size > 0
            and option.given_up == fewest
            and option.price / option.size <= SHORTLISTED * lowest
        )
        if listed and option.gain / option.size > options[best].gain / options[best].size:
            best = place
    return best


def choose_option(
    draft: Draft, state: State, pods: Ints, options: Table[Option], work: Workspace, network: Network
) -> int:
    """Return the best option's place, or NOWHERE if none takes a pod. The pods are the largest first."""
    begin(draft, state)
    _note_likings(draft, pods, options)
    for place in range(len(options)):
        nodes = draft.sources[: _start(draft, options[place])]
        for row in pods:
            offered = draft.offered[: _offer(draft, int(row), nodes)]
            if len(offered):
                winner = decide(draft.what_if.state, int(row), offered, work, network).winner
                _take(draft, options, place, int(row), int(work.nodes[winner]), float(work.gains[winner]))
        _price(draft, options, place, nodes)
    return _best(options)
