"""What a workload's own object says of its roll-outs, and of the pod that it would create."""

import math
import re
from collections.abc import Callable

from msgspec.structs import replace

from podberth_model.cluster import facts
from podberth_scheduler.kube.objects import Container, Pod, Requirements
from podberth_scheduler.kube.requests import Amounts, pod_requests
from podberth_scheduler.kube.workloads import RollingUpdate, Workload
from podberth_scheduler.state.shapes import without_revision

_COUNT = re.compile(r"([0-9]{1,9})(%?)")


def _pods(stated: int | str | None, replicas: int, rounded: Callable[[float], int]) -> int:
    found = _COUNT.fullmatch("25%" if stated is None else str(stated))
    if found is None:
        return 0
    return rounded(int(found[1]) * replicas / 100) if found[2] else int(found[1])


def workload_facts(kind: str, item: Workload, now: float) -> facts.Workload | None:
    """A Deployment's pods name their owner as a ReplicaSet's do. Its own ReplicaSets add nothing."""
    if item.controller and item.controller.kind == "Deployment":
        return None
    spec, status, replicas = item.spec, item.status, min(max(item.spec.replicas, 0), 2**31)
    name = (
        without_revision(item.metadata.name, item.metadata.labels or {})
        if kind == "ReplicaSet"
        else item.metadata.name
    )
    if name != item.metadata.name and not replicas:  # An old revision says nothing of the workload.
        return None
    surge, unavailable = 0, 1
    if kind == "Deployment" and spec.strategy.type == "Recreate":
        unavailable = replicas
    elif kind == "Deployment":
        limits = spec.strategy.rolling_update or RollingUpdate()
        surge = _pods(limits.max_surge, replicas, math.ceil)
        unavailable = _pods(limits.max_unavailable, replicas, math.floor) or (0 if surge else 1)
    return facts.Workload(
        now,
        name=f"{item.metadata.namespace}/{'ReplicaSet' if kind == 'Deployment' else kind}/{name}",
        replicas=replicas,
        surge=min(surge, 2**31),
        unavailable=min(unavailable, 2**31),
        min_ready=min(max(spec.min_ready_seconds, 0), 2**31),
        paused=spec.paused,
        recreates=spec.strategy.type == "Recreate",
        rolling=kind == "Deployment"
        and status.observed_generation > 0
        and status.updated_replicas < status.replicas,
    )


def replacement_requests(pod: Pod, controller: Workload) -> Amounts:
    """Return the least that a new pod would ask for: the template's requests, beside injected containers."""
    template = controller.spec.template.spec
    stated = {each.name: each for each in (*(template.init_containers or ()), *(template.containers or ()))}

    def restored(containers: tuple[Container, ...] | None) -> tuple[Container, ...]:
        return tuple(
            replace(each, resources=stated[each.name].resources or Requirements())
            if each.name in stated
            else each
            for each in containers or ()
        )

    spec = replace(pod.spec, resources=template.resources or pod.spec.resources)
    return pod_requests(
        Pod(
            spec=replace(
                spec, containers=restored(spec.containers), init_containers=restored(spec.init_containers)
            )
        )
    )


def is_outdated(pod: Pod, controller: Workload) -> bool:
    """A StatefulSet may have a revision staged, and a ReplicaSet's template may have been edited."""
    latest, template = controller.status.update_revision, controller.spec.template.spec
    if latest and (pod.metadata.labels or {}).get("controller-revision-hash", latest) != latest:
        return True
    wanted, has = (spec.affinity.node_affinity if spec.affinity else None for spec in (template, pod.spec))
    if wanted and wanted.required and not (has and has.required):
        return True
    return not (template.node_selector or {}).items() <= (pod.spec.node_selector or {}).items()
