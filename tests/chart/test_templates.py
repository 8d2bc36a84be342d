import base64
import json
import re
import tomllib
from importlib import metadata

import pytest
import yaml
from packaging.requirements import Requirement
from typer.testing import CliRunner

from podberth_scheduler.cli import app
from podberth_sim.controlplane import find_program
from tests.chart.rendering import CHART, CHECKOUT, SCENARIOS, Refused, containers, one, render, run, scenario

VALUES = yaml.safe_load((CHART / "values.yaml").read_text())


@pytest.mark.parametrize(
    ("values", "name", "flags"),
    [
        ("default", "podberth", ""),
        ("shadow", "podberth", "--mode=shadow"),
        ("off", "podberth", "--mode=off"),
        ("repack", "podberth", "--percentage-of-nodes=100"),
        (
            "customised",
            "packer",
            "--scheduler-name=packer --lease-name=packer --qps=200 --burst=400 --percentage-of-nodes=40",
        ),
    ],
)
def test_the_scheduler_configuration_is_what_the_command_prints(values, name, flags):
    # The chart spells out kube-scheduler's default limits. A later flag wins.
    command = "scheduler-config --extender-url=http://127.0.0.1:8888 --lease-namespace=podberth"
    printed = (
        CliRunner().invoke(app, f"{command} --qps=50 --burst=100 {flags}", catch_exceptions=False).stdout
    )
    rendered = one(render(scenario(values)), "ConfigMap", f"{name}-scheduler")["data"]["config.yaml"]
    assert yaml.safe_load(rendered) == yaml.safe_load(printed)


@pytest.mark.parametrize(
    ("version", "tag"),
    [
        ("v1.33.5-eks-113cf36", "v1.33.5"),
        ("v1.34.1-gke.1829001", "v1.34.1"),
        ("v1.32.10+k3s1", "v1.32.10"),
        ("1.31", "v1.31.0"),
        ("v1.30.101", "v1.30.0"),
    ],
)
def test_the_scheduler_image_follows_the_clusters_version(version, tag):
    deployment = one(render(f"--kube-version={version}"), "Deployment")
    assert containers(deployment)["kube-scheduler"]["image"] == f"registry.k8s.io/kube-scheduler:{tag}"


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("replcas=3", "replcas"),
        ("scheduler.image.tga=v1.34.3", "tga"),
        ("extender.resources.request.cpu=1", "request"),
        ("mode=shadwo", "mode"),
        ("mode=true", "mode"),
        ("mode=null", "mode"),
        ("replicas=two", "replicas"),
        ("replicas=0", "replicas"),
        ("scheduler.percentageOfNodesToScore=101", "percentageOfNodesToScore"),
        ("image.repository=example.com/podberth:1", "repository"),
        ("schedulerName=default-scheduler", "two schedulers"),
        ("model.configMap=a,model.volume.hostPath.path=/b", "not both"),
        ("model.path=current", "model.volume"),
        ("extenderOnly.enabled=true", "tlsSecret"),
        ("extenderOnly.enabled=true,extenderOnly.tlsSecret=a,admission.enabled=true", "own scheduler"),
        ("admission.namespaceSelector.team=web", "team"),
        ("probes.startup.timeoutSecond=9", "timeoutSecond"),
        ("prices=type;cost", "instance_type and hourly_price"),
        ("serviceAccount.create=false", "serviceAccount.name"),
        ("alerts.enabled=true", "podMonitor.enabled"),
        ("podMonitor.enabled=true,alerts.enabled=true,alerts.disabled={PodberthSloww}", "PodberthSloww"),
    ],
)
def test_a_mistyped_value_is_refused_by_name(setting, complaint):
    with pytest.raises(Refused, match=complaint):
        render(f"--set={setting}")


def test_the_schema_and_the_docs_cover_every_value():
    def paths(values, schema, prefix=""):
        for key, value in values.items():
            inner = schema["properties"][key]
            yield from paths(value, inner, f"{prefix}{key}.") if "properties" in inner else [prefix + key]

    page = (CHECKOUT / "docs/chart-values.md").read_text()
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert [path for path in paths(VALUES, schema) if f"`{path}`" not in page] == []


