"""Plays a script. A pod that fits nowhere waits, and every pod ends when it really did."""

from typing import NamedTuple

from podberth_model.compiled import Floats, Ints, allocating_kernel, kernel
from podberth_model.placement import demand
from podberth_model.placement.cluster import stranded_gpus
from podberth_model.placement.node import EXTENDED, NOWHERE, count_gpus, first_slot, settle
from podberth_model.placement.shortlist import shortlist, winner
from podberth_model.placement.spreading import AFFORDABLE
from podberth_model.placement.state import State, estimate, place, release
from podberth_sim.placement.baselines import best_node
from podberth_sim.placement.engine import World
from podberth_sim.placement.fgd import Fgd
from podberth_sim.placement.learned import RIVALS, Learned, keep_close_call, value_gains
from podberth_sim.replay import script
from podberth_sim.replay.rules import Rules, enter, is_choosy, leave, permit, score_spreading
from podberth_sim.replay.scale_down import check_scale_down
from podberth_sim.replay.script import Samples
from podberth_sim.replay.stage import (
    AWAY,
    PLACED,
    PRESENT,
    QUEUED,
    STRANDED,
    SUMS,
    WAITING,
    WAITING_SIZE,
    Stage,
    count_node,
)
from podberth_sim.replay.usage import apply_poll

# Beside the baselines' own kinds.
RECORDED, LEARNED = -1, -2
_ANY_NODE = -2


class Chooser(NamedTuple):
    kind: int
    parameter: float
    fgd: Fgd
    learned: Learned
    spreading: Floats  # scratch, by offered node


@kernel
def _set_status(stage: Stage, row: int, status: int) -> None:
    play, books = stage.pods[row], stage.books[0]
    change = int(status == QUEUED) - int(play.status == QUEUED)
    books.rate[WAITING] += change
    books.rate[WAITING_SIZE] += change * play.size
    play.status = status


@kernel
def _put(state: State, stage: Stage, rules: Rules, row: int, node: int) -> None:
    count_node(stage.books[0], state.nodes[node], stage.nodes[node].size, -1)
    place(state, row, node, 0)
    count_node(stage.books[0], state.nodes[node], stage.nodes[node].size, 1)
    enter(rules, row, stage.stories[row], node)
    _set_status(stage, row, PLACED)


@kernel
def _take_off(state: State, stage: Stage, rules: Rules, row: int) -> None:
    node = state.pods[row].node
    count_node(stage.books[0], state.nodes[node], stage.nodes[node].size, -1)
    release(state, row)
    count_node(stage.books[0], state.nodes[node], stage.nodes[node].size, 1)
    leave(rules, row, stage.stories[row])


@kernel
def _enqueue(stage: Stage, row: int) -> None:
    _set_status(stage, row, QUEUED)
    stage.queue[stage.books[0].queued] = row
    stage.books[0].queued += 1


@kernel
def _welcome(state: State, stage: Stage, row: int) -> None:
    """Count a new pod as demand, and clear its owner's row of any earlier owner."""
    pod, workload = state.pods[row], stage.stories[row].workload
    if stage.tenants[pod.owner] != workload:
        state.owners[pod.owner], stage.tenants[pod.owner] = stage.new_owner[0], workload
    if not pod.daemon:
        demand.note(state.demand[0], state.nodes, pod)


@kernel
def _lift(state: State, stage: Stage, rules: Rules, node: int) -> int:
    """Send the pods of a node, or of any node, back to the queue. Return how many."""
    before = stage.books[0].queued
    for row in range(len(rules.where)):
        there = rules.where[row] == node or (node == _ANY_NODE and rules.where[row] != NOWHERE)
        if there and not stage.stories[row].pinned:
            _take_off(state, stage, rules, row)
            _enqueue(stage, row)
    return stage.books[0].queued - before


@kernel
def _change_node(state: State, stage: Stage, rules: Rules, number: int) -> int:
    change = stage.changes[number]
    row = change["node"]
    node = state.nodes[row]
    count_node(stage.books[0], node, stage.nodes[row].size, -1)
    node.idle_cards += change["gpus"] - node.gpus
    node.cpu, node.memory, node.gpus = change["cpu"], change["memory"], change["gpus"]
    node.pod_slots, node.card_model = change["pod_slots"], change["card_model"]
    for kind in range(EXTENDED):
        node.extended[kind] = change["extended"][kind]
    count_gpus(node)
    settle(node)
    count_node(stage.books[0], node, stage.nodes[row].size, 1)
    rules.allowed[:, row] = False
    for at in range(stage.pools.start[change["number"]], stage.pools.start[change["number"] + 1]):
        rules.allowed[stage.pools.values[at], row] = True
    return int(row)


