"""Plays a recording's episode with a policy, and turns the totals into figures."""

from dataclasses import dataclass, replace

from podberth_model.cluster.node import NOWHERE
from podberth_model.compiled import Floats, Ints
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.policies import Policy
from podberth_sim.placement.scenarios.usage import REFUSAL_PRICE
from podberth_sim.placement.world import ADAPTIVE, Total, percent
from podberth_sim.replay.scale_down import ScaleDown

MOST_ROUNDS = 4  # of pinning the pods that found no node. After them, every pod is pinned.


@dataclass(frozen=True)
class Played:
    timeline: Floats  # the totals at each check
    hot_seconds: Floats  # by node
    displaced: int
    final_nodes: Ints  # by pod

    @property
    def total(self) -> Floats:
        totals: Floats = self.timeline[-1]
        return totals


def play(episode: Episode, policy: Policy, *, seed: int = 0, checked: bool = True) -> Played:
    check = ScaleDown(episode) if checked else None
    world = policy.play(episode, seed=seed, percentage=ADAPTIVE, check=check)
    return Played(
        world.timeline, world.nodes["hot"], int(world.clock["displaced"][0]), world.constraints.where
    )


def play_snapshot(episode: Episode, policy: Policy, *, seed: int) -> Played:
    """A running pod that the policy leaves Pending is no saving. It is pinned, and all is tried again."""
    lifecycles, rounds = episode.lifecycles.copy(), 0
    while True:
        played = play(replace(episode, lifecycles=lifecycles), policy, seed=seed)
        running = lifecycles["node"] != NOWHERE
        if not (lost := running & (played.final_nodes == NOWHERE) & ~lifecycles["pinned"]).any():
            return played
        rounds += 1
        lifecycles["pinned"] |= lost if rounds < MOST_ROUNDS else running


def loss(totals: Floats, hot_price: float, *, hot: Total = Total.HOT_PODS) -> Floats:
    """Return what training lowers and the gate compares, in percent of the cluster."""
    return (
        percent(totals, Total.PAID_SIZE, Total.PRESENT_SIZE)
        + hot_price * percent(totals, hot, Total.JUDGED_PODS)
        + REFUSAL_PRICE * percent(totals, Total.WAITING_SIZE, Total.SECONDS)
    )


def figures(played: Played, node_price: float | None) -> dict[str, float]:
    """`node_price` is the mean of the nodes' prices."""
    total = played.total
    hours, seconds = total / 3600, max(total[Total.SECONDS], 1e-9)
    metrics = {
        "nodes_in_use": total[Total.IN_USE] / seconds,
        "node_hours": hours[Total.IN_USE],
        "node_hours_scaled_down": hours[Total.KEPT],
    }
    if total[Total.JUDGED_PODS] > 0:
        metrics["hot_pod_time_pct"] = percent(total, Total.HOT_PODS, Total.JUDGED_PODS)
    metrics |= {
        "stranded_gpus": total[Total.STRANDED_GPUS] / seconds,
        "pending_pod_hours": hours[Total.WAITING_PODS],
    }
    if node_price:
        metrics["cost"] = node_price * hours[Total.PAID_SIZE]
        metrics["cost_scaled_down"] = node_price * hours[Total.KEPT_SIZE]
    return {name: float(value) for name, value in metrics.items()}
