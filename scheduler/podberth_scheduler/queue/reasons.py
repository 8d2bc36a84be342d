"""Why a job waits, for Events, metrics and `podberth queue status`."""

from collections.abc import Sequence

from podberth_scheduler.queue.entries import Entry
from podberth_scheduler.state.room import Room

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
    shapes = room.shapes([(entry.needs, entry.count) for entry in waiting])
    ever, now = (room.which_fit(table, shapes).tolist() for table in (room.allocatable, room.free()))

    def reason(entry: Entry, fits_ever: bool, fits_now: bool) -> str:
        if entry.lacks_class:
            return "NoPriorityClass"
        if entry.admitted.refusal:
            return "PodsRefused"
        return "WaitingItsTurn" if fits_now else "WaitingForRoom" if fits_ever else "FitsNoNode"

    return {entry.uid: reason(entry, *fits) for entry, *fits in zip(waiting, ever, now, strict=True)}


def explained(entry: Entry, reason: str) -> str:
    return f"{MESSAGES[reason]} {entry.admitted.refusal if reason == 'PodsRefused' else ''}".strip()


def is_ready(entry: Entry, reason: str) -> bool:
    """Whether it waits for nothing but room or its turn."""
    return bool(entry.count) and reason.startswith("Waiting")
