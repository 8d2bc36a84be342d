"""The Kubernetes version under test, which `make test-versions` sets through PODBERTH_TOOLS."""

import functools
import re

from podberth_sim.controlplane import find_program
from tests.chart.rendering import run


@functools.cache
def kubernetes_minor():
    return int(re.search(r"v1\.(\d+)", run(find_program("kube-apiserver"), "--version"))[1])
