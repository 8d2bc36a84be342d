"""The dispatcher between three real API servers, with the real Job controller in each member."""

import json
import os
import re
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing

import msgspec
import pytest
from typer.testing import CliRunner

from podberth_model.cluster.price_list import PRICE_ANNOTATION
from podberth_scheduler.cli import app
from podberth_scheduler.dispatch.copies import mirrored
from podberth_scheduler.dispatch.record import MANAGER
from podberth_scheduler.kube.jobs import Job, jobs_path
from podberth_sim.controlplane import free_port, node, pod, wait_for
from podberth_sim.lab.controlplane.processes import ProcessGroup, clean_environment
from tests.e2e import dying_dispatcher
from tests.e2e.fleet import job, named, only, started_fleet
from tests.e2e.job_lives import JobLives
from tests.e2e.replicas import get
from tests.e2e.versions import kubernetes_minor


@pytest.fixture(scope="module")
def planes():
    with started_fleet() as made:
        yield made


@pytest.fixture
def fleet(planes):
    yield planes
    planes.clear()


def test_200_jobs_each_run_once_though_the_dispatcher_is_killed_at_every_write(fleet):
    names = [fleet.submit(f"job-{n}", namespace="default")["metadata"]["name"] for n in range(200)]
    port = free_port()
    arguments = [
        re.sub(
            r"/etc/podberth/members/(\w+)/kubeconfig", lambda found: str(fleet.kubeconfigs[found[1]]), word
        )
        for word in fleet.arguments
    ]
    arguments += [f"--kubeconfig={fleet.kubeconfig}", "--metrics-host=127.0.0.1", f"--metrics-port={port}"]

    def all_complete():
        fleet.end_pods("default")
        time.sleep(1)
        jobs = fleet.hub.api.get(jobs_path("default"))["items"]
        return all("completionTime" in item["status"] for item in jobs) and jobs

    with closing(ProcessGroup()) as group:
        command = [sys.executable, dying_dispatcher.__file__, *arguments]
        process = group.launch("dispatch", command, env=clean_environment(), ready=lambda: True)
        wait_for(
            lambda: "after mirror:" in process.log() or not process.running, "twelve deaths", timeout=600
        )
        assert process.running, process.log()
        jobs = wait_for(all_complete, "every Job to complete on the hub", timeout=600)
        assert [death for death in dying_dispatcher.DEATHS if f"{death}: -9" not in process.log()] == []
        metrics = get(f"http://127.0.0.1:{port}/metrics")
        assert "podberth_dispatch_leader 1.0" in metrics
        assert 'podberth_dispatch_member_up{member="east"} 1.0' in metrics
        assert process.stop() == os.EX_OK

    # No garbage collector runs, so the pods of a copy that was deleted would still be here.
    ran = [
        Counter(item["metadata"]["labels"]["job-name"] for item in member.api.pods())
        for member in fleet.members.values()
    ]
    assert all(ran)
    assert sum(ran, Counter()) == dict.fromkeys(names, 1)
    assert {(item["status"]["succeeded"], item["status"]["conditions"][-1]["type"]) for item in jobs} == {
        (1, "Complete")
    }


def test_suspension_and_deletion_pass_between_hub_and_member(fleet):
    with fleet.dispatching():
        held = fleet.submit("held", suspend=True)
        item = fleet.submit("life", to="region=us", backoffLimit=0, ttlSecondsAfterFinished=0)
        assert fleet.wait_sent(item) == "east"
        assert "east: load" in fleet.wait_said(item, "Dispatched")
        assert fleet.record(held) == {}
        assert "ttlSecondsAfterFinished" not in fleet.copy(item, "east")["spec"]
        status = (
            CliRunner().invoke(app, ["dispatch", "status", f"--kubeconfig={fleet.hub.kubeconfig}"]).stdout
        )
        assert re.search(r"single/life +east +sent +Sent to east", status)
        assert status.endswith("1 suspended, 1 sent in east\n")

        fleet.hub.api.patch(item, {"spec": {"suspend": True}})
        fleet.wait_condition(item, "Suspended")
        wait_for(lambda: not fleet.now(item)["status"].get("active"), "its pod to go")
        fleet.hub.api.delete(item)
        wait_for(lambda: fleet.copy(item, "east") is None, "the copy to be deleted")


