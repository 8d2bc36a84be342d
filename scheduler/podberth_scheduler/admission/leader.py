"""Whether Podberth's scheduler has a leader, and how many pods wait while it has none."""

import logging
import math
import time

from podberth_scheduler.admission.settings import Settings
from podberth_scheduler.kube.api import ApiError, ApiServer, listed
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.resources import Resource
from podberth_scheduler.runtime.writes import Writer

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
# kube-scheduler renews every two seconds. A pod that is adopted after it has died must wait for its return.
SILENT_SECONDS = 6.0


class Leader:
    """Clocks are never compared: there is a leader while the Lease is seen to change."""

    def __init__(self, api: ApiServer, settings: Settings) -> None:
        self._api, self._writer = api, Writer(api, timeout=SILENT_SECONDS / 2)
        within = f"/apis/coordination.k8s.io/v1/namespaces/{settings.lease_namespace}"
        self._lease = f"{within}/leases/{settings.lease_name}"
        unbound = f"spec.schedulerName={settings.scheduler_name},spec.nodeName=,status.phase=Pending"
        self._unbound = Resource("pods", Pod, fields=unbound)
        self._renewal: str | None = None
        self._until, self._said = -math.inf, ""
        self.waiting_pods = 0

    @property
    def present(self) -> bool:
        return time.monotonic() < self._until

    def poll(self) -> None:
        started, news = time.monotonic(), "the scheduler has no leader, so no pod is adopted"
        try:
            spec = (self._writer.read(self._lease) or {}).get("spec") or {}
        except ApiError as error:
            news = f"cannot read the scheduler's Lease: {error.cause}"
        else:
            before, self._renewal = self._renewal, spec.get("renewTime") or ""
            if not spec.get("holderIdentity"):
                self._until = -math.inf
            elif before not in (None, self._renewal):
                self._until = started + SILENT_SECONDS
        if (news := "the scheduler has a leader" if self.present else news) != self._said:
            log.info("%s", news)
            self._said = news

    def count_waiting(self) -> None:
        try:
            pods = () if self.present else listed(self._api, self._unbound)
            self.waiting_pods = sum(not pod.spec.scheduling_gates for pod in pods)
        except ApiError as error:
            log.warning("cannot count the pods that wait for the scheduler: %s", error.cause)
