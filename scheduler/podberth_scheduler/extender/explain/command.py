"""`podberth explain`."""

import re
from typing import Annotated

import msgspec
import typer
from rich.console import Group
from typer import Option

from podberth_model.commands import plain_console
from podberth_model.errors import InputError
from podberth_scheduler.extender.explain.table import render
from podberth_scheduler.extender.settings import ClientCert, Key, ServerCa, Settings
from podberth_scheduler.runtime.settings import (
    SCHEDULER_NAME,
    Kubeconfig,
    LeaseName,
    check_name,
    checked_url,
    is_name,
)
from podberth_scheduler.runtime.tls import TlsFiles

_WORKLOAD = re.compile(
    r"((deployment|replicaset|statefulset|daemonset|job|cronjob)s?|deploy|rs|sts|ds)(\..*)?"
)
_WHY_NOT_LOGGED = (
    "If the extender was down or too slow, kube-scheduler placed the pod without it. "
    "Or another scheduler or an earlier leader placed it, or it fits no node."
)


def explain(
    pod: Annotated[str, typer.Argument(help="NAME or NAMESPACE/NAME.", show_default=False)],
    namespace: Annotated[
        str | None, Option("--namespace", "-n", help="Default: the context's.", callback=check_name)
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of the table.")] = False,
    kubeconfig: Kubeconfig = None,
    lease_name: LeaseName = SCHEDULER_NAME,
    lease_namespace: Annotated[
        str | None, Option(help="Where Podberth is installed. Default: search.", callback=check_name)
    ] = None,
    port: Annotated[
        int, Option(help="The webhooks' port in the leader's pod.", min=1, max=65535)
    ] = Settings.port,
    url: Annotated[str | None, Option(help="Ask this extender, and not the cluster's leader.")] = None,
    tls_ca_file: ServerCa = None,
    tls_cert_file: ClientCert = None,
    tls_key_file: Key = None,
) -> None:
    """Show why a pod went where it did."""
    from podberth_scheduler.extender.explain import fetch  # The client library takes a while to import.
    from podberth_scheduler.kube.api import ApiServer

    home, _, name = pod.rpartition("/")
    if home == "pod":  # As kubectl prints it. A namespace of that name needs -n.
        home = ""
    if not (is_name(name) and is_name(home or "default")):
        raise InputError(f"{pod[:80]!r} is not a pod's NAME or NAMESPACE/NAME")
    if home and namespace and home != namespace:
        raise InputError(f"the pod is in {home}, but --namespace says {namespace}")
    namespace = home or namespace
    tls = TlsFiles(cert=tls_cert_file, key=tls_key_file, ca=tls_ca_file)
    tls.check(url=url or "a port-forward")
    try:
        if url is not None:
            found = fetch.from_url(
                checked_url(url, flag="--url"), tls, namespace=namespace or "default", name=name
            )
        else:
            api = ApiServer(kubeconfig)
            found = fetch.from_leader(
                api,
                lease=lease_name,
                lease_namespace=lease_namespace,
                port=port,
                namespace=namespace or api.context_namespace(),
                name=name,
            )
    except fetch.NotLogged as error:
        if _WORKLOAD.fullmatch(home):  # A namespace may have such a name too.
            raise InputError(f"{pod} is a workload; name one of its pods, from `kubectl get pods`") from error
        typer.echo(f"podberth: {error}. {_WHY_NOT_LOGGED}", err=True)
        raise typer.Exit(1) from error
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(found)).decode())
        return
    plain_console().print(Group(*render(found)))
