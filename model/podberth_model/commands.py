"""What the `podberth` and `podberth-sim` commands share."""

import gc
import inspect
import os
import signal
import sys
from collections.abc import Callable, Iterable
from dataclasses import Field
from typing import Any, NoReturn, cast

import typer
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from podberth_model.errors import InputError, RunError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# The simulator never imports the live side, and runs it as a program.
PODBERTH = (sys.executable, "-m", "podberth_scheduler")
# typer does not export click's UsageError, and newer versions carry their own copy of click.
_UsageError = cast(type[typer.BadParameter], typer.BadParameter.__base__)

Command = Callable[..., None]


def launch(program: str, command: Callable[[], Any]) -> NoReturn:
    """Run a program. What is the user's to mend becomes one line and exit status 2."""
    # The networks are too small to share out, and an idle OpenMP worker spins on a core that kube-scheduler
    # needs. The libraries read these as they load, so nothing may import numpy or torch before this.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    # With no handler, SIGTERM leaves children and folders behind, and a container's first process ignores it.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    gc.set_threshold(10_000)  # At Python's 700, collecting takes a tenth of the time to start.
    try:
        sys.exit(command())
    except (InputError, _UsageError) as error:
        message = str(error) if isinstance(error, InputError) else error.format_message()
        print(f"{program}: {' '.join(message.splitlines())}", file=sys.stderr)
        sys.exit(2)
    except RunError as error:
        print(f"{program}: {error}", file=sys.stderr)
        sys.exit(1)
    except typer.Abort:
        sys.exit(130)


def with_flags(flags: Iterable[Field[Any]]) -> Callable[[Command], Command]:
    """Show typer these dataclass fields in place of a command's `**flags`."""
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(f.name, keyword, default=f.default, annotation=f.type) for f in flags]

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        command.__annotations__ |= {each.name: each.annotation for each in added}
        return command

    return decorate


def printable(text: str) -> str:
    """Names come from a cluster or a file, so they must not act as terminal controls."""
    return "".join(character if character.isprintable() else "?" for character in text)


def plain_console() -> Console:
    """Return a console that prints text as it is. In a pipe, a row of a table stays one line."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 2000
    return console


def figure_table(headings: Iterable[str], rows: Iterable[Iterable[str | Text]], **style: Any) -> Table:
    """Return a table of figures, whose first column names the rows."""
    columns = (
        Column(name, justify="right" if at else "left", overflow="fold") for at, name in enumerate(headings)
    )
    table = Table(*columns, box=SIMPLE_HEAD, show_edge=False, pad_edge=False, title_justify="left", **style)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    return table


def print_columns(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    """Print a table in the style of kubectl."""
    table = figure_table(headings, rows)
    table.box = None
    for column in table.columns:
        column.justify = "left"
    plain_console().print(table)
