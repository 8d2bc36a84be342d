"""Plays a script with a policy, and turns the sums into figures."""

from dataclasses import dataclass

import numpy as np

from podberth_model.compiled import Floats, Ints, Singles
from podberth_model.network.weights import Weights
from podberth_model.placement import features
from podberth_sim.placement.baselines import FGD
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.fgd import new_fgd
from podberth_sim.placement.policies import Baseline, Network, Policy
from podberth_sim.placement.scenarios.usage import REFUSAL_PRICE
from podberth_sim.replay import engine, stage
from podberth_sim.replay.rules import new_rules
from podberth_sim.replay.script import Script
from podberth_sim.replay.stage import SIZE, new_stage

_NO_NETWORK = Network(Weights.zeros(features.COUNT, (1,)), shortlist_size=1)


@dataclass(frozen=True)
class Played:
    timeline: Floats  # check; sum. Each row holds the sums so far.
    hot_seconds: Floats  # by node
    displaced: int
    final_nodes: Ints  # by pod

    @property
    def total(self) -> Floats:
        sums: Floats = self.timeline[-1]
        return sums


def play(
    script: Script,
    policy: Policy | None,
    *,
    seed: int = 0,
    checked: bool = True,
    calls: Singles | None = None,
) -> Played:
    """None is the placements that really happened. `calls` receives the close calls, for training."""
    world, props = new_stage(script, seed, checked=checked)
    network = policy if isinstance(policy, Network) else _NO_NETWORK
    nodes = world.state.nodes
    learned = network.compiled(
        Episode(nodes=nodes, pods=script.pods, arrival=np.zeros(0), departure=np.zeros(0))
    )
    learned = learned if calls is None else learned._replace(close_calls=calls)
    kind, parameter = (engine.LEARNED if policy else engine.RECORDED), 0.0
    if isinstance(policy, Baseline):
        kind, parameter = policy.kind, policy.parameter
    fgd = new_fgd(script.pods if kind == FGD else script.pods[:0])
    rules, chooser = new_rules(script), engine.Chooser(kind, parameter, fgd, learned, np.zeros(len(nodes)))
    engine.run(world, props, rules, chooser, script.node_samples, script.pod_samples)
    return Played(props.timeline, props.nodes["hot_seconds"], int(props.books["displaced"][0]), rules.where)


def percent(sums: Floats, part: int, whole: int) -> Floats:
    """Return one sum as a percentage of another, for one row of sums or for many."""
    return 100 * sums[..., part] / np.maximum(sums[..., whole], 1e-9)


def loss(sums: Floats, hot_price: float, *, hot: int = stage.HOT_PODS) -> Floats:
    """Return what training lowers and the gate compares, in percent of the cluster."""
    return (
        percent(sums, stage.IN_USE + SIZE, stage.PRESENT + SIZE)
        + hot_price * percent(sums, hot, stage.JUDGED_PODS)
        + REFUSAL_PRICE * percent(sums, stage.WAITING_SIZE, stage.SECONDS)
    )


def figures(played: Played, node_price: float | None) -> dict[str, float]:
    total = played.total
    hours, seconds = total / 3600, max(total[stage.SECONDS], 1e-9)
    metrics = {
        "nodes_in_use": total[stage.IN_USE] / seconds,
        "node_hours": hours[stage.IN_USE],
        "node_hours_scaled_down": hours[stage.KEPT],
    }
    if total[stage.JUDGED_PODS] > 0:
        metrics["hot_pod_time_pct"] = percent(total, stage.HOT_PODS, stage.JUDGED_PODS)
    metrics |= {"stranded_gpus": total[stage.STRANDED] / seconds, "pending_pod_hours": hours[stage.WAITING]}
    if node_price:
        metrics["cost"] = node_price * hours[stage.IN_USE + SIZE]
        metrics["cost_scaled_down"] = node_price * hours[stage.KEPT + SIZE]
    return {name: float(value) for name, value in metrics.items()}
