"""Runs `podberth`, and dies as in a crash after each write of the kind that the first argument names."""

import os
import sys

from podberth_scheduler import cli
from podberth_scheduler.runtime.writes import Writer

KINDS = {
    "mark": lambda path, body: bool(
        (body.get("metadata", {}).get("annotations") or {}).get("podberth.io/repacking")
    ),
    "release": lambda path, body: bool(
        (body.get("metadata", {}).get("labels") or {}).get("podberth.io/released")
    ),
    "announcement": lambda path, body: bool(
        (body.get("metadata", {}).get("annotations") or {}).get("podberth.io/expects")
    ),
    "eviction": lambda path, body: path.endswith("/eviction"),
    "placeholder": lambda path, body: (
        "podberth.io/placeholder" in (body.get("metadata", {}).get("labels") or ())
    ),
}


def dying(write, fatal):
    def call(self, path, body, **options):
        stored = write(self, path, body, **options)
        if fatal(path, body):
            os._exit(9)
        return stored

    return call


if __name__ == "__main__":
    fatal = KINDS[sys.argv.pop(1)]
    Writer.patch, Writer.create = dying(Writer.patch, fatal), dying(Writer.create, fatal)
    cli.main()
