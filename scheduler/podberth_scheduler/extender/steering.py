"""The repacker's moves under way: which node each replacement should get."""

import time

from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.planned import PlannedMove, read_moves


class Steering:
    def __init__(self) -> None:
        self._by_controller: dict[str, dict[PlannedMove, str]] = {}  # Each move's target.
        self._claims: dict[PlannedMove, str] = {}  # The replacement that took each move.

    def node_changed(self, node: str, old: str | None, new: str | None) -> None:
        """`old` and `new` are the node's annotation."""
        before, after = set(read_moves(old)), set(read_moves(new))
        for move in before - after:
            self._claims.pop(move, None)
            self._by_controller.get(move.controller, {}).pop(move, None)
            if not self._by_controller.get(move.controller):
                self._by_controller.pop(move.controller, None)
        for move in after - before:
            self._by_controller.setdefault(move.controller, {})[move] = node

    def evicted(self) -> tuple[str, ...]:
        return tuple(move.evicted for moves in self._by_controller.values() for move in moves)

    def concerns(self, pod: Pod) -> bool:
        """It is one look-up, and so needs no lock."""
        if not self._by_controller:
            return False
        return (owner := pod.controller) is not None and owner.uid in self._by_controller

    def claim(self, pod: Pod, offered: list[str]) -> str | None:
        """Return the pod's planned node, if it is offered. A move serves one pod, on any of its attempts."""
        uid, owner = pod.metadata.uid, pod.controller
        moves = self._by_controller.get(owner.uid, {}) if owner else {}
        for move in sorted(moves, key=lambda move: move not in self._claims):
            if (
                time.time() < move.deadline
                and moves[move] in offered
                and self._claims.setdefault(move, uid) == uid
            ):
                return moves[move]
        return None
