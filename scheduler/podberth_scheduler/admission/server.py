"""Puts the admission webhook together and runs it."""

import logging
import tempfile
import threading
from functools import partial
from pathlib import Path

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from podberth_scheduler.admission.certificate import OwnCertificate
from podberth_scheduler.admission.leader import Leader
from podberth_scheduler.admission.metrics import AdmissionMetrics
from podberth_scheduler.admission.review import MAX_BODY_BYTES, Review, answer, judge
from podberth_scheduler.admission.settings import Settings
from podberth_scheduler.kube.api import ApiServer
from podberth_scheduler.kube.objects import DECODE_ERRORS
from podberth_scheduler.runtime.http import Listeners, read_body, status_app
from podberth_scheduler.runtime.runtime import Runtime
from podberth_scheduler.runtime.scheduler_lease import POLL_SECONDS
from podberth_scheduler.runtime.tls import Certificates, TlsFiles
from podberth_scheduler.runtime.writes import Writer

log = logging.getLogger(__name__)

_CERTIFICATE_SECONDS, _COUNT_SECONDS = 2.0, 5.0


def admission_app(settings: Settings, leader: Leader, metrics: AdmissionMetrics) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.post("/adopt")
    async def adopt(call: Request) -> Response:
        if (body := await read_body(call, MAX_BODY_BYTES)) is None:
            return PlainTextResponse(f"the body is over the limit of {MAX_BODY_BYTES:,} bytes\n", 413)
        try:
            request = msgspec.json.decode(body, type=Review).request
        except DECODE_ERRORS as error:
            return PlainTextResponse(f"the body is not an AdmissionReview: {error}\n", 400)
        outcome = judge(request, settings, has_leader=leader.present)
        metrics.pods.labels(outcome).inc(not request.dry_run)
        return JSONResponse(answer(request, outcome, settings.scheduler_name))

    return app


def serve(settings: Settings) -> None:
    given = Certificates(settings.tls) if settings.tls.cert else None
    leader, listening = Leader(api := ApiServer(settings.kubeconfig), settings), threading.Event()
    runtime = Runtime(metrics := AdmissionMetrics(leader))

    def start(listeners: Listeners, file: Path) -> None:
        runtime.repeat("leader", leader.poll, every=POLL_SECONDS)
        if settings.webhook_configuration:
            own = OwnCertificate(Writer(api), settings.webhook_configuration, file)
            runtime.repeat("caBundle", own.step, every=_CERTIFICATE_SECONDS)
            if not runtime.wait_until(file.exists):
                return
        certificates = given or Certificates(TlsFiles(cert=file, key=file))
        runtime.repeat("certificates", certificates.reload, every=_CERTIFICATE_SECONDS)
        app = admission_app(settings, leader, metrics)
        listeners.open(app, settings.host, settings.port, tls=certificates.context)
        log.info("listening on %s:%d", settings.host, settings.port)
        listening.set()
        runtime.repeat("waiting pods", leader.tend_waiting, every=_COUNT_SECONDS)

    with tempfile.TemporaryDirectory(prefix="podberth-") as folder, runtime.running() as listeners:
        if settings.metrics_port is not None:
            app = status_app(metrics, ready=listening.is_set, waits_for="the webhook has no certificate yet")
            listeners.open(app, settings.host, settings.metrics_port)
        runtime.spawn("start-up", partial(start, listeners, Path(folder, "tls.pem")))
        runtime.stop.wait()
