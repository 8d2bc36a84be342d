"""What a workload's own object adds to the facts, and what follows from it."""

import pytest

from podberth_scheduler.state.describer import Reading
from tests.scheduler.repack.clusters import Cluster, node, replica
from tests.scheduler.repack.test_planning import far_node, keeper, two_nodes


def workload(kind="ReplicaSet", *, template=None, status=None, **spec):
    spec = {"replicas": 3, "template": {"spec": replica("web-0", None, **template or {})["spec"]}} | spec
    metadata = {"name": "web", "namespace": "default"}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec, "status": status or {}}


@pytest.mark.parametrize(
    ("strategy", "limits"),
    [
        ({}, (3, 2)),
        ({"type": "Recreate"}, (0, 10)),
        ({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, (1, 0)),
        ({"rollingUpdate": {"maxSurge": "0%", "maxUnavailable": "5%"}}, (0, 1)),
    ],
)
def test_a_strategy_is_counted_in_pods_as_the_deployment_controller_rounds_it(strategy, limits):
    (found,) = Cluster(workload("Deployment", replicas=10, strategy=strategy)).view.facts(Reading()).workloads
    assert (found.name, found.surge, found.unavailable) == ("default/ReplicaSet/web", *limits)


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        (workload("Deployment", paused=True), "paused"),
        (workload("Deployment", status={"observedGeneration": 2, "replicas": 3}), "rolling out"),
        (workload(replicas=4), "fewer pods than it should"),
        (workload(template={"cpu": 5}), "larger than it is"),
        (workload(template={"nodeSelector": {"pool": "other"}}), "another revision"),
        (workload(template={"nodeName": "dear"}), "named its own node"),
    ],
)
def test_a_pod_stays_if_its_workload_would_not_replace_it_by_its_like(item, reason):
    assert reason in keeper(two_nodes(item))


def test_a_stateful_set_with_a_revision_staged_is_left_alone():
    def cluster(latest):
        pods = [
            replica(f"web-{n}", on, kind="StatefulSet", labels={"controller-revision-hash": "old"})
            for n, on in enumerate(("dear", "cheap", "far"))
        ]
        return Cluster(
            node("dear", 1),
            node("cheap", 0.2),
            far_node(),
            *pods,
            workload("StatefulSet", status={"updateRevision": latest}),
        )

    assert "another revision" in keeper(cluster("new"))
    assert cluster("old").moves() == {"web-0": "cheap"}


def test_an_injected_sidecar_does_not_make_the_replacement_differ():
    sidecar = {"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}}
    assert two_nodes(workload(), initContainers=[sidecar]).moves() == {"web-0": "cheap"}


def test_without_the_workloads_objects_it_says_what_it_assumed():
    assumed = [" ".join(each.report()["assumptions"]) for each in (two_nodes(), two_nodes(workload()))]
    assert ["objects of 1 workloads were not seen" in each for each in assumed] == [True, False]
