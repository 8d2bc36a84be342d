"""The admission webhook and the way out, with the chart installed on the real API server."""

import base64
import itertools
import json
import ssl
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import urllib3
from cryptography import x509

from podberth_model.commands import PODBERTH
from podberth_scheduler.admission.certificate import LIFETIME, OwnCertificate, self_signed
from podberth_scheduler.kube.api import ApiServer
from podberth_scheduler.kube.objects import REPACKING
from podberth_scheduler.queue.marks import QUEUE
from podberth_scheduler.runtime.writes import Writer
from podberth_sim.controlplane import free_port, node, owned_by, pod, stock_config, wait_for
from podberth_sim.lab.controlplane.extender import start_server
from podberth_sim.lab.controlplane.processes import ProcessGroup, clean_environment
from podberth_sim.lab.controlplane.waiting import ControlPlaneError
from tests.chart.rendering import CHART, helm
from tests.e2e.live import workload
from tests.e2e.replicas import Replica
from tests.scheduler.command import refusal, run

__all__ = ["refusal", "run"]
pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")

DEFAULT, HOST = "default-scheduler", "podberth-admission.podberth.svc"
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/podberth-admission"
RELEASE = "podberth", CHART, "--namespace=podberth"
_numbers = itertools.count()


def set_client(api, **fields):
    (webhook,) = api.get(WEBHOOKS)["webhooks"]
    client = webhook["clientConfig"]
    client["service"]["port"] = fields.pop("port", client["service"]["port"])
    # A loaded machine must not turn a test of adoption into a test of the timeout.
    changed = webhook | {"clientConfig": client | fields, "timeoutSeconds": 5}
    api.request("PATCH", WEBHOOKS, {"webhooks": [changed]})


def trusted(api):
    bundle = api.get(WEBHOOKS)["webhooks"][0]["clientConfig"].get("caBundle")
    return x509.load_pem_x509_certificates(base64.b64decode(bundle)) if bundle else []


def created(api, within="adopted", annotations=None, **fields):
    item = pod(
        f"pod-{next(_numbers)}", cpu="1m", memory="1Mi", namespace=within, **{"scheduler": ""} | fields
    )
    item["metadata"]["annotations"] = annotations
    return api.create(item)


def scheduler_of_a_bound_pod(api):
    item = created(api)
    api.wait_bound(item["metadata"]["name"], namespace="adopted")
    return item["spec"]["schedulerName"]


def wait_adopting(api):
    wait_for(lambda: scheduler_of_a_bound_pod(api) == "podberth", "a pod to be adopted")


@pytest.fixture(scope="module")
def installed(plane):
    api, label = plane.api, {"podberth.io/adopt": "true"}
    for name in ("podberth", "adopted"):
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": label}})
    api.request("PATCH", "/api/v1/namespaces/kube-system", {"metadata": {"labels": label}})
    api.create(node("a", pods=1000))
    plane.start_scheduler(stock_config())
    helm("install", *RELEASE, "--set=admission.enabled=true", plane=plane)
    # There is no kube-proxy, so the Service leads to this machine's loopback.
    external = {"type": "ExternalName", "externalName": "localhost", "clusterIP": None, "clusterIPs": None}
    api.request("PATCH", "/api/v1/namespaces/podberth/services/podberth-admission", {"spec": external})
    with closing(ProcessGroup()) as group:
        scheduler = Replica(plane, group, namespace="podberth", deployment="podberth")
        scheduler.processes["extender"].kill()  # Adoption depends on kube-scheduler alone.
        webhooks = [
            Replica(plane, group, namespace="podberth", deployment="podberth-admission") for _ in "ab"
        ]
        yield SimpleNamespace(
            group=group,
            scheduler=scheduler.processes["kube-scheduler"],
            replicas=[each.wait_ready() for each in webhooks],
        )


@pytest.fixture
def api(plane, installed):
    for process in (installed.scheduler, *(each.processes["admission"] for each in installed.replicas)):
        process.thaw()
        process.start()
    set_client(plane.api, port=installed.replicas[0].ports[8443])
    wait_for(lambda: installed.replicas[0].metric("podberth_admission_adopting"), "a leader")
    wait_adopting(plane.api)
    return plane.api


