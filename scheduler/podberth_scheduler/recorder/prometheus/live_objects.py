"""Adds to imported nodes and pods what Prometheus lacks, from the objects that the cluster has now."""

from msgspec.structs import replace

from podberth_model.errors import InputError
from podberth_scheduler.kube.api import Api, ApiError, listed
from podberth_scheduler.kube.informer import fill_once
from podberth_scheduler.kube.objects import Container, Node, Pod
from podberth_scheduler.kube.requests import amounts
from podberth_scheduler.kube.resources import NODES, PODS, WORKLOADS
from podberth_scheduler.recorder.journal import Journal
from podberth_scheduler.state.shapes import resources_of, workload_of


def _size(node: Node) -> tuple[float, int, float]:
    """Nodes of one type differ a little in memory."""
    room = resources_of(amounts(node.status.allocatable))
    return room.cpu, round(room.memory / 2**30), room.gpus


class LiveObjects:
    def __init__(self, api: Api, journal: Journal) -> None:
        try:
            nodes, pods = list(listed(api, NODES)), list(listed(api, PODS))
            sizes = WORKLOADS.values()  # Today's workloads say nothing of how large they were.
            fill_once(
                api,
                {k: store for k, store in journal.stores.items() if k not in (NODES, PODS, *sizes)},
                "the cluster",
            )
        except ApiError as error:
            raise InputError(f"cannot read the cluster: {error}") from error
        self.nodes = {node.metadata.name: node for node in nodes}
        self._sizes = {_size(node): node for node in nodes}
        self._pods = {(pod.metadata.namespace, pod.metadata.name): pod for pod in pods}
        self._workloads = {workload: pod for pod in pods if (workload := workload_of(pod))}

    def node(self, node: Node) -> Node:
        """A node that has gone takes its labels from one of the same size."""
        meta = node.metadata
        if own := self.nodes.get(meta.name):
            return replace(node, metadata=replace(own.metadata, uid=meta.uid))
        like = self._sizes.get(_size(node), node).metadata
        return replace(node, metadata=replace(meta, labels=(like.labels or {}) | (meta.labels or {})))

    def pod(self, pod: Pod) -> Pod:
        """A pod that has gone takes its constraints from its workload. Its requests and node are its own."""
        meta, spec = pod.metadata, pod.spec
        like = self._pods.get((meta.namespace, meta.name)) or self._workloads.get(workload_of(pod))
        if like is None:
            return pod
        labels = (like.metadata.labels or {}) | (meta.labels or {})
        containers = (*(like.spec.init_containers or ()), *(like.spec.containers or ()))
        ports = Container(ports=tuple(port for each in containers for port in each.ports or ()))
        return Pod(
            replace(meta, labels=labels, annotations=like.metadata.annotations),
            replace(
                like.spec,
                node_name=spec.node_name,
                containers=(*(spec.containers or ()), ports),
                init_containers=spec.init_containers,
                overhead=spec.overhead,
                scheduling_gates=None,
            ),
        )
