"""Asks a running extender about a pod: at a URL, or through a port-forward to the leader's pod."""

import http.client
import ssl
from urllib.parse import quote, urlsplit

import msgspec

from podberth_model.errors import InputError
from podberth_scheduler.extender.explain.schema import VERSION, Explanation
from podberth_scheduler.kube.api import FORBIDDEN, ApiError, ApiServer, listed
from podberth_scheduler.kube.objects import DECODE_ERRORS, Object, Struct
from podberth_scheduler.kube.resources import Resource
from podberth_scheduler.runtime.tls import TlsFiles

_SECONDS = 20.0
_MAX_BYTES = 64 * 2**20


class NotLogged(Exception):
    """The extender answered, and has no decision for the pod."""


class _LeaseSpec(Struct, frozen=True):
    holder_identity: str | None = None


class _Lease(Object, frozen=True):
    spec: _LeaseSpec = _LeaseSpec()


def from_url(url: str, tls: TlsFiles, *, namespace: str, name: str) -> Explanation:
    parts = urlsplit(url)
    host = parts.hostname or ""
    connection = http.client.HTTPConnection(host, parts.port, timeout=_SECONDS)
    if parts.scheme == "https":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if tls.ca else ssl.create_default_context()
        tls.load_into(context)
        connection = http.client.HTTPSConnection(host, parts.port, timeout=_SECONDS, context=context)
    return _ask(connection, f"{parts.path}{_path(namespace, name)}", place=url)


def from_leader(
    api: ApiServer, *, lease: str, lease_namespace: str | None, port: int, namespace: str, name: str
) -> Explanation:
    home, pod = find_leader(api, lease=lease, namespace=lease_namespace)
    place = f"port {port} of the leader, pod {home}/{pod}"
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.sock = api.forward(namespace=home, pod=pod, port=port)
    except ApiError as error:
        raise InputError(f"cannot forward to {place}: {error}") from error
    connection.sock.settimeout(_SECONDS)
    return _ask(connection, _path(namespace, name), place=place)


def find_leader(api: ApiServer, *, lease: str, namespace: str | None) -> tuple[str, str]:
    """The namespace and name of the pod that holds the Lease."""
    root = f"/apis/coordination.k8s.io/v1{f'/namespaces/{namespace}' if namespace else ''}"
    try:
        found = list(listed(api, Resource("leases", _Lease, root, fields=f"metadata.name={lease}")))
    except ApiError as error:
        refused = error.status == FORBIDDEN and not namespace
        hint = "; with --lease-namespace, access to that namespace is enough" if refused else ""
        raise InputError(f"cannot find the leader: {error}{hint}") from error
    if not found:
        raise InputError(
            f"no Lease named {lease} in {namespace or 'any namespace'}; see --lease-name and --url"
        )
    if len(found) > 1:
        homes = ", ".join(each.metadata.namespace for each in found)
        raise InputError(f"a Lease named {lease} is in each of {homes}; choose with --lease-namespace")
    # kube-scheduler calls itself HOSTNAME_UUID, and a pod's host name is its name.
    home, pod = found[0].metadata.namespace, (found[0].spec.holder_identity or "").partition("_")[0]
    if not pod:
        raise InputError(f"nobody holds the Lease {home}/{lease}: no scheduler is running")
    return home, pod


def _path(namespace: str, name: str) -> str:
    return f"/decisions/{quote(namespace, safe='')}/{quote(name, safe='')}"


def _ask(connection: http.client.HTTPConnection, path: str, *, place: str) -> Explanation:
    try:
        connection.request("GET", path)
        reply = connection.getresponse()
        body = reply.read(_MAX_BYTES)
    except (OSError, http.client.HTTPException, UnicodeError) as error:
        raise InputError(f"no answer from {place}: {error}") from error
    finally:
        connection.close()
    try:
        fields = msgspec.json.decode(body, type=dict[str, object])
        if reply.status == 404 and "Error" in fields:
            raise NotLogged(fields["Error"])
        if reply.status == 200 and fields.get("version", VERSION) != VERSION:
            raise InputError(f"{place} runs another version of Podberth; use the same one here")
        return msgspec.convert(fields, Explanation)
    except DECODE_ERRORS as error:
        raise InputError(
            f"{place} answered {reply.status} and no explanation; is it the webhooks' port?"
        ) from error
