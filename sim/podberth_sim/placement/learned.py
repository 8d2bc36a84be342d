"""The learned policy's loop in the simulator. Evaluation, every trainer and Gymnasium all play through it."""

import math
from typing import NamedTuple

from podberth_model.cluster.constraints import count_rules, host_allowance, states_preferences
from podberth_model.cluster.node import NOWHERE, first_slot
from podberth_model.cluster.state import State
from podberth_model.compiled import Floats, Ints, Singles, kernel
from podberth_model.network.forward import Layers, forward
from podberth_model.placement.decide import Decision, Network, decide, rank_of, score_of
from podberth_model.placement.narrowing import narrow, scoring_would_overrule
from podberth_model.placement.shortlist import Workspace
from podberth_sim.placement import kube
from podberth_sim.placement.engine import bind, next_pod
from podberth_sim.placement.payments import Pricing, price
from podberth_sim.placement.world import EVERY_NODE, World, uniform

# When the choice reaches kube-scheduler as integer scores, which its own may overturn.
NEVER, IF_STATED, ALWAYS = range(3)
# Ranks of the rivals kept for training. The far ones stop a search from overturning clear-cut choices.
RIVALS = (1, 2, 3, 5, 9, 15)


class CompiledNetwork(NamedTuple):
    layers: Layers

    def evaluate(self, state: State, row: int, work: Workspace, count: int) -> None:
        forward(self.layers, work.features[: 2 * count], work.values)


class Outputs(NamedTuple):
    """What trainers want kept of each decision. An empty array turns its part off."""

    close_calls: Singles  # pod; winner or rival; before or after; input
    pricing: Pricing
    paid: Floats  # by node


@kernel
def run_network(
    world: World,
    network: Network,
    work: Workspace,
    scores: int,
    outputs: Outputs,
    until: int,
) -> Decision:
    """Play to the end or to a pause; or return, unbound, the decision for a pod from row `until` on."""
    state, constraints, clock = world.state, world.constraints, world.clock[0]
    while next_pod(world):
        row, offered, liked = clock.pod, world.order, world.order
        hard, soft = count_rules(constraints.rules, constraints.profile[row])
        soft += clock.discouraged + clock.marked + state.pods[row].replicated + state.demand[0].usage_lost
        allowance = 0 if scores == ALWAYS else host_allowance(constraints, row)
        stated = clock.discouraged > 0 or states_preferences(constraints.rules, constraints.profile[row])
        scored = scores == ALWAYS or (stated and allowance == 0)
        # The shortlist checks what fits, so an unconstrained pod needs no list of its own.
        if hard or soft or scored or constraints.pool[row] or clock.percentage != EVERY_NODE:
            offers, found = world.offers, kube.offer(world, allowance)
            offered, by_user, by_default = offers.nodes[:found], offers.stated[:found], offers.default[:found]
            if scored and scores != ALWAYS:
                scored = not scoring_would_overrule(state, row, offered, by_user, by_default)
            liked = offers.liked[: narrow(state, row, offered, by_user, by_default, scored, offers.liked)]
        decision = decide(state, row, liked, work, network)
        node, slot, best, gains = NOWHERE, NOWHERE, decision.winner, work.gains[: decision.candidates]
        if len(gains):
            if row >= until:
                return decision
            node, slot = work.nodes[best], work.slots[best]
            if scored and scores != NEVER:
                node, slot = _highest_total(world, work, decision, offered)
            if len(outputs.paid):
                outputs.paid[node] += price(state, row, work.nodes, gains, best, outputs.pricing)
            if len(outputs.close_calls) and len(gains) > 1:
                _keep_close_call(
                    outputs.close_calls[row], work.features, gains, best, RIVALS[row % len(RIVALS)]
                )
        bind(world, node, slot)
    return Decision(0, 0, True)


@kernel
def _highest_total(world: World, work: Workspace, decision: Decision, offered: Ints) -> tuple[int, int]:
    """Add the extender's integer scores to kube-scheduler's own, and break ties at random."""
    pod, gains = world.state.pods[world.clock[0].pod], work.gains[: decision.candidates]
    best, best_slot, highest, ties = NOWHERE, NOWHERE, -math.inf, 0
    for place, index in enumerate(offered):
        node = world.state.nodes[index]
        own, slot = 0, first_slot(node, pod)
        for candidate in range(len(gains)):
            score = score_of(gains, decision.winner, candidate) if work.nodes[candidate] == index else 0
            if score > own:
                own, slot = score, work.slots[candidate]
        total = kube.EXTENDER_WEIGHT * own + kube.PREFERENCE_FACTOR * world.offers.preference[place]
        total += kube.least_allocated(node, pod) + kube.balanced_allocation(node, pod)
        if total > highest:
            ties = 1
        elif total == highest:
            ties += 1
        if total >= highest and uniform(world.clock[0]) * ties < 1:
            best, best_slot, highest = index, slot, total
    return best, best_slot


@kernel
def _keep_close_call(kept: Singles, inputs: Singles, gains: Singles, winner: int, rival: int) -> None:
    """Copy the inputs of the winner and of the rival of this rank, or else the last."""
    for place in range(len(gains)):
        rank = rank_of(gains, winner, place)
        if rank in (0, min(rival, len(gains) - 1)):
            for side in range(2):
                for at in range(inputs.shape[1]):
                    kept[min(rank, 1), side, at] = inputs[2 * place + side, at]
