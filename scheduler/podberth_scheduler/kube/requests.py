"""What a pod asks of its node, with the API server's defaults, added up by kube-scheduler's rules."""

from podberth_scheduler.kube.objects import Container, ContainerStatus, Pod, Requirements, ResourceList
from podberth_scheduler.kube.quantities import thousandths

# Resource name -> thousandths of its unit.
Amounts = dict[str, int]
# Whole or time-sliced devices, of any vendor: nvidia.com/gpu, nvidia.com/gpu.shared, amd.com/gpu.
GPU_ENDINGS = ("/gpu", "/gpu.shared")
_UNSTATED = Requirements()


def amounts(resources: ResourceList | None) -> Amounts:
    return {name: thousandths(quantity) for name, quantity in resources.items()} if resources else {}


def whole(amount: int) -> int:
    return -(-amount // 1000)


def devices(held: Amounts) -> tuple[str, ...]:
    """The extended resources among these amounts."""
    return tuple(sorted(name for name, amount in held.items() if amount and "/" in name))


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
    if starting:
        _raise_to(running, starting)
    if spec.resources is not None:
        # A limit of the whole pod stands in for its request, unless a container asks for that CPU or memory.
        limits = amounts(spec.resources.limits).items()
        implied = {name: limit for name, limit in limits if name not in running or "hugepages-" in name}
        stated = implied | amounts(spec.resources.requests)
        held = _during_resize(pod, stated, pod.status.resources, pod.status.allocated_resources)
        for name in stated:
            if name in ("cpu", "memory") or name.startswith("hugepages-"):
                running[name] = held.get(name, 0)
    if spec.overhead:
        _add(running, amounts(spec.overhead))
    return running


def _container_requests(
    pod: Pod, container: Container, statuses: tuple[ContainerStatus, ...] | None
) -> Amounts:
    stated = container.resources or _UNSTATED
    asked = amounts(stated.limits) | amounts(stated.requests)  # A limit with no request counts as one.
    for status in statuses or ():
        if status.name == container.name:
            return _during_resize(pod, asked, status.resources, status.allocated_resources)
    return asked


def _during_resize(
    pod: Pod, asked: Amounts, actual: Requirements | None, allocated: ResourceList | None
) -> Amounts:
    """The node holds the larger of old and new, unless it has refused the new."""
    if actual is None:
        return asked
    held = {} if pod.has_condition("PodResizePending", reason="Infeasible") else dict(asked)
    _raise_to(held, amounts(actual.requests))
    _raise_to(held, amounts(allocated))
    return held


def _add(total: Amounts, more: Amounts) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount


def _raise_to(total: Amounts, floor: Amounts) -> None:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)
