"""The routes, metrics, labels and JSON keys that were released, from the running commands."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest
import urllib3

from podberth_sim.controlplane import ControlPlane, free_port, node, pod, wait_for
from tests.chart.rendering import run
from tests.released.surface import keys, series

PODBERTH = (sys.executable, "-m", "podberth_scheduler")
JOBS = "/apis/batch/v1/namespaces/default/jobs"


def get(url):
    try:
        return urllib3.request("GET", url, retries=False)
    except urllib3.exceptions.HTTPError:
        return None


def health_and_metrics(url):
    wait_for(lambda: (reply := get(f"{url}/readyz")) and reply.status == 200, "readiness", timeout=300)
    assert [get(f"{url}/{path}").status for path in ("healthz", "metrics", "other")] == [200, 200, 404]
    return series(get(f"{url}/metrics").data.decode())


@pytest.fixture
def start(plane):
    """Starts a controller, and returns the URL of its metrics port."""
    with ExitStack() as stack:

        def start(*arguments):
            port = free_port()
            flags = [f"--kubeconfig={plane.kubeconfig}", f"--metrics-port={port}"]
            process = stack.enter_context(subprocess.Popen([*PODBERTH, *arguments, *flags]))
            stack.callback(process.terminate)
            return f"http://127.0.0.1:{port}"

        yield start


def job(name, *, labels=None, annotations=None, **spec):
    template = {"spec": pod(name, restartPolicy="Never")["spec"]}
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": spec | {"template": template},
    }


def test_the_extender(plane, api, lost):
    for name, cores in (("a", 8), ("b", 16)):
        api.create(node(name, cpu=cores))
    port = free_port()
    extender = plane.start_extender(f"--metrics-port={port}")
    plane.start_scheduler(config := plane.podberth_config(extender.url))
    shy = pod("shy")
    shy["metadata"]["annotations"] = {"podberth.io/opt-out": "true"}
    for item in (pod("web"), shy):
        api.wait_bound(api.create(item)["metadata"]["name"])
    explained = json.loads(run(*PODBERTH, "explain", "web", "--json", f"--url={extender.url}"))

    assert get(f"{extender.url}/decisions/default/shy").json()["outcome"] == "opted_out"
    assert lost("extender-json", [*keys(explained, "explain"), *keys(config, "scheduler-config")]) == []
    for url in (extender.url, f"http://127.0.0.1:{port}"):
        assert lost("extender-metrics", health_and_metrics(url)) == []


def test_the_queue(plane, api, start, lost):
    api.create(node("a"))
    labels = {"podberth.io/queue": "true", "podberth.io/group": "nightly"}
    queued = api.create(
        job("queued", labels=labels, annotations={"podberth.io/duration": "2h"}, suspend=True)
    )
    api.create(pod("gated", scheduler="none", schedulingGates=[{"name": "podberth.io/queue"}]))
    url = start("queue")
    wait_for(lambda: not api.get(api.path(queued))["spec"]["suspend"], "the Job's release", timeout=300)
    wait_for(lambda: "schedulingGates" not in api.pod("gated")["spec"], "the pod's release")
    record = json.loads(api.get(api.path(queued))["metadata"]["annotations"]["podberth.io/queue-record"])
    rows = json.loads(run(*PODBERTH, "queue", "status", "--json", f"--kubeconfig={plane.kubeconfig}"))

    assert {row["name"]: row["estimate_seconds"] for row in rows}["default/queued"] == 7200
    assert lost("queue", [*keys(record, "record"), *keys(rows, "status"), *health_and_metrics(url)]) == []


@pytest.mark.kubernetes(32)
def test_the_dispatcher(api, start, lost):
    with ControlPlane() as member:
        member.api.create(node("a"))
        url = start("dispatch", f"--member=east={member.kubeconfig}", "--namespace=default")
        selector = {"podberth.io/member-selector": "podberth.io/member=east"}
        sent = api.create(job("sent", annotations=selector, managedBy="podberth.io/dispatch"))
        (copy,) = wait_for(
            lambda: [each for each in member.api.get(JOBS)["items"] if not each["spec"]["suspend"]],
            "the copy",
            timeout=300,
        )
        record = json.loads(api.get(api.path(sent))["metadata"]["annotations"]["podberth.io/dispatch"])
        found = [
            *keys(record, "record"),
            *keys(copy["metadata"]["labels"], "labels"),
            *health_and_metrics(url),
        ]
    assert lost("dispatch", found) == []
