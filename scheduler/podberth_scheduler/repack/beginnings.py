"""How each workload was spread before its moves began.

One whose pods shared a node is on two after its first move. That must not raise its floor, or its last pod
could not follow the others.
"""

from podberth_model.cluster.rules import Spread
from podberth_model.plan.planning import Planning

LASTS_SECONDS = 600.0  # after the workload's last move


class Beginnings:
    def __init__(self) -> None:
        self._spreads: dict[str, tuple[Spread, float]] = {}

    def note(self, planning: Planning, workload: str, until: float) -> None:
        """The workload has a move under way, which will have ended by then."""
        self._spreads[workload] = planning.spread_of(workload), until + LASTS_SECONDS

    def spreads(self, now: float) -> dict[str, Spread]:
        self._spreads = {name: each for name, each in self._spreads.items() if now < each[1]}
        return {name: spread for name, (spread, _) in self._spreads.items()}
