"""The KubeSchedulerConfiguration that Podberth is made to run under. docs/extender.md gives the reasons."""

from pathlib import Path
from typing import Annotated, Any

import yaml
from typer import Option

from podberth_scheduler.extender.settings import ClientCert, Key, Mode, ModeFlag, ServerCa
from podberth_scheduler.runtime.settings import (
    SCHEDULER_NAME,
    LeaderElect,
    LeaseName,
    check_name,
    checked_url,
)
from podberth_scheduler.runtime.tls import TlsFiles

EXTENDER_WEIGHT = 2
HTTP_TIMEOUT = "250ms"
STOCK_WEIGHTS = {"TaintToleration": 3, "NodeAffinity": 2, "PodTopologySpread": 2, "InterPodAffinity": 2}
# So that what the user prefers outweighs what Podberth prefers.
PREFERENCE_WEIGHTS = {plugin: 5 * weight for plugin, weight in STOCK_WEIGHTS.items()}


def _rate(meaning: str) -> Any:
    return Option(help=meaning, min=1, max=10**6)


def scheduler_config(
    extender_url: Annotated[str, Option(help="Where kube-scheduler reaches `podberth serve`.")],
    kubeconfig: Annotated[Path | None, Option(help="kube-scheduler's own, if it needs one.")] = None,
    mode: ModeFlag = Mode.ACTIVE,
    scheduler_name: Annotated[
        str, Option(help="The pods' schedulerName.", callback=check_name)
    ] = SCHEDULER_NAME,
    leader_elect: LeaderElect = True,
    lease_name: LeaseName = SCHEDULER_NAME,
    lease_namespace: Annotated[
        str | None, Option(help="Its namespace. Default: kube-system.", callback=check_name)
    ] = None,
    qps: Annotated[int | None, _rate("API calls a second. Default: 50.")] = None,
    burst: Annotated[int | None, _rate("API calls at once. Default: 100.")] = None,
    percentage_of_nodes: Annotated[
        int, Option(help="percentageOfNodesToScore. 0 is kube-scheduler's own rule.", min=0, max=100)
    ] = 0,
    tls_ca_file: ServerCa = None,
    tls_cert_file: ClientCert = None,
    tls_key_file: Key = None,
) -> None:
    """Print the KubeSchedulerConfiguration to run the extender with."""
    profile: dict[str, Any] = {"schedulerName": scheduler_name}
    if mode is Mode.ACTIVE:
        weights = [{"name": plugin, "weight": weight} for plugin, weight in PREFERENCE_WEIGHTS.items()]
        profile["plugins"] = {"score": {"enabled": weights}}
    extender = _extender(extender_url, TlsFiles(cert=tls_cert_file, key=tls_key_file, ca=tls_ca_file))
    config = _given(
        apiVersion="kubescheduler.config.k8s.io/v1",
        kind="KubeSchedulerConfiguration",
        clientConnection=_given(kubeconfig=_path(kubeconfig), qps=qps, burst=burst) or None,
        # A lease of its own: sharing the default scheduler's would stop one of the two.
        leaderElection=_given(
            leaderElect=leader_elect, resourceName=lease_name, resourceNamespace=lease_namespace
        ),
        percentageOfNodesToScore=percentage_of_nodes or None,
        profiles=[profile],
        extenders=None if mode is Mode.OFF else [extender],
    )
    print(yaml.safe_dump(config, sort_keys=False), end="")


def _extender(url: str, tls: TlsFiles) -> dict[str, Any]:
    url = checked_url(url, flag="--extender-url")
    tls.check(url=url)
    return _given(
        urlPrefix=url,
        filterVerb="filter",
        prioritizeVerb="prioritize",
        weight=EXTENDER_WEIGHT,
        nodeCacheCapable=True,
        ignorable=True,
        httpTimeout=HTTP_TIMEOUT,
        # With this set and no CA, kube-scheduler would trust any server.
        enableHTTPS=True if tls.ca else None,
        tlsConfig=_given(caFile=_path(tls.ca), certFile=_path(tls.cert), keyFile=_path(tls.key)) or None,
    )


def _given(**fields: Any) -> dict[str, Any]:
    """What is not given is left out, and so keeps kube-scheduler's default."""
    return {name: value for name, value in fields.items() if value is not None}


def _path(path: Path | None) -> str | None:
    return None if path is None else str(path.absolute())
