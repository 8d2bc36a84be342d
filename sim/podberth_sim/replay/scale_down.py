"""The scale-down rule: a node is paid for until Cluster Autoscaler has found it unneeded for ten minutes.

No pod is moved, so the rule scores the placements that really happened just as it scores any policy's.
"""

import numpy as np

from podberth_model.cluster.what_if import WhatIf, new_what_if
from podberth_model.placement.cluster import stranded_gpus
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.unneeded import UNNEEDED_SECONDS, find_unneeded
from podberth_sim.placement.world import Total, World


class ScaleDown:
    """At each check, it counts the nodes that are paid for and the GPUs that are stranded."""

    def __init__(self, episode: Episode) -> None:
        self._movable = episode.lifecycles["movable"].copy()
        self._since = np.full(len(episode.nodes), -np.inf)  # The start of a recording keeps no node.
        self._what_if: WhatIf | None = None

    def __call__(self, world: World) -> None:
        now, rate, state = world.clock["time"][0], world.clock["rate"][0], world.state
        self._what_if = self._what_if or new_what_if(
            state, world.constraints, world.nodes["price"], weighs_use=False
        )
        present = state.nodes["pod_slots"] > 0
        find_unneeded(state, self._what_if, self._movable, present, self._since, now)
        kept = present & (now - self._since < UNNEEDED_SECONDS - 1e-3)
        rate[Total.KEPT], rate[Total.KEPT_SIZE] = kept.sum(), world.nodes["size"] @ kept
        rate[Total.STRANDED_GPUS] = stranded_gpus(state)
