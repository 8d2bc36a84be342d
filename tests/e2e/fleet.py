"""A hub and two members, with the permissions that the chart and deploy/member.yaml give."""

import base64
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest import mock

import yaml

from podberth_scheduler.dispatch.dispatcher import Dispatcher
from podberth_scheduler.dispatch.record import MANAGER
from podberth_scheduler.dispatch.settings import Settings
from podberth_scheduler.kube.jobs import jobs_path
from podberth_scheduler.kube.objects import MEMBER_SELECTOR
from podberth_sim.controlplane import ControlPlane, node, pod, wait_for
from tests.chart.rendering import CHECKOUT, containers, one, render, scenario
from tests.e2e.versions import kubernetes_minor

SERVED = ("default", "single", "missing", "quota", "cores")


def named(kind, name, namespace="default", version="v1", **more):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **more}


def job(name, *, namespace="single", to=None, cpu="100m", pods=1, managed=True, node_selector=None, **spec):
    template = pod(name, cpu=cpu, restartPolicy="Never", nodeSelector=node_selector)["spec"]
    spec |= {"template": {"spec": template}, "parallelism": pods, "managedBy": MANAGER if managed else None}
    item = named("Job", name, namespace, "batch/v1", spec=spec)
    item["metadata"]["annotations"] = {MEMBER_SELECTOR: to} if to else {}
    return item


def only(member):
    return f"podberth.io/member={member}"


class Fleet:
    def __init__(self, hub, **members):
        self.hub, self.members, self.kubeconfigs = hub, members, {}
        self.skipped = 0.0  # Seconds added to the dispatcher's clock.
        for name in ("podberth", "unlisted", *SERVED[1:]):
            hub.api.create(named("Namespace", name))
        items = render(scenario("dispatch"), f"--set=dispatch.namespaces={{{','.join(SERVED)}}}")
        for item in items:
            if "dispatch" in item["metadata"]["name"]:
                hub.api.create(item)
        self.arguments = containers(one(items, "Deployment", "podberth-dispatch"))["dispatch"]["args"]
        self.kubeconfig = hub.kubeconfig_for(hub.api.token("podberth-dispatch", namespace="podberth"))
        for name, member in members.items():
            self._join(name, member)

    def _join(self, name, member):
        items = list(yaml.safe_load_all((CHECKOUT / "deploy/member.yaml").read_text()))
        role = {
            "apiGroup": "rbac.authorization.k8s.io",
            "kind": "ClusterRole",
            "name": "podberth-member-jobs",
        }
        (cluster_wide,) = (item for item in items if "roleRef" in item)
        for namespace in set(SERVED) - {"missing"}:
            items += [named("Namespace", namespace)] * (namespace != "default")
            items.append(
                cluster_wide
                | named("RoleBinding", "jobs", namespace, cluster_wide["apiVersion"], roleRef=role)
            )
        for item in (*items, *(node(f"{name}-{number}") for number in range(2))):
            member.api.create(item)
        member.start_controllers(["job", "serviceaccount-token"], qps=500)
        secret = "/api/v1/namespaces/podberth-member/secrets/dispatch-token"
        token = wait_for(lambda: member.api.get(secret).get("data", {}).get("token"), "the lasting token")
        self.kubeconfigs[name] = member.kubeconfig_for(base64.b64decode(token).decode())

    @contextmanager
    def dispatching(self, **changes):
        """A dispatcher in this process, once it has read every member."""
        settings = Settings(
            member=[f"{name}={path}" for name, path in self.kubeconfigs.items()],
            member_label=["east:region=us"],
            namespace=list(SERVED[1:]),
            kubeconfig=self.kubeconfig,
            leader_elect=False,
            max_defer=0,
            max_wait=3000,
        )
        dispatcher = Dispatcher(replace(settings, **changes), clock=lambda: time.monotonic() + self.skipped)
        thread = threading.Thread(target=dispatcher.run)
        thread.start()
        try:
            wait_for(
                lambda: not any(member.starting for member in dispatcher.members.values()), "the members"
            )
            yield dispatcher
        finally:
            dispatcher.runtime.end()
            thread.join()

    def submit(self, *arguments, **keywords):
        return self.hub.api.create(job(*arguments, **keywords))

    def now(self, item):
        return self.hub.api.get(self.hub.api.path(item))

    def record(self, item):
        return json.loads(self.now(item)["metadata"].get("annotations", {}).get(MANAGER, "{}"))

    def wait_sent(self, item):
        """The member in which it has a pod."""
        wait_for(lambda: self.now(item)["status"].get("active"), f"{item['metadata']['name']} to run")
        return self.record(item)["member"]

    def copy(self, item, member):
        found = self.members[member].api.get(jobs_path(item["metadata"]["namespace"]))["items"]
        return next((each for each in found if each["metadata"]["name"] == item["metadata"]["name"]), None)

    def said(self, item, reason):
        query = f"fieldSelector=involvedObject.uid={item['metadata']['uid']},reason={reason}"
        return "\n".join(event["message"] for event in self.hub.api.get(f"/api/v1/events?{query}")["items"])

    def wait_said(self, item, reason, words=""):
        return wait_for(lambda: words in (text := self.said(item, reason)) and text, f"{reason}: {words}")

    def wait_condition(self, item, kind):
        def reached():
            conditions = self.now(item)["status"].get("conditions", [])
            return any((each["type"], each["status"]) == (kind, "True") for each in conditions)

        wait_for(reached, f"{item['metadata']['name']} to be {kind}")

    def end_pods(self, namespace, phase="Succeeded"):
        for member in self.members.values():
            path = f"/api/v1/namespaces/{namespace}/pods?fieldSelector=status.phase=Pending"
            for item in member.api.get(path)["items"]:
                member.api.set_phase(item["metadata"]["name"], phase, namespace=namespace)

    def clear(self):
        for plane in (self.hub, *self.members.values()):
            for namespace in SERVED:
                plane.api.request("DELETE", jobs_path(namespace), {"propagationPolicy": "Background"})


@contextmanager
def started_fleet(**east):
    """A hub needs 1.32. When an older version is under test, only the members run it."""
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        hub, planes = ControlPlane(), [ControlPlane(**east), ControlPlane()]
        if kubernetes_minor() < 32:
            with mock.patch.dict(os.environ, PODBERTH_TOOLS=""):
                stack.enter_context(hub)
        else:
            planes.append(hub)
        list(pool.map(stack.enter_context, planes))
        yield Fleet(hub, east=planes[0], west=planes[1])
