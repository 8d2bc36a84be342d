"""An explanation as text."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from podberth_model.commands import printable
from podberth_scheduler.extender.explain.schema import Candidate, Explanation

_GIB = 2**30
_OUTCOMES = {
    "network": "the network chose",
    "heuristic": "the fallback heuristic chose",
    "neutral": "kube-scheduler chose",
    "planned": "the repacker had planned its node",
    "only_node": "only one node was offered",
    "opted_out": "the pod opted out, so kube-scheduler chose",
    "off": "Podberth is off, so kube-scheduler chose",
}
_FALLBACKS = {
    "not_synced": "the cache was not synced",
    "busy": "the cache stayed locked",
    "resource_claims": "the pod claims devices other than whole GPUs",
    "unreadable_pod": "one of the pod's quantities is garbled",
    "unknown_nodes": "the cache knew none of the offered nodes",
    "no_fit": "by the cache's figures the pod fitted nowhere",
    "model": "the network failed",
    "error": "an error; see the extender's log",
}
_AGREEMENTS = {
    "agreed": "Podberth's choice",
    "equivalent": "another node in the same state",
    "disagreed": "not Podberth's choice",
}


def render(found: Explanation) -> Iterator[RenderableType]:
    for label, value in _facts(found):
        yield Text(printable(f"{label:<10}{value}"))
    if found.candidates:
        yield ""
        yield _table(found)
        yield ""
        yield from (Text(printable(line)) for line in _reasons(found))


def _facts(found: Explanation) -> Iterator[tuple[str, str]]:
    asks = found.requests
    wanted = f"; requests {asks.cpu:g} CPU, {asks.memory / _GIB:.3g} GiB" if asks else ""
    yield "Pod", f"{found.namespace}/{found.name}{wanted}{f', {asks.gpus} GPU' if asks and asks.gpus else ''}"
    shadow = ", in shadow" if found.shadow and found.candidates else ""
    yield (
        "Decided",
        f"{found.time:%Y-%m-%d %H:%M:%S} UTC; {_OUTCOMES.get(found.outcome, found.outcome)}{shadow}",
    )
    if found.fallback:
        yield "Fallback", f"{found.fallback}: {_FALLBACKS.get(found.fallback, 'see the manual')}"
    if found.model and found.candidates:
        yield "Model", f"{found.model.name} ({found.model.digest})"
    if found.candidates:
        listed = sum(candidate.score > 0 for candidate in found.candidates)
        yield "Nodes", f"{found.offered} offered, {found.considered} considered, {listed} shortlisted"
    if found.choice:
        yield "Choice", found.choice
    verdict = f" ({_AGREEMENTS.get(found.agreement, found.agreement)})" if found.agreement else ""
    yield "Bound", f"{found.bound}{verdict}" if found.bound else "not seen yet"


def _table(found: Explanation) -> Table:
    gpus = any(candidate.allocatable.gpus for candidate in found.candidates)
    in_money = any(candidate.hourly_gain is not None for candidate in found.candidates)
    table = Table(box=None, pad_edge=False)
    table.add_column("Node", overflow="fold")
    headings = [
        "Gain\nan hour" if in_money else "Gain",
        "Price",
        "CPU\nrequested",
        "Memory\nrequested",
        *(["GPUs"] if gpus else []),
        "CPU\nused",
        "Memory\nused",
    ]
    for heading in (*headings, "Usage\nage"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("")
    for each in found.candidates:
        room, before, after = each.allocatable, each.requested_before, each.requested_after
        marks = {"choice": each.node == found.choice, "bound": each.node == found.bound, "hot": each.hot}
        marks["refusing"] = each.refusing
        about = "~" if each.price_estimated else ""
        gain = each.hourly_gain if in_money else each.gain
        table.add_row(
            Text(printable(each.node)),
            "-" if gain is None else f"{gain:+.{4 if in_money else 3}f}",
            "-" if each.hourly_price is None else f"{about}{each.hourly_price:.3g}",
            _shares(before.cpu, after.cpu, room.cpu),
            _shares(before.memory, after.memory, room.memory),
            *([f"{before.gpus}→{after.gpus}/{room.gpus}"] if gpus else []),
            _shares(each.used_before.cpu, each.used_after.cpu, room.cpu),
            _shares(each.used_before.memory, each.used_after.memory, room.memory),
            "none" if each.usage_age_seconds is None else f"{each.usage_age_seconds:.0f} s",
            ", ".join(mark for mark, holds in marks.items() if holds),
        )
    return table


def _shares(before: float, after: float, whole: float) -> str:
    return f"{100 * before / whole:.0f}→{after / whole:.0%}" if whole else "-"


def _reasons(found: Explanation) -> Iterator[str]:
    first = found.candidates[0]
    rival = next((each for each in found.candidates if each.node == found.compared_with), None)
    if rival is None:
        yield "No other node was shortlisted: the rest were in the same state, hot, or less preferred."
        return
    yield f"Why {first.node} and not {rival.node}:"
    if rival.hot and not first.hot:
        yield f"- {rival.node} was hot, and a hot node is chosen only when no other fits"
    elif rival.refusing and not first.refusing:
        yield f"- {rival.node} had lately failed a new pod, so it is chosen only when no other fits"
    elif found.outcome == "heuristic":
        yield "- it leaves the least fragmentation"
    elif found.agreement == "equivalent" or _lead(first, rival) == 0:
        yield "- no reason: their gains are equal"
    elif _lead(first, rival) < 0:
        yield f"- {rival.node} was not shortlisted, or has changed since; its gain is the higher"
    if _lead(first, rival) > 0 and found.agreement != "equivalent":
        yield from (f"- {reason.text}" for reason in found.reasons)
        if not found.reasons and found.outcome == "network":
            yield "- its gain is the higher, for what the table does not show, such as how far use swings"


def _lead(first: Candidate, rival: Candidate) -> float:
    return round((first.gain or 0) - (rival.gain or 0), 4)
