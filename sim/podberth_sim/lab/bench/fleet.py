"""A generated cluster as the JSON that an API server sends, with the bulk that real objects carry."""

import random
import time
import uuid
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec

from podberth_sim.lab.controlplane import Object, node, owned_by, pod
from podberth_sim.lab.controlplane.objects import timestamp

PODS_A_NODE = 30  # Kubernetes is designed for up to 5,000 nodes and 150,000 pods.
REPLICAS = 15
NAMESPACES = 50
_CORES = (32, 48, 64)
PRICES = "instance_type,hourly_price\nm7i.8xlarge,1.0\nm7i.12xlarge,2.4\nm7i.16xlarge,3.2\n"  # Made up.


class Member(NamedTuple):
    """A pod. Its owner's number decides its requests and its namespace."""

    kind: str
    owner: int
    uid: str
    node: str = ""
    prefers: bool = False  # whether it has a preferred node affinity

    @property
    def name(self) -> str:
        return f"app-{self.owner}-7d9f8c6b5-{self.uid[:8]}"

    @property
    def namespace(self) -> str:
        return _namespace(self.owner)


def _namespace(owner: int) -> str:
    return f"team-{owner % NAMESPACES}"


def node_name(number: int) -> str:
    return f"ip-10-{number // 62_500}-{number // 250 % 250}-{number % 250}.eu-west-1.compute.internal"


def new_uid(rng: random.Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128)))


def requests(owner: int) -> tuple[int, int]:
    """Millicores and MiB."""
    return 100 * (1 + owner % 13), 256 * (1 + owner % 11)


def machine(number: int) -> Object:
    cores = _CORES[number // 3 % len(_CORES)]
    labels = {"node.kubernetes.io/instance-type": f"m7i.{cores // 4}xlarge", "kubernetes.io/arch": "amd64"}
    return node(
        node_name(number), cpu=cores, memory=f"{4 * cores}Gi", zone=f"zone-{number % 3}", labels=labels
    )


def node_json(number: int) -> bytes:
    item = machine(number)
    item["metadata"] |= {"uid": f"node-{number}", "resourceVersion": "1"}
    item["status"]["images"] = [
        {"names": [f"registry.example/app-{image}@sha256:{'0' * 64}"], "sizeBytes": 10**8}
        for image in range(30)
    ]
    return msgspec.json.encode(item)


def labels_of(owner: int) -> dict[str, str]:
    return {"app": f"app-{owner}", "pod-template-hash": "7d9f8c6b5", "team": _namespace(owner), "tier": "web"}


def pod_json(member: Member) -> bytes:
    template = _template(member.kind, member.owner, bool(member.node), member.prefers)
    for mark, value in ((b"<name>", member.name), (b"<uid>", member.uid), (b"<node>", member.node)):
        template = template.replace(mark, value.encode())
    return template


@lru_cache(maxsize=256)
def _template(kind: str, owner: int, running: bool, prefers: bool) -> bytes:
    cpu, memory = requests(owner)
    item = pod(
        "<name>",
        cpu=f"{cpu}m",
        memory=f"{memory}Mi",
        namespace=_namespace(owner),
        labels=labels_of(owner),
        owner=owned_by(kind, f"app-{owner}-7d9f8c6b5"),
        nodeName="<node>",
        tolerations=[
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
            for key in ("not-ready", "unreachable")
        ],
    )
    if prefers:
        wish = {"matchExpressions": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}]}
        terms = [{"weight": 1, "preference": wish}]
        item["spec"]["affinity"] = {
            "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}
        }
    [container] = item["spec"]["containers"]
    container["env"] = [{"name": f"SETTING_{number}", "value": "x" * 20} for number in range(8)]
    fields: Object = {f"f:field{number}": {".": {}, "f:name": {}} for number in range(25)}
    item["metadata"] |= {
        "uid": "<uid>",
        "resourceVersion": "1",
        "creationTimestamp": "2025-01-01T00:00:00Z",
        "annotations": {"prometheus.io/scrape": "true"},
        "managedFields": [{"manager": "kube-controller-manager", "fieldsV1": fields}],
    }
    item["status"] = {"phase": "Pending"}
    if running:
        held = {"resources": container["resources"], "allocatedResources": container["resources"]["requests"]}
        conditions = ("Initialized", "Ready", "ContainersReady", "PodScheduled")
        item["status"] = {
            "phase": "Running",
            "conditions": [{"type": name, "status": "True"} for name in conditions],
            "containerStatuses": [{"name": "main", "containerID": "containerd://<uid>", **held}],
        }
    return msgspec.json.encode(item)


def members(nodes: int, rng: random.Random) -> Iterator[Member]:
    for number in range(nodes * PODS_A_NODE):
        yield Member("ReplicaSet", number // REPLICAS, new_uid(rng), node_name(rng.randrange(nodes)))


def node_usage(number: int, rng: random.Random) -> bytes:
    usage = _usage(rng.uniform(0, 24_000), rng.uniform(1000, 100_000))
    return f'{{"metadata":{{"name":"{node_name(number)}"}},{_taken()},"usage":{usage}}}'.encode()


def pod_usage(member: Member, rng: random.Random) -> bytes:
    cpu, memory = requests(member.owner)
    metadata = {"name": member.name, "namespace": member.namespace, "labels": labels_of(member.owner)}
    containers = f'[{{"name":"main","usage":{_usage(cpu * rng.random(), memory * rng.random())}}}]'
    rest = f'{_taken()},"containers":{containers}'
    return b'{"metadata":%s,%s}' % (msgspec.json.encode(metadata), rest.encode())


def call_json(member: Member, offered: list[str]) -> bytes:
    """A webhook's body, as kube-scheduler writes it."""
    return b'{"Pod":%s,"Nodes":null,"NodeNames":%s}' % (pod_json(member), msgspec.json.encode(offered))


def _usage(millicores: float, mebibytes: float) -> str:
    return f'{{"cpu":"{millicores * 1e6:.0f}n","memory":"{mebibytes * 1024:.0f}Ki"}}'


def _taken() -> str:
    return f'"timestamp":"{timestamp(time.time())}","window":"15s"'
