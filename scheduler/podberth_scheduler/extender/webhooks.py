"""From a webhook's body to its reply."""

import asyncio
import time

import msgspec

from podberth_scheduler.extender import protocol
from podberth_scheduler.extender.handler import Extender
from podberth_scheduler.extender.metrics import VERBS, ExtenderMetrics
from podberth_scheduler.extender.protocol import BadRequest, Body, Call


class Webhooks:
    """They run on the event loop: kube-scheduler sends one call at a time, so a thread would only add delay.

    When `filter` keeps every node, kube-scheduler runs its own scoring and then sends the same body to
    `prioritize`. That answer is worked out meanwhile.
    """

    def __init__(self, extender: Extender, metrics: ExtenderMetrics) -> None:
        self._extender = extender
        self._metrics = metrics
        self._latency = {verb: metrics.latency.labels(verb).observe for verb in VERBS}
        self._passed_on: tuple[Body, Call] | None = None
        self._scored: tuple[Body, bytes] | None = None

    def answer(self, verb: str, body: Body) -> tuple[int, bytes]:
        """The status and the reply."""
        try:
            return 200, self._reply(verb, body)
        except BadRequest as error:
            return self.refuse(verb, error)

    def refuse(self, verb: str, error: BadRequest) -> tuple[int, bytes]:
        self._metrics.bad_requests.labels(verb).inc()
        return error.status, msgspec.json.encode({"Error": str(error)})

    def settle(self) -> None:
        """Do what was put off until after the last reply."""
        if self._passed_on is not None:
            (body, call), self._passed_on = self._passed_on, None
            self._scored = body, self._score(call)
        self._extender.settle()

    def _reply(self, verb: str, body: Body) -> bytes:
        started = time.perf_counter()
        scored, self._scored, self._passed_on = self._scored, None, None
        try:
            if verb == "prioritize":
                return scored[1] if scored and scored[0] == body else self._score(protocol.read_call(body))
            call = protocol.read_call(body)
            winner = self._extender.filter(call)
            if winner is None and call.count > 1:
                self._passed_on = body, call
            return protocol.filter_reply(call, winner)
        finally:
            # The loop's next turn comes after the reply has been written.
            asyncio.get_running_loop().call_soon(self._finish, verb, time.perf_counter() - started)

    def _finish(self, verb: str, seconds: float) -> None:
        self.settle()
        self._metrics.later(self._latency[verb], seconds)

    def _score(self, call: Call) -> bytes:
        return protocol.prioritize_reply(self._extender.prioritize(call))
