"""An ordinary cluster as Kubernetes objects: generated, or read from a user's file."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import yaml

from podberth_model.cluster.price_list import CAPACITY_TYPE, INSTANCE_TYPE
from podberth_model.errors import InputError
from podberth_model.files import opened, read_text
from podberth_sim.lab import controlplane as kube
from podberth_sim.placement.polls import DAEMON_USE
from podberth_sim.workloads.clusters import Cluster, Controller, Pool, Rule, Service
from podberth_sim.workloads.lists import MIB

USE = "example.com/use"  # On a pod template: "[cores, MiB]". Without it a pod uses what it requests.
_HOST, _ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
_REQUIRED, _PREFERRED = (
    f"{kind}DuringSchedulingIgnoredDuringExecution" for kind in ("required", "preferred")
)


def read_manifests(path: Path) -> list[kube.Object]:
    with opened(path) as stream:
        text = read_text(path, stream)
    try:
        documents = (
            [json.loads(text)] if text.lstrip().startswith(("{", "[")) else list(yaml.safe_load_all(text))
        )
        items = [item for each in documents if each for item in _items(each)]
        kinds = {item["kind"] for item in items if item["apiVersion"] and item["metadata"]["name"]}
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not JSON or YAML: {' '.join(str(error).split())}") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: each object needs an apiVersion, a kind and a name") from error
    if missing := {"Node", "Deployment"} - kinds:
        raise InputError(f"{path}: holds no {min(missing)}")
    return items


def _items(document: kube.Object | list[kube.Object]) -> list[kube.Object]:
    return document if isinstance(document, list) else document.get("items", [document])


def price_file(cluster: Cluster) -> str:
    rows = (f"{pool.instance_type},{pool.price}" for pool in cluster.pools)
    return "\n".join(["instance_type,hourly_price", *dict.fromkeys(rows), ""])


def capacity_of(pool: Pool) -> str:
    return "spot" if pool.spot else "on-demand"


def manifests_of(cluster: Cluster) -> list[kube.Object]:
    return [*_nodes(cluster), *workloads_of(cluster)]


def workloads_of(cluster: Cluster) -> Iterator[kube.Object]:
    pods = cluster.daemon_pods
    daemon = Service(replicas=0, cpu=cluster.daemon_cpu / pods, memory=cluster.daemon_memory / pods, pools=())
    daemon = replace(daemon, used_cpu=DAEMON_USE[0] * daemon.cpu, used_memory=DAEMON_USE[1] * daemon.memory)
    for number in range(pods):
        yield _workload("DaemonSet", f"agent-{number}", daemon, cluster)
    for number, service in enumerate(cluster.services):
        yield _workload(service.controller, f"app-{number}", service, cluster)


def node_of(pool: Pool, name: str) -> kube.Object:
    return kube.node(
        name,
        cpu=pool.cpu / 1000,
        memory=pool.memory,
        gpus=pool.gpus,
        pods=pool.pod_slots,
        zone=f"zone-{pool.zone}",
        labels={INSTANCE_TYPE: pool.instance_type, CAPACITY_TYPE: capacity_of(pool)},
    )


def _nodes(cluster: Cluster) -> Iterator[kube.Object]:
    numbers: Counter[str] = Counter()
    for pool in cluster.pools:
        kind = pool.instance_type.rpartition("-")[0] + ("-spot" if pool.spot else "")
        for _ in range(pool.count):
            numbers[kind] += 1
            yield node_of(pool, f"{kind}-{numbers[kind]}")


def _workload(kind: str, name: str, service: Service, cluster: Cluster) -> kube.Object:
    selector = {"matchLabels": {"app": name}}
    pod = kube.pod(
        name,
        cpu=service.cpu / 1000 or None,
        memory=service.memory or None,
        gpus=service.gpus,
        scheduler="default-scheduler",
        affinity=_affinity(service, selector, cluster),
    )["spec"]
    if service.over_zones is not Rule.NONE:
        action = "DoNotSchedule" if service.over_zones is Rule.REQUIRED else "ScheduleAnyway"
        spread = {"maxSkew": 1, "topologyKey": _ZONE, "whenUnsatisfiable": action, "labelSelector": selector}
        pod["topologySpreadConstraints"] = [spread]
    use = {USE: json.dumps([service.used_cpu / 1000, service.used_memory / MIB])}
    spec: kube.Object = {"template": {"metadata": {"labels": {"app": name}, "annotations": use}, "spec": pod}}
    if kind == Controller.JOB:
        pod["restartPolicy"], spec["parallelism"] = "Never", service.replicas
    else:
        spec |= {"selector": selector} | ({} if kind == "DaemonSet" else {"replicas": service.replicas})
    version = "batch/v1" if kind == Controller.JOB else "apps/v1"
    return {"apiVersion": version, "kind": str(kind), "metadata": {"name": name}, "spec": spec}


def _affinity(service: Service, selector: kube.Object, cluster: Cluster) -> kube.Object:
    types = sorted({cluster.pools[row].instance_type for row in service.pools})
    pools = [{"key": INSTANCE_TYPE, "operator": "In", "values": types}]
    affinity: kube.Object = {}
    if 0 < len(service.pools) < len(cluster.pools):
        affinity["nodeAffinity"] = {_REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": pools}]}}
    term = {"topologyKey": _HOST, "labelSelector": selector}
    if service.apart is Rule.REQUIRED:
        affinity["podAntiAffinity"] = {_REQUIRED: [term]}
    elif service.apart is Rule.PREFERRED:
        affinity["podAntiAffinity"] = {_PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}
    return affinity
