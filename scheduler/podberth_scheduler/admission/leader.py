"""Whether Podberth's scheduler has a leader, and how many pods wait while it has none."""

import logging

from podberth_scheduler.admission.settings import Settings
from podberth_scheduler.kube.api import ApiError, ApiServer, listed
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.resources import Resource
from podberth_scheduler.runtime.scheduler_lease import SILENT_SECONDS, SchedulerLease
from podberth_scheduler.runtime.writes import Writer

log = logging.getLogger(__name__)


class Leader:
    def __init__(self, api: ApiServer, settings: Settings) -> None:
        writer = Writer(api, timeout=SILENT_SECONDS / 2)
        self._api, self._lease = api, SchedulerLease(writer, settings.lease_namespace, settings.lease_name)
        unbound = f"spec.schedulerName={settings.scheduler_name},spec.nodeName=,status.phase=Pending"
        self._unbound = Resource("pods", Pod, fields=unbound)
        self._said, self.waiting_pods = "", 0

    @property
    def present(self) -> bool:
        return self._lease.alive

    def poll(self) -> None:
        news = "the scheduler has no leader, so no pod is adopted"
        try:
            self._lease.poll()
        except ApiError as error:
            news = f"cannot read the scheduler's Lease: {error.cause}"
        if (news := "the scheduler has a leader" if self.present else news) != self._said:
            log.info("%s", news)
            self._said = news

    def count_waiting(self) -> None:
        try:
            pods = () if self.present else listed(self._api, self._unbound)
            self.waiting_pods = sum(not pod.spec.scheduling_gates for pod in pods)
        except ApiError as error:
            log.warning("cannot count the pods that wait for the scheduler: %s", error.cause)
