"""`podberth record --from-prometheus` and `podberth-sim assess`, on a real Prometheus and API server."""

import json
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from podberth_model.cluster import facts
from podberth_model.recording.reader import segments
from podberth_scheduler.recorder.prometheus import importer
from podberth_sim.controlplane import node, owned_by, pod
from podberth_sim.lab.controlplane.credentials import Credentials
from podberth_sim.lab.controlplane.processes import ProcessGroup
from podberth_sim.placement.policies import Policy
from podberth_sim.replay.example import recording_of
from podberth_sim.replay.opening import history_from, open_history
from podberth_sim.replay.play import figures, play
from podberth_sim.replay.window import Window, episode_of
from podberth_sim.seeds import Purpose, generator
from podberth_sim.workloads.usage import service_workload
from tests.e2e.backfill import backfill, scrapes_of, serve
from tests.scheduler.command import refusal, run
from tests.scheduler.recorder.tape import budget
from tests.sim.assess.snapshots import assess, priced, two_apps

__all__ = ["refusal", "run"]

PASSWORD, BCRYPTED = "sesame-pass", "$2b$04$Vr7ocVeU/n0DBO0jsWDeF.6ZeaXeSYQ5cranqVCXUfdVKyKmsrk4G"
HOURS, GAP = 8, range(20, 50)  # The gap is in minutes.
POD = 'namespace="apps",pod="infer",uid="1"'
# A pod with all that adds to its requests. Its scraper does not honour the labels of kube-state-metrics.
INTRICATE = [
    ("kube_node_status_allocatable", 'node="gpu",resource="cpu"', 7.91),
    ("kube_node_status_allocatable", 'node="gpu",resource="memory"', 3e10),
    ("kube_node_status_allocatable", 'node="gpu",resource="pods"', 58),
    ("kube_node_status_allocatable", 'node="gpu",resource="nvidia_com_gpu"', 4),
    ("kube_node_labels", 'node="gpu",label_eks_amazonaws_com_capacity_type="SPOT"', 1),
    ("kube_node_spec_taint", 'node="gpu",key="gpu",effect="NoSchedule"', 1),
    ("kube_pod_info", f'{POD},node="gpu"', 1),
    ("kube_pod_owner", f'{POD},owner_kind="Job",owner_name="infer",owner_is_controller="true"', 1),
    ("kube_pod_tolerations", f'{POD},key="gpu",operator="Exists"', 1),
    ("kube_pod_container_resource_requests", f'{POD},container="a",resource="cpu"', 0.1),
    ("kube_pod_container_resource_requests", f'{POD},container="b",resource="cpu"', 0.2),
    ("kube_pod_container_resource_requests", f'{POD},container="b",resource="nvidia_com_gpu"', 2),
    ("kube_pod_init_container_resource_requests", f'{POD},container="load",resource="memory"', 1e9),
    ("kube_pod_init_container_resource_requests", f'{POD},container="proxy",resource="cpu"', 0.05),
    ("kube_pod_init_container_info", f'{POD},container="proxy",restart_policy="Always"', 1),
    ("kube_pod_overhead_cpu_cores", POD, 0.25),
]


def samples_of(lines):
    for minute, (moment, series) in enumerate(scrapes_of(lines, 60)):
        for metric, labels, value in series:
            for scraper in "ab" if 100 <= minute < 200 else "a":
                yield metric, f'{labels},cluster="prod",replica="{scraper}"', value, moment + (scraper == "b")
        for metric, labels, value in INTRICATE if minute < 70 and minute not in GAP else ():
            clashing = labels.replace("namespace=", 'namespace="monitoring",exported_namespace=')
            yield metric, f'{clashing},cluster="other"', value, moment


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder, workload = (
        tmp_path_factory.mktemp("prometheus"),
        service_workload(generator(Purpose.EVALUATION, 3), 4),
    )
    lines = list(recording_of(workload._replace(ticks=workload.unscored_ticks + 12 * HOURS)))
    shift = time.time() // 300 * 300 - 3600 * (HOURS + 1) - lines[0].time
    lines = [replace(line, time=line.time + shift) for line in lines]
    for line in lines:
        if isinstance(line, facts.Usage):  # So that some nodes run hot.
            line.pod_cpu[:], line.node_cpu[:] = (
                [2 * use for use in cpu] for cpu in (line.pod_cpu, line.node_cpu)
            )
    backfill(folder, samples_of(lines))
    keys = Credentials(folder)
    tls = {"cert_file": str(keys.certificate), "key_file": str(keys.key)}
    (folder / "web.json").write_text(
        json.dumps({"tls_server_config": tls, "basic_auth_users": {"me": BCRYPTED}})
    )
    (folder / "password").write_text(f"\ufeff{PASSWORD}\r\n")
    with closing(ProcessGroup()) as group:
        address = serve(
            group, folder, f"--web.config.file={folder}/web.json", "--web.route-prefix=/metrics/prom"
        )
        trust = f"--prometheus-ca-file={keys.certificate}"
        url, user = (
            f"https://{address}/metrics/prom/",
            ["--prometheus-user=me", f"--prometheus-password-file={folder}/password"],
        )
        yield SimpleNamespace(
            lines=lines, url=url, trust=trust, user=user, flags=[f"--from-prometheus={url}", trust, *user]
        )


def played(history):
    episode = episode_of(history, Window(end=history.seconds))
    return figures(play(episode, Policy()), history.mean_price)