@kernel
def _offer(state: State, stage: Stage, rules: Rules, row: int, offered: Ints) -> int:
    """List nodes that take the pod, going round until as many are found as kube-scheduler looks for."""
    books, pod, found = stage.books[0], state.pods[row], 0
    permit(rules, stage.stories[row])
    present = round(books.rate[PRESENT])
    wanted = max(present * max(50 - present // 125, 5) // 100, 100)
    for _ in range(len(stage.order)):
        node = stage.order[books.next_offer]
        books.next_offer = books.next_offer + 1 if books.next_offer + 1 < len(stage.order) else 0
        if rules.free[node] and first_slot(state.nodes[node], pod) != NOWHERE:
            offered[found], found = node, found + 1
            if found == wanted:
                break
    return found


@allocating_kernel
def _ask_network(state: State, policy: Learned, row: int, offered: Ints, spreading: Floats) -> int:
    """Choose as the extender does: among the nodes that spreading likes best, where its favourite wins."""
    liked, enough = 0, spreading[: len(offered)].max() - AFFORDABLE
    for at in range(len(offered)):
        if spreading[at] >= enough:
            offered[liked], liked = offered[at], liked + 1
    count, best = shortlist(state, row, offered[:liked], policy.shortlist_size, policy.work), 0
    if count > 1:
        inputs = policy.work.features[: 2 * count]
        gains = value_gains(policy, inputs)
        best = winner(gains, count)
        if row < len(policy.close_calls):
            keep_close_call(policy.close_calls[row], inputs, gains, RIVALS[row % len(RIVALS)])
    return int(policy.work.nodes[best])


@allocating_kernel
def _try_pod(world: World, stage: Stage, rules: Rules, chooser: Chooser, row: int) -> None:
    state, pod = world.state, world.state.pods[row]
    offered = chooser.learned.offered[: _offer(state, stage, rules, row, chooser.learned.offered)]
    if len(offered) == 0:
        return
    score_spreading(rules, stage.stories[row], offered, chooser.spreading)
    if chooser.kind == LEARNED:
        best = _ask_network(state, chooser.learned, row, offered, chooser.spreading)
    else:
        estimate(pod, state.owners[pod.owner])
        for index in offered:
            node, tally = state.nodes[index], world.tally[index]
            if node.cpu_sample < 0:  # The usage-aware baselines then estimate every pod from its request.
                tally.new_cpu, tally.new_memory = node.cpu_requested, node.memory_requested
        best = best_node(world, chooser.kind, chooser.parameter, chooser.fgd, pod, offered, chooser.spreading)
    _put(state, stage, rules, row, best)
    world.tally[best].new_cpu += pod.cpu
    world.tally[best].new_memory += pod.memory


@allocating_kernel
def _serve_queue(world: World, stage: Stage, rules: Rules, chooser: Chooser, first: int, freed: int) -> None:
    """Try the queued pods from `first` on. If only one node has gained room, skip those it cannot help."""
    books, kept = stage.books[0], first
    for at in range(first, books.queued):
        row = stage.queue[at]
        if stage.pods[row].status == QUEUED and (
            freed == _ANY_NODE
            or is_choosy(rules, stage.stories[row])
            or (
                rules.allowed[stage.stories[row].pool, freed]
                and first_slot(world.state.nodes[freed], world.state.pods[row]) != NOWHERE
            )
        ):
            _try_pod(world, stage, rules, chooser, row)
        if stage.pods[row].status == QUEUED:
            stage.queue[kept], kept = row, kept + 1
    books.queued = kept


@kernel
def _pass_time(stage: Stage, scored: float) -> None:
    books = stage.books[0]
    for entry in range(SUMS):
        books.total[entry] += books.rate[entry] * (scored - books.scored)
    books.scored = scored


@allocating_kernel
def run(world: World, stage: Stage, rules: Rules, chooser: Chooser, nodes: Samples, pods: Samples) -> None:
    state, books, deciding = world.state, stage.books[0], chooser.kind != RECORDED
    heat_counted, nodes_changed = 0.0, False
    for number in range(len(stage.events)):
        event = stage.events[number]
        kind, subject = event.kind, event.subject
        first, freed = 0, NOWHERE
        _pass_time(stage, event.scored)
        if nodes_changed and kind != script.NODE:
            demand.summarise(state.demand[0], state.nodes)
            nodes_changed = False
        if kind in (script.FIRST_POLL, script.POLL, script.CHECK):
            for row in range(len(stage.nodes)):
                stage.nodes[row].hot_seconds += stage.nodes[row].hot * (event.scored - heat_counted)
            heat_counted = event.scored

        if kind == script.END:
            if stage.pods[subject].status == PLACED:
                freed = state.pods[subject].node
                _take_off(state, stage, rules, subject)
            _set_status(stage, subject, AWAY)
        elif kind == script.NODE:
            row, freed, nodes_changed = _change_node(state, stage, rules, subject), _ANY_NODE, True
            if deciding and state.nodes[row].pod_slots == 0 and state.nodes[row].work_pods > 0:
                books.displaced += _lift(state, stage, rules, row) * (event.scored > 0)
        elif kind == script.ARRIVE:
            _welcome(state, stage, subject)
            first, freed = books.queued, _ANY_NODE
            _enqueue(stage, subject)
        elif kind == script.PIN or (kind == script.BIND and not deciding):
            if kind == script.PIN:
                _welcome(state, stage, subject)
            _put(state, stage, rules, subject, stage.stories[subject].node)
        elif kind in (script.FIRST_POLL, script.POLL):
            apply_poll(world, stage, nodes, pods, subject, event.time)
        elif kind == script.LIFT and deciding:
            _lift(state, stage, rules, _ANY_NODE)
        elif kind == script.RETRY:
            freed = _ANY_NODE
        elif kind == script.CHECK:
            for entry in range(SUMS):
                stage.timeline[subject, entry] = books.total[entry]
            if books.checked:
                books.rate[STRANDED] = stranded_gpus(state)
                check_scale_down(state, stage, rules, event.time)
        if deciding and freed != NOWHERE:
            _serve_queue(world, stage, rules, chooser, first, freed)
