"""`podberth-sim compile`."""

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
from podberth_sim.placement.policies import Policy, parse_policy
from podberth_sim.progress import console
from podberth_sim.replay.example import recording_of
from podberth_sim.replay.opening import history_from
from podberth_sim.replay.play import play
from podberth_sim.replay.shared import SharedHistory
from podberth_sim.seeds import Purpose, generator
from podberth_sim.workloads.usage import service_workload

_NODES = 8


def compile_ahead() -> None:
    """Compile what `assess` and replays need, so that their first run is as quick as a later one."""
    warm_up(Placer(load_model(DEFAULT_MODEL, PLACEMENT)))
    history = history_from("generated", recording_of(service_workload(generator(Purpose.EVALUATION), _NODES)))
    for autoscaler in (Autoscaler.UNKNOWN, Autoscaler.CLUSTER_AUTOSCALER):
        forecast(present := Present(history, PriceList(), Scope(), autoscaler=autoscaler), DEFAULT_MODEL)
    play_week(present, DEFAULT_MODEL)
    episode = SharedHistory(history).episode(scored_from=0.0, end=history.seconds)
    for policy in (Policy(), parse_policy("most-allocated"), parse_policy(DEFAULT_MODEL)):
        play(episode, policy, seed=0)
    console.print("Compiled.")
