"""`podberth-sim compile`."""

import operator

from podberth_model.cluster.facts import Autoscaler
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.rules import Scope
from podberth_model.network.folder import DEFAULT_MODEL, load_model
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer
from podberth_model.plan.warming import warm_up
from podberth_sim.assess.forecast import forecast
from podberth_sim.assess.present import Present
from podberth_sim.assess.week import play_week
from podberth_sim.executors import Workers, open_executor
from podberth_sim.placement.policies import Policy, parse_policy
from podberth_sim.progress import console
from podberth_sim.replay.example import recording_of
from podberth_sim.replay.history import History
from podberth_sim.replay.opening import history_from
from podberth_sim.replay.play import play
from podberth_sim.replay.shared import SharedHistory
from podberth_sim.seeds import Purpose, generator
from podberth_sim.workloads.usage import service_workload

_NODES = 8


def _history() -> History:
    return history_from("generated", recording_of(service_workload(generator(Purpose.EVALUATION), _NODES)))


def _present(autoscaler: Autoscaler) -> Present:
    return Present(_history(), PriceList(), Scope(), autoscaler=autoscaler)


def _plan() -> None:
    warm_up(Placer(load_model(DEFAULT_MODEL, PLACEMENT)))


def _replay() -> None:
    history = _history()
    episode = SharedHistory(history).episode(scored_from=0.0, end=history.seconds)
    for policy in (Policy(), parse_policy("most-allocated"), parse_policy(DEFAULT_MODEL)):
        play(episode, policy, seed=0)


def _forecast() -> None:
    for autoscaler in (Autoscaler.UNKNOWN, Autoscaler.CLUSTER_AUTOSCALER):
        forecast(_present(autoscaler), DEFAULT_MODEL)


def _week() -> None:
    play_week(_present(Autoscaler.CLUSTER_AUTOSCALER), DEFAULT_MODEL)


def compile_ahead(workers: Workers = None) -> None:
    """Compile what `assess` and replays need, so that their first run is as quick as a later one."""
    with open_executor(workers=workers) as executor:
        # The later pair uses much of the earlier's code.
        for steps in ((_plan, _replay), (_forecast, _week)):
            list(executor.map(operator.call, steps))
    console.print("Compiled.")
