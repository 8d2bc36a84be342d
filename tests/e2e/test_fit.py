"""The queue and the dispatcher judge a Job's pod alike: as the real API server admits it.

East adds the toleration of a taint that is named for a device, as GKE does. West does not.
"""

import itertools
from contextlib import ExitStack, closing

import pytest

from podberth_sim.controlplane import GPU, ApiError, node, pod, stock_config, wait_for
from tests.chart.rendering import render, scenario
from tests.e2e import fleet as dispatched
from tests.e2e import queueing as queued
from tests.e2e.fleet import named, only, started_fleet

PODS = "/api/v1/namespaces/default/pods"
_NUMBERS = itertools.count()
GPU_TAINT = [{"key": GPU, "value": "present", "effect": "NoSchedule"}]
NINE = {f"example.com/device-{number}": "1" for number in range(9)}


@pytest.fixture(scope="module")
def fleet():
    with started_fleet(admission_plugins=["ExtendedResourceToleration"]) as made:
        for member in made.members.values():
            member.start_scheduler(stock_config())
            member.api.create(named("Namespace", "podberth"))
            for item in render(scenario("queue")):
                if item["kind"] in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding"):
                    member.api.create(item)
        yield made


class Controller:
    """Runs with the permissions that Podberth ships, and deletes what the test made."""

    def __init__(self, fleet, stack):
        self.fleet, self.stack = fleet, stack

    def given(self, member, *items):
        self.member, self.api = member, self.fleet.members[member].api
        self.api.clear()
        for item in items:
            self.add(item)

    def add(self, item):
        self.api.create(item)
        if item["kind"] not in ("Node", "Pod"):
            self.stack.callback(self.api.delete, item)

    def admission_gives(self, text):
        """Admission reads new objects from a cache, which takes a moment to show them."""

        def shows():
            try:
                return text in str(self.api.request("POST", f"{PODS}?dryRun=All", pod("p", cpu=None)))
            except ApiError as error:
                return text in str(error)

        wait_for(shows, f"admission to give {text}")

    def runs(self, **spec):
        item = self.submit(spec)
        name = item["metadata"]["name"]
        wait_for(
            lambda: any(
                p["spec"].get("nodeName")
                for p in self.api.pods()
                if p["metadata"]["name"].startswith(f"{name}-")
            ),
            f"a pod of {name} to be bound",
        )

    def waits(self, why, **spec):
        self.wait_for_reason(item := self.submit(spec), why)
        assert not any(
            p["metadata"]["name"].startswith(f"{item['metadata']['name']}-") for p in self.api.pods()
        )
        return item


class Queue(Controller):
    def submit(self, spec):
        item = with_pod(queued.job(f"job-{next(_NUMBERS)}", 1), spec)
        self.api.create(item)
        if not hasattr(self, "queue"):
            plane = self.fleet.members[self.member]
            token = plane.api.token("podberth-queue", namespace="podberth")
            self.queue = self.stack.enter_context(closing(queued.Running(plane.kubeconfig_for(token))))
        return item

    def wait_for_reason(self, item, why):
        reason = {"no node": "FitsNoNode", "no room": "WaitingForRoom"}.get(why, "PodsRefused")
        message = queued.Jobs(self.api).wait_event(item["metadata"]["name"], reason)
        assert reason != "PodsRefused" or why in message


class Dispatcher(Controller):
    def submit(self, spec):
        item = with_pod(
            dispatched.job(f"job-{next(_NUMBERS)}", namespace="default", to=only(self.member)), spec
        )
        item = self.fleet.hub.api.create(item)
        if not hasattr(self, "dispatcher"):
            self.dispatcher = self.stack.enter_context(self.fleet.dispatching(namespace=["default"]))
        return item

    def wait_for_reason(self, item, why):
        if why in ("no node", "no room"):
            self.fleet.wait_said(item, "Waiting", f"{self.member}: {why}")
        else:
            self.fleet.wait_said(item, "PodsRefused", why)


def with_pod(job, spec):
    container = {"name": "main", "image": "work", "resources": {"limits": spec.pop("limits", {})}}
    job["spec"]["template"] = {"spec": {"restartPolicy": "Never", "containers": [container], **spec}}
    return job


