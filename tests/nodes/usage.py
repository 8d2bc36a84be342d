"""Does metrics-server's part: turns the kubelets' real counters into the stand-in's samples."""

from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from podberth_sim.controlplane import ControlPlaneError


def relay_usage(plane, metrics, nodes, stop):
    before = {}
    while not stop.wait(10):
        for node in nodes:
            with suppress(ControlPlaneError):  # A busy guest may not answer.
                text = plane.kubectl("get", "--raw", f"/api/v1/nodes/{node}/proxy/metrics/resource")
                now = {
                    (sample.name, node, sample.labels.get("namespace"), sample.labels.get("pod")): sample
                    for family in text_string_to_metric_families(text)
                    for sample in family.samples
                }
                _report(metrics, before, now)
                before |= now


def _report(metrics, before, now):
    for (name, node, namespace, pod), sample in now.items():
        kind, earlier = (
            name.removesuffix("_cpu_usage_seconds_total"),
            before.get((name, node, namespace, pod)),
        )
        memory = now.get((f"{kind}_memory_working_set_bytes", node, namespace, pod))
        if kind in ("node", "pod") and memory and earlier and sample.timestamp > earlier.timestamp:
            cores = max(sample.value - earlier.value, 0) / (sample.timestamp - earlier.timestamp)
            if pod:
                metrics.set_pod(pod, namespace=namespace, cpu=cores, memory=memory.value)
            else:
                metrics.set_node(node, cpu=cores, memory=memory.value)
