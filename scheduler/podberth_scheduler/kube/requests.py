"""What a pod asks of its node, added up by kube-scheduler's rules."""

from podberth_scheduler.kube.objects import Container, ContainerStatus, Pod, ResourceList
from podberth_scheduler.kube.quantities import thousandths

# Resource name -> thousandths of its unit.
Amounts = dict[str, int]


def amounts(resources: ResourceList | None) -> Amounts:
    return {name: thousandths(quantity) for name, quantity in resources.items()} if resources else {}


def pod_requests(pod: Pod) -> Amounts:
    """The most that the pod needs at any moment, from its first init container on."""
    spec = pod.spec
    running: Amounts = {}
    starting: Amounts = {}
    for container in spec.init_containers or ():
        if container.restart_policy == "Always":  # A sidecar stays, beside all that starts after it.
            _add(running, _container_requests(pod, container, pod.status.init_container_statuses))
        else:
            alone = _container_requests(pod, container, None)
            _add(alone, running)
            _raise_to(starting, alone)
    for container in spec.containers or ():
        _add(running, _container_requests(pod, container, pod.status.container_statuses))
    _raise_to(running, starting)
    if spec.resources is not None:
        for name, amount in amounts(spec.resources.requests).items():
            if name in ("cpu", "memory") or name.startswith("hugepages-"):
                running[name] = amount
    _add(running, amounts(spec.overhead))
    return running


def _container_requests(
    pod: Pod, container: Container, statuses: tuple[ContainerStatus, ...] | None
) -> Amounts:
    asked = amounts(container.resources.requests if container.resources else None)
    for status in statuses or ():
        if status.name == container.name and status.resources is not None:
            # During a resize the node holds the larger of old and new, unless it has refused the new.
            if pod.has_condition("PodResizePending", reason="Infeasible"):
                asked = {}
            _raise_to(asked, amounts(status.resources.requests))
            _raise_to(asked, amounts(status.allocated_resources))
    return asked


def _add(total: Amounts, more: Amounts) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount


def _raise_to(total: Amounts, floor: Amounts) -> None:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)
