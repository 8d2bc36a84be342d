"""Why a job waits, for Events, metrics and `podberth queue status`."""

from collections.abc import Sequence
from functools import cache

from podberth_scheduler.queue.entries import Entry
from podberth_scheduler.state.room import Needs, Room

MESSAGES = {
    "FitsNoNode": "Its pods would not fit the present nodes even if they were empty. It blocks nobody.",
    "NoPriorityClass": "Its PriorityClass does not exist. It blocks nobody.",
    "PodsRefused": "The API server would refuse its pods. It blocks nobody.",
    "BackingOff": "Its last release did not work out, so it sits out for a while.",
    "WaitingForRoom": "There is not yet room for all its pods at once.",
    "RoomReserved": "Room is being kept for it as other jobs end.",
    "WaitingItsTurn": "It fits, but the room is kept for other jobs.",
}
WARNINGS = ("FitsNoNode", "NoPriorityClass", "PodsRefused")


def waiting_reasons(room: Room, waiting: Sequence[Entry]) -> dict[str, str]:
    """Return by UID the reasons that the cluster alone shows, whatever the controller remembers."""
    free = room.free()

    @cache
    def by_room(needs: Needs, count: int) -> str:
        if not room.fits(room.allocatable, needs, count):
            return "FitsNoNode"
        return "WaitingItsTurn" if room.fits(free, needs, count) else "WaitingForRoom"

    def reason(entry: Entry) -> str:
        if entry.lacks_class:
            return "NoPriorityClass"
        return "PodsRefused" if entry.admitted.refusal else by_room(entry.needs, entry.count)

    return {entry.uid: reason(entry) for entry in waiting}
