"""A real Kubernetes control plane as local processes, for the demo, the tests and the benchmarks.

etcd, kube-apiserver and kube-scheduler listen on free loopback ports. There are no kubelets: a node is only
an API object, and a bound pod runs when the caller says that it does.

    with ControlPlane() as plane:
        plane.api.create(node("a", cpu=8))
        plane.start_metrics().set_node("a", cpu=0.5, memory="2Gi")
        plane.start_scheduler(plane.podberth_config(plane.start_extender().url))
        plane.api.create(pod("web", cpu="500m", scheduler="podberth"))
        plane.api.wait_bound("web")
"""

from podberth_sim.lab.controlplane.api import Api, ApiError
from podberth_sim.lab.controlplane.extender import Extender
from podberth_sim.lab.controlplane.metrics import MetricsStandIn
from podberth_sim.lab.controlplane.objects import GPU, Object, node, owned_by, pod
from podberth_sim.lab.controlplane.plane import ControlPlane
from podberth_sim.lab.controlplane.processes import Process, free_port
from podberth_sim.lab.controlplane.profiles import most_allocated_config, stock_config
from podberth_sim.lab.controlplane.programs import find_program
from podberth_sim.lab.controlplane.waiting import ControlPlaneError, wait_for

__all__ = [
    "GPU",
    "Api",
    "ApiError",
    "ControlPlane",
    "ControlPlaneError",
    "Extender",
    "MetricsStandIn",
    "Object",
    "Process",
    "find_program",
    "free_port",
    "most_allocated_config",
    "node",
    "owned_by",
    "pod",
    "stock_config",
    "wait_for",
]
