"""Finds the files of a snapshot: one file, a folder of them, or a dump, bundle or must-gather."""

import io
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import cast

from podberth_model.errors import InputError
from podberth_model.files import opened
from podberth_scheduler.kube.objects import Json
from podberth_scheduler.recorder.documents import HOW, read_objects

_SUFFIXES = (".json", ".yaml", ".yml", ".gz")
_KINDS = {
    **{
        f"{kind}s": kind
        for kind in (
            "node",
            "csinode",
            "pod",
            "service",
            "namespace",
            "deployment",
            "replicaset",
            "statefulset",
            "horizontalpodautoscaler",
        )
    },
    **dict.fromkeys(("persistentvolumes", "pvs"), "persistentvolume"),
    **dict.fromkeys(("poddisruptionbudgets", "pod-disruption-budgets"), "poddisruptionbudget"),
}


def _kind_held(path: PurePath) -> str:
    """Return the kind in pods.json, pods/NAMESPACE.json or pods/NAME/NAME.yaml, and the like."""
    path = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    if path.suffix.lower() not in _SUFFIXES or path.stem.endswith("-errors") or path.name.startswith("."):
        return ""
    folder = path.parent.parent if path.stem == path.parent.name else path.parent
    return _KINDS.get(folder.name) or _KINDS.get(path.stem, "")


def snapshot_objects(snapshot: Path) -> Iterator[tuple[str, str, Json]]:
    """Yield each object, after its file's name and its kind."""
    files = _in_folder(snapshot) if snapshot.is_dir() else {snapshot: ""}
    pages: dict[str, list[bool]] = {}
    for file, kind in files.items():
        with opened(file) as stream:
            is_tar = stream.peek(512)[257:262] == b"ustar"
            for name, content, held in _in_archive(file, stream) if is_tar else [(str(file), stream, kind)]:
                yield from ((name, own or held, item) for own, item in read_objects(name, content, pages))
    # The pages of one list may be in several files, in any order. Only its last says that nothing follows.
    for kind, continued in pages.items():
        if all(continued):
            raise InputError(
                f"{snapshot}: holds only the first part of a {kind[:40]}, which has metadata.continue; {HOW}"
            )


def _in_archive(file: Path, stream: io.BufferedReader) -> Iterator[tuple[str, io.BufferedReader, str]]:
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            if member.isfile() and (kind := _kind_held(PurePath(member.name))):
                yield f"{file}: {member.name}", cast(io.BufferedReader, archive.extractfile(member)), kind


def _in_folder(folder: Path) -> dict[Path, str]:
    """A dump has subfolders, and holds much else. In a plain folder, every file counts."""
    files = {
        file: _kind_held(file.relative_to(folder)) for file in sorted(folder.rglob("[!.]*")) if file.is_file()
    }
    if any(kind and file.parent != folder for file, kind in files.items()):
        return {file: kind for file, kind in files.items() if kind}
    plain = {
        file: kind
        for file, kind in files.items()
        if file.parent == folder and file.suffix.lower() in _SUFFIXES
    }
    if not plain:
        raise InputError(f"{folder}: holds neither a recording nor a snapshot")
    return plain
