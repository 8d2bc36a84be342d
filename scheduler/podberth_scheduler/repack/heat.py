"""Which nodes have stayed hot."""

import numpy as np

from podberth_model.cluster.node import HOT
from podberth_scheduler.repack.view import Snapshot

_SAMPLE_SECONDS = 15.0  # A usage sample is an average over about this long.


class Heat:
    def __init__(self) -> None:
        self._hot_since: dict[str, float] = {}
        self._relieved: dict[str, float] = {}

    def relieve(self, node: str, now: float) -> None:
        """A pod has left the node, so its samples up to now say nothing of it."""
        self._relieved[node] = now + _SAMPLE_SECONDS
        self._hot_since.pop(node, None)

    def stayed_hot(self, snapshot: Snapshot, seconds: float) -> list[str]:
        rows = {node.name: row for row, node in snapshot.nodes.items()}
        self._relieved = {name: time for name, time in self._relieved.items() if name in rows}
        hot, sampled = (
            snapshot.state.nodes["strain"] >= HOT,
            np.pad(snapshot.sampled, (0, len(snapshot.state.nodes))),
        )
        self._hot_since = {
            name: self._hot_since.get(name, snapshot.time)
            for name, row in rows.items()
            if hot[row] and sampled[row] > self._relieved.get(name, 0.0)
        }
        return [name for name, since in self._hot_since.items() if snapshot.time - since >= seconds]
