"""Calls on single objects. Changes carry preconditions, so a stale cache cannot overwrite anything."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from podberth_scheduler.kube.api import CONFLICT, NOT_FOUND, ApiError, ApiServer, Query
from podberth_scheduler.kube.objects import Json

_ATTEMPTS = 5


def timestamp(*, micro: bool = False) -> str:
    """Now, as the API writes a Time or a MicroTime."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ" if micro else "%Y-%m-%dT%H:%M:%SZ")


class Writer:
    """Each call returns the object as stored, or raises `ApiError`; a failed precondition is a `CONFLICT`.

    An error with status 0 or 5xx leaves it unknown whether the change was made.
    """

    def __init__(self, api: ApiServer, *, timeout: float = 10.0) -> None:
        self._call = partial(api.send, timeout=timeout)

    def read(self, path: str, query: Query | None = None) -> Json | None:
        """The object as it is now, past every cache. None if there is none."""
        try:
            return self._call("GET", path, query=query)
        except ApiError as error:
            if error.status == NOT_FOUND:
                return None
            raise

    def create(self, collection: str, item: Mapping[str, Any], *, query: Query | None = None) -> Json:
        return self._call("POST", collection, item, query=query)

    def replace(self, path: str, item: Mapping[str, Any]) -> Json:
        """The item's own resourceVersion is the precondition."""
        return self._call("PUT", path, item)

    def patch(self, path: str, changes: Mapping[str, Any], *, version: str | None) -> Json:
        """A JSON merge patch: None removes a key, and lists are replaced. `version=None` always applies."""
        if version is not None:
            changes = {**changes, "metadata": {**changes.get("metadata", {}), "resourceVersion": version}}
        return self._call("PATCH", path, changes)

    def update(self, path: str, changes: Callable[[Json], Json | None]) -> Json | None:
        """Patch the object as it is now, so that nobody's change is lost. None if nothing was written."""
        for attempt in range(_ATTEMPTS):
            if (stored := self.read(path)) is None or (wanted := changes(stored)) is None:
                break
            try:
                return self.patch(path, wanted, version=stored["metadata"]["resourceVersion"])
            except ApiError as error:
                if error.status not in (CONFLICT, NOT_FOUND) or attempt == _ATTEMPTS - 1:
                    raise
        return None

    def merge(self, path: str, item: Mapping[str, Any]) -> None:
        """Create the object, or add these fields to it."""
        if self.update(path, lambda _: dict(item)) is None:
            self.create(path.rpartition("/")[0], item)

    def patch_status(self, path: str, status: Mapping[str, Any], *, version: str | None) -> Json:
        return self.patch(f"{path}/status", {"status": status}, version=version)

    def delete(self, path: str, *, uid: str, version: str | None = None) -> None:
        """Deletes that very object and its dependents. One that is already gone is no error."""
        preconditions = {"uid": uid} | ({"resourceVersion": version} if version else {})
        try:
            self._call("DELETE", path, {"preconditions": preconditions, "propagationPolicy": "Background"})
        except ApiError as error:
            if error.status != NOT_FOUND:
                raise
