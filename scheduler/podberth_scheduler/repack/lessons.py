"""What the repacker has learned of its autoscaler: which kinds do not come, and which nodes do not go."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from podberth_model.cluster.facts import Facts

LONGEST_SECONDS = 86_400.0
STAYS_SECONDS = 7 * LONGEST_SECONDS  # To find out again takes all the moves there and back.
KIND_RESTS = 6  # times as long as all purchases
STAYS = "nothing removed it when it was empty"


class Lessons:
    def __init__(self, *, start_timeout: float, removal_timeout: float) -> None:
        self._start_timeout, self._removal_timeout = start_timeout, removal_timeout
        self._resting: dict[str, float] = {}  # Until when, by kind. "" is every kind.
        self._failures = 0  # purchases, in a row
        self._empty_since: dict[str, float] = {}
        self._replaced: set[str] = set()  # The last purchase has emptied them.
        self.staying: dict[str, float] = {}  # Until when, by node.

    def resting(self, now: float) -> set[str]:
        return {kind for kind, until in self._resting.items() if now < until}

    def may_buy(self, now: float) -> bool:
        """One purchase at a time. Each scale-up also delays Cluster Autoscaler's next scale-down."""
        return not self._replaced and now >= self._resting.get("", 0.0)

    def carried_through(self, sources: Collection[str]) -> None:
        self._failures, self._replaced = 0, set(sources)

    def withdrawn(self, kinds: Iterable[str], now: float) -> None:
        """`kinds` are those at fault. A cluster that merely changed is given one more try at once."""
        kinds, self._failures = list(kinds), self._failures + 1
        rest = self._start_timeout * 2 ** min(self._failures - 1, 20)
        self._resting = {kind: self._resting[kind] for kind in self.resting(now)}
        self._resting |= dict.fromkeys(kinds, now + min(KIND_RESTS * rest, LONGEST_SECONDS))
        if kinds or self._failures > 1:
            self._resting[""] = now + min(rest if kinds else rest / 8, LONGEST_SECONDS)

    def watch(self, facts: Facts, held: Collection[str]) -> list[str]:
        """Note which nodes are empty. Return those that have just turned out to stay."""
        now, in_use = facts.time, {*held, *(pod.node for pod in facts.pods if not pod.daemon)}
        empty = (
            node.name for node in facts.nodes if node.name not in in_use and not (node.kept or node.virtual)
        )
        self._empty_since = {name: self._empty_since.get(name, now) for name in empty}
        self.staying = {name: until for name, until in self.staying.items() if now < until}
        found = [name for name, since in self._empty_since.items() if now - since >= self._removal_timeout]
        found = [name for name in found if name not in self.staying]
        if self._replaced.intersection(found):  # Others like it may stay too, so it is a failure.
            self._resting[""] = now + LONGEST_SECONDS
        self.staying |= dict.fromkeys(found, now + STAYS_SECONDS)
        self._replaced = (self._replaced & self._empty_since.keys()) - self.staying.keys()
        return found

    def applied(self, facts: Facts) -> Facts:
        """Return the facts with the nodes that stay as fixed ones."""
        nodes = [
            replace(node, kept=node.kept or STAYS) if node.name in self.staying else node
            for node in facts.nodes
        ]
        return facts._replace(nodes=nodes)
