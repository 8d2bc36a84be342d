"""A real Prometheus that holds a recording's history, in the form of kube-state-metrics and cAdvisor."""

import math
import subprocess
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field

from podberth_model.cluster import facts
from podberth_model.cluster.facts import MIB
from podberth_model.recording import records
from podberth_sim.controlplane import free_port
from podberth_sim.lab.controlplane.processes import LOOPBACK, clean_environment
from tests.chart.rendering import prometheus_program

CPU, MEMORY = "container_cpu_usage_seconds_total", "container_memory_working_set_bytes"
KEPT_SECONDS = 600  # for which a finished pod keeps its series


@dataclass
class Life:
    record: facts.Pod
    node: str = ""
    end: float = math.inf
    times: list = field(default_factory=list)
    use: list = field(default_factory=list)
    counter: float = 0.0

    def at(self, time):
        return self.use[min(bisect_left(self.times, time), len(self.use) - 1)] if self.use else (0, 0)


def lives_in(lines):
    lives = {line.number: Life(line) for line in lines if isinstance(line, facts.Pod)}
    for line in lines:
        if isinstance(line, records.Bound):
            lives[line.number].node = line.node
        elif isinstance(line, records.Ended):
            lives[line.number].end = line.time
        elif isinstance(line, facts.Usage):
            for number, cpu, memory in zip(line.pods, line.pod_cpu, line.pod_memory, strict=True):
                lives[number].times.append(line.time)
                lives[number].use.append((cpu / 1000, memory * MIB))
    return sorted(lives.values(), key=lambda life: life.record.time)


def pod_series(life, time, interval):
    record, app = life.record, life.record.owner.rpartition("/")[2]
    named = f'namespace="default",pod="{app}-{record.uid}"'
    known = f'{named},uid="{record.uid}"'
    yield (
        "kube_pod_info",
        f'{known},node="{life.node}",created_by_kind="ReplicaSet",created_by_name="{app}-1"',
        1,
    )
    yield "kube_pod_status_phase", f'{known},phase="Succeeded"', int(time >= life.end)
    for resource, amount in (("cpu", record.requests.cpu / 1000), ("memory", record.requests.memory)):
        yield (
            "kube_pod_container_resource_requests",
            f'{known},container="main",resource="{resource}"',
            amount,
        )
    if time < life.end:
        cpu, memory = life.at(time)
        restarted = (time // interval + record.number) % 97 == 0
        life.counter = cpu * interval + life.counter * (not restarted)
        # The pod's own cgroup repeats its containers' use.
        for container in ("main", "") if record.number % 4 == 0 else ("main",):
            yield CPU, f'{named},container="{container}"', life.counter
            yield MEMORY, f'{named},container="{container}"', memory


def scrapes_of(lines, interval):
    """Yield each scrape's time and series. Every second pod finishes, and the others are deleted."""
    nodes, waiting, present = (
        [line for line in lines if isinstance(line, facts.Node)],
        lives_in(lines)[::-1],
        [],
    )
    counters = Counter()
    for time in range(int(lines[0].time), int(lines[-1].time) + 1, interval):
        while waiting and waiting[-1].record.time <= time:
            present.append(waiting.pop())
        present = [life for life in present if time < life.end + KEPT_SECONDS * (life.record.number % 2)]
        series = [each for life in present for each in pod_series(life, time, interval)]
        for app in {life.record.owner.rpartition("/")[2] for life in present}:
            series.append(
                ("kube_replicaset_owner", f'namespace="default",replicaset="{app}-1",owner_name="{app}"', 1)
            )
        cpu, memory = Counter(), Counter()
        for life in (life for life in present if time < life.end):
            cpu[life.node] += life.at(time)[0] * interval
            memory[life.node] += life.at(time)[1]
        counters.update(cpu)
        for node in nodes:
            root = f'instance="{node.name}",id="/",container=""'
            series += [(CPU, root, counters[node.name]), (MEMORY, root, memory[node.name])]
            room = {"cpu": node.room.cpu / 1000, "memory": node.room.memory, "pods": node.pod_slots}
            named = f'node="{node.name}"'
            series += [
                ("kube_node_status_allocatable", f'{named},resource="{k}"', v) for k, v in room.items()
            ]
            series.append(("kube_node_labels", f'{named},label_node_kubernetes_io_instance_type="m"', 1))
        yield time, series


def samples_with_prices(lines, interval):
    """Yield the samples of nodes that come and go, with OpenCost's prices and no usage."""
    nodes, pods, waiting = {}, {}, lines[:0:-1]
    for time in range(int(lines[0].time), int(lines[-1].time), interval):
        while waiting and waiting[-1].time <= time:
            match line := waiting.pop():
                case facts.Node():
                    nodes[line.name] = line
                case facts.Pod():
                    pods[line.number] = line
                case records.Gone():
                    del nodes[line.name]
                case records.Ended():
                    del pods[line.number]
        for node in nodes.values():
            named = f'node="{node.name}"'
            yield (
                "node_total_hourly_cost",
                f'{named},instance_type="{node.instance_type}",region="r"',
                node.price,
                time,
            )
            for resource, amount in (_amounts(node.room) | {"pods": node.pod_slots}).items():
                yield "kube_node_status_allocatable", f'{named},resource="{resource}"', amount, time
        for pod in pods.values():
            named = f'namespace="default",pod="{pod.uid}",uid="{pod.uid}"'
            owner = f'created_by_kind="ReplicaSet",created_by_name="{pod.owner.rpartition("/")[2]}"'
            yield "kube_pod_info", f'{named},node="{pod.node}",{owner}', 1, time
            for resource, amount in _amounts(pod.requests).items():
                yield (
                    "kube_pod_container_resource_requests",
                    f'{named},container="a",resource="{resource}"',
                    amount,
                    time,
                )


def _amounts(room):
    return {"cpu": room.cpu / 1000, "memory": room.memory} | (
        {"nvidia_com_gpu": room.gpus} if room.gpus else {}
    )


def backfill(folder, samples):
    """Takes each sample's metric, labels, value and time, in order of time."""
    with (folder / "samples.txt").open("w") as file:
        file.writelines(f"{metric}{{{labels}}} {value} {time}\n" for metric, labels, value, time in samples)
        file.write("# EOF\n")
    command = ["tsdb", "create-blocks-from", "--max-block-duration=54h", "-q", "openmetrics"]
    subprocess.run(
        [prometheus_program("promtool"), *command, folder / "samples.txt", folder / "data"], check=True
    )


def serve(group, folder, *flags):
    """Return the address of a Prometheus with the folder's samples."""
    (folder / "prometheus.yaml").write_text("{}")
    address = f"{LOOPBACK}:{free_port()}"
    command = [
        prometheus_program("prometheus"),
        f"--config.file={folder}/prometheus.yaml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
        *flags,
    ]
    process = group.launch(
        "prometheus", command, env=clean_environment(), ready=lambda: "ready to receive" in process.log()
    )
    process.wait_ready()
    return address