def test_either_replica_adopts_and_no_other_pod_is_touched(api, installed):
    left_alone = [
        created(api, "default"),
        created(api, "kube-system"),
        created(api, "podberth"),
        created(api, owner=owned_by("DaemonSet", "agent")),
        created(api, nodeName="a"),
        created(api, annotations={"podberth.io/opt-out": "True"}),
    ]
    assert {item["spec"]["schedulerName"] for item in left_alone} == {DEFAULT}
    assert created(api, scheduler="volcano")["spec"]["schedulerName"] == "volcano"
    first, second = installed.replicas
    for outcome in ("daemon_set", "has_node", "opted_out", "other_scheduler"):
        assert first.metric("podberth_admission_pods_total", outcome=outcome) == 1
    set_client(api, port=second.ports[8443])
    wait_for(
        lambda: created(api) and second.metric("podberth_admission_pods_total", outcome="adopted"),
        "the other",
    )
    assert "forbidden" not in first.processes["admission"].log()


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_without_the_webhook_the_default_scheduler_binds_pods(api, installed, fault):
    getattr(installed.replicas[0].processes["admission"], fault)()
    assert scheduler_of_a_bound_pod(api) == DEFAULT


def test_a_given_certificate_that_has_expired_stops_no_pod_and_its_renewal_is_served(
    api, plane, installed, tmp_path
):
    expired, renewed = (self_signed([HOST], datetime.now(UTC) - age * LIFETIME) for age in (2, 0))
    (file := tmp_path / "tls.pem").write_bytes(expired)
    flags = [f"--tls-cert-file={file}", f"--tls-key-file={file}", f"--port={(port := free_port())}"]
    command = [
        *PODBERTH,
        "admission",
        f"--kubeconfig={plane.kubeconfig}",
        "--lease-namespace=podberth",
        *flags,
    ]
    for replica in installed.replicas:  # They would take an expired certificate out of the bundle.
        replica.kill()
    server = start_server(installed.group, command, env=clean_environment(), flag="--metrics-port")
    bundle = b"".join(pem.partition(b"-----BEGIN PRIVATE")[0] for pem in (expired, renewed))
    set_client(api, port=port, caBundle=base64.b64encode(bundle).decode())
    wait_for(lambda: server.metric("podberth_admission_adopting"), "the leader to be seen")
    wait_for(lambda: created(api) and "certificate has expired" in plane.apiserver.log(), "the refusal")
    assert scheduler_of_a_bound_pod(api) == DEFAULT
    file.write_bytes(renewed)
    wait_adopting(api)
    server.process.kill()


def test_with_the_scheduler_down_adoption_stops_and_a_pod_that_was_just_adopted_is_counted(api, installed):
    replica = installed.replicas[0]
    installed.scheduler.freeze()
    late = created(api, scheduler="podberth")["metadata"]["name"]
    wait_for(lambda: replica.metric("podberth_admission_waiting_pods") == 1, "the waiting pod to be counted")
    assert scheduler_of_a_bound_pod(api) == DEFAULT
    installed.scheduler.restart()
    assert api.wait_bound(late, namespace="adopted") == "a"
    wait_for(lambda: not replica.metric("podberth_admission_waiting_pods"), "the count to fall")


def test_pods_that_were_adopted_as_the_scheduler_died_go_to_the_default_scheduler(api, plane, installed):
    controllers = plane.start_controllers(("replicaset", "job"), qps=1000)
    template = pod("t", cpu="1m", memory="1Mi", scheduler=DEFAULT)["spec"]
    web = workload("ReplicaSet", "web", template)
    web["spec"]["replicas"] = 3
    once = {"backoffLimit": 0, "template": {"spec": template | {"restartPolicy": "Never"}}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "spec": once}

    def places():
        owned = [each for each in api.pods() if each["metadata"].get("generateName") in ("web-", "once-")]
        return [(each["spec"]["schedulerName"], each["spec"].get("nodeName")) for each in owned]

    installed.scheduler.kill()
    died = time.monotonic()
    made = [
        api.create(item | {"metadata": {"name": name, "namespace": "adopted"}})
        for name, item in (("web", web), ("once", job))
    ]
    bare = created(api, annotations={"own": "note"})
    wait_for(lambda: places() == [("podberth", None)] * 4, "the pods to be adopted")
    wait_for(lambda: places() == [(DEFAULT, "a")] * 4, "the default scheduler to have them")
    assert time.monotonic() - died > 20  # Before that, another replica of the scheduler may take over.
    assert not api.get(api.path(made[1]))["status"].get("failed")
    assert api.get(api.path(bare))["metadata"]["annotations"] == {
        "own": "note",
        "podberth.io/adopted": "true",
    }
    controllers.kill()
    for item in (*made, bare):
        api.delete(item)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("mutatingwebhookconfiguration", {"path": "/webhooks/0/rules/0/resources/0", "value": "secrets"}),
        ("mutatingwebhookconfiguration", {"path": "/webhooks/0/clientConfig/service/name", "value": "other"}),
        ("mutatingwebhookconfiguration", {"path": "/webhooks/0/namespaceSelector", "value": {}}),
        ("mutatingwebhookconfiguration", {"path": "/webhooks/0/failurePolicy", "value": "Fail"}),
        ("pod", {"path": "/metadata/labels", "value": {"app": "other"}}),
    ],
)
def test_the_webhooks_account_may_change_its_bundle_and_nothing_else(api, plane, kind, change):
    account = "--as=system:serviceaccount:podberth:podberth-admission"
    running = created(api)["metadata"]["name"]
    api.wait_bound(running, namespace="adopted")
    which = ["pod", running, "--namespace=adopted"] if kind == "pod" else [kind, "podberth-admission"]
    patch = f"--patch={json.dumps([{'op': 'add', **change}])}"
    changed = plane.kubectl("patch", *which, "--type=json", patch, "--dry-run=server", "--output=json")
    attempts = (
        [["delete", *which], ["patch", *which, "--type=json", patch]]
        if kind == "pod"
        else [["replace", "--filename=-"]]
    )
    for words in attempts:
        with pytest.raises(ControlPlaneError, match="this account may"):
            plane.kubectl(*words, account, stdin=changed)


