"""Calls on single objects. Changes carry preconditions, so a stale cache cannot overwrite anything."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from podberth_scheduler.kube.api import ApiError, ApiServer, Query
from podberth_scheduler.kube.objects import DECODE_ERRORS

Json = dict[str, Any]

NOT_FOUND, CONFLICT = 404, 409


def timestamp(*, micro: bool = False) -> str:
    """Now, as the API writes a Time or a MicroTime."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ" if micro else "%Y-%m-%dT%H:%M:%SZ")


class Writer:
    """Each call returns the object as stored, or raises `ApiError`; a failed precondition is a `CONFLICT`.

    An error with status 0 or 5xx leaves it unknown whether the change was made.
    """

    def __init__(self, api: ApiServer, *, timeout: float = 10.0) -> None:
        self._api = api
        self._timeout = timeout

    def read(self, path: str, query: Query | None = None) -> Json | None:
        """The object as it is now, past every cache. None if there is none."""
        try:
            return self._call("GET", path, None, query)
        except ApiError as error:
            if error.status == NOT_FOUND:
                return None
            raise

    def create(self, collection: str, item: Mapping[str, Any]) -> Json:
        return self._call("POST", collection, item)

    def replace(self, path: str, item: Mapping[str, Any]) -> Json:
        """The item's own resourceVersion is the precondition."""
        return self._call("PUT", path, item)

    def patch(self, path: str, changes: Mapping[str, Any], *, version: str | None) -> Json:
        """A JSON merge patch: None removes a key, and lists are replaced. `version=None` always applies."""
        if version is not None:
            changes = {**changes, "metadata": {**changes.get("metadata", {}), "resourceVersion": version}}
        return self._call("PATCH", path, changes)

    def patch_status(self, path: str, status: Mapping[str, Any], *, version: str | None) -> Json:
        return self.patch(f"{path}/status", {"status": status}, version=version)

    def delete(
        self, path: str, *, uid: str, version: str | None = None, propagation: str = "Background"
    ) -> None:
        """Deletes that very object and its dependents. One that is already gone is no error."""
        preconditions = {"uid": uid} | ({"resourceVersion": version} if version else {})
        try:
            self._call("DELETE", path, {"preconditions": preconditions, "propagationPolicy": propagation})
        except ApiError as error:
            if error.status != NOT_FOUND:
                raise

    def _call(self, method: str, path: str, body: object, query: Query | None = None) -> Json:
        try:
            answer = self._api.send(method, path, body, timeout=self._timeout, query=query)
            return msgspec.json.decode(answer, type=Json)
        except DECODE_ERRORS as error:
            raise ApiError(f"{path} did not answer with an object: {error}") from error
