"""One install on real kubelets, from its first day to its removal. Each test goes on from the one before."""

import json
import re
import sys

import pytest
import yaml

from podberth_model.network.folder import locate
from podberth_scheduler.dispatch.record import MANAGER
from podberth_scheduler.queue.marks import QUEUE
from podberth_sim.controlplane import node
from tests.chart.rendering import CHART, CHECKOUT, Refused
from tests.e2e.fleet import named
from tests.model.builders import load_placement
from tests.nodes.guests import guest_kubeconfig

FIRST_RELEASE = "4d65671"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


def example(name, new_name):
    """An example workload of the shop's, as it would be written for the default scheduler."""
    item = yaml.safe_load(
        (CHECKOUT / f"deploy/examples/{name}.yaml").read_text().replace(name + "}", new_name + "}")
    )
    del item["spec"]["template"]["spec"]["schedulerName"]
    return item | {"metadata": {"name": new_name, "namespace": "shop"}}


def job(name, labels=None, **spec):
    item = example("batch", name)
    item["metadata"]["labels"] = labels
    item["spec"] |= {"parallelism": 1, "completions": 1, **spec}
    item["spec"]["template"]["spec"]["containers"][0]["command"] = ["sleep", "1"]
    return item


def pods_of(cluster, app):
    pods = cluster.get(f"pods --namespace=shop --selector=app={app}")
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def ready(cluster, app):
    """The node of each pod that a Service would send requests to."""
    return [
        pod["spec"]["nodeName"]
        for pod in pods_of(cluster, app)
        if ("Ready", "True") in [(c["type"], c["status"]) for c in pod["status"].get("conditions", ())]
    ]


