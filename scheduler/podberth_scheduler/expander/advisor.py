"""Answers one call. If anything fails it returns every option, since an empty reply blocks the scale-up."""

import logging
import threading

from podberth_model.plan.growing import Grower
from podberth_scheduler.expander.metrics import Answer, ExpanderMetrics
from podberth_scheduler.expander.protocol import Option, Question
from podberth_scheduler.state.describer import Describer, Reading
from podberth_scheduler.state.inventory import Inventory
from podberth_scheduler.state.kinds import Kind

log = logging.getLogger(__name__)

_BUSY_SECONDS = 2.0  # Cluster Autoscaler gives up after five.


class Advisor:
    def __init__(self, inventory: Inventory, grower: Grower, metrics: ExpanderMetrics) -> None:
        self._inventory, self._grower, self._metrics = inventory, grower, metrics
        self._lock = threading.Lock()
        self.kinds: dict[str, Kind] = {}  # by group, from the last call

    def answer(self, question: Question, *, ready: bool) -> list[Option]:
        best, answer = question.options, Answer.FALLBACK
        if ready and self._lock.acquire(timeout=_BUSY_SECONDS):
            try:
                self.kinds = {
                    name: Kind.of(node, f"group {name}", name) for name, node in question.templates.items()
                }
                chosen = self._choose(question.options) if len(question.options) > 1 else []
                best, answer = (chosen, Answer.CHOSEN) if chosen else (best, Answer.NO_CHOICE)
            except Exception:
                log.exception("cannot choose, so the autoscaler's next expander will")
            finally:
                self._lock.release()
        self._metrics.answers.labels(answer).inc()
        return best

    def look(self) -> None:
        """Note the cluster's work, which shows how much more is likely to come."""
        with self._lock:
            self._choose([])

    def _choose(self, options: list[Option]) -> list[Option]:
        inventory, kinds = self._inventory, [self.kinds[each.group] for each in options]
        with inventory.lock:
            facts = Describer(inventory, Reading()).cluster(inventory.clock(), kinds)
        offered = [(template, each.nodes) for template, each in zip(facts.templates, options, strict=True)]
        places = self._grower.choose(facts, offered, {uid for each in options for uid in each.pods})
        return [options[place] for place in places]