def test_an_upgrade_and_a_roll_back_work_beside_the_enforcer_of_aks(plane, installed):
    release = "aks", CHART, "--namespace=default", "--set=admission.enabled=true,schedulerName=aks"
    helm("install", *release, "--set=admission.namespaceSelector.matchLabels.only=aks", plane=plane)
    path = WEBHOOKS.replace("podberth-admission", "aks-podberth-admission")
    stored = plane.api.get(path)
    expressions = stored["webhooks"][0]["namespaceSelector"]["matchExpressions"]
    for key, value in (("control-plane", "true"), ("kubernetes.azure.com/managedby", "aks")):
        if (added := {"key": key, "operator": "NotIn", "values": [value]}) not in expressions:
            expressions.append(added)
    plane.api.request("PUT", f"{path}?fieldManager=admissionsenforcer", stored)
    helm("upgrade", *release, "--reuse-values", "--set=replicas=3", plane=plane)
    helm("rollback", "aks", "--namespace=default", plane=plane)
    assert plane.api.get(path)["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true"
    helm("uninstall", "aks", "--namespace=default", plane=plane)


def test_the_way_out_lists_what_could_still_make_a_pod_for_the_scheduler(api, plane, run):
    controllers = plane.start_controllers(("deployment", "statefulset"), qps=1000)
    named = pod("t", cpu="1m", scheduler="going")["spec"]
    sets = [
        workload(kind, name, named) for kind, name in (("Deployment", "rolled"), ("StatefulSet", "parted"))
    ]
    sets[0]["spec"]["replicas"] = 0
    sets[1]["spec"]["updateStrategy"] = {"rollingUpdate": {"partition": 1}}
    for item in map(api.create, sets):
        wait_for(
            lambda item=item: api.get(api.path(item))["status"].get("observedGeneration"), "its controller"
        )
        api.patch(item, {"spec": {"template": {"spec": {"schedulerName": None}}}})
        wait_for(
            lambda item=item: api.get(api.path(item))["status"]["observedGeneration"] == 2, "its controller"
        )
    controllers.kill()
    api.delete_pod("parted-0")
    for name, notes in (("named", None), ("adopted", {"podberth.io/adopted": "true"})):
        created(api, "default", notes, scheduler="going", nodeName="a", owner=owned_by("Database", name))
    status, printed, _ = run("prepare-removal", f"--kubeconfig={plane.kubeconfig}", "--scheduler-name=going")
    listed = [line.split()[:2] for line in printed.partition("OBJECT")[2].splitlines()[1:]]
    assert (status, [(kind, name.partition("-")[0]) for kind, name in listed]) == (
        1,
        [("ReplicaSet", "default/rolled"), ("StatefulSet", "default/parted"), ("Database", "default/named")],
    )
    plane.kubectl("delete", "deployment/rolled", "statefulset/parted")
    plane.kubectl("delete", "replicasets", "--selector=app=rolled")


def test_a_bundle_that_was_overwritten_is_restored(api):
    set_client(api, caBundle=None)
    wait_for(lambda: len(trusted(api)) == 2, "both certificates")
    wait_adopting(api)


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"{}", 400), (b"[" * 10**5, 400), (b" " * (2**22 + 1), 413)],
    ids=["empty", "deep", "large"],
)
def test_a_body_that_is_no_review_is_refused(api, installed, body, status):
    context = ssl.create_default_context(
        cadata=base64.b64decode(api.get(WEBHOOKS)["webhooks"][0]["clientConfig"]["caBundle"]).decode()
    )
    pool = urllib3.HTTPSConnectionPool(
        "127.0.0.1", installed.replicas[0].ports[8443], ssl_context=context, server_hostname=HOST
    )
    with pool:
        assert pool.request("POST", "/adopt", body=body).status == status


