"""A `podberth serve` process, seen from outside: the offline side never imports the live one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from podberth_sim.lab.controlplane.api import answers
from podberth_sim.lab.controlplane.processes import LOOPBACK, Process, ProcessGroup, free_port
from podberth_sim.lab.controlplane.waiting import DEADLINE_SECONDS


@dataclass(frozen=True)
class Extender:
    url: str
    process: Process

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the Prometheus samples that have this name and at least these labels."""
        text = urllib3.request("GET", f"{self.url}/metrics", timeout=DEADLINE_SECONDS).data.decode()
        return metric_in(text, name, **labels)


def start_server(
    group: ProcessGroup,
    command: Sequence[str],
    *,
    env: Mapping[str, str],
    wait: bool = True,
    flag: str = "--port",
) -> Extender:
    """Runs a program that takes its port from `flag`, and answers /readyz."""
    url = f"http://{LOOPBACK}:{(port := free_port())}"
    process = group.launch(
        "podberth", [*command, f"{flag}={port}"], env=env, ready=lambda: answers(f"{url}/readyz")
    )
    if wait:
        process.wait_ready()
    return Extender(url, process)


def metric_in(text: str, name: str, /, **labels: str) -> float:
    lines = "\n".join(line for line in text.splitlines() if line.startswith(name))  # Parsing is slow.
    return sum(
        sample.value
        for family in text_string_to_metric_families(lines)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )
