"""The part that adds nodes and evicts pods. The engine calls it at each SCALE event."""

from podberth_model.compiled import kernel
from podberth_sim.placement.operations import change_node
from podberth_sim.placement.world import World


@kernel
def scale(world: World) -> bool:
    """Act through `operations`, and return whether the waiting pods should be tried again."""
    clock, cpu, requested = world.clock[0], 0.0, 0.0
    for row in range(len(world.state.nodes)):
        node = world.state.nodes[row]
        requested += node.cpu_requested
        if node.pod_slots > 0:
            cpu += node.cpu
    before = clock.grown
    if requested >= world.growth.threshold * cpu:
        clock.grown = min(before + world.growth.step, len(world.changes))
    for number in range(before, clock.grown):
        change_node(world, world.changes[number])
    return clock.grown > before
