"""How long the queue's steps take with many Jobs, on the local control plane."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from podberth_sim.lab.controlplane import ControlPlane, Object, node, pod, stock_config, wait_for
from podberth_sim.progress import counting

_STEPS = 10
_QPS = 500
_PATIENCE = 1200.0


@dataclass(frozen=True)
class Steps:
    nodes: int
    jobs: int
    released: int
    seconds_to_release: float  # all that fit, from the controller's being ready
    step_seconds: float  # the mean, once nothing more fits
    newcomer_seconds: float  # until a new Job that fits is released


def _job(name: str, *, gpus: int, millicores: int) -> Object:
    spec = pod(name, cpu=f"{millicores}m", gpus=gpus, scheduler="default-scheduler", restartPolicy="Never")[
        "spec"
    ]
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": {"podberth.io/queue": "true"}},
        "spec": {"suspend": True, "template": {"spec": spec}},
    }


def measure(*, nodes: int, jobs: int) -> Steps:
    """No two Jobs are of one size. Each asks for 1 to 8 GPUs, but for two in five, which fit no node."""
    items = [node(f"node-{number}", cpu=96, memory="768Gi", gpus=8) for number in range(nodes)]
    items += [
        _job(f"job-{number}", gpus=9 if number % 5 < 2 else 1 + number % 8, millicores=1000 + number)
        for number in range(jobs)
    ]
    with ControlPlane() as plane, ThreadPoolExecutor(4) as pool:
        list(counting(pool.map(plane.api.create, items), "Creating nodes and Jobs", len(items)))
        plane.start_controllers(["job"], qps=_QPS)
        plane.start_scheduler(stock_config(), qps=_QPS)
        queue = plane.start_queue("--unfit-deadline=never")  # Those that fit no node stay, and are looked at.

        def steps(count: int) -> tuple[float, float]:
            """Return the mean time of the next steps, and the releases so far."""
            names = [f"podberth_queue_step_seconds_{part}" for part in ("count", "sum")]
            made, spent = map(queue.metric, names)
            wait_for(lambda: queue.metric(names[0]) >= made + count, "the steps", timeout=_PATIENCE)
            mean = (queue.metric(names[1]) - spent) / (queue.metric(names[0]) - made)
            return mean, queue.metric("podberth_queue_wait_seconds_count")

        started = ended = time.monotonic()
        released = 0.0
        while (now := steps(1)[1]) > released or (found := steps(_STEPS))[1] > released:
            released, ended = max(now, steps(1)[1]), time.monotonic()
        newcomer, created = plane.api.create(_job("newcomer", gpus=0, millicores=1)), time.monotonic()
        wait_for(lambda: not plane.api.get(plane.api.path(newcomer))["spec"]["suspend"], "its release")
        return Steps(nodes, jobs, round(released), ended - started, found[0], time.monotonic() - created)
