"""The pieces that the controllers share, on a real API server."""

import threading

import pytest
import urllib3

from podberth_scheduler.kube import resources
from podberth_scheduler.kube.api import ApiError, ApiServer
from podberth_scheduler.kube.jobs import jobs_path
from podberth_scheduler.kube.objects import Metadata
from podberth_scheduler.kube.store import Objects
from podberth_scheduler.runtime.controller import ControllerRuntime
from podberth_scheduler.runtime.events import Events
from podberth_scheduler.runtime.lease import Elector
from podberth_scheduler.runtime.settings import ControllerSettings
from podberth_scheduler.runtime.writes import Writer
from podberth_sim.controlplane import wait_for
from podberth_sim.lab.controlplane.processes import free_port

JOBS = jobs_path("default")


@pytest.fixture
def writer(plane):
    return Writer(ApiServer(plane.kubeconfig), timeout=60)


def elector(plane, name, seconds):
    return Elector(ApiServer(plane.kubeconfig), ControllerSettings(lease_name=name, lease_seconds=seconds))


def job(name):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "work"}]}
    return {
        "metadata": {"name": name, "annotations": {"podberth.io/duration": "b"}},
        "spec": {"template": {"spec": pod}},
    }


def test_a_write_from_a_stale_view_is_refused_in_the_servers_words(writer):
    meta, path = writer.create(JOBS, job("stale"))["metadata"], f"{JOBS}/stale"
    writer.patch(path, {"spec": {"suspend": True}}, version=meta["resourceVersion"])
    for write in (
        lambda: writer.patch(path, {"spec": {"suspend": False}}, version=meta["resourceVersion"]),
        lambda: writer.patch_status(path, {"active": 1}, version=meta["resourceVersion"]),
        lambda: writer.delete(path, uid="another"),
    ):
        with pytest.raises(ApiError) as refusal:
            write()
        assert (refusal.value.status, "stale" in refusal.value.cause) == (409, True)
    for _ in range(2):
        writer.delete(path, uid=meta["uid"])
    assert writer.read(path) is None


def test_an_event_is_recorded_once(writer):
    events, about = Events(writer, component="test"), Metadata(name="j", namespace="default", uid="told")
    for message in ("one", "one", "two"):
        events.say(about, "Waiting", message)
    stored = writer.read("/api/v1/namespaces/default/events")["items"]
    assert sorted(e["message"] for e in stored if e["involvedObject"].get("uid") == "told") == ["one", "two"]


def test_a_lease_passes_on_when_released_or_run_out(plane):
    first, second, brief = (elector(plane, "l", s) for s in (600, 600, 1))
    first.step()
    second.step()
    assert (first.leading, second.leading) == (True, False)
    first.release()
    brief.step()
    wait_for(lambda: second.step() or second.leading, "the silent leader to be replaced")
    assert (first.leading, brief.leading) == (False, False)


def test_only_the_leader_steps_and_a_failed_step_is_survived(plane, writer):
    writer.create(JOBS, job("seen"))
    other = elector(plane, "run", 600)
    other.step()
    port = free_port()
    settings = ControllerSettings(
        kubeconfig=plane.kubeconfig, lease_name="run", lease_seconds=5, metrics_port=port
    )
    runtime = ControllerRuntime("test", settings)
    jobs, steps = Objects(runtime.changed), []
    runtime.informers.add(resources.JOBS, jobs.store)

    def step():
        steps.append([item.annotations.duration for item in jobs.snapshot().values()])
        if len(steps) == 1:
            raise ApiError("a passing fault")

    thread = threading.Thread(target=runtime.run, args=(step,), kwargs={"interval": 0.01})
    thread.start()
    try:
        wait_for(lambda: runtime.informers.synced, "the Jobs")
        assert urllib3.request("GET", f"http://127.0.0.1:{port}/readyz").status == 200
        assert not steps
        other.release()
        wait_for(lambda: len(steps) > 1, "a second step")
        assert steps[1] == ["b"]
        metrics = urllib3.request("GET", f"http://127.0.0.1:{port}/metrics").data
        assert b"podberth_test_step_errors_total 1.0" in metrics
    finally:
        runtime.end()
        thread.join()
    other.step()
    assert other.leading
