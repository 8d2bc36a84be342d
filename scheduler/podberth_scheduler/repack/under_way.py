"""The moves that have begun, and what has become of each. Nothing here calls the API server."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from podberth_model.plan.plan import Move
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.planned import PlannedMove, is_released, write_moves
from podberth_scheduler.kube.workloads import Workload

PLACING_SECONDS = 30.0  # A new pod that has no node by then is not coming, and must not start a scale-up.


class Result(StrEnum):
    AS_PLANNED = "as_planned"  # The replacement is Ready on the planned node.
    ELSEWHERE = "elsewhere"  # It did not get that node. The workload rests for 15 seconds.
    NOT_READY = "not_ready"  # It was not Ready within --move-timeout. The workload rests for four hours.
    REFUSED = "refused"  # The eviction or the release was refused. That pod rests for a minute.
    NOT_ADMITTED = "not_admitted"  # No replacement would be made as planned. The workload rests a minute.
    CALLED_OFF = "called_off"  # The workload changed in mid-move. It rests for 15 seconds.


class Ending(NamedTuple):
    result: Result
    why: str = ""


class Owners(NamedTuple):
    """A pod's controller, and that one's Deployment. Each is None if there is none, or of another kind."""

    controller: Workload | None = None
    deployment: Workload | None = None

    def changed_since(self, before: "Owners") -> bool:
        """A cache may be behind the read that gave `before`, so an older generation is no change."""
        return any(
            new is None
            or new.metadata.uid != old.metadata.uid
            or new.metadata.generation > old.metadata.generation
            or new.metadata.deletion_timestamp is not None
            for new, old in zip(self, before, strict=True)
            if old is not None
        )


@dataclass(eq=False)
class Begun:
    move: Move
    pod: Pod
    owners: Owners  # as they were when it began
    began: float
    timeout: float
    evicted: bool = False
    seen_released: bool = False  # The watch is behind the write.
    replacement: Pod | None = None
    ready_since: float | None = None  # of the replacement, by this process's clock
    next_try: float = 0.0  # of the eviction
    refused_since: float | None = None

    @property
    def controller(self) -> str:
        return self.pod.controller.uid if self.pod.controller else ""

    @property
    def min_ready(self) -> int:
        return self.owners.controller.spec.min_ready_seconds if self.owners.controller else 0

    @property
    def deadline(self) -> float:
        return self.began + self.timeout + self.min_ready

    @property
    def planned(self) -> PlannedMove:
        return PlannedMove(self.controller, self.pod.metadata.uid, int(self.deadline) + 1)

    def is_covered(self, owners: Owners, now: float) -> bool:
        """Whether the replacement and all the other replicas are Available, so that the old pod may go."""
        waited = self.ready_since is not None and now - self.ready_since >= self.min_ready
        return waited and owners.controller is not None and owners.controller.is_available

    def ending(self, old: Pod | None, owners: Owners, now: float) -> Ending | None:
        """Return how it has ended, if it has. `old` is the pod that moves, as it is now."""
        if self.evicted or old is None or old.metadata.deletion_timestamp:
            return self._ending_after_eviction(old, owners, now)
        if self.seen_released and not is_released(old):
            return Ending(Result.CALLED_OFF, "the pod was put back")
        self.seen_released = is_released(old)
        if owners.changed_since(self.owners):
            return Ending(Result.CALLED_OFF, "its Deployment has changed")
        new, late = self.replacement, now >= min(self.began + PLACING_SECONDS, self.deadline)
        if new is None:
            refusal = owners.controller.refusal if owners.controller else ""
            if refusal or late:
                return Ending(Result.NOT_ADMITTED, refusal or "its ReplicaSet made no replacement")
        elif not new.spec.node_name:
            if late or new.has_condition("PodScheduled", reason="Unschedulable"):
                return Ending(Result.ELSEWHERE, "its replacement was given no node")
        elif new.spec.node_name != self.move.target:
            return self._astray(new)
        return self._not_ready() if now >= self.deadline else None

    def _ending_after_eviction(self, old: Pod | None, owners: Owners, now: float) -> Ending | None:
        new, late = self.replacement, now >= self.deadline
        # Until the old pod has stopped, its room is not free for the next moves.
        if new and new.ready and (late or old is None):
            return Ending(Result.AS_PLANNED) if new.spec.node_name == self.move.target else self._astray(new)
        if old is None and owners.changed_since(self.owners):  # No replacement need come any more.
            return Ending(Result.CALLED_OFF, "its workload has changed")
        return self._not_ready() if late else None

    def _astray(self, new: Pod) -> Ending:
        return Ending(
            Result.ELSEWHERE, f"its replacement went to {new.spec.node_name}, and not to {self.move.target}"
        )

    def _not_ready(self) -> Ending:
        return Ending(Result.NOT_READY, f"its replacement was not Available within {self.timeout:g} seconds")


class UnderWay:
    """The moves of one round. Any pod of the same controller that is new since then is a replacement."""

    def __init__(self, moves: Iterable[Begun] = (), known: Iterable[str] = ()) -> None:
        self.moves, self._known = list(moves), set(known)

    def annotations(self) -> dict[str, str | None]:
        """Return what each target node should say that it expects."""
        by_target: dict[str, list[PlannedMove]] = {}
        for each in self.moves:
            by_target.setdefault(each.move.target, []).append(each.planned)
        return {target: write_moves(moves) for target, moves in by_target.items()}

    def match(self, pods: Mapping[str, Pod], now: float) -> None:
        """Give each move its replacement: a pod on its target, or else one that waits, or else a stray."""
        new = [
            pods[uid]
            for uid in sorted(pods.keys() - self._known)
            if not pods[uid].metadata.deletion_timestamp
        ]
        found: dict[Begun, Pod] = {}
        for rank in range(3):
            for each in self.moves:
                wanted = (each.move.target, "", None)[rank]
                ours = (pod for pod in new if pod.controller and pod.controller.uid == each.controller)
                there = (pod for pod in ours if wanted in (None, pod.spec.node_name))
                if each not in found and (pod := next(there, None)):
                    found[each] = pod
                    new.remove(pod)
        for each in self.moves:
            each.replacement = found.get(each)
            if not (each.replacement and each.replacement.ready):
                each.ready_since = None
            elif each.ready_since is None:
                each.ready_since = now

    def remove(self, ended: Begun) -> None:
        self.moves.remove(ended)
        if ended.replacement:
            self._known.add(ended.replacement.metadata.uid)