def test_an_import_that_was_broken_off_goes_on_and_agrees_with_a_direct_recording(
    stored, run, tmp_path, monkeypatch
):
    monkeypatch.setattr(importer, "CHUNK_SECONDS", 2 * 3600)
    command = ["record", *stored.flags, "--prometheus-selector=cluster=prod", f"--out={tmp_path}"]
    status, _, progress = run(*command)
    assert (status, progress.count("Reading Prometheus")) == (0, 4)
    *_, third, fourth = segments(tmp_path).values()
    fourth.unlink()
    third.write_bytes(third.read_bytes()[:-2000])
    assert [run(*command)[2].count("Reading Prometheus") for _ in range(2)] == [2, 0]
    history = open_history(tmp_path)
    imported, direct = played(history), played(history_from("direct", stored.lines))
    for metric in ("node_hours", "cost"):
        assert imported[metric] == pytest.approx(direct[metric], rel=0.02)
    assert direct["hot_pod_time_pct"] > 1
    assert imported["hot_pod_time_pct"] == pytest.approx(direct["hot_pod_time_pct"], abs=0.5)
    assert len(history.pods) == len({record.uid for record in history.pod_records})
    assert not len(history.gaps)
    assert all(words in " ".join(history.warnings) for words in ("nothing from before", "give --kubeconfig"))


def test_a_pod_and_its_node_come_whole_across_a_gap_and_missing_series_are_named(stored, run, tmp_path):
    assert (
        run("record", *stored.flags, '--prometheus-selector={cluster="other"}', f"--out={tmp_path}")[0] == 0
    )
    history = open_history(tmp_path)
    (machine,), (item,) = history.node_records, history.pod_records
    assert (machine.room, machine.capacity_type) == (
        facts.Room(7910, 3 * 10**10, 4, other={"nvidia.com/gpu": 4}),
        "spot",
    )
    assert (item.name, item.owner, item.requests) == (
        "apps/infer",
        "apps/Job/infer",
        facts.Room(600, 10**9, 2, other={"nvidia.com/gpu": 2}),
    )
    assert (history.pinned, history.gaps.tolist()) == ({}, [[60 * (GAP.start - 1), 60 * GAP.stop]])
    assert "no container_cpu_usage_seconds_total, so there is no usage" in " ".join(history.warnings)


def test_what_cannot_be_imported_is_refused_and_no_password_is_shown(stored, refusal, tmp_path):
    with_secret, trust = stored.url.replace("//", "//me:wrong-secret@"), stored.trust
    for flags, cause in (
        ([*stored.flags, "--prometheus-selector=cluster=none"], "has no kube_node_status_allocatable"),
        (stored.flags, "several clusters (other, prod)"),
        ([*stored.flags, "--prometheus-selector=a=1} or up{"], "write it as"),
        ([f"--from-prometheus={with_secret}", trust], "status 401"),
        ([f"--from-prometheus={stored.url}x", trust, *stored.user], "check the path"),
        ([*stored.flags, "--since=soon"], "--since soon"),
        ([*stored.flags, "--for=1h"], "--for does not apply"),
    ):
        line = refusal("record", *flags, f"--out={tmp_path}")
        assert cause in line
        assert "secret" not in line
    assert not segments(tmp_path)


def test_with_a_kubeconfig_constraints_come_from_the_live_objects(stored, plane, api, tmp_path, monkeypatch):
    app = next(line for line in reversed(stored.lines) if isinstance(line, facts.Pod)).owner.rpartition("/")[
        2
    ]
    api.create(node("node-000", labels={"eks.amazonaws.com/nodegroup": "live"}))
    fields = {"labels": {"pod-template-hash": "2"}, "volumes": [{"name": "v", "emptyDir": {}}]}
    item = pod("now", owner=owned_by("ReplicaSet", f"{app}-2"), **fields)
    item["spec"]["containers"][0]["env"] = [{"name": "A", "value": "hunter2"}]
    api.create(item)
    url = stored.url.replace("//", f"//me:{PASSWORD}@")
    flags = [f"--prometheus={url}", stored.trust, "--since=3h", f"--kubeconfig={plane.kubeconfig}"]
    monkeypatch.setattr(sys, "argv", ["podberth-sim", "assess", *flags])
    printed = assess(*flags, "--json", f"--report={tmp_path / 'page.html'}")
    found, page = json.loads(printed), (tmp_path / "page.html").read_text()
    assert (f"default/ReplicaSet/{app}", "A pod has local storage in the emptyDir v") in [
        (each["owner"], each["what"].partition(",")[0]) for each in found["obstacles"]
    ]
    assert any(pool["pool"].startswith("live") for pool in found["pools"])
    assert "Cost over time, measured" in page
    assert all(secret not in printed + page for secret in (PASSWORD, "hunter2", "give --kubeconfig"))


def test_a_live_cluster_is_assessed_with_its_usage_and_its_budgets(plane, api, metrics):
    for number in range(4):
        api.create(priced(f"n{number}", 1))
        metrics.set_node(f"n{number}", cpu=7 if number == 1 else 0.1, memory="1Gi")
    for item in two_apps():
        api.create(item)
        metrics.set_pod(
            item["metadata"]["name"], cpu=7 if item["spec"]["nodeName"] == "n1" else 0.1, memory="1Gi"
        )
    api.create(budget("strict", {"app": "app1"}, 0))
    found = json.loads(assess(f"--kubeconfig={plane.kubeconfig}", "--json"))
    today, repacked = (found["bills"][name] for name in ("today", "podberth+repack"))
    # The budget keeps two nodes. One of those is hot, and the other workload stays on two.
    assert (today["cost"], today["hot_nodes"], repacked["cost"]) == (4, 1, 3)
    assert {each["owner"] for each in found["obstacles"] if each["kind"] == "budget"} == {
        "default/ReplicaSet/app1"
    }
