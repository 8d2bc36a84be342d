"""Answers kube-scheduler's calls straight from the socket, without the task, timer and scope of ASGI.

It knows one form of request: a webhook with a length and a few harmless headers. At the first request of
any other form it hands the connection to uvicorn for good, which answers the same and refuses what is bad.
"""

import asyncio
import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

Answer = Callable[[str, bytes], tuple[int, bytes]]  # From a verb and a body to a status and a reply.

_HARMLESS = rb"(?:(?:Host|User-Agent|Content-Type|Accept|Accept-Encoding): [ -~]{0,255}\r\n){0,8}"
_HEAD = re.compile(
    rb"POST /(filter|prioritize) HTTP/1\.1\r\n%sContent-Length: ([0-9]{1,6})\r\n%s\r\n"
    % (_HARMLESS, _HARMLESS)
)
_REPLY = b"HTTP/1.1 %d %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}


class Shortcut(asyncio.Protocol):
    def __init__(self, answer: Answer, **for_uvicorn: Any) -> None:
        self._answer = answer
        self._for_uvicorn = for_uvicorn
        self._open = for_uvicorn["server_state"].connections  # uvicorn waits for these when it stops.
        self._received = b""
        self._stopping = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._open.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._open.discard(self)

    def data_received(self, data: bytes) -> None:
        received = self._received = self._received + data
        head = _HEAD.match(received)
        if head is None or (excess := len(received) - head.end() - int(head[2])) > 0:
            self._hand_over()
        elif excess == 0:
            self._received = b""
            status, reply = self._answer(head[1].decode(), received[head.end() :])
            self._transport.write(_REPLY % (status, _PHRASES[status], len(reply), reply))
            if self._stopping:
                self._transport.close()

    def pause_writing(self) -> None:
        self._transport.pause_reading()  # A client that reads no replies gets no more of them.

    def resume_writing(self) -> None:
        self._transport.resume_reading()

    def shutdown(self) -> None:
        """uvicorn calls this when it stops. A call under way is still answered."""
        self._stopping = True
        if not self._received:
            self._transport.close()

    def _hand_over(self) -> None:
        self._open.discard(self)
        general = HttpToolsProtocol(**self._for_uvicorn)
        general.connection_made(self._transport)
        self._transport.set_protocol(general)
        general.data_received(self._received)