@pytest.mark.parametrize("resumed", [False, True])
def test_a_failure_reaches_the_hub_and_the_copy_goes_with_the_job(fleet, resumed):
    if resumed and kubernetes_minor() in (32, 33):
        pytest.skip("the tested patches of 1.32 and 1.33 cannot resume any started Job")
    with fleet.dispatching():
        item = fleet.submit(f"resumed-{resumed}".lower(), to="region=us", backoffLimit=0)
        fleet.wait_sent(item)
        if resumed:
            fleet.hub.api.patch(item, {"spec": {"suspend": True}})
            fleet.wait_condition(item, "Suspended")
            wait_for(lambda: not fleet.now(item)["status"].get("active"), "its pod to go")
            fleet.hub.api.patch(item, {"spec": {"suspend": False}})
            fleet.wait_sent(item)
        fleet.end_pods("single", "Failed")
        fleet.wait_condition(item, "Failed")
        fleet.hub.api.delete(item)
        wait_for(lambda: fleet.copy(item, "east") is None, "the copy to be deleted")


def test_each_refusal_names_its_cause_and_other_jobs_go_on(fleet):
    east = fleet.members["east"].api
    for namespace, limit in (("quota", "count/jobs.batch"), ("cores", "requests.cpu")):
        most = {limit: "0" if namespace == "quota" else "150m"}
        quota = east.create(named("ResourceQuota", "none", namespace, spec={"hard": most}))
        east.request("PATCH", f"{east.path(quota)}/status", {"status": {"hard": most, "used": {limit: "0"}}})
    foreign = east.create(job("taken", managed=False, suspend=True))
    revoked = fleet.members["west"].kubeconfig_for("revoked")
    members = [f"east={fleet.kubeconfigs['east']}", f"west={revoked}"]
    garbled = job("garbled")
    garbled["metadata"]["annotations"] = {MANAGER: "east"}
    cases = [
        (job("lost", namespace="missing"), "Refused", "east: it has no namespace missing"),
        (job("many", namespace="quota"), "Refused", "exceeded quota: none"),
        (job("second-pod", namespace="cores", pods=2), "PodsRefused", "Error creating"),
        (job("hungry", namespace="cores", cpu="1"), "PodsRefused", "exceeded quota: none"),
        (job("taken"), "Refused", "east: another Job there has this name"),
        (job("locked", to=only("west")), "Waiting", "west: its credential is expired or revoked"),
        (job("huge", cpu="9"), "Waiting", "east: no node could run its pod"),
        (job("picky", node_selector={"disk": "ssd"}), "Waiting", "east: no node could run its pod"),
        (job("typo", to="region is us"), "NotDispatched", "not a label selector"),
        (job("outside", namespace="unlisted"), "NotDispatched", "does not serve unlisted"),
        (garbled, "NotDispatched", "garbled"),
    ]
    with fleet.dispatching(member=members):
        created = [fleet.hub.api.create(item) for item, _, _ in cases]
        assert fleet.wait_sent(fleet.submit("fine")) == "east"
        for item, (_, reason, words) in zip(created, cases, strict=True):
            fleet.wait_said(item, reason, words)
        assert fleet.copy(created[3], "east") is None
        for item in created:
            fleet.hub.api.delete(item)
        wait_for(lambda: fleet.copy(created[2], "east") is None, "the copies to be deleted")
    after = east.get(east.path(foreign))
    assert (after["metadata"]["generation"], after["spec"]) == (1, foreign["spec"])


