"""Nodes whose kubelet has lately failed a new pod, as it does when a device plugin is broken."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from podberth_model.placement.cluster import Cluster
from podberth_scheduler.kube.objects import Pod
from podberth_scheduler.kube.store import Store

REFUSING_SECONDS = 600.0  # Longer than the longest pause between a Job's retries.
# The kubelet's reasons for not admitting a pod: OutOfcpu, UnexpectedAdmissionError, TopologyAffinityError.
_REASONS = ("OutOf", "UnexpectedAdmissionError", "TopologyAffinityError", "SMTAlignmentError")


class Refusals:
    def __init__(
        self, lock: AbstractContextManager[object], cluster: Cluster, clock: Callable[[], float] = time.time
    ) -> None:
        self._cluster, self._clock = cluster, clock
        self._counted: set[str] = set()  # So that a relist does not count a pod again.
        self.until: dict[str, float] = {}  # By node.
        self.store = Store[Pod](lock, self._counted, self._put, self._counted.discard)

    def expire(self) -> None:
        for node in [node for node, until in self.until.items() if until <= self._clock()]:
            del self.until[node]
            self._cluster.set_refusing(node, False)

    def _put(self, pod: Pod) -> None:
        node, started = pod.spec.node_name, pod.status.start_time
        if pod.status.reason.startswith(_REASONS) and pod.metadata.uid not in self._counted:
            self._counted.add(pod.metadata.uid)
            until = min(started.timestamp() if started else self._clock(), self._clock()) + REFUSING_SECONDS
            if until > max(self._clock(), self.until.get(node, 0.0)):
                self.until[node] = until
                self._cluster.set_refusing(node, True)
