"""The obstacles grouped by cause, each with the change that would remove it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from podberth_sim.assess.obstacles import Kind, Obstacle

# For each kind that is no rule about moving: what the cause is called, and what would remove it.
_GENERAL = {
    Kind.REQUESTS: ("Requests are far above use", "lower them as the Vertical Pod Autoscaler would"),
    Kind.SELECTOR: (
        "Selectors allow only dear nodes",
        "widen the nodeSelector or the required node affinity",
    ),
    Kind.IDLE_GPUS: (
        "GPUs are idle on nodes in use",
        "add a pool with fewer GPUs a node, or give --move-jobs",
    ),
    Kind.EMPTY_NODES: ("Nodes are empty", "let an autoscaler remove them"),
    Kind.FIXED_NODES: (
        "Nodes that nothing removes have spare room",
        "put them under the autoscaler, or lower their group's minimum",
    ),
}


class Cause(NamedTuple):
    name: str  # a rule about what may move, or a kind of obstacle
    what: str
    cost: float  # for an hour
    owners: dict[str, float]  # the dearest first
    remedy: str
    cost_after: float | None = None  # of the plan, once the remedy has been applied

    @property
    def is_rule(self) -> bool:
        return self.name not in _GENERAL and bool(self.remedy)


def causes_of(obstacles: Iterable[Obstacle]) -> list[Cause]:
    """The dearest come first."""
    groups: defaultdict[str, list[Obstacle]] = defaultdict(list)
    for each in obstacles:
        groups[each.rule or each.kind].append(each)
    causes = []
    for name, members in groups.items():
        owners, wordings = Counter[str](), Counter[tuple[str, str]]()
        for each in members:
            owners[each.owner] += each.cost  # type: ignore[assignment]
            wordings[each.what, each.remedy] += each.cost  # type: ignore[assignment]
        what, remedy = wordings.most_common(1)[0][0]
        if len(wordings) > 1:
            what += ", or the like"
        what, remedy = _GENERAL.get(members[0].kind, (what, remedy))
        causes.append(Cause(str(name), what, sum(owners.values()), dict(owners.most_common()), remedy))
    return sorted(causes, key=lambda cause: (-cause.cost, cause.name))
