"""Leader election on a Lease. Needs `get`, `create` and `update` on it."""

import logging
import math
import socket
import threading
import time
import uuid

from podberth_scheduler.kube.api import ApiError
from podberth_scheduler.runtime.writes import CONFLICT, Json, Writer, timestamp

log = logging.getLogger(__name__)

_TRUSTED_SHARE = 2 / 3  # A leader stops this far into its lease, well before another may take over.


class Elector:
    """Clocks are never compared: a lease has run out when we have seen it unchanged for its length."""

    def __init__(self, writer: Writer, *, namespace: str, name: str, seconds: float) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._writer = writer
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._name = name
        self._path = f"{self._collection}/{name}"
        self._seconds = seconds
        self._until = 0.0
        self._seen: tuple[str, float] = ("", 0.0)  # A resourceVersion, and when it was first read.

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._until

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self.step()
            except Exception as error:  # This thread must outlive any fault.
                log.warning("cannot reach the Lease: %s", error, exc_info=not isinstance(error, ApiError))
            stop.wait(self._seconds / 7)

    def step(self) -> None:
        """Takes or renews the lease, if it may."""
        started = time.monotonic()
        lease = self._writer.read(self._path)
        try:
            if lease is None:
                self._writer.create(
                    self._collection, {"metadata": {"name": self._name}, "spec": self._claim({})}
                )
            elif self._open_to_us(lease):
                self._writer.replace(self._path, lease | {"spec": self._claim(lease.get("spec") or {})})
            else:
                self._until = 0.0
                return
        except ApiError as error:
            if error.status != CONFLICT:  # That only means another replica was quicker.
                raise
        else:
            self._until = started + _TRUSTED_SHARE * self._seconds

    def release(self) -> None:
        """Lets the next replica take over at once. Call it when `run` and all work have ended."""
        self._until = 0.0
        try:
            lease = self._writer.read(self._path)
            if lease and (lease.get("spec") or {}).get("holderIdentity") == self.identity:
                self._writer.replace(self._path, lease | {"spec": lease["spec"] | {"holderIdentity": ""}})
        except ApiError as error:
            log.warning("cannot release the Lease, so it must run out: %s", error)

    def _open_to_us(self, lease: Json) -> bool:
        spec, version = lease.get("spec") or {}, lease["metadata"]["resourceVersion"]
        if version != self._seen[0]:
            self._seen = (version, time.monotonic())
        expired = time.monotonic() - self._seen[1] > spec.get("leaseDurationSeconds", self._seconds)
        return bool(expired) or spec.get("holderIdentity") in (None, "", self.identity)

    def _claim(self, spec: Json) -> Json:
        now = timestamp(micro=True)
        if spec.get("holderIdentity") != self.identity:
            spec = spec | {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        held = {"holderIdentity": self.identity, "leaseDurationSeconds": math.ceil(self._seconds)}
        return spec | held | {"renewTime": now}
