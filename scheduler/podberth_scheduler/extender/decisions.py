"""What was decided for each recent pod, and how that compared with the node that it got."""

from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from podberth_model.compiled import Floats, Ints, Singles
from podberth_model.placement import cluster
from podberth_model.placement.placer import Placer
from podberth_scheduler.extender.metrics import Agreement, Fallback, Outcome


class Candidates(NamedTuple):
    """Nodes as they were when they were ranked, best first."""

    names: list[str]
    scores: Ints
    gains: Singles
    features: Singles  # Of the first ones, at least.
    outlook: Floats  # A row of `cluster.Outlook` for each.
    sampled: Floats  # When each one's usage was measured.
    signature: int  # The first one's, which is equal for nodes in the same state.


@dataclass(slots=True)
class Decision:
    """Of the pod it keeps the name and the requests alone."""

    namespace: str
    name: str
    uid: str
    time: float
    offered: int
    shadow: bool
    placer: Placer  # The one of that moment; the model may be swapped later.
    outcome: Outcome = Outcome.NEUTRAL
    fallback: Fallback | None = None
    shape: cluster.Pod | None = None
    considered: int = 0  # The offered nodes that the cache knows and the pod's preferences like best.
    choice: str | None = None
    shortlist: Candidates | None = None
    bound: str | None = None
    elsewhere: Candidates | None = None  # The node bound, when the shortlist lacks it.
    agreement: Agreement | None = None

    def shed_features(self) -> None:
        """They are most of its memory. An explanation reads only the best two's, and the bound node's."""
        if (listed := self.shortlist) is not None and len(listed.features) > 2:
            last = listed.names.index(self.bound) if self.bound in listed.names else 0
            self.shortlist = listed._replace(features=listed.features[: max(last, 1) + 1].copy())


class DecisionLog:
    """The last decision for each of the latest pods. Old ones go; it never grows past its size."""

    def __init__(self, size: int) -> None:
        self.size, self.began = size, datetime.now(UTC)
        self._decisions: OrderedDict[tuple[str, str], Decision] = OrderedDict()

    def __len__(self) -> int:
        return len(self._decisions)

    def add(self, decision: Decision) -> None:
        key = decision.namespace, decision.name
        self._decisions[key] = decision
        self._decisions.move_to_end(key)
        if len(self._decisions) > self.size:
            self._decisions.popitem(last=False)

    def find(self, namespace: str, name: str) -> Decision | None:
        return self._decisions.get((namespace, name))
