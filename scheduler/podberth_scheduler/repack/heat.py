"""Which nodes have stayed hot."""

from collections.abc import Iterable, Mapping

_SAMPLE_SECONDS = 15.0  # A usage sample is an average over about this long.


class Heat:
    def __init__(self) -> None:
        self._hot_since: dict[str, float] = {}
        self._relieved: dict[str, float] = {}

    def relieve(self, node: str, now: float) -> None:
        """A pod has left the node, so its samples up to now say nothing of it."""
        self._relieved[node] = now + _SAMPLE_SECONDS
        self._hot_since.pop(node, None)

    def stayed_hot(
        self, hot: Iterable[str], sampled: Mapping[str, float], now: float, seconds: float
    ) -> list[str]:
        """`sampled` says when each node's usage was measured."""
        self._relieved = {name: time for name, time in self._relieved.items() if name in sampled}
        self._hot_since = {
            name: self._hot_since.get(name, now)
            for name in hot
            if sampled.get(name, 0.0) > self._relieved.get(name, 0.0)
        }
        return [name for name, since in self._hot_since.items() if now - since >= seconds]
