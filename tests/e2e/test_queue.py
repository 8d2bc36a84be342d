"""The job queue on the real API server, Job controller and stock kube-scheduler."""

import json
import re
import time
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from typer.testing import CliRunner

from podberth_model.cluster.price_list import INSTANCE_TYPE, PRICE_ANNOTATION
from podberth_model.queue.chooser import Chooser, open_chooser
from podberth_model.queue.models import QUEUE_MODEL
from podberth_model.queue.state import DAY
from podberth_scheduler.cli import app
from podberth_scheduler.kube.objects import DURATION, PREFERRED, QUEUE_RECORD, REQUIRED
from podberth_scheduler.queue.marks import NODE_LABEL, QUEUE
from podberth_scheduler.queue.settings import Settings
from podberth_sim.controlplane import node, stock_config, wait_for
from podberth_sim.lab.controlplane.processes import ProcessGroup
from tests.chart.rendering import one, render, scenario, template
from tests.e2e.job_lives import JobLives, live_pods
from tests.e2e.prometheus import Prometheus
from tests.e2e.queueing import HOUR, JOBS, LIMITS, PRODUCT, Jobs, Running, gpu_node, job, plain_pod
from tests.e2e.replicas import Replica
from tests.sim.queue.builders import schedule, workload


@pytest.fixture(scope="module")
def cluster(plane):
    plane.start_controllers(["job", "garbagecollector"])
    plane.start_scheduler(stock_config())
    for name, more in {"urgent": {}, "polite": {"preemptionPolicy": "Never"}}.items():
        kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
        plane.api.create(kind | {"metadata": {"name": name}, "value": 100} | more)
    return plane


@pytest.fixture
def jobs(cluster):
    yield (made := Jobs(cluster.api))
    made.clear()


@pytest.fixture
def start(cluster, jobs):
    started = []
    yield lambda **changes: started.append(Running(cluster.kubeconfig, **changes)) or started[-1]
    for each in started:
        each.close()


