"""Why the network preferred one node to another, in an operator's terms: money, heat, GPUs and room."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.node import HOT_CPU, HOT_MEMORY
from podberth_model.compiled import Singles
from podberth_model.placement.decide import TIE
from podberth_scheduler.extender.explain.schema import Candidate, Reason

_MINOR = 0.1  # A subject that gives less than this share of what the main one gives is not mentioned.
Network = Callable[[Singles], Singles]


class Subject(NamedTuple):
    name: str
    features: str  # A pattern. A feature belongs to the first subject that matches its name.
    facts: Callable[[Candidate], str]
    agrees: Callable[[Candidate, Candidate], bool] = lambda first, second: True  # with choosing the first


def _percent(part: float, whole: float) -> str:
    return f"{part / whole if whole else 0:.0%}"


def _money(node: Candidate) -> str:
    price = f"costs {'about ' if node.price_estimated else ''}{node.hourly_price:.3g} an hour"
    return f"{price} and {'is in use already' if node.in_use else 'is not in use'}"


def _heat(node: Candidate) -> str:
    use, room = node.used_after, node.allocatable
    cpu, memory = _percent(use.cpu, room.cpu), _percent(use.memory, room.memory)
    return f"would use {cpu} of its CPU and {memory} of its memory"


def _gpus(node: Candidate) -> str:
    after, room = node.requested_after, node.allocatable
    if not room.gpus:
        return "has no GPU"
    idle, cores = room.gpus - after.gpus, room.cpu - after.cpu
    return f"would have {idle} of {room.gpus} GPUs idle, with {cores:.3g} cores free"


def _room(node: Candidate) -> str:
    after, room = node.requested_after, node.allocatable
    cpu, memory = _percent(after.cpu, room.cpu), _percent(after.memory, room.memory)
    return f"would have {cpu} of its CPU and {memory} of its memory requested"


def _is_no_dearer(first: Candidate, second: Candidate) -> bool:
    if first.in_use != second.in_use:
        return first.in_use or (first.hourly_price or 0) < (second.hourly_price or 0)
    return (first.hourly_price or 0) <= (second.hourly_price or 0)


def _is_cooler(first: Candidate, second: Candidate) -> bool:
    def nearness(node: Candidate) -> float:
        use, room = node.used_after, node.allocatable
        return max(use.cpu / max(room.cpu, 1e-9) / HOT_CPU, use.memory / max(room.memory, 1) / HOT_MEMORY)

    return nearness(first) < nearness(second)


_SUBJECTS = (
    Subject("money", r"cost|in_use", _money, _is_no_dearer),
    Subject("heat", r"risk|heat|excess|overload|unrequested|_(now|mean|swing|peak)", _heat, _is_cooler),
    Subject("GPUs", r"gpu|card", _gpus),
    Subject("room", r"", _room),
)


def reasons(
    network: Network,
    names: Sequence[str],
    nodes: tuple[Candidate, Candidate],
    features: tuple[Singles, Singles],
) -> list[Reason]:
    """Return the subjects that give the first node its lead over the second, the main one first.

    A subject is left out if the figures that the operator sees would speak for the second.
    """
    of_feature = [next(each for each in _SUBJECTS if re.search(each.features, name)) for name in names]
    first, second = (_parts_of_gain(network, pair) for pair in features)
    found = []
    for subject in (each for each in _SUBJECTS if each.agrees(*nodes)):
        leads = np.where([each is subject for each in of_feature], first - second, 0.0)
        facts = "; ".join(f"{node.node} {subject.facts(node)}" for node in nodes)
        found.append(Reason(names[int(np.argmax(leads))], float(leads.sum()), f"{subject.name}: {facts}"))
    found.sort(key=lambda reason: -reason.lead)
    return [reason for reason in found if reason.lead > max(TIE, _MINOR * found[0].lead)]


def _parts_of_gain(network: Network, pair: Singles) -> Singles:
    """For each feature, how much of the gain is lost when that feature alone stays as it was."""
    before, after = pair
    undone = np.where(np.eye(len(after), dtype=bool), before, after)
    values = np.asarray(network(np.vstack([after, undone])), np.float32)
    parts: Singles = values[0] - values[1:]
    return parts
