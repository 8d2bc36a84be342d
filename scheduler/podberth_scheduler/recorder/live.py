"""Follows a cluster, and writes what happens to disk every second."""

import logging
import time
from dataclasses import replace

import msgspec

from podberth_model.cluster.facts import MIB
from podberth_model.errors import InputError
from podberth_model.recording.reader import segments
from podberth_model.recording.records import FORMAT, VERSION, Header, Pulse
from podberth_model.recording.writer import Writer
from podberth_scheduler.kube.api import FORBIDDEN, Api, ApiError, listed
from podberth_scheduler.kube.resources import NAMESPACES, NODES, PODS, SERVICES
from podberth_scheduler.recorder.journal import Journal
from podberth_scheduler.runtime.metrics import Metrics
from podberth_scheduler.runtime.runtime import Informers, Runtime
from podberth_scheduler.runtime.settings import USAGE_MAX_AGE
from podberth_scheduler.state.describer import Reading
from podberth_scheduler.state.usage import UsagePoller

log = logging.getLogger(__name__)

WRITE_SECONDS = 1.0
PULSE_SECONDS = 5.0
_PROGRESS_SECONDS = 60.0


def cluster_secret(api: Api) -> str:
    """Return the UID of kube-system, which tells clusters apart. Also checks that all can be read."""
    try:
        for resource in (NODES, PODS, SERVICES):
            api.get(resource.path, {"limit": 1})
        for namespace in listed(api, replace(NAMESPACES, fields="metadata.name=kube-system")):
            return namespace.metadata.uid
    except ApiError as error:
        hint = "; the recorder needs list and watch on nodes, pods, services and namespaces"
        raise InputError(
            f"cannot read the cluster: {error}{hint if error.status == FORBIDDEN else ''}"
        ) from error
    raise InputError("cannot read the cluster: it has no kube-system namespace")


class Recorder:
    def __init__(self, *, api: Api, writer: Writer, reading: Reading, usage_interval: float) -> None:
        self._writer, self._usage_interval = writer, usage_interval
        self._header = Header(
            FORMAT,
            VERSION,
            time=0,
            pulse=PULSE_SECONDS,
            usage_interval=usage_interval,
            cluster=reading.names.digest("cluster"),
            anonymized=reading.names.anonymize,
            max_bytes=writer.max_bytes,
        )
        writer.refuse_to_mix(self._header)
        self._journal = journal = Journal(reading)
        self._written = self._reported = 0.0
        self._complaints: dict[str, str] = {}
        self._runtime = Runtime(Metrics("podberth_record"))
        self._informers = informers = Informers(self._runtime, api)
        for resource, store in journal.stores.items():
            informers.add(resource, store)
        self._usage = UsagePoller(api, journal, self._runtime.counters, max_age=USAGE_MAX_AGE)

    def run(self, *, seconds: float) -> bool:
        """Record until told to stop or the time is up. Return whether the end is on disk."""
        runtime = self._runtime
        with runtime.running():
            if not self._informers.start():
                return False
            # A laptop's sleep counts, which the monotonic clock would leave out.
            deadline = time.time() + seconds
            self._save()
            runtime.repeat("usage", self._usage.poll, every=self._usage_interval)
            # However short the time, it waits for the first usage.
            while (left := deadline - time.time()) > 0 or not self._usage.polled.is_set():
                if runtime.stop.wait(min(WRITE_SECONDS, max(left, 0.05))):
                    break
                self._save()
        self._save(last=True)
        return self._writer.is_open

    def _save(self, *, last: bool = False) -> None:
        writer, journal = self._writer, self._journal
        following = self._informers.synced
        self._complain("cluster", "" if following else "lost touch with the cluster; this time is a gap")
        with journal.lock:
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
            nodes, pods = len(journal.nodes.items), len(journal.pods)
            log.info("recording %d nodes and %d pods; %.1f MiB on disk", nodes, pods, size)

    def _complain(self, subject: str, message: str) -> None:
        """Log a trouble when it starts and when it ends. An empty message means all is well."""
        if message and not self._complaints.get(subject):
            log.warning(message)
        elif not message and self._complaints.get(subject):
            log.info("the trouble with the %s is over", subject)
        self._complaints[subject] = message
