"""Moves recorded usage to wherever the pods are in the replay.

A node uses what its pods use, plus what the real node used beyond its own pods. A pod with no sample is
taken to use what it last did, or else what it requests; never nothing.
"""

from podberth_model.compiled import kernel
from podberth_model.placement.node import HOT_CPU, HOT_MEMORY, NO_SAMPLE, NOWHERE
from podberth_model.placement.state import absorb_samples
from podberth_sim.placement.engine import NEARLY_HOT, World
from podberth_sim.replay.script import Samples
from podberth_sim.replay.stage import (
    HOT_PODS,
    JUDGED_PODS,
    METERED_SECONDS,
    NEARLY_HOT_PODS,
    SAMPLED_PODS,
    Stage,
)

# A longer wait between polls teaches no more about an owner.
_LONGEST_STEP = 900.0


@kernel
def _read_samples(stage: Stage, nodes: Samples, pods: Samples, poll: int, now: float) -> None:
    for row in range(len(stage.nodes)):
        real = stage.nodes[row]
        real.sampled = False
        real.sample_cpu = real.sample_memory = real.guessed_cpu = real.guessed_memory = 0.0
    for at in range(nodes.start[poll], nodes.start[poll + 1]):
        real = stage.nodes[nodes.rows[at]]
        real.sampled, real.sample_cpu, real.sample_memory = True, nodes.use[at, 0], nodes.use[at, 1]
    for at in range(pods.start[poll], pods.start[poll + 1]):
        row, cpu, memory = pods.rows[at], pods.use[at, 0], pods.use[at, 1]
        stage.use[row, 0], stage.use[row, 1], stage.pods[row].poll = cpu, memory, poll + 1
        story = stage.stories[row]
        if story.bound <= now:
            stage.nodes[story.node].sample_cpu -= cpu
            stage.nodes[story.node].sample_memory -= memory


@kernel
def _add_up(world: World, stage: Stage, poll: int, now: float) -> int:
    """Sum the pods' use into the tallies. Return how many pods have a sample."""
    state, sampled = world.state, 0
    for guessing in (True, False):
        for owner in range(len(state.owners)):
            row = state.owners[owner].first_pod
            while row != NOWHERE:
                pod, story, known = state.pods[row], stage.stories[row], stage.pods[row].poll == poll + 1
                cpu, memory = float(stage.use[row, 0]), float(stage.use[row, 1])
                if not known and story.bound <= now and stage.nodes[story.node].sampled:
                    # The real node's sample includes this pod, and so limits the guess.
                    real = stage.nodes[story.node]
                    real.guessed_cpu += guessing * cpu
                    real.guessed_memory += guessing * memory
                    cpu *= min(max(real.sample_cpu, 0.0) / max(real.guessed_cpu, 1.0), 1.0)
                    memory *= min(max(real.sample_memory, 0.0) / max(real.guessed_memory, 1.0), 1.0)
                if not guessing:
                    pod.cpu_sample, pod.memory_sample = (cpu, memory) if known else (NO_SAMPLE, NO_SAMPLE)
                    world.tally[pod.node].cpu += cpu
                    world.tally[pod.node].memory += memory
                    sampled += known
                row = pod.next_sibling
    return sampled


@kernel
def apply_poll(world: World, stage: Stage, nodes: Samples, pods: Samples, poll: int, now: float) -> None:
    """Show the poll to the policy, and judge the nodes by it until the next."""
    state, books = world.state, stage.books[0]
    blind = nodes.start[poll] == nodes.start[poll + 1] and pods.start[poll] == pods.start[poll + 1]
    _read_samples(stage, nodes, pods, poll, now)
    for row in range(len(state.nodes)):
        tally = world.tally[row]
        tally.cpu = tally.memory = tally.new_cpu = tally.new_memory = 0.0
    books.rate[METERED_SECONDS] = not blind
    books.rate[SAMPLED_PODS] = _add_up(world, stage, poll, now)
    books.rate[JUDGED_PODS] = books.rate[HOT_PODS] = books.rate[NEARLY_HOT_PODS] = 0.0
    for row in range(len(state.nodes)):
        node, play, tally = state.nodes[row], stage.nodes[row], world.tally[row]
        cpu = tally.cpu + max(play.sample_cpu - play.guessed_cpu, 0.0)
        memory = tally.memory + max(play.sample_memory - play.guessed_memory, 0.0)
        node.cpu_sample, node.memory_sample = (cpu, memory) if play.sampled else (NO_SAMPLE, NO_SAMPLE)
        over = max(cpu / max(node.cpu, 1.0) - HOT_CPU, memory / max(node.memory, 1.0) - HOT_MEMORY)
        judged = 0 if blind or node.pod_slots == 0 else node.pods
        play.hot = over > 0 and judged > 0
        books.rate[JUDGED_PODS] += judged
        books.rate[HOT_PODS] += judged * play.hot
        books.rate[NEARLY_HOT_PODS] += judged * min(max(0.5 + 0.5 * over / NEARLY_HOT, 0.0), 1.0)
    absorb_samples(state, min(max(now - books.polled, 1e-3), _LONGEST_STEP))
    books.polled = now
