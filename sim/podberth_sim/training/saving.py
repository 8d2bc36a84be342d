"""Puts a trained model into its folder, and keeps the one that was there."""

import itertools
import shutil
from pathlib import Path
from typing import Any

from podberth_model.errors import RunError
from podberth_model.network.folder import MANIFEST, MODULE, WEIGHTS, Manifest, Model, save_model
from podberth_model.network.weights import Weights
from podberth_sim.training.run import CHECKPOINT, CURVE, Record, write_curve

_FILES = (CURVE, MODULE, WEIGHTS, MANIFEST)  # The manifest goes last, as a reloading server expects.


def lineage(start: Model | None) -> list[dict[str, Any]]:
    """Return the earlier stages of a run that goes on from this model, the first first."""
    if start is None:
        return []
    stage = dict(start.manifest.training)
    return [*stage.pop("lineage", ()), stage | {"digest": start.digest}]


def save_run(out: Path, weights: Weights, manifest: Manifest, record: Record) -> Path | None:
    """Return where the folder's old model is now. All is written before anything is replaced."""
    staged = out / ".new"
    try:
        write_curve(staged, record)
        save_model(staged, weights, manifest)
        kept = _copy_beside(out.resolve()) if (out / MANIFEST).exists() else None
        for name in _FILES:
            (staged / name).replace(out / name)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    (out / CHECKPOINT).unlink(missing_ok=True)
    return kept


def _copy_beside(folder: Path) -> Path:
    names = (folder.with_name(f"{folder.name}-old-{number}") for number in itertools.count(1))
    copy = next(name for name in names if not name.exists())
    try:
        copy.mkdir()
        for name in _FILES:
            if (folder / name).exists():
                shutil.copy2(folder / name, copy)
    except OSError as error:
        shutil.rmtree(copy, ignore_errors=True)
        raise RunError(f"{copy}: cannot keep the old model here: {error.strerror}") from error
    return copy
