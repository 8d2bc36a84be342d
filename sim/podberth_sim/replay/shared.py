"""A history that worker processes read once, and not with every episode."""

import pickle
import tempfile
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from podberth_model.errors import InputError
from podberth_sim.placement.episode import Episode
from podberth_sim.replay.history import History
from podberth_sim.replay.window import Window, episode_of


class SharedHistory:
    """It pickles as the path of a private temporary file."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._last: tuple[Window, Episode] | None = None

    def episode(self, *, scored_from: float, end: float) -> Episode:
        """Return the episode that plays from the start. The last one is kept."""
        window = Window(scored_from=scored_from, end=end, afresh=self.history.snapshot)
        if self._last is None or self._last[0] != window:
            self._last = window, episode_of(self.history, window)
        return self._last[1]

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        folder = tempfile.TemporaryDirectory(prefix="podberth-")
        with (Path(folder.name) / "history").open("wb") as file:
            pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
            pickler.fast = True  # Or it keeps a copy of every array until the end.
            pickler.dump(self.history)
        return folder

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self._folder.name,)


@lru_cache(maxsize=1)
def _load(folder: str) -> SharedHistory:
    try:
        with (Path(folder) / "history").open("rb") as file:
            return SharedHistory(pickle.load(file))
    except FileNotFoundError as error:
        raise InputError("to replay on Dask, set TMPDIR to a folder that the workers can read") from error
