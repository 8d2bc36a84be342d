import pytest

from podberth_scheduler.kube.requests import pod_requests
from tests.scheduler.rig import decoded


def container(cpu, name="main", **more):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **more}


def sidecar(cpu):
    return container(cpu, "sidecar", restartPolicy="Always")


def millicores(spec, status=None):
    return pod_requests(decoded({"kind": "Pod", "spec": spec, "status": status or {}})).get("cpu", 0)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        pytest.param({"containers": [container("1"), container("500m")]}, 1500, id="containers add up"),
        pytest.param({"containers": [{"name": "main"}]}, 0, id="no request is zero"),
        pytest.param({"initContainers": [container("1"), container("3")]}, 4000, id="small inits are free"),
        pytest.param({"initContainers": [sidecar("250m")]}, 4250, id="a sidecar stays"),
        pytest.param({"initContainers": [sidecar("250m"), container("5")]}, 5250, id="init after a sidecar"),
        pytest.param({"initContainers": [container("5"), sidecar("250m")]}, 5000, id="init before a sidecar"),
        pytest.param({"overhead": {"cpu": "100m"}}, 4100, id="overhead is added"),
        pytest.param(
            {"resources": {"requests": {"cpu": "6"}}, "overhead": {"cpu": "100m"}},
            6100,
            id="pod-level requests replace the containers'",
        ),
        pytest.param(
            {"resources": {"requests": {"memory": "1Gi"}}}, 4000, id="but only those that they name"
        ),
        pytest.param({"resources": {"limits": {"cpu": "6"}}}, 4000, id="a pod's limit yields to requests"),
        pytest.param(
            {"containers": [{"name": "main"}], "resources": {"limits": {"cpu": "6"}}},
            6000,
            id="and stands in where there are none",
        ),
    ],
)
def test_a_pods_request_is_kube_schedulers(more, expected):
    assert millicores({"containers": [container("4")], **more}) == expected


@pytest.mark.parametrize(
    ("spec", "actual", "allocated", "reason", "expected"),
    [
        ("1", "2", "1", "", 2000),
        ("3", "1", "1", "Deferred", 3000),
        ("1", "1", "2", "", 2000),
        ("64", "1", "1", "Infeasible", 1000),
    ],
)
def test_a_resizing_container_holds_its_largest_feasible_size(spec, actual, allocated, reason, expected):
    status = {
        "containerStatuses": [container(actual, allocatedResources={"cpu": allocated})],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    assert millicores({"containers": [container(spec)]}, status) == expected


@pytest.mark.parametrize(
    ("spec", "actual", "allocated", "reason", "expected"),
    [
        ("2", "6", "2", "", 6000),
        ("2", "2", "5", "", 5000),
        ("8", "2", "2", "Deferred", 8000),
        ("8", "2", "2", "Infeasible", 2000),
    ],
)
def test_a_pod_that_is_resized_as_a_whole_does_too(spec, actual, allocated, reason, expected):
    status = {
        "resources": {"requests": {"cpu": actual}},
        "allocatedResources": {"cpu": allocated},
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    assert (
        millicores({"containers": [container("1")], "resources": {"requests": {"cpu": spec}}}, status)
        == expected
    )
