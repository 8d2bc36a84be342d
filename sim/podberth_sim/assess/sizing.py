"""The requests that the Vertical Pod Autoscaler would recommend by default, from a history's usage."""

import math
from typing import Any, NamedTuple

import numpy as np
import yaml
from msgspec.structs import replace

from podberth_model.cluster.facts import MIB, Pod, Room
from podberth_model.compiled import Floats
from podberth_model.errors import InputError
from podberth_sim.replay.history import History
from podberth_sim.workloads.lists import TICK_SECONDS
from podberth_sim.workloads.sizing import LEAST_CPU, LEAST_MEMORY, MARGIN, PERCENTILE
from podberth_sim.workloads.timelines import DAY

HALF_LIFE = DAY
SHORTEST = DAY - 2 * TICK_SECONDS  # from the first poll of a day's history to its last
_FIRST_BUCKET, _GROWTH, _BUCKETS = 10.0, 1.05, 240  # millicores; each bucket's edge is this much higher
_LARGEST = 0.8  # of a pod's node, so that it still fits there
_TARGETS = {
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "ReplicaSet": "apps/v1",
    "Rollout": "argoproj.io/v1alpha1",
}


class Suggestion(NamedTuple):
    """For one pod of a workload, with all its containers. None leaves a request as it is."""

    owner: str
    pods: int
    requests: Room  # today's
    cpu: int | None
    memory: int | None

    def applied_to(self, requests: Room) -> Room:
        return replace(requests, cpu=self.cpu or requests.cpu, memory=self.memory or requests.memory)

    def as_json(self) -> dict[str, Any]:
        return {
            "owner": self.owner,
            "pods": self.pods,
            "cpu_millicores": {"today": self.requests.cpu, "suggested": self.cpu},
            "memory_bytes": {"today": self.requests.memory, "suggested": self.memory},
        }


def _percentile(weights: Floats) -> Any:
    """Return, for each row, the first column by which that share of its weight is reached."""
    sums = weights.cumsum(axis=1)
    return (sums >= PERCENTILE / 100 * sums[:, -1:]).argmax(axis=1)


def _recommended(history: History, rows: dict[int, int]) -> tuple[Floats, Floats, Floats]:
    """Return each workload's CPU, its memory and its peak, and for how long it was measured."""
    count, days = len(rows), math.floor(history.seconds / DAY) + 1
    row_of = np.array([rows.get(each, count) for each in history.lifecycles["workload"].tolist()])
    buckets, peaks = np.zeros((count + 1, _BUCKETS)), np.zeros((count + 1, days))
    measured, ends = np.zeros(count + 1), [*(poll.time for poll in history.polls[1:]), history.seconds]
    for poll, end in zip(history.polls, ends, strict=True):
        own, age, (cpu, memory) = row_of[poll.pods], history.seconds - poll.time, poll.pod_use.T
        bucket = np.ceil(np.log(np.maximum(cpu / _FIRST_BUCKET, 1)) / math.log(_GROWTH)).astype(int)
        np.add.at(buckets, (own, np.minimum(bucket, _BUCKETS - 1)), 0.5 ** (age / HALF_LIFE))
        np.maximum.at(peaks[:, int(age // DAY)], own, memory)
        measured[own] += end - poll.time
    order = np.argsort(peaks, axis=1)
    rising = np.take_along_axis(peaks, order, axis=1)
    usual = rising[np.arange(count + 1), _percentile((rising > 0) * 0.5 ** (order * DAY / HALF_LIFE))]
    cpu = np.maximum(MARGIN * _FIRST_BUCKET * _GROWTH ** _percentile(buckets), LEAST_CPU)
    return cpu, np.stack([np.maximum(MARGIN * usual, LEAST_MEMORY), rising[:, -1]], axis=1), measured


def _examples(history: History) -> dict[str, list[Pod]]:
    """A Job's pod may peak between two polls, and a DaemonSet's use goes by its node."""
    found: dict[str, list[Pod]] = {}
    for pod in history.present.pods:
        if pod.owner and pod.node and not (pod.daemon or pod.controller == "Job"):
            found.setdefault(pod.owner, []).append(pod)
    return found


def suggestions(history: History) -> list[Suggestion]:
    """Return one for each of today's workloads whose use was measured for a day or more."""
    pods, rooms = _examples(history), {node.name: node.room for node in history.node_records}
    if history.snapshot or not (pods and history.polls):
        return []
    workloads = dict(
        zip((p.owner for p in history.pod_records), history.lifecycles["workload"].tolist(), strict=True)
    )
    cpu, memory, measured = _recommended(history, {workloads[owner]: row for row, owner in enumerate(pods)})
    found = []
    for row, (owner, own) in enumerate(pods.items()):
        newest = max(own, key=lambda pod: pod.created)
        room, asked = rooms[newest.node], newest.requests
        cores = min(cpu[row], max(_LARGEST * room.cpu, asked.cpu))
        size = max(min(memory[row, 0], max(_LARGEST * room.memory, asked.memory)), memory[row, 1])
        amounts = {"cpu": math.ceil(cores), "memory": math.ceil(size / MIB) * MIB}
        # Its HorizontalPodAutoscaler would add pods until they used as little of their requests as before.
        wanted = [None if (owner, name) in history.scaled_on else amount for name, amount in amounts.items()]
        if measured[row] >= SHORTEST and any(wanted):
            found.append(Suggestion(owner, len(own), asked, *wanted))
    return found


def _target(pod: Pod) -> tuple[str, str, str]:
    """Return the namespace, kind and name of what manages the pod."""
    namespace, kind, name = [*pod.owner.split("/", 2), "", ""][:3]
    if pod.deployed:
        kind = "Deployment"
    elif kind == "ReplicaSet" and pod.name.count("-") > f"{namespace}{name}".count("-") + 1:
        kind = "Rollout"  # Its pods' names have a revision, as a Deployment's do.
    return namespace, kind, name


def vpa_objects(history: History) -> str:
    """Return YAML. They only recommend, and so evict and change nothing."""
    pods, objects = _examples(history), []
    for each in suggestions(history):
        namespace, kind, name = _target(pods[each.owner][0])
        controlled = [resource for resource in ("cpu", "memory") if getattr(each, resource)]
        spec = {
            "targetRef": {"apiVersion": _TARGETS.get(kind), "kind": kind, "name": name},
            "updatePolicy": {"updateMode": "Off"},
            "resourcePolicy": {
                "containerPolicies": [{"containerName": "*", "controlledResources": controlled}]
            },
        }
        metadata = {
            "name": name if kind == "Deployment" else f"{name}-{kind.lower()}",
            "namespace": namespace,
        }
        head = {"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler"}
        if name and kind in _TARGETS:  # A hashed owner has neither.
            objects.append(head | {"metadata": metadata, "spec": spec})
    if not objects:
        raise InputError(f"{history.name}: --vpa needs workloads with their names and a day or more of usage")
    return yaml.safe_dump_all(objects, sort_keys=False)