def command(cluster, *words):
    result = CliRunner().invoke(
        app, ["queue", *words, f"--kubeconfig={cluster.kubeconfig}"], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def conditions(pod):
    """The key and operator of each condition in its node affinity, which must name no node."""
    affinity = pod["spec"]["affinity"]["nodeAffinity"]
    terms = affinity.get(REQUIRED, {}).get("nodeSelectorTerms", [])
    terms += [each["preference"] for each in affinity.get(PREFERRED, [])]
    assert not any("matchFields" in term for term in terms)
    return [(each["key"], each["operator"]) for term in terms for each in term["matchExpressions"]]


def labelled(jobs):
    return [
        each["metadata"]["name"]
        for each in jobs.api.get(f"/api/v1/nodes?labelSelector={NODE_LABEL}")["items"]
    ]


def test_an_8_gpu_job_behind_an_endless_stream_of_1_gpu_jobs_waits_a_bounded_time(jobs, start):
    jobs.create(gpu_node("a"), job("a-first", 1))
    queue = start()
    jobs.wait_placed("a-first")
    jobs.create(job("b-wide", 8), job("c-small", 1, hint="1s"))
    jobs.wait_placed("c-small")
    jobs.finish("a-first")
    jobs.wait_event("b-wide", "WaitingForRoom")

    queue.settle()
    queue.ahead = LIMITS.ageing
    queue.settle()
    jobs.create(job("d-small", 1, hint="1s"), job("e-small", 1, hint="1s"))
    jobs.wait_event("b-wide", "RoomReserved")
    jobs.wait_event("e-small", "WaitingItsTurn")
    jobs.finish("c-small")
    assert jobs.wait_placed("b-wide") == ["a"]
    assert jobs.released() == {"a-first", "b-wide", "c-small"}


def test_a_job_that_starts_beside_a_reservation_is_kept_off_its_node(jobs, start):
    jobs.create(gpu_node("a"), gpu_node("b"))
    jobs.create(
        *(
            job(f"busy-{name}", 5, hint=hint, nodeSelector={"kubernetes.io/hostname": name})
            for name, hint in (("a", "1d"), ("b", "9d"))
        )
    )
    queue = start()
    jobs.wait_placed("busy-a"), jobs.wait_placed("busy-b")
    wait_for(lambda: all(record.get("settled") for record in jobs.records().values()), "both to settle")
    jobs.create(job("wide", 8))
    jobs.wait_event("wide", "WaitingForRoom")
    queue.ahead = LIMITS.ageing
    queue.settle()
    jobs.create(job("young", 1, pods=3))
    assert jobs.wait_placed("young", 3) == ["b"] * 3
    jobs.wait_event("wide", "RoomReserved")
    assert conditions(jobs.pods("young")[0]) == [(NODE_LABEL, "NotIn")]
    assert labelled(jobs) == ["a"]
    jobs.finish("busy-a")
    assert jobs.wait_placed("wide") == ["a"]
    wait_for(lambda: not labelled(jobs), "the node's label to go")


@pytest.mark.parametrize("told_by", [PRODUCT, INSTANCE_TYPE, "example.com/unknown"])
def test_a_small_job_takes_the_cheapest_node_and_leaves_the_large_one_whole(jobs, start, told_by):
    for name, gpus, price in (("large", 8, "27"), ("small", 1, "1")):
        item = node(name, cpu=8 * gpus, memory=f"{32 * gpus}Gi", gpus=gpus, labels={told_by: name})
        item["metadata"]["annotations"] = {PRICE_ANNOTATION: price}
        jobs.create(item)
    start()
    jobs.create(job("one", 1))
    assert jobs.wait_placed("one") == ["small"]
    key = NODE_LABEL if told_by.startswith("example") else told_by
    assert conditions(jobs.pods("one")[0]) == [(key, "NotIn")]
    jobs.create(job("eight", 8))
    assert jobs.wait_placed("eight") == ["large"]
    wait_for(lambda: not labelled(jobs), "the node's label to go")


def test_a_setting_releases_a_job_that_needs_a_new_node_at_once_and_unsteered(jobs, start):
    jobs.create(
        gpu_node("a"),
        gpu_node("b", "A100"),
        job("huge", 8, pods=3),
        job("classless", 9, priorityClassName="no"),
    )
    queue = start(limits=LIMITS._replace(unfit_deadline=0))
    assert "an autoscaler must add some" in jobs.wait_event("huge", "Released")
    jobs.wait_placed("huge", 2)
    queue.ahead = 2 * LIMITS.placement_timeout
    queue.settle()
    assert jobs.released() == {"huge"}
    jobs.create(gpu_node("added", "H100"))
    assert jobs.wait_placed("huge", 3) == ["a", "added", "b"]


def test_by_default_a_job_that_fits_no_node_calls_an_autoscaler_and_holds_no_room_for_good(jobs, start):
    jobs.create(gpu_node("a"), job("large", 9), job("wide", 8, pods=2))
    queue = start(limits=LIMITS._replace(unfit_deadline=Settings().limits().unfit_deadline))
    jobs.wait_placed("wide")
    assert jobs.released() == {"large", "wide"}
    queue.ahead = 1.5 * LIMITS.placement_timeout
    jobs.wait_event("wide", "Requeued")
    assert jobs.released() == {"large"}


@pytest.mark.parametrize(
    ("labels", "released"), [({}, set()), ({"karpenter.sh/nodepool": "main"}, {"first"})]
)
def test_beside_an_autoscaler_jobs_whose_room_other_pods_hold_call_it_one_at_a_time(
    jobs, start, labels, released
):
    jobs.create(
        node("a", gpus=8, labels=labels),
        plain_pod("service", 8, nodeName="a"),
        job("first", 8),
        job("second", 8),
    )
    start(limits=LIMITS._replace(unfit_deadline=None)).settle()
    assert jobs.released() == released


def test_a_short_job_starts_when_it_fits_a_nearly_full_cluster_with_no_gpus(jobs, start):
    def cpu_job(name, cpu, hint):
        item = job(name, 1, hint=hint, cpu=cpu)
        del item["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]
        return item

    jobs.create(node("a", cpu=100, memory="512Gi"), cpu_job("long", 98, "10h"))
    start(chooser=open_chooser(None))
    jobs.wait_placed("long")
    jobs.create(cpu_job("short", 1, "1m"))
    assert jobs.wait_placed("short") == ["a"]


def test_indexes_that_have_failed_for_good_hold_no_room(jobs, start):
    indexed = job("indexed", 2, pods=4)
    indexed["spec"] |= {"completionMode": "Indexed", "backoffLimitPerIndex": 0}
    jobs.create(gpu_node("a"), indexed)
    start()
    jobs.wait_placed("indexed", 4)
    jobs.create(job("next", 6))
    jobs.wait_event("next", "WaitingForRoom")
    for each in jobs.pods("indexed")[:3]:
        jobs.api.set_phase(each["metadata"]["name"], "Failed")
    assert jobs.wait_placed("next") == ["a"]


def test_one_step_releases_unlike_jobs_as_long_as_all_fit_wherever_each_lands(jobs, start):
    jobs.create(*(gpu_node(name) for name in "abcdef"))
    # No scheduler binds them. Five may leave just one node whole, and a sixth none.
    jobs.create(*(job(f"small-{size}", size, schedulerName="absent") for size in range(1, 6)))
    jobs.create(*(job(f"whole-{hours}", 8, hint=f"{hours}h", schedulerName="absent") for hours in (2, 3)))
    jobs.create(*(job(f"huge-{size}", size) for size in range(9, 19)))
    jobs.wait_seen()
    queue = start(steps=1)
    wait_for(lambda: queue.steps, "a step")
    assert jobs.released() == {*(f"small-{size}" for size in range(1, 6)), "whole-2"}


def test_a_release_tells_the_real_wait_though_the_step_began_long_ago(jobs, start, monkeypatch):
    jobs.create(gpu_node("a"), job("early", 1))
    jobs.wait_seen()
    best, slept = Chooser.best, []
    monkeypatch.setattr(Chooser, "best", lambda *given: slept.append(300) or best(*given))
    queue = start(steps=1, clock=lambda: time.time() + sum(slept))
    assert jobs.wait_event("early", "Released").startswith("Released after 5m")
    assert queue.runtime.metrics.registry.get_sample_value("podberth_queue_wait_seconds_sum") >= 300


def test_a_watch_that_fails_is_counted(cluster):
    with closing(Running(cluster.kubeconfig_for("revoked"))) as queue:
        sample = queue.runtime.metrics.registry.get_sample_value
        assert wait_for(lambda: sample("podberth_queue_api_errors_total", {"resource": "nodes"}), "an error")


def test_status_says_why_each_job_waits_and_when_it_should_start(cluster, jobs, start):
    jobs.create(gpu_node("a"), job("a-runs", 8, hint="2h"))
    start()
    jobs.wait_placed("a-runs")
    jobs.create(job("b-long", 8, hint="9h"), job("c-short", 8, hint="1h"), job("d-huge", 9))
    rows = json.loads(command(cluster, "status", "--json"))
    hours = [row["starts_in_seconds"] and round(row["starts_in_seconds"] / HOUR, 1) for row in rows]
    assert hours == [None, 3, 2, None]
    assert re.search(r"d-huge .* - +Its pods would not fit the present nodes", command(cluster, "status"))


def test_released_jobs_count_before_their_pods_have_nodes_and_a_stuck_one_is_queued_again(jobs, start):
    hint = "A100=1h,T4=9h"
    jobs.create(
        gpu_node("fast", "A100"),
        job("a", 4, pods=2, hint=hint, schedulerName="absent"),
        job("b", 4, pods=2, hint="99h"),
    )
    jobs.create(gpu_node("slow", taints=[{"key": "repair", "effect": "NoSchedule"}]))
    queue = start()
    first, _ = wait_for(lambda: len(found := jobs.pods("a")) == 2 and found, "a's pods")
    binding = {"metadata": {"name": first["metadata"]["name"]}, "target": {"kind": "Node", "name": "fast"}}
    jobs.api.request("POST", f"{jobs.api.path(first)}/binding", binding)
    queue.settle()
    assert jobs.released() == {"a"}

    queue.ahead = LIMITS.placement_timeout
    assert "1 of 2 pods" in jobs.wait_event("a", "Requeued")
    assert jobs.wait_placed("b", 2) == ["fast"] * 2
    assert jobs.released() == {"b"}
    wait_for(lambda: jobs.records()["b"].get("settled"), "b to settle")

    # Its second release is steered, though the Job has started once.
    jobs.create(gpu_node("spare", "L4"), gpu_node("best", "A100"))
    queue.settle()
    queue.ahead += LIMITS.placement_timeout
    pods = wait_for(lambda: "a" in jobs.released() and jobs.pods("a"), "a's new pods")
    (term,) = pods[0]["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    assert term == {"matchExpressions": [{"key": PRODUCT, "operator": "NotIn", "values": ["L4"]}]}


def test_gated_pods_are_steered_to_their_best_card_and_held_when_there_is_no_room(jobs, start):
    jobs.create(gpu_node("a", "A100"), gpu_node("b", "T4"))
    for name, hint in (("one", "T4=1h,A100=2h"), ("two", "T4=8h,A100=9h"), ("three", "99h")):
        gated = plain_pod(name, 8, schedulingGates=[{"name": QUEUE}])
        gated["metadata"]["annotations"] = {DURATION: hint}
        jobs.create(gated)
    start()
    assert [jobs.api.wait_bound(name) for name in ("one", "two")] == ["b", "a"]
    jobs.wait_event("three", "WaitingForRoom")
    jobs.api.set_phase("two", "Succeeded")
    assert jobs.api.wait_bound("three") == "a"


def test_priority_goes_first_and_preempts_only_where_its_class_allows(jobs, start):
    jobs.create(
        gpu_node("a"), job("short", 8, hint="1s"), job("vip", 8, hint="9h", priorityClassName="polite")
    )
    queue = start()
    jobs.wait_placed("vip")
    assert jobs.released() == {"vip"}
    jobs.finish("vip")
    jobs.wait_placed("short")

    jobs.create(job("patient", 8, priorityClassName="polite"))
    jobs.wait_event("patient", "WaitingForRoom")
    jobs.create(*(job(name, 8, priorityClassName="urgent") for name in ("push-1", "push-2")))
    assert jobs.wait_placed("push-1") == ["a"]
    queue.settle()
    assert jobs.records()["push-1"]["reason"] == "preemption"
    assert not {"patient", "push-2"} & jobs.released()


def test_bad_jobs_block_nobody_and_the_deadline_releases_them_but_never_kueues(cluster, jobs, start):
    jobs.create(gpu_node("a"), job("a-huge", 9), job("b-classless", 1, priorityClassName="none"))
    jobs.create(
        job("c-kueue", 1, labels={"kueue.x-k8s.io/queue-name": "team"}), job("d-garbled", 1, hint="a while")
    )
    queue = start()
    jobs.wait_placed("d-garbled")
    assert "'a while' is not a duration" in jobs.wait_event("d-garbled", "BadDurationHint")
    jobs.wait_event("a-huge", "FitsNoNode")
    rows = json.loads(command(cluster, "status", "--json"))
    assert [(row["name"], row["state"], row["gpus"]) for row in rows] == [
        ("default/a-huge", "FitsNoNode", 9),
        ("default/b-classless", "NoPriorityClass", 1),
        ("default/d-garbled", "Running", 1),
    ]
    assert re.search(r"default/d-garbled +Job +Running +0 +1 +1 +T4 +60m", command(cluster, "status"))

    wait_for(lambda: jobs.records()["d-garbled"].get("settled"), "the job to settle")
    jobs.api.request("PATCH", f"{JOBS}/d-garbled", {"spec": {"suspend": True}})  # Its owner pauses it.
    queue.ahead = LIMITS.deadline
    jobs.wait_event("b-classless", "Released")
    queue.ahead += 2 * LIMITS.placement_timeout
    queue.settle()
    assert jobs.released() == {"a-huge", "b-classless"}
    assert jobs.records()["c-kueue"] == {}


def test_one_command_releases_everything_with_no_controller(cluster, jobs):
    jobs.create(job("held", 99), job("kueue", 1, labels={"kueue.x-k8s.io/queue-name": "team"}))
    jobs.create(plain_pod("gated", 1, schedulingGates=[{"name": QUEUE}, {"name": "example.com/other"}]))
    assert command(cluster, "release-all").endswith("2 released.\n")
    assert jobs.released() == {"held"}
    assert jobs.api.pod("gated")["spec"]["schedulingGates"] == [{"name": "example.com/other"}]
    assert command(cluster, "release-all") == "0 released.\n"


def test_the_charts_controller_releases_in_the_simulators_order_though_it_is_killed(cluster, jobs):
    sizes = [(8, 1), (2, 2), (4, 1), (1, 1), (8, 1), (2, 1), (1, 3), (4, 2)]
    hints = [HOUR * hours for hours in (30, 7, 1, 50, 2, 11, 4, 17)]
    names = [f"job-{number}" for number in range(len(sizes))]
    # Here each job ends within seconds, in the order of the simulated ends.
    simulated = workload([0], *((0, 1 + number / 7, *size) for number, size in enumerate(sizes)))
    predicted = schedule("podberth", simulated, guess=hints, ageing=30 * DAY)
    assert predicted.started.tolist() != schedule("fifo", simulated).started.tolist()

    jobs.create(gpu_node("a"))
    jobs.create(
        *(
            job(name, gpus, pods=pods, hint=f"{hint}s")
            for name, (gpus, pods), hint in zip(names, sizes, hints, strict=True)
        )
    )
    cluster.kubectl("create", "configmap", "queue-model", f"--from-file={QUEUE_MODEL}")
    cluster.kubectl(
        "apply",
        "--filename=-",
        stdin=template(
            scenario("queue"), "--set=podMonitor.enabled=false", "--skip-tests", namespace="default"
        ),
    )
    with closing(ProcessGroup()) as group:
        replica = Replica(cluster, group, namespace="default", deployment="podberth-queue").wait_ready()
        controller, items = replica.processes["queue"], render(scenario("queue"), namespace="default")
        for step, ending in enumerate(np.argsort(predicted.ended)):
            due = np.flatnonzero(predicted.started < predicted.ended[ending])
            for number in due:
                jobs.wait_placed(names[number], sizes[number][1])
            assert jobs.released() == {names[number] for number in due}
            if step == 3:
                before = jobs.records()
                controller.kill()
            jobs.finish(names[ending])
            if step == 3:
                controller.start()

        after = jobs.records()
        assert all(after[name]["released"] == record["released"] for name, record in before.items() if record)
        assert [len(jobs.pods(name)) for name in names] == [pods for _, pods in sizes]
        assert not re.search("forbidden|Traceback", controller.log())

        monitor = one(items, "PodMonitor", "podberth-queue")
        prometheus = Prometheus(group, monitor=monitor, rules={"spec": {"groups": []}}, replicas=[replica])
        dashboard = json.loads(
            one(items, "ConfigMap", "podberth-queue-dashboard")["data"]["podberth-queue.json"]
        )
        grafana = {
            "$namespace": "default",
            "$job": "podberth-queue",
            "$__rate_interval": "5m",
            "$__range": "1h",
        }
        for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
            query = re.sub(r"\$\w+", lambda name: grafana[name[0]], target["expr"])
            wait_for(lambda query=query: prometheus.values(query), f"data for {query}")


class QueuedLives(JobLives):
    namespace = "default"

    def __init__(self, cluster, jobs):
        super().__init__()
        self.api, self.workers, self._cluster, self._jobs = cluster.api, [cluster.api], cluster, jobs
        jobs.create(gpu_node("a"), gpu_node("b"))
        self._queue = Running(cluster.kubeconfig)

    def job(self, name, size, pods):
        return job(name, size, pods=pods)

    def can_run(self, pod):
        return "nodeName" in pod["spec"]

    def start_of(self, item):
        return json.loads(item["metadata"]["annotations"].get(QUEUE_RECORD, "{}")).get("released")

    def waiting_in_vain(self):
        def gpus(spec):
            return int(spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"])

        self._queue.ahead += 1  # A release waits up to ten seconds for a rival's pods.
        free = Counter(a=8, b=8)
        for each in filter(self.can_run, live_pods(self.api, self.namespace)):
            free[each["spec"]["nodeName"]] -= gpus(each["spec"])
        held = (each["spec"] for each in self.jobs().values() if not self.start_of(each))
        return any(
            sum(left // gpus(spec["template"]["spec"]) for left in free.values()) >= spec["parallelism"]
            for spec in held
        )

    def restart(self):
        self._queue.close()
        ahead, self._queue = self._queue.ahead, Running(self._cluster.kubeconfig)
        self._queue.ahead = ahead

    def close(self):
        self._queue.close()
        self._jobs.clear()


def test_through_random_lives_no_room_is_held_for_nothing_and_each_job_runs_once(cluster, jobs):
    QueuedLives.run(cluster, jobs)
