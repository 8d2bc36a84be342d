"""`podberth prices`, `podberth-sim savings`, and what an import says of its source, on a real Prometheus."""

import json
import time
from contextlib import closing

import pytest

from podberth_model.cluster.price_file import read_prices
from podberth_model.cluster.price_list import ON_DEMAND, SPOT, Size
from podberth_sim.lab.controlplane.processes import ProcessGroup
from podberth_sim.replay.opening import open_history
from tests.e2e.backfill import CPU, MEMORY, backfill, samples_with_prices, serve
from tests.scheduler.command import refusal, run
from tests.sim.assess.snapshots import assess
from tests.sim.replay.months import DAY, HOUR, After, months
from tests.sim.replay.test_savings import TIGHTER, savings

__all__ = ["refusal", "run"]

DAYS, OFFERED = 4, "karpenter_cloudprovider_instance_type_"
KARPENTERS = [
    (f"{OFFERED}offering_price_estimate", 'instance_type="m",capacity_type="on-demand",zone="a"', 0.4),
    (f"{OFFERED}offering_price_estimate", 'instance_type="m",capacity_type="spot",zone="a"', 0.1),
    (f"{OFFERED}offering_price_estimate", 'instance_type="m",capacity_type="spot",zone="b"', 0.2),
    (f"{OFFERED}offering_price_estimate", 'instance_type="m",capacity_type="spot",zone="c"', 0),
    (f"{OFFERED}cpu_cores", 'instance_type="m"', 8),
    (f"{OFFERED}memory_bytes", 'instance_type="m"', 2**35),
]
SCALED = 'namespace="default",horizontalpodautoscaler="web"'


def small_cluster(name, seconds):
    """As kube-prometheus-stack stores it: with no labels of nodes, and no usage of whole ones."""
    pod = f'namespace="default",pod="web-{name}"'
    for resource, amount in (("cpu", 8), ("memory", 2**35), ("pods", 110)):
        yield "kube_node_status_allocatable", f'node="{name}",resource="{resource}"', amount
    yield "kube_pod_info", f'{pod},node="{name}",created_by_kind="ReplicaSet",created_by_name="web"', 1
    yield "kube_pod_container_resource_requests", f'{pod},container="a",resource="cpu"', 1
    yield CPU, f'{pod},container="a"', 7 * seconds
    yield MEMORY, f'{pod},container="a"', 2**30
    yield (
        "kube_horizontalpodautoscaler_info",
        f'{SCALED},scaletargetref_kind="Deployment",scaletargetref_name="web"',
        1,
    )
    yield "kube_horizontalpodautoscaler_spec_target_metric", f'{SCALED},metric_name="cpu"', 70
    if name == "east":
        yield (
            "karpenter_nodes_allocatable",
            'node_name="east",instance_type="m",capacity_type="spot",nodepool="p"',
            8,
        )
        yield from KARPENTERS
    else:
        yield "cluster_autoscaler_nodes_count", 'state="ready"', 1


def served(folder, samples):
    backfill(folder, samples)
    with closing(ProcessGroup()) as group:
        yield f"http://{serve(group, folder, '--storage.tsdb.retention.time=1y')}"


@pytest.fixture(scope="module")
def two_clusters(tmp_path_factory):
    start = int(time.time()) // 60 * 60 - 3 * HOUR
    samples = (
        (metric, f'{labels},k8s_cluster_name="{name}",team="{name}"', value, start + seconds)
        for seconds in range(0, 3 * HOUR, 60)
        for name in ("east", "west")
        for metric, labels, value in small_cluster(name, seconds)
    )
    yield from served(tmp_path_factory.mktemp("prometheus"), samples)


@pytest.fixture(scope="module")
def adopted(tmp_path_factory):
    """Yields the URL and the time of adoption."""
    start = int(time.time()) // HOUR * HOUR - 2 * DAYS * DAY
    samples = samples_with_prices(months(After(TIGHTER), days=DAYS, start=start)[0], HOUR // 2)
    for url in served(tmp_path_factory.mktemp("prometheus"), samples):
        yield url, start + DAYS * DAY


def printed_prices(run, folder, *flags):
    status, printed, _ = run("prices", *flags)
    assert status == 0
    (folder / "prices.csv").write_text(printed)
    return read_prices(folder / "prices.csv")


def test_karpenters_prices_are_means_over_the_zones_with_each_types_size(
    two_clusters, run, refusal, tmp_path
):
    prices = printed_prices(run, tmp_path, f"--from-prometheus={two_clusters}")
    assert (prices.rows, prices.sizes) == (
        {("m", ON_DEMAND, ""): 0.4, ("m", SPOT, ""): 0.15},
        (Size("m", 8, 32),),
    )
    assert "has neither" in refusal(
        "prices", f"--from-prometheus={two_clusters}", "--prometheus-selector=team=west"
    )


def test_opencosts_prices_are_read(adopted, run, tmp_path):
    prices = printed_prices(run, tmp_path, f"--from-prometheus={adopted[0]}")
    assert prices.rows == {("plain", ON_DEMAND, ""): 0.77, ("gpu", ON_DEMAND, ""): 5}


@pytest.mark.parametrize(("name", "autoscaler"), [("east", "karpenter"), ("west", "cluster-autoscaler")])
def test_assess_finds_the_autoscaler_the_prices_and_the_heat_by_itself(two_clusters, name, autoscaler):
    found = json.loads(assess(f"--prometheus={two_clusters}", f"--prometheus-selector=team={name}", "--json"))
    today = found["bills"]["today"]
    assert (found["autoscaler"], today["hot_nodes"], today["cost"] == 0.15) == (autoscaler, 1, name == "east")
    assert "no usage of whole nodes" in " ".join(found["warnings"])


def test_two_clusters_are_not_merged_and_a_longer_rerun_says_what_it_leaves_out(
    two_clusters, run, refusal, tmp_path, caplog
):
    command = "record", f"--from-prometheus={two_clusters}", f"--out={tmp_path}"
    assert "(east, west); add --prometheus-selector k8s_cluster_name=NAME" in refusal(*command)
    for since, leaves_out in (("1h", False), ("1h", False), ("7d", True)):
        status, _, said = run(*command, "--prometheus-selector=team=east", f"--since={since}")
        assert (status, "only adds to its end" in said + caplog.text) == (0, leaves_out)
    assert open_history(tmp_path).scaled_on == {("default/ReplicaSet/web", "cpu")}


def test_a_true_saving_is_found_in_prometheus_with_no_prices_typed(adopted):
    true = 1 - months(After(TIGHTER), days=DAYS)[1] / months(After(), days=DAYS)[1]
    found = json.loads(savings(f"--prometheus={adopted[0]}", f"--adopted={adopted[1]}", "--json"))
    assert found["saved"]
    assert found["saving_pct"] == pytest.approx(100 * true, abs=3)
    assert found["hourly_cost"]["after"] == pytest.approx(months(After(TIGHTER), days=DAYS)[1], rel=0.02)
