import msgspec
import pytest

from podberth_model.cluster import facts
from podberth_model.recording import records
from podberth_sim.controlplane import node, owned_by, pod
from tests.scheduler.recorder.tape import (
    ZONE,
    Tape,
    annotated,
    apart_from,
    budget,
    claiming,
    spread_over,
    volume,
)


def of(tape, kind):
    return [line for line in tape.lines if isinstance(line, kind)]


def revealing(**options):
    item = pod(
        "private-pod",
        namespace="private-space",
        labels={"private-label": "private-value"},
        owner=owned_by("ReplicaSet", "private-owner"),
        extended={"private.example/device": 1},
        nodeSelector={"private-pool": "private-kind"},
        topologySpreadConstraints=spread_over("private-pool", {"private-label": "private-value"}),
        scheduler="private-scheduler",
        volumes=claiming("private-claim"),
    )
    item["metadata"]["annotations"] = {"note": "hunter2"}
    item["spec"]["containers"][0] |= {
        "command": ["hunter2"],
        "args": ["hunter2"],
        "env": [{"name": "A", "value": "hunter2"}],
    }
    labels = {"private-pool": "private-kind", "nvidia.com/gpu.product": "private-card"}
    keys = ("node.kubernetes.io/instance-type", "topology.kubernetes.io/region", "karpenter.sh/nodepool")
    tape = Tape(
        node(
            "private-node", gpus=1, labels=labels | dict.fromkeys(keys, "private-type"), zone="private-zone"
        ),
        budget("private-budget", {"private-label": "private-value"}, 1, "private-space"),
        volume("private-claim", "private-zone", "private-space"),
        **options,
    )
    tape.run(item, "private-node").poll({"private-node": 1}, {}).begin_segment()
    return msgspec.json.encode(tape.drop("private-pod", "private-node").lines).decode()


def test_no_command_environment_or_annotation_is_kept():
    text = revealing()
    assert all(f"private-{name}" in text for name in ("pod", "scheduler", "type", "budget", "zone"))
    assert "hunter2" not in text


def test_anonymized_no_name_is_kept():
    assert "private" not in revealing(anonymize=True)


def test_a_pod_arrives_when_its_gates_open_and_ends_when_it_finishes():
    tape = Tape(node("a")).put(pod("p", schedulingGates=[{"name": "queue"}])).wait(10)
    tape.put(pod("p")).wait(5).bind("p", "a").bind("p", "a").wait(5)
    tape.put(pod("p", nodeName="a") | {"status": {"phase": "Succeeded"}})
    start = tape.lines[0].time
    kinds = (facts.Pod, records.Bound, records.Ended)
    assert [[line.time - start for line in of(tape, kind)] for kind in kinds] == [[10], [15], [20]]


def test_a_node_that_is_replaced_under_its_name_is_never_gone():
    replacement = node("a", cpu=16)
    replacement["metadata"]["uid"] = "second"
    tape = Tape(node("a")).put(replacement).drop("a")
    assert (of(tape, records.Gone), of(tape, facts.Node)[-1].room.cpu) == ([], 16_000)


def test_a_sample_of_an_earlier_pod_with_the_same_name_is_left_out():
    late = pod("late", nodeName="a")
    late["metadata"]["creationTimestamp"] = "2030-01-01T00:00:00Z"
    tape = Tape(node("a"), pod("early", nodeName="a"), late).poll({}, {"early": 1, "late": 2})
    assert of(tape, facts.Usage)[0].pod_cpu == [1000]


def test_pools_and_groups_that_nothing_needs_are_forgotten_between_segments():
    tape = Tape(node("a"), pod("stays", labels={"app": "x"}, nodeName="a"))
    tape.run(pod("goes", affinity=apart_from({"app": "x"}), nodeSelector={ZONE: "z"}), "a")
    assert len(of(tape, records.Group)[0].pods) == 1
    _, machine, stays, *_ = tape.drop("goes").begin_segment().segments[-1]
    assert (set(machine.pools), stays.groups) == ({stays.pool, *(rule.pool for rule in stays.rules)}, ())


TERM = {"topologyKey": ZONE, "labelSelector": {}}


@pytest.mark.parametrize(
    ("spec", "kinds"),
    [
        ({"volumes": [{"name": "v", "emptyDir": {}}], "affinity": apart_from({"a": "b"})}, ()),
        ({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]}, ("persistent volumes",)),
        ({"containers": [{"name": "c", "ports": [{"hostPort": 80}]}]}, ()),
        ({"volumes": [{"name": "v", "cinder": {}}]}, ("an attached disk",)),
        ({"hostNetwork": True, "hostUsers": False}, ("a need for a feature that nodes declare",)),
        ({"resourceClaims": [{"name": "gpu"}]}, ("resource claims",)),
        ({"extended": {"hugepages-2Mi": "4Mi"}}, ()),
        (
            {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}}},
            (),
        ),
        (
            {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{}]}}},
            (),
        ),
    ],
)
def test_constraints_that_a_replay_leaves_out_are_named(spec, kinds):
    assert of(Tape(node("a"), pod("p", **spec)), facts.Pod)[0].unmodelled == kinds


@pytest.mark.parametrize(
    ("phase", "nodes", "zones"), [("Bound", ("b",), ("z2",)), ("Released", ("a", "b"), None)]
)
def test_a_pods_volume_limits_its_pool(phase, nodes, zones):
    tape = Tape(node("a", zone="z1"), node("b", zone="z2"), volume("data", "z2", phase=phase))
    (record,) = of(tape.put(pod("p", volumes=claiming("data"))), facts.Pod)
    assert (of(tape, records.Pool)[0].nodes, record.volume_zones) == (nodes, zones)
    assert bool(record.unmodelled) == (zones is None)


def test_an_annotation_that_comes_later_is_recorded():
    tape, note = Tape(machine := node("a"), item := pod("p")), {"karpenter.sh/do-not-disrupt": "true"}
    tape.put(annotated(machine, note), annotated(item, note), machine)
    assert [line.protected for line in of(tape, facts.Node)] == [False, True, False]
    assert [line.protected_until for line in of(tape, facts.Pod)] == [0, facts.FOR_EVER]
