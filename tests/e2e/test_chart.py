"""The chart, installed by real Helm on the real API server, with its containers run as processes."""

import itertools
import json
import re
import sys
from contextlib import closing, suppress

import pytest
import urllib3

from podberth_model.network.folder import locate
from podberth_sim.controlplane import ControlPlaneError, find_program, node, pod, wait_for
from podberth_sim.lab.controlplane.credentials import Credentials
from podberth_sim.lab.controlplane.processes import ProcessGroup
from tests.chart.rendering import (
    CHART,
    CHECKOUT,
    SCENARIOS,
    Refused,
    helm,
    one,
    render,
    run,
    scenario,
    template,
)
from tests.e2e.prometheus import Prometheus
from tests.e2e.replicas import Replica
from tests.model.builders import load_placement

pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")

NODES = ("a", "b", "c")
_numbers = itertools.count()


def restricted_namespace(api, name):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})


def operator_resource(kind):
    """Stands in for one of the Prometheus Operator's definitions. A real Prometheus checks the contents."""
    plural, anything = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": anything}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def place(api, **fields):
    name = f"pod-{next(_numbers)}"
    api.create(pod(name, cpu="10m", memory="8Mi", **fields))
    return api.wait_bound(name)


def place_with_the_network(api, replica, **fields):
    """On a loaded machine one call may pass the chart's timeout, so this goes on until a choice is bound."""
    before = replica.metric("podberth_choices_total", result="agreed")
    wait_for(
        lambda: place(api, **fields) and replica.metric("podberth_choices_total", result="agreed") > before,
        "a pod to be bound where Podberth chose",
    )
    assert replica.metric("podberth_decisions_total", outcome="network") > 0


def validate(plane, manifests):
    flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--namespace=strict"]
    return plane.kubectl("create", *flags, "--filename=-", stdin=manifests)


def smoke(plane, *flags):
    script = [sys.executable, CHECKOUT / "deploy/smoke.py", f"--kubeconfig={plane.kubeconfig}", "--api-only"]
    return run(*script, *flags, PATH=find_program("kubectl").parent, KUBECACHEDIR=plane.folder / "cache")


@pytest.fixture(scope="module")
def cluster(plane, metrics_api):
    for kind in ("PodMonitor", "PrometheusRule"):
        plane.api.create(operator_resource(kind))
    plane.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all", "--timeout=2m")
    for name in ("podberth", "strict", "alone", "stock"):
        restricted_namespace(plane.api, name)
    for name in NODES:
        plane.api.create(node(name))
        metrics_api.set_node(name, cpu=0.5, memory="2Gi")
    return plane


@pytest.fixture
def group():
    with closing(ProcessGroup()) as processes:
        yield processes


@pytest.fixture(scope="module")
def replicas(cluster):
    cluster.kubectl("-n", "podberth", "create", "configmap", "model", f"--from-file={locate('pack')}")
    values = [scenario("monitoring"), "--set=model.configMap=model"]
    notes = helm("install", "podberth", CHART, "--namespace=podberth", *values, plane=cluster)
    assert "schedulerName: podberth" in notes
    count = cluster.api.get("/apis/apps/v1/namespaces/podberth/deployments/podberth")["spec"]["replicas"]
    with closing(ProcessGroup()) as processes:
        # One after the other, so that the second finds the kernels compiled.
        yield [
            Replica(cluster, processes, namespace="podberth", deployment="podberth").wait_ready()
            for _ in range(count)
        ]


@pytest.fixture
def pair(replicas):
    """The leader and the standby, both ready."""
    for replica in replicas:
        for process in replica.processes.values():
            process.start()
    leader = wait_for(lambda: next(filter(Replica.leads, replicas), None), "a leader")
    (standby,) = (replica for replica in replicas if replica is not leader)
    return leader, standby


@pytest.mark.parametrize("values", SCENARIOS)
def test_every_scenario_is_valid_in_a_restricted_namespace(cluster, values):
    # kubectl takes objects of one namespace, and the dispatcher has a Role in each that it serves.
    manifests = template(
        scenario(values), "--set=dispatch.namespaces={strict}", release="check", namespace="strict"
    )
    assert "deployment.apps/" in validate(cluster, manifests)


def test_that_validation_refuses_an_unrestricted_pod_and_an_unknown_field(cluster):
    for setting, complaint in [("runAsUser=0", "PodSecurity"), ("runAsUsr=1", "unknown field")]:
        flags = [f"--set=podSecurityContext.{setting}", "--skip-tests"]
        with pytest.raises(ControlPlaneError, match=complaint):
            validate(cluster, template(*flags, release="check", namespace="strict"))


def test_the_examples_are_valid_in_a_restricted_namespace(cluster):
    examples = [path.read_text() for path in CHECKOUT.glob("deploy/examples/*.yaml")]
    assert validate(cluster, "\n---\n".join(examples)).count("created") >= len(examples) > 0


def test_the_leader_binds_pods_and_every_probe_passes(cluster, pair):
    leader, standby = pair
    place_with_the_network(cluster.api, leader)
    assert leader.metric("podberth_model_info", digest=load_placement("pack").digest) == 1
    assert not standby.leads()
    for replica in pair:
        wait_for(lambda replica=replica: replica.metric("podberth_usage_available"), "usage")
        for name, container in replica.containers.items():
            assert all(replica.passes(name, key) for key in container if key.endswith("Probe"))


def test_helm_tests_command_passes_only_on_a_ready_extender(pair):
    program, *arguments, url = one(render(), "Pod", "podberth-test")["spec"]["containers"][0]["command"]
    assert (program, url) == ("python", "http://podberth-metrics:9090/readyz")
    address = pair[0].port("metrics")[1]
    run(sys.executable, *arguments, f"http://{address}/readyz")
    with pytest.raises(Refused):
        run(sys.executable, *arguments, f"http://{address}/filter")