def test_a_certificate_is_trusted_before_it_is_served_and_dropped_when_it_has_expired(
    plane, installed, tmp_path
):
    for replica in installed.replicas:
        replica.kill()
    now, file, served = [datetime.now(UTC)], tmp_path / "tls.pem", set()
    own = OwnCertificate(Writer(ApiServer(plane.kubeconfig)), "podberth-admission", file, lambda: now[0])
    own.step()
    assert not file.exists()
    for _ in range(60):
        before = trusted(plane.api)
        own.step()
        served.add(current := x509.load_pem_x509_certificate(file.read_bytes()))
        assert current in before
        assert current in trusted(plane.api)
        assert current.not_valid_after_utc > now[0] + LIFETIME / 4
        now[0] += timedelta(hours=3)
    assert len(served) > 5
    assert len(trusted(plane.api)) <= 3


def test_it_needs_one_source_of_certificates(refusal):
    assert "--webhook-configuration" in refusal("admission")


def test_the_way_out_leaves_no_pod_pending_no_job_held_and_no_mark(api, plane, installed, run):
    named, plain = pod("t", cpu="1m")["spec"], pod("t", cpu="1m", scheduler=DEFAULT)["spec"]

    def job(name, spec, labels=None, **more):
        template = {"spec": spec | {"restartPolicy": "Never"}}
        metadata = {"name": name, "labels": labels}
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": metadata,
            "spec": {"template": template, **more},
        }

    held = job("held", plain, {QUEUE: "default"}, suspend=True)
    nightly = {"schedule": "0 0 * * *", "jobTemplate": {key: held[key] for key in ("metadata", "spec")}}
    web, own, cron = map(
        api.create,
        [
            workload("Deployment", "web", named),
            job("own", named),
            held | {"kind": "CronJob", "metadata": {"name": "nightly"}, "spec": nightly},
        ],
    )
    api.create(held)
    api.create(pod("gated", cpu="1m", scheduler=DEFAULT, schedulingGates=[{"name": QUEUE}]))
    api.create(pod("placed", cpu="1m", nodeName="a"))
    large = api.create(pod("large", cpu="999"))
    api.patch(node("a"), {"spec": {"taints": [{"key": REPACKING, "effect": "PreferNoSchedule"}]}})

    helm("upgrade", *RELEASE, "--reuse-values", "--set=mode=off", plane=plane)
    assert not api.serves(WEBHOOKS)
    status, printed, _ = run("prepare-removal", f"--kubeconfig={plane.kubeconfig}")
    listed = [line.split()[:2] for line in printed.partition("OBJECT")[2].splitlines()[1:]]
    assert (status, listed) == (
        1,
        [
            ["Deployment", "default/web"],
            ["CronJob", "default/nightly"],
            ["Job", "default/own"],
            ["Pod", "default/large"],
        ],
    )
    api.patch(web, {"spec": {"template": {"spec": {"schedulerName": None}}}})
    api.delete(own)
    api.delete(cron)
    api.delete(large)
    assert run("prepare-removal", f"--kubeconfig={plane.kubeconfig}")[0] == 0

    installed.scheduler.kill()
    helm("uninstall", "podberth", "--namespace=podberth", plane=plane)
    plane.kubectl("delete", "lease", "podberth", "--namespace=podberth")
    assert plane.kubectl("get", "leases,deployments,services", "--namespace=podberth", "--output=name") == ""
    assert not api.get(api.path(held))["spec"]["suspend"]
    assert api.wait_bound("gated") == "a"
    assert "podberth.io" not in json.dumps(api.get("/api/v1/nodes/a")["spec"])
    assert scheduler_of_a_bound_pod(api) == DEFAULT
