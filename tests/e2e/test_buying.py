"""The repacker and the expander beside a stand-in autoscaler, with the real controllers."""

import json
import sys
from contextlib import closing
from pathlib import Path

import grpc
import pytest

from podberth_sim.controlplane import ControlPlaneError, pod, wait_for
from podberth_sim.lab.autoscaled.cloud import NODES, Cloud, is_placeholder
from podberth_sim.lab.autoscaled.stand_in import StandIn, group_node
from podberth_sim.lab.controlplane import stock_config
from podberth_sim.lab.controlplane.processes import ProcessGroup
from podberth_sim.lab.demo.manifests import price_file
from podberth_sim.lab.demo.repacking import AT_ONCE
from podberth_sim.workloads.clusters import Cluster, Pool
from podberth_sim.workloads.lists import GIB
from tests.chart.rendering import scenario, template
from tests.e2e.repacking import Repacking
from tests.e2e.replicas import Replica
from tests.scheduler.expander.wire import field, request

LARGE, SMALL, TINY = range(3)
POOLS = (
    Pool(instance_type="dear", cpu=16000, memory=64 * GIB, price=1.0, count=0, most=5),
    Pool(instance_type="cheap", cpu=4000, memory=16 * GIB, price=0.1, count=0, most=9),
    Pool(instance_type="tiny", cpu=500, memory=GIB, price=0.05, count=0, most=9),
)
BEFORE, AFTER = 1.1, 0.4
RESTRICTED = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
KINDS = "/api/v1/namespaces/kube-system/configmaps/podberth-node-kinds"


class Market(Repacking):
    """A large dear node holds three pods, and a small one is full. Each small node takes one pod."""

    def __init__(self, plane, metrics, prices):
        super().__init__(plane, metrics, f"--prices={prices}")
        self.flags = *AT_ONCE, f"--prices={prices}"
        plane.start_scheduler(stock_config(), qps=1000)
        self.api.request("PATCH", "/api/v1/namespaces/kube-system", RESTRICTED)
        self.kubelets = self.cloud = Cloud(self.api, POOLS, metrics)
        self.autoscaler = StandIn(plane, self.cloud, boot=0.2, unneeded=2)

    def furnish(self):
        self.autoscaler.running, self.autoscaler.removes, self.autoscaler.delivers = False, True, {}
        self.dear, small = self.autoscaler.add(LARGE), self.autoscaler.add(SMALL)
        self.cloud.step()
        for number in range(3):
            self.deploy(f"app{number}", [self.dear], cpu=3)
        self.deploy("app3", [small], cpu=3, nodeSelector={"node.kubernetes.io/instance-type": "cheap"})
        self.start()
        self.cloud.reset()
        self.autoscaler.start()

    def until(self, condition, what):
        def step():
            self.autoscaler.step()
            ready = {
                each["metadata"]["labels"].get("app")
                for each in self.cloud.pods
                if each["status"]["phase"] == "Running"
            }
            assert ready >= {f"app{number}" for number in range(4)}
            return condition()

        return super().until(step, what)

    def placeholders(self):
        return list(filter(is_placeholder, self.api.pods()))

    def costs(self, cost):
        def reached():
            return self.cloud.hourly_cost == pytest.approx(cost) and not (
                self.placeholders() or self.released()
            )

        self.until(reached, f"a bill of {cost}")


@pytest.fixture(scope="module")
def shared(plane, metrics_api, tmp_path_factory):
    (prices := tmp_path_factory.mktemp("market") / "prices.csv").write_text(
        price_file(Cluster(pools=POOLS, services=()))
    )
    return Market(plane, metrics_api, prices)


@pytest.fixture
def market(shared):
    shared.furnish()
    yield shared
    shared.clear()
    if shared.api.serves(KINDS):
        shared.api.request("DELETE", KINDS)


def ended(repacker, outcome):
    return repacker.metric("podberth_repack_purchases_total", outcome=outcome)


