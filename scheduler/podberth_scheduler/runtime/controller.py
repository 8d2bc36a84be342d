"""The runtime of a controller: every replica follows the cluster, and the leader alone takes steps."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from podberth_scheduler.kube.api import ApiError, ApiServer
from podberth_scheduler.runtime.events import Events
from podberth_scheduler.runtime.http import status_app
from podberth_scheduler.runtime.lease import Elector
from podberth_scheduler.runtime.metrics import Metrics
from podberth_scheduler.runtime.runtime import Informers, Runtime
from podberth_scheduler.runtime.settings import ControllerSettings
from podberth_scheduler.runtime.writes import Writer

log = logging.getLogger(__name__)

STUCK_SECONDS = 600.0
_GATHER_SECONDS = 0.05  # Lets a burst of changes share one step.


class ControllerRuntime(Runtime):
    """`name` is the controller's, such as "queue". Its metrics begin `podberth_NAME_`."""

    def __init__(self, name: str, settings: ControllerSettings) -> None:
        super().__init__(metrics := Metrics(f"podberth_{name}"))
        self.api = api = ApiServer(settings.kubeconfig)
        self.writer = Writer(api)
        self.events = Events(self.writer, component=f"podberth-{name}")
        self.informers = Informers(self, api)
        self.changed = threading.Event()  # Setting it brings the next step forward.
        metrics.live_gauge("leader", "1 on the replica that does the work.", lambda: self.leading)
        metrics.live_gauge("ready", "1 when it has warmed up and its cache is synced.", lambda: self.ready)
        self._warm = threading.Event()
        self._errors = metrics.counter("step_errors", "Steps that failed.")
        self._times = metrics.histogram(
            "step_seconds", "How long each step took.", (0.01, 0.1, 0.3, 1, 3, 10, 60)
        )
        self._settings, self._beat = settings, time.monotonic()
        self._elector = Elector(api, settings) if settings.leader_elect else None

    @property
    def ready(self) -> bool:
        return self._warm.is_set() and self.informers.synced

    @property
    def leading(self) -> bool:
        """A long step asks again before each write."""
        return not self.stop.is_set() and (self._elector is None or self._elector.leading)

    def run(
        self,
        step: Callable[[], None],
        *,
        interval: float = 1.0,
        warm_up: Callable[[], object] = lambda: None,
        elected: Callable[[], None] = lambda: None,
        deposed: Callable[[], None] = lambda: None,
        ending: Callable[[], None] = lambda: None,
    ) -> None:
        """Call `step` after each change and every `interval` seconds, while it is ready.

        `warm_up` compiles what the steps need. `elected` is called before the first step of each term as
        leader, `deposed` when it has lost the Lease, and `ending` when a leader is asked to stop, before it
        gives up the Lease.
        """
        settings = self._settings
        with ExitStack() as afterwards, self.running() as listeners:
            if settings.metrics_port is not None:
                app = status_app(self.metrics, ready=lambda: self.ready, alive=self._alive)
                listeners.open(app, settings.metrics_host, settings.metrics_port)
            self.spawn("start-up", self.informers.start)
            self.spawn("warm-up", partial(self._warm_up, warm_up))
            if elector := self._elector:
                afterwards.callback(elector.release)
                afterwards.callback(self.repeat("lease", elector.step, every=elector.interval).join)
            self._loop(step, interval, elected, deposed)
            if self._elector is None or self._elector.leading:
                ending()
            else:
                deposed()

    def end(self) -> None:
        super().end()
        self.changed.set()

    def _warm_up(self, work: Callable[[], object]) -> None:
        work()
        self._warm.set()

    def _alive(self) -> bool:
        return time.monotonic() - self._beat < STUCK_SECONDS

    def _loop(
        self,
        step: Callable[[], None],
        interval: float,
        elected: Callable[[], None],
        deposed: Callable[[], None],
    ) -> None:
        in_term = False
        while not self.stop.wait(_GATHER_SECONDS):
            self._beat = time.monotonic()
            if in_term and not self.leading:
                log.warning("no longer the leader")
                in_term = False
                deposed()
            if not (self.leading and self.ready):
                continue
            self.changed.clear()
            try:
                if not in_term:
                    log.info("leading")
                    elected()
                    in_term = True
                with self._times.time():
                    step()
            except Exception as error:  # The next step starts from the cluster's state again.
                log.warning("a step failed: %s", error, exc_info=not isinstance(error, ApiError))
                self._errors.inc()
                self.stop.wait(interval)
            if not self.stop.is_set():
                self.changed.wait(interval)
