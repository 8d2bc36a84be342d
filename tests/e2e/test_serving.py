"""An extender on its own, as for somebody else's kube-scheduler: TLS, a canary and a changing model."""

import json
import shutil
from types import SimpleNamespace

import pytest

from podberth_model.network import folder
from podberth_sim.controlplane import Extender, free_port, node, pod, wait_for
from podberth_sim.lab.controlplane.api import answers
from podberth_sim.lab.controlplane.credentials import Credentials
from tests.scheduler.command import refusal, run
from tests.scheduler.rig import namespace, opted_out, write_model

__all__ = ["refusal", "run"]


@pytest.fixture(scope="module")
def served(plane, tmp_path_factory):
    server, client = (Credentials(tmp_path_factory.mktemp(name)) for name in ("server", "client"))
    write_model(model := tmp_path_factory.mktemp("model"), 1)
    trusted = shutil.copy(client.certificate, tmp_path_factory.mktemp("trusted"))
    status = f"http://127.0.0.1:{(port := free_port())}"
    extender = plane.start_extender(
        *(f"--metrics-port={port}", f"--model={model}", "--reload-interval=0.1"),
        *(f"--tls-cert-file={server.certificate}", f"--tls-key-file={server.key}"),
        *(f"--tls-client-ca-file={trusted}", "--namespace-selector=canary"),
        wait=False,
    )
    wait_for(lambda: answers(f"{status}/readyz"), "the extender", timeout=300)
    url = extender.url.replace("http:", "https:")

    def flags(who=client):
        mine = [f"--tls-cert-file={who.certificate}", f"--tls-key-file={who.key}"] if who else []
        return [f"--tls-ca-file={server.certificate}", *mine]

    return SimpleNamespace(
        url=url, flags=flags, status=Extender(status, extender.process), model=model, trusted=trusted
    )


def test_over_tls_it_acts_in_the_canary_shadows_the_rest_and_leaves_an_opted_out_pod(plane, api, served, run):
    config = plane.podberth_config(served.url, *served.flags())
    config["extenders"][0]["httpTimeout"] = "60s"
    for item in (namespace("canary", {"canary": ""}), node("a"), node("b", cpu=16)):
        api.create(item)
    wait_for(lambda: served.status.metric("podberth_nodes") == 2, "the nodes")
    scheduler = plane.start_scheduler(config)
    found = []
    for item in (pod("p"), pod("p", namespace="canary"), opted_out(pod("q", namespace="canary"))):
        name, home = item["metadata"]["name"], item["metadata"]["namespace"]
        api.create(item)
        api.wait_bound(name, namespace=home)
        told = json.loads(run("explain", f"{home}/{name}", "--json", "--url", served.url, *served.flags())[1])
        found.append((told["outcome"], told["shadow"]))
    scheduler.kill()
    assert found == [("network", True), ("network", False), ("opted_out", True)]
    assert not answers(f"{served.status.url}/decisions/canary/p")


def test_a_new_model_serves_with_no_restart_and_a_bad_one_does_not(served):
    digest = write_model(served.model, 0.5)
    wait_for(lambda: served.status.metric("podberth_model_info", digest=digest), "the new model")
    (served.model / folder.MODULE).write_bytes(b"junk")
    wait_for(lambda: served.status.metric("podberth_model_refused"), "the refusal")
    assert served.status.metric("podberth_model_info", digest=digest) == 1
    assert answers(f"{served.status.url}/readyz")


def test_only_clients_of_the_ca_get_in_and_a_changed_ca_applies_with_no_restart(
    served, run, refusal, tmp_path
):
    def explain(*who):
        return "explain", "nobody", "--url", served.url, *served.flags(*who)

    stranger = Credentials(tmp_path)
    assert run(*explain())[0] == 1
    assert "no answer from" in refusal(*explain(None))
    assert "no answer from" in refusal(*explain(stranger))
    shutil.copy(stranger.certificate, served.trusted)
    wait_for(lambda: run(*explain(stranger))[0] == 1, "the new CA")
    assert "no answer from" in refusal(*explain())


def test_a_bad_row_of_the_price_file_stops_no_server(plane, tmp_path):
    (path := tmp_path / "prices.csv").write_text("instance_type,hourly_price\na,1\nb,N/A\n")
    extender = plane.start_extender(f"--prices={path}")
    assert extender.metric("podberth_bad_price_rows") == 1
    extender.process.kill()
