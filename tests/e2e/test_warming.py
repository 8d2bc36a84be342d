"""After its warm-up a controller needs no more compiled code, so the image holds all that it needs."""

import sys
from contextlib import closing

import pytest

from podberth_scheduler.queue.reasons import MESSAGES
from podberth_sim.controlplane import ControlPlane, free_port, node, pod, stock_config, wait_for
from podberth_sim.lab.controlplane.processes import ProcessGroup, clean_environment
from podberth_sim.lab.demo.repacking import AT_ONCE
from tests.chart.rendering import CHECKOUT
from tests.e2e import fleet
from tests.e2e.queueing import JOBS, Jobs, gpu_node, job
from tests.e2e.repacking import Repacking, priced

# Runs `podberth`, and names each kernel that is compiled or read from the cache after the warm-up.
WATCHED = """
from numba.core.dispatcher import Dispatcher
from podberth_scheduler.cli import main
{warm_up}
def add_overload(kernel, compiled, add=Dispatcher.add_overload):
    print("cold kernel", kernel.__name__, flush=True)
    add(kernel, compiled)
Dispatcher.add_overload = add_overload
main()
"""
IMAGE = f"import runpy; runpy.run_path({str(CHECKOUT / 'deploy/image/podberth_image.py')!r})['main']()"
WARM_UPS = {
    "queue": """
from podberth_model.queue.chooser import open_chooser
from podberth_scheduler.queue.warming import warm_up
warm_up(open_chooser(None))
""",
    "dispatch": """
from podberth_model.dispatch.decision import SCHEMA
from podberth_model.network.folder import load_model
from podberth_scheduler.dispatch.warming import warm_up
warm_up(load_model("federation", SCHEMA).weights_for(SCHEMA.names))
""",
}


@pytest.fixture
def start(plane):
    def start(command, *flags):
        script = WATCHED.format(warm_up=WARM_UPS[command])
        flags += (
            f"--kubeconfig={plane.kubeconfig}",
            "--metrics-host=127.0.0.1",
            f"--metrics-port={free_port()}",
        )
        words = [sys.executable, "-c", script, command, *flags]
        return group.launch(command, words, env=clean_environment(), ready=lambda: True)

    with closing(ProcessGroup()) as group:
        yield start


def cold_kernels(process):
    return [line for line in process.log().splitlines() if line.startswith("cold kernel")]


def test_the_queue_releases_holds_and_releases_again_with_warm_kernels(plane, api, start):
    plane.start_controllers(["job", "garbagecollector"])
    plane.start_scheduler(stock_config())
    jobs = Jobs(api)
    jobs.create(gpu_node("a"), gpu_node("b", card="A100"), job("first", 8, pods=2))
    process = start("queue")
    wait_for(jobs.released, "the first release", timeout=300)
    jobs.wait_placed("first", pods=2)
    jobs.create(job("large", 8), job("small", 1, hint="T4=2h,A100=1h"))
    wait_for(lambda: any(jobs.events("large", reason) for reason in MESSAGES), "the wait to be explained")
    jobs.finish("first")
    wait_for(lambda: jobs.released() == {"first", "large", "small"}, "the other releases")
    assert cold_kernels(process) == []


@pytest.mark.kubernetes(32)
def test_the_dispatcher_reads_a_member_and_sends_jobs_with_warm_kernels(api, start):
    with ControlPlane() as member:
        for item in (node("a"), node("b"), pod("running", cpu="1", nodeName="a")):
            member.api.create(item)
        member.start_metrics().set_node("a", cpu=0.5, memory="2Gi")
        process = start("dispatch", f"--member=east={member.kubeconfig}", "--namespace=default")

        def started():
            copies = member.api.get(JOBS)["items"]
            return [each["metadata"]["name"] for each in copies if not each["spec"]["suspend"]]

        def send(name):
            api.create(fleet.job(name, namespace="default", pods=2))
            wait_for(lambda: name in started(), f"{name} to be sent", timeout=300)

        send("one")
        member.api.delete_pod("running")
        member.api.delete(node("b"))
        send("two")
        assert cold_kernels(process) == []


def test_the_repacker_empties_a_node_with_the_kernels_that_the_image_holds():
    with ControlPlane() as plane:
        live = Repacking(plane, plane.start_metrics())
        live.nodes(priced("dear", 1), priced("cheap", 0.1), priced("cheap-2", 0.1))
        live.deploy("web", ["dear", "cheap", "cheap-2"], budget=True)
        live.start()
        flags = f"--extender-url={live.extender.url}", f"--metrics-port={free_port()}", *AT_ONCE
        script = WATCHED.format(warm_up=IMAGE)
        process = plane.start_program([sys.executable, "-c", script, "repack", *flags], {}, lambda: True)
        live.until(lambda: "dear" not in live.places("web"), "the move")
        assert cold_kernels(process) == []
