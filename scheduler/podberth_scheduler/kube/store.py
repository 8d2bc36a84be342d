"""Stores, which an informer keeps current."""

import threading
from collections.abc import Callable, Collection, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from podberth_scheduler.kube.objects import Json, Object

T = TypeVar("T", bound=Object)


@dataclass(frozen=True)
class Store(Generic[T]):
    """Objects are identified by UID, because names are reused. It locks for one object at a time."""

    lock: AbstractContextManager[object]
    held: Collection[str]
    add: Callable[[T], None]
    remove: Callable[[str], None]

    def put(self, item: T) -> None:
        with self.lock:
            self.add(item)

    def drop(self, uid: str) -> None:
        with self.lock:
            self.remove(uid)

    def keep_only(self, uids: Set[str]) -> None:
        with self.lock:
            held = list(self.held)
        for uid in held:
            if uid not in uids:
                self.drop(uid)


class Named(Generic[T]):
    """Objects by namespace and name. `changed` is given the old object and the new.

    `check` raises for one that is garbled, before anything has changed.
    """

    def __init__(
        self,
        lock: AbstractContextManager[object],
        changed: Callable[[T | None, T | None], None],
        *,
        check: Callable[[T], object] = lambda _: None,
    ) -> None:
        self.items: dict[tuple[str, str], T] = {}
        self._keys: dict[str, tuple[str, str]] = {}  # By UID.
        self._changed, self._check = changed, check
        self.store = Store[T](lock, self._keys, self._put, self._drop)

    def _put(self, item: T) -> None:
        self._check(item)
        key = item.metadata.namespace, item.metadata.name
        if (old := self.items.get(key)) is not None:
            del self._keys[old.metadata.uid]
        self.items[key], self._keys[item.metadata.uid] = item, key
        self._changed(old, item)

    def _drop(self, uid: str) -> None:
        if uid in self._keys:
            self._changed(self.items.pop(self._keys.pop(uid)), None)


class Objects(Generic[T]):
    """The objects that `keep` accepts, as the watch shows them and as this process has since changed them."""

    def __init__(self, changed: threading.Event, keep: Callable[[T], bool] = lambda _: True) -> None:
        self._changed, self._keep = changed, keep
        self.watched: dict[str, T] = {}
        self._written: dict[str, tuple[set[str], T]] = {}  # UID -> the versions replaced, and the result
        self.store = Store(threading.Lock(), self.watched, self._put, self._drop)

    def snapshot(self) -> dict[str, T]:
        with self.store.lock:
            items = dict(self.watched)
        self._written = {
            uid: (replaced, item)
            for uid, (replaced, item) in self._written.items()
            if uid in items and items[uid].metadata.resource_version in replaced
        }
        return items | {uid: item for uid, (_, item) in self._written.items()}

    def wrote(self, old: T, stored: Json) -> T:
        """Show the result of a write until the watch catches up, and return it."""
        new = msgspec.convert(stored, type(old))
        replaced, _ = self._written.get(old.metadata.uid, (set(), old))
        self._written[old.metadata.uid] = replaced | {old.metadata.resource_version}, new
        return new

    def _put(self, item: T) -> None:
        if self._keep(item):
            self.watched[item.metadata.uid] = item
            self._changed.set()
        else:
            self._drop(item.metadata.uid)

    def _drop(self, uid: str) -> None:
        if self.watched.pop(uid, None) is not None:
            self._changed.set()
