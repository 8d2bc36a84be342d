"""Label selectors, node selectors and tolerations, and an index from labels to the selectors they match."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from podberth_model.errors import InputError
from podberth_scheduler.kube.objects import Expression, LabelSelector, NodeTerm, PodSpec, Taint, Toleration

# Expressions that must all hold. The empty selector matches everything.
Selector = tuple[Expression, ...]
NOTHING: Selector = (Expression("", "In", ()),)

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_DECIMAL = re.compile(r"0|-?[1-9][0-9]*")  # A toleration compares only numbers in this form.
_WORD = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9][-a-z0-9.]{{0,252}}/)?{_WORD}"
_REQUIREMENT = re.compile(
    rf"""\s*(?: !\s*(?P<absent>{_KEY})
        | (?P<key>{_KEY}) (?: \s*(?P<sign>==?|!=)\s*(?P<value>{_WORD})?
                            | \s+(?P<word>in|notin)\s*\((?P<values>\s*{_WORD}\s*(?:,\s*{_WORD}\s*)*)\) )?
    )\s*(?:,(?=.)|\Z)""",
    re.VERBOSE | re.ASCII,
)
T = TypeVar("T", bound=Hashable)


def equal_to(labels: Mapping[str, str] | None) -> Selector:
    return tuple(Expression(key, "In", (value,)) for key, value in sorted((labels or {}).items()))


def selector_of(source: LabelSelector | None) -> Selector:
    if source is None:
        return NOTHING
    return equal_to(source.match_labels) + (source.match_expressions or ())


def parse_selector(text: str, flag: str = "--namespace-selector") -> Selector:
    """A selector as `kubectl -l` takes it."""
    text, position, expressions = text.strip(), 0, []
    while position < len(text):
        if (found := _REQUIREMENT.match(text, position)) is None:
            raise InputError(
                f"{flag}: {text[position:][:80]!r} is not a selector such as "
                "canary=true or 'team in (a,b),!frozen'"
            )
        if found["sign"] or found["word"]:
            values = tuple(value.strip() for value in (found["values"] or found["value"] or "").split(","))
            negated = found["sign"] == "!=" or found["word"] == "notin"
            expressions.append(Expression(found["key"], "NotIn" if negated else "In", values))
        else:
            expressions.append(
                Expression(found["absent"] or found["key"], "Exists" if found["key"] else "DoesNotExist")
            )
        position = found.end()
    return tuple(expressions)


def matches(selector: Iterable[Expression], labels: Mapping[str, str]) -> bool:
    return all(_holds(expression, labels.get(expression.key)) for expression in selector)


def _holds(expression: Expression, value: str | None) -> bool:
    values = expression.values or ()
    match expression.operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gte" | "Lte" if value in values:  # Karpenter's
            return True
        case "Gt" | "Lt" | "Gte" | "Lte" if (
            value and len(values) == 1 and all(map(_INTEGER.fullmatch, (value, *values)))
        ):
            return int(value) > int(values[0]) if "G" in expression.operator else int(value) < int(values[0])
    return False


def node_matches(term: NodeTerm, *, name: str, labels: Mapping[str, str]) -> bool:
    """Unlike an empty label selector, an empty node term matches nothing."""
    return (
        bool(term.match_expressions or term.match_fields)
        and matches(term.match_expressions or (), labels)
        and matches(term.match_fields or (), {"metadata.name": name})
    )


def required_node_terms(spec: PodSpec) -> tuple[NodeTerm, ...]:
    """The node selector and the required node affinity, as terms of which one must hold. Empty: any node."""
    selector = equal_to(spec.node_selector)
    affinity = spec.affinity.node_affinity if spec.affinity else None
    terms = affinity.required.node_selector_terms if affinity and affinity.required else None
    if not terms:
        return (NodeTerm(selector),) if selector else ()
    stated = [term for term in terms if term.match_expressions or term.match_fields] or [NodeTerm(NOTHING)]
    return tuple(NodeTerm(selector + (term.match_expressions or ()), term.match_fields) for term in stated)


def _covers(toleration: Toleration, value: str) -> bool:
    if toleration.operator in ("Gt", "Lt"):
        if not (_DECIMAL.fullmatch(value) and _DECIMAL.fullmatch(toleration.value)):
            return False
        return _holds(Expression(operator=toleration.operator, values=(toleration.value,)), value)
    return toleration.operator == "Exists" or toleration.value == value


def tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and _covers(toleration, taint.value)
        for toleration in tolerations
    )


class SelectorIndex(Generic[T]):
    """Finds the items whose selectors match some labels, without trying every selector.

    A selector is filed under a label that it demands, when it has one: the one with the fewest filed so far.
    """

    def __init__(self) -> None:
        self._filed: dict[tuple[str, str] | None, dict[T, Selector]] = {}

    def add(self, item: T, selector: Selector) -> None:
        options = _demanded(selector)
        for label in min(options, key=lambda labels: sum(len(self._filed.get(each, ())) for each in labels)):
            self._filed.setdefault(label, {})[item] = selector

    def remove(self, item: T, selector: Selector) -> None:
        for label in set().union(*_demanded(selector)):
            if item not in self._filed.get(label, ()):
                continue
            del self._filed[label][item]
            if not self._filed[label]:
                del self._filed[label]

    def matching(self, labels: Mapping[str, str]) -> Iterator[T]:
        for label in (None, *labels.items()):
            for item, selector in self._filed.get(label, {}).items():
                if matches(selector, labels):
                    yield item

    def __bool__(self) -> bool:
        return bool(self._filed)


def _demanded(selector: Selector) -> list[set[tuple[str, str] | None]]:
    """Return sets of labels, such that whatever matches has one label of each."""
    demands = (each for each in selector if each.operator == "In")
    return [{(each.key, value) for value in each.values or ()} for each in demands] or [{None}]