def deploy(cluster, app, replicas=1, **spec):
    item = example("web", app)
    item["spec"] |= {"replicas": replicas, **spec}
    item["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    cluster.apply(item)
    cluster.kubectl(f"rollout status deployment/{app} --namespace=shop --timeout=10m")
    return pods_of(cluster, app)


def explained(cluster, app):
    """On a slow node a call may time out, so this makes new pods until the network has decided for one."""

    def attempt():
        (pod,) = deploy(cluster, app)
        try:
            found = json.loads(cluster.podberth(f"explain shop/{pod['metadata']['name']} --json"))
        finally:
            cluster.kubectl(f"delete deployment/{app} --namespace=shop --cascade=foreground")
        return found["outcome"] == "network" and found["bound"] == pod["spec"]["nodeName"] and found

    return cluster.until(attempt, "a decision of the network")


def put_model(cluster, name):
    made = cluster.kubectl(
        f"create configmap mine -n podberth --from-file={locate(name)} --dry-run=client -o yaml"
    )
    cluster.kubectl("apply --server-side --filename=-", made)


def smoke(cluster):
    script = CHECKOUT / "deploy/smoke.py"
    return cluster.run(sys.executable, script, f"--kubeconfig={cluster.kubeconfig}", "--timeout=600")


def own_pods(cluster):
    return cluster.get("pods --namespace=podberth")


@pytest.fixture(scope="module")
def workers(cluster):
    return [each["metadata"]["name"] for each in cluster.get("nodes") if not each["spec"].get("taints")]


@pytest.fixture(scope="module", autouse=True)
def namespaces(cluster):
    for name in ("podberth", "shop"):
        cluster.apply(named("Namespace", name) | {"metadata": {"name": name, "labels": RESTRICTED}})


def test_the_default_values_install_and_pass_helm_test(cluster):
    cluster.helm("upgrade", CHART, "--install", "--reset-values")
    assert "`helm test` passes ... yes" in smoke(cluster)
    assert len({pod["spec"]["nodeName"] for pod in own_pods(cluster)}) == 2


def test_a_labelled_namespaces_deployment_is_placed_from_real_usage_and_explained(cluster, workers):
    put_model(cluster, "pack")
    # Podberth's own pods keep off the last node, so that the repacker can empty it later.
    cluster.kubectl(f"cordon {workers[-1]}")
    # One pod starts at a time, because two would starve the leader on an emulated node.
    cluster.upgrade("replicas=1,model.configMap=mine,scheduler.percentageOfNodesToScore=100")
    cluster.upgrade("admission.enabled=true,admission.replicas=1")
    cluster.kubectl(f"uncordon {workers[-1]}")
    cluster.kubectl("label namespace shop podberth.io/adopt=true")
    found = explained(cluster, "adopted")
    assert (found["shadow"], found["model"]["name"]) == (False, "mine")
    assert all(
        each["usage_age_seconds"] is not None and each["used_before"]["memory"]
        for each in found["candidates"]
    )


def test_a_model_is_swapped_in_with_no_restart(cluster):
    put_model(cluster, "balance")
    digest = load_placement("balance").digest
    cluster.until(lambda: explained(cluster, "swapped")["model"]["digest"] == digest, "the new model")
    assert {
        each["restartCount"] for pod in own_pods(cluster) for each in pod["status"]["containerStatuses"]
    } == {0}
    put_model(cluster, "pack")


def test_the_repacker_empties_a_node_by_both_kinds_of_move_while_each_deployment_serves(cluster, workers):
    *others, dear = workers
    for name in workers:
        cluster.kubectl(
            f"annotate node {name} --overwrite podberth.io/hourly-price={1 if name == dear else 0.1}"
        )
    cluster.kubectl(f"cordon {' '.join(others)}")
    # One that may not surge moves old pod first. A single replica can only move new pod first.
    pods = deploy(cluster, "moved", 2, strategy={"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}})
    assert [pod["spec"]["nodeName"] for pod in pods + deploy(cluster, "single")] == [dear] * 3
    cluster.kubectl(f"uncordon {' '.join(others)}")
    cluster.kubectl(f"cordon {dear}")
    cluster.upgrade(
        "repack.enabled=true,repack.apply=true,repack.patience=0s,repack.extraArgs={--interval=10}"
    )
    cluster.kubectl(f"uncordon {dear}")

    def emptied():
        moved, single = ready(cluster, "moved"), ready(cluster, "single")
        assert moved
        assert single
        return len(moved + single) == 3 and dear not in moved + single

    cluster.until(emptied, "the dear node to be emptied")
    repacked = "events --namespace=shop --field-selector=reason=Repacked"
    cluster.until(lambda: len(cluster.get(repacked)) == 3, "an Event for each move")
    assert "compiled a kernel" not in cluster.kubectl("logs deployment/podberth-repack --namespace=podberth")
    cluster.upgrade("repack.enabled=false")


def test_the_recorder_records_and_the_queue_releases_a_job(cluster):
    cluster.upgrade("recorder.enabled=true,queue.enabled=true,queue.replicas=1")
    log = "logs podberth-recorder-0 --namespace=podberth"
    cluster.until(lambda: "on disk" in cluster.kubectl(log), "the recorder, which skips ended pods")
    cluster.apply(job("queued", {QUEUE: "true"}, suspend=True))
    cluster.kubectl("wait job/queued --namespace=shop --for=condition=Complete --timeout=10m")
    assert "compiled a kernel" not in cluster.kubectl("logs deployment/podberth-queue --namespace=podberth")
    # The last segment is still open, so zcat ends with an error.
    read = ["kubectl", "exec", "podberth-recorder-0", "--namespace=podberth", "--", "sh", "-c"]
    recorded = cluster.until(
        lambda: re.search('"shop/queued-.*', cluster.run(*read, "zcat /recording/*.gz; true")),
        "the Job's pod",
    )
    assert '"requests"' in recorded.string
    cluster.upgrade("recorder.enabled=false")


def test_the_dispatcher_sends_a_job_to_a_member_whose_kubeconfig_holds_its_certificate(cluster, member):
    for item in (named("Namespace", "shop"), node("far")):
        member.api.create(item)
    cluster.apply(named("Secret", "east", "podberth", stringData={"kubeconfig": guest_kubeconfig(member)}))
    members = "dispatch.members[0].name=east,dispatch.members[0].secret=east"
    cluster.upgrade(f"dispatch.enabled=true,dispatch.replicas=1,dispatch.namespaces={{shop}},{members}")
    cluster.apply(job("sent", managedBy=MANAGER))
    copy = "/apis/batch/v1/namespaces/shop/jobs/sent"
    cluster.until(lambda: member.api.serves(copy) and not member.api.get(copy)["spec"]["suspend"], "the copy")
    assert "compiled a kernel" not in cluster.kubectl(
        "logs deployment/podberth-dispatch --namespace=podberth"
    )
    cluster.kubectl("delete job/sent --namespace=shop")
    cluster.until(lambda: not member.api.serves(copy), "the copy to go")


def test_shadow_mode_only_records_its_choice(cluster):
    cluster.upgrade("mode=shadow,dispatch.enabled=false")
    assert cluster.until(lambda: explained(cluster, "shadowed")["shadow"], "the new leader")


def test_the_way_out_leaves_nothing_waiting(cluster):
    cluster.upgrade("mode=off,queue.enabled=false")
    own = example("web", "web")
    own["spec"]["template"]["spec"]["schedulerName"] = "podberth"
    cluster.apply(own, job("held", {QUEUE: "true"}, suspend=True))
    with pytest.raises(Refused, match="Deployment shop/web"):
        cluster.podberth("prepare-removal")
    own["spec"]["template"]["spec"]["schedulerName"] = "default-scheduler"
    (old,) = cluster.get("replicasets --namespace=shop --selector=app=web")
    cluster.apply(own)
    cluster.kubectl("rollout status deployment/web --namespace=shop --timeout=10m")
    with pytest.raises(Refused, match="a roll-back would bring back"):
        cluster.podberth("prepare-removal")
    cluster.kubectl(f"delete replicaset {old['metadata']['name']} --namespace=shop")
    assert "Nothing depends" in cluster.podberth("prepare-removal")
    cluster.helm("uninstall")
    leases = " ".join(f"podberth{part}" for part in ("", "-repack", "-queue", "-dispatch"))
    cluster.kubectl(f"delete lease {leases} --namespace=podberth --ignore-not-found")

    cluster.kubectl("wait job/held --namespace=shop --for=condition=Complete --timeout=10m")
    cluster.kubectl("delete pods --namespace=shop --selector=app=moved")
    assert {pod["spec"]["schedulerName"] for pod in deploy(cluster, "moved", 2)} == {"default-scheduler"}
    assert not re.search(
        r"podberth\.io/(repacking|expects|deletion-cost)", json.dumps(cluster.get("nodes,pods -A"))
    )
    cluster.until(
        lambda: not cluster.get("pods,leases --namespace=podberth"), "Podberth's namespace to empty"
    )


def test_the_first_releases_chart_upgrades_with_its_own_values(cluster, tmp_path):
    cluster.run("git", "-C", CHECKOUT, "archive", f"--output={tmp_path}/old.tar", FIRST_RELEASE, "charts")
    cluster.run("tar", "--extract", f"--file={tmp_path}/old.tar", f"--directory={tmp_path}")
    cluster.helm("install", tmp_path / "charts/podberth", "--set=replicas=1")
    cluster.helm("upgrade", CHART, "--reuse-values")
    assert "the network chose for them ... yes" in smoke(cluster)
