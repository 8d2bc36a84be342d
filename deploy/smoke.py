"""Checks an installed Podberth on any cluster. It needs only Python, kubectl and Helm.

It runs two small example workloads in a new namespace, and deletes that namespace afterwards.
"""

import argparse
import json
import re
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

EXAMPLES = [Path(__file__).parent / "examples" / name for name in ("web.yaml", "batch.yaml")]
EXAMPLE_PODS = 7


class Failure(Exception):
    """A check did not pass, or a program refused."""


@dataclass(frozen=True)
class Smoke:
    kubeconfig: Path
    namespace: str
    release: str
    scheduler_name: str
    timeout: int

    def run(self, program: str, *arguments: str, stdin: str = "") -> str:
        command = [program, f"--kubeconfig={self.kubeconfig}", *arguments]
        try:
            done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        except OSError as error:
            raise Failure(f"cannot run {program}: {error.strerror}") from error
        if done.returncode:
            raise Failure(f"{program} {' '.join(arguments)}: {' '.join(done.stderr.split())}")
        return done.stdout

    def items(self, kind: str, namespace: str, *selectors: str) -> list[Any]:
        text = self.run("kubectl", "get", kind, "-n", namespace, "-o", "json", *selectors)
        return list(json.loads(text)["items"])

    def expect(self, what: str, holds: Callable[[], object]) -> None:
        print(f"{what} ...", end=" ", flush=True)
        deadline = time.monotonic() + self.timeout
        while not holds():
            if time.monotonic() > deadline:
                print("no")
                raise Failure(f"still not true after {self.timeout} s: {what}")
            time.sleep(0.5)
        print("yes")

    def check_leader(self) -> None:
        renewals: set[str] = set()

        def renewed() -> bool:
            named = f"--field-selector=metadata.name={self.scheduler_name}"
            leases = self.items("leases", self.namespace, named)
            renewals.update(lease["spec"].get("renewTime", "") for lease in leases)
            return len(renewals) > 1

        self.expect(f"a leader renews the Lease {self.namespace}/{self.scheduler_name}", renewed)

    def check_binding(self, namespace: str) -> None:
        text = "\n---\n".join(path.read_text() for path in EXAMPLES)
        text = text.replace("schedulerName: podberth", f"schedulerName: {json.dumps(self.scheduler_name)}")
        self.run("kubectl", "apply", "-n", namespace, "-f", "-", stdin=text)
        self.expect(
            f"{self.scheduler_name} binds the {EXAMPLE_PODS} example pods",
            lambda: len(self.items("pods", namespace, "--field-selector=spec.nodeName!=")) >= EXAMPLE_PODS,
        )

    def check_running(self, namespace: str) -> None:
        """The checks that need kubelets."""
        started = ("Running", "Succeeded")
        self.expect(
            "the example pods start",
            lambda: all(pod["status"]["phase"] in started for pod in self.items("pods", namespace)),
        )
        self.expect(
            "`helm test` passes", lambda: self.run("helm", "test", self.release, "-n", self.namespace)
        )
        self.expect("usage is read from metrics.k8s.io", lambda: self.metric("podberth_usage_available"))

    def metric(self, series: str) -> float:
        """The sum over the replicas, read through the API server's proxy."""
        labels = f"--selector=app.kubernetes.io/instance={self.release},app.kubernetes.io/component=scheduler"
        total = 0.0
        for pod in self.items("pods", self.namespace, labels):
            if "deletionTimestamp" in pod["metadata"]:  # Just after an upgrade, it may no longer answer.
                continue
            path = f"/api/v1/namespaces/{self.namespace}/pods/{pod['metadata']['name']}:9090/proxy/metrics"
            text = self.run("kubectl", "get", "--raw", path)
            total += sum(map(float, re.findall(rf"^{re.escape(series)} (\S+)$", text, re.MULTILINE)))
        return total

    def check(self, *, api_only: bool) -> None:
        decisions = 'podberth_decisions_total{outcome="network"}'
        self.check_leader()
        before = 0.0 if api_only else self.metric(decisions)
        namespace = f"podberth-smoke-{uuid.uuid4().hex[:8]}"
        self.run("kubectl", "create", "namespace", namespace)
        try:
            self.check_binding(namespace)
            if not api_only:
                self.expect("the network chose for them", lambda: self.metric(decisions) > before)
                self.check_running(namespace)
        finally:
            self.run("kubectl", "delete", "namespace", namespace, "--wait=false")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeconfig", type=Path, required=True, help="its current context is used")
    parser.add_argument("--namespace", default="podberth", help="where Podberth is installed")
    parser.add_argument("--release", default="podberth", help="the Helm release")
    parser.add_argument("--scheduler-name", default="podberth")
    parser.add_argument("--timeout", type=int, default=180, help="seconds for each check")
    parser.add_argument("--api-only", action="store_true", help="leave out the checks that need kubelets")
    options = vars(parser.parse_args())
    api_only = options.pop("api_only")
    if not options["kubeconfig"].is_file():
        parser.exit(2, f"smoke: {options['kubeconfig']}: no such kubeconfig file\n")
    try:
        Smoke(**options).check(api_only=api_only)
    except Failure as failure:
        sys.exit(f"smoke: {failure}")


if __name__ == "__main__":
    main()
