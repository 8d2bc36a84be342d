"""A large dear node beside each real autoscaler, which would keep it by itself."""

from functools import partial

import pytest

from podberth_sim.lab.autoscaled.trial import Trial, run_trial
from podberth_sim.lab.demo.outcome import Scheduler
from podberth_sim.workloads.clusters import Cluster, Pool, Service
from podberth_sim.workloads.lists import GIB
from tests.autoscalers.programs import ClusterAutoscaler, Karpenter

# The small node is full, and each takes one pod. The DaemonSet's pod stays on an emptied node.
CLUSTER = Cluster(
    pools=(
        Pool(instance_type="dear", cpu=16000, memory=64 * GIB, price=1.0, count=1, most=3),
        Pool(instance_type="cheap", cpu=4000, memory=16 * GIB, price=0.1, count=1, most=20),
    ),
    services=(Service(replicas=1, cpu=3000, memory=GIB, used_cpu=500, pools=(0, 1)),) * 5,
    daemon_pods=1,
    daemon_cpu=200,
    daemon_memory=GIB,
)


@pytest.mark.parametrize(
    "autoscaler", [partial(Karpenter, policy="WhenEmpty"), ClusterAutoscaler], ids=["when-empty", "defaults"]
)
def test_the_dear_node_is_replaced_by_small_ones_and_then_nothing_changes(autoscaler):
    times = {"phase_seconds": 300, "quiet_seconds": 50, "quiet_rounds": 50}
    run = run_trial(
        Trial(cluster=CLUSTER, scheduler=Scheduler.PODBERTH, autoscaler=autoscaler, model="pack", **times)
    )
    assert (run.first, run.by_phase[-1], run.pending, run.restless) == (1.1, pytest.approx(0.5), 0, 0)
