"""What every long-running command has: logging, threads, listeners, informers and a clean shutdown."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, TypeVar

from podberth_scheduler.kube.api import Api
from podberth_scheduler.kube.informer import ApiCounters, Informer
from podberth_scheduler.kube.objects import Object
from podberth_scheduler.kube.resources import Resource
from podberth_scheduler.kube.store import Store
from podberth_scheduler.runtime.http import Listeners
from podberth_scheduler.runtime.metrics import Metrics

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Object)


class Runtime:
    def __init__(self, metrics: Metrics) -> None:
        logging.basicConfig(
            level=logging.INFO, format="%(asctime)s %(levelname)s [%(threadName)s] %(message)s"
        )
        self.metrics = metrics
        self.counters = ApiCounters(
            metrics.counter("api_errors", "Failed lists, watches and polls.", resource=()),
            metrics.counter("unreadable_objects", "Objects and samples left out as garbled.", resource=()),
        )
        self.stop = threading.Event()
        self._failure: Exception | None = None

    @contextmanager
    def running(self) -> Iterator[Listeners]:
        """SIGTERM and SIGINT set `stop`. So does an error in a spawned thread, which is raised on leaving."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                # A handler must not take a lock that the interrupted thread may hold.
                signal.signal(number, lambda *_: threading.Thread(target=self.end).start())
        with closing(Listeners()) as listeners:
            try:
                yield listeners
            finally:
                self.end()
        if self._failure is not None:
            raise self._failure

    def end(self) -> None:
        self.stop.set()

    def spawn(self, name: str, work: Callable[[], object]) -> threading.Thread:
        """The thread does not keep the process from ending, since it may be blocked in a read."""

        def run() -> None:
            try:
                work()
            except Exception as error:
                self._failure = error
                self.end()

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread

    def repeat(self, name: str, work: Callable[[], object], *, every: float) -> threading.Thread:
        """Do the work now, and then every so many seconds. An error is logged and outlived."""

        def loop() -> None:
            while not self.stop.is_set():
                due = time.monotonic() + every
                try:
                    work()
                except Exception:
                    log.exception("failed, and will be tried again")
                self.stop.wait(max(due - time.monotonic(), every / 4))

        return self.spawn(name, loop)

    def wait_until(self, condition: Callable[[], bool]) -> bool:
        """Return False if the process is asked to stop first."""
        while not condition():
            if self.stop.wait(0.01):
                return False
        return True


def _has_tried(informer: Informer[Any]) -> bool:
    return informer.listed.is_set() or bool(informer.failed)


class Informers:
    """The informers of one cluster."""

    def __init__(self, runtime: Runtime, api: Api, *, cluster: str = "") -> None:
        self._runtime, self._api, self._cluster = runtime, api, cluster
        self.required: list[Informer[Any]] = []
        self.optional: list[Informer[Any]] = []
        self._first: list[Informer[Any]] = []

    def add(
        self,
        resource: Resource[T],
        store: Store[T],
        *,
        optional: bool = False,
        first: bool = False,
        gather: float = 0.0,
    ) -> Informer[T]:
        """With `first`, those that are added later wait for its list, or for its failure."""
        informer = Informer(self._api, resource, store, self._runtime.counters, gather)
        (self.optional if optional or resource.may_be_absent else self.required).append(informer)
        if first:
            self._first.append(informer)
        return informer

    @property
    def synced(self) -> bool:
        return all(informer.synced for informer in self.required)

    def start(self) -> bool:
        """Read the cluster, and return False if the process is asked to stop first.

        The required informers list one after another, in the order given: pods are read against the nodes.
        """
        runtime = self._runtime
        for informer in (*self.optional, *self.required):
            runtime.spawn(f"{self._cluster} {informer.name}".strip(), partial(informer.run, runtime.stop))
            if informer in self.required and not runtime.wait_until(informer.listed.is_set):
                return False
            if informer in self._first and not runtime.wait_until(partial(_has_tried, informer)):
                return False
        return runtime.wait_until(lambda: all(map(_has_tried, self.optional)))
