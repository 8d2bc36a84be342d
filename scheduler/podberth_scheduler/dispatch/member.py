"""One member cluster: what is in it, and whether it can be reached."""

import logging
import threading
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec

from podberth_scheduler.dispatch.copies import HUB_LABEL
from podberth_scheduler.dispatch.jobs import Job
from podberth_scheduler.dispatch.settings import MemberSettings, Settings
from podberth_scheduler.extender.cache import Cache
from podberth_scheduler.extender.settings import Settings as ExtenderSettings
from podberth_scheduler.kube.api import ApiError, ApiServer
from podberth_scheduler.kube.informer import Feed, Store
from podberth_scheduler.kube.jobs import BATCH
from podberth_scheduler.kube.objects import Node, Pod
from podberth_scheduler.kube.store import Objects
from podberth_scheduler.runtime.runtime import Runtime
from podberth_scheduler.runtime.writes import Writer
from podberth_scheduler.state.usage import UsagePoller

log = logging.getLogger(__name__)

_UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
_UNAUTHORIZED = 401


class _Nodes(Objects[Node]):
    """Keeps labels and taints, and passes each node on to the cache."""

    def __init__(self, cache: Store[Node]) -> None:
        super().__init__(threading.Event())
        self._cache = cache

    def put(self, item: Node) -> None:
        self._cache.put(item)
        super().put(item)

    def drop(self, uid: str) -> None:
        super().drop(uid)
        self._cache.drop(uid)

    def keep_only(self, uids: Set[str]) -> None:
        super().keep_only(uids)
        self._cache.keep_only(uids)


class Member:
    def __init__(
        self, own: MemberSettings, settings: Settings, runtime: Runtime, clock: Callable[[], float]
    ) -> None:
        self.name, self.labels = own.name, own.labels
        self.api = api = (
            ApiServer(own.kubeconfig) if own.kubeconfig else ApiServer(settings.kubeconfig, own.name)
        )
        self.writer = Writer(api, timeout=settings.member_timeout)
        self.cache = cache = Cache(telemetry=runtime.telemetry, decision_log_size=0)
        self.nodes = _Nodes(cache.node_store)
        self.copies = Objects[Job](runtime.changed)
        self.outage: tuple[float, str] | None = None  # Since when it has been cut off, and how.
        self._clock, self._runtime, self._timeout = clock, runtime, settings.member_timeout
        feed: Callable[..., Feed[Any]] = partial(Feed, api=api, telemetry=runtime.telemetry)
        self._feeds = (
            feed(resource="nodes", kind=Node, store=self.nodes),
            feed(resource="pods", kind=Pod, store=cache.pod_store, query=_UNFINISHED),
            feed(
                resource="jobs", kind=Job, store=self.copies, root=BATCH, query={"labelSelector": HUB_LABEL}
            ),
        )
        self._usage = UsagePoller(
            api=api, cache=cache, telemetry=runtime.telemetry, max_age=ExtenderSettings.usage_max_age
        )

    @property
    def problem(self) -> str | None:
        """Why it cannot be used now."""
        if outage := self.outage:
            return outage[1]
        behind = [feed.resource for feed in self._feeds if not feed.synced]
        return f"cannot follow its {', '.join(behind)}" if behind else None

    @property
    def starting(self) -> bool:
        """It is still being read for the first time, and nothing has gone wrong."""
        return not (self.outage or self._usage.polled.is_set() or any(feed.failed for feed in self._feeds))

    def start(self) -> None:
        self._runtime.spawn(f"{self.name} probe", self._probe)
        self._runtime.spawn(f"{self.name} usage", self._follow)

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
            if error.status in (0, _UNAUTHORIZED):
                self._cut_off(error)
            raise

    def _follow(self, stop: threading.Event) -> None:
        for feed in self._feeds:  # Pods are read against the nodes, and usage against both.
            self._runtime.spawn(f"{self.name} {feed.resource}", feed.run)
            while not (feed.listed.wait(0.1) or stop.is_set()):
                pass
        self._usage.run(stop, interval=ExtenderSettings.usage_interval)

    def _probe(self, stop: threading.Event) -> None:
        """A watch takes over a minute to notice silence."""
        while not stop.is_set():
            try:
                self.api.send("GET", "/version", timeout=self._timeout)
            except Exception as error:  # A credential plugin may raise anything.
                self._cut_off(error)
            else:
                if self.outage:
                    log.info("member %s answers again", self.name)
                self.outage = None
            stop.wait(min(self._timeout / 2, 5))

    def _cut_off(self, error: Exception) -> None:
        refused = isinstance(error, ApiError) and error.status == _UNAUTHORIZED
        cause = "its credential is expired or revoked" if refused else "its API server is unreachable"
        if (outage := self.outage) is None:
            log.warning("member %s: %s: %s", self.name, cause, error)
        self.outage = (outage[0] if outage else self._clock(), cause)
