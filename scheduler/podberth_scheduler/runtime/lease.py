"""Leader election on a Lease. Needs `get`, `create` and `update` on it."""

import logging
import socket
import time
import uuid

from podberth_scheduler.kube.api import CONFLICT, ApiError, ApiServer
from podberth_scheduler.kube.objects import Json
from podberth_scheduler.runtime.settings import ControllerSettings
from podberth_scheduler.runtime.writes import Writer, timestamp

log = logging.getLogger(__name__)

_TRUSTED_SHARE = 2 / 3  # A leader stops this far into its lease, well before another may take over.


class Elector:
    """Clocks are never compared: a lease has run out when we have seen it unchanged for its length."""

    def __init__(self, api: ApiServer, settings: ControllerSettings) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self.interval = settings.lease_seconds / 7  # Between steps.
        self._name, self._seconds = settings.lease_name, settings.lease_seconds
        self._writer = Writer(api, timeout=max(self._seconds / 3, 2))
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{settings.lease_namespace}/leases"
        self._path = f"{self._collection}/{self._name}"
        self._until = 0.0
        self._seen: tuple[str, float] = ("", 0.0)  # A resourceVersion, and when it was first read.

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._until

    def step(self) -> None:
        """Takes or renews the lease, if it may."""
        started = time.monotonic()
        try:
            if (lease := self._writer.read(self._path)) is None:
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
                log.warning("cannot reach the Lease: %s", error)
        else:
            self._until = started + _TRUSTED_SHARE * self._seconds

    def release(self) -> None:
        """Lets the next replica take over at once. Call it when the steps and all work have ended."""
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
        held = {"holderIdentity": self.identity, "leaseDurationSeconds": self._seconds}
        return spec | held | {"renewTime": now}
