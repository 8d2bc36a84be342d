"""Follows a cluster, and writes what happens to disk every second."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from podberth_model.errors import InputError
from podberth_model.recording.reader import segments
from podberth_model.recording.records import FORMAT, MIB, VERSION, Header, Pulse
from podberth_model.recording.writer import Writer
from podberth_scheduler.extender.cache import LockedStore
from podberth_scheduler.extender.metrics import Telemetry
from podberth_scheduler.kube.api import Api, ApiError, Query, pages
from podberth_scheduler.kube.informer import Feed
from podberth_scheduler.kube.objects import NodeMetrics, Object, PodMetrics, Service
from podberth_scheduler.recorder.journal import Journal
from podberth_scheduler.recorder.names import Names
from podberth_scheduler.recorder.objects import Node, Pod
from podberth_scheduler.recorder.usage import read_samples

log = logging.getLogger(__name__)

WRITE_SECONDS = 1.0
PULSE_SECONDS = 5.0
_PROGRESS_SECONDS = 60.0


def cluster_secret(api: Api) -> str:
    """Return the UID of kube-system, which tells clusters apart. Also checks that all can be read."""
    try:
        for resource in ("nodes", "pods", "services"):
            api.get(f"/api/v1/{resource}", {"limit": 1})
        for page in pages(api, "/api/v1/namespaces", {"fieldSelector": "metadata.name=kube-system"}):
            for raw in page.items or ():
                return msgspec.json.decode(raw, type=Object).metadata.uid
    except ApiError as error:
        hint = "; the recorder needs list and watch on nodes, pods, services and namespaces"
        raise InputError(f"cannot read the cluster: {error}{hint if error.status == 403 else ''}") from error
    raise InputError("cannot read the cluster: it has no kube-system namespace")


class Recorder:
    def __init__(self, *, api: Api, writer: Writer, names: Names, usage_interval: float) -> None:
        self._api, self._writer, self._usage_interval = api, writer, usage_interval
        self._header = Header(
            FORMAT, VERSION, 0, PULSE_SECONDS, usage_interval, names.digest("cluster"), names.anonymize
        )
        self._refuse_to_mix()
        self._lock = threading.Lock()
        self._journal = journal = Journal(names)
        self._written = self._reported = 0.0
        self._complaints: dict[str, str] = {}
        telemetry = Telemetry()

        def feed(resource: str, kind: Any, *store: Any, query: Query | None = None) -> Feed[Any]:
            locked: LockedStore[Any] = LockedStore(self._lock, *store)
            return Feed(api=api, resource=resource, kind=kind, store=locked, telemetry=telemetry, query=query)

        spaces, services = journal.namespaces, journal.services
        unfinished = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
        # In this order, because each pod is read against all the others.
        self._feeds = [
            feed("namespaces", Object, spaces.by_uid, spaces.put, spaces.drop),
            feed("services", Service, services.by_uid, services.put, services.drop),
            feed("nodes", Node, journal.nodes, journal.put_node, journal.drop_node),
            feed("pods", Pod, journal.pods, journal.put_pod, journal.drop_pod, query=unfinished),
        ]

    def run(self, stop: threading.Event, *, seconds: float) -> bool:
        """Record until told to stop or the time is up. Return whether the end is on disk."""
        for feed in self._feeds:
            _spawn(partial(feed.run, stop))
            while not feed.listed.wait(0.05):
                if stop.is_set():
                    return False
        # A laptop's sleep counts, which the monotonic clock would leave out.
        deadline = time.time() + seconds
        self._save()
        _spawn(partial(self._poll, stop))
        while (left := deadline - time.time()) > 0 and not stop.wait(min(WRITE_SECONDS, left)):
            self._save()
        stop.set()
        self._save(last=True)
        return self._writer.is_open

    def _refuse_to_mix(self) -> None:
        last, folder = self._writer.last_header(), self._writer.folder
        if last and last.cluster != self._header.cluster:
            raise InputError(f"{folder}: holds a recording of another cluster; choose another --out")
        if last and last.anonymized != self._header.anonymized:
            way = "with" if last.anonymized else "without"
            raise InputError(f"{folder}: was recorded {way} --anonymize; go on so, or choose another --out")

    def _save(self, *, last: bool = False) -> None:
        writer, journal = self._writer, self._journal
        following = all(feed.synced for feed in self._feeds)
        self._complain("cluster", "" if following else "lost touch with the cluster; this time is a gap")
        with self._lock:
            now, new = journal.now(), journal.take()
            begins = following and (writer.is_full or not writer.is_open)
            opening = journal.opening(now) if begins else []
        if following and (last or begins or abs(now - self._written) >= PULSE_SECONDS - WRITE_SECONDS):
            new.append(Pulse(now))
        try:
            if new and writer.is_open:
                writer.append(new)
                self._written = now
            if begins:
                writer.begin_segment(msgspec.structs.replace(self._header, time=now), opening)
            elif not following:
                writer.end_segment()
        except OSError as error:
            self._complain("disk", f"cannot write to {writer.folder}, and will keep trying: {error.strerror}")
            return
        self._complain("disk", "")
        if writer.is_open and (last or now - self._reported >= _PROGRESS_SECONDS):
            self._reported = now
            size = sum(path.stat().st_size for path in segments(writer.folder).values()) / MIB
            log.info(
                "recording %d nodes and %d pods; %.1f MiB on disk",
                len(journal.nodes),
                len(journal.pods),
                size,
            )

    def _poll(self, stop: threading.Event) -> None:
        while not stop.is_set():
            started, samples, failure = time.monotonic(), [], ""
            for kind in (NodeMetrics, PodMetrics):
                try:
                    samples.append(read_samples(self._api, kind))
                except Exception as error:  # This thread must outlive any fault.
                    samples.append({})
                    failure = f"no usage is recorded (is metrics-server installed?): {error}"
            self._complain("usage", failure)
            with self._lock:
                self._journal.put_usage(*samples)
            stop.wait(max(self._usage_interval - (time.monotonic() - started), self._usage_interval / 4))

    def _complain(self, subject: str, message: str) -> None:
        """Log a trouble when it starts and when it ends. An empty message means all is well."""
        if message and not self._complaints.get(subject):
            log.warning(message)
        elif not message and self._complaints.get(subject):
            log.info("the trouble with the %s is over", subject)
        self._complaints[subject] = message


def _spawn(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()
