"""Nodes' labels and taints, as arrays by cluster row."""

from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import NDArray

from podberth_scheduler.kube.eligibility import SOFT, NodeInfo

Rows = NDArray[np.int32]

_UNSET = -1
_MAX_COLUMNS = 256


class NodeIndex:
    """Answers a question about many nodes at array speed, by asking each node once until it changes."""

    def __init__(self) -> None:
        self._facts: dict[int, NodeInfo] = {}
        self._columns: dict[Hashable, Rows] = {}
        self._domains: dict[str, tuple[Rows, dict[str | None, int]]] = {}  # By label: its column and codes.
        self._size = 0
        self.discouraged: set[int] = set()  # Rows with a PreferNoSchedule taint.

    def put(self, row: int, facts: NodeInfo) -> None:
        self._facts[row] = facts
        self.discouraged.discard(row)
        if any(taint.effect in SOFT for taint in facts.taints):
            self.discouraged.add(row)
        if row >= self._size:
            self._size = 2 * row + 64
            self._columns.clear()
            self._domains.clear()
        for key, (column, codes) in list(self._domains.items()):
            column[row] = codes.setdefault(facts.labels.get(key), len(codes))
            if len(codes) > 2 * self._size:  # Starting afresh forgets the values of nodes long gone.
                del self._domains[key]
        for column in self._columns.values():
            column[row] = _UNSET

    def drop(self, row: int) -> None:
        del self._facts[row]
        self.discouraged.discard(row)

    def ask(self, question: Hashable, answer: Callable[[NodeInfo], int], rows: Rows) -> Rows:
        """`answer` (zero or more) for each row. Equal questions must have equal answers."""
        column = self._columns.pop(question, None)
        if column is None:
            column = np.full(self._size, _UNSET, np.int32)
            if len(self._columns) >= _MAX_COLUMNS:
                del self._columns[next(iter(self._columns))]
        self._columns[question] = column  # Now the most recently used.
        answers = column[rows]
        if len(rows) and answers.min() == _UNSET:
            for row in np.unique(rows[answers == _UNSET]).tolist():
                column[row] = answer(self._facts[row])
            answers = column[rows]
        return answers

    def domains(self, key: str) -> Rows:
        """By row, a small number for the node's value of a label, and 0 where it lacks the label."""
        if key not in self._domains:
            if len(self._domains) >= _MAX_COLUMNS:
                del self._domains[next(iter(self._domains))]
            self._domains[key] = np.zeros(self._size, np.int32), {None: 0}
            column, codes = self._domains[key]
            for row, node in self._facts.items():
                column[row] = codes.setdefault(node.labels.get(key), len(codes))
        return self._domains[key][0]
