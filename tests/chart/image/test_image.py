"""Runs the image that `make test-image` built, as its own user, against the real control plane."""

import json
import shutil
import time
from contextlib import closing

import pytest
import yaml

from podberth_sim.controlplane import ControlPlane, Extender, free_port, node, pod
from podberth_sim.lab.controlplane.api import answers
from podberth_sim.lab.controlplane.processes import ProcessGroup, clean_environment
from tests.chart.rendering import run
from tests.e2e.live import ask
from tests.model.builders import load_placement

IMAGE = "localhost/podberth:test"


@pytest.fixture(scope="module")
def config():
    return json.loads(run("buildah", "inspect", "--type=image", IMAGE))["OCIv1"]["config"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    folder.chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def inside(shared):
    """The start of a command that runs in the image. `buildah run` has no --read-only, so mounts do that."""
    container = run("buildah", "from", "--pull-never", IMAGE).strip()
    mounts = [f"--volume={shared}:{path}:ro" for path in ("/tmp", "/var/tmp", "/run/lock", "/dev/shm")]
    yield ["buildah", "run", "--isolation=chroot", *mounts, container, "--"]
    run("buildah", "rm", container)


def test_the_user_is_not_root_and_can_write_nowhere(inside, config):
    assert config["User"] == "65532:65532"
    assert run(*inside, "id", "-u") == "65532\n"
    assert run(*inside, "sh", "-c", "find / -xdev -type d -writable 2>/dev/null; true") == ""


def test_it_carries_no_simulator_and_no_cuda(inside):
    packages = run(*inside, "sh", "-c", "ls /opt/podberth/lib/python3*/site-packages").split()
    assert "podberth_scheduler" in packages
    unwanted = ("podberth_sim", "polars", "matplotlib", "gymnasium", "scipy", "nvidia", "triton", "pip")
    assert [name for name in packages if name.startswith(unwanted)] == []


def test_it_answers_prioritize_with_the_shipped_model_and_compiles_nothing(inside, config, shared):
    with ControlPlane() as plane, closing(ProcessGroup()) as group:
        kubeconfig = yaml.safe_load(plane.kubeconfig.read_text())
        cluster = kubeconfig["clusters"][0]["cluster"]
        shutil.copy(cluster["certificate-authority"], shared / "ca.crt")
        cluster["certificate-authority"] = "/tmp/ca.crt"
        (shared / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
        metrics = plane.start_metrics()
        for name, cores in {"hot": 7.8, "cool": 1, "idle": 0.1}.items():
            plane.api.create(node(name, cpu=8))
            metrics.set_node(name, cpu=cores, memory="2Gi")

        url = f"http://127.0.0.1:{(port := free_port())}"
        flags = ["--kubeconfig=/tmp/kubeconfig", f"--port={port}", "--usage-interval=0.2"]
        command = [*inside, *config["Entrypoint"], *config["Cmd"], *flags]
        started = time.monotonic()
        process = group.launch(
            "image", command, env=clean_environment(), ready=lambda: answers(f"{url}/readyz")
        )
        process.wait_ready()
        extender = Extender(url, process)
        print(
            f"\nready after {time.monotonic() - started:.1f} s,"
            f" {extender.metric('process_cpu_seconds_total'):.1f} s of CPU,"
            f" {extender.metric('process_resident_memory_bytes') / 2**20:.0f} MiB"
        )
        metrics.wait_polled()
        reply = ask(extender, "prioritize", plane.api.create(pod("web")), ["hot", "cool", "idle"])
        favourite = max(reply, key=lambda item: item["Score"])
        assert favourite["Score"] == 10
        assert favourite["Host"] != "hot"
        assert extender.metric("podberth_decisions_total", outcome="network") == 1
        assert extender.metric("podberth_model_info", digest=load_placement().digest) == 1
        assert "compiled a kernel" not in process.log()
        process.stop()