@pytest.mark.parametrize("values", SCENARIOS)
def test_serve_accepts_the_extenders_arguments(values, monkeypatch):
    served = []
    monkeypatch.setattr("podberth_scheduler.extender.server.serve", served.append)
    deployments = [item for item in render(scenario(values)) if item["kind"] == "Deployment"]
    extenders = [found["extender"] for found in map(containers, deployments) if "extender" in found]
    for extender in extenders:
        result = CliRunner().invoke(app, extender["args"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert len(served) == (values != "off")


def test_nothing_about_the_extender_holds_up_the_scheduler():
    deployment = one(render(scenario("shadow")), "Deployment")
    spec = deployment["spec"]["template"]["spec"]
    scheduler = spec["containers"][0]
    assert scheduler["name"] == "kube-scheduler"
    assert "initContainers" not in spec
    probes = [value for key, value in scheduler.items() if key.endswith("Probe")]
    assert {probe["httpGet"]["port"] for probe in probes} == {port["name"] for port in scheduler["ports"]}
    (model,) = (volume for volume in spec["volumes"] if volume["name"] == "model")
    assert model["configMap"]["optional"]
    assert one(render(), "PodDisruptionBudget")["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow"


def test_only_health_and_metrics_leave_the_pod():
    items = render()
    assert "--host=127.0.0.1" in containers(one(items, "Deployment"))["extender"]["args"]
    allowed = [
        port["port"] for rule in one(items, "NetworkPolicy")["spec"]["ingress"] for port in rule["ports"]
    ]
    served = [port["port"] for item in items if item["kind"] == "Service" for port in item["spec"]["ports"]]
    assert (allowed, served) == ([9090, 10259], [9090])


def test_an_extender_alone_has_one_replica_and_can_only_read():
    items = render(scenario("extender-only"), "--set=replicas=3")
    spec = one(items, "Deployment")["spec"]
    assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
    assert [item["roleRef"]["name"] for item in items if "roleRef" in item] == ["podberth"]
    assert {verb for rule in one(items, "ClusterRole")["rules"] for verb in rule["verbs"]} == {
        "list",
        "watch",
    }


def test_a_change_of_scheduler_configuration_replaces_the_pods():
    before, after = (one(items, "Deployment") for items in (render(), render("--set=scheduler.qps=60")))
    assert before["spec"]["template"] != after["spec"]["template"]


def test_the_plain_manifests_are_current():
    rendered = run(CHECKOUT / "deploy/render", HELM=find_program("helm"))
    saved = (CHECKOUT / "deploy/podberth.yaml").read_text()
    assert list(yaml.safe_load_all(saved)) == list(yaml.safe_load_all(rendered)), "run `make manifests`"


def test_the_chart_and_the_package_have_one_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    assert chart["version"] == chart["appVersion"] == version


def test_the_dashboards_reach_the_config_map_whole():
    data = one(render(scenario("monitoring")), "ConfigMap", "podberth-dashboards")["data"]
    assert {re.sub("^podberth-", "", name): json.loads(text) for name, text in data.items()} == {
        name: json.loads((CHART / "dashboards" / name).read_text())
        for name in ("health.json", "placement.json")
    }


def test_a_price_file_reaches_the_extender_whole_and_a_new_one_replaces_the_pods(tmp_path):
    templates = []
    for price in (1, 2):
        (path := tmp_path / f"{price}.csv").write_text(
            f'instance_type,hourly_price\n"a: {{{{b}}}}",{price}\n'
        )
        items = render(f"--set-file=prices={path}")
        assert one(items, "ConfigMap", "podberth-prices")["data"] == {"prices.csv": path.read_text()}
        templates.append(one(items, "Deployment")["spec"]["template"])
    assert templates[0] != templates[1]


@pytest.mark.parametrize("name", ["utf16", "aws-offer", "aws-page", "azure", "gcp", "vantage"])
def test_a_price_table_reaches_the_extender_as_it_was_saved(name):
    path = CHECKOUT / f"tests/cases/prices/{name}.csv"
    stored = one(render(f"--set-file=prices={path}"), "ConfigMap", "podberth-prices")
    if name == "utf16":
        assert base64.b64decode(stored["binaryData"]["prices.csv"]) == path.read_bytes()
    else:
        assert stored["data"]["prices.csv"].encode() == path.read_bytes()


def test_the_role_of_a_repackers_dry_run_can_only_read():
    items = render("--set=repack.enabled=true")
    rules = [
        rule for kind in ("ClusterRole", "Role") for rule in one(items, kind, "podberth-repack")["rules"]
    ]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch"}
    assert "--apply" not in containers(one(items, "Deployment", "podberth-repack"))["repack"]["args"]


def test_the_repacker_has_the_extenders_model_and_may_reach_it():
    values = "--set=repack.enabled=true,model.volume.hostPath.path=/models,model.path=current"
    items = render(scenario("monitoring"), values)
    repacker = one(items, "Deployment", "podberth-repack")
    assert "--model=/etc/podberth/model/current" in containers(repacker)["repack"]["args"]
    assert repacker["spec"]["template"]["spec"]["volumes"][1:] == [
        {"name": "model", "hostPath": {"path": "/models"}}
    ]
    assert {"podSelector": repacker["spec"]["selector"]} in one(items, "NetworkPolicy")["spec"]["ingress"][0][
        "from"
    ]


def test_the_values_of_an_older_chart_still_render():
    assert render("--set=repack=null,admission=null,probes=null,prices=null") == render()


def every_pod(*flags):
    everything = "--set=admission.enabled=true,repack.enabled=true,queue.enabled=true,recorder.enabled=true"
    items = render(scenario("dispatch"), everything, *flags)
    pods = [
        item["spec"]["template"]["spec"] for item in items if item["kind"] in ("Deployment", "StatefulSet")
    ]
    assert len(pods) == 6
    return pods


def test_every_podberth_container_has_a_temporary_folder_that_blocks_no_autoscaler():
    for spec in every_pod():
        assert (
            next(each for each in spec["volumes"] if each["name"] == "tmp")["emptyDir"]["medium"] == "Memory"
        )
        assert {"name": "tmp", "mountPath": "/tmp"} in spec["containers"][-1]["volumeMounts"]


def test_liveness_waits_for_a_slow_start_and_every_probe_takes_the_values():
    kinds = {"startup": 31, "liveness": 32, "readiness": 33}
    pods = every_pod(*(f"--set=probes.{kind}.timeoutSeconds={seconds}" for kind, seconds in kinds.items()))
    for container in (each for spec in pods for each in spec["containers"] if each["name"] != "recorder"):
        assert {kind: container[f"{kind}Probe"]["timeoutSeconds"] for kind in kinds} == kinds
        assert (
            container["startupProbe"]["periodSeconds"] * container["startupProbe"]["failureThreshold"] == 600
        )


@pytest.mark.parametrize(
    ("flags", "path"),
    [
        ("--kube-version=1.30.3", "/healthz"),
        ("--kube-version=v1.31.4-eks-1", "/readyz"),
        ("--kube-version=1.31.4 --set=scheduler.image.tag=v1.30.3", "/healthz"),
        ("--kube-version=1.30.3 --set=scheduler.image.tag=v1.34.3", "/readyz"),
    ],
)
def test_the_scheduler_is_ready_by_readyz_where_its_image_has_it(flags, path):
    scheduler = containers(one(render(*flags.split()), "Deployment"))["kube-scheduler"]
    assert scheduler["readinessProbe"]["httpGet"]["path"] == path


def test_a_model_from_a_config_map_has_its_name():
    items = render(
        "--set=model.configMap=mine,repack.enabled=true,queue.enabled=true,queue.modelConfigMap=mine"
    )
    for name in ("podberth", "podberth-repack", "podberth-queue"):
        container = one(items, "Deployment", name)["spec"]["template"]["spec"]["containers"][-1]
        assert "--model=/etc/podberth/model/mine" in container["args"]
        assert "/etc/podberth/model/mine" in [mount["mountPath"] for mount in container["volumeMounts"]]


def test_admission_is_off_by_default_and_takes_only_the_chosen_namespaces():
    def selector(*values):
        items = render(scenario("admission"), *values)
        return one(items, "MutatingWebhookConfiguration", "podberth-admission")["webhooks"][0][
            "namespaceSelector"
        ]

    assert "MutatingWebhookConfiguration" not in {item["kind"] for item in render()}
    assert selector()["matchLabels"] == {"podberth.io/adopt": "true"}
    chosen = selector(
        '--set-json=admission.namespaceSelector={"matchExpressions":[{"key":"a","operator":"Exists"}]}'
    )
    own, *for_aks = selector()["matchExpressions"]
    assert chosen == {"matchExpressions": [own, {"key": "a", "operator": "Exists"}, *for_aks]}


def test_with_cert_manager_the_webhook_cannot_change_its_own_configuration():
    items, name = (
        render(scenario("admission"), "--set=admission.certManager.enabled=true"),
        "podberth-admission",
    )
    assert [rule["resources"] for rule in one(items, "ClusterRole", name)["rules"]] == [["pods"]]
    certificate = one(items, "Certificate", name)["spec"]
    assert one(items, certificate["issuerRef"]["kind"], certificate["issuerRef"]["name"])
    assert certificate["dnsNames"] == [f"{name}.podberth.svc"]
    volumes = one(items, "Deployment", name)["spec"]["template"]["spec"]["volumes"]
    assert {"name": "tls", "secret": {"secretName": certificate["secretName"]}} in volumes


def test_libraries_that_break_podberth_or_whose_internals_it_uses_are_bounded():
    listed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    allowed = {each.name: each.specifier for each in map(Requirement, listed)}
    assert "36.0.0" not in allowed["kubernetes"]
    for name in ("numba", "uvicorn"):
        assert metadata.version(name) in allowed[name]
        assert "99" not in allowed[name]
