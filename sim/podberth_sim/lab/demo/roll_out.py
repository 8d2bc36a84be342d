"""Takes an ordinary cluster from the stock scheduler to another, through real controllers and roll-outs."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.price_file import read_prices
from podberth_model.cluster.price_list import PRICE_ANNOTATION, NodePrice
from podberth_model.errors import InputError
from podberth_sim.lab import controlplane as kube
from podberth_sim.lab.controlplane.plane import WORKLOAD_CONTROLLERS
from podberth_sim.lab.demo.kubelets import Kubelets, amounts
from podberth_sim.lab.demo.live import POLL_SECONDS, QPS, Decisions, count_decisions
from podberth_sim.lab.demo.outcome import Outcome, Scheduler
from podberth_sim.lab.demo.repacking import AT_ONCE, Repacked, finish_repacking
from podberth_sim.lab.demo.workload import Node
from podberth_sim.workloads.lists import NodeList
from podberth_sim.workloads.timelines import SCALE_OUT
from podberth_sim.workloads.traced import priced_nodes

STEPS = ("stock placement", "first roll-out", "scale out", "scale in", "second roll-out")


@dataclass(frozen=True, kw_only=True)
class Ordinary:
    """A cluster, and what Podberth is told of it. Its real prices and use always judge it."""

    manifests: list[kube.Object]
    prices: Path | None
    shows_prices: bool = True
    shows_usage: bool = True

    def of_kind(self, kind: str) -> list[kube.Object]:
        return [item for item in self.manifests if item["kind"] == kind]

    def flags(self, model: str) -> list[str]:
        """Those that the extender and the repacker share."""
        flags = [f"--model={model}"]
        if self.prices and self.shows_prices:
            flags.append(f"--prices={self.prices}")
        return flags

    def node_prices(self) -> dict[str, NodePrice]:
        prices, nodes = read_prices(self.prices), [item["metadata"] for item in self.of_kind("Node")]
        return {
            meta["name"]: prices.of_node(
                meta.get("labels", {}), meta.get("annotations", {}).get(PRICE_ANNOTATION)
            )
            for meta in nodes
        }


class Started(NamedTuple):
    plane: kube.ControlPlane
    kubelets: Kubelets
    metrics: kube.MetricsStandIn | None
    stock: kube.Process


class RolledOut(NamedTuple):
    outcome: Outcome
    decisions: Decisions
    repacked: Repacked | None = None


@contextmanager
def started(cluster: Ordinary) -> Iterator[Started]:
    """Yield the cluster as the stock scheduler leaves it."""
    with kube.ControlPlane() as plane:
        for item in cluster.manifests:
            try:
                plane.api.create(item)
            except (kube.ApiError, KeyError) as error:
                raise InputError(f"{item['kind']} {item['metadata']['name']} is refused: {error}") from error
        metrics = plane.start_metrics() if cluster.shows_usage else None
        kubelets = Kubelets(plane.api, nodes_of(plane.api, cluster.node_prices()), metrics)
        stock = plane.start_scheduler(kube.stock_config(), qps=QPS)
        plane.start_controllers((*WORKLOAD_CONTROLLERS, "persistentvolume-binder", "disruption"), qps=QPS)
        kubelets.settle()
        yield Started(plane, kubelets, metrics, stock)


def roll(api: kube.Api, scheduler: str, revision: int) -> None:
    template = {"metadata": {"annotations": {"example.com/revision": str(revision)}}}
    for deployment in deployments(api):
        api.patch(deployment, {"spec": {"template": template | {"spec": {"schedulerName": scheduler}}}})


def start_podberth(
    running: Started, cluster: Ordinary, model: str, *flags: str
) -> tuple[kube.Extender, kube.Process]:
    extender = running.plane.start_extender(*cluster.flags(model), *flags, f"--usage-interval={POLL_SECONDS}")
    return extender, running.plane.start_scheduler(running.plane.podberth_config(extender.url), qps=QPS)


def roll_out(
    cluster: Ordinary,
    scheduler: Scheduler,
    *,
    model: str,
    on_step: Callable[[], None],
    recording: Path | None = None,
    repacks: bool = False,
) -> RolledOut:
    """`recording` gets the cluster as the stock scheduler left it. `repacks` adds a last step."""
    with started(cluster) as running:
        (plane, kubelets, metrics, _), podberth, name = running, None, "default-scheduler"
        api = plane.api
        if recording:
            plane.podberth("record", f"--out={recording}", "--for=2s")
        on_step()
        if scheduler is Scheduler.PODBERTH:
            podberth, name = start_podberth(running, cluster, model), "podberth"
        elif scheduler is Scheduler.MOST_ALLOCATED:
            plane.start_scheduler(kube.most_allocated_config(name := "most-allocated"), qps=QPS)
        items = deployments(api)
        for step, factor in enumerate((None, SCALE_OUT, 1, None)):
            if metrics and podberth:
                metrics.wait_polled()
            if factor is None:
                roll(api, name, step)
            else:
                for each in items:
                    api.patch(each, {"spec": {"replicas": math.ceil(each["spec"]["replicas"] * factor)}})
            kubelets.settle()
            on_step()
        decisions = count_decisions(podberth[0], podberth[1].log()) if podberth else Decisions()
        outcome, repacked = kubelets.outcome, None
        if podberth and repacks:
            repacked = finish_repacking(
                plane.start_repacker(podberth[0], *AT_ONCE, *cluster.flags(model)), kubelets
            )
            on_step()
        return RolledOut(outcome, decisions, repacked)


def deployments(api: kube.Api) -> list[kube.Object]:
    kind = {"apiVersion": "apps/v1", "kind": "Deployment"}
    return [item | kind for item in api.get("/apis/apps/v1/deployments")["items"]]


def nodes_of(api: kube.Api, prices: dict[str, NodePrice]) -> list[Node]:
    items = api.get("/api/v1/nodes")["items"]
    known = [prices[item["metadata"]["name"]] for item in items]
    cores, memory, gpus = np.array([amounts(item["status"].get("allocatable", {})) for item in items]).T
    listed = NodeList(
        cpu=1000 * cores,
        memory=memory,
        gpus=gpus.astype(np.int64),
        card_model=np.full(len(items), ""),
        price=np.array([each.hourly for each in known], float),
        spot=np.array([each.spot for each in known]),
    )
    return [
        Node(item["metadata"]["name"], each.cpu / 1000, each.memory, each.gpus, price=each.price)
        for item, each in zip(items, priced_nodes(listed), strict=True)
    ]
