"""The checks run on two QEMU guests, or with `--kubeconfig` on a throw-away cluster such as kind's."""

import json
import subprocess
import time
from pathlib import Path

import pytest

from podberth_model.commands import PODBERTH
from podberth_sim.controlplane import ControlPlane, find_program, wait_for
from podberth_sim.lab.controlplane.processes import clean_environment
from tests.chart.rendering import CHART, Refused
from tests.nodes.guests import two_nodes

SECONDS = 900  # For any one step, under emulation.


def pytest_addoption(parser):
    parser.addoption("--kubeconfig", type=Path, help="a throw-away cluster whose nodes hold Podberth's image")


class Cluster:
    def __init__(self, kubeconfig, cache):
        self.kubeconfig = kubeconfig
        self._env = clean_environment() | {"KUBECONFIG": str(kubeconfig), "KUBECACHEDIR": str(cache)}
        self._env["PATH"] = f"{find_program('kubectl').parent}:{self._env['PATH']}"

    def run(self, *command, stdin=""):
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, env=self._env)
        if done.returncode:
            raise Refused(done.stdout + done.stderr)
        return done.stdout

    def kubectl(self, words, stdin=""):
        return self.run("kubectl", *words.split(), stdin=stdin)

    def podberth(self, words):
        return self.run(*PODBERTH, *words.split())

    def apply(self, *items):
        self.kubectl("apply --filename=-", json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    def get(self, words):
        found = json.loads(self.kubectl(f"get {words} --output=json"))
        return found.get("items", found)

    def helm(self, verb, *flags):
        waits = ["--wait", f"--timeout={SECONDS}s"]
        return self.run("helm", verb, "podberth", *flags, "--namespace=podberth", *waits)

    def upgrade(self, values):
        self.helm("upgrade", CHART, "--reuse-values", f"--set={values}")

    def until(self, check, what):
        def paced():
            """Polling at full speed would take a core from the guests."""
            try:
                return check() or time.sleep(2)
            except Refused:
                return time.sleep(2)

        return wait_for(paced, what, timeout=SECONDS)


@pytest.fixture(scope="session")
def member(request):
    """A second API server for the dispatcher. Only the guests can reach it."""
    if request.config.getoption("--kubeconfig"):
        pytest.skip("the pods of that cluster cannot reach a second API server on this machine")
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="session")
def cluster(request, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    if kubeconfig := request.config.getoption("--kubeconfig"):
        yield Cluster(kubeconfig, cache)
    else:
        with two_nodes(request.getfixturevalue("member")) as plane:
            yield Cluster(plane.kubeconfig, cache)
