"""A real Prometheus that scrapes replicas as the Prometheus Operator would for a PodMonitor."""

import math
import re

import urllib3
import yaml

from podberth_sim.controlplane import free_port
from podberth_sim.lab.controlplane.api import answers
from podberth_sim.lab.controlplane.processes import LOOPBACK, clean_environment
from tests.chart.rendering import prometheus_program


def _relabelings(rules):
    return [{re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in rule.items()} for rule in rules]


def _job(endpoint, namespace, replicas):
    targets = []
    for number, replica in enumerate(replicas):
        container, address = replica.port(endpoint["port"])
        labels = {"namespace": namespace, "pod": f"replica-{number}", "container": container}
        targets.append({"targets": [address], "labels": labels})
    return {
        "job_name": endpoint["port"],
        "scheme": endpoint.get("scheme", "http"),
        "tls_config": {
            "insecure_skip_verify": endpoint.get("tlsConfig", {}).get("insecureSkipVerify", False)
        },
        "static_configs": targets,
        "relabel_configs": _relabelings(endpoint["relabelings"]),
        "metric_relabel_configs": _relabelings(endpoint.get("metricRelabelings", [])),
    }


class Prometheus:
    def __init__(self, group, *, monitor, rules, replicas):
        namespace, endpoints = monitor["metadata"]["namespace"], monitor["spec"]["podMetricsEndpoints"]
        config = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [_job(endpoint, namespace, replicas) for endpoint in endpoints],
        }
        (group.folder / "rules.yaml").write_text(yaml.safe_dump(rules["spec"]))
        (group.folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        address = f"{LOOPBACK}:{free_port()}"
        self._url = f"http://{address}"
        command = [
            prometheus_program("prometheus"),
            f"--config.file={group.folder}/prometheus.yaml",
            f"--storage.tsdb.path={group.folder}/samples",
            f"--web.listen-address={address}",
        ]
        group.launch(
            "prometheus", command, env=clean_environment(), ready=lambda: answers(f"{self._url}/-/ready")
        ).wait_ready()

    def get(self, path, **fields):
        reply = urllib3.request("GET", f"{self._url}/api/v1/{path}", fields=fields, timeout=60).json()
        assert reply["status"] == "success", (fields, reply)
        return reply["data"]

    def values(self, query):
        """The numbers that a query gives now. NaN is no number: Grafana would draw nothing."""
        found = (float(series["value"][1]) for series in self.get("query", query=query)["result"])
        return [value for value in found if math.isfinite(value)]
