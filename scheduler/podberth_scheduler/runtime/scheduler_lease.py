"""Whether Podberth's scheduler is alive. Nothing is adopted or evicted while it is not."""

import math
import time
from collections.abc import Callable

from podberth_scheduler.runtime.writes import Writer

POLL_SECONDS = 1.0
# kube-scheduler renews every two seconds. A pod that comes after it has died must wait for its return.
SILENT_SECONDS = 6.0


class SchedulerLease:
    """Clocks are never compared: the scheduler is alive while its Lease is seen to change."""

    def __init__(
        self, writer: Writer, namespace: str, name: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._writer, self._clock = writer, clock
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
        self._renewal, self._read, self._until = "", -math.inf, -math.inf
        self.exists, self.holder = False, ""

    @property
    def alive(self) -> bool:
        return self._clock() < self._until

    def poll(self) -> None:
        started, lease = self._clock(), self._writer.read(self._path)
        spec = (lease or {}).get("spec") or {}
        self.exists, self.holder = lease is not None, spec.get("holderIdentity") or ""
        renewal = spec.get("renewTime") or ""
        if not self.holder:
            self._until = -math.inf
        elif renewal != self._renewal:  # It may have changed just after the last look.
            self._until = self._read + SILENT_SECONDS
        self._renewal, self._read = renewal, started

    def watch(self, sleep: Callable[[float], object] = time.sleep) -> None:
        """Poll until it is clear whether the scheduler is alive."""
        patience = self._clock() + SILENT_SECONDS
        self.poll()
        while self.holder and not self.alive and self._clock() < patience:
            sleep(POLL_SECONDS / 2)
            self.poll()
