"""Starts the programs of one control plane."""

import platform
import subprocess
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import urllib3
import yaml

from podberth_model.commands import PODBERTH
from podberth_sim.lab.controlplane.api import Api, answers
from podberth_sim.lab.controlplane.credentials import Credentials, write_kubeconfig
from podberth_sim.lab.controlplane.extender import Extender, metric_in, start_server
from podberth_sim.lab.controlplane.metrics import MetricsStandIn
from podberth_sim.lab.controlplane.objects import Object
from podberth_sim.lab.controlplane.processes import (
    LOOPBACK,
    Process,
    ProcessGroup,
    clean_environment,
    free_port,
)
from podberth_sim.lab.controlplane.programs import find_program
from podberth_sim.lab.controlplane.waiting import DEADLINE_SECONDS, ControlPlaneError

# Never node-lifecycle: it taints nodes that have no kubelet, and evicts their pods.
WORKLOAD_CONTROLLERS = ("deployment", "replicaset", "statefulset", "daemonset", "job", "garbagecollector")
# These admission plugins wait for controllers that usually do not run here.
_NEED_CONTROLLERS = {"ServiceAccount", "TaintNodesByCondition"}


class ControlPlane:
    """Entering starts etcd and kube-apiserver, `start_*` adds the rest, and leaving stops it all.

    Planes share nothing, so several can run at once.
    """

    api: Api
    apiserver: Process
    kubeconfig: Path  # An administrator's.

    def __init__(self, *, admission_plugins: Sequence[str] = (), apiserver_flags: Sequence[str] = ()) -> None:
        """`admission_plugins` are enabled beside the default ones."""
        self._plugins, self._apiserver_flags = admission_plugins, apiserver_flags

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._group = ProcessGroup()
            stack.callback(self._group.close)
            self.folder = self._group.folder
            self._credentials = Credentials(self.folder)
            url = f"https://{LOOPBACK}:{(port := free_port())}"
            self.api = Api(
                url, certificate=self._credentials.certificate, token=self._credentials.admin_token
            )
            stack.callback(self.api.close)
            self.kubeconfig = self.kubeconfig_for(self._credentials.admin_token)
            self.apiserver = self._start_apiserver(port, etcd=self._start_etcd())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def minor(self) -> int:
        """The 34 of Kubernetes 1.34."""
        return int(self.api.get("/version")["minor"])

    @property
    def certificate(self) -> Path:
        """The self-signed one that all its servers use."""
        return self._credentials.certificate

    def kubeconfig_for(self, token: str) -> Path:
        """A kubeconfig for this plane that uses another token, such as one from `api.token`."""
        cluster = {"server": self.api.url, "certificate-authority": str(self._credentials.certificate)}
        return write_kubeconfig(self._new_file("kubeconfig"), cluster, user={"token": token})

    def start_metrics(self) -> MetricsStandIn:
        """Adds metrics.k8s.io. Until then the plane is a cluster without metrics-server."""
        stand_in = MetricsStandIn(self.api, self._credentials)
        self._stack.callback(stand_in.close)
        stand_in.register()
        return stand_in

    def start_extender(
        self,
        *flags: str,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
        wait: bool = True,
    ) -> Extender:
        """Runs `podberth serve` with further `flags`, and by default waits until it is ready."""
        command = [*PODBERTH, "serve", f"--kubeconfig={kubeconfig or self.kubeconfig}", f"--host={LOOPBACK}"]
        return start_server(
            self._group, [*command, *flags], env={**self._environment(), **(env or {})}, wait=wait
        )

    def start_repacker(self, extender: Extender, *flags: str, kubeconfig: Path | None = None) -> Extender:
        """Runs `podberth repack` with further `flags`. The result has its metrics and its process."""
        command = [*PODBERTH, "repack", f"--kubeconfig={kubeconfig or self.kubeconfig}", *flags]
        command.append(f"--extender-url={extender.url}")
        return start_server(self._group, command, env=self._environment(), flag="--metrics-port")

    def start_expander(self, *flags: str) -> tuple[Extender, str]:
        """Runs `podberth expander`. Returns its metrics and process, and the address of its service."""
        port, tls = (
            free_port(),
            (f"--tls-cert-file={self.certificate}", f"--tls-key-file={self._credentials.key}"),
        )
        command = [*PODBERTH, "expander", f"--kubeconfig={self.kubeconfig}", f"--port={port}", *tls, *flags]
        return start_server(
            self._group, command, env=self._environment(), flag="--metrics-port"
        ), f"{LOOPBACK}:{port}"

    def start_program(
        self, command: Sequence[str | Path], env: Mapping[str, str], ready: Callable[[], bool]
    ) -> Process:
        """Runs any other program that works on this plane, such as an autoscaler."""
        process = self._group.launch(
            Path(command[0]).name, command, env={**self._environment(), **env}, ready=ready
        )
        process.wait_ready()
        return process

    def start_queue(self, *flags: str) -> Extender:
        """Runs `podberth queue`. The result has its metrics and its process."""
        command = [*PODBERTH, "queue", f"--kubeconfig={self.kubeconfig}", *flags]
        return start_server(self._group, command, env=self._environment(), flag="--metrics-port")

    def podberth_config(self, extender_url: str, *flags: str) -> Object:
        """What `podberth scheduler-config` prints."""
        config: Object = yaml.safe_load(
            self.podberth("scheduler-config", f"--extender-url={extender_url}", *flags)
        )
        return config

    def start_scheduler(self, config: Object, *, qps: int | None = None) -> Process:
        """Runs kube-scheduler. `qps` lifts its limit on API calls, which caps it near 60 pods a second."""
        return self.start_measured_scheduler(config, qps=qps)[0]

    def start_measured_scheduler(
        self, config: Object, *, qps: int | None = None
    ) -> tuple[Process, Callable[[str], float]]:
        """The same, with a function that reads one of kube-scheduler's own metrics."""
        connection = {"kubeconfig": str(self.kubeconfig), **config.get("clientConnection", {})}
        if qps:
            connection |= {"qps": qps, "burst": qps}
        path = self._new_file("scheduler")
        path.write_text(yaml.safe_dump({**config, "clientConnection": connection}))
        port = free_port()

        def metric(name: str) -> float:
            with urllib3.PoolManager(ca_certs=str(self._credentials.certificate)) as http:
                reply = http.request("GET", f"https://{LOOPBACK}:{port}/metrics", timeout=DEADLINE_SECONDS)
            return metric_in(reply.data.decode(), name)

        flags = (f"--config={path}", "--authorization-always-allow-paths=/healthz,/readyz,/metrics")
        probe = "readyz" if self.minor >= 31 else "healthz"
        return self._start_component("kube-scheduler", *flags, probe=probe, port=port), metric

    def start_controllers(
        self, controllers: Sequence[str] = WORKLOAD_CONTROLLERS, *, qps: int = 20
    ) -> Process:
        """Runs kube-controller-manager, so that Deployments and Jobs make pods."""
        flags = [f"--kubeconfig={self.kubeconfig}", f"--controllers={','.join(controllers)}"]
        flags += [f"--kube-api-qps={qps}", f"--kube-api-burst={qps * 3 // 2}"]
        flags.append(f"--service-account-private-key-file={self._credentials.key}")
        flags.append(f"--root-ca-file={self._credentials.certificate}")
        flags.append(f"--flex-volume-plugin-dir={self.folder / 'volumes'}")  # The default is a system folder.
        return self._start_component("kube-controller-manager", *flags, probe="healthz")

    def podberth(self, command: str, *flags: str) -> str:
        """Runs a `podberth` command against this plane, and returns what it prints."""
        return self._run([*PODBERTH, command, f"--kubeconfig={self.kubeconfig}", *flags])

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        """Runs kubectl against this plane, and returns what it prints."""
        return self._run([str(find_program("kubectl")), *arguments], stdin)

    def _start_etcd(self) -> str:
        url, peer = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        flags = [
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",  # The data is thrown away.
        ]
        self._start("etcd", flags, lambda: answers(f"{url}/health"))
        return url

    def _start_apiserver(self, port: int, *, etcd: str) -> Process:
        flags = [
            *self._serving_flags(port),
            f"--etcd-servers={etcd}",
            f"--advertise-address={LOOPBACK}",
            "--endpoint-reconciler-type=none",  # The default one refuses a loopback address.
            f"--token-auth-file={self._credentials.token_file}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._credentials.key}",
            f"--service-account-signing-key-file={self._credentials.key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--disable-admission-plugins={','.join(_NEED_CONTROLLERS.difference(self._plugins))}",
            f"--enable-admission-plugins={','.join(self._plugins)}",
            *self._apiserver_flags,
        ]

        def ready() -> bool:
            namespaces = (f"/api/v1/namespaces/{name}" for name in ("default", "kube-system"))
            return self._healthy(port, "readyz") and all(map(self.api.serves, namespaces))

        return self._start("kube-apiserver", flags, ready)

    def _start_component(self, program: str, *flags: str, probe: str, port: int = 0) -> Process:
        port = port or free_port()
        all_flags = [*flags, *self._serving_flags(port), "--leader-elect=false"]
        return self._start(program, all_flags, lambda: self._healthy(port, probe))

    def _start(self, program: str, flags: Sequence[str], ready: Callable[[], bool]) -> Process:
        process = self._group.launch(
            program, [find_program(program), *flags], env=self._environment(), ready=ready
        )
        process.wait_ready()
        return process

    def _serving_flags(self, port: int) -> list[str]:
        return [
            f"--bind-address={LOOPBACK}",
            f"--secure-port={port}",
            f"--tls-cert-file={self._credentials.certificate}",
            f"--tls-private-key-file={self._credentials.key}",
        ]

    def _healthy(self, port: int, probe: str) -> bool:
        return answers(f"https://{LOOPBACK}:{port}/{probe}", certificate=self._credentials.certificate)

    def _environment(self) -> dict[str, str]:
        own = {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.folder / "cache")}
        if platform.machine() in ("aarch64", "arm64"):
            own["ETCD_UNSUPPORTED_ARCH"] = "arm64"  # etcd 3.4 starts on Arm only when told to.
        return clean_environment() | own

    def _run(self, command: Sequence[str], stdin: str = "") -> str:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            text=True,
            env=self._environment(),
            timeout=DEADLINE_SECONDS,
        )
        if done.returncode:
            raise ControlPlaneError(
                f"`{' '.join(command)}` ended with status {done.returncode}: {done.stderr}"
            )
        return done.stdout

    def _new_file(self, stem: str) -> Path:
        return self.folder / f"{stem}-{uuid.uuid4().hex[:8]}.yaml"
