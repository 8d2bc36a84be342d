"""Keeps a store equal to one kind of object in the cluster: list, then watch, and again after any break."""

import logging
import random
import threading
import time
from collections.abc import Set
from typing import Generic, Protocol, TypeVar

import msgspec

from podberth_scheduler.extender.metrics import Telemetry
from podberth_scheduler.kube.api import Api, ApiError, Query, pages
from podberth_scheduler.kube.objects import DECODE_ERRORS, Object, Struct
from podberth_scheduler.kube.quantities import QuantityError

log = logging.getLogger(__name__)

WATCH_SECONDS = 60  # The server ends each watch then, so a longer silence means a dead connection.
SILENCE_SECONDS = WATCH_SECONDS + 15
STALE_SECONDS = 2 * SILENCE_SECONDS
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 15.0

T = TypeVar("T", bound=Object)
T_contra = TypeVar("T_contra", bound=Object, contravariant=True)


class Store(Protocol[T_contra]):
    """Objects are identified by UID, because names are reused."""

    def put(self, item: T_contra, /) -> None: ...

    def drop(self, uid: str, /) -> None: ...

    def keep_only(self, uids: Set[str], /) -> None: ...


class _Event(Struct, frozen=True):
    type: str
    object: msgspec.Raw


class _Identity(Struct, frozen=True):
    uid: str = ""
    resource_version: str = ""


class _Identified(Struct, frozen=True):
    metadata: _Identity = _Identity()


class _Status(Struct, frozen=True):
    code: int = 0
    message: str = ""


_EVENT = msgspec.json.Decoder(_Event)
_IDENTIFIED = msgspec.json.Decoder(_Identified)


class Feed(Generic[T]):
    def __init__(
        self,
        *,
        api: Api,
        resource: str,
        kind: type[T],
        store: Store[T],
        telemetry: Telemetry,
        query: Query | None = None,
        root: str = "/api/v1",
    ) -> None:
        self.resource = resource
        self.listed = threading.Event()
        self.failed = False  # Whether any request has failed so far.
        self._api = api
        self._path = f"{root}/{resource}"
        self._query = query or {}
        self._decoder = msgspec.json.Decoder(kind)
        self._store = store
        self._telemetry = telemetry
        self._version: str | None = None
        self._heard = time.monotonic()

    @property
    def age(self) -> float:
        """Seconds since the store was last known to be current."""
        return time.monotonic() - self._heard

    @property
    def synced(self) -> bool:
        return self.listed.is_set() and self.age < STALE_SECONDS

    def run(self, stop: threading.Event) -> None:
        pause = _FIRST_PAUSE
        while not stop.is_set():
            started = time.monotonic()
            wait, before, advanced = 0.0, self._version, False
            try:
                self.step()
                advanced = self._version != before
            except Exception as error:  # This thread must outlive any fault.
                expected = isinstance(error, ApiError)
                wait = error.retry_after if isinstance(error, ApiError) else 0.0
                log.warning("cannot follow %s, will retry: %s", self.resource, error, exc_info=not expected)
                self._telemetry.api_errors.labels(self.resource).inc()
                self.failed = True
            # A server that just hangs up is not hammered. But one ends a watch that falls behind in a burst,
            # again and again, and a growing pause would then leave the cache further behind each time.
            lasted = time.monotonic() - started > _LONGEST_PAUSE
            pause = _FIRST_PAUSE if lasted or advanced else min(2 * pause, _LONGEST_PAUSE)
            stop.wait(max(min(wait, WATCH_SECONDS), pause * random.uniform(0.5, 1.0)))

    def step(self) -> None:
        """List if the place in the history is not known, then follow one watch to its end."""
        try:
            if self._version is None:
                self._list()
            self._watch()
        except ApiError as error:
            if error.status in (410, 504):  # The version is compacted away, or is ahead of a restored etcd.
                self._version = None
            raise
        except Exception:  # An event may have been lost.
            self._version = None
            raise

    def _list(self) -> None:
        uids: set[str] = set()
        for page in pages(self._api, self._path, self._query):
            uids.update(self._put(raw).uid for raw in page.items or ())
            version = page.metadata.resource_version
        self._store.keep_only(uids)
        self._version, self._heard = version, time.monotonic()
        self.listed.set()

    def _watch(self) -> None:
        query = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": WATCH_SECONDS,
            "resourceVersion": self._version or "",
        }
        for line in self._api.lines(self._path, query, silence=SILENCE_SECONDS):
            event = _EVENT.decode(line)
            if event.type == "ERROR":
                status = msgspec.json.decode(event.object, type=_Status)
                raise ApiError(f"the watch ended with {status.code}: {status.message}", status=status.code)
            if event.type in ("ADDED", "MODIFIED"):
                identity = self._put(event.object)
            else:
                identity = _IDENTIFIED.decode(event.object).metadata
                if event.type == "DELETED":
                    self._store.drop(identity.uid)
            self._version, self._heard = identity.resource_version, time.monotonic()
        self._heard = time.monotonic()

    def _put(self, raw: msgspec.Raw) -> _Identity:
        try:
            item = self._decoder.decode(raw)
            self._store.put(item)
        except (*DECODE_ERRORS, QuantityError) as error:
            identity = _IDENTIFIED.decode(raw).metadata
            log.warning("leaving out one of the %s, UID %r: %s", self.resource, identity.uid, error)
            self._telemetry.unreadable.labels(self.resource).inc()
            self._store.drop(identity.uid)
            return identity
        return _Identity(item.metadata.uid, item.metadata.resource_version)
