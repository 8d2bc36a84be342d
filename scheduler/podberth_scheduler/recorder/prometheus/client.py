"""Asks Prometheus, or anything with its HTTP API."""

import json
import re
from pathlib import Path
from urllib.parse import unquote

import msgspec
import urllib3

from podberth_model.commands import printable
from podberth_model.errors import InputError, RunError
from podberth_model.files import opened, read_text
from podberth_model.recording.sources import PrometheusOptions, without_secrets
from podberth_scheduler.kube.objects import DECODE_ERRORS, Labels

MAX_REPLY_BYTES = 2**30
_MATCHER = re.compile(r"""\s*([A-Za-z_]\w*)\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|[^\s,"{}]+)\s*(?:,|\Z)""")
# A redirect is not followed, since it would take the credentials elsewhere.
_RETRIES = urllib3.Retry(
    total=3, backoff_factor=0.5, redirect=False, status_forcelist=(429, 502, 504), allowed_methods=None
)


class TooLargeError(RunError):
    """The server would answer for a shorter time."""


class Series(msgspec.Struct, gc=False):
    metric: Labels
    value: tuple[float, float] = (0, 0)  # of an instant query
    values: list[tuple[float, float]] = []  # of a range query


class _Data(msgspec.Struct):
    result: list[Series] = []


class _Reply(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None
    partial: bool = msgspec.field(default=False, name="isPartial")  # VictoriaMetrics'


_DECODER = msgspec.json.Decoder(_Reply, strict=False)  # Values come as strings.


def _matchers(selector: str) -> list[str]:
    text, position, found = selector.strip().removeprefix("{").removesuffix("}"), 0, []
    while position < len(text):
        if (match := _MATCHER.match(text, position)) is None:
            raise InputError(f'--prometheus-selector {selector[:80]!r}: write it as cluster="prod",env=live')
        name, sign, value = match.groups()
        found.append(name + sign + (value if value.startswith('"') else json.dumps(value.strip("'"))))
        position = match.end()
    return found


def _secret(path: Path | None) -> str:
    if path is None:
        return ""
    with opened(path) as stream:
        text = read_text(path, stream).strip()
    if not text or not text.isprintable():
        raise InputError(f"{path}: must hold one line of text")
    return text


def _headers(user_info: str, options: PrometheusOptions) -> dict[str, str]:
    password, token = _secret(options.prometheus_password_file), _secret(options.prometheus_token_file)
    basic = f"{options.prometheus_user}:{password}" if options.prometheus_user else unquote(user_info)
    if basic and token:
        raise InputError("give Prometheus a token or a user, but not both")
    if password and not options.prometheus_user:
        raise InputError("--prometheus-password-file needs --prometheus-user")
    headers = urllib3.make_headers(
        accept_encoding=True, basic_auth=basic or None, basic_auth_encoding="utf-8"
    )
    headers |= {"authorization": f"Bearer {token}"} if token else {}
    headers |= (
        {options.prometheus_tenant_header: options.prometheus_tenant} if options.prometheus_tenant else {}
    )
    if not all(text.isascii() and text.isprintable() for pair in headers.items() for text in pair):
        raise InputError("a token and a tenant for Prometheus must be plain ASCII")
    return headers


class Prometheus:
    def __init__(self, url: str, options: PrometheusOptions) -> None:
        self.url = without_secrets(url).rstrip("/").removesuffix("/api/v1")
        try:
            parts = urllib3.util.parse_url(url)
        except urllib3.exceptions.LocationParseError:
            parts = urllib3.util.Url()
        if (
            parts.scheme not in ("http", "https")
            or not parts.host
            or parts.query
            or "@" in (parts.path or "")
        ):
            raise InputError(
                f"{self.url}: not a URL such as http://127.0.0.1:9090 or https://host/prometheus"
            )
        self.matchers = _matchers(options.prometheus_selector)
        trusted = options.prometheus_ca_file
        if trusted and not trusted.is_file():
            raise InputError(f"{trusted}: no such file")
        self._pool = urllib3.PoolManager(
            maxsize=2,
            headers=_headers(parts.auth or "", options),
            ca_certs=str(trusted) if trusted else None,
            retries=_RETRIES,
            timeout=urllib3.Timeout(connect=10, read=300),
        )

    def __repr__(self) -> str:
        return self.select(self.url)

    def select(self, metric: str, *matchers: str) -> str:
        return f"{metric}{{{','.join([*matchers, *self.matchers])}}}"

    def instant(self, query: str, time: float) -> list[Series]:
        return self._ask("query", query=query, time=time)

    def range(self, query: str, start: float, end: float, step: float) -> list[Series]:
        return self._ask("query_range", query=query, start=start, end=end, step=step)

    def _ask(self, path: str, **fields: str | float) -> list[Series]:
        form = {name: str(value) for name, value in fields.items()}
        try:
            response = self._pool.request(
                "POST",
                f"{self.url}/api/v1/{path}",
                fields=form,
                encode_multipart=False,
                redirect=False,
                preload_content=False,
            )
            body = response.read(MAX_REPLY_BYTES)
        except urllib3.exceptions.HTTPError as error:
            raise InputError(f"{self.url}: no answer ({getattr(error, 'reason', error)})") from None
        if len(body) == MAX_REPLY_BYTES:
            response.close()
            raise TooLargeError(f"{self.url}: an answer is over the limit of 1 GiB")
        if response.status in (401, 403):
            raise InputError(
                f"{self.url}: refused with status {response.status}; check the credentials and tenant"
            )
        try:
            reply = _DECODER.decode(body)
        except DECODE_ERRORS:
            raise InputError(
                f"{self.url}: answered with status {response.status}, and not as Prometheus; check the path"
            ) from None
        if reply.status != "success" or reply.data is None:
            kind = TooLargeError if response.status in (422, 503) else InputError
            raise kind(f"{self.url}: refused a query: {reply.error[:300]}")
        # Thanos and Mimir tell of a store that did not answer by a warning. PromQL's own are about the query.
        missing = [each for each in reply.warnings or () if not each.startswith("PromQL ")]
        if missing or reply.partial:
            cause = printable(missing[0][:300]) if missing else "isPartial is set"
            raise RunError(f"{self.url}: answered with only a part of the data ({cause}); try again later")
        return reply.data.result