def test_room_counts_bound_pods_and_jobs_on_their_way_and_waiting_is_bounded(fleet):
    west = fleet.members["west"].api
    for number in range(2):
        west.create(pod(f"resident-{number}", cpu=4, nodeName=f"west-{number}"))
    with fleet.dispatching():
        # West has 8 cores free, and no node with 5. No scheduler runs, so the first Job's pods stay unbound.
        first, second = (fleet.submit(name, cpu="5", pods=2) for name in ("first", "second"))
        assert fleet.wait_sent(first) == "east"
        fleet.wait_said(second, "Waiting", "east: no room for all its pods; west: no room for all its pods")
        fleet.skipped += 3000
        fleet.wait_said(second, "Dispatched", "no member had room within 3000 s")
    for number in range(2):
        west.delete_pod(f"resident-{number}")


def test_a_copy_that_someone_deletes_fails_the_job_and_is_not_made_again(fleet):
    with fleet.dispatching():
        item = fleet.submit("dropped")
        member = fleet.wait_sent(item)
        fleet.members[member].api.delete(item)
        fleet.wait_condition(item, "Failed")
        assert fleet.said(item, "CopyLost")
        assert [fleet.copy(item, name) for name in fleet.members] == [None, None]


@pytest.mark.parametrize("grace", [None, 3600])
def test_a_cut_off_members_job_is_sent_again_only_if_asked_and_after_the_grace(fleet, grace):
    def passes_over(name):
        """A later Job has been sent, so the dispatcher has had its chance with the first."""
        assert fleet.wait_sent(fleet.submit(name, to=only(other))) == other
        return fleet.record(item)["member"] == home and fleet.copy(item, other) is None

    with fleet.dispatching(redispatch_after=grace, member_timeout=2):
        item = fleet.submit("stranded")
        home = fleet.wait_sent(item)
        (other,) = set(fleet.members) - {home}
        fleet.members[home].apiserver.freeze()
        try:
            fleet.wait_said(item, "MemberLost", f"{home}: its API server is unreachable")
            fleet.skipped += 2400
            assert passes_over("inside")
            fleet.skipped += 2400
            if grace:
                fleet.wait_said(item, "Redispatched")
            else:
                assert passes_over("beyond")
        finally:
            fleet.members[home].apiserver.thaw()
        kept, gone = (other, home) if grace else (home, other)
        wait_for(lambda: fleet.copy(item, gone) is None, "one copy to remain")
        wait_for(lambda: fleet.copy(item, kept)["status"].get("active"), "that copy to run")
        fleet.end_pods("single")
        fleet.wait_condition(item, "Complete")
        assert fleet.record(item)["copy"] == fleet.copy(item, kept)["metadata"]["uid"]


def test_an_indexed_job_that_shrinks_shows_what_its_member_does(fleet):
    with fleet.dispatching():
        item = fleet.submit("elastic", pods=6, completions=6, completionMode="Indexed")
        api = fleet.members[fleet.wait_sent(item)].api
        path = "/api/v1/namespaces/single/pods?labelSelector=job-name=elastic"
        for each in wait_for(lambda: len(found := api.get(path)["items"]) == 6 and found, "six pods"):
            if int(each["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"]) >= 2:
                api.set_phase(each["metadata"]["name"], "Succeeded", namespace="single")
        wait_for(lambda: fleet.now(item)["status"].get("succeeded") == 4, "four successes")
        fleet.hub.api.patch(item, {"spec": {"parallelism": 3, "completions": 3}})
        wait_for(lambda: fleet.now(item)["status"].get("succeeded") == 1, "three to be forgotten")
        fleet.end_pods("single")
        fleet.wait_condition(item, "Complete")
    status = fleet.now(item)["status"]
    assert (status["succeeded"], status["completedIndexes"]) == (3, "0-2")
    assert not fleet.said(item, "DispatchError")


