"""Finds the rows of a JSON list of node names without making a Python string of each.

At 500 names a call, the strings and their look-ups would cost more than the decision. A name is known here
by a 64-bit hash, seeded at each start.
"""

import re
import secrets

import msgspec
import numpy as np
from numpy.typing import NDArray

from podberth_model.compiled import Ints, allocating_kernel, kernel

Bytes = NDArray[np.uint8]
Hashes = NDArray[np.uint64]

_SEED = secrets.randbits(62)
_U = np.uint64
_EACH_BYTE = _U(0x0101010101010101)
_ODD = _U(0x9E3779B97F4A7C15)
_SPACE, _QUOTE, _BACKSLASH, _COMMA, _OPEN, _CLOSE = b' "\\,[]'
_PLAIN = re.compile(r"[ !#-\[\]-\x7f]*")


@kernel
def _mix(state: np.uint64, word: np.uint64) -> np.uint64:
    state = (state ^ word) * _ODD
    return state ^ (state >> _U(32))


@kernel
def _is_plain(word: np.uint64) -> bool:
    """Whether each of eight bytes is printable ASCII, and neither a quote nor a backslash."""
    quotes, backslashes = word ^ (_EACH_BYTE * _U(_QUOTE)), word ^ (_EACH_BYTE * _U(_BACKSLASH))
    # A byte that is too small for the subtraction gets its top bit set.
    borrowed = (word - _EACH_BYTE * _U(_SPACE)) | (quotes - _EACH_BYTE) | (backslashes - _EACH_BYTE)
    return not (word | borrowed) & (_EACH_BYTE << _U(7))


@kernel
def _hash_name(text: Bytes, start: int, seed: int) -> tuple[np.uint64, int]:
    """The hash of the plain bytes from `start` on, and where they end."""
    state, at, end = _U(seed), _U(start), _U(len(text))
    while at + _U(8) <= end:
        word = _U(0)
        for byte in range(8):  # The compiler makes one load of this.
            word |= _U(text[at + _U(byte)]) << _U(8 * byte)
        if not _is_plain(word):
            break
        state, at = _mix(state, word), at + _U(8)
    word = _U(0)
    while at < end and _SPACE <= text[at] < 128 and text[at] != _QUOTE and text[at] != _BACKSLASH:
        word, at = word << _U(8) | _U(text[at]), at + _U(1)
    return _mix(_mix(state, word), _U(0)) | _U(1), np.int64(at)  # type: ignore[return-value]


@kernel
def _hash_list(text: Bytes, seed: int, hashes: Hashes) -> int:
    """Return how many there are. Returning an array would take numba longer than the hashing."""
    count = at = 0
    while count < len(hashes) and at + 1 < len(text) and text[at + 1] == _QUOTE:
        if text[at] != (_COMMA if count else _OPEN):
            break
        hashes[count], end = _hash_name(text, at + 2, seed)
        if end == len(text) or text[end] != _QUOTE:
            break
        count, at = count + 1, end + 1
    return count if at == len(text) - 1 and text[at] == _CLOSE else 0


def hash_list(text: bytes, *, limit: int) -> Hashes:
    """A hash of each name. Empty unless the text is just `["a","b"]`, in plain ASCII and within the limit."""
    hashes = np.empty(min(len(text) // 3, limit), np.uint64)
    return hashes[: _hash_list(np.frombuffer(text, np.uint8), _SEED, hashes)]


def hash_names(names: list[str]) -> Hashes:
    """The same hashes, and one for any other name too."""
    text = msgspec.json.encode(names)
    if len(hashes := hash_list(text, limit=len(text))):
        return hashes
    # No node has such a name. It only needs a hash of its own.
    spelt = [name if _PLAIN.fullmatch(name) else f"<{name.encode().hex()}>" for name in names]
    return hash_list(msgspec.json.encode(spelt), limit=len(spelt))


@kernel
def _slot(by_row: Hashes, slots: Ints, wanted: np.uint64) -> int:
    """The slot that holds this hash's row, or else the empty one where it would go."""
    slot = np.int64(wanted >> _U(8)) & (len(slots) - 1)
    while slots[slot] >= 0 and by_row[slots[slot]] != wanted:
        slot = (slot + 1) & (len(slots) - 1)
    return slot  # type: ignore[return-value]


@kernel
def _fill(by_row: Hashes, slots: Ints) -> None:
    slots[:] = -1
    for row in range(len(by_row)):
        if by_row[row]:
            slots[_slot(by_row, slots, by_row[row])] = row


@allocating_kernel
def _find(by_row: Hashes, slots: Ints, hashes: Hashes, rows: Ints) -> int:
    # Ticking rows off and reading the ticks back sorts them, and drops repeats.
    ticked, count = np.zeros(len(by_row), np.uint8), 0
    for wanted in hashes:
        row = slots[_slot(by_row, slots, wanted)]
        if row >= 0:
            ticked[row] = 1
    eights = ticked.view(np.uint64)
    for group in range(len(eights)):
        if not eights[group]:
            continue
        for row in range(8 * group, 8 * group + 8):
            rows[count] = row
            count += ticked[row]  # An `if` is mispredicted, and takes up to five times as long.
    return count


class NameTable:
    def __init__(self) -> None:
        self._by_row: Hashes = np.zeros(64, np.uint64)  # 0 for a row with no node. Its size is a power of 2.
        self._slots: Ints | None = None

    def put(self, name: str, row: int) -> None:
        while row >= len(self._by_row):
            self._by_row = np.concatenate([self._by_row, np.zeros_like(self._by_row)])
        self._by_row[row], self._slots = hash_names([name])[0], None

    def drop(self, row: int) -> None:
        self._by_row[row], self._slots = 0, None

    def rows(self, hashes: Hashes) -> Ints:
        """The rows of the names that are known, in rising order."""
        if self._slots is None:
            self._slots = np.empty(2 * len(self._by_row), np.int32)
            _fill(self._by_row, self._slots)
        rows = np.empty(len(hashes) + 1, np.int32)
        return rows[: _find(self._by_row, self._slots, hashes, rows)]
