"""Training on a recording: short windows of a few nodes, all from before the held-out part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from podberth_model.compiled import Floats, Singles
from podberth_model.network.weights import Weights
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.scenarios import rules
from podberth_sim.placement.scenarios.base import PlacementTask
from podberth_sim.placement.world import ADAPTIVE, Total
from podberth_sim.replay.history import History
from podberth_sim.replay.play import loss, play
from podberth_sim.replay.shared import SharedHistory
from podberth_sim.replay.window import Window, episode_of

NODES, ARRIVALS, POLLS = 32, 2500, 300
UNSCORED = 0.25  # of a window, while the policy's own placements and its knowledge of owners build up


def draw_window(history: History, end: float, rng: np.random.Generator) -> Window:
    changes = history.changes
    length = min(end, end * ARRIVALS / max(history.arrivals(0, end), 1))
    start = (end - length) * rng.random()
    present = np.zeros(len(history.node_names), np.bool_)
    earlier = changes[changes["time"] <= start]
    present[earlier["node"]] = earlier["pod_slots"] > 0
    # Nodes that come later are sampled at the same rate, and fewer nodes need a longer window.
    share = min(NODES / max(int(present.sum()), 1), 1.0)
    nodes = rng.permutation(len(present)) < share * len(present)
    nodes[rng.choice(np.flatnonzero(present)) if present.any() else 0] = True
    length = min(length / share, 0.8 * end)
    start = (end - length) * rng.random()
    return Window(
        start=start,
        scored_from=start + UNSCORED * length,
        end=start + length,
        afresh=True,
        checked=False,
        most_polls=POLLS,
        nodes=nodes,
    )


@dataclass(frozen=True, kw_only=True)
class ReplayTask(PlacementTask):
    recording: SharedHistory
    end: float  # nothing later is trained on

    @property
    def shares(self) -> dict[str, float]:
        return {"replay": 1.0}

    def rule(self) -> Singles:
        return self.by_feature(rules.square_root(self.objective.hot_price), 0.0)

    def rewards(self, family: int, rng: np.random.Generator, networks: Sequence[Weights]) -> Floats:
        episode = self._draw(rng)
        totals = [play(episode, self.network(weights), checked=False).total for weights in networks]
        return -loss(np.array(totals), self.objective.hot_price, hot=Total.NEARLY_HOT_PODS)

    def close_calls(self, family: int, rng: np.random.Generator, weights: Weights) -> Singles:
        return self.network(weights).close_calls(self._draw(rng), ADAPTIVE)

    def _draw(self, rng: np.random.Generator) -> Episode:
        return episode_of(self.recording.history, draw_window(self.recording.history, self.end, rng))
