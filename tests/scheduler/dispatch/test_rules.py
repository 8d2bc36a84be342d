import msgspec
import pytest

from podberth_scheduler.dispatch.copies import copy_of, ended, mirrored
from podberth_scheduler.dispatch.record import MANAGER, Record, Unreadable, record_of
from podberth_scheduler.kube.eligibility import Eligibility, NodeInfo
from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.objects import Node

STORED_RECORD = '{"version":1,"job":"uid","member":"east","copy":"other"}'


def job(*, uid="uid", record="", spec=None, **status):
    meta = {"uid": uid, "annotations": {MANAGER: record}}
    return msgspec.convert({"metadata": meta, "spec": spec or {}, "status": status}, Job)


def test_a_record_of_version_1_is_read_and_a_later_one_is_left_alone():
    assert record_of(job(record=STORED_RECORD)) == Record(1, "uid", "east", "other")
    with pytest.raises(Unreadable, match="version 2"):
        record_of(job(record=STORED_RECORD.replace("1", "2")))


def test_a_job_made_from_anothers_yaml_is_new():
    assert record_of(job(uid="clone", record=STORED_RECORD)) is None


def test_a_copy_starts_suspended_and_no_queue_in_the_member_can_start_it():
    labels = {"app": "a", "kueue.x-k8s.io/queue-name": "q", "podberth.io/queue": "q", "podberth.io/hub": "x"}
    spec = {"template": {}, "manualSelector": True, "selector": {"matchLabels": {"app": "a"}}}
    copy = copy_of({"metadata": {"name": "j", "uid": "uid", "labels": labels}, "spec": spec}, "hub")
    assert copy["metadata"]["labels"] == {"app": "a", "podberth.io/hub": "hub", "podberth.io/hub-job": "uid"}
    assert (copy["spec"]["suspend"], copy["spec"]["selector"]) == (True, spec["selector"])


def test_a_second_copy_with_a_slow_clock_cannot_take_the_hubs_status_back():
    hub = job(startTime="2030-01-01T00:00:00Z", failed=2)
    status = mirrored(hub, job(startTime="2029-01-01T00:00:00Z", completionTime="2029-01-02T00:00:00Z"))
    assert (status.failed, status.start_time.year, status.completion_time.year) == (2, 2030, 2030)


def test_a_job_known_to_succeed_completes_though_its_copy_is_lost():
    status = ended(job(conditions=[{"type": "SuccessCriteriaMet", "status": "True"}]), "gone")
    assert [condition.type for condition in status.conditions] == ["SuccessCriteriaMet", "Complete"]


@pytest.mark.parametrize(
    ("device", "taint", "admitted"),
    [("nvidia.com/gpu", "gpu", True), ("amd.com/gpu", "gpu", False), ("nvidia.com/gpu", "drained", False)],
)
def test_a_node_needs_the_jobs_own_device_and_no_taint_that_bars_it(device, taint, admitted):
    containers = [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]
    pod = {"containers": containers, "tolerations": [{"key": "gpu", "operator": "Exists"}]}
    node = {
        "spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]},
        "status": {"allocatable": {device: "8"}},
    }
    eligibility = Eligibility.of(job(spec={"template": {"spec": pod}}).pod)
    assert eligibility.admits(NodeInfo.of(msgspec.convert(node, Node))) is admitted


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--member=a", "--namespace"),
        ("--member=a --namespace=A,b", "--namespace"),
        ("--namespace=a", "--member"),
        ("--namespace=a --member=a --member=a", "twice"),
        ("--namespace=a --member=a=", "NAME=KUBECONFIG"),
        ("--namespace=a --member=a --member-label=b:c=d", "a name from --member"),
        ("--namespace=a --member=a --model=pack", "kind is 'placement'"),
        ("--namespace=a --member=a --max-defer=-1", "--max-defer"),
        ("--kubeconfig=x status", "after `status`"),
    ],
)
def test_bad_flags_are_refused_by_name(refusal, flags, cause):
    assert cause in refusal("dispatch", *flags.split())