def test_a_dear_node_is_split_and_then_nothing_is_started_or_moved(market):
    with market.repacker(*market.flags, "--interval=0.05") as repacker:
        first = market.until(market.placeholders, "a placeholder")[0]
        assert (first["spec"]["priority"], first["spec"]["preemptionPolicy"]) == (-1, "Never")
        market.costs(AFTER)
        market.rounds(repacker, 50)
        evictions = repacker.metric("podberth_repack_evictions_total")
        assert (ended(repacker, "carried_through"), market.cloud.started, market.cloud.unused, evictions) == (
            1,
            3,
            0,
            3,
        )
        assert (market.marks(), "StartingNodes" in market.events()) == (set(), True)


def test_a_dry_run_shows_what_it_would_start_and_a_kind_is_remembered_after_its_last_node_has_gone(market):
    prices = market.flags[-1]
    with market.repacker("--interval=0.2", prices) as repacker:
        market.rounds(repacker, 3)
        assert repacker.process.log().count("would start new cheap") == 3
    with market.repacker(*market.flags, "--no-start-nodes") as repacker:
        market.rounds(repacker, 3)
    assert (market.placeholders(), market.cloud.started) == ([], 0)

    market.autoscaler.running = False
    with market.repacker(*market.flags, "--window=Mon 00:00-00:01"):
        wait_for(lambda: market.api.serves(KINDS), "the kinds")
    market.api.request("DELETE", "/apis/apps/v1/namespaces/default/deployments/app3")
    market.api.request("DELETE", f"{NODES}/{market.places('app3')[0]}")
    plan = json.loads(market.plane.podberth("repack", "plan", "--json", prices))
    assert [each["instance_type"] for each in plan["started_nodes"]] == ["cheap"] * 3


@pytest.mark.parametrize(
    ("fault", "outcome"), [("no capacity", "no_node"), ("dead", "no_node"), ("another kind", "other_kind")]
)
def test_a_purchase_whose_nodes_do_not_come_is_withdrawn_and_the_kind_left_alone(market, fault, outcome):
    market.autoscaler.running, before = fault != "dead", market.uids()
    market.autoscaler.delivers = {SMALL: TINY if fault == "another kind" else None}
    with market.repacker(*market.flags, "--start-timeout=5s") as repacker:
        market.until(lambda: ended(repacker, outcome), "the withdrawal")
        market.costs(BEFORE)
        market.rounds(repacker, 4)
        assert (repacker.metric("podberth_repack_started_nodes_total"), market.uids()) == (3, before)
    assert market.said("PurchaseWithdrawn")


def test_a_purchase_is_withdrawn_if_one_of_its_nodes_is_taken_away(market):
    market.autoscaler.running, before = False, market.uids()
    with market.repacker(*market.flags) as repacker:
        market.until(lambda: len(market.placeholders()) == 3, "the placeholders")
        name = market.autoscaler.add(SMALL)
        market.until(
            lambda: any("nodeName" in each["spec"] for each in market.placeholders()), "its placeholder"
        )
        market.api.request("DELETE", f"{NODES}/{name}")
        market.until(lambda: ended(repacker, "taken_away"), "the withdrawal")
        market.costs(BEFORE)
    assert market.uids() == before


def test_an_emptied_node_that_nothing_removes_is_filled_again(market):
    market.autoscaler.removes = False
    with market.repacker(*market.flags, "--removal-timeout=3s") as repacker:
        market.until(lambda: repacker.metric("podberth_repack_staying_nodes"), "the lesson")
        market.until(
            lambda: {on for n in range(3) for on in market.places(f"app{n}")} == {market.dear}, "the way back"
        )
        assert (market.cloud.started, "NodeStays" in market.events()) == (3, True)


