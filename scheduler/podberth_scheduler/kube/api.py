"""Requests to the API server. The only module that uses the Kubernetes client library."""

import os
import re
import select
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from kubernetes import client, config
from kubernetes.stream import ws_client
from urllib3.util import create_urllib3_context

from podberth_model.errors import InputError
from podberth_scheduler.kube.objects import DECODE_ERRORS, Json, Object, Struct
from podberth_scheduler.kube.resources import Resource

Query = Mapping[str, str | int]
T = TypeVar("T", bound=Object)

UNAUTHORIZED, FORBIDDEN, NOT_FOUND, CONFLICT, TOO_MANY_REQUESTS = 401, 403, 404, 409, 429
PAGE_SIZE = 500
_CONNECT_SECONDS = 5.0
_READ_SECONDS = 60.0
_MAX_REFUSAL_BYTES = 1 << 16


class ApiError(Exception):
    """A request failed. `status` is 0 when no usable answer came."""

    def __init__(self, message: str, *, status: int = 0, retry_after: float = 0.0, said: str = "") -> None:
        super().__init__(message)
        self.cause = said or message  # In the server's own words, if it gave any.
        self.status = status
        self.retry_after = retry_after

    @property
    def is_refusal(self) -> bool:
        """Whether the server considered the request and said no."""
        return 400 <= self.status < 500 and self.status not in (UNAUTHORIZED, TOO_MANY_REQUESTS)


class Api(Protocol):
    def get(self, path: str, query: Query) -> bytes: ...

    def lines(self, path: str, query: Query, *, silence: float, gather: float) -> Iterator[bytes]:
        """The lines of a streamed answer. Raises when no byte comes for `silence` seconds.

        Once it has caught up, it lets further lines gather for `gather` seconds.
        """

    def chunks(self, path: str) -> Iterator[bytes]:
        """A long answer, piece by piece."""


class ListMetadata(Struct, frozen=True):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(Struct, frozen=True):
    """Items stay undecoded, so that a garbled one spoils only itself."""

    items: list[msgspec.Raw] | None
    metadata: ListMetadata = ListMetadata()


class _Refusal(Struct, frozen=True):
    message: str = ""


_PAGE = msgspec.json.Decoder(Page)
_ITEMS, _BETWEEN = b'"items":[', b'},{"metadata":{"name":'


def pages(api: Api, resource: Resource[Any]) -> Iterator[Page]:
    position: Query = {}
    while True:
        try:
            page = _PAGE.decode(api.get(resource.path, {**resource.query, "limit": PAGE_SIZE, **position}))
        except DECODE_ERRORS as error:
            raise ApiError(f"{resource.path} did not answer with a list: {error}") from error
        except ApiError as error:
            if resource.may_be_absent and error.status in (FORBIDDEN, NOT_FOUND) and not position:
                return
            raise
        yield page
        if not page.metadata.next_page:
            return
        position = {"continue": page.metadata.next_page}


def listed(api: Api, resource: Resource[T]) -> Iterator[T]:
    """The objects as they are now. One that is garbled is left out."""
    for page in pages(api, resource):
        for raw in page.items or ():
            with suppress(*DECODE_ERRORS):
                yield msgspec.json.decode(raw, type=resource.kind)


def streamed_items(api: Api, path: str) -> Iterator[msgspec.Raw]:
    """The items of a list that comes whole, as metrics-server's do: it ignores `limit`.

    Decoding all of it at once would hold tens of megabytes, and stop every other thread meanwhile. So
    the text is cut where one item ends and the next begins. Quotes inside strings are escaped, so the cut
    cannot fall in one; a list that is written in another way is not cut at all.
    """
    head, text = b"", bytearray()
    try:
        for chunk in api.chunks(path):
            text += chunk
            if not head and (start := text.find(_ITEMS, 0, 1000)) >= 0:
                head = bytes(text[: start + len(_ITEMS)])
                del text[: len(head)]
            if head and (cut := text.rfind(_BETWEEN, max(len(text) - len(chunk), 0))) >= 0:
                yield from _PAGE.decode(b"%s%s}]}" % (head, text[:cut])).items or ()
                del text[: cut + len(b"},")]
        yield from _PAGE.decode(head + text).items or ()
    except DECODE_ERRORS as error:
        raise ApiError(f"{path} did not answer with a list: {error}") from error


