"""The admission webhook's Prometheus series."""

from podberth_scheduler.admission.leader import Leader
from podberth_scheduler.admission.review import Outcome
from podberth_scheduler.runtime.metrics import Metrics


class AdmissionMetrics(Metrics):
    def __init__(self, leader: Leader) -> None:
        super().__init__("podberth_admission")
        self.pods = self.counter(
            "pods", "New pods, by whether they were adopted or why not.", outcome=Outcome
        )
        self.live_gauge("adopting", "1 while the scheduler has a leader.", lambda: leader.present)
        self.live_gauge(
            "waiting_pods",
            "Pods that name the scheduler while it has no leader.",
            lambda: leader.waiting_pods,
        )
