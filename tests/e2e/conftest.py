"""Fixtures for tests on the real control plane. A module's tests share one plane."""

import os

import pytest

from podberth_sim.controlplane import ControlPlane
from tests.e2e.versions import kubernetes_minor

# Several planes share few cores. With these, Kubernetes' programs take a fifth less processor time.
os.environ.update(GOMAXPROCS="1", GOGC="400")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("kubernetes"):
        if kubernetes_minor() < mark.args[0]:
            pytest.skip(f"needs Kubernetes 1.{mark.args[0]}")


@pytest.fixture(scope="module")
def plane():
    """etcd and kube-apiserver. A module adds the schedulers and extenders that it needs."""
    with ControlPlane() as started:
        yield started


@pytest.fixture
def api(plane):
    """The plane's client. The test's pods and nodes are deleted after it."""
    yield plane.api
    plane.api.clear()


@pytest.fixture(scope="module")
def metrics_api(plane):
    """Adds metrics.k8s.io to the module's plane."""
    return plane.start_metrics()


@pytest.fixture
def metrics(metrics_api):
    """The metrics stand-in. The test's samples are dropped after it."""
    yield metrics_api
    metrics_api.failing = False
    metrics_api.clear()
