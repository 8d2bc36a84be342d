"""The expander's Prometheus series."""

from collections.abc import Callable
from enum import StrEnum

from podberth_scheduler.runtime.metrics import Metrics


class Answer(StrEnum):
    CHOSEN = "chosen"
    NO_CHOICE = "no_choice"  # There was one option, or only placeholders wait.
    FALLBACK = "fallback"  # It left the choice to the autoscaler's next expander.


class ExpanderMetrics(Metrics):
    def __init__(self, ready: Callable[[], bool]) -> None:
        super().__init__("podberth_expander")
        self.live_gauge("ready", "1 when it has warmed up and its cache is synced.", ready)
        self.answers = self.counter("answers", "Calls answered, by how.", answer=Answer)
        self.seconds = self.histogram("answer_seconds", "Time to answer.", (0.01, 0.1, 0.5, 1, 2.5, 5))
