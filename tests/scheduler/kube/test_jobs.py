import msgspec

from podberth_scheduler.kube.jobs import Job
from podberth_scheduler.kube.requests import pod_requests


def test_a_templates_limits_stand_in_for_missing_requests():
    resources = {"requests": {"cpu": "1"}, "limits": {"cpu": "4", "nvidia.com/gpu": "2"}}
    job = msgspec.convert({"spec": {"template": {"spec": {"containers": [{"resources": resources}]}}}}, Job)
    assert pod_requests(job.pod) == {"cpu": 1000, "nvidia.com/gpu": 2000}
