"""Puts the expander together and runs it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.message import DecodeError

from podberth_model.cluster.price_file import read_prices
from podberth_model.errors import InputError
from podberth_model.network.folder import DEFAULT_MODEL, load_model
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer
from podberth_model.plan.growing import Grower
from podberth_model.plan.warming import warm_up_grower
from podberth_scheduler.expander.advisor import Advisor
from podberth_scheduler.expander.metrics import Answer, ExpanderMetrics
from podberth_scheduler.expander.protocol import METHOD, SERVICE, read_question, write_answer
from podberth_scheduler.expander.settings import Settings
from podberth_scheduler.expander.templates import Publisher
from podberth_scheduler.kube.api import ApiServer
from podberth_scheduler.runtime.files import Files
from podberth_scheduler.runtime.http import status_app
from podberth_scheduler.runtime.runtime import Informers, Runtime
from podberth_scheduler.runtime.settings import USAGE_INTERVAL, USAGE_MAX_AGE
from podberth_scheduler.runtime.tls import Certificates, TlsFiles
from podberth_scheduler.runtime.writes import Writer
from podberth_scheduler.state.inventory import Inventory
from podberth_scheduler.state.usage import UsagePoller

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 128 * 2**20  # Each option repeats all the pods that it would take.
_LOOK_SECONDS, _PUBLISH_SECONDS = 600.0, 2.0


def _credentials(settings: Settings) -> grpc.ServerCredentials:
    cert, key = settings.tls_cert_file, settings.tls_key_file
    assert cert
    assert key
    files = Files((cert, key))

    def read() -> grpc.ServerCertificateConfiguration:
        Certificates(TlsFiles(cert=cert, key=key))  # It names what is wrong with them, which gRPC does not.
        return grpc.ssl_server_certificate_configuration([(key.read_bytes(), cert.read_bytes())])

    def renewed() -> grpc.ServerCertificateConfiguration | None:
        try:
            return read() if files.changed() else None
        except InputError as error:
            log.error("the changed TLS files are refused, and the old ones serve: %s", error)
            return None

    return grpc.dynamic_ssl_server_credentials(read(), renewed)  # type: ignore[arg-type]


def _listen(
    settings: Settings, advisor: Advisor, metrics: ExpanderMetrics, ready: Callable[[], bool]
) -> grpc.Server:
    def best_options(body: bytes, context: grpc.ServicerContext) -> bytes:
        with metrics.seconds.time():
            try:
                question = read_question(body)
                if question.options:
                    return write_answer(advisor.answer(question, ready=ready()))
                cause = "it has no options"
            except (DecodeError, ValueError) as error:
                cause = str(error)
        metrics.answers.labels(Answer.FALLBACK).inc()
        # On an error, Cluster Autoscaler keeps all its options.
        return context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"the request cannot be read: {cause}")

    handler = grpc.method_handlers_generic_handler(
        SERVICE, {METHOD: grpc.unary_unary_rpc_method_handler(best_options)}
    )
    options = [("grpc.max_receive_message_length", MAX_BODY_BYTES), ("grpc.so_reuseport", 0)]
    server = grpc.server(ThreadPoolExecutor(2), [handler], options=options, maximum_concurrent_rpcs=4)
    address = (
        f"[{settings.host}]:{settings.port}" if ":" in settings.host else f"{settings.host}:{settings.port}"
    )
    try:
        server.add_secure_port(address, _credentials(settings))
    except RuntimeError as error:
        raise InputError(f"cannot listen on {address}") from error
    server.start()
    return server


def serve(settings: Settings) -> None:
    prices = read_prices(settings.prices, spot_as_on_demand=settings.spot_as_on_demand, may_be_empty=True)
    placer, api = (
        Placer(load_model(settings.model or DEFAULT_MODEL, PLACEMENT)),
        ApiServer(settings.kubeconfig),
    )
    inventory, warm = Inventory(), threading.Event()

    def ready() -> bool:
        return warm.is_set() and informers.synced

    runtime = Runtime(metrics := ExpanderMetrics(ready))
    informers = Informers(runtime, api)
    for resource, store in inventory.stores.items():
        informers.add(resource, store, first=True)
    advisor = Advisor(inventory, Grower(placer, prices, settings.min_on_demand), metrics)

    publisher = Publisher(Writer(api), settings.namespace)

    def start() -> None:
        warm_up_grower(placer)
        if informers.start():
            warm.set()
            usage = UsagePoller(api, inventory, runtime.counters, max_age=USAGE_MAX_AGE)
            runtime.repeat("usage", usage.poll, every=USAGE_INTERVAL)
            runtime.repeat("work", advisor.look, every=_LOOK_SECONDS)
            runtime.repeat("templates", lambda: publisher.publish(advisor.kinds), every=_PUBLISH_SECONDS)

    with runtime.running() as listeners:
        server = _listen(settings, advisor, metrics, ready)
        if settings.metrics_port is not None:
            listeners.open(status_app(metrics, ready=ready), settings.host, settings.metrics_port)
        runtime.spawn("start-up", start)
        runtime.stop.wait()
        server.stop(grace=1).wait()
