"""Sends a workload through one kube-scheduler, on a control plane of its own."""

from collections.abc import Callable
from dataclasses import dataclass

from podberth_sim.lab import controlplane as kube
from podberth_sim.lab.controlplane.objects import replica_set
from podberth_sim.lab.demo.outcome import Outcome, Scheduler
from podberth_sim.lab.demo.workload import Pod, Workload

QPS = 5000
TOLERATED = 0.02
POLL_SECONDS = 0.25
CARD_LABEL = "nvidia.com/gpu.product"
# What kube-scheduler logs when a `filter` call fails or comes too late.
IGNORED = "Skipping extender as it returned error"


@dataclass(frozen=True)
class Decisions:
    """Who chose the nodes, by the extender's count. All are zero in a run without it."""

    network: int = 0
    only_node: int = 0  # The pod fitted one node, so there was nothing to choose.
    fallback: int = 0  # The fallback heuristic, or a neutral answer.
    ignored: int = 0  # `filter` calls that kube-scheduler gave up on.

    @property
    def by_network(self) -> bool:
        """Whether the run shows the network's work. A busy machine may cost it a few decisions."""
        return self.fallback + self.ignored <= TOLERATED * self.network


def run_live(scheduler: Scheduler, outcome: Outcome, *, model: str, on_pod: Callable[[], None]) -> Decisions:
    """Fills `outcome` with what the scheduler does to its workload."""
    workload = outcome.workload
    with kube.ControlPlane() as plane:
        # The programs start after the nodes and owners exist, so that their first lists hold them all.
        _create_cluster(plane.api, workload)
        metrics = plane.start_metrics() if workload.measured else None
        if metrics:
            outcome.report_nodes(metrics)
        extender = None
        if scheduler is Scheduler.PODBERTH:
            extender = plane.start_extender(f"--model={model}", f"--usage-interval={POLL_SECONDS}")
            config = plane.podberth_config(extender.url)
        else:
            config = kube.stock_config() if scheduler is Scheduler.STOCK else kube.most_allocated_config()
        process = plane.start_scheduler(config, qps=QPS)

        running: list[Pod] = []
        for wave in workload.waves:
            if metrics and extender:
                metrics.wait_polled()
            for pod in wave:
                node = _send(plane.api, pod, scheduler=config["profiles"][0]["schedulerName"])
                outcome.record(pod, node)
                if node and metrics:
                    plane.api.set_phase(pod.name, "Running")
                    running.append(pod)
                on_pod()
            if metrics:
                for pod in running:
                    metrics.set_pod(pod.name, cpu=pod.used_cpu, memory=pod.used_memory)
                outcome.report_nodes(metrics)
        return count_decisions(extender, process.log()) if extender else Decisions()


def _create_cluster(api: kube.Api, workload: Workload) -> None:
    for node in workload.nodes:
        card = {CARD_LABEL: str(node.card_model)}
        api.create(kube.node(node.name, cpu=node.cpu, memory=node.memory, gpus=node.gpus, labels=card))
    for kind, name in sorted({pod.owner for pod in workload.pods if pod.owner}):
        if kind == "ReplicaSet":
            api.create(replica_set(name, {"app": name}))


def _send(api: kube.Api, pod: Pod, *, scheduler: str) -> str | None:
    """Waits for the decision, so that every scheduler meets the pods in the same order."""
    api.create(
        kube.pod(
            pod.name,
            cpu=pod.cpu,
            memory=pod.memory,
            gpus=pod.gpus,
            scheduler=scheduler,
            labels={"app": pod.owner[1]} if pod.owner else None,
            owner=kube.owned_by(*pod.owner) if pod.owner else None,
            affinity=None if pod.card_models is None else _only_on(pod.card_models),
        )
    )
    node = api.wait_decided(pod.name)
    if node is None:
        api.delete_pod(pod.name)  # Nothing leaves, so it will never fit. This keeps it from being retried.
    return node


def _only_on(card_models: tuple[int, ...]) -> kube.Object:
    values = [str(model) for model in card_models] or ["absent"]
    terms = [{"matchExpressions": [{"key": CARD_LABEL, "operator": "In", "values": values}]}]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def count_decisions(extender: kube.Extender, scheduler_log: str) -> Decisions:
    def count(outcome: str) -> int:
        return round(extender.metric("podberth_decisions_total", outcome=outcome))

    return Decisions(
        network=count("network"),
        only_node=count("only_node"),
        fallback=count("heuristic") + count("neutral"),
        ignored=scheduler_log.count(IGNORED),
    )
