"""Installs Podberth as a user would, far from the checkout. The git URL gives the last commit."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import urllib3

from podberth_sim.controlplane import ControlPlane, Extender, free_port, node, pod
from podberth_sim.lab.controlplane.api import answers
from podberth_sim.lab.controlplane.processes import ProcessGroup, clean_environment

CHECKOUT = Path(__file__).parents[2]
ENVIRONMENT = {name: value for name, value in clean_environment().items() if name != "PYTHONPATH"}


def run(*command, cwd, check=True, env=ENVIRONMENT):
    __tracebackhide__ = True  # Or a failure would print the whole environment.
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def install(venv, requirement, *, torch):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}  # pip may need a proxy.
    run(
        *(["make", venv / ".torch"] if torch else [sys.executable, "-m", "venv", venv]), cwd=CHECKOUT, env=env
    )
    run(venv / "bin/pip", "install", "-c", CHECKOUT / "constraints.txt", requirement, cwd=venv, env=env)


def serves_with_the_shipped_model(venv):
    with ControlPlane() as plane, closing(ProcessGroup()) as group:
        for name in "ab":
            plane.api.create(node(name))
        url = f"http://127.0.0.1:{(port := free_port())}"
        command = [venv / "bin/podberth", "serve", f"--kubeconfig={plane.kubeconfig}", f"--port={port}"]
        process = group.launch("podberth", command, env=ENVIRONMENT, ready=lambda: answers(f"{url}/readyz"))
        process.wait_ready()
        body = {"Pod": plane.api.create(pod("web")), "NodeNames": ["a", "b"]}
        reply = urllib3.request("POST", f"{url}/filter", json=body).json()
        assert reply["NodeNames"] in (["a"], ["b"])
        assert Extender(url, process).metric("podberth_decisions_total", outcome="network") == 1


@pytest.fixture(params=["wheel", "git"])
def source(request, tmp_path, monkeypatch):
    """The wheel comes compiled. The other install compiles on use, as a released wheel does."""
    if request.param == "git":
        monkeypatch.setenv("HATCH_BUILD_NO_HOOKS", "1")
        return f"git+{CHECKOUT.as_uri()}".replace("///", "//localhost/", 1)  # Older pips insist on a host.
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", CHECKOUT, cwd=tmp_path, env=os.environ)
    return next(tmp_path.glob("podberth-*.whl")).as_uri()


def test_an_install_simulates_with_no_torch_and_with_it_serves_the_shipped_model(
    source, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    venv = tmp_path / "venv"
    evaluate = [venv / "bin/podberth-sim", "evaluate", "gpu-fill", "--policy=podberth", "--seeds=2", "--json"]

    install(venv, f"podberth @ {source}", torch=False)
    found = run(venv / "bin/python", "-c", "import podberth_model; print(podberth_model.__file__)", cwd=venv)
    assert Path(found.stdout).is_relative_to(venv)
    refusal = run(*evaluate, cwd=tmp_path, check=False)
    assert refusal.returncode == 2
    assert "[assess]" in refusal.stderr
    assert "Traceback" not in refusal.stderr

    install(venv, f"podberth[assess] @ {source}", torch=False)
    assert not [*venv.glob("lib/*/site-packages/torch"), *venv.glob("lib/*/site-packages/nvidia*")]
    if source.endswith(".whl"):
        (built,) = venv.glob("lib/*/site-packages/podberth_model/machine_code/built")
        shipped = set(built.iterdir())
        run(venv / "bin/podberth-sim", "assess", f"--trace={CHECKOUT / 'tests/released/recording'}", cwd=venv)
        assert set(built.iterdir()) == shipped
    (result,) = json.loads(run(*evaluate, cwd=tmp_path).stdout)["results"]
    assert result["policy"] == "podberth"
    assert 50 < result["metrics"]["allocated_pct_at_130"]["mean"] <= 100

    install(venv, f"podberth[serve] @ {source}", torch=True)
    serves_with_the_shipped_model(venv)
    shutil.rmtree(venv)  # Over a gigabyte, and pytest keeps its folders.
