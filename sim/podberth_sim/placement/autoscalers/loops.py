"""The policies' loops, with a scaler acting at each pause. Only scenarios that have a scaler compile them."""

import sys

from podberth_model.compiled import kernel
from podberth_model.placement.decide import Network
from podberth_model.placement.shortlist import Workspace
from podberth_sim.placement.autoscalers.fleet import Fleet
from podberth_sim.placement.autoscalers.scalers import autoscale
from podberth_sim.placement.baselines import run_baseline
from podberth_sim.placement.fgd import Fgd
from podberth_sim.placement.learned import Outputs, run_network
from podberth_sim.placement.world import World


@kernel
def run_scaled_baseline(world: World, fleet: Fleet, kind: int, parameter: float, fgd: Fgd) -> None:
    world.clock[0].pauses = True
    while world.clock[0].event < len(world.events):
        run_baseline(world, kind, parameter, fgd)
        autoscale(world, fleet)


@kernel
def run_scaled_network(
    world: World,
    fleet: Fleet,
    network: Network,
    work: Workspace,
    scores: int,
    outputs: Outputs,
) -> None:
    world.clock[0].pauses = True
    while world.clock[0].event < len(world.events):
        run_network(world, network, work, scores, outputs, sys.maxsize)
        autoscale(world, fleet)
