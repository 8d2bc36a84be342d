"""Progress on standard error, so that standard output stays clean for results."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from numba.core import event
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

# Without a terminal, a line is printed this often instead of a bar.
LINE_SECONDS = 10.0
console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
_Item = TypeVar("_Item")


@contextlib.contextmanager
def progress(title: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Show a bar, and yield the function that says how much is done."""
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, last_line = bar.add_task(title, total=total), time.monotonic()

        def update(done: float) -> None:
            nonlocal last_line
            bar.update(task, completed=done)
            if not console.is_terminal and time.monotonic() - last_line > LINE_SECONDS:
                console.print(f"{title}: {done / total:.0%}" if total else f"{title}: {done:,.0f}")
                last_line = time.monotonic()

        yield update


class _Compiling(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self._functions, self._last_line = 0, time.monotonic()

    def on_start(self, _: event.Event) -> None:
        pass

    def on_end(self, _: event.Event) -> None:
        self._functions += 1
        if time.monotonic() - self._last_line > LINE_SECONDS:
            console.print(
                f"Compiling for this machine, which is done once: {self._functions} functions so far"
            )
            self._last_line = time.monotonic()


def show_compiling() -> None:
    """From now on, print a line now and then while this process compiles."""
    event.register("numba:compile", _Compiling())


def counting(items: Iterable[_Item], title: str, total: int | None = None) -> Iterator[_Item]:
    with progress(title, total) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done)