def test_the_smoke_test_passes_only_where_podberth_runs(cluster, pair):
    controllers = cluster.start_controllers(["deployment", "replicaset", "job"])
    try:
        assert "binds the 7 example pods ... yes" in smoke(cluster)
    finally:
        controllers.kill()
    with pytest.raises(Refused, match="a leader renews"):
        smoke(cluster, "--scheduler-name=absent", "--timeout=0")


def test_prometheus_has_data_for_every_dashboard_query_and_alert(cluster, pair, group):
    monitor, rules = (
        cluster.api.get(f"/apis/monitoring.coreos.com/v1/namespaces/podberth/{plural}/podberth")
        for plural in ("podmonitors", "prometheusrules")
    )
    prometheus = Prometheus(group, monitor=monitor, rules=rules, replicas=pair)
    dashboards = [json.loads(path.read_text()) for path in CHART.glob("dashboards/*.json")]
    queries = {
        target["expr"] for item in dashboards for panel in item["panels"] for target in panel["targets"]
    }
    variables = [variable["query"] for item in dashboards for variable in item["templating"]["list"]]
    queries |= {
        f'{found[1]} and on ({found[2]}) up{{{found[2]}!=""}}'
        for found in (re.fullmatch(r"label_values\((.*), (\w+)\)", variable) for variable in variables)
        if found
    }
    # promtool's series are made up, so only this shows that an alert names real ones.
    for rule in rules["spec"]["groups"][0]["rules"]:
        queries |= set(re.findall(r"\w+\{[^}]*\}", rule["expr"]))
    grafana = {"$namespace": "podberth", "$job": "podberth", "$__rate_interval": "5m", "$__range": "1h"}
    grafana["$earlier_rate"] = "1.5"
    empty = {re.sub(r"\$\w+", lambda name: grafana[name[0]], query) for query in queries}
    assert len(empty) > 30

    def all_answered():
        place(cluster.api)
        empty.difference_update([query for query in empty if prometheus.values(query)])
        return not empty

    wait_for(lambda: sum(prometheus.values("up")) == 4, "all four containers to be scraped")
    with suppress(ControlPlaneError):
        wait_for(all_answered, "data", timeout=60)
    assert empty == set()
    for alert in ("PodberthNoLeader", "PodberthExtenderDown", "PodberthCacheNotSynced"):
        (expression,) = (
            rule["expr"] for rule in rules["spec"]["groups"][0]["rules"] if rule["alert"] == alert
        )
        wait_for(lambda expression=expression: not prometheus.values(expression), f"{alert} to be quiet")


def test_when_the_leader_is_killed_the_standby_takes_over_and_outlives_its_extender(cluster, pair):
    leader, standby = pair
    leader.kill()
    place_with_the_network(cluster.api, standby)
    assert standby.leads()

    extender = standby.processes["extender"]
    for fault in (extender.freeze, extender.kill):
        fault()
        assert place(cluster.api) in NODES
        assert standby.passes("kube-scheduler", "livenessProbe")
    assert not standby.passes("extender", "readinessProbe")


def test_no_log_says_forbidden(replicas):
    for replica in replicas:
        for process in replica.processes.values():
            assert process.log()
            assert not re.search("forbidden|unauthorized", process.log(), re.IGNORECASE), process.log()


def test_one_value_goes_back_to_stock_placement_and_uninstalling_leaves_only_the_lease(cluster, group):
    release = ["stock", CHART, "--namespace=stock"]
    helm("install", *release, "--set=schedulerName=stock", plane=cluster)
    helm("upgrade", *release, "--reuse-values", "--set=mode=off", plane=cluster)
    replica = Replica(cluster, group, namespace="stock", deployment="stock-podberth").wait_ready()
    assert list(replica.processes) == ["kube-scheduler"]
    assert place(cluster.api, scheduler="stock") in NODES

    replica.kill()
    helm("uninstall", "stock", "--namespace=stock", plane=cluster)
    kinds = ",".join({item["kind"] for item in render()} - {"Pod"} | {"Lease"})
    left = cluster.kubectl("get", kinds, "--namespace=stock", "--output=name").split()
    assert [name for name in left if "stock" in name] == ["lease.coordination.k8s.io/stock"]


def test_an_extender_alone_serves_only_a_scheduler_with_a_client_certificate(cluster, group, tmp_path):
    tls = Credentials(tmp_path)  # Self-signed, so it is its own CA.
    files = {"tls.crt": tls.certificate, "tls.key": tls.key, "ca.crt": tls.certificate}
    sources = [f"--from-file={name}={path}" for name, path in files.items()]
    cluster.kubectl("-n", "alone", "create", "secret", "generic", "podberth-tls", *sources)
    helm("install", "alone", CHART, "--namespace=alone", scenario("extender-only"), plane=cluster)
    replica = Replica(cluster, group, namespace="alone", deployment="alone-podberth").wait_ready()

    url = f"https://{replica.port('webhooks')[1]}"
    flags = [
        f"--tls-ca-file={tls.certificate}",
        f"--tls-cert-file={tls.certificate}",
        f"--tls-key-file={tls.key}",
    ]
    scheduler = cluster.start_scheduler(cluster.podberth_config(url, "--scheduler-name=own", *flags))
    place_with_the_network(cluster.api, replica, scheduler="own")
    scheduler.kill()
    with pytest.raises(urllib3.exceptions.HTTPError):
        urllib3.PoolManager(ca_certs=tls.certificate, retries=False).request("GET", f"{url}/healthz")
    assert "forbidden" not in replica.processes["extender"].log().lower()
