"""The bodies of kube-scheduler's extender calls and of their replies."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from podberth_scheduler.kube.objects import DECODE_ERRORS, Pod, Struct

# Room for 5,000 full node objects of 50 KB each.
MAX_BODY_BYTES = 256 * 2**20
MAX_NODES = 100_000
MAX_SCORE = 10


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


_ARGUMENTS = msgspec.json.Decoder(_Arguments)
_NAMED = msgspec.json.Decoder(_Named)


@dataclass(slots=True)
class Call:
    pod: Pod
    names: list[str]
    objects: list[msgspec.Raw] | None  # The nodes as they were sent, under `nodeCacheCapable: false`.
    started: float = 0.0  # When decoding began and ended.
    decoded: float = 0.0

    @property
    def count(self) -> int:
        return len(self.names)


def read_call(body: bytes | bytearray) -> Call:
    started = time.perf_counter()
    call = _decode(body)
    call.started, call.decoded = started, time.perf_counter()
    return call


def _decode(body: bytes | bytearray) -> Call:
    try:
        arguments = _ARGUMENTS.decode(body)
        if arguments.node_names is not None:
            _check_count(len(arguments.node_names))
            return Call(arguments.pod, arguments.node_names, None)
        if arguments.nodes is None:
            raise BadRequest("the body has neither `NodeNames` nor `Nodes`")
        objects = arguments.nodes.items or []
        _check_count(len(objects))
        return Call(arguments.pod, [_name_of(node, index) for index, node in enumerate(objects)], objects)
    except RecursionError as error:
        raise BadRequest("the body is nested too deeply") from error
    except DECODE_ERRORS as error:
        raise BadRequest(f"the body is not an extender call: {error}") from error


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
    kept = slice(None)
    if winner is not None:
        index = call.names.index(winner)
        kept = slice(index, index + 1)
    return msgspec.json.encode(
        {
            "Nodes": None if call.objects is None else {"items": call.objects[kept]},
            "NodeNames": call.names[kept] if call.objects is None else None,
            "FailedNodes": {},
            "Error": "",
        }
    )


def prioritize_reply(scores: Iterable[tuple[str, int]]) -> bytes:
    """Omitted nodes score 0. kube-scheduler does not clamp scores, and one float voids the whole reply."""
    return msgspec.json.encode(
        [{"Host": name, "Score": min(max(int(score), 0), MAX_SCORE)} for name, score in scores]
    )
