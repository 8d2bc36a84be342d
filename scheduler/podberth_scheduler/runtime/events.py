"""Kubernetes Events, which `kubectl describe` shows. Needs `create` on `events`."""

import logging
import threading
import time
from collections import OrderedDict

from podberth_scheduler.kube.api import ApiError
from podberth_scheduler.kube.objects import Metadata
from podberth_scheduler.runtime.writes import Writer, timestamp

log = logging.getLogger(__name__)

REPEAT_SECONDS = 1800.0  # The API server drops an Event after an hour, so a lasting cause is said again.
_REMEMBERED = 20_000
_MAX_MESSAGE = 1024
_VERSIONS = {"Job": "batch/v1", "Pod": "v1", "Node": "v1"}


class Events:
    def __init__(self, writer: Writer, *, component: str) -> None:
        self._writer = writer
        self._component = component
        self._lock = threading.Lock()
        self._said: OrderedDict[tuple[str, str, str], float] = OrderedDict()

    def say(
        self,
        about: Metadata,
        reason: str,
        message: str,
        *,
        kind: str = "Job",
        warning: bool = False,
        key: str | None = None,
    ) -> bool:
        """Whether it was news. `key` stands in for a message whose figures change. It never fails."""
        identity = (about.uid, reason, message if key is None else key)
        with self._lock:
            if time.monotonic() < self._said.get(identity, 0.0):
                return False
            self._said.pop(identity, None)
            self._said[identity] = time.monotonic() + REPEAT_SECONDS
            if len(self._said) > _REMEMBERED:
                self._said.popitem(last=False)
        namespace = about.namespace or "default"  # Where a Node's Events go.
        now = timestamp()
        event = {
            "metadata": {
                "namespace": namespace,
                "name": f"{about.name[:200].rstrip('.-')}.{time.time_ns():x}",
            },
            "involvedObject": {"namespace": about.namespace}
            | {"apiVersion": _VERSIONS[kind], "kind": kind, "name": about.name, "uid": about.uid},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:_MAX_MESSAGE],
            "source": {"component": self._component},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._writer.create(f"/api/v1/namespaces/{namespace}/events", event)
        except ApiError as error:
            log.warning("cannot record %s on %s/%s: %s", reason, about.namespace, about.name, error)
            with self._lock:
                self._said[identity] = time.monotonic() + 30
        return True