class ApiServer:
    """A cluster's API server. The client library supplies credentials and TLS; bodies stay raw bytes."""

    def __init__(self, kubeconfig: Path | None, context: str | None = None) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        self._connect()

    def _connect(self) -> None:
        settings = _load_settings(self._kubeconfig, self._context)
        settings.connection_pool_maxsize = 24  # One for each watch and poller.
        pool = client.rest.RESTClientObject(settings).pool_manager
        if settings.host.startswith("https:"):
            pool.connection_pool_kw["ssl_context"] = _tls_context(pool.connection_pool_kw)
        self._settings, self._pool = settings, pool

    def get(self, path: str, query: Query) -> bytes:
        with self._open(path, query, silence=_READ_SECONDS) as response:
            return response.read()

    def send(
        self, method: str, path: str, body: object = None, *, timeout: float, query: Query | None = None
    ) -> Json:
        """One call of any method, on one object. A PATCH is a JSON merge patch."""
        with self._open(path, query or {}, silence=timeout, method=method, body=body) as response:
            try:
                return msgspec.json.decode(response.read(), type=Json)
            except DECODE_ERRORS as error:
                raise ApiError(f"{path} did not answer with an object: {error}") from error

    def chunks(self, path: str) -> Iterator[bytes]:
        with self._open(path, {}, silence=_READ_SECONDS) as response:
            yield from response.stream(1 << 18)

    def lines(self, path: str, query: Query, *, silence: float, gather: float) -> Iterator[bytes]:
        with self._open(path, query, silence=silence, encoding="identity") as response:
            rest, unread, draining = b"", select.poll(), 0.0
            unread.register(response.fileno(), select.POLLIN)
            while chunk := response.read1(1 << 16):
                *whole, rest = (rest + chunk).split(b"\n")
                yield from filter(None, whole)
                if gather and time.monotonic() > draining and not unread.poll(0):
                    time.sleep(gather)
                    draining = time.monotonic() + gather / 25  # The poll cannot see into Python's buffers.

    def forward(self, *, namespace: str, pod: str, port: int) -> socket.socket:
        """A connection to a port on a pod's loopback, as `kubectl port-forward` makes."""
        url = f"{self._settings.host}/api/v1/namespaces/{namespace}/pods/{quote(pod, safe='')}/portforward"
        headers = self._credentials() | {"sec-websocket-protocol": "v4.channel.k8s.io"}
        try:
            tunnel = ws_client.portforward_call(
                self._settings, "GET", url, headers=headers, query_params=[("ports", str(port))]
            )
        except client.ApiException as error:
            # The library reports a refusal as the status, the headers and the body in one string.
            said = re.search(r'"message": ?"(.*?[^\\])"', str(error.reason))
            raise ApiError(
                said[1].replace("\\", "") if said else str(error.reason).partition(" -+-")[0]
            ) from error
        connection: socket.socket = tunnel.socket(port)
        return connection

    def context_namespace(self) -> str:
        try:
            _, current = config.list_kube_config_contexts(_kubeconfig_source(self._kubeconfig))
        except config.ConfigException:  # In a pod there is no kubeconfig.
            return "default"
        return str(current["context"].get("namespace") or "default")

    def _credentials(self) -> dict[str, str]:
        # Asked on each request, because this call is what refreshes an expiring token.
        return {auth["key"]: auth["value"].strip() for auth in self._settings.auth_settings().values()}

    @contextmanager
    def _open(
        self,
        path: str,
        query: Query,
        *,
        silence: float,
        encoding: str = "gzip",
        method: str = "GET",
        body: object = None,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        headers = {"Accept": "application/json", "Accept-Encoding": encoding, "User-Agent": "podberth"}
        headers |= self._credentials()
        if body is not None:
            headers["Content-Type"] = "application/" + ("merge-patch+json" if method == "PATCH" else "json")
        response = None
        try:
            response = self._pool.request(
                method,
                f"{self._settings.host}{path}?{urlencode(query)}",
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=silence),
                retries=False,
                preload_content=False,
            )
            if response.status not in (200, 201, 202):
                raise self._refusal(path, response)
            yield response
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ApiError(f"{path}: {error}") from error
        finally:
            if response is not None:
                response.close()
                response.release_conn()

    def _refusal(self, path: str, response: urllib3.BaseHTTPResponse) -> ApiError:
        message = f"{path} answered {response.status} {response.reason}"
        if response.status == UNAUTHORIZED:  # The credentials on disk may have been rotated.
            try:
                self._connect()
            except InputError as error:
                message += f"; {error}"
        wait = response.headers.get("Retry-After", "")
        try:
            said = msgspec.json.decode(response.read(_MAX_REFUSAL_BYTES), type=_Refusal).message
        except DECODE_ERRORS:
            said = ""
        retry_after = int(wait) if wait.isdecimal() else 0
        return ApiError(message, status=response.status, retry_after=retry_after, said=said)


def _tls_context(options: dict[str, Any]) -> ssl.SSLContext:
    """Take the files out of a pool's options, and verify with them as kubectl does.

    From Python 3.13, the default check refuses the authorities of older EKS and GKE clusters.
    """
    context = create_urllib3_context(cert_reqs=options["cert_reqs"])
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    authority, certificate, key = (options.pop(name, None) for name in ("ca_certs", "cert_file", "key_file"))
    try:
        if authority:
            context.load_verify_locations(authority)
        else:
            context.load_default_certs()
        if certificate:
            context.load_cert_chain(certificate, key)
    except OSError as error:
        raise InputError(f"cannot load the cluster's certificates: {error}") from error
    return context


def _kubeconfig_source(kubeconfig: Path | None) -> str:
    return str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")


def _load_settings(kubeconfig: Path | None, context: str | None) -> Any:
    settings = client.Configuration()
    in_cluster = kubeconfig is None and "KUBERNETES_SERVICE_HOST" in os.environ
    in_cluster = in_cluster and not os.environ.get("KUBECONFIG")
    if kubeconfig is not None and not kubeconfig.is_file():
        raise InputError(f"{kubeconfig}: no such kubeconfig file")
    source = _kubeconfig_source(kubeconfig)
    try:
        if in_cluster:
            config.load_incluster_config(client_configuration=settings)
        else:
            config.load_kube_config(source, context, client_configuration=settings, persist_config=False)
    except Exception as error:  # The loader lets out whatever a wrongly shaped file trips.
        # A YAML error quotes the line, which may hold a token; give its place only.
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 1} is not valid YAML" if mark else " ".join(str(error).split())
        place = "the pod's service account" if in_cluster else source
        raise InputError(f"{place}: cannot load the cluster's credentials: {cause}") from error
    return settings
