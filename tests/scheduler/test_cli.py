import shutil
import socket
from pathlib import Path

import pytest
import typer
import yaml

from podberth_model.network import folder
from podberth_scheduler import cli
from podberth_scheduler.extender import server
from podberth_scheduler.extender.settings import Mode, Settings
from podberth_scheduler.extender.sync import CacheSync
from tests.scheduler.rig import Rig

URL = "http://127.0.0.1:8888"
DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def kubeconfig(tmp_path, taken_port):
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{taken_port}"}}],
    }
    (path := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    return path


@pytest.fixture
def served(monkeypatch):
    settings = []
    monkeypatch.setattr(server, "serve", settings.append)
    return settings


def test_the_scheduler_config_makes_the_extender_safe_to_lose(run):
    config = yaml.safe_load(run("scheduler-config", "--extender-url", f"{URL}/")[1])
    [extender], [profile] = config["extenders"], config["profiles"]
    assert (extender["urlPrefix"], extender["ignorable"], extender["httpTimeout"]) == (URL, True, "250ms")
    assert profile["schedulerName"] == config["leaderElection"]["resourceName"] == "podberth"
    assert "disabled" not in profile["plugins"]["score"]


def test_in_shadow_mode_the_scheduler_config_keeps_the_stock_weights(run):
    config = yaml.safe_load(run("scheduler-config", "--extender-url", URL, "--mode", "shadow")[1])
    assert config["profiles"] == [{"schedulerName": "podberth"}]


def test_with_podberth_off_the_scheduler_config_is_stock(run):
    config = yaml.safe_load(run("scheduler-config", "--extender-url", URL, "--mode", "off")[1])
    assert config["profiles"] == [{"schedulerName": "podberth"}]
    assert set(config) == {"apiVersion", "kind", "leaderElection", "profiles"}


def test_the_scheduler_config_takes_the_lease_the_rate_and_the_sample(run):
    flags = "--lease-name one --lease-namespace ops --qps 200 --burst 400 --percentage-of-nodes 20"
    config = yaml.safe_load(run("scheduler-config", "--extender-url", URL, *flags.split())[1])
    assert config["leaderElection"] == {
        "leaderElect": True,
        "resourceName": "one",
        "resourceNamespace": "ops",
    }
    assert (config["clientConnection"], config["percentageOfNodesToScore"]) == (
        {"qps": 200, "burst": 400},
        20,
    )


def test_an_https_url_with_no_ca_does_not_make_kube_scheduler_trust_any_server(run):
    config = yaml.safe_load(run("scheduler-config", "--extender-url", "https://localhost:8888")[1])
    assert "enableHTTPS" not in config["extenders"][0]


def test_variables_set_flags_and_a_flag_wins(run, served, monkeypatch):
    for name, value in {
        "MODE": "Shadow",
        "PORT": "1",
        "DECIDE_IN_FILTER": "false",
        "METRICS_PORT": "3",
    }.items():
        monkeypatch.setenv(f"PODBERTH_{name}", value)
    run("serve", "--port", "2")
    assert served == [Settings(mode=Mode.SHADOW, port=2, decide_in_filter=False, metrics_port=3)]


def test_the_variable_that_kubernetes_sets_for_a_service_named_podberth_is_ignored(run, served, monkeypatch):
    monkeypatch.setenv("PODBERTH_PORT", "tcp://127.0.0.1:80")
    run("serve")
    assert served == [Settings()]


def test_every_metric_is_documented():
    rig, page = Rig(), (DOCS / "metrics.md").read_text()
    CacheSync(rig.runtime, rig, rig.cache, Settings())
    names = [family.name for family in rig.metrics.registry.collect() if family.name.startswith("podberth")]
    assert "podberth_hot_nodes" in names
    assert [name for name in names if f"`{name}" not in page] == []


def test_every_flag_is_documented():
    page = (DOCS / "commands.md").read_text()
    options = typer.main.get_command(cli.app).commands["serve"].params
    assert [option.name for option in options if f"`{option.opts[0]}`" not in page] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve --port 70000", "--port"),
        ("serve --mode loud", "--mode"),
        ("serve --host=", "--host"),
        ("serve --usage-interval 0", "--usage-interval"),
        ("serve --usage-max-age nan", "--usage-max-age"),
        ("serve --colour", "--colour"),
        ("scheduler-config", "--extender-url"),
        (f"scheduler-config --extender-url {URL} --lease-name Mine", "'Mine' is not a Kubernetes name"),
        (f"scheduler-config --extender-url {URL} --tls-ca-file ca.crt", "need an https URL"),
        (f"scheduler-config --extender-url {URL} --tls-key-file tls.key", "needed together"),
        ("explain a/b/c", "is not a pod's NAME"),
        ("explain ops/web -n dev", "--namespace says dev"),
        ("explain web --url localhost", "--url"),
        ("scheduler-config --extender-url localhost:8888", "'localhost:8888' is not a URL"),
        ("scheduler-config --extender-url http://localhost:port", "is not a URL"),
    ],
)
def test_a_bad_flag_gets_one_line(refusal, served, arguments, cause):
    assert cause in refusal(*arguments.split())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such kubeconfig file"),
        ("", "cannot load"),
        ("- a list", "cannot load"),
        ("users:\n- token: hunter2: [", "line 2 is not valid YAML"),
    ],
)
def test_a_bad_kubeconfig_gets_one_line_with_no_secret_in_it(refusal, tmp_path, content, cause):
    path = tmp_path / "kubeconfig"
    if content is not None:
        path.write_text(content)
    line = refusal("serve", "--kubeconfig", path)
    assert str(path) in line
    assert cause in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (shutil.rmtree, "not a model folder"),
        (lambda path: (path / folder.MODULE).write_bytes(b"junk"), "corrupt"),
        (lambda path: (path / folder.MANIFEST).write_text('{"format_version": 99}'), "incompatible"),
    ],
)
def test_a_bad_model_folder_gets_one_line(refusal, kubeconfig, tmp_path, spoil, cause):
    spoil(path := shutil.copytree(folder.locate(folder.DEFAULT_MODEL), tmp_path / "model"))
    assert cause in refusal("serve", "--kubeconfig", kubeconfig, "--model", path)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--namespace-selector a=b=c", "'a=b=c' is not a selector"),
        ("--prices absent.csv", "absent.csv"),
        (f"--prices {__file__}", "instance_type"),
        ("--tls-cert-file tls.crt", "needed together"),
        ("--tls-client-ca-file ca.crt", "needs --tls-cert-file"),
        ("--tls-cert-file no.crt --tls-key-file no.key", "no.crt and no.key: No such file"),
        (f"--tls-cert-file {__file__} --tls-key-file {__file__}", "cannot be used for TLS"),
    ],
)
def test_a_bad_selector_price_or_tls_file_gets_one_line(refusal, kubeconfig, flags, cause):
    assert cause in refusal("serve", "--kubeconfig", kubeconfig, *flags.split())


def test_a_port_in_use_gets_one_line(refusal, kubeconfig, taken_port):
    line = refusal("serve", "--kubeconfig", kubeconfig, "--port", taken_port)
    assert f"cannot listen on 127.0.0.1:{taken_port}" in line
