"""One move under way: its eviction, and what became of the replacement."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from podberth_model.plan.plan import Move
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.planned import PlannedMove, write_moves
from podberth_scheduler.runtime.writes import Writer


class Result(StrEnum):
    AS_PLANNED = "as_planned"
    ELSEWHERE = "elsewhere"
    NOT_READY = "not_ready"
    REFUSED = "refused"


def _controller(pod: Pod) -> str:
    return pod.controller.uid if pod.controller else ""


@dataclass(frozen=True)
class Eviction:
    move: Move
    pod: Pod
    deadline: float

    @property
    def planned(self) -> PlannedMove:
        return PlannedMove(_controller(self.pod), self.pod.metadata.uid, int(self.deadline) + 1)

    def send(self, writer: Writer) -> None:
        """The API server checks the budgets. The UID spares a newer pod with the same name."""
        meta = self.pod.metadata
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": meta.name, "namespace": meta.namespace},
            "deleteOptions": {"preconditions": {"uid": meta.uid}},
        }
        writer.create(f"{self.pod.path}/eviction", body)


def annotations_of(evictions: Iterable[Eviction]) -> dict[str, str | None]:
    """Return what each target node should say that it expects."""
    by_target: dict[str, list[PlannedMove]] = {}
    for eviction in evictions:
        by_target.setdefault(eviction.move.target, []).append(eviction.planned)
    return {target: write_moves(moves) for target, moves in by_target.items()}


class UnderWay:
    """The evictions of one round. Any pod of the same controller that is new since then is a replacement."""

    def __init__(self, evictions: Iterable[Eviction] = (), known: Iterable[str] = ()) -> None:
        self.evictions, self._known = list(evictions), set(known)

    def ended(self, pods: Mapping[str, Pod], now: float) -> list[tuple[Eviction, Result, str]]:
        """Take out the moves that have ended. Return each with its result and its replacement's node."""
        new = [pods[uid] for uid in pods.keys() - self._known if pods[uid].ready]
        planned = {(_controller(each.pod), each.move.target) for each in self.evictions}
        ended = []
        for eviction in list(self.evictions):
            move, late, controller = eviction.move, now >= eviction.deadline, _controller(eviction.pod)
            ours = [pod for pod in new if _controller(pod) == controller]
            # A pod on another move's target is that move's.
            astray = (pod for pod in ours if (controller, pod.spec.node_name) not in planned)
            found = next((pod for pod in ours if pod.spec.node_name == move.target), next(astray, None))
            # Until the old pod has stopped, its room is not free for the next moves.
            if found and (late or move.pod.uid not in pods):
                new.remove(found)
                self._known.add(found.metadata.uid)
                node = found.spec.node_name
                ended.append((eviction, Result.AS_PLANNED if node == move.target else Result.ELSEWHERE, node))
            elif late:
                ended.append((eviction, Result.NOT_READY, ""))
            else:
                continue
            self.evictions.remove(eviction)
        return ended
