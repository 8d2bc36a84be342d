"""Runs Helm and the other programs that the chart's tests need."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from podberth_sim.controlplane import find_program
from podberth_sim.lab.controlplane.processes import clean_environment

CHECKOUT = Path(__file__).parents[2]
CHART = CHECKOUT / "charts/podberth"
SCENARIOS = sorted(path.name.removesuffix("-values.yaml") for path in CHART.glob("ci/*-values.yaml"))


class Refused(Exception):
    """A program ended with an error."""


def run(*command, **env):
    env = clean_environment() | {"KUBECONFIG": os.devnull} | env
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    if done.returncode:
        raise Refused(done.stdout + done.stderr)
    return done.stdout


def helm(*arguments, plane=None):
    cluster = {"KUBECONFIG": plane.kubeconfig, "KUBECACHEDIR": plane.folder / "cache"} if plane else {}
    return run(find_program("helm"), *arguments, **cluster)


def scenario(name):
    return f"--values={CHART}/ci/{name}-values.yaml"


@functools.cache
def template(*flags, release="podberth", namespace="podberth", chart=CHART):
    return helm("template", release, chart, f"--namespace={namespace}", "--kube-version=1.34.3", *flags)


def render(*flags, **names):
    return [item for item in yaml.safe_load_all(template(*flags, **names)) if item]


def one(items, kind, name="podberth"):
    (found,) = (item for item in items if (item["kind"], item["metadata"]["name"]) == (kind, name))
    return found


def containers(deployment):
    return {item["name"]: item for item in deployment["spec"]["template"]["spec"]["containers"]}


def prometheus_program(name):
    places = os.pathsep.join([str(CHECKOUT / "build/checks/bin"), *os.get_exec_path()])
    if found := shutil.which(name, path=places):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is missing: run `make checks`")
