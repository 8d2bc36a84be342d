"""Whether Podberth's scheduler has a leader, and the pods that wait while it has none."""

import logging
import time

from podberth_scheduler.admission.hand_back import hand_back, may_hand_back
from podberth_scheduler.admission.settings import Settings
from podberth_scheduler.kube.api import ApiError, ApiServer, listed
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.resources import Resource
from podberth_scheduler.runtime.scheduler_lease import SILENT_SECONDS, SchedulerLease
from podberth_scheduler.runtime.writes import Writer

log = logging.getLogger(__name__)

TAKE_OVER_SECONDS = 20.0  # Another replica of the scheduler leads within this time, if there is one.


class Leader:
    def __init__(self, api: ApiServer, settings: Settings) -> None:
        self._writer = writer = Writer(api, timeout=SILENT_SECONDS / 2)
        self._api, self._lease = api, SchedulerLease(writer, settings.lease_namespace, settings.lease_name)
        unbound = f"spec.schedulerName={settings.scheduler_name},spec.nodeName=,status.phase=Pending"
        self._unbound = Resource("pods", Pod, fields=unbound)
        self._said, self.waiting_pods = "", 0
        self._last_hope = time.monotonic()  # when there last was a leader, or may have been

    @property
    def present(self) -> bool:
        return self._lease.alive

    def poll(self) -> None:
        news = "the scheduler has no leader, so no pod is adopted"
        try:
            self._lease.poll()
        except ApiError as error:
            news, self._last_hope = f"cannot read the scheduler's Lease: {error.cause}", time.monotonic()
        if self.present:
            self._last_hope = time.monotonic()
        if (news := "the scheduler has a leader" if self.present else news) != self._said:
            log.info("%s", news)
            self._said = news

    def tend_waiting(self) -> None:
        try:
            pods = () if self.present else listed(self._api, self._unbound)
            waiting = [pod for pod in pods if not pod.spec.scheduling_gates]
        except ApiError as error:
            log.warning("cannot count the pods that wait for the scheduler: %s", error.cause)
            return
        self.waiting_pods = len(waiting)
        for pod in filter(may_hand_back, waiting):
            try:
                if time.monotonic() - self._last_hope > TAKE_OVER_SECONDS:
                    hand_back(self._writer, pod)
            except ApiError as error:
                log.warning(
                    "cannot hand %s back to the default scheduler: %s", pod.metadata.name, error.cause
                )
