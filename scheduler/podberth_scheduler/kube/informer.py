"""Keeps a store equal to one kind of object in the cluster: list, then watch, and again after any break."""

import logging
import random
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from prometheus_client import Counter

from podberth_model.errors import InputError
from podberth_scheduler.kube.api import Api, ApiError, Query, listed, pages
from podberth_scheduler.kube.objects import DECODE_ERRORS, Object, Struct
from podberth_scheduler.kube.quantities import QuantityError
from podberth_scheduler.kube.resources import Resource
from podberth_scheduler.kube.store import Store

log = logging.getLogger(__name__)

WATCH_SECONDS = 60  # The server ends each watch then, so a longer silence means a dead connection.
SILENCE_SECONDS = WATCH_SECONDS + 15
STALE_SECONDS = 2 * SILENCE_SECONDS
UNREADABLE = (*DECODE_ERRORS, QuantityError)  # What a store raises for a garbled object.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 15.0

T = TypeVar("T", bound=Object)


class ApiCounters(NamedTuple):
    """Each has one label, the resource, which `of` fills in."""

    errors: Counter
    unreadable: Counter

    def of(self, resource: str) -> "ApiCounters":
        return ApiCounters(self.errors.labels(resource), self.unreadable.labels(resource))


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


def fill_once(api: Api, stores: Mapping[Resource[Any], Store[Any]], subject: str) -> None:
    """Fill the stores for a command that looks once and ends."""
    try:
        for resource, store in stores.items():
            for item in listed(api, resource):
                with suppress(*UNREADABLE):
                    store.put(item)
    except ApiError as error:
        raise InputError(f"cannot read {subject}: {error.cause}") from error


class Informer(Generic[T]):
    def __init__(
        self, api: Api, resource: Resource[T], store: Store[T], counters: ApiCounters, gather: float = 0.0
    ) -> None:
        self.name, self._gather = resource.title, gather
        self.listed = threading.Event()
        self.failed = False  # Whether any request has failed so far.
        self._api, self._resource, self._store, self._counters = api, resource, store, counters.of(self.name)
        self._decoder = msgspec.json.Decoder(resource.kind)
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
                if not self.step():
                    stop.wait(WATCH_SECONDS)
                advanced = self._version != before
            except Exception as error:  # This thread must outlive any fault.
                expected = isinstance(error, ApiError)
                wait = error.retry_after if isinstance(error, ApiError) else 0.0
                log.warning("cannot follow %s, will retry: %s", self.name, error, exc_info=not expected)
                self._counters.errors.inc()
                self.failed = True
            # A server that just hangs up is not hammered. But one ends a watch that falls behind in a burst,
            # again and again, and a growing pause would then leave the cache further behind each time.
            lasted = time.monotonic() - started > _LONGEST_PAUSE
            pause = _FIRST_PAUSE if lasted or advanced else min(2 * pause, _LONGEST_PAUSE)
            stop.wait(max(min(wait, WATCH_SECONDS), pause * random.uniform(0.5, 1.0)))

    def step(self) -> bool:
        """List if the place in the history is not known, then follow one watch to its end.

        Return False if the resource is absent, so that there is nothing to watch.
        """
        try:
            if self._version is None:
                self._list()
            if self._version is None:
                return False
            self._watch()
        except ApiError as error:
            if error.status in (410, 504):  # The version is compacted away, or is ahead of a restored etcd.
                self._version = None
            raise
        except Exception:  # An event may have been lost.
            self._version = None
            raise
        return True

    def _list(self) -> None:
        uids: set[str] = set()
        version = None
        for page in pages(self._api, self._resource):
            uids.update(self._put(raw).uid for raw in page.items or ())
            version = page.metadata.resource_version
        self._store.keep_only(uids)
        self._version, self._heard = version, time.monotonic()
        self.listed.set()

    def _watch(self) -> None:
        query: Query = {
            **self._resource.query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": WATCH_SECONDS,
            "resourceVersion": self._version or "",
        }
        for line in self._api.lines(self._resource.path, query, silence=SILENCE_SECONDS, gather=self._gather):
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
        except UNREADABLE as error:
            identity = _IDENTIFIED.decode(raw).metadata
            log.warning("leaving out one of the %s, UID %r: %s", self.name, identity.uid, error)
            self._counters.unreadable.inc()
            self._store.drop(identity.uid)
            return identity
        return _Identity(item.metadata.uid, item.metadata.resource_version)
