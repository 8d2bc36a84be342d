"""The whole path on the real control plane: record, replay, train, and serve the new model."""

import json
import random
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from podberth_model.cluster import facts
from podberth_model.commands import PODBERTH
from podberth_model.network import folder
from podberth_model.recording import records
from podberth_model.recording.reader import read_segment, segments
from podberth_sim.controlplane import most_allocated_config, node, owned_by, pod, wait_for
from podberth_sim.lab.controlplane.processes import clean_environment
from podberth_sim.placement.policies import Policy, parse_policy
from podberth_sim.placement.world import Total
from podberth_sim.replay.opening import history_from, open_history
from podberth_sim.replay.play import figures, play
from podberth_sim.replay.window import Window, episode_of
from tests.chart.rendering import CHART, containers, helm, one, render
from tests.e2e.live import Live
from tests.model.builders import load_placement
from tests.scheduler.command import refusal, run
from tests.scheduler.recorder.tape import ZONE, apart_from

__all__ = ["refusal", "run"]

# kube-scheduler breaks ties at random. At this size that moves the mean by about half a percent.
NODES, STEPS, RUNNING = 75, 400, 150
TAINT = {"key": "gpu", "effect": "NoSchedule"}


class Recorder:
    def __init__(self, kubeconfig, out, *flags):
        self.out, command = out, [*PODBERTH, "record", f"--kubeconfig={kubeconfig}", f"--out={out}", *flags]
        before = len(segments(out))
        self.process = subprocess.Popen(command, env=clean_environment())
        self.started = lambda: self.count(records.Synced) > before

    def __enter__(self):
        try:
            wait_for(self.started, "the recorder to start")
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def lines(self):
        return [line for path in segments(self.out).values() for line in read_segment(path, lambda _: None)]

    def count(self, kind):
        return sum(isinstance(line, kind) for line in self.lines())

    def bound(self):
        """Count the pods that have a node. One that is first seen on its node has no line for its binding."""
        return len(
            {
                line.number
                for line in self.lines()
                if isinstance(line, facts.Pod | records.Bound) and line.node
            }
        )


