"""The decision and the planner are plain Python too, so a debugger can step through them."""

import json
import os
import subprocess
import sys

from tests.chart.rendering import CHECKOUT

SCRIPT = """
import json, random, types
from podberth_model.placement.shortlist import shortlist
from podberth_model.plan.warming import warm_up
from tests.random_clusters import running_cluster
from tests.scheduler import rig
from tests.scheduler.repack.clusters import Cluster

extender = rig.Rig(*(rig.node(f"n{n}", cpu=4 * n, gpus=n % 2) for n in range(1, 5)), rig.pod("old", on="n2"))
extender.poll(nodes=[rig.node_sample("n2", cpu="1")], pods=[rig.pod_sample("old", cpu="1")])
plans = [Cluster(*running_cluster(random.Random(seed))).report() for seed in range(40)]
plans.append(warm_up(extender.placer).as_json())
choices = [extender.favourite(rig.pod(f"new-{n}", cpu=1, gpus=n % 2)) for n in range(4)]
print(json.dumps([isinstance(shortlist, types.FunctionType), choices, [plan["moves"] for plan in plans]]))
"""


def run(disabled):
    hashes_wrap = "ignore:overflow:RuntimeWarning:podberth_scheduler.extender.names"
    command = [sys.executable, "-W", "error::RuntimeWarning", "-W", hashes_wrap, "-c", SCRIPT]
    variables = os.environ | {"NUMBA_DISABLE_JIT": disabled}
    return json.loads(subprocess.check_output(command, cwd=CHECKOUT, env=variables))


def test_they_decide_as_the_compiled_code_does():
    (is_python, *plain), (was_python, *compiled) = run("1"), run("0")
    assert (is_python, was_python) == (True, False)
    assert plain == compiled
    assert sum(map(len, plain[1])) > 8
