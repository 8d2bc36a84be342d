"""Why a job waits, for Events, metrics and `podberth queue status`."""

from collections.abc import Sequence

from podberth_scheduler.queue.entries import Entry
from podberth_scheduler.queue.layout import Layout

MESSAGES = {
    "FitsNoNode": "Its pods would not fit the present nodes even if they were empty. It blocks nobody.",
    "NoPriorityClass": "Its PriorityClass does not exist. It blocks nobody.",
    "BackingOff": "Its last release did not work out, so it sits out for a while.",
    "WaitingForRoom": "There is not yet room for all its pods at once.",
    "RoomReserved": "Room is being kept for it as other jobs end.",
    "WaitingItsTurn": "It fits, but the room is kept for other jobs.",
}


def waiting_reasons(layout: Layout, waiting: Sequence[Entry]) -> dict[str, str]:
    """Return by UID the reasons that the cluster alone shows, whatever the controller remembers."""
    room, by_shape, reasons = layout.room(), {}, {}
    for entry in waiting:
        key = entry.shape, entry.count
        if key not in by_shape:
            possible = "WaitingItsTurn" if layout.takes(room, entry) else "WaitingForRoom"
            by_shape[key] = possible if layout.takes(layout.allocatable, entry) else "FitsNoNode"
        reasons[entry.uid] = "NoPriorityClass" if entry.missing_class else by_shape[key]
    return reasons
