"""The queue's controller in a thread, Jobs for it, and a user's view of them."""

import json
import threading
import time

from podberth_model.queue.chooser import Chooser
from podberth_model.queue.features import SCHEMA
from podberth_scheduler.kube.objects import DURATION, QUEUE_RECORD
from podberth_scheduler.queue.controller import Controller
from podberth_scheduler.queue.marks import QUEUE
from podberth_scheduler.queue.settings import Limits, Settings
from podberth_scheduler.runtime.controller import ControllerRuntime
from podberth_sim.controlplane import node, pod, wait_for
from tests.sim.queue.builders import linear

JOBS = "/apis/batch/v1/namespaces/default/jobs"
PRODUCT = "nvidia.com/gpu.product"
HOUR = 3600
LIMITS = Limits(ageing=24 * HOUR, deadline=72 * HOUR, placement_timeout=HOUR)
# The smallest job on its fastest card, and never a thought for a job that does not fit.
GREEDY = linear(extra_work=-9, slowness=-1, hold=-99, wait=-99).weights.vector[: len(SCHEMA.names)]


class Running:
    """The controller in a thread, with a clock that a test can put forward."""

    def __init__(self, kubeconfig, *, limits=LIMITS, steps=None, clock=time.time, chooser=None):
        self.ahead, self.steps, self._most_steps = 0, 0, steps
        self.runtime = ControllerRuntime("queue", Settings(kubeconfig=kubeconfig, leader_elect=False))
        chooser = chooser or Chooser(lambda rows: rows @ GREEDY, may_wait=True)
        self._controller = Controller(self.runtime, chooser, limits, clock=lambda: clock() + self.ahead)
        self._thread = threading.Thread(target=self.runtime.run, args=(self._step,))
        self._thread.start()

    def _step(self):
        if self.steps != self._most_steps:
            self._controller.step()
            self.steps += 1

    def settle(self):
        enough = self.steps + 3
        wait_for(lambda: self.runtime.changed.set() or self.steps >= enough, "three more steps")

    def close(self):
        self.runtime.end()
        self._thread.join()
        assert self.runtime.metrics.registry.get_sample_value("podberth_queue_step_errors_total") == 0


def gpu_node(name, card="T4", **more):
    return node(name, cpu=64, memory="256Gi", gpus=8, labels={PRODUCT: card}, **more)


def plain_pod(name, gpus, **spec):
    return pod(name, gpus=gpus, scheduler="default-scheduler", terminationGracePeriodSeconds=0, **spec)


def job(name, gpus, *, pods=1, hint="1h", labels=None, **spec):
    template = plain_pod(name, gpus, restartPolicy="Never", **spec)["spec"]
    del template["containers"][0]["resources"]["requests"]["nvidia.com/gpu"]  # People give only the limit.
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "labels": {QUEUE: "true", **(labels or {})},
            "annotations": {DURATION: hint},
        },
        "spec": {"suspend": True, "parallelism": pods, "completions": pods, "template": {"spec": template}},
    }


class Jobs:
    def __init__(self, api):
        self.api = api

    def create(self, *items):
        for item in items:
            self.api.create(item)

    def wait_seen(self):
        """The Job controller's first write would undo a release that overlaps it, until the next step."""
        wait_for(lambda: all(each["status"] for each in self.api.get(JOBS)["items"]), "the Job controller")

    def records(self):
        items = self.api.get(JOBS)["items"]
        return {
            each["metadata"]["name"]: json.loads(each["metadata"]["annotations"].get(QUEUE_RECORD, "{}"))
            for each in items
        }

    def released(self):
        return {
            each["metadata"]["name"] for each in self.api.get(JOBS)["items"] if not each["spec"]["suspend"]
        }

    def pods(self, name):
        return [
            each for each in self.api.pods() if each["metadata"].get("labels", {}).get("job-name") == name
        ]

    def wait_placed(self, name, pods=1):
        def nodes():
            found = [each["spec"]["nodeName"] for each in self.pods(name) if "nodeName" in each["spec"]]
            return sorted(found) if len(found) == pods else None

        return wait_for(nodes, f"{name} to be placed")

    def finish(self, name):
        for each in self.pods(name):
            self.api.set_phase(each["metadata"]["name"], "Succeeded")
        wait_for(
            lambda: self.api.get(f"{JOBS}/{name}")["status"].get("completionTime"), f"{name} to complete"
        )

    def events(self, name, reason):
        """Those since the object was created, as names are used again."""
        uids = {each["metadata"]["uid"] for each in (*self.api.get(JOBS)["items"], *self.api.pods())}
        query = f"fieldSelector=source=podberth-queue,involvedObject.name={name},reason={reason}"
        found = self.api.get(f"/api/v1/namespaces/default/events?{query}")["items"]
        return [each["message"] for each in found if each["involvedObject"]["uid"] in uids]

    def wait_event(self, name, reason):
        return wait_for(lambda: self.events(name, reason), f"{reason} on {name}")[0]

    def clear(self):
        self.api.request("DELETE", JOBS, {"propagationPolicy": "Background"})

        def gone():
            self.api.clear()
            return not self.api.pods()

        wait_for(gone, "the pods to go")
