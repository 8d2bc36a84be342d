"""The bodies of kube-scheduler's extender calls and of their replies."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from podberth_scheduler.extender.names import Hashes, hash_list, hash_names
from podberth_scheduler.kube.objects import DECODE_ERRORS, Pod, Struct

# Room for 5,000 full node objects of 50 KB each.
MAX_BODY_BYTES = 256 * 2**20
MAX_NODES = 100_000
MAX_SCORE = 10

Body = bytes | bytearray


class BadRequest(Exception):
    def __init__(self, message: str, *, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class _Name(Struct, frozen=True):
    name: str


class _Named(Struct, frozen=True):
    metadata: _Name


class _NodeList(Struct, frozen=True):
    items: list[msgspec.Raw] | None = None


class _Arguments(msgspec.Struct, rename="pascal", gc=False):
    pod: Pod
    nodes: _NodeList | None = None
    node_names: list[str] | None = None


_NAMES_KEY = b',"NodeNames":'
_ARGUMENTS = msgspec.json.Decoder(_Arguments)
_NAMED = msgspec.json.Decoder(_Named)


@dataclass(slots=True)
class Call:
    pod: Pod
    listed: bytes  # The names, as a JSON list.
    hashes: Hashes
    objects: list[msgspec.Raw] | None  # The nodes as they were sent, under `nodeCacheCapable: false`.
    decoding: float = 0.0  # Seconds.

    @property
    def count(self) -> int:
        return len(self.hashes)

    def names(self) -> list[str]:
        return msgspec.json.decode(self.listed, type=list[str])


def read_call(body: Body) -> Call:
    started = time.perf_counter()
    try:
        call = _read_quickly(body) or _read_any(body)
    except RecursionError as error:
        raise BadRequest("the body is nested too deeply") from error
    except DECODE_ERRORS as error:
        raise BadRequest(f"the body is not an extender call: {error}") from error
    call.decoding = time.perf_counter() - started
    return call


def _read_quickly(body: Body) -> Call | None:
    """For a body as kube-scheduler writes it: the names come last, with no space or escape."""
    start = body.find(_NAMES_KEY)
    if start < 0 or not body.endswith(b"]}"):
        return None
    listed = bytes(body[start + len(_NAMES_KEY) : -1])
    if not len(hashes := hash_list(listed, limit=MAX_NODES)):
        return None
    try:
        return Call(_ARGUMENTS.decode(body[:start] + b"}").pod, listed, hashes, None)
    except DECODE_ERRORS:  # The long way names the cause.
        return None


def _read_any(body: Body) -> Call:
    arguments = _ARGUMENTS.decode(body)
    names, objects = arguments.node_names, None
    if names is None:
        if arguments.nodes is None:
            raise BadRequest("the body has neither `NodeNames` nor `Nodes`")
        objects = arguments.nodes.items or []
        _check_count(len(objects))
        names = [_name_of(node, index) for index, node in enumerate(objects)]
    _check_count(len(names))
    return Call(arguments.pod, msgspec.json.encode(names), hash_names(names), objects)


def _check_count(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise BadRequest(f"the body offers {nodes:,} nodes; the limit is {MAX_NODES:,}", status=413)


def _name_of(node: msgspec.Raw, index: int) -> str:
    try:
        return _NAMED.decode(node).metadata.name
    except msgspec.ValidationError as error:
        raise BadRequest(f"`Nodes.items[{index}]` is not a node: {error}") from error


def filter_reply(call: Call, winner: str | None) -> bytes:
    """The winner alone, or else every offered node, in the form in which they were offered."""
    if call.objects is None:
        names = call.listed if winner is None else msgspec.json.encode([winner])
        return b'{"Nodes":null,"NodeNames":%s,"FailedNodes":{},"Error":""}' % names
    kept = call.objects if winner is None else [call.objects[call.names().index(winner)]]
    return msgspec.json.encode({"Nodes": {"items": kept}, "NodeNames": None, "FailedNodes": {}, "Error": ""})


def prioritize_reply(scores: Iterable[tuple[str, int]]) -> bytes:
    """Omitted nodes score 0. kube-scheduler does not clamp scores, and one float voids the whole reply."""
    return msgspec.json.encode(
        [{"Host": name, "Score": min(max(int(score), 0), MAX_SCORE)} for name, score in scores]
    )
