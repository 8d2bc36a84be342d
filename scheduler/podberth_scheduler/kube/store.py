"""A feed's store that keeps the objects themselves."""

import threading
from collections.abc import Callable, Set
from typing import Generic, TypeVar

from podberth_scheduler.kube.objects import Object

T = TypeVar("T", bound=Object)


class Objects(Generic[T]):
    """Holds the objects that `keep` accepts, by UID, and sets `changed` when they change."""

    def __init__(self, changed: threading.Event, keep: Callable[[T], bool] = lambda _: True) -> None:
        self._changed = changed
        self._keep = keep
        self._lock = threading.Lock()
        self._items: dict[str, T] = {}

    def snapshot(self) -> dict[str, T]:
        with self._lock:
            return dict(self._items)

    def put(self, item: T) -> None:
        if not self._keep(item):
            self.drop(item.metadata.uid)
            return
        with self._lock:
            self._items[item.metadata.uid] = item
        self._changed.set()

    def drop(self, uid: str) -> None:
        with self._lock:
            if self._items.pop(uid, None) is not None:
                self._changed.set()

    def keep_only(self, uids: Set[str]) -> None:
        with self._lock:
            self._items = {uid: item for uid, item in self._items.items() if uid in uids}
        self._changed.set()