@pytest.mark.parametrize("write", ["placeholder", "release", "eviction"])
def test_killed_at_each_step_it_leaves_nothing_that_costs_money(market, write):
    plane, script = market.plane, Path(__file__).with_name("dying_repacker.py")
    flags = [f"--kubeconfig={plane.kubeconfig}", f"--extender-url={market.extender.url}", *market.flags]
    dying = plane.start_program([sys.executable, script, write, "repack", *flags], {}, lambda: True)
    market.until(lambda: not dying.running, "its death")
    assert market.placeholders()
    if write == "placeholder":
        plane.podberth("repack", "undo")
        market.costs(BEFORE)
    else:
        with market.repacker(*market.flags):
            market.costs(AFTER)


def test_asked_to_stop_it_takes_its_placeholders_with_it(market):
    market.autoscaler.running = False
    with market.repacker(*market.flags) as repacker:
        market.until(lambda: len(market.placeholders()) == 3, "the placeholders")
        assert repacker.process.stop() == 0
    assert (market.placeholders(), market.marks()) == ([], set())


def test_the_expander_answers_over_tls_and_leaves_its_templates_for_the_repacker(market):
    market.autoscaler.running = False
    waiting = market.api.create(pod("waiting", cpu=3.5, scheduler="nobody"))["metadata"]["uid"]
    expander, address = market.plane.start_expander(market.flags[-1])
    groups = {
        f"group-{row}": (group_node(POOLS[row], row, "template"), 1, [waiting]) for row in (LARGE, SMALL)
    }
    with grpc.secure_channel(
        address,
        grpc.ssl_channel_credentials(market.plane.certificate.read_bytes()),
        [("grpc.enable_http_proxy", 0)],
    ) as channel:
        call = channel.unary_unary("/grpcplugin.Expander/BestOptions")
        assert call(request(groups), timeout=60) == field(1, field(1, "group-1"), b"\x10\x01")
        for body in (b"", b"\xff"):
            with pytest.raises(grpc.RpcError, match="cannot be read"):
                call(body, timeout=60)
    wait_for(lambda: market.api.serves(KINDS), "the templates")
    assert [each["group"] for each in json.loads(market.api.get(KINDS)["data"]["expander"])] == [*groups]
    counts = [
        expander.metric("podberth_expander_answers_total", answer=each) for each in ("chosen", "fallback")
    ]
    assert (counts, expander.process.stop()) == ([1, 2], 0)


def test_the_charts_repacker_may_make_placeholders_and_no_other_pod(market):
    plane, values = market.plane, scenario("repack")
    off = "--set=podMonitor.enabled=false,alerts.enabled=false,expander.enabled=true"
    market.api.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": RESTRICTED["metadata"] | {"name": "podberth"}}
    )
    plane.kubectl("apply", "--filename=-", stdin=template(values, off, "--skip-tests", namespace="podberth"))
    plane.kubectl("scale", "--namespace=podberth", "deployment", "--all", "--replicas=0")
    url = f"--extender-url={market.extender.url}"
    patch = [{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": url}]
    plane.kubectl(
        "patch",
        "--namespace=podberth",
        "deployment",
        "podberth-repack",
        "--type=json",
        f"--patch={json.dumps(patch)}",
    )
    with closing(ProcessGroup()) as group:
        replica = Replica(plane, group, namespace="podberth", deployment="podberth-repack").wait_ready()
        first = market.until(market.placeholders, "a placeholder")[0]
        assert [each["kind"] for each in first["metadata"]["ownerReferences"]] == ["Pod"]
        market.until(
            lambda: market.dear not in market.cloud.nodes and not market.placeholders(), "the purchase"
        )
        assert "forbidden" not in replica.processes["repack"].log()
    account = "--as=system:serviceaccount:podberth:podberth-repack"
    spec = {key: value for key, value in first["spec"].items() if key != "nodeName"} | {
        "volumes": [{"name": "v", "secret": {"secretName": "s"}}]
    }
    thief = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "thief", "labels": first["metadata"]["labels"]},
        "spec": spec,
    }
    with pytest.raises(ControlPlaneError, match="or as a placeholder"):
        plane.kubectl("create", "--namespace=podberth", account, "--filename=-", stdin=json.dumps(thief))
