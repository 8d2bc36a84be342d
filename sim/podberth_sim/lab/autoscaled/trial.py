"""One live run beside an autoscaler: every Deployment rolls, scales out, scales in and rolls again."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from podberth_sim.lab import controlplane as kube
from podberth_sim.lab.autoscaled.cloud import Cloud, is_daemon, is_placeholder
from podberth_sim.lab.autoscaled.stand_in import Autoscaler
from podberth_sim.lab.controlplane.extender import metric_in
from podberth_sim.lab.controlplane.plane import WORKLOAD_CONTROLLERS
from podberth_sim.lab.demo.live import QPS, Decisions, count_decisions
from podberth_sim.lab.demo.manifests import price_file, workloads_of
from podberth_sim.lab.demo.outcome import Scheduler
from podberth_sim.lab.demo.repacking import plans_made
from podberth_sim.lab.demo.roll_out import deployments, roll
from podberth_sim.workloads.clusters import Cluster
from podberth_sim.workloads.timelines import SCALE_OUT

PHASES = (None, SCALE_OUT, 1, None)  # A number scales the replicas, and None is a roll-out.
# Only what has to do with time differs from the defaults.
HURRIED = ("--apply", "--interval=2", "--no-leader-elect", "--start-timeout=90s")


@dataclass(frozen=True, kw_only=True)
class Trial:
    cluster: Cluster
    scheduler: Scheduler
    autoscaler: Callable[[kube.ControlPlane, Cloud], Autoscaler]
    phase_seconds: float
    quiet_seconds: float = math.inf  # A phase ends early once no pod or node has changed for so long.
    least_seconds: float = 0.0  # that each phase goes on, besides
    model: str
    flags: tuple[str, ...] = ()  # for both the extender and the repacker
    patience_seconds: int = 0
    step_seconds: float = 0.25
    quiet_rounds: int = 0  # At the end, watch the settled repacker for so many.


@dataclass(frozen=True, kw_only=True)
class Result:
    first: float  # hourly costs
    mean: float
    by_phase: list[float]  # at the end of each
    nodes: int  # at the end
    hot_nodes: int
    pending: int
    started: int
    unused: int  # nodes that came and went with no workload's pod
    evictions: int  # by anything
    waited: float  # pod-seconds
    first_places: dict[str, list[tuple[int, str]]]  # by workload: each pod's pool and node at the start
    snapshot: str  # of the start, as `assess` takes it
    decisions: Decisions
    restless: int = 0  # evictions and started nodes in the quiet rounds


def _evictions(plane: kube.ControlPlane) -> int:
    text = plane.kubectl("get", "--raw=/metrics")
    return round(metric_in(text, "apiserver_request_total", subresource="eviction", code="201"))


def run_trial(trial: Trial, on_step: Callable[[Cloud], None] = lambda _: None) -> Result:
    with kube.ControlPlane() as plane:
        api, prices = plane.api, plane.folder / "prices.csv"
        prices.write_text(price_file(trial.cluster))
        cloud = Cloud(api, trial.cluster.pools, plane.start_metrics())
        autoscaler = trial.autoscaler(plane, cloud)
        cloud.step()
        plane.start_scheduler(kube.stock_config(), qps=QPS)
        plane.start_controllers((*WORKLOAD_CONTROLLERS, "disruption"), qps=QPS)
        for item in workloads_of(trial.cluster):
            api.create(item)
        cloud.settle()
        first, places = cloud.hourly_cost, _places(cloud)
        snapshot = plane.kubectl(
            "get", "nodes,pods,services,pdb,deployments,replicasets", "-A", "--output=json"
        )

        def play(seconds: float, quiet: float = math.inf, until: Callable[[], bool] = lambda: False) -> None:
            end, changed = time.monotonic() + seconds, time.monotonic()
            while time.monotonic() < min(end, changed + quiet) and not until():
                cost = cloud.hourly_cost
                if cloud.step() or cost != cloud.hourly_cost or any(map(is_placeholder, cloud.pods)):
                    changed = time.monotonic()
                autoscaler.step()
                on_step(cloud)
                time.sleep(trial.step_seconds)

        name, repacker = "default-scheduler", None
        if trial.scheduler is Scheduler.MOST_ALLOCATED:
            plane.start_scheduler(kube.most_allocated_config(name := "most-allocated"), qps=QPS)
        elif trial.scheduler is Scheduler.PODBERTH:
            flags = f"--model={trial.model}", f"--prices={prices}", *trial.flags
            extender, name = plane.start_extender(*flags, "--usage-interval=3"), "podberth"
            scheduler = plane.start_scheduler(plane.podberth_config(extender.url), qps=QPS)
            repacker = plane.start_repacker(
                extender, *HURRIED, f"--patience={trial.patience_seconds}s", *flags
            )
        autoscaler.start()
        cloud.step()
        cloud.reset()
        by_phase, items = [], deployments(api)
        for number, factor in enumerate(PHASES):
            if factor is None:
                roll(api, name, number)
            else:
                for each in items:
                    api.patch(each, {"spec": {"replicas": math.ceil(each["spec"]["replicas"] * factor)}})
            play(trial.least_seconds)
            play(trial.phase_seconds, trial.quiet_seconds)
            by_phase.append(float(cloud.hourly_cost))
        result = Result(
            first=float(first),
            mean=float(cloud.paid / cloud.seconds),
            by_phase=by_phase,
            nodes=len(cloud.nodes),
            hot_nodes=cloud.outcome.hot_nodes,
            pending=sum(
                "nodeName" not in pod["spec"] and not (is_placeholder(pod) or is_daemon(pod))
                for pod in cloud.pods
            ),
            started=cloud.started,
            unused=cloud.unused,
            evictions=_evictions(plane),
            waited=cloud.waited,
            first_places=places,
            snapshot=snapshot,
            decisions=count_decisions(extender, scheduler.log()) if repacker else Decisions(),
        )
        if repacker and trial.quiet_rounds:
            result = replace(result, restless=_restlessness(repacker, cloud, play, trial))
        return result


def _restlessness(repacker: kube.Extender, cloud: Cloud, play: Callable[..., None], trial: Trial) -> int:
    """Let it settle, and return what it evicts and what is started in the rounds after that."""

    def done() -> int:
        return round(repacker.metric("podberth_repack_evictions_total")) + cloud.started

    if trial.quiet_seconds == math.inf:
        play(3 * trial.phase_seconds, trial.phase_seconds / 2)
    settled, enough = done(), plans_made(repacker) + trial.quiet_rounds
    play(math.inf, until=lambda: plans_made(repacker) >= enough)
    return done() - settled


def _places(cloud: Cloud) -> dict[str, list[tuple[int, str]]]:
    places: dict[str, list[tuple[int, str]]] = {}
    for pod in cloud.pods:
        if not is_daemon(pod) and (node := pod["spec"].get("nodeName")):
            places.setdefault(pod["metadata"]["labels"]["app"], []).append(
                (cloud.row_of(cloud.nodes[node]), node)
            )
    return places
