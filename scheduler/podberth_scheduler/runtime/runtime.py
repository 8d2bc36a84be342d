"""Runs a controller: feeds and the listener on every replica, and its work on the leader alone."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from podberth_scheduler.extender.metrics import Telemetry
from podberth_scheduler.kube.api import ApiError, ApiServer, Query
from podberth_scheduler.kube.informer import Feed, Store
from podberth_scheduler.kube.objects import Object
from podberth_scheduler.runtime.events import Events
from podberth_scheduler.runtime.lease import Elector
from podberth_scheduler.runtime.listener import listening
from podberth_scheduler.runtime.settings import ControlSettings
from podberth_scheduler.runtime.writes import Writer

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Object)
STUCK_SECONDS = 600.0
_GATHER_SECONDS = 0.05  # Lets a burst of changes share one step.


class Runtime:
    """`name` is the controller's, such as "queue". Its metrics begin `podberth_NAME_`."""

    def __init__(self, name: str, api: ApiServer, settings: ControlSettings) -> None:
        self.api = api
        self.writer = Writer(api)
        self.events = Events(self.writer, component=f"podberth-{name}")
        self.changed = threading.Event()  # Setting it brings the next step forward.
        self.stop = threading.Event()
        # Feeds count into this. It is not served, because the extender's alerts would read its zeros.
        self.telemetry = Telemetry()
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        for gauge, meaning, value in (
            ("leader", "1 on the replica that does the work.", lambda: self.leading),
            ("ready", "1 when the cache is synced.", lambda: self.synced),
        ):
            Gauge(f"podberth_{name}_{gauge}", meaning, registry=registry).set_function(value)
        self._errors = Counter(f"podberth_{name}_step_errors_total", "Steps that failed.", registry=registry)
        self._settings = settings
        self._feeds: list[Feed[Any]] = []
        self._beat = time.monotonic()
        self._elector = None
        if settings.leader_elect:
            self._elector = Elector(
                Writer(api, timeout=max(settings.lease_seconds / 3, 2)),
                namespace=settings.lease_namespace,
                name=settings.lease_name,
                seconds=settings.lease_seconds,
            )

    @property
    def leading(self) -> bool:
        """A long step asks again before each write."""
        return not self.stop.is_set() and (self._elector is None or self._elector.leading)

    @property
    def synced(self) -> bool:
        return all(feed.synced for feed in self._feeds)

    def follow(
        self,
        resource: str,
        kind: type[T],
        store: Store[T],
        *,
        root: str = "/api/v1",
        query: Query | None = None,
    ) -> Feed[T]:
        """Adds a feed, which `run` starts. No step is taken unless every feed is synced."""
        feed = Feed(
            api=self.api,
            resource=resource,
            kind=kind,
            store=store,
            telemetry=self.telemetry,
            query=query,
            root=root,
        )
        self._feeds.append(feed)
        return feed

    def run(
        self, step: Callable[[], None], *, interval: float = 1.0, elected: Callable[[], None] = lambda: None
    ) -> None:
        """Calls `step` after each change and every `interval` seconds, until SIGTERM, SIGINT or `stop`.

        `elected` is called before the first step of each term as leader.
        """
        settings = self._settings
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                # A handler must not take a lock that the interrupted thread may hold.
                signal.signal(number, lambda *_: threading.Thread(target=self.end).start())
        with ExitStack() as stack:
            if settings.metrics_port is not None:
                stack.enter_context(
                    listening(
                        settings.metrics_host,
                        settings.metrics_port,
                        registry=self.registry,
                        alive=lambda: time.monotonic() - self._beat < STUCK_SECONDS,
                        ready=lambda: self.synced,
                    )
                )
            for feed in self._feeds:
                self.spawn(feed.resource, feed.run)
            if self._elector is not None:
                stack.callback(self._elector.release)
                stack.callback(self.spawn("lease", self._elector.run).join)
            stack.callback(self.stop.set)
            self._loop(step, interval, elected)

    def end(self) -> None:
        self.stop.set()
        self.changed.set()

    def spawn(self, name: str, work: Callable[[threading.Event], None]) -> threading.Thread:
        """Runs `work(stop)` in a thread that does not keep the process from ending."""
        thread = threading.Thread(target=work, args=(self.stop,), name=name, daemon=True)
        thread.start()
        return thread

    def _loop(self, step: Callable[[], None], interval: float, elected: Callable[[], None]) -> None:
        in_term = False
        while not self.stop.wait(_GATHER_SECONDS):
            self._beat = time.monotonic()
            if in_term and not self.leading:
                log.warning("no longer the leader")
                in_term = False
            if not (self.leading and self.synced):
                continue
            self.changed.clear()
            try:
                if not in_term:
                    log.info("leading")
                    elected()
                    in_term = True
                step()
            except Exception as error:  # The next step starts from the cluster's state again.
                log.warning("a step failed: %s", error, exc_info=not isinstance(error, ApiError))
                self._errors.inc()
                self.stop.wait(interval)
            if not self.stop.is_set():
                self.changed.wait(interval)
