"""One member cluster: what is in it, and whether it can be reached."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from podberth_scheduler.dispatch.copies import HUB_LABEL
from podberth_scheduler.dispatch.settings import MemberSettings, Settings
from podberth_scheduler.kube.admission import Admission
from podberth_scheduler.kube.api import UNAUTHORIZED, ApiError, ApiServer
from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.resources import JOBS, NODES, PODS
from podberth_scheduler.kube.store import Objects
from podberth_scheduler.runtime.controller import ControllerRuntime
from podberth_scheduler.runtime.runtime import Informers
from podberth_scheduler.runtime.settings import USAGE_INTERVAL, USAGE_MAX_AGE
from podberth_scheduler.runtime.writes import Writer
from podberth_scheduler.state.measured import MeasuredView
from podberth_scheduler.state.usage import UsagePoller

log = logging.getLogger(__name__)


class Member:
    def __init__(
        self, own: MemberSettings, settings: Settings, runtime: ControllerRuntime, clock: Callable[[], float]
    ) -> None:
        self.name, self.labels = own.name, own.labels
        self.api = api = (
            ApiServer(own.kubeconfig) if own.kubeconfig else ApiServer(settings.kubeconfig, own.name)
        )
        self.writer = Writer(api, timeout=settings.member_timeout)
        self.admission = Admission(api, timeout=settings.member_timeout, refresh_seconds=1.0)
        self.view, self.copies = MeasuredView(), Objects[Job](runtime.changed)
        self.outage: tuple[float, str] | None = None  # Since when it has been cut off, and how.
        self._clock, self._runtime, self._timeout = clock, runtime, settings.member_timeout
        self._informers = informers = Informers(runtime, api, cluster=own.name)
        informers.add(NODES, self.view.node_store)
        informers.add(PODS, self.view.pod_store)
        informers.add(replace(JOBS, labels=HUB_LABEL), self.copies.store)
        for resource, store in self.view.devices.stores.items():
            informers.add(resource, store)
        self._usage = UsagePoller(api, self.view, runtime.counters, max_age=USAGE_MAX_AGE)

    @property
    def problem(self) -> str | None:
        """Why it cannot be used now."""
        if outage := self.outage:
            return outage[1]
        behind = [informer.name for informer in self._informers.required if not informer.synced]
        return f"cannot follow its {', '.join(behind)}" if behind else None

    @property
    def starting(self) -> bool:
        """It is still being read for the first time, and nothing has gone wrong."""
        failed = any(informer.failed for informer in self._informers.required)
        return not (self.outage or failed or self._usage.polled.is_set())

    def start(self) -> None:
        self._runtime.repeat(f"{self.name} probe", self._probe, every=min(self._timeout / 2, 5))
        self._runtime.spawn(f"{self.name} start-up", self._follow)

    def read(self, path: str) -> Job | None:
        with self.calling():
            stored = self.writer.read(path)
        return None if stored is None else msgspec.convert(stored, Job)

    @contextmanager
    def calling(self) -> Iterator[None]:
        """After one call has gone unanswered, other Jobs do not each wait for their own timeout."""
        try:
            yield
        except ApiError as error:
            if error.status in (0, UNAUTHORIZED):
                self._cut_off(error)
            raise

    def _follow(self) -> None:
        if self._informers.start():
            self._runtime.repeat(f"{self.name} usage", self._usage.poll, every=USAGE_INTERVAL)

    def _probe(self) -> None:
        """A watch takes over a minute to notice silence."""
        try:
            self.api.send("GET", "/version", timeout=self._timeout)
        except Exception as error:  # A credential plugin may raise anything.
            self._cut_off(error)
        else:
            if self.outage:
                log.info("member %s answers again", self.name)
            self.outage = None

    def _cut_off(self, error: Exception) -> None:
        refused = isinstance(error, ApiError) and error.status == UNAUTHORIZED
        cause = "its credential is expired or revoked" if refused else "its API server is unreachable"
        if (outage := self.outage) is None:
            log.warning("member %s: %s: %s", self.name, cause, error)
        self.outage = (outage[0] if outage else self._clock(), cause)
