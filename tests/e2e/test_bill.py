"""The bill after real roll-outs, through the real controllers and kube-scheduler."""

import pytest

from podberth_sim.controlplane import wait_for
from podberth_sim.lab.demo.manifests import manifests_of, price_file
from podberth_sim.lab.demo.outcome import Scheduler
from podberth_sim.lab.demo.roll_out import Ordinary, roll, roll_out, start_podberth, started
from podberth_sim.workloads.clusters import Cluster, Pool, Service
from podberth_sim.workloads.lists import GIB


def pool(name, cores, price, count, **more):
    size = {"cpu": 1000 * cores, "memory": 4 * cores * GIB}
    return Pool(instance_type=f"{name}-1", price=price, count=count, most=count, **size, **more)


def service(number):
    cpu = [250, 500, 1000][number % 3]
    size = {"cpu": cpu, "memory": cpu * 2e6, "used_cpu": 0.3 * cpu, "used_memory": cpu * 1e6}
    return Service(replicas=2 + number % 2, pools=(0, 1, 2), **size)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The stock scheduler uses every node. The spot nodes alone could hold all the pods."""
    pools = pool("large", 16, 0.77, 2), pool("medium", 8, 0.38, 6), pool("spot", 8, 0.13, 5, spot=True)
    made = Cluster(
        pools=pools,
        services=tuple(map(service, range(12))),
        daemon_pods=1,
        daemon_cpu=50,
        daemon_memory=2**26,
    )
    prices = tmp_path_factory.mktemp("bill") / "prices.csv"
    prices.write_text(price_file(made))
    return Ordinary(manifests=manifests_of(made), prices=prices)


@pytest.fixture(scope="module")
def most_allocated(cluster):
    return roll_out(cluster, Scheduler.MOST_ALLOCATED, model="pack", on_step=lambda: None).outcome


def test_podberth_is_cheaper_than_most_allocated_and_stays_so_when_metrics_fail(cluster, most_allocated):
    with started(cluster) as running:
        # MostAllocated may put a whole workload on spot too.
        extender, _ = start_podberth(running, cluster, "pack", "--min-on-demand=0")
        for revision in range(2):
            running.metrics.wait_polled()
            roll(running.plane.api, "podberth", revision)
            measured = running.kubelets.settle()
        assert (measured.hot_nodes, measured.pending) == (0, [])
        assert measured.hourly_cost < 0.85 * most_allocated.hourly_cost
        wait_for(
            lambda: extender.metric("podberth_hourly_cost") == pytest.approx(measured.hourly_cost),
            "the gauge",
        )

        running.metrics.failing = True
        running.metrics.clear()
        roll(running.plane.api, "podberth", 2)
        blind = running.kubelets.settle()
        assert blind.nodes_in_use <= measured.nodes_in_use + 1
        assert blind.hourly_cost < most_allocated.hourly_cost