@pytest.mark.parametrize("result", ["Complete", "Failed"])
def test_the_hub_takes_the_last_status_of_a_member_that_runs_1_30(fleet, result):
    item, time = fleet.submit("old"), "2026-01-01T00:00:00Z"
    status = {"conditions": [{"type": result, "status": "True"}], "startTime": time, "terminating": 1}
    status |= {"completionTime": time, "succeeded": 1} if result == "Complete" else {"failed": 1}
    shown = mirrored(msgspec.convert(item, Job), msgspec.convert({"status": status}, Job))
    stored = fleet.hub.api.request(
        "PATCH", f"{fleet.hub.api.path(item)}/status", {"status": msgspec.to_builtins(shown)}
    )
    assert stored["status"]["conditions"][-1]["type"] == result


def test_a_copy_that_a_queue_in_the_member_suspends_is_left_to_it(fleet):
    with fleet.dispatching():
        item = fleet.submit("queued")
        home = fleet.wait_sent(item)
        held = fleet.members[home].api.patch(item, {"spec": {"suspend": True}})
        fleet.wait_said(item, "HeldInMember", "Kueue")
        fleet.wait_condition(item, "Suspended")
    with fleet.dispatching():
        fleet.wait_sent(fleet.submit("later"))
        assert fleet.copy(item, home)["metadata"]["generation"] == held["metadata"]["generation"]
        fleet.members[home].api.patch(item, {"spec": {"suspend": False}})
        wait_for(
            lambda: fleet.end_pods("single") or fleet.now(item)["status"].get("completionTime"), "its end"
        )


def test_jobs_go_to_the_cheaper_member_while_it_has_room_and_their_waits_count_from_creation(fleet):
    def price(**hourly):
        for name, text in hourly.items():
            for number in range(2):
                changes = {"metadata": {"annotations": {PRICE_ANNOTATION: text}}}
                fleet.members[name].api.patch(node(f"{name}-{number}"), changes)

    price(east="3", west="1")
    try:
        items = [fleet.submit(f"job-{number}", cpu="3") for number in range(5)]
        time.sleep(2)
        with fleet.dispatching() as dispatcher:
            assert [fleet.wait_sent(item) for item in items] == [*["west"] * 4, "east"]
            assert "east: dearer" in fleet.wait_said(items[0], "Dispatched")
        assert dispatcher.runtime.metrics.registry.get_sample_value("podberth_dispatch_wait_seconds_sum") >= 5
    finally:
        price(east=None, west=None)


class DispatchedLives(JobLives):
    """Each member holds four pods."""

    namespace = "single"

    def __init__(self, fleet):
        super().__init__()
        self.api, self.workers = fleet.hub.api, [member.api for member in fleet.members.values()]
        self._fleet, self._stack = fleet, ExitStack()
        self.restart()

    def job(self, name, size, pods):
        return job(name, cpu=f"{3000 + size}m", pods=pods)

    def can_run(self, pod):
        return True

    def start_of(self, item):
        return json.loads(item["metadata"].get("annotations", {}).get(MANAGER, "{}")).get("copy")

    def waiting_in_vain(self):
        jobs = self.jobs().values()
        copies = [api.get(jobs_path(self.namespace))["items"] for api in self.workers]
        if {each["metadata"]["uid"] for held in copies for each in held} != {
            *filter(None, map(self.start_of, jobs))
        }:
            return True
        free = max(4 - sum(each["status"].get("active", 0) for each in held) for held in copies)
        return any(each["spec"]["parallelism"] <= free for each in jobs if not self.start_of(each))

    def restart(self):
        self._stack.close()
        self._stack.enter_context(self._fleet.dispatching())

    def close(self):
        self._stack.close()
        self._fleet.clear()


def test_through_random_lives_no_room_is_held_for_nothing_and_each_job_runs_once(fleet):
    DispatchedLives.run(fleet)
