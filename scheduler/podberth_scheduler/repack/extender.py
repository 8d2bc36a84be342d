"""Asks whether the scheduler and its extender would place a replacement where it is planned."""

from urllib.parse import quote

import msgspec
import urllib3

from podberth_model.errors import InputError
from podberth_scheduler.kube.objects import DECODE_ERRORS
from podberth_scheduler.kube.planned import MOVES_PATH, ExtenderStatus
from podberth_scheduler.kube.selectors import parse_selector
from podberth_scheduler.repack.settings import Settings
from podberth_scheduler.runtime.scheduler_lease import SchedulerLease
from podberth_scheduler.runtime.writes import Writer

LOCAL_URL = "http://127.0.0.1:8888"
METRICS_PORT = 9090  # The extender's, in the chart.
_TIMEOUT = 3.0


class Unavailable(Exception):
    """Nothing may be evicted, for the reason given."""


class ExtenderClient:
    def __init__(self, writer: Writer, settings: Settings) -> None:
        self._writer, self._settings = writer, settings
        self._lease = SchedulerLease(writer, settings.lease_namespace, settings.scheduler_lease)
        self._http = urllib3.PoolManager(retries=False, timeout=_TIMEOUT)

    def status(self) -> ExtenderStatus:
        url = self.url().rstrip("/") + MOVES_PATH
        try:
            reply = self._http.request("GET", url)
            if reply.status != 200:
                raise Unavailable(f"{url} answered {reply.status}")
            status = msgspec.json.decode(reply.data, type=ExtenderStatus)
            parse_selector(status.namespace_selector)
        except (urllib3.exceptions.HTTPError, InputError, *DECODE_ERRORS) as error:
            raise Unavailable(f"no extender answers at {url} (see --extender-url)") from error
        if not status.active:
            raise Unavailable("the extender is not in active mode, or its cache is not synced")
        return status

    def url(self) -> str:
        """Each scheduler replica has an extender of its own, and only the leader's is called."""
        settings, lease = self._settings, self._lease
        lease.watch()
        if lease.exists and not lease.alive:
            raise Unavailable(f"no scheduler holds the Lease {settings.scheduler_lease}")
        if settings.extender_url or not lease.exists:
            return settings.extender_url or LOCAL_URL
        name = quote(lease.holder.rpartition("_")[0] or lease.holder, safe="")
        pod = self._writer.read(f"/api/v1/namespaces/{settings.lease_namespace}/pods/{name}")
        if not (address := (pod or {}).get("status", {}).get("podIP")):
            return LOCAL_URL
        return f"http://[{address}]:{METRICS_PORT}" if ":" in address else f"http://{address}:{METRICS_PORT}"
