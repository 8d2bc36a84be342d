"""A training run: its budget, validation, best model, learning curve and checkpoint."""

import io
import json
import time
import zipfile
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from podberth_model.errors import InputError
from podberth_model.files import write_atomically
from podberth_model.network.weights import Weights
from podberth_sim.progress import console, progress
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.task import Arrays, Task, Trainer

CHECKPOINT, CURVE = "checkpoint.npz", "learning_curve.json"
CHECKPOINT_VERSION = CURVE_VERSION = 1
CHECKPOINT_SECONDS = 10.0
VALIDATIONS = 12


@dataclass(frozen=True)
class Budget:
    """A number of steps gives the same model every time; a time gives what this machine manages."""

    steps: int | None = None
    minutes: float | None = None
    validation_episodes: int = 96

    def done(self, steps: int, seconds: float) -> float:
        return max(
            steps / self.steps if self.steps else 0.0, seconds / (60 * self.minutes) if self.minutes else 0.0
        )


@dataclass
class Record:
    """What a run has done so far."""

    steps: int
    episodes: int
    seconds: float
    curve: list[dict[str, Any]]

    @property
    def best(self) -> dict[str, Any]:
        return max(self.curve, key=lambda point: point["reward"])


def _play_validation(task: Task, weights: Weights, family: int, numbers: range) -> float:
    return sum(
        task.rewards(family, generator(Purpose.VALIDATION, family, number), [weights])[0]
        for number in numbers
    )


def validate(task: Task, weights: Weights, episodes: int, executor: Executor) -> dict[str, float]:
    """Return the mean reward in each family, on episodes that are the same every time."""
    batches = [range(start, min(start + 8, episodes)) for start in range(0, episodes, 8)]
    return {
        name: float(sum(executor.map(partial(_play_validation, task, weights, family), batches)) / episodes)
        for family, name in enumerate(task.shares)
    }


def run_training(
    trainer: Trainer, task: Task, *, budget: Budget, out: Path, settings: dict[str, Any], executor: Executor
) -> tuple[Weights, Record]:
    """Train until the budget is spent, going on from a checkpoint in `out`. Return the best weights."""
    best, record = trainer.weights(), Record(steps=0, episodes=0, seconds=0.0, curve=[])
    if (out / CHECKPOINT).exists():
        saved, state = _read_checkpoint(out / CHECKPOINT, settings)
        best, record = Weights(best.inputs, best.hidden, state.pop("best")), Record(**saved)
        trainer.restore(state)
        console.print(f"Resuming from step {record.steps:,}")

    def judge() -> None:
        nonlocal best
        weights = trainer.weights()
        rewards = validate(task, weights, budget.validation_episodes, executor)
        reward = float(np.average(list(rewards.values()), weights=list(task.shares.values())))
        point = {
            "step": record.steps,
            "seconds": round(record.seconds, 1),
            "reward": reward,
            "rewards": rewards,
        }
        record.curve.append(point)
        best = weights if record.best is point else best
        parts = "  ".join(f"{name} {value:.2f}" for name, value in rewards.items())
        rate = record.episodes / max(record.seconds, 1e-9)
        console.print(
            f"step {record.steps:>5}  {record.seconds:>4.0f} s  {rate:>4.0f} episodes/s  validation: {parts}"
        )

    if not record.curve:
        console.print("Judging the starting network")
        judge()
    started, saved_at = time.monotonic() - record.seconds, -np.inf
    with progress("Training", 1.0) as show:
        while (done := budget.done(record.steps, record.seconds)) < 1:
            record.episodes += trainer.step(record.steps, done)
            record.steps, record.seconds = record.steps + 1, time.monotonic() - started
            now_done = min(budget.done(record.steps, record.seconds), 1.0)
            if int(now_done * VALIDATIONS) > int(done * VALIDATIONS):
                judge()
            if record.seconds - saved_at > CHECKPOINT_SECONDS:
                _write_checkpoint(out / CHECKPOINT, settings, record, trainer.state() | {"best": best.vector})
                saved_at = record.seconds
            show(now_done)
    return best, record


def write_curve(folder: Path, record: Record) -> None:
    curve = {"version": CURVE_VERSION, "points": record.curve}
    write_atomically(folder / CURVE, json.dumps(curve, indent=1).encode())


def read_curve(folder: Path) -> list[dict[str, Any]]:
    """Return a model's learning curve; empty if it has none that this version can read."""
    try:
        curve = json.loads((folder / CURVE).read_bytes())
        return list(curve["points"]) if curve["version"] == CURVE_VERSION else []
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _write_checkpoint(path: Path, settings: dict[str, Any], record: Record, state: Arrays) -> None:
    header = json.dumps({"version": CHECKPOINT_VERSION, "settings": settings, "record": vars(record)})
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, header=header, **state)
    write_atomically(path, content.getvalue())


def _read_checkpoint(path: Path, settings: dict[str, Any]) -> tuple[dict[str, Any], Arrays]:
    try:
        with np.load(path) as archive:
            state = dict(archive)
        header = json.loads(str(state.pop("header")))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not a readable checkpoint ({error}); delete it to start again") from error
    if header["version"] != CHECKPOINT_VERSION:
        raise InputError(
            f"{path}: has format version {header['version']}, and {CHECKPOINT_VERSION} is needed here"
        )
    for name, value in json.loads(json.dumps(settings)).items():
        if header["settings"].get(name) != value:
            raise InputError(
                f"{path}: an unfinished run with {name} {header['settings'].get(name)}, not {value}; "
                "repeat its command, choose another --out, or delete the file"
            )
    return header["record"], state
