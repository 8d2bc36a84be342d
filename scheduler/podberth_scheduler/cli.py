"""The `podberth` command."""

import logging
import math
import os
import sys
from pathlib import Path
from typing import Annotated, Any, NoReturn, cast

import typer
import yaml

from podberth_model.errors import InputError
from podberth_scheduler.dispatch import command as dispatch
from podberth_scheduler.extender.explain.command import explain
from podberth_scheduler.extender.scheduler_config import SCHEDULER_NAME, scheduler_config
from podberth_scheduler.extender.settings import Mode, Settings, TlsFiles
from podberth_scheduler.queue.command import queue_app
from podberth_scheduler.recorder.command import record
from podberth_scheduler.runtime import options

# typer does not export click's UsageError, and newer versions carry their own copy of click.
_UsageError = cast(type[typer.BadParameter], typer.BadParameter.__base__)

app = typer.Typer(
    help="A Kubernetes scheduler extender that places pods with a small learned value network.",
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _option(name: str, meaning: str, **more: Any) -> Any:
    return typer.Option(envvar=f"PODBERTH_{name}", help=meaning, **more)


def _seconds(value: float) -> float:
    if not (math.isfinite(value) and 0 < value <= 86_400):
        raise typer.BadParameter(f"{value:g} is not a number of seconds above 0 and up to 86400.")
    return value


def _address(value: str | None) -> str | None:
    if value is not None and not value.strip():  # To a socket, an empty host means every interface.
        raise typer.BadParameter("the address is empty.")
    return value


ModeOption = Annotated[
    Mode,
    _option(
        "MODE",
        "shadow: Podberth chooses, but placement is stock. off: it does not choose.",
        case_sensitive=False,
    ),
]


@app.command()
def serve(
    kubeconfig: Annotated[
        Path | None,
        _option("KUBECONFIG", "Default: $KUBECONFIG, the pod's service account, then ~/.kube/config."),
    ] = None,
    host: Annotated[str, _option("HOST", "Address of the webhooks.", callback=_address)] = Settings.host,
    port: Annotated[int, _option("PORT", "Port of the webhooks.", min=1, max=65535)] = Settings.port,
    metrics_host: Annotated[
        str | None, _option("METRICS_HOST", "Address of --metrics-port. Default: --host.", callback=_address)
    ] = None,
    metrics_port: Annotated[
        int | None, _option("METRICS_PORT", "Adds a listener for health and metrics alone.", min=1, max=65535)
    ] = None,
    model: Annotated[
        str | None, _option("MODEL", "A shipped model's name, or a model folder. Default: pack.")
    ] = None,
    mode: ModeOption = Settings.mode,
    decide_in_filter: Annotated[
        bool, _option("DECIDE_IN_FILTER", "Skip scoring for pods with no soft preference.")
    ] = Settings.decide_in_filter,
    usage_interval: Annotated[
        float, _option("USAGE_INTERVAL", "Seconds between polls of metrics.k8s.io.", callback=_seconds)
    ] = Settings.usage_interval,
    usage_max_age: Annotated[
        float, _option("USAGE_MAX_AGE", "Seconds after which a usage sample is ignored.", callback=_seconds)
    ] = Settings.usage_max_age,
    namespace_selector: Annotated[
        str, _option("NAMESPACE_SELECTOR", "Act only in namespaces with these labels, and shadow the rest.")
    ] = Settings.namespace_selector,
    decision_log_size: Annotated[
        int, _option("DECISION_LOG_SIZE", "How many pods `explain` remembers.", min=0, max=100_000)
    ] = Settings.decision_log_size,
    reload_interval: Annotated[
        float,
        _option("RELOAD_INTERVAL", "Seconds between looks at the model and TLS files.", callback=_seconds),
    ] = Settings.reload_interval,
    tls_cert_file: Annotated[
        Path | None, _option("TLS_CERT_FILE", "Serve the webhooks over TLS with this certificate.")
    ] = None,
    tls_key_file: Annotated[Path | None, _option("TLS_KEY_FILE", "That certificate's key.")] = None,
    tls_client_ca_file: Annotated[
        Path | None, _option("TLS_CLIENT_CA_FILE", "Admit only clients with a certificate from this CA.")
    ] = None,
) -> None:
    """Run the extender."""
    from podberth_scheduler.extender import server  # It imports numba, which takes a while.

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    server.serve(
        Settings(
            kubeconfig=kubeconfig,
            host=host,
            port=port,
            metrics_host=metrics_host,
            metrics_port=metrics_port,
            model=model,
            mode=mode,
            decide_in_filter=decide_in_filter,
            usage_interval=usage_interval,
            usage_max_age=usage_max_age,
            namespace_selector=namespace_selector,
            decision_log_size=decision_log_size,
            reload_interval=reload_interval,
            tls=TlsFiles(cert=tls_cert_file, key=tls_key_file, ca=tls_client_ca_file),
        )
    )


@app.command("scheduler-config")
def print_scheduler_config(
    extender_url: Annotated[str, typer.Option(help="Where kube-scheduler reaches `podberth serve`.")],
    kubeconfig: Annotated[
        Path | None, typer.Option(help="kube-scheduler's kubeconfig. Default: its service account.")
    ] = None,
    mode: ModeOption = Settings.mode,
    scheduler_name: Annotated[
        str, typer.Option(help="The schedulerName of the pods to place.", callback=options.name)
    ] = SCHEDULER_NAME,
    leader_elect: Annotated[bool, typer.Option(help="Whether replicas elect a leader.")] = True,
    lease_name: options.LeaseName = SCHEDULER_NAME,
    lease_namespace: Annotated[
        str | None, typer.Option(help="The Lease's namespace. Default: kube-system.", callback=options.name)
    ] = None,
    qps: Annotated[
        int | None, typer.Option(help="API calls a second. Default: 50.", min=1, max=10**6)
    ] = None,
    burst: Annotated[
        int | None, typer.Option(help="API calls at once. Default: 100.", min=1, max=10**6)
    ] = None,
    percentage_of_nodes: Annotated[
        int, typer.Option(help="percentageOfNodesToScore. 0 is kube-scheduler's own rule.", min=0, max=100)
    ] = 0,
    tls_ca_file: options.ServerCa = None,
    tls_cert_file: options.ClientCert = None,
    tls_key_file: options.ClientKey = None,
) -> None:
    """Print the KubeSchedulerConfiguration to run the extender with."""
    config = scheduler_config(
        extender_url=extender_url,
        kubeconfig=kubeconfig,
        mode=mode,
        scheduler_name=scheduler_name,
        leader_elect=leader_elect,
        lease_name=lease_name,
        lease_namespace=lease_namespace,
        qps=qps,
        burst=burst,
        percentage_of_nodes=percentage_of_nodes,
        tls=TlsFiles(cert=tls_cert_file, key=tls_key_file, ca=tls_ca_file),
    )
    print(yaml.safe_dump(config, sort_keys=False), end="")


app.command()(explain)
app.add_typer(dispatch.app, name="dispatch")


app.command()(record)
app.add_typer(queue_app, name="queue")


def main() -> None:
    # Beside a Service named podberth, Kubernetes sets PODBERTH_PORT=tcp://... in every pod.
    for name in ("PODBERTH_PORT", "PODBERTH_METRICS_PORT"):
        if os.environ.get(name, "").startswith("tcp://"):
            del os.environ[name]
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="podberth", standalone_mode=False))
    except _UsageError as error:
        _refuse(error.format_message())
    except InputError as error:
        _refuse(str(error))
    except typer.Abort:
        sys.exit(130)


def _refuse(message: str) -> NoReturn:
    print("podberth:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(2)