def simulator(*arguments):
    command = [sys.executable, "-m", "podberth_sim", *map(str, arguments), "--workers=1"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def draw_pod(rng, name):
    kind = rng.choices(["plain", "zonal", "shy", "gpu"], [14, 2, 1, 1])[0]
    fields = {
        "zonal": {"nodeSelector": {ZONE: "z1"}},
        "shy": {"labels": {"app": "shy"}, "affinity": apart_from({"app": "shy"})},
        "gpu": {"gpus": 1, "tolerations": [TAINT]},
    }.get(kind, {})
    cpu, memory = rng.choice([0.5, 1, 1.5, 2, 3]), f"{rng.choice([1, 2, 4, 8])}Gi"
    return pod(
        name, cpu=cpu, memory=memory, scheduler="most-allocated", owner=owned_by("Job", kind), **fields
    )


def in_use(placed):
    return len(set(placed.values()))


@pytest.fixture(scope="module")
def churned(plane, metrics_api, tmp_path_factory):
    """Pods come and go under the real MostAllocated. `live` is its nodes in use after each step."""
    api, rng, out = plane.api, random.Random(0), tmp_path_factory.mktemp("recording")
    for number in range(NODES):
        name, special = f"n{number}", {"gpus": 4, "taints": [TAINT]} if number < 6 else {}
        api.create(node(name, zone="z1" if number % 3 else "z0", **special))
        api.create(pod(f"agent-{name}", nodeName=name, owner=owned_by("DaemonSet", "agent")))
        metrics_api.set_node(name, cpu=1, memory="1Gi")
    scheduler = plane.start_scheduler(most_allocated_config(), qps=1000)
    placed, live, ended = {}, [], 0
    with Recorder(plane.kubeconfig, out, "--usage-interval=0.5") as recorder:
        for step in range(STEPS):
            if len(placed) > RUNNING and rng.random() < len(placed) / RUNNING / 2:
                name = rng.choice(sorted(placed))
                api.delete_pod(name) if step % 2 else api.set_phase(name, "Succeeded")
                del placed[name]
                ended += 1
            else:
                api.create(draw_pod(rng, name := f"p{step}"))
                placed[name] = api.wait_bound(name)
                metrics_api.set_pod(name, cpu=0.5, memory="1Gi")
            live.append(in_use(placed))
        bound = NODES + STEPS - ended
        wait_for(lambda: (recorder.count(records.Ended), recorder.bound()) == (ended, bound), "all")
    snapshot = out.parent / "snapshot.yaml"
    snapshot.write_text(plane.kubectl("get", "nodes,pods", "-A", "-o", "yaml"))
    scheduler.kill()
    api.clear()
    metrics_api.clear()
    return SimpleNamespace(out=out, recorder=recorder, live=live, snapshot=snapshot)


def by_step(lines):
    """Give each step one minute, so that a mean over time is the mean over steps, however fast each ran."""
    start, step, following, known = lines[0].time, 0, False, set()
    yield replace(lines[0], pulse=60)
    for line in lines[1:]:
        if isinstance(line, facts.Pod) and line.uid not in known:
            known.add(line.uid)
            step += following
        step += isinstance(line, records.Ended)
        following |= isinstance(line, records.Synced)
        if not isinstance(line, facts.Usage):
            yield replace(line, time=start + 60 * step)
    yield records.Pulse(start + 60 * (step + 1))


def test_recorded_is_exact_and_most_allocated_is_within_3_percent_of_the_real_one(churned):
    history = history_from("live", by_step(churned.recorder.lines()), schedulers=["most-allocated"])
    episode = episode_of(history, Window(scored_from=60, end=history.seconds))
    minutes = play(episode, Policy()).total[Total.IN_USE] / 60
    assert minutes == pytest.approx(sum(churned.live), abs=1e-3)
    runs = [play(episode, parse_policy("most-allocated"), seed=seed) for seed in range(20)]
    replayed = np.mean([figures(each, None)["nodes_in_use"] for each in runs])
    print(f"nodes in use: live {np.mean(churned.live):.3f}, replayed {replayed:.3f}")
    assert replayed == pytest.approx(np.mean(churned.live), rel=0.03)


def test_a_snapshot_from_kubectl_gives_the_clusters_own_nodes_in_use(churned):
    history = open_history(churned.snapshot)
    episode = episode_of(history, Window(end=history.seconds, afresh=True))
    assert figures(play(episode, Policy()), None)["nodes_in_use"] == churned.live[-1]


def test_the_recording_replays_and_trains_and_a_running_extender_takes_the_model(
    plane, api, churned, tmp_path
):
    assert churned.recorder.process.returncode == 0
    report = json.loads(simulator("evaluate", "replay", "--trace", churned.out, "--json"))
    assert report["results"][0]["policy"] == "recorded"
    assert report["recording"]["warnings"] == []
    assert report["recording"]["usage_coverage_pct"] > 50

    shipped, served = load_placement(), tmp_path / "model"
    folder.save_model(served, shipped.weights, shipped.manifest)
    live = Live(plane, f"--model={served}", "--reload-interval=0.1")
    flags = ["--steps=3", "--validation-episodes=4", f"--out={served}"]
    assert "NOT fit to ship: too little data" in simulator("train", "replay", "--trace", churned.out, *flags)
    trained = load_placement(served)
    assert trained.manifest.evaluation["fit_to_ship"] is False
    wait_for(lambda: live.metric("model_reloads_total", result="loaded"), "the reload")
    assert live.metric("model_info", digest=trained.digest) == 1
    live.given(node("a"), node("b", cpu=16))
    assert set(live.burst([pod(f"new-{number}") for number in range(5)])) <= {"a", "b"}
    assert live.metric("decisions_total", outcome="network") == 5
    live.scheduler.kill()
    live.extender.process.kill()


def test_with_the_charts_role_a_killed_recorder_resumes_in_its_folder(plane, api, tmp_path, refusal):
    flags = ["--set=recorder.enabled=true,recorder.anonymize=true", "--show-only=templates/recorder.yaml"]
    plane.kubectl(
        "apply", "-f", "-", stdin=helm("template", "podberth", CHART, "--namespace=default", *flags)
    )
    _, _, *arguments = containers(one(render(*flags), "StatefulSet", "podberth-recorder"))["recorder"]["args"]
    kubeconfig = plane.kubeconfig_for(api.token("podberth-recorder"))
    api.create(node("private"))
    with Recorder(kubeconfig, tmp_path, *arguments) as recorder:
        for name in ("stays", "goes"):
            api.create(pod(name, nodeName="private"))
        wait_for(lambda: recorder.bound() == 2, "the pods to be on disk")
        recorder.process.kill()
    api.delete_pod("goes")
    api.create(pod("new"))
    assert "with --anonymize" in refusal("record", f"--kubeconfig={kubeconfig}", f"--out={tmp_path}")
    with Recorder(kubeconfig, tmp_path, *arguments, "--for=0.2s") as recorder:
        assert recorder.process.wait() == 0
    history = open_history(tmp_path)
    assert np.isfinite(history.lifecycles["end"]).tolist() == [False, True, False]
    assert len(history.node_names) == 1
    assert "private" not in repr(recorder.lines())
    assert ["cut off" in warning for warning in history.warnings] == [True]


def test_a_folder_keeps_its_size_limit_until_another_is_given(plane, tmp_path):
    for flags in (["--max-size=3Gi"], [], ["--max-size=1Gi"]):
        with Recorder(plane.kubeconfig, tmp_path, *flags) as recorder:
            pass
    limits = [line.max_bytes for line in recorder.lines() if isinstance(line, records.Header)]
    assert limits == [3 * 2**30, 3 * 2**30, 2**30]


def test_without_permission_the_recorder_says_what_it_needs(plane, tmp_path, refusal):
    plane.api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "nobody"}})
    kubeconfig = plane.kubeconfig_for(plane.api.token("nobody"))
    assert "needs list and watch" in refusal("record", f"--kubeconfig={kubeconfig}", f"--out={tmp_path}")