@pytest.fixture(params=[Queue, Dispatcher])
def controller(request, fleet):
    with ExitStack() as stack:
        stack.callback(fleet.clear)
        yield request.param(fleet, stack)


def test_a_gpu_job_runs_where_admission_adds_its_toleration(controller):
    controller.given("east", node("a", gpus=1, taints=GPU_TAINT))
    controller.runs(limits={GPU: "1"})


def test_a_gpu_job_waits_where_nothing_adds_its_toleration(controller):
    controller.given("west", node("a", gpus=1, taints=GPU_TAINT))
    controller.waits("no node", limits={GPU: "1"})
    controller.runs(limits={GPU: "1"}, tolerations=[{"key": GPU, "operator": "Exists"}])


def test_a_runtime_class_brings_its_tolerations_and_its_overhead(controller):
    more = {"overhead": {"podFixed": {"cpu": "2"}}, "scheduling": {"tolerations": GPU_TAINT}}
    sandbox = named("RuntimeClass", "sandbox", None, "node.k8s.io/v1", handler="kata", **more)
    controller.given("west", sandbox, node("a", cpu=8, taints=GPU_TAINT))
    controller.waits("no node", limits={"cpu": "7"}, runtimeClassName="sandbox")
    controller.runs(limits={"cpu": "6"}, runtimeClassName="sandbox")


def test_a_limit_range_gives_a_pod_its_requests(controller):
    default = {"type": "Container", "default": {"cpu": "5"}}
    controller.given("west", named("LimitRange", "big", spec={"limits": [default]}), node("a", cpu=8))
    controller.admission_gives("'cpu': '5'")
    controller.runs()
    controller.waits("no room")


def test_a_refused_job_blocks_nobody_and_runs_when_the_refusal_ends(controller):
    controller.given("west", node("a", cpu=8))
    item = controller.waits('RuntimeClass "later" not found', runtimeClassName="later")
    controller.runs()
    controller.add(named("RuntimeClass", "later", None, "node.k8s.io/v1", handler="runc"))
    wait_for(lambda: queued.Jobs(controller.api).pods(item["metadata"]["name"]), "the refused Job's pod")


@pytest.mark.kubernetes(34)
def test_limits_of_the_whole_pod_count_as_its_requests(controller):
    controller.given("west", node("a", cpu=8))
    controller.waits("no node", resources={"limits": {"cpu": "9"}})
    controller.runs(resources={"limits": {"cpu": "5"}})
    controller.waits("no room", resources={"limits": {"cpu": "5"}})


@pytest.mark.parametrize(
    ("has", "lacks"),
    [
        ({"ephemeral-storage": "10Gi"}, {"ephemeral-storage": "11Gi"}),
        ({"hugepages-2Mi": "1Gi"}, {"hugepages-1Gi": "1Gi"}),
        (NINE, {"example.com/device-8": "2"}),
    ],
    ids=["storage", "huge pages", "a ninth device"],
)
def test_every_resource_counts(controller, has, lacks):
    controller.given("west", node("a", extended=has))
    controller.waits("no node", limits={"cpu": "1"} | has | lacks)
    controller.runs(limits={"cpu": "1"} | has)
    controller.waits("no room", limits={"cpu": "1"} | dict([max(has.items())]))


def test_a_cordoned_node_takes_nothing(controller):
    controller.given("west", node("a", unschedulable=True))
    controller.waits("no node")


def test_without_the_permission_for_a_dry_run_the_queue_judges_the_template(fleet):
    east = fleet.members["east"]
    east.api.clear()
    east.api.create(named("Namespace", "old"))
    for item in render(scenario("queue"), "--set=queue.dryRun=false,fullnameOverride=old", namespace="old"):
        if item["kind"] in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding"):
            east.api.create(item)
    kubeconfig = east.kubeconfig_for(east.api.token("old-queue", namespace="old"))
    jobs = queued.Jobs(east.api)
    jobs.create(
        node("a", gpus=1, taints=GPU_TAINT),
        queued.job("plain", 1),
        queued.job("odd", 2, runtimeClassName="none"),
    )
    with closing(queued.Running(kubeconfig)):
        assert jobs.wait_placed("plain") == ["a"]
        jobs.wait_event("odd", "FitsNoNode")
